//! Dates and times as Spark reads and writes them.

use std::fmt::Write;
use std::sync::{Arc, LazyLock};

use arrow::array::timezone::Tz;
use arrow::array::{ArrayRef, AsArray, Date32Array, Float64Array, StringViewArray, TimestampMicrosecondArray};
use arrow::datatypes::{DataType, Date32Type, TimeUnit, TimestampMicrosecondType};
use chrono::format::{Parsed, StrftimeItems};
use chrono::{DateTime, Datelike, NaiveDate, NaiveDateTime, NaiveTime, Offset, TimeDelta, TimeZone, Timelike};
use datafusion::common::{Result, exec_datafusion_err, plan_err};
use regex::Regex;

use super::Inputs;

static TIMESTAMP: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let time = r"(?:[ T](?:(\d\d?)(?::(\d\d?)(?::(\d\d?)(?:\.(\d*))?\s*([Z+\-A-Za-z].*)?)?)?)?)?";
    Regex::new(&format!(r"^([+-]?\d{{4,6}})(?:-(\d\d?)(?:-(\d\d?){time})?)?$")).ok()
});

fn zone_of(data_type: &DataType) -> Result<(Option<Arc<str>>, Tz)> {
    let name = match data_type {
        DataType::Timestamp(_, name) => name.clone(),
        _ => None,
    };
    let zone = name.as_deref().unwrap_or("+00:00").parse()?;
    Ok((name, zone))
}

fn zoned(array: &ArrayRef) -> Result<Vec<Option<DateTime<Tz>>>> {
    let (name, zone) = zone_of(array.data_type())?;
    let micros = arrow::compute::cast(array, &DataType::Timestamp(TimeUnit::Microsecond, name))?;
    let local = |micros: Option<i64>| Some(DateTime::from_timestamp_micros(micros?)?.with_timezone(&zone));
    Ok(micros.as_primitive::<TimestampMicrosecondType>().iter().map(local).collect())
}

/// What the clock shows, in the array's zone.
pub fn clock_times(array: &ArrayRef) -> Result<Vec<Option<NaiveDateTime>>> {
    Ok(zoned(array)?.into_iter().map(|time| Some(time?.naive_local())).collect())
}

/// As on the JVM, a time that occurs twice is the earlier one, and a time that is skipped moves forward.
fn instant(clock: NaiveDateTime, zone: Tz) -> Option<i64> {
    let offset = |clock| zone.offset_from_local_datetime(&clock).earliest();
    let offset = offset(clock).or_else(|| offset(clock.checked_sub_signed(TimeDelta::days(1))?))?;
    Some(clock.checked_sub_offset(offset.fix())?.and_utc().timestamp_micros())
}

fn collect(micros: impl Iterator<Item = Option<i64>>, zone: Option<Arc<str>>) -> ArrayRef {
    Arc::new(micros.collect::<TimestampMicrosecondArray>().with_timezone_opt(zone))
}

pub fn from_clock_times(times: Vec<Option<NaiveDateTime>>, to: &DataType) -> Result<ArrayRef> {
    let (name, zone) = zone_of(to)?;
    Ok(collect(times.into_iter().map(|time| instant(time?, zone)), name))
}

pub fn text(time: NaiveDateTime) -> String {
    time.format("%Y-%m-%d %H:%M:%S%.6f").to_string().trim_end_matches('0').trim_end_matches('.').to_owned()
}

pub fn dates<'a>(values: impl Iterator<Item = Option<&'a str>>) -> ArrayRef {
    let date = |text: &str| {
        let day =
            text.split([' ', 'T']).next().filter(|day| day.len() == text.len() || day.matches('-').count() > 1)?;
        Some(Date32Type::from_naive_date(read(day)?.0.date()))
    };
    Arc::new(values.map(|text| date(text?)).collect::<Date32Array>())
}

pub fn timestamps<'a>(values: impl Iterator<Item = Option<&'a str>>, to: &DataType) -> Result<ArrayRef> {
    let (name, zone) = zone_of(to)?;
    let micros = |text: &str| match read(text)? {
        (clock, Some(written)) if name.is_some() => instant(clock, written),
        (clock, _) => instant(clock, zone),
    };
    Ok(collect(values.map(|text| micros(text?)), name.clone()))
}

fn read(text: &str) -> Option<(NaiveDateTime, Option<Tz>)> {
    let parts = TIMESTAMP.as_ref()?.captures(text)?;
    let number = |index: usize, absent: u32| parts.get(index).map_or(Some(absent), |part| part.as_str().parse().ok());
    let date = NaiveDate::from_ymd_opt(parts[1].parse().ok()?, number(2, 1)?, number(3, 1)?)?;
    let micros = format!("{:0<6.6}", parts.get(7).map_or("", |part| part.as_str())).parse().ok()?;
    let time = NaiveTime::from_hms_micro_opt(number(4, 0)?, number(5, 0)?, number(6, 0)?, micros)?;
    let zone = parts.get(8).map(|zone| if zone.as_str() == "Z" { "UTC" } else { zone.as_str() }.parse());
    Some((date.and_time(time), zone.transpose().ok()?))
}

/// Translates one of Spark's patterns, such as `yyyy-MM-dd`.
pub fn strftime(pattern: &str) -> Result<String> {
    let (mut translated, mut rest) = (String::new(), pattern);
    while let Some(first) = rest.chars().next() {
        let (run, after) = rest.split_at(rest.len() - rest.trim_start_matches(first).len());
        rest = after;
        let quoted;
        translated += match run {
            "yyyy" | "y" => "%Y",
            "yy" => "%y",
            "MMMM" => "%B",
            "MMM" => "%b",
            "MM" => "%m",
            "M" => "%-m",
            "dd" => "%d",
            "d" => "%-d",
            "DDD" => "%j",
            "D" => "%-j",
            "EEEE" => "%A",
            "E" | "EE" | "EEE" => "%a",
            "HH" => "%H",
            "H" => "%-H",
            "hh" => "%I",
            "h" => "%-I",
            "mm" => "%M",
            "m" => "%-M",
            "ss" => "%S",
            "s" => "%-S",
            "SSS" => "%3f",
            "SSSSSS" => "%6f",
            "a" => "%p",
            "Z" | "xx" => "%z",
            "xxx" => "%:z",
            "''" => "'",
            "'" if let Some((text, after)) = rest.split_once('\'') => {
                (quoted, rest) = (text.replace('%', "%%"), after);
                &quoted
            }
            _ if first.is_ascii_alphabetic() || "[]'#{}%".contains(first) => {
                return plan_err!("`{run}` in the date pattern `{pattern}` is not supported");
            }
            literal => literal,
        };
    }
    Ok(translated)
}

pub fn format(inputs: &Inputs) -> Result<ArrayRef> {
    let patterns = inputs.strings(1)?;
    let write = |(time, pattern): (Option<DateTime<Tz>>, Option<&str>)| {
        let mut text = String::new();
        write!(text, "{}", time?.format(pattern?)).ok().map(|()| text)
    };
    Ok(Arc::new(zoned(&inputs.array(0)?)?.into_iter().zip(&patterns).map(write).collect::<StringViewArray>()))
}

pub fn parse(inputs: &Inputs, lenient: bool) -> Result<ArrayRef> {
    let (name, zone) = zone_of(&inputs.result)?;
    let read = |text: &str, pattern: &str| {
        let mut parsed = Parsed::new();
        chrono::format::parse(&mut parsed, text, StrftimeItems::new(pattern)).ok()?;
        // Setting a field that was read has no effect. Spark's two-digit years all lie in this century.
        let _ = if parsed.year_mod_100().is_some() { parsed.set_year_div_100(20) } else { parsed.set_year(1970) };
        if parsed.ordinal().is_none() {
            let _ = (parsed.set_month(1), parsed.set_day(1));
        }
        let _ = (parsed.set_ampm(false), parsed.set_hour12(12), parsed.set_minute(0));
        let clock = parsed.to_naive_datetime_with_offset(0).ok()?;
        // The JVM is strict about widths where chrono is not, so the text must be what the pattern would write.
        let offset = chrono::FixedOffset::east_opt(parsed.offset().unwrap_or(0))?;
        let written = offset.from_local_datetime(&clock).single()?;
        let is_strict = pattern.contains("%-") || written.format(pattern).to_string().eq_ignore_ascii_case(text);
        parsed.offset().map_or_else(|| instant(clock, zone), |_| Some(written.timestamp_micros())).filter(|_| is_strict)
    };
    let (texts, patterns) = (inputs.strings(0)?, inputs.strings(1)?);
    let micros = texts.iter().zip(&patterns).map(|pair| match pair {
        (Some(text), Some(pattern)) => match read(text, pattern) {
            None if !lenient => Err(exec_datafusion_err!("`{text}` does not match the date pattern")),
            found => Ok(found),
        },
        _ => Ok(None),
    });
    Ok(collect(micros.collect::<Result<Vec<_>>>()?.into_iter(), name))
}

pub fn months_between(inputs: &Inputs) -> Result<ArrayRef> {
    let between = |end: NaiveDateTime, start: NaiveDateTime| {
        let months = f64::from((end.year() - start.year()) * 12 + end.month() as i32 - start.month() as i32);
        let is_last = |time: NaiveDateTime| time.day() == u32::from(time.num_days_in_month());
        if end.day() == start.day() || (is_last(end) && is_last(start)) {
            return months;
        }
        let seconds = |time: NaiveDateTime| f64::from(time.day() * 86_400 + time.num_seconds_from_midnight());
        ((months + (seconds(end) - seconds(start)) / (31.0 * 86_400.0)) * 1e8).round() / 1e8
    };
    let pairs = clock_times(&inputs.array(0)?)?.into_iter().zip(clock_times(&inputs.array(1)?)?);
    Ok(Arc::new(pairs.map(|(end, start)| Some(between(end?, start?))).collect::<Float64Array>()))
}
