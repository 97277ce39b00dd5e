//! Doubles where Spark's rules are not the hardware's.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::compute::binary;
use arrow::datatypes::{DataType, Float64Type, Int64Type};
use datafusion::common::Result;

use super::Inputs;

/// Spark rounds the shortest decimal that names a double, so 1.005 rounds up although the double lies just below it.
pub fn round(inputs: &Inputs) -> Result<ArrayRef> {
    let round = |value: f64, places: i64| {
        let scale = 10f64.powi(places.clamp(-308, 308) as i32);
        let scaled = value * scale;
        if (0..=15).contains(&places) && scaled.abs() < 1e9 && (scaled.abs().fract() - 0.5).abs() > 1e-5 {
            return scaled.round() / scale + 0.0;
        }
        let exactly = || {
            let written = format!("{value:e}");
            let (digits, exponent) = written.split_once('e')?;
            let shifted: f64 = format!("{digits}e{}", exponent.parse::<i64>().ok()? + places).parse().ok()?;
            format!("{}e{}", Some(shifted).filter(|x| x.abs() < 1e16)?.round() + 0.0, -places).parse().ok()
        };
        exactly().unwrap_or(value)
    };
    let (values, places) = (inputs.array(0)?, inputs.array(1)?);
    Ok(Arc::new(binary::<Float64Type, Int64Type, _, Float64Type>(values.as_primitive(), places.as_primitive(), round)?))
}

/// Doubles as whole numbers in the same order, with NaN the greatest, and back again.
pub fn ordinal(inputs: &Inputs) -> Result<ArrayRef> {
    let (values, flip) = (inputs.array(0)?, |bits: i64| bits ^ ((bits >> 63) as u64 >> 1) as i64);
    Ok(if inputs.result == DataType::Int64 {
        let bits = |value: f64| if value.is_nan() { f64::NAN } else { value }.to_bits() as i64;
        Arc::new(values.as_primitive::<Float64Type>().unary::<_, Int64Type>(|value| flip(bits(value))))
    } else {
        Arc::new(
            values.as_primitive::<Int64Type>().unary::<_, Float64Type>(|number| f64::from_bits(flip(number) as u64)),
        )
    })
}
