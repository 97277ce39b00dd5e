//! Turns a column from the type that a file has into the type that its table has, and never loses a value.
//!
//! A file's `struct<ID:int,old:string>`, in a table with `struct<id:bigint,new:date>`: `ID` is widened, `old` is dropped,
//! and `new` is NULL.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Int64Array, ListArray, MapArray, StructArray, TimestampMicrosecondArray,
    new_null_array,
};
use arrow::compute::{CastOptions, cast_with_options, nullif, or_kleene};
use arrow::datatypes::DataType::{self, *};
use arrow::datatypes::Field;
use arrow::datatypes::{
    FieldRef, Fields, Float64Type, Int32Type, Int64Type, IntervalUnit, IntervalYearMonthType, TimeUnit,
    TimestampMicrosecondType,
};
use datafusion::common::{Result, exec_datafusion_err, exec_err};
use parquet_variant_compute::{VariantArray, unshred_variant};
use unskew_values::{Zone, conform, variant};

use super::calendar::{Rebase, may_move};
use super::shape::{Found, Leaf, Names, Shape};
use crate::conditions::{PARQUET_COLUMN_DATA_TYPE_MISMATCH, raised, refuse};
use crate::types::type_name;

const CLOCK_TIME: DataType = Timestamp(TimeUnit::Microsecond, None);

#[derive(Debug)]
pub enum Conversion {
    Leaf(LeafConversion),
    /// For each field, where the stored struct has it.
    Struct(Fields, Vec<Option<(usize, Conversion)>>),
    /// From Parquet's group, which may hold parts of the values in columns of their own.
    Variant,
    List(FieldRef, Box<Conversion>),
    Map(FieldRef, Fields, Box<[Conversion; 2]>),
}

impl Conversion {
    /// `path` names the column in errors.
    pub fn new(from: &Shape, to: &DataType, path: &str) -> Result<Self> {
        Ok(match (from, to) {
            (Shape::Leaf(leaf), _) if leaf.shown == *to || is_lossless(&leaf.stored, to) => {
                Conversion::Leaf(LeafConversion::new(leaf, to))
            }
            (Shape::Struct(parts), _) if variant::is_layout(to) && parts.iter().any(|(name, _)| name == "metadata") => {
                Conversion::Variant
            }
            (Shape::Struct(parts), Struct(fields)) if !variant::is_layout(to) => {
                let names = Names::new(parts.iter().map(|(name, _)| name));
                let part = |field: &FieldRef| {
                    let path = format!("{path}.{}", field.name());
                    let Some(at) = position(&names, field.name(), &path)? else { return Ok(None) };
                    Ok(Some((at, Self::new(&parts[at].1, field.data_type(), &path)?)))
                };
                Conversion::Struct(fields.clone(), fields.iter().map(part).collect::<Result<_>>()?)
            }
            (Shape::List(item), List(field)) => {
                let item = Self::new(item, field.data_type(), &format!("{path}.element"))?;
                Conversion::List(Arc::clone(field), item.into())
            }
            (Shape::Map(key, value), Map(entries, _)) if let Struct(pair) = entries.data_type() => {
                let key = Self::new(key, pair[0].data_type(), &format!("{path}.key"))?;
                let value = Self::new(value, pair[1].data_type(), &format!("{path}.value"))?;
                Conversion::Map(Arc::clone(entries), pair.clone(), [key, value].into())
            }
            _ => {
                let stored = type_name(&from.shown());
                let cause = format!("column {path} is {stored} here, which cannot be read as {}", type_name(to));
                return refuse(PARQUET_COLUMN_DATA_TYPE_MISMATCH, cause);
            }
        })
    }

    pub fn apply(&self, array: &ArrayRef) -> Result<ArrayRef> {
        let nulls = array.nulls().cloned();
        Ok(match self {
            Conversion::Leaf(leaf) => leaf.apply(array)?,
            Conversion::Variant => {
                let whole = unshred_variant(&VariantArray::try_new(array)?)?;
                let members = [("value", whole.value_column()), ("metadata", whole.metadata_column())];
                let fields = members.iter().map(|(name, of)| Field::new(*name, of.data_type().clone(), true)).collect();
                let members = members.map(|(_, member)| Arc::clone(member)).into();
                let variants: ArrayRef = Arc::new(StructArray::try_new(fields, members, whole.nulls().cloned())?);
                conform(&variants, &variant::layout()).map_err(raised)?
            }
            Conversion::Struct(fields, parts) => {
                let column = |(field, part): (&FieldRef, &Option<(usize, Conversion)>)| match part {
                    Some((at, conversion)) => conversion.apply(array.as_struct().column(*at)),
                    None => Ok(new_null_array(field.data_type(), array.len())),
                };
                let columns = fields.iter().zip(parts).map(column).collect::<Result<_>>()?;
                let structs: ArrayRef =
                    Arc::new(StructArray::try_new_with_length(fields.clone(), columns, nulls, array.len())?);
                // A member that a file requires may have a value where its struct is NULL.
                if structs.null_count() > 0 { conform(&structs, structs.data_type()).map_err(raised)? } else { structs }
            }
            Conversion::List(field, item) => {
                let lists = match array.data_type() {
                    LargeList(stored) | FixedSizeList(stored, _) => exactly(array, &List(Arc::clone(stored)))?,
                    _ => Arc::clone(array),
                };
                let lists = lists.as_list::<i32>();
                let items = item.apply(lists.values())?;
                Arc::new(ListArray::try_new(Arc::clone(field), lists.offsets().clone(), items, nulls)?)
            }
            Conversion::Map(field, pair, parts) => {
                let maps = array.as_map();
                let columns = vec![parts[0].apply(maps.keys())?, parts[1].apply(maps.values())?];
                let entries = StructArray::try_new(pair.clone(), columns, None)?;
                Arc::new(MapArray::try_new(Arc::clone(field), maps.offsets().clone(), entries, nulls, false)?)
            }
        })
    }
}

pub fn position(names: &Names, name: &str, path: &str) -> Result<Option<usize>> {
    match names.find(name) {
        Found::At(position) => Ok(Some(position)),
        Found::Missing => Ok(None),
        Found::Ambiguous => exec_err!("several columns are named {path}, apart from letter case"),
    }
}

/// What Spark 4 allows. Where it would wrap a number round to fit a narrower type, [`exactly`] fails.
fn is_lossless(from: &DataType, to: &DataType) -> bool {
    let is_bytes = |data_type: &DataType| data_type.is_string() || data_type.is_binary();
    let is_stored_in_32_bits = from.is_integer() && from.primitive_width() <= Some(4);
    match (from, to) {
        _ if from == to => true,
        (Null, _) => true,
        (Dictionary(_, values), _) => is_lossless(values, to),
        (Float16, Float32 | Float64) | (Float32, Float64) => true,
        (Timestamp(..), Timestamp(..) | Int64) | (Duration(_) | Int64, Duration(_) | Int64) => true,
        (Int32, Interval(IntervalUnit::YearMonth)) | (Interval(IntervalUnit::YearMonth), Int32) => true,
        (Int32 | Date64, Date32) | (Date32, Int32 | Int64 | Timestamp(_, None)) => true,
        (Time32(_) | Time64(_) | Decimal256(39.., _), Utf8View) => true,
        (_, Int8 | Int16 | Int32 | Float64) => is_stored_in_32_bits,
        (_, Int64) => from.is_integer(),
        (_, Decimal128(precision, scale)) => {
            let (stored_precision, stored_scale) = match from {
                Decimal32(p, s) | Decimal64(p, s) | Decimal128(p, s) | Decimal256(p, s) => (*p, *s),
                // Delta has widened these to just their digits.
                Int8 => (3, 0),
                Int16 => (5, 0),
                _ if is_stored_in_32_bits => (10, 0),
                Int64 | UInt64 => (20, 0),
                _ => return false,
            };
            let whole = |precision: u8, scale: i8| i16::from(precision) - i16::from(scale);
            *scale >= stored_scale && whole(*precision, *scale) >= whole(stored_precision, stored_scale)
        }
        _ => is_bytes(from) && is_bytes(to),
    }
}

#[derive(Debug)]
pub struct LeafConversion {
    to: DataType,
    rebase: Option<Rebase>,
    clock_zone: Option<Zone>,
    is_uuid: bool,
}

impl LeafConversion {
    fn new(from: &Leaf, to: &DataType) -> Self {
        // As in Spark, a value that is read as a number, or a time that is read without a zone, is left alone.
        let is_in_calendar =
            matches!((&from.stored, to), (_, Date32 | Timestamp(_, Some(_))) | (Date32, Timestamp(..)));
        Self {
            to: to.clone(),
            rebase: from.rebase.clone().filter(|_| is_in_calendar),
            clock_zone: from.clock_zone.filter(|_| is_in_calendar),
            is_uuid: from.stored == FixedSizeBinary(16) && from.shown == Utf8View,
        }
    }

    fn apply(&self, array: &ArrayRef) -> Result<ArrayRef> {
        let rebased: ArrayRef = match (&self.rebase, array.data_type()) {
            _ if self.is_uuid => uuid_texts(array),
            (Some(rebase), Date32) => Arc::new(rebase.dates(array.as_primitive())?),
            (Some(rebase), Timestamp(..)) => Arc::new(rebase.instants(retyped(array, &CLOCK_TIME)?.as_primitive())?),
            _ => Arc::clone(array),
        };
        let converted = retyped(&rebased, &self.to)?;
        if let (Some(zone), Some(clocks)) = (self.clock_zone, converted.as_primitive_opt::<TimestampMicrosecondType>())
        {
            let mut zone = zone.converter();
            let instants: TimestampMicrosecondArray = clocks.iter().map(|clock| zone.instant(clock?)).collect();
            return Ok(Arc::new(instants.with_data_type(self.to.clone())));
        }
        conform(&converted, &self.to).map_err(raised)
    }

    /// Converts the least and greatest values of some stretches of rows. A NULL bound is unknown.
    pub fn bounds(&self, least: &ArrayRef, greatest: &ArrayRef) -> Result<[ArrayRef; 2]> {
        if self.is_uuid {
            return Ok([least, greatest].map(uuid_texts));
        }
        let bounds = [retyped(least, &self.to)?, retyped(greatest, &self.to)?];
        let is_useless = match &self.to {
            // A rebase does not keep the order of all values.
            _ if self.rebase.is_some() => may_move(&bounds[0]),
            // As text, 10 comes before 9.
            Utf8View if least.data_type().is_primitive() => BooleanArray::from(vec![true; least.len()]),
            // Some writers let a NaN spoil both bounds.
            Float32 | Float64 => {
                let is_nan = |bound: &ArrayRef| -> Result<_> {
                    let bound = exactly(bound, &Float64)?;
                    Ok(BooleanArray::from_unary(bound.as_primitive::<Float64Type>(), f64::is_nan))
                };
                or_kleene(&is_nan(&bounds[0])?, &is_nan(&bounds[1])?)?
            }
            _ => return Ok(bounds),
        };
        Ok([nullif(&bounds[0], &is_useless)?, nullif(&bounds[1], &is_useless)?])
    }
}

fn uuid_texts(bytes: &ArrayRef) -> ArrayRef {
    let text = |bytes: Option<&[u8]>| Some(uuid::Uuid::from_slice(bytes?).ok()?.to_string());
    Arc::new(bytes.as_fixed_size_binary().iter().map(text).collect::<arrow::array::StringViewArray>())
}

fn retyped(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    match (array.data_type(), to) {
        (from, _) if from == to => Ok(Arc::clone(array)),
        (Null, _) => Ok(new_null_array(to, array.len())),
        (Dictionary(_, values), _) => retyped(&exactly(array, values)?, to),
        (FixedSizeBinary(_), _) => retyped(&exactly(array, &Binary)?, to),
        (Timestamp(from, _), Timestamp(unit, _)) => exactly(&rescaled(&exactly(array, &Int64)?, *from, *unit)?, to),
        (Date32, Timestamp(..)) => retyped(&exactly(array, &Timestamp(TimeUnit::Second, None))?, to),
        (Interval(_), Int32) => {
            Ok(Arc::new(array.as_primitive::<IntervalYearMonthType>().reinterpret_cast::<Int32Type>()))
        }
        _ => exactly(array, to),
    }
}

/// Counts of time in another unit. Arrow's cast would round those before 1970 up, and move those without a zone.
fn rescaled(counts: &ArrayRef, from: TimeUnit, to: TimeUnit) -> Result<ArrayRef> {
    let nanos = |unit| match unit {
        TimeUnit::Second => 1_000_000_000,
        TimeUnit::Millisecond => 1_000_000,
        TimeUnit::Microsecond => 1000,
        TimeUnit::Nanosecond => 1i64,
    };
    let counts = counts.as_primitive::<Int64Type>();
    let rescaled: Int64Array = match (nanos(from) / nanos(to), nanos(to) / nanos(from)) {
        (1, _) => counts.clone(),
        // Dividing by a constant is several times faster.
        (0, 1000) => counts.unary(|count| count.div_euclid(1000)),
        (0, divisor) => counts.unary(|count| count.div_euclid(divisor)),
        (factor, _) => counts.try_unary(|count| {
            count.checked_mul(factor).ok_or_else(|| exec_datafusion_err!("a timestamp is out of range"))
        })?,
    };
    Ok(Arc::new(rescaled))
}

/// A cast that fails where a value does not fit.
fn exactly(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    Ok(cast_with_options(array, to, &CastOptions { safe: false, ..CastOptions::default() })?)
}
