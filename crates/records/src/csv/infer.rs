//! Spark's `inferSchema` for CSV: a column has the narrowest type that all of its cells fit.

use arrow::datatypes::DataType::{self, *};
use datafusion_common::Result;
use unskew_values::spelling::Digits;

use super::cells::Spellings;
use crate::columns::boolean;
use crate::values::{ISO_DATE, TimeReader, instant_type, wider_number};

/// Dates in these patterns are also timestamps without a pattern, so a column may mix the two.
const DATES_THAT_CAST: [&str; 7] = [ISO_DATE, "yyyy-M-d", "yyyy-M-dd", "yyyy-MM-d", "yyyy-MM", "yyyy-M", "yyyy"];

/// The order in which types are tried. A column never goes back to an earlier one.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Step {
    Int,
    Long,
    Decimal,
    Double,
    Date,
    Timestamp,
    Boolean,
}

pub struct Inference {
    spellings: Spellings,
    /// `None` under `preferDate=false`.
    dates: Option<TimeReader>,
    instants: TimeReader,
    dates_are_instants: bool,
    instant_type: DataType,
}

impl Inference {
    pub fn new(spellings: &Spellings, prefers_dates: bool) -> Result<Self> {
        let times = &spellings.times;
        let date_pattern = times.date_pattern.as_deref().unwrap_or(ISO_DATE);
        Ok(Self {
            spellings: spellings.clone(),
            dates: prefers_dates.then(|| times.strict_reader(Some(date_pattern))).transpose()?,
            instants: times.strict_reader(times.instant_pattern.as_deref())?,
            dates_are_instants: times.instant_pattern.is_none() && DATES_THAT_CAST.contains(&date_pattern),
            instant_type: instant_type(),
        })
    }

    /// `Null` if there is no value.
    pub fn column<'a>(&self, texts: impl Iterator<Item = &'a str>) -> DataType {
        let mut so_far = Null;
        for text in texts.filter(|text| !text.is_empty()) {
            let first = match so_far {
                Null | Int32 => Step::Int,
                Int64 => Step::Long,
                Decimal128(..) => Step::Decimal,
                Float64 => Step::Double,
                Date32 => Step::Date,
                Timestamp(..) => Step::Timestamp,
                Boolean => Step::Boolean,
                _ => break,
            };
            so_far = self.merge(so_far, self.cell(text, first));
        }
        so_far
    }

    fn cell(&self, text: &str, first: Step) -> DataType {
        match () {
            _ if first <= Step::Int && text.parse::<i32>().is_ok() => Int32,
            _ if first <= Step::Long && text.parse::<i64>().is_ok() => Int64,
            _ if first <= Step::Decimal
                && let Some(digits) = Digits::parse(text)
                && digits.scale() == 0
                && digits.precision() <= 38 =>
            {
                Decimal128(digits.precision() as u8, 0)
            }
            _ if first <= Step::Double && self.spellings.float::<f64>(text).is_some() => Float64,
            _ if first <= Step::Date && self.dates.as_ref().is_some_and(|dates| dates.date(text).is_some()) => Date32,
            _ if first <= Step::Timestamp && self.instants.instant(text).is_some() => self.instant_type.clone(),
            _ if boolean(text).is_some() => Boolean,
            _ => Utf8View,
        }
    }

    pub fn merge(&self, a: DataType, b: DataType) -> DataType {
        match (a, b) {
            (Null, other) | (other, Null) => other,
            (a, b) if a == b => a,
            (a, b) if a.is_numeric() && b.is_numeric() => wider_number(&a, &b),
            (Date32, instant @ Timestamp(..)) | (instant @ Timestamp(..), Date32) if self.dates_are_instants => instant,
            _ => Utf8View,
        }
    }
}
