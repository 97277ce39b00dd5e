//! Arithmetic that fails on overflow and on division by zero, and rounds decimals half up.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Decimal128Array};
use arrow::compute::kernels::numeric;
use arrow::compute::{binary, cast, try_binary};
use arrow::datatypes::{DataType, Decimal128Type, Float64Type, i256};
use arrow::error::ArrowError;
use datafusion::common::{Result, exec_err};

use super::Inputs;
use crate::types::{digits, type_name};

/// `operator` is one of `+ - * / %`, or `d` for `div`.
pub fn compute(operator: char, inputs: &Inputs) -> Result<ArrayRef> {
    let result = if inputs.result.is_decimal() { decimals(operator, inputs) } else { primitives(operator, inputs) };
    match result.as_ref().map_err(|error| error.find_root()) {
        Err(datafusion::common::DataFusionError::ArrowError(error, _)) => match &**error {
            ArrowError::DivideByZero => exec_err!("division by zero; try_divide gives NULL instead"),
            ArrowError::ArithmeticOverflow(cause) => {
                exec_err!("the result of `{operator}` overflows {}: {cause}", type_name(&inputs.result))
            }
            _ => result,
        },
        _ => result,
    }
}

fn primitives(operator: char, inputs: &Inputs) -> Result<ArrayRef> {
    let (left, right) = (inputs.datum(0)?, inputs.datum(1)?);
    let result = match operator {
        '+' => numeric::add(&*left, &*right),
        '-' => numeric::sub(&*left, &*right),
        '*' => numeric::mul(&*left, &*right),
        '%' => numeric::rem(&*left, &*right),
        _ => numeric::div(&*left, &*right),
    }?;
    if inputs.result.is_floating() {
        let (divisors, is_constant) = right.get();
        let divisors = cast(divisors, &DataType::Float64)?;
        let divisors = divisors.as_primitive::<Float64Type>().values();
        let is_zero = |row: usize| divisors[if is_constant { 0 } else { row }] == 0.0 && result.is_valid(row);
        if divisors.contains(&0.0) && (0..result.len()).any(is_zero) {
            return Err(ArrowError::DivideByZero.into());
        }
    }
    Ok(result)
}

fn decimals(operator: char, inputs: &Inputs) -> Result<ArrayRef> {
    let operand = |index| -> Result<(Decimal128Array, i32)> {
        let array = inputs.array(index)?;
        let scale = digits(array.data_type()).map_or(0, |(_, scale)| scale);
        let array = if array.data_type().is_decimal() { array } else { cast(&array, &DataType::Decimal128(38, 0))? };
        Ok((array.as_primitive().clone(), scale))
    };
    let ((left, s1), (right, s2)) = (operand(0)?, operand(1)?);
    let (precision, scale) = digits(&inputs.result).unwrap_or((38, 0));
    // Each operand is scaled up, the operator applied, and the exact result scaled down.
    let (up_left, up_right, down) = match operator {
        '*' => (0, 0, s1 + s2 - scale),
        '/' | 'd' => ((scale + s2 - s1).max(0), (s1 - s2 - scale).max(0), 0),
        _ => (s1.max(s2) - s1, s1.max(s2) - s2, s1.max(s2) - scale),
    };
    let limit = 10u128.pow(precision as u32);
    if let (0, Some(result)) = (down, small_decimals(operator, [&left, &right], [up_left, up_right], limit)) {
        return Ok(Arc::new(result.with_data_type(inputs.result.clone())));
    }
    macro_rules! exactly {
        ($convert:expr) => {{
            let (zero, one) = ($convert(0), $convert(1));
            let [up_left, up_right, down] = [up_left, up_right, down].map(|n| $convert(10).checked_pow(n as u32));
            let half_up = move |a, b| {
                let (a, b): (_, _) = (zero.checked_add(a)?, zero.checked_add(b)?);
                let (quotient, rest) = (a.checked_div(b)?, a.checked_rem(b)?.checked_abs()?);
                let away = if (a < zero) == (b < zero) { one } else { -one };
                Some(if rest >= b.checked_abs()? - rest { quotient + away } else { quotient })
            };
            move |a: i128, b: i128| {
                let (a, b) = ($convert(a).checked_mul(up_left?)?, $convert(b).checked_mul(up_right?)?);
                let exact = match operator {
                    '+' => a.checked_add(b),
                    '-' => a.checked_sub(b),
                    '*' => a.checked_mul(b),
                    '%' => a.checked_rem(b),
                    'd' => a.checked_div(b),
                    _ => half_up(a, b),
                }?;
                if down? == one { Some(exact) } else { half_up(exact, down?) }
            }
        }};
    }
    let (narrow, wide) = (exactly!(std::convert::identity::<i128>), exactly!(i256::from_i128));
    let result = try_binary::<_, _, _, Decimal128Type>(&left, &right, |a, b| {
        match narrow(a, b).or_else(|| wide(a, b)?.to_i128()).filter(|value| value.unsigned_abs() < limit) {
            Some(value) => Ok(value),
            None if b == 0 && "/%d".contains(operator) => Err(ArrowError::DivideByZero),
            None => Err(ArrowError::ArithmeticOverflow("it has too many digits".to_owned())),
        }
    })?;
    Ok(Arc::new(result.with_data_type(inputs.result.clone())))
}

/// Everyday amounts fit 64 bits, where a sum or product cannot overflow 128 and so needs no check for each row.
fn small_decimals(
    operator: char,
    [left, right]: [&Decimal128Array; 2],
    scale_up: [i32; 2],
    limit: u128,
) -> Option<Decimal128Array> {
    let bound = |array: &Decimal128Array| array.values().iter().fold(0, |bits, value| bits | value.unsigned_abs());
    let [a, b] = [left, right].map(|array| Some(bound(array)).filter(|bound| *bound < 1 << 62));
    let [x, y] = scale_up.map(|digits| 10i64.checked_pow(digits as u32).map(i128::from));
    let (a, b, x, y, narrow) = (a?, b?, x?, y?, |value: i128| i128::from(value as i64));
    let result = match operator {
        '*' if a * b < limit => binary(left, right, |l, r| narrow(l) * narrow(r)),
        '+' | '-' if a * x as u128 + b * (y as u128) < limit => {
            let y = if operator == '+' { y } else { -y };
            binary(left, right, |l, r| narrow(l) * narrow(x) + narrow(r) * narrow(y))
        }
        _ => return None,
    };
    result.ok()
}
