//! Dates and times without a pattern, as a cast spells them: ISO 8601, from which the later parts may be missing.

use std::fmt::Write;
use std::ops::RangeInclusive;

use chrono::Utc;

use super::numbers::{count_digits, trim, trim_all};
use super::zone::Zone;
use crate::calendar::{Date, MICROS_PER_DAY, MICROS_PER_SECOND, clock_of, day_of};

/// A time on the clock, and the zone if the text named one.
#[derive(Clone, Copy, Debug)]
pub struct Moment {
    /// Microseconds since 1970.
    pub clock: i64,
    pub zone: Option<Zone>,
}

impl Moment {
    /// Microseconds since 1970. `zone` applies unless the text named another.
    pub fn instant(self, zone: Zone) -> Option<i64> {
        self.zone.unwrap_or(zone).instant(self.clock)
    }
}

/// Takes `2024`, `2024-1` and `2024-01-31`, as days since 1970. After a whole date, a space or `T` may bring anything.
pub fn parse_date(text: &str) -> Option<i32> {
    date(&mut trim_all(text), 7)?.days().try_into().ok()
}

/// Takes a date, with or without a time such as `10`, `10:30` or `10:30:00.5 +02:00`.
pub fn parse_timestamp(text: &str) -> Option<Moment> {
    let mut rest = trim_all(text);
    let days = date(&mut rest, 6)?.days();
    let (micros, zone) = if rest.is_empty() { (0, None) } else { time(&rest[1..])? };
    Some(Moment { clock: clock_of(days, micros)?, zone })
}

/// A timestamp, in `zone` unless it names another. A time without a date is today's.
pub fn parse_instant(text: &str, zone: Zone) -> Option<i64> {
    if let Some(moment) = parse_timestamp(text) {
        return moment.instant(zone);
    }
    let text = trim_all(text);
    let (micros, named) = time(text.strip_prefix('T').or(text.contains(':').then_some(text))?)?;
    let zone = named.unwrap_or(zone);
    let today = zone.converter().day(Utc::now().timestamp_micros());
    zone.instant(clock_of(today.into(), micros)?)
}

/// A timestamp as a time on the clock. A zone that it names is ignored.
pub fn parse_clock(text: &str) -> Option<i64> {
    Some(parse_timestamp(text)?.clock)
}

/// Leaves nothing, or a space or `T` and what follows it.
fn date(rest: &mut &str, year_digits: usize) -> Option<Date> {
    let is_negative = !take(rest, '+') && take(rest, '-');
    let year = number(rest, 4..=year_digits)? as i32;
    let mut month_and_day = [1, 1];
    for part in &mut month_and_day {
        if !rest.is_empty() {
            *rest = rest.strip_prefix('-')?;
            *part = number(rest, 1..=2)?;
        }
    }
    if !rest.is_empty() && !rest.starts_with([' ', 'T']) {
        return None;
    }
    let [month, day] = month_and_day;
    Date::new(if is_negative { -year } else { year }, month, day)
}

/// Microseconds since midnight.
fn time(mut rest: &str) -> Option<(i64, Option<Zone>)> {
    let mut seconds = number(&mut rest, 1..=2).filter(|hour| *hour < 24)? * 3600;
    for unit in [60, 1] {
        if !rest.is_empty() {
            rest = rest.strip_prefix(':')?;
            seconds += number(&mut rest, 1..=2).filter(|part| *part < 60)? * unit;
        }
    }
    let micros = if take(&mut rest, '.') { fraction(&mut rest, usize::MAX) } else { 0 };
    let zone = if rest.is_empty() { None } else { Some(Zone::named(trim(rest))?) };
    Some((i64::from(seconds) * MICROS_PER_SECOND + i64::from(micros), zone))
}

pub(super) fn take(rest: &mut &str, mark: char) -> bool {
    rest.strip_prefix(mark).map(|after| *rest = after).is_some()
}

fn number(rest: &mut &str, widths: RangeInclusive<usize>) -> Option<u32> {
    let (digits, after) = rest.split_at(count_digits(rest));
    *rest = after;
    widths.contains(&digits.len()).then(|| digits.bytes().fold(0, |value, digit| value * 10 + u32::from(digit - b'0')))
}

/// Takes up to `most` decimals of a second, as microseconds.
pub(super) fn fraction(rest: &mut &str, most: usize) -> u32 {
    let (digits, after) = rest.split_at(count_digits(rest).min(most));
    *rest = after;
    let padded = digits.bytes().chain(std::iter::repeat(b'0')).take(6);
    padded.fold(0, |micros, digit| micros * 10 + u32::from(digit - b'0'))
}

/// Appends `2024-01-31`, `-0044-03-15` or `+10000-01-01`.
pub fn write_date(out: &mut String, days: i32) {
    let Date { year, month, day } = Date::from_days(days);
    if (0..10_000).contains(&year) {
        push_pair(out, year as u32 / 100);
        push_pair(out, year as u32 % 100);
    } else {
        let _ = write!(out, "{year:+05}");
    }
    for part in [month, day] {
        out.push('-');
        push_pair(out, part);
    }
}

/// Appends `2024-01-31 10:30:00`, and the decimals of the second if it has any.
pub fn write_clock(out: &mut String, clock: i64) {
    write_shifted_clock(out, clock, 0);
}

/// Appends an instant as the clocks show it that are some seconds east of Greenwich.
pub fn write_shifted_clock(out: &mut String, instant: i64, offset: i32) {
    // Shifted within its day, the last instant does not overflow.
    let shifted = instant.rem_euclid(MICROS_PER_DAY) + i64::from(offset) * MICROS_PER_SECOND;
    write_date(out, day_of(instant) + day_of(shifted));
    let micros = shifted.rem_euclid(MICROS_PER_DAY);
    let seconds = (micros / MICROS_PER_SECOND) as u32;
    for (mark, part) in [(' ', seconds / 3600), (':', seconds / 60 % 60), (':', seconds % 60)] {
        out.push(mark);
        push_pair(out, part);
    }
    write_fraction(out, (micros % MICROS_PER_SECOND) as u32);
}

/// Appends `.25` for 250,000 microseconds, and nothing for none.
pub(super) fn write_fraction(out: &mut String, micros: u32) {
    if micros > 0 {
        let _ = write!(out, ".{micros:06}");
        out.truncate(out.trim_end_matches('0').len());
    }
}

fn push_pair(out: &mut String, number: u32) {
    out.push(char::from(b'0' + (number / 10) as u8));
    out.push(char::from(b'0' + (number % 10) as u8));
}
