//! Literals: those in a message, and values that a query gave.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::*;
use bigdecimal::{BigDecimal, ToPrimitive};
use unskew_plan::{Expr, Literal, Result, Type, Unit, Units, fail};

use super::translator::Translator;
use crate::conditions::{INVALID, given, unsupported};
use crate::proto::expression::{self as wire, literal::LiteralType};
use crate::types;

impl Translator {
    /// Arrays, maps and structs become calls.
    #[allow(deprecated, reason = "PySpark still sends a collection's type within the collection")]
    pub(super) fn constant(&self, message: &wire::Literal) -> Result<Expr> {
        let all =
            |values: &[wire::Literal]| values.iter().map(|value| self.constant(value)).collect::<Result<Vec<_>>>();
        let typed =
            |data_type: &Option<_>| data_type.as_ref().map(|of| types::from_proto(of, &self.semantics)).transpose();
        let (value, own_type) = match given(&message.literal_type)? {
            LiteralType::Array(array) => {
                let own_type = typed(&array.element_type)?.map(|element| Type::array(element, true));
                (Expr::call("array", all(&array.elements)?), own_type)
            }
            LiteralType::Map(map) if map.keys.len() == map.values.len() => {
                let pair = typed(&map.key_type)?.zip(typed(&map.value_type)?);
                let entries = itertools::interleave(all(&map.keys)?, all(&map.values)?);
                (Expr::call("map", entries), pair.map(|(key, value)| Type::map(key, value, true)))
            }
            LiteralType::Struct(of) => (Expr::call("struct", all(&of.elements)?), typed(&of.struct_type)?),
            _ => return Ok(Expr::literal(self.literal(message)?)),
        };
        Ok(match typed(&message.data_type)?.or(own_type) {
            Some(data_type) => value.cast(data_type),
            None => value,
        })
    }

    pub(super) fn literal(&self, message: &wire::Literal) -> Result<Literal> {
        let out_of_range = |_| INVALID.error("a literal is out of its type's range");
        Ok(match given(&message.literal_type)? {
            LiteralType::Null(data_type) => Literal::Null(types::from_proto(data_type, &self.semantics)?),
            LiteralType::Boolean(value) => Literal::Boolean(*value),
            LiteralType::Byte(value) => Literal::TinyInt(i8::try_from(*value).map_err(out_of_range)?),
            LiteralType::Short(value) => Literal::SmallInt(i16::try_from(*value).map_err(out_of_range)?),
            LiteralType::Integer(value) => Literal::Int(*value),
            LiteralType::Long(value) => Literal::BigInt(*value),
            LiteralType::Float(value) => Literal::Float(*value),
            LiteralType::Double(value) => Literal::Double(*value),
            LiteralType::Decimal(decimal) => decimal_literal(&decimal.value)?,
            LiteralType::String(value) => Literal::String(value.clone()),
            LiteralType::Binary(value) => Literal::Binary(value.to_vec()),
            LiteralType::Date(days) => Literal::Date(*days),
            LiteralType::Timestamp(micros) => Literal::Timestamp(*micros),
            LiteralType::TimestampNtz(micros) => Literal::TimestampNtz(*micros),
            LiteralType::YearMonthInterval(months) => {
                Literal::YearMonth(*months, Units { first: Unit::Year, last: Unit::Month })
            }
            LiteralType::DayTimeInterval(micros) => {
                Literal::DayTime(*micros, Units { first: Unit::Day, last: Unit::Second })
            }
            LiteralType::CalendarInterval(of) => {
                Literal::CalendarInterval { months: of.months, days: of.days, micros: of.microseconds }
            }
            LiteralType::Array(_) | LiteralType::Map(_) | LiteralType::Struct(_) => {
                return fail!(INVALID, "a plain value was expected, and not an array, a map or a struct");
            }
            LiteralType::SpecializedArray(_) => return unsupported("the arrays of ML"),
            LiteralType::Time(_) => return unsupported("the type time"),
            LiteralType::TimestampNtzNanos(_) | LiteralType::TimestampLtzNanos(_) => {
                return unsupported("timestamps in nanoseconds");
            }
        })
    }
}

/// The type is that of the value's own digits. PySpark declares the same type for every decimal.
fn decimal_literal(text: &str) -> Result<Literal> {
    let Ok(number) = text.parse::<BigDecimal>() else { return fail!(INVALID, "{text} is not a decimal number") };
    let exponent = number.fractional_digit_count();
    let scale = exponent.max(0);
    let digits = (number.digits() as i64).saturating_sub(exponent.min(0));
    let decimal = types::decimal(digits.max(scale), scale)?;
    let (unscaled, _) = number.with_scale(scale).into_bigint_and_exponent();
    Ok(Literal::Decimal(unscaled.to_i128().unwrap_or_default(), decimal))
}

/// One value of a query's result.
pub fn constant_at(values: &ArrayRef, row: usize, data_type: &Type) -> Result<Expr> {
    let literal = match data_type {
        _ if values.logical_nulls().is_some_and(|nulls| nulls.is_null(row)) => Literal::Null(data_type.clone()),
        Type::Boolean => Literal::Boolean(values.as_boolean().value(row)),
        Type::TinyInt => Literal::TinyInt(values.as_primitive::<Int8Type>().value(row)),
        Type::SmallInt => Literal::SmallInt(values.as_primitive::<Int16Type>().value(row)),
        Type::Int => Literal::Int(values.as_primitive::<Int32Type>().value(row)),
        Type::BigInt => Literal::BigInt(values.as_primitive::<Int64Type>().value(row)),
        Type::Float => Literal::Float(values.as_primitive::<Float32Type>().value(row)),
        Type::Double => Literal::Double(values.as_primitive::<Float64Type>().value(row)),
        Type::Decimal(decimal) => Literal::Decimal(values.as_primitive::<Decimal128Type>().value(row), *decimal),
        Type::String | Type::Char(_) | Type::Varchar(_) => values.as_string_view().value(row).into(),
        Type::Binary => Literal::Binary(values.as_binary_view().value(row).to_vec()),
        Type::Date => Literal::Date(values.as_primitive::<Date32Type>().value(row)),
        Type::Timestamp => Literal::Timestamp(values.as_primitive::<TimestampMicrosecondType>().value(row)),
        Type::TimestampNtz => Literal::TimestampNtz(values.as_primitive::<TimestampMicrosecondType>().value(row)),
        Type::YearMonth(units) => Literal::YearMonth(values.as_primitive::<IntervalYearMonthType>().value(row), *units),
        Type::DayTime(units) => Literal::DayTime(values.as_primitive::<DurationMicrosecondType>().value(row), *units),
        Type::Array { element, .. } => {
            let items = values.as_list::<i32>().value(row);
            let items =
                (0..items.len()).map(|index| constant_at(&items, index, element)).collect::<Result<Vec<_>>>()?;
            return Ok(Expr::call("array", items).cast(data_type.as_nullable()));
        }
        Type::Struct(fields) => {
            let member = |(values, field): (_, &unskew_plan::Field)| {
                Ok(constant_at(values, row, &field.data_type)?.alias(&field.name))
            };
            let members = values.as_struct().columns().iter().zip(fields.iter()).map(member);
            return Ok(Expr::call("struct", members.collect::<Result<Vec<_>>>()?));
        }
        Type::Null | Type::CalendarInterval | Type::Time | Type::Variant | Type::Map { .. } => {
            return fail!(INVALID, "values of type {data_type} cannot be compared");
        }
    };
    Ok(Expr::literal(literal))
}

#[cfg(test)]
mod tests {
    use unskew_plan::Decimal;

    use super::*;

    #[test]
    fn a_decimal_has_the_type_of_its_digits() {
        for (text, unscaled, precision, scale) in [("-1.50", -150, 3, 2), ("0.005", 5, 3, 3), ("1E+2", 100, 3, 0)] {
            assert_eq!(decimal_literal(text).unwrap(), Literal::Decimal(unscaled, Decimal { precision, scale }));
        }
        for text in ["NaN", "1E+999999999", "1E-39"] {
            assert!(decimal_literal(text).is_err(), "{text}");
        }
    }
}
