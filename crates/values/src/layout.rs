//! The one Arrow layout that each of Spark's types has inside a query.
//!
//! Every operator and kernel may rely on three more things, which [`conform`] brings about: all NaNs have the same bits,
//! the members of a NULL struct are NULL, and whatever is nested is marked as nullable, but for a map's keys.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, MapArray, StructArray, new_null_array};
use arrow::compute::{CastOptions, cast_with_options, is_null, nullif};
use arrow::datatypes::{self, DataType, Fields, Float32Type, Float64Type, IntervalUnit, Schema, TimeUnit};
use unskew_plan::{Decimal, Field, Result, Type, UNSUPPORTED_FEATURE, fail};

use crate::json_schema::{self, Fidelity};
use crate::variant;

pub fn to_arrow(data_type: &Type) -> DataType {
    match data_type {
        Type::Null => DataType::Null,
        Type::Boolean => DataType::Boolean,
        Type::TinyInt => DataType::Int8,
        Type::SmallInt => DataType::Int16,
        Type::Int => DataType::Int32,
        Type::BigInt => DataType::Int64,
        Type::Float => DataType::Float32,
        Type::Double => DataType::Float64,
        Type::Decimal(Decimal { precision, scale }) => DataType::Decimal128(*precision, *scale as i8),
        Type::String | Type::Char(_) | Type::Varchar(_) => DataType::Utf8View,
        Type::Binary => DataType::BinaryView,
        Type::Date => DataType::Date32,
        Type::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
        Type::TimestampNtz => DataType::Timestamp(TimeUnit::Microsecond, None),
        Type::Time => DataType::Time64(TimeUnit::Microsecond),
        Type::YearMonth(_) => DataType::Interval(IntervalUnit::YearMonth),
        Type::DayTime(_) => DataType::Duration(TimeUnit::Microsecond),
        Type::CalendarInterval => DataType::Interval(IntervalUnit::MonthDayNano),
        Type::Variant => variant::layout(),
        Type::Array { element, .. } => DataType::new_list(to_arrow(element), true),
        Type::Map { key, value, .. } => {
            let key = datatypes::Field::new("key", to_arrow(key), false);
            let value = datatypes::Field::new("value", to_arrow(value), true);
            DataType::Map(Arc::new(datatypes::Field::new_struct("entries", vec![key, value], false)), false)
        }
        Type::Struct(fields) => DataType::Struct(fields.iter().map(arrow_field).collect()),
    }
}

pub fn arrow_field(field: &Field) -> datatypes::Field {
    datatypes::Field::new(&field.name, to_arrow(&field.data_type), true)
}

/// The key in an Arrow field's metadata under which [`arrow_schema`] notes a column in Spark's JSON.
const NOTE: &str = "unskew.field";

/// Columns in their layouts. Where Arrow cannot say all about one, its metadata holds the rest.
pub fn arrow_schema(fields: &[Field]) -> Schema {
    let noted = |field: &Field| {
        let plain = arrow_field(field).with_nullable(field.nullable);
        if field.metadata.is_none() && from_arrow(plain.data_type()).as_ref() == Some(&field.data_type) {
            return plain;
        }
        plain.with_metadata([(NOTE.to_owned(), json_schema::field_to_json(field).to_string())].into())
    };
    Schema::new(fields.iter().map(noted).collect::<Fields>())
}

/// The inverse of [`arrow_schema`]. It takes any other schema too, if Spark has its types.
pub fn fields_of(schema: &Schema) -> Result<Vec<Field>> {
    schema.fields().iter().map(|field| field_of(field)).collect()
}

pub fn field_of(field: &datatypes::Field) -> Result<Field> {
    let Some(data_type) = from_arrow(field.data_type()) else {
        return fail!(UNSUPPORTED_FEATURE, "`{}` is {}, for which Spark has no type", field.name(), field.data_type());
    };
    let plain = Field::new(field.name(), data_type, field.is_nullable());
    let note = field.metadata().get(NOTE).and_then(|text| serde_json::from_str(text).ok());
    let noted = note.and_then(|json| json_schema::field(&json, Fidelity::Exact).ok());
    // A note may have outlived a conversion of its column.
    Ok(match noted.filter(|noted| to_arrow(&noted.data_type) == to_arrow(&plain.data_type)) {
        Some(noted) => Field { data_type: noted.data_type, metadata: noted.metadata, ..plain },
        None => plain,
    })
}

/// The type that Spark has for values in any layout, if it has one.
pub fn from_arrow(data_type: &DataType) -> Option<Type> {
    Some(match data_type {
        DataType::Null => Type::Null,
        DataType::Boolean => Type::Boolean,
        DataType::Int8 => Type::TinyInt,
        DataType::Int16 | DataType::UInt8 => Type::SmallInt,
        DataType::Int32 | DataType::UInt16 => Type::Int,
        DataType::Int64 | DataType::UInt32 => Type::BigInt,
        DataType::UInt64 => Type::decimal(20, 0),
        DataType::Float16 | DataType::Float32 => Type::Float,
        DataType::Float64 => Type::Double,
        DataType::Decimal32(precision, scale)
        | DataType::Decimal64(precision, scale)
        | DataType::Decimal128(precision, scale) => Type::decimal(*precision, u8::try_from(*scale).ok()?),
        DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View => Type::String,
        DataType::Binary | DataType::LargeBinary | DataType::BinaryView | DataType::FixedSizeBinary(_) => Type::Binary,
        DataType::Date32 | DataType::Date64 => Type::Date,
        DataType::Timestamp(_, Some(_)) => Type::Timestamp,
        DataType::Timestamp(_, None) => Type::TimestampNtz,
        DataType::Time64(TimeUnit::Microsecond) => Type::Time,
        DataType::Interval(IntervalUnit::YearMonth) => Type::YEAR_MONTH,
        DataType::Interval(_) => Type::CalendarInterval,
        DataType::Duration(_) => Type::DAY_TIME,
        DataType::Dictionary(_, values) => from_arrow(values)?,
        DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _) => {
            Type::array(from_arrow(item.data_type())?, item.is_nullable())
        }
        DataType::Map(entries, _) => {
            let Type::Struct(pair) = from_arrow(entries.data_type())? else { return None };
            let [key, value] = &*pair else { return None };
            Type::map(key.data_type.clone(), value.data_type.clone(), value.nullable)
        }
        _ if variant::is_layout(data_type) => Type::Variant,
        DataType::Struct(fields) => {
            let field = |field: &datatypes::FieldRef| {
                Some(Field::new(field.name(), from_arrow(field.data_type())?, field.is_nullable()))
            };
            Type::Struct(fields.iter().map(field).collect::<Option<_>>()?)
        }
        _ => return None,
    })
}

/// The same values in the layout `to`. A struct's members are paired by position.
pub fn conform(values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    Ok(match (values.data_type(), to) {
        (DataType::Null, _) => new_null_array(to, values.len()),
        (DataType::Struct(_), DataType::Struct(fields)) => Arc::new(conform_struct(values.as_struct(), fields)?),
        (DataType::List(_), DataType::List(item)) => {
            let (_, offsets, items, nulls) = values.as_list::<i32>().clone().into_parts();
            Arc::new(ListArray::try_new(Arc::clone(item), offsets, conform(&items, item.data_type())?, nulls)?)
        }
        (DataType::LargeList(item) | DataType::FixedSizeList(item, _), DataType::List(_)) => {
            conform(&arrow::compute::cast(values, &DataType::List(Arc::clone(item)))?, to)?
        }
        (DataType::Map(..), DataType::Map(entry, _)) if let DataType::Struct(pair) = entry.data_type() => {
            let (_, offsets, entries, nulls, _) = values.as_map().clone().into_parts();
            Arc::new(MapArray::try_new(Arc::clone(entry), offsets, conform_struct(&entries, pair)?, nulls, false)?)
        }
        (from, _) if from == to => with_one_nan(values),
        _ => with_one_nan(&cast_with_options(values, to, &CastOptions { safe: false, ..CastOptions::default() })?),
    })
}

fn conform_struct(values: &StructArray, fields: &Fields) -> Result<StructArray> {
    let mut members = Vec::new();
    for (member, field) in values.columns().iter().zip(fields) {
        let hides_values = values.nulls().is_some_and(|outer| {
            outer.null_count() > 0 && !member.logical_nulls().is_some_and(|inner| inner.contains(outer))
        });
        let member = if hides_values { nullif(member, &is_null(values)?)? } else { Arc::clone(member) };
        members.push(conform(&member, field.data_type())?);
    }
    Ok(StructArray::try_new_with_length(fields.clone(), members, values.nulls().cloned(), values.len())?)
}

/// Arrow orders and hashes floats by their bits, and the NaN that a processor computes may have its sign set.
fn with_one_nan(values: &ArrayRef) -> ArrayRef {
    macro_rules! mended {
        ($arrow:ty, $native:ty) => {{
            let floats = values.as_primitive::<$arrow>();
            // Without an early exit, the search is vectorised.
            if !floats.values().iter().fold(false, |found, value| found | value.is_nan()) {
                return Arc::clone(values);
            }
            Arc::new(floats.unary::<_, $arrow>(|value| if value.is_nan() { <$native>::NAN } else { value }))
        }};
    }
    match values.data_type() {
        DataType::Float32 => mended!(Float32Type, f32),
        DataType::Float64 => mended!(Float64Type, f64),
        _ => Arc::clone(values),
    }
}
