//! How Spark reads and writes dates and times in CSV and JSON, by their options and the session's settings.

use std::time::UNIX_EPOCH;

use arrow::datatypes::{DataType, TimeUnit};
use datafusion_common::{Result, not_impl_err, plan_datafusion_err};
use serde::{Deserialize, Serialize};
use unskew_plan::{Semantics, TimeParser};
use unskew_values::calendar::day_of;
use unskew_values::spelling::{
    Legacy, LegacyReader, Moment, Pattern, Zone, parse_date, parse_instant, parse_timestamp,
};

use crate::conditions::{PARSE_DATETIME_BY_NEW_PARSER, raised, refuse};
use crate::options::Options;

pub const ISO_DATE: &str = "yyyy-MM-dd";
const ISO_INSTANT: &str = "yyyy-MM-dd'T'HH:mm:ss[.SSS][XXXXX]";
const ISO_CLOCK: &str = "yyyy-MM-dd'T'HH:mm:ss[.SSS]";
const LEGACY_INSTANT: &str = "yyyy-MM-dd'T'HH:mm:ss.SSSXXX";
/// Under `EXCEPTION` and without a pattern, this stands for what Spark 2 would have read.
const PLAIN_INSTANT: &str = "yyyy-MM-dd HH:mm:ss";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TimeOptions {
    pub zone: String,
    pub date_pattern: Option<String>,
    pub instant_pattern: Option<String>,
    /// For `timestamp_ntz`.
    pub clock_pattern: Option<String>,
    /// Whether text that does not fit its pattern may still be read as a cast would read it.
    pub falls_back: Option<bool>,
    parser: TimeParser,
    prefers_ntz: bool,
    /// Decides the century of a year with two digits, for Spark 2.
    now: i64,
}

impl TimeOptions {
    pub fn new(zone: &str) -> Self {
        Self {
            zone: zone.to_owned(),
            date_pattern: None,
            instant_pattern: None,
            clock_pattern: None,
            falls_back: None,
            parser: TimeParser::Corrected,
            prefers_ntz: false,
            now: 0,
        }
    }

    pub fn take(options: &mut Options, semantics: &Semantics) -> Result<Self> {
        if let Some(locale) = options.take("locale")
            && !["en-us", "en"].contains(&locale.to_ascii_lowercase().as_str())
        {
            return not_impl_err!("the option locale={locale}");
        }
        let times = Self {
            zone: options.take("timeZone").unwrap_or_else(|| semantics.zone.to_string()),
            date_pattern: options.take("dateFormat"),
            instant_pattern: options.take("timestampFormat"),
            clock_pattern: options.take("timestampNTZFormat"),
            falls_back: options.flag("enableDateTimeParsingFallback")?,
            parser: semantics.time_parser,
            prefers_ntz: semantics.prefers_ntz,
            now: UNIX_EPOCH.elapsed().map_or(0, |time| time.as_micros() as i64),
        };
        times.zone().map(|_| times)
    }

    pub fn zone(&self) -> Result<Zone> {
        Zone::named(&self.zone)
            .ok_or_else(|| plan_datafusion_err!("the option timeZone names no zone: `{}`", self.zone))
    }

    pub fn is_legacy(&self) -> bool {
        self.parser == TimeParser::Legacy
    }

    /// For a column of dates or timestamps.
    pub fn reader_of(&self, data_type: &DataType) -> Result<TimeReader> {
        let (pattern, legacy_default) = match data_type {
            DataType::Timestamp(_, None) => return self.strict_reader(self.clock_pattern.as_deref()),
            DataType::Timestamp(..) if self.is_legacy() => (&self.instant_pattern, LEGACY_INSTANT),
            DataType::Timestamp(..) => (&self.instant_pattern, PLAIN_INSTANT),
            _ => (&self.date_pattern, ISO_DATE),
        };
        let legacy = LegacyReader::new(pattern.as_deref().unwrap_or(legacy_default), Legacy::OfFiles);
        if self.is_legacy() {
            let reads_like_cast = self.falls_back != Some(false);
            return Ok(TimeReader {
                legacy: Some(legacy.map_err(raised)?),
                reads_like_cast,
                ..self.strict_reader(None)?
            });
        }
        let mut reader = self.strict_reader(pattern.as_deref())?;
        reader.reads_like_cast |= self.falls_back == Some(true);
        reader.forbidden = legacy.ok().filter(|_| self.parser == TimeParser::Exception);
        Ok(reader)
    }

    /// Takes only what fits the pattern.
    pub fn strict_reader(&self, pattern: Option<&str>) -> Result<TimeReader> {
        Ok(TimeReader {
            pattern: pattern.map(Pattern::for_reading).transpose().map_err(raised)?,
            legacy: None,
            reads_like_cast: pattern.is_none(),
            forbidden: None,
            zone: self.zone()?,
            now: self.now,
        })
    }

    pub fn inference(&self) -> Result<TimeInference> {
        let instants = match self.is_legacy() {
            true => TimeReader { reads_like_cast: false, ..self.reader_of(&instant_type())? },
            false => self.strict_reader(self.instant_pattern.as_deref())?,
        };
        let clocks = self.prefers_ntz.then(|| self.strict_reader(self.clock_pattern.as_deref())).transpose()?;
        Ok(TimeInference { clocks, instants })
    }

    /// The pattern that writes a column of dates or timestamps, and its text.
    pub fn writer_of(&self, data_type: &DataType) -> Result<(Pattern, &str)> {
        let (written, is_legacy) = match data_type {
            DataType::Timestamp(_, None) => (self.clock_pattern.as_deref().unwrap_or(ISO_CLOCK), false),
            DataType::Timestamp(..) => {
                let default = if self.is_legacy() { LEGACY_INSTANT } else { ISO_INSTANT };
                (self.instant_pattern.as_deref().unwrap_or(default), self.is_legacy())
            }
            _ => (self.date_pattern.as_deref().unwrap_or(ISO_DATE), self.is_legacy()),
        };
        let pattern = if is_legacy {
            Pattern::for_legacy_writing(written, Legacy::OfFiles)
        } else {
            Pattern::for_writing(written)
        };
        Ok((pattern.map_err(raised)?, written))
    }
}

pub struct TimeReader {
    pattern: Option<Pattern>,
    /// In place of the pattern.
    legacy: Option<LegacyReader>,
    reads_like_cast: bool,
    /// Text that nothing else reads is an error, and not merely malformed, if this would have read it.
    forbidden: Option<LegacyReader>,
    zone: Zone,
    now: i64,
}

impl TimeReader {
    pub fn date(&self, text: &str) -> Result<Option<i32>> {
        let by_legacy = self.by_legacy(text)?.and_then(|instant| self.zone.clock(instant));
        let date = by_legacy.or_else(|| Some(self.by_pattern(text)?.clock)).map(day_of);
        self.or_refusal(date.or_else(|| self.reads_like_cast.then(|| parse_date(text))?), text)
    }

    /// Spark 1.5 wrote a date in JSON as the number of days since 1970.
    pub fn date_or_day_number(&self, text: &str) -> Result<Option<i32>> {
        Ok(self.date(text)?.or_else(|| text.parse().ok().filter(|_| self.reads_like_cast)))
    }

    pub fn instant(&self, text: &str) -> Result<Option<i64>> {
        let instant = self.by_legacy(text)?.or_else(|| self.by_pattern(text)?.instant(self.zone));
        self.or_refusal(instant.or_else(|| self.reads_like_cast.then(|| parse_instant(text, self.zone))?), text)
    }

    /// Text that names a zone is no `timestamp_ntz`.
    pub fn clock(&self, text: &str) -> Option<i64> {
        let moment = self.by_pattern(text).or_else(|| self.reads_like_cast.then(|| parse_timestamp(text))?);
        Some(moment.filter(|moment| moment.zone.is_none())?.clock)
    }

    fn by_pattern(&self, text: &str) -> Option<Moment> {
        self.pattern.as_ref()?.read(text)
    }

    fn by_legacy(&self, text: &str) -> Result<Option<i64>> {
        self.legacy.as_ref().map_or(Ok(None), |legacy| legacy.read(text, self.zone, self.now).map_err(raised))
    }

    fn or_refusal<T>(&self, value: Option<T>, text: &str) -> Result<Option<T>> {
        let reads = |legacy: &LegacyReader| !matches!(legacy.read(text, self.zone, self.now), Ok(None));
        if value.is_none() && self.forbidden.as_ref().is_some_and(reads) {
            let advice = "set spark.sql.legacy.timeParserPolicy to LEGACY or CORRECTED";
            return refuse(PARSE_DATETIME_BY_NEW_PARSER, format!("only Spark 2 reads `{text}` as a time; {advice}"));
        }
        Ok(value)
    }
}

/// Tells which texts are timestamps, and of which type.
pub struct TimeInference {
    /// Under `timestampType=TIMESTAMP_NTZ`.
    clocks: Option<TimeReader>,
    instants: TimeReader,
}

impl TimeInference {
    /// A text that we refuse to read counts as a time, so that the refusal comes when it is read.
    pub fn type_of(&self, text: &str) -> Option<DataType> {
        if self.clocks.as_ref().is_some_and(|clocks| clocks.clock(text).is_some()) {
            return Some(DataType::Timestamp(TimeUnit::Microsecond, None));
        }
        (!matches!(self.instants.instant(text), Ok(None))).then(instant_type)
    }
}

/// The type of an inferred timestamp.
pub fn instant_type() -> DataType {
    DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into()))
}
