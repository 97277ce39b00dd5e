//! How Spark reads a decimal or an interval from text, and widens numbers. CSV and JSON share these rules.

use arrow::datatypes::{DataType, DurationMicrosecondType, IntervalYearMonthType};
use unskew_plan::{Type, Units};
use unskew_values::spelling::{Digits, parse_interval};
use unskew_values::to_arrow;

use crate::columns::{Converted, primitives};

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
