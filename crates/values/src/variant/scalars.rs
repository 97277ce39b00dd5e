//! The decimals, dates and times within a variant, as numbers.

use arrow::datatypes::Date32Type;
use chrono::NaiveDate;
use parquet_variant::Variant;

/// The digits and the scale of an exact number. As in Spark, zeros at its end are dropped.
pub(super) fn decimal_digits(value: &Variant) -> Option<(i128, u8)> {
    let (mut digits, mut scale) = match value {
        Variant::Decimal4(number) => (number.integer().into(), number.scale()),
        Variant::Decimal8(number) => (number.integer().into(), number.scale()),
        Variant::Decimal16(number) => (number.integer(), number.scale()),
        Variant::Int8(_) | Variant::Int16(_) | Variant::Int32(_) | Variant::Int64(_) => (value.as_int64()?.into(), 0),
        _ => return None,
    };
    while scale > 0 && digits % 10 == 0 {
        digits /= 10;
        scale -= 1;
    }
    Some((digits, scale))
}

pub(super) fn days(date: NaiveDate) -> i32 {
    Date32Type::from_naive_date(date)
}

pub(super) fn micros(value: &Variant) -> Option<i64> {
    match value {
        Variant::TimestampMicros(time) | Variant::TimestampNanos(time) => Some(time.timestamp_micros()),
        Variant::TimestampNtzMicros(time) | Variant::TimestampNtzNanos(time) => Some(time.and_utc().timestamp_micros()),
        _ => None,
    }
}
