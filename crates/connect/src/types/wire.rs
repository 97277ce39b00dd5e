//! Types in protobuf.

use std::sync::Arc;

use unskew_plan::{Decimal, Field, Result, Semantics, Type, Unit, Units, fail};
use unskew_session::parse_type;

use crate::conditions::{DECIMAL_PRECISION_EXCEEDS_MAX_PRECISION, INVALID, given, unsupported};
use crate::proto::DataType;
use crate::proto::data_type::{self as wire, Kind};

/// An interval's fields travel as their positions in these lists.
const YEAR_MONTH: &[Unit] = &[Unit::Year, Unit::Month];
const DAY_TIME: &[Unit] = &[Unit::Day, Unit::Hour, Unit::Minute, Unit::Second];

pub fn schema_to_proto(fields: &[Field]) -> DataType {
    let field = |field: &Field| wire::StructField {
        name: field.name.clone(),
        data_type: Some(to_proto(&field.data_type)),
        nullable: field.nullable,
        metadata: field.metadata.as_deref().map(str::to_owned),
    };
    let fields = fields.iter().map(field).collect();
    DataType { kind: Some(Kind::Struct(wire::Struct { fields, ..Default::default() })) }
}

pub fn to_proto(data_type: &Type) -> DataType {
    let boxed = |inner| Some(Box::new(to_proto(inner)));
    let position = |all: &[Unit], unit: Unit| all.iter().position(|other| *other == unit).map(|index| index as i32);
    let length = |length: &u32| i32::try_from(*length).unwrap_or(i32::MAX);
    let kind = match data_type {
        Type::Null => Kind::Null(Default::default()),
        Type::Boolean => Kind::Boolean(Default::default()),
        Type::TinyInt => Kind::Byte(Default::default()),
        Type::SmallInt => Kind::Short(Default::default()),
        Type::Int => Kind::Integer(Default::default()),
        Type::BigInt => Kind::Long(Default::default()),
        Type::Float => Kind::Float(Default::default()),
        Type::Double => Kind::Double(Default::default()),
        Type::Decimal(Decimal { precision, scale }) => Kind::Decimal(wire::Decimal {
            precision: Some((*precision).into()),
            scale: Some((*scale).into()),
            ..Default::default()
        }),
        Type::String => Kind::String(Default::default()),
        Type::Char(most) => Kind::Char(wire::Char { length: length(most), ..Default::default() }),
        Type::Varchar(most) => Kind::VarChar(wire::VarChar { length: length(most), ..Default::default() }),
        Type::Binary => Kind::Binary(Default::default()),
        Type::Date => Kind::Date(Default::default()),
        Type::Timestamp => Kind::Timestamp(Default::default()),
        Type::Time => Kind::Time(wire::Time { precision: Some(6), ..Default::default() }),
        Type::TimestampNtz => Kind::TimestampNtz(Default::default()),
        Type::YearMonth(units) => Kind::YearMonthInterval(wire::YearMonthInterval {
            start_field: position(YEAR_MONTH, units.first),
            end_field: position(YEAR_MONTH, units.last),
            ..Default::default()
        }),
        Type::DayTime(units) => Kind::DayTimeInterval(wire::DayTimeInterval {
            start_field: position(DAY_TIME, units.first),
            end_field: position(DAY_TIME, units.last),
            ..Default::default()
        }),
        Type::Variant => Kind::Variant(Default::default()),
        Type::CalendarInterval => Kind::CalendarInterval(Default::default()),
        Type::Array { element, contains_null } => Kind::Array(Box::new(wire::Array {
            element_type: boxed(element),
            contains_null: *contains_null,
            ..Default::default()
        })),
        Type::Map { key, value, value_contains_null } => Kind::Map(Box::new(wire::Map {
            key_type: boxed(key),
            value_type: boxed(value),
            value_contains_null: *value_contains_null,
            ..Default::default()
        })),
        Type::Struct(fields) => return schema_to_proto(fields),
    };
    DataType { kind: Some(kind) }
}

pub fn from_proto(data_type: &DataType, semantics: &Semantics) -> Result<Type> {
    let inner = |inner: &Option<Box<DataType>>| from_proto(given(inner)?, semantics);
    let length = |length: i32| {
        u32::try_from(length).map_err(|_| INVALID.error(format!("a string cannot have the length {length}")))
    };
    Ok(match given(&data_type.kind)? {
        Kind::Null(_) => Type::Null,
        Kind::Boolean(_) => Type::Boolean,
        Kind::Byte(_) => Type::TinyInt,
        Kind::Short(_) => Type::SmallInt,
        Kind::Integer(_) => Type::Int,
        Kind::Long(_) => Type::BigInt,
        Kind::Float(_) => Type::Float,
        Kind::Double(_) => Type::Double,
        Kind::Decimal(digits) => Type::Decimal(decimal(digits.precision.unwrap_or(10).into(), digits.scale().into())?),
        Kind::String(text) if ["", "UTF8_BINARY"].contains(&text.collation.as_str()) => Type::String,
        Kind::String(_) => return unsupported("collations"),
        Kind::Char(text) => Type::Char(length(text.length)?),
        Kind::VarChar(text) => Type::Varchar(length(text.length)?),
        Kind::Binary(_) => Type::Binary,
        Kind::Date(_) => Type::Date,
        Kind::Timestamp(_) => Type::Timestamp,
        Kind::TimestampNtz(_) => Type::TimestampNtz,
        Kind::YearMonthInterval(of) => Type::YearMonth(units(YEAR_MONTH, of.start_field, of.end_field)?),
        Kind::DayTimeInterval(of) => Type::DayTime(units(DAY_TIME, of.start_field, of.end_field)?),
        Kind::CalendarInterval(_) => Type::CalendarInterval,
        Kind::Array(array) => Type::array(inner(&array.element_type)?, array.contains_null),
        Kind::Map(map) => Type::map(inner(&map.key_type)?, inner(&map.value_type)?, map.value_contains_null),
        Kind::Struct(of) => Type::Struct(of.fields.iter().map(|each| field(each, semantics)).collect::<Result<_>>()?),
        Kind::Unparsed(text) => parse_type(&text.data_type_string, semantics)?,
        Kind::Variant(_) => Type::Variant,
        Kind::Udt(_) => return unsupported("user-defined types"),
        Kind::Geometry(_) | Kind::Geography(_) => return unsupported("the types geometry and geography"),
        Kind::Time(_) => return unsupported("the type time"),
        Kind::TimestampNtzNanos(_) | Kind::TimestampLtzNanos(_) => return unsupported("timestamps in nanoseconds"),
    })
}

fn field(field: &wire::StructField, semantics: &Semantics) -> Result<Field> {
    Ok(Field {
        name: field.name.clone(),
        data_type: from_proto(given(&field.data_type)?, semantics)?,
        nullable: field.nullable,
        metadata: metadata(&field.metadata)?,
    })
}

/// An empty object is the same as none.
pub fn metadata(json: &Option<String>) -> Result<Option<Arc<str>>> {
    let Some(json) = json.as_deref().filter(|json| !json.is_empty()) else { return Ok(None) };
    match serde_json::from_str(json) {
        Ok(serde_json::Value::Object(entries)) => Ok((!entries.is_empty()).then(|| json.into())),
        _ => fail!(INVALID, "a column's metadata must be a JSON object"),
    }
}

pub fn decimal(precision: i64, scale: i64) -> Result<Decimal> {
    if precision > Decimal::MAX_PRECISION.into() {
        return fail!(DECIMAL_PRECISION_EXCEEDS_MAX_PRECISION, "a decimal has up to 38 digits, not {precision}");
    }
    if precision < 1 || !(0..=precision).contains(&scale) {
        return fail!(INVALID, "there is no type decimal({precision},{scale})");
    }
    Ok(Decimal { precision: precision as u8, scale: scale as u8 })
}

/// Without a start, all fields. Without an end, only the start.
fn units(all: &[Unit], start: Option<i32>, end: Option<i32>) -> Result<Units> {
    let unit = |position: i32| all.get(usize::try_from(position).ok()?).copied();
    let last = end.or(start).map_or(all.last().copied(), unit);
    match (unit(start.unwrap_or(0)), last) {
        (Some(first), Some(last)) if first <= last => Ok(Units { first, last }),
        _ => fail!(INVALID, "an interval's fields are unknown or out of order"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_type_survives_the_wire() {
        let commented = Field { metadata: Some(r#"{"comment":"x"}"#.into()), ..Field::new("a", Type::Char(3), false) };
        let minutes = Type::DayTime(Units { first: Unit::Hour, last: Unit::Minute });
        let nested = Type::map(Type::decimal(5, 2), Type::array(minutes, false), true);
        let months = Type::YearMonth(Units::only(Unit::Month));
        let whole = Type::structure([commented, Field::new("a", nested, true), Field::new("", months, true)]);
        assert_eq!(from_proto(&to_proto(&whole), &Semantics::default()).unwrap(), whole);
    }

    #[test]
    fn impossible_types_are_refused() {
        assert!(decimal(39, 0).unwrap_err().is(&DECIMAL_PRECISION_EXCEEDS_MAX_PRECISION));
        assert!(decimal(3, 4).is_err());
        assert!(units(DAY_TIME, Some(2), Some(1)).is_err());
        assert!(units(YEAR_MONTH, Some(-1), None).is_err());
    }
}
