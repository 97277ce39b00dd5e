//! Casts to and from dates, timestamps and intervals, but for those of text.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Date32Array, DurationMicrosecondArray, Int64Array, IntervalYearMonthArray,
    TimestampMicrosecondArray, new_null_array,
};
use arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, DurationMicrosecondType, Float64Type, Int64Type, IntervalYearMonthType,
    TimestampMicrosecondType, i256,
};
use unskew_plan::{CastMode, Decimal, Result, Type, Unit};

use super::conversion::Cast;
use super::decimals::{power_of_ten, rescale};
use super::numbers::whole_part;
use crate::calendar::{MICROS_PER_SECOND, clock_of, day_of};
use crate::spelling::unit_size;
use crate::to_arrow;

pub fn cast(cast: Cast, values: &ArrayRef) -> Result<ArrayRef> {
    match (cast.from, cast.to) {
        (_, Type::Timestamp | Type::TimestampNtz) => {
            Ok(Arc::new(to_micros(cast, values)?.with_data_type(to_arrow(cast.to))))
        }
        (Type::Timestamp, Type::Date) => {
            let mut zone = cast.zone()?.converter();
            let days =
                values.as_primitive::<TimestampMicrosecondType>().values().iter().map(|instant| zone.day(*instant));
            Ok(Arc::new(Date32Array::new(days.collect(), values.nulls().cloned())))
        }
        (Type::TimestampNtz, Type::Date) => {
            Ok(Arc::new(values.as_primitive::<TimestampMicrosecondType>().unary::<_, Date32Type>(day_of)))
        }
        (Type::Timestamp, _) => to_number(cast, values.as_primitive()),
        // Outside ANSI mode a date can be cast to a number or a boolean, which is always NULL.
        (Type::Date, to) => Ok(new_null_array(&to_arrow(to), values.len())),
        _ => Err(cast.unknown()),
    }
}

fn to_micros(cast: Cast, values: &ArrayRef) -> Result<TimestampMicrosecondArray> {
    let mut zone = cast.zone()?.converter();
    let natively = |to: &DataType| arrow::compute::cast(values, to);
    let micros = || values.as_primitive::<TimestampMicrosecondType>().iter();
    Ok(match (cast.from, cast.to) {
        (Type::Date, Type::TimestampNtz) => {
            values.as_primitive::<Date32Type>().unary_opt(|days| clock_of(days.into(), 0))
        }
        (Type::Date, _) => values.as_primitive::<Date32Type>().iter().map(|days| zone.start_of_day(days?)).collect(),
        (Type::Timestamp, _) => micros().map(|instant| zone.clock(instant?)).collect(),
        (Type::TimestampNtz, _) => micros().map(|clock| zone.instant(clock?)).collect(),
        (Type::Boolean, _) => natively(&DataType::Int64)?.as_primitive::<Int64Type>().reinterpret_cast(),
        (Type::Decimal(Decimal { scale, .. }), _) => {
            let factor = power_of_ten(scale.abs_diff(6));
            let micros = |digits: i128| if *scale < 6 { digits.wrapping_mul(factor) } else { digits / factor };
            values.as_primitive::<Decimal128Type>().unary(|digits| micros(digits) as i64)
        }
        (Type::Float | Type::Double, _) => {
            natively(&DataType::Float64)?.as_primitive::<Float64Type>().unary_opt(|seconds| match cast.mode {
                CastMode::Legacy => seconds.is_finite().then_some((seconds * 1e6) as i64),
                CastMode::Ansi | CastMode::Try => whole_part(seconds * 1e6),
            })
        }
        _ => natively(&DataType::Int64)?
            .as_primitive::<Int64Type>()
            .unary(|seconds| seconds.saturating_mul(MICROS_PER_SECOND)),
    })
}

/// As a number, an instant is seconds since 1970.
fn to_number(cast: Cast, instants: &TimestampMicrosecondArray) -> Result<ArrayRef> {
    if *cast.to == Type::Boolean {
        return Ok(Arc::new(BooleanArray::from_unary(instants, |micros| micros != 0)));
    }
    if cast.to.is_integral() {
        return to_exact_number(cast, instants.unary(|micros| micros.div_euclid(MICROS_PER_SECOND)));
    }
    let seconds: ArrayRef = Arc::new(instants.unary::<_, Float64Type>(|micros| micros as f64 / 1e6));
    cast.step(&seconds, &Type::Double, cast.to)
}

/// Here a number that is too large does not keep its low bits, in any mode.
fn to_exact_number(cast: Cast, numbers: Int64Array) -> Result<ArrayRef> {
    Cast { mode: CastMode::Try, ..cast }.step(&(Arc::new(numbers) as ArrayRef), &Type::BigInt, cast.to)
}

/// As a number, an interval counts its last field.
pub fn cast_interval(cast: Cast, values: &ArrayRef) -> Result<ArrayRef> {
    let (Type::YearMonth(units) | Type::DayTime(units)) = cast.to else {
        return interval_to_number(cast, &sizes(values));
    };
    let unit = unit_size(units.last);
    let sizes: Int64Array = match cast.from {
        Type::YearMonth(_) | Type::DayTime(_) => sizes(values).unary(|size| size - size % unit),
        Type::Decimal(Decimal { scale, .. }) => {
            let one = power_of_ten(*scale);
            values.as_primitive::<Decimal128Type>().unary_opt(|digits| {
                let half = i256::from_i128(digits.signum() * (one / 2));
                let rounded = (i256::from_i128(digits) * i256::from(unit) + half) / i256::from_i128(one);
                rounded.to_i128()?.try_into().ok()
            })
        }
        _ => {
            let counts = arrow::compute::cast(values, &DataType::Int64)?;
            counts.as_primitive::<Int64Type>().unary_opt(|count| count.checked_mul(unit))
        }
    };
    Ok(intervals(&sizes, cast.to))
}

fn interval_to_number(cast: Cast, sizes: &Int64Array) -> Result<ArrayRef> {
    match (cast.from, cast.to) {
        (Type::DayTime(units), Type::Decimal(to)) if units.last == Unit::Second => {
            Ok(rescale(&sizes.unary(i128::from), Decimal { precision: 19, scale: 6 }, *to))
        }
        (Type::YearMonth(units) | Type::DayTime(units), _) => {
            let unit = unit_size(units.last);
            to_exact_number(cast, sizes.unary(|size| size / unit))
        }
        _ => Err(cast.unknown()),
    }
}

/// The months or the microseconds of intervals.
pub fn sizes(intervals: &ArrayRef) -> Int64Array {
    match intervals.as_primitive_opt::<IntervalYearMonthType>() {
        Some(months) => months.unary(i64::from),
        None => intervals.as_primitive::<DurationMicrosecondType>().reinterpret_cast(),
    }
}

/// The inverse of [`sizes`].
pub fn intervals(sizes: &Int64Array, data_type: &Type) -> ArrayRef {
    match data_type {
        Type::YearMonth(_) => Arc::<IntervalYearMonthArray>::new(sizes.unary_opt(|months| months.try_into().ok())),
        _ => Arc::<DurationMicrosecondArray>::new(sizes.reinterpret_cast()),
    }
}
