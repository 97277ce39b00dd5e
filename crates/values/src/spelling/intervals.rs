//! Intervals by their fields, as the SQL standard spells them: `1-6` for years to months, `1 02:30` for days to minutes.
//!
//! A value counts months or microseconds, by the kind of its fields.

use std::fmt::Write;
use std::sync::LazyLock;

use regex::Regex;
use unskew_plan::{Class, Condition, Error, Result, Unit, Units};

use super::iso::{fraction, take, write_fraction};
use super::numbers::{count_digits, trim_all};
use crate::calendar::{MICROS_PER_DAY, MICROS_PER_HOUR, MICROS_PER_MINUTE, MICROS_PER_SECOND};
use crate::conditions::{INTERVAL_PARSING, UNMATCHED_FORMAT_STRING, UNMATCHED_FORMAT_STRING_WITH_NOTICE};

const UNITS: [Unit; 6] = [Unit::Year, Unit::Month, Unit::Day, Unit::Hour, Unit::Minute, Unit::Second];

static WHOLE_LITERAL: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"(?i-u)^INTERVAL\s+([+-])?'([-+0-9:. ]*)'\s+([a-z]+)(?:\s+TO\s+([a-z]+))?$").ok());

/// The months or microseconds in one of a unit.
pub fn unit_size(unit: Unit) -> i64 {
    match unit {
        Unit::Year => 12,
        Unit::Month => 1,
        Unit::Day => MICROS_PER_DAY,
        Unit::Hour => MICROS_PER_HOUR,
        Unit::Minute => MICROS_PER_MINUTE,
        Unit::Second => MICROS_PER_SECOND,
    }
}

pub fn unit_named(name: &str) -> Option<Unit> {
    UNITS.into_iter().find(|unit| unit.to_string().eq_ignore_ascii_case(name))
}

fn fields(units: Units) -> impl Iterator<Item = Unit> {
    UNITS.into_iter().filter(move |unit| (units.first..=units.last).contains(unit))
}

/// What stands before a field that is not the first.
fn separator(unit: Unit) -> char {
    match unit {
        Unit::Month => '-',
        Unit::Hour => ' ',
        _ => ':',
    }
}

/// Appends `INTERVAL '1 02:30' DAY TO MINUTE`.
pub fn write_interval(out: &mut String, value: i64, units: Units) {
    out.push_str(if value < 0 { "INTERVAL '-" } else { "INTERVAL '" });
    let mut rest = value.unsigned_abs();
    for unit in fields(units) {
        if unit != units.first {
            out.push(separator(unit));
        }
        let size = unit_size(unit).unsigned_abs();
        let width = if unit >= Unit::Hour { 2 } else { 1 };
        let _ = write!(out, "{:0width$}", rest / size);
        rest %= size;
    }
    if units.last == Unit::Second {
        write_fraction(out, rest as u32);
    }
    let _ = write!(out, "' {}", units.to_string().to_uppercase());
}

/// Takes `1 2:30`, and `INTERVAL '1 2:30' DAY TO MINUTE` too. The text must have exactly the given fields.
pub fn parse_interval(text: &str, units: Units) -> Result<i64> {
    let (is_negated, body) = unwrapped(trim_all(text), units).ok_or_else(|| unmatched(text, units))?;
    let mut rest = body;
    let is_negative = !take(&mut rest, '+') && take(&mut rest, '-');
    let mut size = 0i128;
    let mut is_in_range = true;
    let mut larger = None;
    for unit in fields(units) {
        let amount = field(&mut rest, unit, larger.is_none()).ok_or_else(|| unmatched(text, units))?;
        let part = i128::from(amount) * i128::from(unit_size(unit));
        is_in_range &= larger.is_none_or(|larger| part < unit_size(larger).into());
        size += part;
        larger = Some(unit);
    }
    if units.last == Unit::Second && rest.strip_prefix('.').is_some_and(|after| count_digits(after) > 0) {
        rest = &rest[1..];
        size += i128::from(fraction(&mut rest, 9));
    }
    if !rest.is_empty() {
        return Err(unmatched(text, units));
    }
    let value = i64::try_from(if is_negative == is_negated { size } else { -size }).ok();
    let fits = |value: &i64| is_in_range && (units.first >= Unit::Day || i32::try_from(*value).is_ok());
    value.filter(fits).ok_or_else(|| out_of_range(text, units))
}

/// The text within a whole literal, and whether a minus stands before it.
fn unwrapped(text: &str, units: Units) -> Option<(bool, &str)> {
    if !text.starts_with(['i', 'I']) {
        return Some((false, text));
    }
    let parts = WHOLE_LITERAL.as_ref()?.captures(text)?;
    let first = unit_named(&parts[3])?;
    let last = parts.get(4).map_or(Some(first), |last| unit_named(last.as_str()).filter(|last| *last != first))?;
    let is_negated = parts.get(1).is_some_and(|sign| sign.as_str() == "-");
    (Units { first, last } == units).then_some((is_negated, parts.get(2)?.as_str()))
}

fn field(rest: &mut &str, unit: Unit, is_first: bool) -> Option<u64> {
    let most_digits = match unit {
        Unit::Year | Unit::Month => usize::MAX,
        _ if !is_first => 2,
        Unit::Day => 9,
        Unit::Hour => 10,
        Unit::Minute => 12,
        Unit::Second => 13,
    };
    if !is_first {
        *rest = rest.strip_prefix(separator(unit))?;
    }
    let (digits, after) = rest.split_at(count_digits(rest));
    *rest = after;
    (1..=most_digits).contains(&digits.len()).then(|| digits.parse().unwrap_or(u64::MAX))
}

fn unmatched(text: &str, units: Units) -> Error {
    let condition = if units.first < Unit::Day { UNMATCHED_FORMAT_STRING } else { UNMATCHED_FORMAT_STRING_WITH_NOTICE };
    let mut example = String::new();
    write_interval(&mut example, fields(units).map(unit_size).sum(), units);
    condition.error(format!("'{text}' does not have the form of {example}"))
}

fn out_of_range(text: &str, units: Units) -> Error {
    let is_named = units.first < Unit::Day || units.first == units.last;
    let condition = if is_named { INTERVAL_PARSING } else { Condition::unnamed(Class::IllegalArgument) };
    condition.error(format!("a field of '{text}' is out of range for an interval {units}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_written_is_read() {
        let seconds = Units { first: Unit::Day, last: Unit::Second };
        for (value, units, expected) in [
            (i64::MIN, seconds, "INTERVAL '-106751991 04:00:54.775808' DAY TO SECOND"),
            (5_500_000, Units::only(Unit::Second), "INTERVAL '05.5' SECOND"),
            (-14, Units { first: Unit::Year, last: Unit::Month }, "INTERVAL '-1-2' YEAR TO MONTH"),
        ] {
            let mut text = String::new();
            write_interval(&mut text, value, units);
            assert_eq!(text, expected);
            assert_eq!(parse_interval(&text, units).unwrap(), value);
        }
    }
}
