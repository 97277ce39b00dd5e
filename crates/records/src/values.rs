//! How Spark reads a date, a time or a decimal from text. CSV and JSON share these rules and their options.

use arrow::datatypes::{DataType, DurationMicrosecondType, IntervalYearMonthType};
use datafusion_common::{Result, not_impl_err, plan_datafusion_err};
use serde::{Deserialize, Serialize};
use unskew_plan::{Type, Units};
use unskew_values::calendar::day_of;
use unskew_values::spelling::{
    Digits, Moment, Pattern, Zone, parse_date, parse_instant, parse_interval, parse_timestamp,
};
use unskew_values::to_arrow;

use crate::columns::{Converted, primitives};
use crate::conditions::raised;
use crate::options::Options;

pub const ISO_DATE: &str = "yyyy-MM-dd";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TimeOptions {
    pub zone: String,
    pub date_pattern: Option<String>,
    pub instant_pattern: Option<String>,
    /// For `timestamp_ntz`.
    pub clock_pattern: Option<String>,
    /// Whether text that does not fit its pattern may still be read as a cast would read it.
    pub falls_back: Option<bool>,
}

impl TimeOptions {
    pub fn new(zone: &str) -> Self {
        Self { zone: zone.to_owned(), date_pattern: None, instant_pattern: None, clock_pattern: None, falls_back: None }
    }

    pub fn take(options: &mut Options, session_zone: &str) -> Result<Self> {
        if let Some(locale) = options.take("locale")
            && !["en-us", "en"].contains(&locale.to_ascii_lowercase().as_str())
        {
            return not_impl_err!("the option locale={locale}");
        }
        let times = Self {
            zone: options.take("timeZone").unwrap_or_else(|| session_zone.to_owned()),
            date_pattern: options.take("dateFormat"),
            instant_pattern: options.take("timestampFormat"),
            clock_pattern: options.take("timestampNTZFormat"),
            falls_back: options.flag("enableDateTimeParsingFallback")?,
        };
        times.zone().map(|_| times)
    }

    pub fn zone(&self) -> Result<Zone> {
        Zone::named(&self.zone)
            .ok_or_else(|| plan_datafusion_err!("the option timeZone names no zone: `{}`", self.zone))
    }

    fn reader(&self, pattern: Option<&str>, falls_back: bool) -> Result<TimeReader> {
        let pattern = pattern.map(Pattern::for_reading).transpose().map_err(raised)?;
        Ok(TimeReader { reads_like_cast: falls_back || pattern.is_none(), pattern, zone: self.zone()? })
    }

    /// For a column of dates or timestamps.
    pub fn reader_of(&self, data_type: &DataType) -> Result<TimeReader> {
        let falls_back = self.falls_back == Some(true);
        match data_type {
            DataType::Timestamp(_, Some(_)) => self.reader(self.instant_pattern.as_deref(), falls_back),
            DataType::Timestamp(_, None) => self.reader(self.clock_pattern.as_deref(), false),
            _ => self.reader(self.date_pattern.as_deref(), falls_back),
        }
    }

    /// Inference takes only what fits the pattern.
    pub fn strict_reader(&self, pattern: Option<&str>) -> Result<TimeReader> {
        self.reader(pattern, false)
    }
}

pub struct TimeReader {
    pattern: Option<Pattern>,
    reads_like_cast: bool,
    zone: Zone,
}

impl TimeReader {
    fn by_pattern(&self, text: &str) -> Option<Moment> {
        self.pattern.as_ref()?.read(text)
    }

    fn moment(&self, text: &str) -> Option<Moment> {
        self.by_pattern(text).or_else(|| self.reads_like_cast.then(|| parse_timestamp(text))?)
    }

    pub fn date(&self, text: &str) -> Option<i32> {
        let date = self.by_pattern(text).map(|moment| day_of(moment.clock));
        date.or_else(|| self.reads_like_cast.then(|| parse_date(text))?)
    }

    /// Spark 1.5 wrote a date in JSON as the number of days since 1970.
    pub fn date_or_day_number(&self, text: &str) -> Option<i32> {
        self.date(text).or_else(|| text.parse().ok().filter(|_| self.reads_like_cast))
    }

    pub fn instant(&self, text: &str) -> Option<i64> {
        let instant = self.by_pattern(text).and_then(|moment| moment.instant(self.zone));
        instant.or_else(|| self.reads_like_cast.then(|| parse_instant(text, self.zone))?)
    }

    /// Text that names a zone is no `timestamp_ntz`.
    pub fn clock(&self, text: &str) -> Option<i64> {
        let moment = self.moment(text).filter(|moment| moment.zone.is_none())?;
        Some(moment.clock)
    }
}

/// Commas may stand anywhere, as in `1,234.50`. `scratch` is room to take them out.
pub fn decimal(text: &str, precision: u8, scale: i8, scratch: &mut String) -> Option<i128> {
    if let Some(digits) = Digits::parse(text) {
        return digits.unscaled(precision, scale);
    }
    scratch.clear();
    scratch.extend(text.split(','));
    Digits::parse(scratch)?.unscaled(precision, scale)
}

/// Reads intervals of a type as a cast does. A cell that holds no text fails.
pub fn intervals<Text: AsRef<str>>(
    cells: impl Iterator<Item = Option<Option<Text>>>,
    to: &Type,
    units: Units,
) -> Converted {
    let size = |text: Option<Text>| parse_interval(text?.as_ref(), units).ok();
    match to {
        Type::YearMonth(_) => {
            primitives::<IntervalYearMonthType, _>(cells, &to_arrow(to), |text| size(text)?.try_into().ok())
        }
        _ => primitives::<DurationMicrosecondType, _>(cells, &to_arrow(to), size),
    }
}

/// The type that holds the values of two numeric types, as Spark's inference widens them.
pub fn wider_number(a: &DataType, b: &DataType) -> DataType {
    let digits = |data_type: &DataType| match data_type {
        DataType::Int32 => Some((10, 0)),
        DataType::Int64 => Some((20, 0)),
        DataType::Decimal128(precision, scale) => Some((precision - *scale as u8, *scale as u8)),
        _ => None,
    };
    match (digits(a), digits(b)) {
        _ if a == b => a.clone(),
        _ if a.is_integer() && b.is_integer() => DataType::Int64,
        (Some((whole_a, scale_a)), Some((whole_b, scale_b))) => {
            let scale = scale_a.max(scale_b);
            let precision = whole_a.max(whole_b) + scale;
            if precision <= 38 { DataType::Decimal128(precision, scale as i8) } else { DataType::Float64 }
        }
        _ => DataType::Float64,
    }
}

/// The type of an inferred timestamp.
pub fn instant_type() -> DataType {
    DataType::Timestamp(arrow::datatypes::TimeUnit::Microsecond, Some("UTC".into()))
}
