//! The type of a partition column, from its folders' values. As in Spark, `month=01` is the number 1.

use std::str::FromStr;

use arrow::datatypes::DECIMAL128_MAX_PRECISION;
use arrow::datatypes::DataType::{self, *};
use bigdecimal::BigDecimal;
use chrono::{NaiveDate, NaiveDateTime};
use unskew_values::to_arrow;

use crate::context::{Context, Manner};

const DATE_LENGTH: usize = "2024-01-31".len();
const TIMESTAMP_LENGTH: usize = "2024-01-31 10:00:00".len();
/// A double holds this many digits exactly.
const DOUBLE_DIGITS: u64 = 15;

pub fn column_type<'a>(context: &Context, values: impl Iterator<Item = &'a str>) -> DataType {
    let types = values.map(|value| value_type(context, value));
    types.reduce(wider).unwrap_or(Utf8View)
}

fn value_type(context: &Context, value: &str) -> DataType {
    if value.parse::<i32>().is_ok() {
        Int32
    } else if value.parse::<i64>().is_ok() {
        Int64
    } else if let Some(number) = number_type(value, context.manner) {
        number
    } else if value.len() == DATE_LENGTH && NaiveDate::parse_from_str(value, "%Y-%m-%d").is_ok() {
        Date32
    } else if is_timestamp(value, context.manner) {
        to_arrow(&context.semantics().timestamp_type())
    } else {
        Utf8View
    }
}

/// Spark takes whatever Java can parse, so `1d` and `1E5` are numbers. The command line leaves such codes as text.
fn number_type(value: &str, manner: Manner) -> Option<DataType> {
    let decimal = BigDecimal::from_str(value).ok().filter(|_| !value.contains('_'));
    let has_letter = value.contains(char::is_alphabetic);
    if let Some(number) = &decimal
        && number.fractional_digit_count() <= 0
        && (manner == Manner::Spark || !has_letter)
    {
        let digits = number.digits().saturating_add(number.fractional_digit_count().unsigned_abs());
        if digits <= u64::from(DECIMAL128_MAX_PRECISION) {
            return Some(Decimal128(digits as u8, 0));
        }
    }
    let is_double = match manner {
        Manner::Spark => is_java_double(value.trim()),
        Manner::Detect if has_letter => is_printed_double(value),
        Manner::Detect => decimal.is_some_and(|number| number.digits() <= DOUBLE_DIGITS || is_printed_double(value)),
    };
    is_double.then_some(Float64)
}

fn is_java_double(value: &str) -> bool {
    let number = value.strip_suffix(['d', 'D', 'f', 'F']).unwrap_or(value);
    matches!(value.trim_start_matches(['-', '+']), "NaN" | "Infinity")
        || (number.parse::<f64>().is_ok() && number.contains(|c: char| c.is_ascii_digit()))
}

/// Whether a double is printed just so, as in `1.0E-5`.
fn is_printed_double(value: &str) -> bool {
    let Ok(number) = value.parse::<f64>() else { return false };
    let scientific = format!("{number:E}");
    let scientific = if scientific.contains('.') { scientific } else { scientific.replace('E', ".0E") };
    value == scientific.replace("inf", "Infinity") || (number.is_finite() && value == number.to_string())
}

/// Spark takes at most one decimal of a second.
fn is_timestamp(value: &str, manner: Manner) -> bool {
    let decimals = if manner == Manner::Spark { ".1".len() } else { ".123456".len() };
    (TIMESTAMP_LENGTH..=TIMESTAMP_LENGTH + decimals).contains(&value.len())
        && NaiveDateTime::parse_from_str(value, "%Y-%m-%d %H:%M:%S%.f").is_ok()
}

/// Where one type cannot hold both values exactly, the column is text.
fn wider(a: DataType, b: DataType) -> DataType {
    match (a, b) {
        (a, b) if a == b => a,
        (Int32, wide @ (Int64 | Float64)) | (wide @ (Int64 | Float64), Int32) => wide,
        (Decimal128(a, _), Decimal128(b, _)) => Decimal128(a.max(b), 0),
        (Decimal128(digits, _), Int32) | (Int32, Decimal128(digits, _)) => Decimal128(digits.max(10), 0),
        (Decimal128(digits, _), Int64) | (Int64, Decimal128(digits, _)) => Decimal128(digits.max(20), 0),
        (Date32, timestamp @ Timestamp(..)) | (timestamp @ Timestamp(..), Date32) => timestamp,
        _ => Utf8View,
    }
}
