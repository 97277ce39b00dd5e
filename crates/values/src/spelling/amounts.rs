//! Intervals as amounts of units: `1 year 2 days 3.5 seconds`.

use std::fmt::Write;

use unskew_plan::{Result, Unit, fail};

use super::intervals::{unit_named, unit_size};
use super::iso::{fraction, write_fraction};
use super::numbers::{count_digits, trim_all};
use crate::calendar::{MICROS_PER_HOUR, MICROS_PER_MINUTE, MICROS_PER_SECOND};
use crate::conditions::{
    ARITHMETIC_EXCEPTION, INPUT_IS_EMPTY, INVALID_FRACTION, INVALID_PRECISION, INVALID_PREFIX, INVALID_UNIT,
    INVALID_VALUE, MISSING_NUMBER, MISSING_UNIT, UNRECOGNIZED_NUMBER,
};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Amounts {
    pub months: i32,
    pub days: i32,
    pub micros: i64,
}

struct Number {
    sign: i64,
    whole: i64,
    micros: Option<u32>,
}

impl Amounts {
    /// Also gives the field of each unit that the text names. A week counts as days, and a millisecond as seconds.
    pub fn parse(text: &str) -> Result<(Amounts, Vec<Unit>)> {
        let lowered = trim_all(text).to_lowercase();
        let is_space = |letter: char| letter.is_ascii_whitespace() || matches!(letter, '\x0b' | '\x1c'..='\x1f');
        let mut words = lowered.split(is_space).filter(|word| !word.is_empty()).peekable();
        if words.next_if(|word| word.starts_with("interval")).is_some_and(|prefix| prefix != "interval") {
            return fail!(INVALID_PREFIX, "a space must follow the word `interval` in '{text}'");
        }
        if words.peek().is_none() {
            return fail!(INPUT_IS_EMPTY, "an interval needs an amount and a unit, such as '1 day'");
        }
        let mut amounts = Amounts::default();
        let mut named = Vec::new();
        while let Some(word) = words.next() {
            let number = Number::parse(word, &mut words)?;
            let Some(name) = words.next() else {
                return fail!(MISSING_UNIT, "a unit must follow the last number in '{text}'");
            };
            let (unit, size) = unit_and_size(name, &number)?;
            let overflow = || ARITHMETIC_EXCEPTION.error(format!("the interval '{text}' is too long"));
            amounts = amounts.plus(&number, unit, size).ok_or_else(overflow)?;
            named.push(unit);
        }
        Ok((amounts, named))
    }

    fn plus(self, number: &Number, unit: Unit, size: i64) -> Option<Amounts> {
        let amount = (number.sign * number.whole).checked_mul(size)?;
        Some(match unit {
            Unit::Year | Unit::Month => Amounts { months: self.months.checked_add(amount.try_into().ok()?)?, ..self },
            Unit::Day => Amounts { days: self.days.checked_add(amount.try_into().ok()?)?, ..self },
            _ => {
                let decimals = number.sign * i64::from(number.micros.unwrap_or(0));
                Amounts { micros: self.micros.checked_add(amount)?.checked_add(decimals)?, ..self }
            }
        })
    }

    /// Appends `1 years 2 days 3.5 seconds`.
    pub fn write(self, out: &mut String) {
        let start = out.len();
        let parts = [
            (i64::from(self.months / 12), "years"),
            (i64::from(self.months % 12), "months"),
            (i64::from(self.days), "days"),
            (self.micros / MICROS_PER_HOUR, "hours"),
            (self.micros % MICROS_PER_HOUR / MICROS_PER_MINUTE, "minutes"),
        ];
        for (amount, unit) in parts.into_iter().filter(|(amount, _)| *amount != 0) {
            let _ = write!(out, "{amount} {unit} ");
        }
        let micros = self.micros % MICROS_PER_MINUTE;
        if micros == 0 && out.len() > start {
            out.pop();
            return;
        }
        let _ = write!(out, "{}{}", if micros < 0 { "-" } else { "" }, micros.abs() / MICROS_PER_SECOND);
        write_fraction(out, (micros.abs() % MICROS_PER_SECOND) as u32);
        out.push_str(" seconds");
    }
}

impl Number {
    /// A sign may stand apart from its digits, which then are the next word.
    fn parse<'a>(word: &'a str, following: &mut impl Iterator<Item = &'a str>) -> Result<Number> {
        let digits = match word.strip_prefix(['+', '-']) {
            Some("") => {
                following.next().ok_or_else(|| MISSING_NUMBER.error(format!("a number must follow `{word}`")))?
            }
            Some(digits) => digits,
            None if word.starts_with(|first: char| first.is_ascii_digit() || first == '.') => word,
            None => return fail!(UNRECOGNIZED_NUMBER, "`{word}` is not a number"),
        };
        let (whole, decimals) = digits.split_once('.').map_or((digits, None), |(whole, rest)| (whole, Some(rest)));
        let is_digits = |text: &str| count_digits(text) == text.len();
        if word == "." || !is_digits(whole) || !decimals.is_none_or(is_digits) {
            return fail!(INVALID_VALUE, "`{digits}` is not a number");
        }
        if decimals.is_some_and(|decimals| decimals.len() > 9) {
            return fail!(INVALID_PRECISION, "`{digits}` has more than nine decimals");
        }
        let Ok(whole) = (if whole.is_empty() { "0" } else { whole }).parse() else {
            return fail!(ARITHMETIC_EXCEPTION, "{digits} is too large for an interval");
        };
        let sign = if word.starts_with('-') { -1 } else { 1 };
        Ok(Number { sign, whole, micros: decimals.map(|mut decimals| fraction(&mut decimals, 9)) })
    }
}

/// The field that a unit adds to, and its size in months, days or microseconds.
fn unit_and_size(name: &str, number: &Number) -> Result<(Unit, i64)> {
    if number.micros.is_some() && !name.starts_with('s') {
        return fail!(INVALID_FRACTION, "only seconds can have decimals, and not `{name}`");
    }
    match name.strip_suffix('s').unwrap_or(name) {
        "week" => Ok((Unit::Day, 7)),
        "day" => Ok((Unit::Day, 1)),
        "millisecond" => Ok((Unit::Second, 1000)),
        "microsecond" => Ok((Unit::Second, 1)),
        singular => match unit_named(singular) {
            Some(unit) => Ok((unit, unit_size(unit))),
            None => fail!(INVALID_UNIT, "`{name}` is not a unit of an interval"),
        },
    }
}
