//! The error for a value that a cast could not convert.

use arrow::array::{Array, ArrayRef, AsArray};
use unskew_plan::{CastMode, Class, Condition, Decimal, Error, Result, Type};

use super::conversion::Cast;
use super::to_pretty_text;
use crate::conditions::{
    CAST_INVALID_INPUT, CAST_OVERFLOW, NUMERIC_OUT_OF_SUPPORTED_RANGE, UNNAMED_OVERFLOW, WITH_SUGGESTION,
};
use crate::spelling::{Digits, parse_interval, trim};

const MAX_SHOWN_CHARACTERS: usize = 200;

/// Fails for the first value that became NULL, unless NULL is Spark's answer.
pub fn raise(cast: Cast, values: &ArrayRef, converted: &ArrayRef) -> Result<()> {
    if !is_strict(cast) {
        return Ok(());
    }
    for row in (0..values.len()).filter(|row| converted.is_null(*row) && values.is_valid(*row)) {
        let value = values.slice(row, 1);
        if let (Some(texts), Type::YearMonth(units) | Type::DayTime(units)) = (value.as_string_view_opt(), cast.to) {
            parse_interval(texts.value(0), *units)?;
        }
        let text = to_pretty_text(&value, cast.from, cast.semantics)?;
        if let Some(condition) = condition(cast, text.value(0)) {
            return Err(error(cast, condition, text.value(0)));
        }
    }
    Ok(())
}

fn is_strict(Cast { from, to, mode, .. }: Cast) -> bool {
    match mode {
        CastMode::Ansi => *to != Type::CalendarInterval,
        CastMode::Legacy => {
            from.is_ansi_interval() || to.is_ansi_interval() || (from.is_datetime() && to.is_datetime())
        }
        CastMode::Try => false,
    }
}

fn condition(Cast { from, to, .. }: Cast, text: &str) -> Option<Condition> {
    let malformed = |class| Condition { class, ..CAST_INVALID_INPUT };
    let is_not_finite = from.is_floating() && matches!(text, "NaN" | "Infinity" | "-Infinity");
    Some(match to {
        Type::Decimal(_) if is_not_finite => return None,
        Type::Decimal(_) if from.is_string() => match Digits::parse(trim(text)) {
            None => CAST_INVALID_INPUT,
            Some(digits) if digits.precision() - digits.scale() > Decimal::MAX_PRECISION.into() => {
                NUMERIC_OUT_OF_SUPPORTED_RANGE
            }
            Some(_) => WITH_SUGGESTION,
        },
        Type::Decimal(_) => WITH_SUGGESTION,
        Type::Boolean => malformed(Class::Runtime),
        _ if to.is_datetime() && (from.is_string() || is_not_finite) => malformed(Class::DateTime),
        _ if to.is_datetime() && from.is_datetime() => UNNAMED_OVERFLOW,
        _ if from.is_string() => CAST_INVALID_INPUT,
        _ => CAST_OVERFLOW,
    })
}

fn error(Cast { from, to, .. }: Cast, condition: Condition, text: &str) -> Error {
    let mut shown: String = text.chars().take(MAX_SHOWN_CHARACTERS).collect();
    if shown.len() < text.len() {
        shown.push_str("...");
    }
    let value = match from {
        _ if from.is_ansi_interval() => shown,
        _ if from.is_string() => format!("the STRING '{shown}'"),
        _ => format!("the {} {shown}", from.sql()),
    };
    let reason = if condition.name == CAST_INVALID_INPUT.name { "is malformed" } else { "is out of range" };
    condition.error(format!("{value} cannot be cast to {}, because it {reason}; try_cast gives NULL instead", to.sql()))
}
