//! How the text of a cell becomes a value. Inference and reading share these parsers, so they cannot disagree.

use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime};
use serde::{Deserialize, Serialize};
use unskew_records::columns::boolean;
use unskew_values::spelling::Digits;

/// What stands for a missing number or date.
const NULL_MARKERS: [&str; 7] = ["NA", "N/A", "n/a", "#N/A", "NULL", "null", "\\N"];
const MINUS: char = '\u{2212}';

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum DateOrder {
    Ymd,
    Dmy,
    Mdy,
}

/// What marks decimals. The other mark, or a space that does not break, may group thousands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum DecimalMark {
    Point,
    Comma,
}

/// A way to spell values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    Boolean,
    Number(DecimalMark),
    Date(DateOrder),
    /// A time on the clock, with no offset.
    Timestamp(DateOrder),
    Instant,
    Text,
}

impl Kind {
    /// Narrowest first.
    pub const INFERRED: [Kind; 10] = [
        Kind::Boolean,
        Kind::Number(DecimalMark::Point),
        Kind::Number(DecimalMark::Comma),
        Kind::Date(DateOrder::Ymd),
        Kind::Date(DateOrder::Dmy),
        Kind::Date(DateOrder::Mdy),
        Kind::Timestamp(DateOrder::Ymd),
        Kind::Timestamp(DateOrder::Dmy),
        Kind::Timestamp(DateOrder::Mdy),
        Kind::Instant,
    ];

    /// The kind that reads some of the same cells as other values.
    pub fn rival(self) -> Option<Kind> {
        Some(match self {
            Kind::Number(DecimalMark::Point) => Kind::Number(DecimalMark::Comma),
            Kind::Number(DecimalMark::Comma) => Kind::Number(DecimalMark::Point),
            Kind::Date(DateOrder::Dmy) | Kind::Timestamp(DateOrder::Dmy) => Kind::Timestamp(DateOrder::Mdy),
            Kind::Date(DateOrder::Mdy) | Kind::Timestamp(DateOrder::Mdy) => Kind::Timestamp(DateOrder::Dmy),
            _ => return None,
        })
    }

    /// Whether a cell that the rival also accepts needs other cells to show that it is of this kind.
    pub fn needs_support(self, cell: &str) -> bool {
        match self {
            Kind::Number(DecimalMark::Point) => cell.contains(','),
            Kind::Number(DecimalMark::Comma) => cell.contains('.'),
            Kind::Date(DateOrder::Dmy) | Kind::Timestamp(DateOrder::Dmy) if is_dotted_date(cell) => false,
            _ => timestamp(cell, DateOrder::Dmy) != timestamp(cell, DateOrder::Mdy),
        }
    }

    pub fn accepts(self, cell: &str, scratch: &mut String) -> bool {
        match self {
            Kind::Boolean => boolean(cell).is_some(),
            Kind::Number(mark) => plain_number(cell, mark, scratch).is_some(),
            Kind::Date(order) => date(cell, order).is_some(),
            Kind::Timestamp(order) => timestamp(cell, order).is_some(),
            Kind::Instant => instant(cell).is_some(),
            Kind::Text => true,
        }
    }
}

/// Whether a cell could be taken for a number, a date or a truth value.
pub fn is_value(cell: &str) -> bool {
    let cell = cell.trim_ascii();
    let may_be = cell.len() <= "+infinity".len() || cell.bytes().any(|byte| byte.is_ascii_digit());
    may_be && Kind::INFERRED.iter().any(|kind| kind.accepts(cell, &mut String::new()))
}

/// Whether a trimmed cell says that a number or date is missing.
pub fn is_missing(cell: &str) -> bool {
    cell.is_empty() || NULL_MARKERS.contains(&cell)
}

/// What a cell that reads as a number shows about its column.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sign {
    /// `12` may be anything.
    Neutral,
    /// `-3`, `1.5` and `1e-7` are quantities.
    Quantity,
    /// `+4915112345`, `1E5` and `Nan` are text, unless they stand among quantities.
    Doubtful,
    /// `007` is text, because a number would lose the zeros.
    Code,
}

impl Sign {
    #[inline]
    pub fn of(cell: &str) -> Sign {
        let is_digits = |bytes: &[u8]| bytes.iter().all(u8::is_ascii_digit);
        match cell.as_bytes() {
            [b'0', b'0'..=b'9', ..] | [b'+' | b'-', b'0', b'0'..=b'9', ..] => Sign::Code,
            bytes if is_digits(bytes) => Sign::Neutral,
            [b'+', rest @ ..] if is_digits(rest) => Sign::Doubtful,
            b"NaN" | b"inf" | b"Inf" | b"Infinity" => Sign::Quantity,
            bytes if bytes.iter().all(u8::is_ascii_alphanumeric) => Sign::Doubtful,
            _ => Sign::Quantity,
        }
    }
}

/// The number as Rust reads it: with a point for decimals, and nothing between its thousands.
pub fn plain_number<'a>(cell: &'a str, mark: DecimalMark, scratch: &'a mut String) -> Option<&'a str> {
    let (decimal_mark, group_mark) = if mark == DecimalMark::Point { ('.', ',') } else { (',', '.') };
    if let Ok(value) = cell.parse::<f64>()
        && (mark == DecimalMark::Point || !cell.contains('.'))
    {
        // `12E3456` is beyond every double.
        return (value.is_finite() || Digits::parse(cell).is_none()).then_some(cell);
    }
    let (whole, fraction) = cell.split_at(cell.find(decimal_mark).unwrap_or(cell.len()));
    let mut groups = whole.split([group_mark, '\u{a0}', '\u{202f}']);
    let first = groups.next()?;
    let leading = first.strip_prefix(['-', '+', MINUS]).unwrap_or(first);
    let may_lead_groups = (1..=3).contains(&leading.len()) && !leading.starts_with('0');
    if !leading.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    scratch.clear();
    if first.starts_with(['-', MINUS]) {
        scratch.push('-');
    }
    scratch.push_str(leading);
    for group in groups {
        scratch.push_str(Some(group).filter(|group| may_lead_groups && group.len() == 3)?);
    }
    if !fraction.is_empty() {
        scratch.push('.');
        scratch.push_str(&fraction[1..]);
    }
    scratch.parse::<f64>().is_ok_and(f64::is_finite).then_some(scratch)
}

/// Only those who put the day first write dates with dots.
pub fn is_dotted_date(cell: &str) -> bool {
    cell.split(' ').next().is_some_and(|date| date.contains('.'))
}

pub fn date(cell: &str, order: DateOrder) -> Option<NaiveDate> {
    let mut parts = cell.splitn(3, ['-', '/', '.', ' ']);
    let (year, month, day) = match (order, parts.next()?, parts.next()?, parts.next()?) {
        (DateOrder::Ymd, year, month, day)
        | (DateOrder::Dmy, day, month, year)
        | (DateOrder::Mdy, month, day, year) => (year, month, day),
    };
    // Numbers with spaces between them are no date.
    let numbered = month.parse().ok().filter(|_| !cell.contains(' '));
    let day = day.strip_suffix(',').filter(|_| numbered.is_none()).unwrap_or(day);
    let month = numbered.or_else(|| Some(month.parse::<chrono::Month>().ok()?.number_from_month()))?;
    NaiveDate::from_ymd_opt(year.parse().ok().filter(|_| year.len() == 4)?, month, day.parse().ok()?)
}

pub fn timestamp(cell: &str, order: DateOrder) -> Option<NaiveDateTime> {
    let Some(colon) = cell.find(':') else { return date(cell, order).map(Into::into) };
    let gap = cell[..colon].rfind([' ', 'T'])?;
    let day = date(cell[..gap].trim_end_matches([' ', ',']), order)?;
    let time = &cell[gap + 1..];
    let twelve_hour = || ["%I:%M:%S%.f %p", "%I:%M %p"].iter().find_map(|f| NaiveTime::parse_from_str(time, f).ok());
    Some(day.and_time(time.parse().ok().or_else(twelve_hour)?))
}

pub fn instant(cell: &str) -> Option<NaiveDateTime> {
    let parsed = cell.parse().or_else(|_| DateTime::parse_from_str(cell, "%Y-%m-%d %H:%M:%S%.f%#z"));
    Some(parsed.ok()?.naive_utc())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn marks_alone_are_no_value() {
        for cell in ["", "-", "+", ".", ",", "-.", "1,2,3", "1.2.3", "e5", "12E3456"].into_iter().chain(NULL_MARKERS) {
            assert!(!is_value(cell), "{cell}");
        }
        assert!(is_value(".123") && is_value(",123"), "statistics programs leave out the zero");
    }
}
