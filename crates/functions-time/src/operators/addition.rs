//! Which of its many meanings `+` or `-` has. The order of the cases is Spark's, and decides which error a misuse gets.

use unskew_functions::{Accepts, Builder, Expr, coercion};
use unskew_plan::{Result, Type, Unit, Units};

use super::operands::{apply, converted, is_interval, mismatch, wrong_operand};
use super::{shifts, sums};
use crate::extract::DAYS_OF;

const WHOLE_DAYS: Units = Units::only(Unit::Day);

pub fn add(builder: &Builder, left: Expr, right: Expr) -> Result<Expr> {
    match (left.data_type(), right.data_type()) {
        (time, Type::Null) if time.is_datetime() => shift(builder, left, Expr::null(&Type::DAY_TIME)?),
        (Type::Null, time) if time.is_datetime() => shift(builder, right, Expr::null(&Type::DAY_TIME)?),
        (a, b) if let Some(common) = common_interval(builder, a, b) => {
            apply(builder, sums::ADD, [builder.cast(left, &common)?, builder.cast(right, &common)?], common)
        }
        (time, interval) if shifts_by(time, interval) => shift(builder, left, right),
        (interval, time) if shifts_by(time, interval) => shift(builder, right, left),
        (Type::Date, Type::String) => Err(wrong_operand(&right, "a number of days")),
        (Type::String, Type::Date) => Err(wrong_operand(&left, "a number of days")),
        (Type::Date, _) => builder.call("date_add", [left, right]),
        (_, Type::Date) => builder.call("date_add", [right, left]),
        _ => Err(mismatch(builder, &left, "+", &right)),
    }
}

pub fn subtract(builder: &Builder, left: Expr, right: Expr) -> Result<Expr> {
    match (left.data_type(), right.data_type()) {
        (a, b) if let Some(common) = common_interval(builder, a, b) => {
            apply(builder, sums::SUBTRACT, [builder.cast(left, &common)?, builder.cast(right, &common)?], common)
        }
        (time, interval) if shifts_by(time, interval) => {
            let interval = interval.clone();
            shift(builder, left, apply(builder, sums::NEGATE, [right], interval)?)
        }
        (a, b) if a.is_timestamp() || b.is_timestamp() => time_between(builder, left, right),
        (Type::Date, Type::String) if !builder.semantics.is_ansi => {
            Err(wrong_operand(&right, "a date or a number of days"))
        }
        (_, Type::Date) | (Type::Date, Type::Null | Type::String) => {
            let dates = [converted(builder, left, Type::Date)?, converted(builder, right, Type::Date)?];
            apply(builder, shifts::DAYS_BETWEEN, dates, Type::DayTime(WHOLE_DAYS))
        }
        (Type::Date, _) => builder.call("date_sub", [left, right]),
        _ => Err(mismatch(builder, &left, "-", &right)),
    }
}

/// The type of the sum of two intervals of one kind, of which one may be a bare NULL.
fn common_interval(builder: &Builder, a: &Type, b: &Type) -> Option<Type> {
    coercion::tightest(a, b, &builder.semantics).filter(is_interval)
}

/// Whatever stands beside an interval of time is taken for a timestamp.
fn shifts_by(time: &Type, interval: &Type) -> bool {
    match interval {
        Type::YearMonth(_) => time.is_datetime(),
        _ => is_interval(interval),
    }
}

/// A date stays one unless hours, minutes or seconds are added to it. A string stays a string.
fn shift(builder: &Builder, time: Expr, interval: Expr) -> Result<Expr> {
    let result = match (time.data_type(), interval.data_type()) {
        (Type::Date, Type::DayTime(WHOLE_DAYS)) => {
            return builder.call("date_add", [time, apply(builder, DAYS_OF, [interval], Type::Int)?]);
        }
        (Type::Date, Type::DayTime(_)) => Type::Timestamp,
        (Type::Date, _) => return apply(builder, shifts::SHIFT_DATE, [time, interval], Type::Date),
        (written, _) => written.clone(),
    };
    let timestamp = converted(builder, time, Accepts::Timestamp)?;
    let timestamp_type = timestamp.data_type().clone();
    builder.cast(apply(builder, shifts::SHIFT_TIMESTAMP, [timestamp, interval], timestamp_type)?, &result)
}

fn time_between(builder: &Builder, end: Expr, start: Expr) -> Result<Expr> {
    let is_instant = [&end, &start].iter().any(|time| *time.data_type() == Type::Timestamp);
    let common = if is_instant { Type::Timestamp } else { Type::TimestampNtz };
    let operand = |time: Expr| match time.data_type() {
        Type::String if !builder.semantics.is_ansi => Err(wrong_operand(&time, "a timestamp")),
        _ => converted(builder, time, common.clone()),
    };
    apply(builder, shifts::TIME_BETWEEN, [operand(end)?, operand(start)?], Type::DAY_TIME)
}
