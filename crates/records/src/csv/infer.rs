//! Spark's `inferSchema` for CSV: a column has the narrowest type that all of its cells fit.

use arrow::datatypes::DataType::{self, *};
use datafusion_common::Result;
use unskew_values::spelling::Digits;

use super::cells::Spellings;
use crate::columns::boolean;
use crate::times::{ISO_DATE, TimeInference, TimeReader, instant_type};
use crate::values::wider_number;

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
    timestamps: TimeInference,
    dates_cast: bool,
}

impl Inference {
    pub fn new(spellings: &Spellings, prefers_dates: bool) -> Result<Self> {
        let times = &spellings.times;
        let date_pattern = times.date_pattern.as_deref().unwrap_or(ISO_DATE);
        Ok(Self {
            spellings: spellings.clone(),
            dates: prefers_dates.then(|| times.strict_reader(Some(date_pattern))).transpose()?,
            timestamps: times.inference()?,
            dates_cast: DATES_THAT_CAST.contains(&date_pattern),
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
            _ if first <= Step::Date
                && self.dates.as_ref().is_some_and(|dates| matches!(dates.date(text), Ok(Some(_)))) =>
            {
                Date32
            }
            _ if first <= Step::Timestamp
                && let Some(timestamp) = self.timestamps.type_of(text) =>
            {
                timestamp
            }
            _ if boolean(text).is_some() => Boolean,
            _ => Utf8View,
        }
    }

    fn reads_dates_as(&self, timestamp: &DataType) -> bool {
        let times = &self.spellings.times;
        let pattern =
            if matches!(timestamp, Timestamp(_, None)) { &times.clock_pattern } else { &times.instant_pattern };
        self.dates_cast && pattern.is_none()
    }

    pub fn merge(&self, a: DataType, b: DataType) -> DataType {
        match (a, b) {
            (Null, other) | (other, Null) => other,
            (a, b) if a == b => a,
            (a, b) if a.is_numeric() && b.is_numeric() => wider_number(&a, &b),
            (Timestamp(..), Timestamp(..)) => instant_type(),
            (Date32, time @ Timestamp(..)) | (time @ Timestamp(..), Date32) if self.reads_dates_as(&time) => time,
            _ => Utf8View,
        }
    }
}
