//! `time_bucket`: the last of `origin + n * size` that is not after a time.

use arrow::array::ArrayRef;
use datafusion_common::ScalarValue;
use unskew_functions::conditions::VALUE_OUT_OF_RANGE;
use unskew_functions::{Accepts, Call, Expr, Function, Inputs, Spelling, param};
use unskew_plan::{Literal, Result, Type, fail};
use unskew_values::calendar::{Date, MICROS_PER_DAY};
use unskew_values::spelling::Converter;

use crate::conditions::timestamp_overflow;
use crate::timeline::{Step, month_number, zone_for};

pub fn functions() -> Vec<Function> {
    vec![
        Function::scalar(
            "time_bucket",
            "The start of the span that holds a time, of spans that follow on from an origin.",
        )
        .takes([
            param("bucketSize", [Type::DAY_TIME, Type::YEAR_MONTH]).exactly().constant(),
            param("ts", Accepts::Timestamp).exactly(),
            param("origin", Accepts::Timestamp).exactly().constant().optional(),
        ])
        .named(name)
        .build(build)
        .kernel(buckets),
    ]
}

/// The default origin has the time's type.
fn name(call: &Spelling) -> String {
    let [size, time] = call.arguments else { return call.as_call(call.name) };
    let keyword = if call.types.get(1) == Some(&Type::TimestampNtz) { "TIMESTAMP_NTZ" } else { "TIMESTAMP" };
    format!("{}({size}, {time}, {keyword} '1970-01-01 00:00:00')", call.name)
}

fn build(call: &mut Call) -> Result<Expr> {
    if let ScalarValue::DurationMicrosecond(Some(..=0)) | ScalarValue::IntervalYearMonth(Some(..=0)) =
        call.constant(0)?
    {
        return fail!(VALUE_OUT_OF_RANGE, "the size of a bucket must be more than zero");
    }
    let time = call.type_of(1).clone();
    if call.arguments.len() == 2 {
        call.arguments.push(call.cast(Expr::literal(&Literal::TimestampNtz(0))?, &time)?);
    }
    if *call.type_of(2) != time {
        return Err(call.wrong_type(2, &time.sql()));
    }
    call.run(time)
}

fn buckets(inputs: &Inputs) -> Result<ArrayRef> {
    let mut zone = zone_for(inputs, inputs.result_type())?;
    match inputs.type_of(0) {
        Type::YearMonth(_) => inputs
            .map3(|months, time, origin| by_months(months, time, origin, &mut zone).ok_or_else(timestamp_overflow)),
        _ => {
            inputs.map3(|micros, time, origin| by_time(micros, time, origin, &mut zone).ok_or_else(timestamp_overflow))
        }
    }
}

fn by_months(size: i32, time: i64, origin: i64, zone: &mut Converter) -> Option<i64> {
    let mut month = |instant| month_number(Date::from_days(zone.day(instant)));
    let guess = (month(time) - month(origin)).div_euclid(size.into());
    last_start(time, guess, |bucket| {
        Step { months: bucket.checked_mul(size.into())?.try_into().ok()?, ..Step::default() }.after(origin, zone)
    })
}

/// Whole days are counted on the wall clock, unless a bucket is shorter than one.
fn by_time(size: i64, time: i64, origin: i64, zone: &mut Converter) -> Option<i64> {
    let elapsed = time.checked_sub(origin)?;
    if size < MICROS_PER_DAY {
        return time.checked_sub(elapsed.rem_euclid(size));
    }
    last_start(time, elapsed.div_euclid(size), |bucket| {
        Step::of_day_time(bucket.checked_mul(size)?).after(origin, zone)
    })
}

/// The guess at the bucket's number may be a little off either way.
fn last_start(time: i64, mut bucket: i64, mut start_of: impl FnMut(i64) -> Option<i64>) -> Option<i64> {
    while start_of(bucket)? > time {
        bucket -= 1;
    }
    while start_of(bucket + 1).is_some_and(|next| next <= time) {
        bucket += 1;
    }
    start_of(bucket)
}
