//! Reads the cells of one column as the type that was found for it.

use arrow::array::ArrayRef;
use arrow::datatypes::*;
use serde::{Deserialize, Serialize};
use unskew_records::columns::{Converted, boolean, booleans, primitives, strings};
use unskew_records::csv::records::Cell;
use unskew_records::malformed::excerpt;
use unskew_records::numbers::fits_double;
use unskew_values::spelling::Digits;

use super::cells::{DecimalMark, Kind, Sign, date, instant, is_missing, plain_number, timestamp};
use super::layout::Quoting;
use crate::types::type_name;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Column {
    pub name: String,
    pub kind: Kind,
    /// Whether the user chose the type, and so accepts that `007` becomes 7 and that digits are rounded.
    pub is_forced: bool,
    /// Whether the column is known to hold quantities, among which `+5` and `1E5` are numbers.
    pub has_quantities: bool,
    /// Why the column cannot be read without an option. Queries that do not use it still run.
    pub ambiguity: Option<String>,
    /// Whether each file must show its own decimal mark or order of dates.
    pub files_may_differ: bool,
}

impl Column {
    /// `null` is the user's word for NULL.
    pub fn read<'a>(
        &self,
        cells: impl Iterator<Item = Cell<'a>> + Clone,
        to: &DataType,
        quoting: Quoting,
        null: Option<&str>,
    ) -> Result<ArrayRef, String> {
        let name = &self.name;
        if let Some(ambiguity) = &self.ambiguity {
            return Err(format!("in column {name}, {ambiguity}"));
        }
        if self.kind == Kind::Text {
            let texts = cells.map(|cell| self.text(cell, quoting).filter(|text| Some(*text) != null));
            return Ok(strings(texts, to));
        }
        let mut texts =
            cells.map(|cell| Some(cell.text.trim_ascii()).filter(|text| !text.is_empty() && Some(*text) != null));
        if let Some(text) = self.unsupported(texts.clone().flatten()) {
            let option = if matches!(self.kind, Kind::Number(_)) { "?decimal=" } else { "?dates=" };
            let cause = "can be read in two ways, and the files may differ in how they spell it";
            let settle = format!("add {option} to the table's path if they agree, or read them as separate tables");
            return Err(format!("in column {name}, `{}` {cause}; {settle}", excerpt(text)));
        }
        let converted = self.convert(texts.clone(), to);
        // A cell that did not convert is NULL, which is right if it is a word such as `NA`.
        let mut next = 0;
        for row in converted.failed {
            let text = texts.nth(row - next).flatten().unwrap_or_default();
            next = row + 1;
            if !is_missing(text) {
                let settle = format!("add ?infer=all or ?type.{name}=string to the table's path");
                return Err(format!(
                    "column {name} is read as {}, but holds `{}`; {settle}",
                    type_name(to),
                    excerpt(text)
                ));
            }
        }
        Ok(converted.values)
    }

    /// A cell such as `1.234` or `01/02/2024`, if only other files show how to read it.
    fn unsupported<'a>(&self, texts: impl Iterator<Item = &'a str>) -> Option<&'a str> {
        let rival = self.kind.rival().filter(|_| self.files_may_differ)?;
        let scratch = &mut String::new();
        let mut found = None;
        for text in texts.filter(|text| !is_missing(text)) {
            if !rival.accepts(text, scratch) {
                return None;
            }
            found = found.or_else(|| self.kind.needs_support(text).then_some(text));
        }
        found
    }

    #[inline]
    fn text<'a>(&self, cell: Cell<'a>, quoting: Quoting) -> Option<&'a str> {
        let is_marked = cell.is_quoted && quoting != Quoting::Everywhere;
        let is_null = cell.text.is_empty() || (cell.text == "\\N" && !self.is_forced);
        (is_marked || !is_null).then_some(cell.text)
    }

    fn convert<'a>(&self, texts: impl Iterator<Item = Option<&'a str>>, to: &DataType) -> Converted {
        let micros = |time: chrono::NaiveDateTime| time.and_utc().timestamp_micros();
        match self.kind {
            Kind::Number(mark) => self.numbers(texts, mark, to),
            Kind::Date(order) => {
                primitives::<Date32Type, _>(texts, to, |text| date(text, order).map(Date32Type::from_naive_date))
            }
            Kind::Timestamp(order) => {
                primitives::<TimestampMicrosecondType, _>(texts, to, |text| timestamp(text, order).map(micros))
            }
            Kind::Instant => primitives::<TimestampMicrosecondType, _>(texts, to, |text| instant(text).map(micros)),
            Kind::Boolean | Kind::Text => booleans(texts, boolean),
        }
    }

    fn numbers<'a>(&self, texts: impl Iterator<Item = Option<&'a str>>, mark: DecimalMark, to: &DataType) -> Converted {
        let scratch = &mut String::new();
        match to {
            DataType::Int64 => primitives::<Int64Type, _>(texts, to, |text| match text.as_bytes() {
                [b'1'..=b'9', ..] if let Ok(number) = text.parse() => Some(number),
                _ => self.plain(text, mark, scratch)?.parse().ok(),
            }),
            DataType::Decimal128(precision, scale) => primitives::<Decimal128Type, _>(texts, to, |text| {
                let digits = Digits::parse(self.plain(text, mark, scratch)?)?;
                digits.unscaled(*precision, *scale).filter(|_| digits.scale() <= i64::from(*scale))
            }),
            _ => primitives::<Float64Type, _>(texts, to, |text| {
                if mark == DecimalMark::Point
                    && Sign::of(text) != Sign::Code
                    && self.has_quantities
                    && let Ok(value) = text.parse::<f64>()
                    && value.is_finite()
                {
                    return (self.is_forced || fits_double(text)).then_some(value);
                }
                let number = self.plain(text, mark, scratch)?;
                number.parse().ok().filter(|_| self.is_forced || fits_double(number))
            }),
        }
    }

    fn plain<'a>(&self, text: &'a str, mark: DecimalMark, scratch: &'a mut String) -> Option<&'a str> {
        let is_number = match Sign::of(text) {
            Sign::Neutral | Sign::Quantity => true,
            Sign::Doubtful => self.has_quantities || self.is_forced,
            Sign::Code => self.is_forced,
        };
        plain_number(text, mark, scratch).filter(|_| is_number)
    }
}
