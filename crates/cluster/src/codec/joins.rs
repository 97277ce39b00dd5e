//! Our joins as bytes.

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::{JoinSide, JoinType, Result, internal_datafusion_err};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::joins::utils::{ColumnIndex, JoinFilter};
use serde::{Deserialize, Serialize};
use unskew_engine::operators::{Bound, KeyJoin, RangeCondition, RangeJoin};

use super::parts::{Codec, Parts, encode_schema};
use crate::wire::{Parcel, from_json, to_json};

/// All but the expressions, which follow as parts: the keys, the filter, the bounds, and what they leave of the filter.
#[derive(Serialize, Deserialize)]
struct Shape {
    join_type: String,
    projection: Vec<usize>,
    keys: usize,
    nulls_match: bool,
    /// For each column of the filter, its index and whether it is the left side's.
    filter: Option<Vec<(usize, bool)>>,
    /// For each bound of a range join, whether it is a lower one, and whether it is strict.
    bounds: Vec<(bool, bool)>,
}

pub(super) fn encode_key_join(join: &KeyJoin, parcel: &mut Parcel, codec: &Codec) -> Result<()> {
    encode(join, &[], parcel, codec)
}

pub(super) fn encode_range_join(join: &RangeJoin, parcel: &mut Parcel, codec: &Codec) -> Result<()> {
    let RangeJoin { condition, filter, residual, join_type, projection } = join.clone();
    let RangeCondition { keys: on, nulls_match, first, second } = condition;
    let bounds: Vec<_> = [first].into_iter().chain(second).collect();
    encode(&KeyJoin { on, nulls_match, filter: Some(filter), join_type, projection }, &bounds, parcel, codec)?;
    parcel.parts.extend(residual.map(|residual| codec.encode_expr(&residual)).transpose()?);
    Ok(())
}

fn encode(join: &KeyJoin, bounds: &[Bound], parcel: &mut Parcel, codec: &Codec) -> Result<()> {
    for key in join.on.iter().flatten() {
        parcel.parts.push(codec.encode_expr(key)?);
    }
    if let Some(filter) = &join.filter {
        parcel.parts.extend([encode_schema(filter.schema())?, codec.encode_expr(filter.expression())?]);
    }
    for bound in bounds {
        parcel.parts.extend([codec.encode_expr(&bound.indexed)?, codec.encode_expr(&bound.probing)?]);
    }
    let columns =
        |filter: &JoinFilter| filter.column_indices().iter().map(|it| (it.index, it.side == JoinSide::Left)).collect();
    parcel.json = to_json(&Shape {
        join_type: join.join_type.to_string(),
        projection: join.projection.clone(),
        keys: join.on.len(),
        nulls_match: join.nulls_match,
        filter: join.filter.as_ref().map(columns),
        bounds: bounds.iter().map(|bound| (bound.is_lower, bound.is_strict)).collect(),
    })?;
    Ok(())
}

pub(super) fn decode_key_join(json: &[u8], parts: &mut Parts, sides: [SchemaRef; 2]) -> Result<KeyJoin> {
    Ok(decode(json, parts, sides)?.0)
}

pub(super) fn decode_range_join(json: &[u8], parts: &mut Parts, sides: [SchemaRef; 2]) -> Result<RangeJoin> {
    let (KeyJoin { on: keys, nulls_match, filter, join_type, projection }, bounds) = decode(json, parts, sides)?;
    let mut bounds = bounds.into_iter();
    let (first, filter) =
        bounds.next().zip(filter).ok_or_else(|| internal_datafusion_err!("a range join without a bound"))?;
    Ok(RangeJoin {
        condition: RangeCondition { keys, nulls_match, first, second: bounds.next() },
        residual: (parts.parts.len() > 0).then(|| parts.expr(filter.schema())).transpose()?,
        filter,
        join_type,
        projection,
    })
}

fn decode(json: &[u8], parts: &mut Parts, sides: [SchemaRef; 2]) -> Result<(KeyJoin, Vec<Bound>)> {
    let Shape { join_type, projection, keys, nulls_match, filter, bounds } = from_json(json)?;
    let on = (0..keys).map(|_| pair(parts, &sides)).collect::<Result<_>>()?;
    let filter = filter.map(|columns| decode_filter(columns, parts)).transpose()?;
    let bound = |(is_lower, is_strict)| {
        pair(parts, &sides).map(|[indexed, probing]| Bound { indexed, probing, is_lower, is_strict })
    };
    let bounds = bounds.into_iter().map(bound).collect::<Result<_>>()?;
    Ok((KeyJoin { on, nulls_match, filter, join_type: join_type.parse::<JoinType>()?, projection }, bounds))
}

fn pair(parts: &mut Parts, sides: &[SchemaRef; 2]) -> Result<[PhysicalExprRef; 2]> {
    Ok([parts.expr(&sides[0])?, parts.expr(&sides[1])?])
}

fn decode_filter(columns: Vec<(usize, bool)>, parts: &mut Parts) -> Result<JoinFilter> {
    let column = |(index, is_left)| ColumnIndex { index, side: if is_left { JoinSide::Left } else { JoinSide::Right } };
    let schema = parts.schema()?;
    Ok(JoinFilter::new(parts.expr(&schema)?, columns.into_iter().map(column).collect(), schema))
}
