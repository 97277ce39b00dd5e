//! Casts of strings.

use std::str::FromStr;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, PrimitiveArray, StringViewArray};
use arrow::datatypes::Time64MicrosecondType;
use arrow::datatypes::{
    ArrowPrimitiveType, Date32Type, Decimal128Type, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type,
    Int64Type, IntervalMonthDayNano, IntervalMonthDayNanoType, TimestampMicrosecondType,
};
use unskew_plan::{CastMode, Decimal, Result, Type};

use super::conversion::Cast;
use super::times;
use crate::spelling::{
    Amounts, Digits, parse_clock, parse_date, parse_float, parse_instant, parse_interval, trim, trim_all,
};
use crate::to_arrow;

pub fn cast(cast: Cast, texts: &StringViewArray) -> Result<ArrayRef> {
    let Cast { to, mode, .. } = cast;
    Ok(match to {
        Type::Boolean => Arc::new(texts.iter().map(|text| boolean(text?)).collect::<BooleanArray>()),
        Type::TinyInt => each::<Int8Type>(texts, to, |text| integer(text, mode)),
        Type::SmallInt => each::<Int16Type>(texts, to, |text| integer(text, mode)),
        Type::Int => each::<Int32Type>(texts, to, |text| integer(text, mode)),
        Type::BigInt => each::<Int64Type>(texts, to, |text| integer(text, mode)),
        Type::Float => {
            each::<Float32Type>(texts, to, |text| parse_float(text).or_else(|| Some(unusual_float(text)? as f32)))
        }
        Type::Double => each::<Float64Type>(texts, to, |text| parse_float(text).or_else(|| unusual_float(text))),
        Type::Decimal(Decimal { precision, scale }) => {
            each::<Decimal128Type>(texts, to, |text| Digits::parse(trim(text))?.unscaled(*precision, *scale as i8))
        }
        Type::Binary => Arc::new(texts.clone().to_binary_view()),
        Type::Date => each::<Date32Type>(texts, to, parse_date),
        Type::Timestamp => {
            let zone = cast.zone()?;
            each::<TimestampMicrosecondType>(texts, to, |text| parse_instant(text, zone))
        }
        Type::TimestampNtz => each::<TimestampMicrosecondType>(texts, to, parse_clock),
        Type::Time => {
            each::<Time64MicrosecondType>(texts, to, |text| parse_clock(&format!("1970-01-01 {}", trim(text))))
        }
        Type::YearMonth(units) | Type::DayTime(units) => {
            times::intervals(&texts.iter().map(|text| parse_interval(text?, *units).ok()).collect(), to)
        }
        Type::CalendarInterval => each::<IntervalMonthDayNanoType>(texts, to, |text| {
            let (Amounts { months, days, micros }, _) = Amounts::parse(text).ok()?;
            Some(IntervalMonthDayNano::new(months, days, micros.checked_mul(1000)?))
        }),
        _ => return Err(cast.unknown()),
    })
}

fn each<T: ArrowPrimitiveType>(
    texts: &StringViewArray,
    to: &Type,
    parse: impl Fn(&str) -> Option<T::Native>,
) -> ArrayRef {
    let values: PrimitiveArray<T> = texts.iter().map(|text| parse(text?)).collect();
    Arc::new(values.with_data_type(to_arrow(to)))
}

fn boolean(text: &str) -> Option<bool> {
    let text = trim_all(text);
    let is_among = |words: [&str; 5]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
    if is_among(["true", "t", "yes", "y", "1"]) {
        return Some(true);
    }
    is_among(["false", "f", "no", "n", "0"]).then_some(false)
}

/// Outside ANSI mode, decimals are dropped.
fn integer<N: FromStr + Default>(text: &str, mode: CastMode) -> Option<N> {
    if let Ok(number) = text.parse() {
        return Some(number);
    }
    let text = trim_all(text);
    let is_digits = |decimals: &str| decimals.bytes().all(|byte| byte.is_ascii_digit());
    match text.split_once('.').filter(|(_, decimals)| mode == CastMode::Legacy && is_digits(decimals)) {
        Some(("" | "+" | "-", _)) => Some(N::default()),
        Some((whole, _)) => whole.parse().ok(),
        None => text.parse().ok(),
    }
}

/// The words that Spark adds to the JVM's, and hexadecimal numbers such as `0x1.8p3`.
fn unusual_float(text: &str) -> Option<f64> {
    let text = trim(text).to_ascii_lowercase();
    let size = match text.strip_prefix(['+', '-']).unwrap_or(&text) {
        "inf" | "infinity" => f64::INFINITY,
        "nan" => return (text == "nan").then_some(f64::NAN),
        unsigned => hexadecimal(unsigned.strip_prefix("0x")?)?,
    };
    Some(if text.starts_with('-') { -size } else { size })
}

fn hexadecimal(text: &str) -> Option<f64> {
    let (digits, exponent) = text.split_once('p').filter(|(digits, _)| !digits.contains('+'))?;
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let digits = u128::from_str_radix(&format!("{whole}{fraction}"), 16).ok()?;
    let exponent: i32 = exponent.strip_suffix(['d', 'f']).unwrap_or(exponent).parse().ok()?;
    let exponent = (i64::from(exponent) - 4 * fraction.len() as i64).clamp(-2000, 2000) as i32;
    // In two steps, because the power alone may be beyond a double.
    Some(digits as f64 * 2f64.powi(exponent / 2) * 2f64.powi(exponent - exponent / 2))
}
