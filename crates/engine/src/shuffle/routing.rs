//! Which bucket each row goes to. Nothing here is random, so a retried task routes its rows as before.

use arrow::array::AsArray;
use arrow::datatypes::Int32Type;
use std::collections::HashMap;
use std::ops::Range;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::buffer::NullBuffer;
use arrow::row::{RowConverter, Rows, SortField};
use datafusion::common::Result;
use datafusion::common::utils::normalize_float_zero;
use datafusion::physical_expr::{PhysicalExprRef, PhysicalSortExpr};
use datafusion::physical_expr_common::utils::evaluate_expressions_to_arrays;
use serde::{Deserialize, Serialize};
use unskew_tables::key_hashes;

use super::bounds::Bounds;
use crate::operators::{Stretches, once_per_stretch};

/// The bucket of a row that is not written.
pub const DROPPED: u32 = u32::MAX;

#[derive(Clone, Debug)]
pub struct Routing {
    /// Hashed to place rows, and sampled to find hot keys.
    pub keys: Vec<PhysicalExprRef>,
    /// Compared to place rows in ranges, and sampled to choose those ranges.
    pub order: Vec<PhysicalSortExpr>,
    pub placement: Placement,
    /// The columns whose values are reported, to filter the other sides of joins.
    pub watched: Vec<usize>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Placement {
    /// Rows are dealt out in turn. With one bucket they keep their order.
    Dealt {
        buckets: usize,
    },
    Hash {
        buckets: usize,
        nulls: Nulls,
    },
    /// A bucket for each of the `hot` hashes, which are sorted, and then `rest` for all others.
    Isolated {
        hot: Vec<u64>,
        rest: usize,
    },
    /// The key is an int that names the bucket.
    Numbered {
        buckets: usize,
    },
    /// A bucket for each gap between `bounds`. Rows that equal several bounds are dealt out among them.
    Ranges {
        bounds: Vec<Vec<u8>>,
    },
    /// One bucket, in order. The key is a generator's source, and the report says what each run of rows will emit. A
    /// run is at least `grain` of work.
    Weighed {
        grain: u64,
    },
}

/// What becomes of a row with NULL in its key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Nulls {
    Hashed,
    Dropped,
    /// It goes to one more bucket, after the others.
    Apart,
}

impl Routing {
    pub fn whole() -> Self {
        Self::by(Vec::new(), Placement::Dealt { buckets: 1 })
    }

    pub fn by(keys: Vec<PhysicalExprRef>, placement: Placement) -> Self {
        Self { keys, order: Vec::new(), placement, watched: Vec::new() }
    }

    pub fn in_ranges(order: Vec<PhysicalSortExpr>, bounds: Vec<Vec<u8>>) -> Self {
        Self { order, ..Self::by(Vec::new(), Placement::Ranges { bounds }) }
    }

    pub fn buckets(&self) -> usize {
        match &self.placement {
            Placement::Dealt { buckets } | Placement::Numbered { buckets } => *buckets,
            Placement::Hash { buckets, nulls } => buckets + usize::from(*nulls == Nulls::Apart),
            Placement::Isolated { hot, rest } => hot.len() + rest,
            Placement::Ranges { bounds } => bounds.len() + 1,
            Placement::Weighed { .. } => 1,
        }
    }

    /// Appends the bucket of each row. `position` counts the rows that the task has routed before.
    pub fn place(&self, batch: &RecordBatch, position: usize, buckets: &mut Vec<u32>) -> Result<()> {
        let positions = position..position + batch.num_rows();
        let keys = || evaluate_expressions_to_arrays(&self.keys, batch);
        match &self.placement {
            Placement::Dealt { buckets: 1 } | Placement::Weighed { .. } => buckets.extend(positions.map(|_| 0)),
            Placement::Dealt { buckets: count } => buckets.extend(positions.map(|row| (row % count) as u32)),
            Placement::Hash { buckets: count, nulls } => {
                buckets.extend(once_per_stretch(&keys()?, |keys| hashed_buckets(keys, *count, *nulls))?);
            }
            Placement::Numbered { .. } => {
                buckets.extend(
                    keys()?[0].as_primitive::<Int32Type>().values().iter().map(|number| number.cast_unsigned()),
                );
            }
            Placement::Isolated { hot, rest } => {
                // These rows share their first-level buckets, so other bits of the hash have to part them.
                let other = |hash: u64| hot.len() + bucket_of(hash.rotate_left(32), *rest);
                let place = |hash: &u64| hot.binary_search(hash).unwrap_or_else(|_| other(*hash)) as u32;
                let places = |keys: &[ArrayRef]| Ok(key_hashes(keys, keys[0].len())?.iter().map(place).collect());
                buckets.extend(once_per_stretch(&keys()?, places)?);
            }
            Placement::Ranges { bounds } => place_in_ranges(&self.order, bounds, batch, position, buckets)?,
        }
        Ok(())
    }

    pub fn hash(&self, batch: &RecordBatch) -> Result<(Vec<ArrayRef>, Vec<u64>)> {
        let keys = evaluate_expressions_to_arrays(&self.keys, batch)?;
        key_hashes(&keys, batch.num_rows()).map(|hashes| (keys, hashes))
    }
}

fn hashed_buckets(keys: &[ArrayRef], count: usize, nulls: Nulls) -> Result<Vec<u32>> {
    let mut buckets: Vec<_> =
        key_hashes(keys, keys[0].len())?.iter().map(|hash| bucket_of(*hash, count) as u32).collect();
    let valid = keys.iter().fold(None, |all, key| NullBuffer::union(all.as_ref(), key.logical_nulls().as_ref()));
    if let Some(valid) = valid.filter(|_| nulls != Nulls::Hashed) {
        let target = if nulls == Nulls::Apart { count as u32 } else { DROPPED };
        (!valid.inner()).set_indices().for_each(|row| buckets[row] = target);
    }
    Ok(buckets)
}

pub fn bucket_of(hash: u64, buckets: usize) -> usize {
    ((u128::from(hash.wrapping_mul(0x9e37_79b9_7f4a_7c15)) * buckets as u128) >> 64) as usize
}

/// The first sort key of a cut window is its hot key, which is encoded and searched for once for each stretch.
fn place_in_ranges(
    order: &[PhysicalSortExpr],
    bounds: &[Vec<u8>],
    batch: &RecordBatch,
    position: usize,
    buckets: &mut Vec<u32>,
) -> Result<()> {
    let columns = sort_keys(order, batch)?;
    let mut place = |bounds: &Bounds, encoded: &Rows, rows: Range<usize>| {
        buckets.extend(rows.map(|row| {
            let equal = bounds.equal_to(encoded.row(row).data());
            (equal.start + if equal.len() > 1 { 1 + (position + row) % (equal.len() - 1) } else { 0 }) as u32
        }));
    };
    let stretches = if columns.len() > 1 { Stretches::find(&columns[..1])? } else { None };
    let Some(stretches) = stretches else {
        place(&Bounds::new(bounds, &[]), &encode(order, &columns)?, 0..batch.num_rows());
        return Ok(());
    };
    let heads = encode(&order[..1], &stretches.keys)?;
    let tails = encode(&order[1..], &columns[1..])?;
    let mut known = HashMap::new();
    for (head, rows) in heads.iter().zip(stretches.rows) {
        place(known.entry(head).or_insert_with(|| Bounds::new(bounds, head.data())), &tails, rows);
    }
    Ok(())
}

/// The sort keys of each row as bytes that compare as the rows do.
pub fn encode_order(order: &[PhysicalSortExpr], batch: &RecordBatch) -> Result<Rows> {
    encode(order, &sort_keys(order, batch)?)
}

fn sort_keys(order: &[PhysicalSortExpr], batch: &RecordBatch) -> Result<Vec<ArrayRef>> {
    let columns = evaluate_expressions_to_arrays(order.iter().map(|key| &key.expr), batch)?;
    Ok(columns.iter().map(normalize_float_zero).collect())
}

/// A row's bytes are those of its columns, one after another.
fn encode(order: &[PhysicalSortExpr], columns: &[ArrayRef]) -> Result<Rows> {
    let fields =
        order.iter().zip(columns).map(|(key, c)| SortField::new_with_options(c.data_type().clone(), key.options));
    Ok(RowConverter::new(fields.collect())?.convert_columns(columns)?)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{Int64Array, StringViewArray};
    use arrow::compute::{SortOptions, take};
    use datafusion::physical_expr::expressions::Column;
    use itertools::{Itertools, iproduct};

    use super::*;

    #[test]
    fn a_row_in_a_stretch_goes_to_the_range_that_it_would_go_to_alone() {
        let names =
            StringViewArray::from(vec![Some("a rather long name"), None, Some("a rather"), Some("b"), Some("")]);
        let names = take(&names, &Int64Array::from_iter_values((0..600).map(|row| row / 100 % 5)), None).unwrap();
        let numbers = Int64Array::from_iter((0..600).map(|row| (row % 9 > 0).then_some(row % 4)));
        let batch = RecordBatch::try_from_iter([("name", names), ("number", Arc::new(numbers))]).unwrap();
        assert!(Stretches::find(&batch.columns()[..1]).unwrap().is_some());
        for (descending, nulls_first, step) in iproduct!([false, true], [false, true], [7, 190]) {
            let key =
                |at| PhysicalSortExpr::new(Arc::new(Column::new("", at)), SortOptions { descending, nulls_first });
            let order = vec![key(0), key(1)];
            let rows = encode_order(&order, &batch).unwrap();
            let bounds = rows.iter().map(|row| row.data().to_vec()).sorted().step_by(step).collect();
            let routing = Routing::in_ranges(order, bounds);
            let (mut together, mut alone) = (Vec::new(), Vec::new());
            routing.place(&batch, 5, &mut together).unwrap();
            (0..600).for_each(|row| routing.place(&batch.slice(row, 1), 5 + row, &mut alone).unwrap());
            assert_eq!(together, alone);
        }
    }
}
