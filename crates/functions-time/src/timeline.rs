//! Steps through time, as `java.time` takes them. `None` means that the result is out of range.
//!
//! Months and days are counted on the wall clock, so a day after noon is noon, even if summer time began in between.
//! Smaller units are counted as they pass.

use unskew_functions::Inputs;
use unskew_plan::{Result, Type};
use unskew_values::calendar::{Date, MICROS_PER_DAY, clock_of, day_of, days_in_month};
use unskew_values::spelling::{Converter, Zone};

pub fn session_zone(inputs: &Inputs) -> Result<Converter> {
    Ok(Zone::parse(&inputs.semantics().zone)?.converter())
}

/// The zone in which values of a timestamp type are read. UTC leaves a time on the clock as it is.
pub fn zone_for(inputs: &Inputs, data_type: &Type) -> Result<Converter> {
    if *data_type == Type::TimestampNtz { Ok(Zone::UTC.converter()) } else { session_zone(inputs) }
}

/// Months since the start of the year 0.
pub fn month_number(date: Date) -> i64 {
    i64::from(date.year) * 12 + i64::from(date.month) - 1
}

/// The day of the month stays, as far as the month has it.
pub fn add_months(days: i32, months: i32) -> Option<i32> {
    let date = Date::from_days(days);
    let number = month_number(date) + i64::from(months);
    let year = number.div_euclid(12) as i32;
    let month = number.rem_euclid(12) as u32 + 1;
    Date { year, month, day: date.day.min(days_in_month(year, month)) }.days().try_into().ok()
}

/// A distance that is taken in this order.
#[derive(Clone, Copy, Default)]
pub struct Step {
    pub months: i32,
    pub days: i32,
    pub micros: i64,
}

impl Step {
    /// The whole days in an interval of time are days on the clock.
    pub fn of_day_time(micros: i64) -> Self {
        Self { months: 0, days: (micros / MICROS_PER_DAY) as i32, micros: micros % MICROS_PER_DAY }
    }

    pub fn after(self, mut instant: i64, zone: &mut Converter) -> Option<i64> {
        if self.months != 0 {
            instant = on_another_day(instant, zone, |day| add_months(day, self.months))?;
        }
        if self.days != 0 {
            instant = on_another_day(instant, zone, |day| day.checked_add(self.days))?;
        }
        instant.checked_add(self.micros)
    }
}

fn on_another_day(instant: i64, zone: &mut Converter, change: impl Fn(i32) -> Option<i32>) -> Option<i64> {
    with_clock(instant, zone, |clock| clock_of(change(day_of(clock))?.into(), clock.rem_euclid(MICROS_PER_DAY)))
}

/// Sets the wall clock. If its new time occurs twice, the instant keeps its offset.
#[inline]
pub fn with_clock(instant: i64, zone: &mut Converter, change: impl Fn(i64) -> Option<i64>) -> Option<i64> {
    let offset = zone.offset_at(instant);
    let clock = change(zone.clock(instant)?)?;
    zone.instant_keeping(clock, offset)
}
