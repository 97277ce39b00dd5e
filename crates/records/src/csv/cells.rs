//! How Spark turns the cells of CSV into values.

use arrow::datatypes::*;
use datafusion_common::Result;
use serde::{Deserialize, Serialize};
use unskew_plan::{Semantics, Type};
use unskew_values::spelling::parse_float;

use super::records::Cell;
use crate::columns::{Converted, boolean, booleans, primitives, primitives_or_error, strings};
use crate::conditions::{UNSUPPORTED_DATA_TYPE_FOR_DATASOURCE, refuse};
use crate::options::Options;
use crate::times::{ISO_DATE, TimeOptions};
use crate::types::spark_type;
use crate::values::{decimal, intervals};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Spellings {
    null: String,
    /// What `""` is read as.
    empty: String,
    nan: String,
    infinity: String,
    negative_infinity: String,
    pub times: TimeOptions,
}

impl Spellings {
    pub fn take(options: &mut Options, semantics: &Semantics) -> Result<Self> {
        let mut word = |name, default: &str| options.take(name).unwrap_or_else(|| default.to_owned());
        Ok(Self {
            null: word("nullValue", ""),
            empty: word("emptyValue", ""),
            nan: word("nanValue", "NaN"),
            infinity: word("positiveInf", "Inf"),
            negative_infinity: word("negativeInf", "-Inf"),
            times: TimeOptions::take(options, semantics)?,
        })
    }

    /// Where text that fits no pattern may not be read as a cast would read it, `preferDate` holds dates to ISO's pattern.
    pub fn take_date_preference(&mut self, options: &mut Options) -> Result<bool> {
        let prefers_dates = options.flag("preferDate")?.unwrap_or(true) && !self.times.is_legacy();
        if prefers_dates && self.times.falls_back == Some(false) {
            self.times.date_pattern.get_or_insert_with(|| ISO_DATE.to_owned());
        }
        Ok(prefers_dates)
    }

    /// `None` is NULL. So by default is `""`, because the empty string is also the word for NULL.
    #[inline]
    pub fn text<'a>(&'a self, cell: Cell<'a>) -> Option<&'a str> {
        let text = if cell.text.is_empty() { &self.empty } else { cell.text };
        (!cell.is_absent() && text != self.null).then_some(text)
    }

    pub fn float<F: std::str::FromStr + From<f32>>(&self, text: &str) -> Option<F> {
        match text {
            _ if text == self.nan => Some(f32::NAN.into()),
            _ if text == self.negative_infinity => Some(f32::NEG_INFINITY.into()),
            _ if text == self.infinity => Some(f32::INFINITY.into()),
            _ => parse_float(text),
        }
    }

    pub fn column<'a>(&self, texts: impl Iterator<Item = Option<&'a str>>, column: &Field) -> Result<Converted> {
        let to = column.data_type();
        Ok(match to {
            DataType::Boolean => booleans(texts, boolean),
            DataType::Int8 => primitives::<Int8Type, _>(texts, to, |text| text.parse().ok()),
            DataType::Int16 => primitives::<Int16Type, _>(texts, to, |text| text.parse().ok()),
            DataType::Int32 => primitives::<Int32Type, _>(texts, to, |text| text.parse().ok()),
            DataType::Int64 => primitives::<Int64Type, _>(texts, to, |text| text.parse().ok()),
            DataType::Float32 => primitives::<Float32Type, _>(texts, to, |text| self.float(text)),
            DataType::Float64 => primitives::<Float64Type, _>(texts, to, |text| self.float(text)),
            DataType::Decimal128(precision, scale) => {
                let mut scratch = String::new();
                primitives::<Decimal128Type, _>(texts, to, |text| decimal(text, *precision, *scale, &mut scratch))
            }
            DataType::Date32 => {
                let reader = self.times.reader_of(to)?;
                primitives_or_error::<Date32Type, _>(texts, to, |text| reader.date(text))?
            }
            DataType::Timestamp(TimeUnit::Microsecond, zone) => {
                let reader = self.times.reader_of(to)?;
                let read = |text| if zone.is_some() { reader.instant(text) } else { Ok(reader.clock(text)) };
                primitives_or_error::<TimestampMicrosecondType, _>(texts, to, read)?
            }
            _ if to.is_string() || to.is_binary() => strings(texts, to).into(),
            _ => match spark_type(column)? {
                ref to @ (Type::YearMonth(units) | Type::DayTime(units)) => {
                    intervals(texts.map(|text| text.map(Some)), to, units)
                }
                other => {
                    let cause = format!("CSV cannot hold the column {} of type {other}", column.name());
                    return refuse(UNSUPPORTED_DATA_TYPE_FOR_DATASOURCE, cause);
                }
            },
        })
    }
}
