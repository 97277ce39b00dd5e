//! `round`, `bround`, `ceil` and `floor`.

use std::str::FromStr;

use arrow::array::{ArrayRef, ArrowPrimitiveType};
use arrow::datatypes::{Decimal128Type, Float32Type, Float64Type};
use bigdecimal::{BigDecimal, RoundingMode};
use datafusion_common::ScalarValue;
use unskew_functions::{Accepts, Call, Expr, Function, Inputs, Nulls, param};
use unskew_plan::{Decimal, Result, Type, fail};

use crate::columns::{map_column, with_integer};
use crate::conditions::{ARITHMETIC_OVERFLOW, INTEGER, NON_FOLDABLE_ARGUMENT, WITH_SUGGESTION};
use crate::digits::{Rounding, limit_of};

/// No double has a digit further from the point than this.
const MAX_PLACES: i32 = 400;

pub fn functions() -> Vec<Function> {
    vec![
        to_nearest("round", "The number to some decimal places. A half goes away from zero.")
            .kernel(|inputs| round(inputs, Rounding::HalfUp)),
        to_nearest("bround", "The number to some decimal places. A half goes to the even neighbour.")
            .kernel(|inputs| round(inputs, Rounding::HalfEven)),
        directed("ceil", "The least whole number, or number of some decimal places, that is not below this one.")
            .aliases(["ceiling"])
            .kernel(|inputs| round(inputs, Rounding::Ceiling)),
        directed("floor", "The greatest whole number, or number of some decimal places, that is not above this one.")
            .kernel(|inputs| round(inputs, Rounding::Floor)),
    ]
}

fn to_nearest(name: &'static str, summary: &'static str) -> Function {
    Function::scalar(name, summary)
        .takes([param("expr", Accepts::Numeric), param("d", Type::Int).or(0).constant()])
        .nulls(Nulls::Always)
        .build(build_with_places)
}

fn directed(name: &'static str, summary: &'static str) -> Function {
    Function::scalar(name, summary)
        .takes([param("expr", Accepts::Any), param("scale", Accepts::Any).optional()])
        .nulls(Nulls::Always)
        .build(|call| if call.arguments.len() == 1 { build_whole(call) } else { build_directed(call) })
        .named(|call| match call.arguments {
            [_] if call.name != "ceiling" => call.as_call(&call.name.to_uppercase()),
            _ => call.as_call(call.name),
        })
}

fn build_whole(call: &mut Call) -> Result<Expr> {
    if call.type_of(0).is_integral() {
        return Ok(call.cast(call.argument(0), &Type::BigInt)?.with_nullable(true));
    }
    call.convert(0, [Type::Double.into(), Accepts::Decimal])?;
    call.arguments.push(0.into());
    match *call.type_of(0) {
        Type::Decimal(decimal) if decimal.scale == 0 => Ok(call.argument(0).with_nullable(true)),
        Type::Decimal(decimal) => call.run(Type::Decimal(rounded_type(decimal, 0))),
        _ => call.run(Type::BigInt),
    }
}

fn build_directed(call: &mut Call) -> Result<Expr> {
    let name = call.function.name;
    if !call.arguments[1].is_constant() || *call.type_of(1) != Type::Int {
        return fail!(NON_FOLDABLE_ARGUMENT, "the scale of `{name}` must be a constant INT");
    }
    if call.constant(1)?.is_null() {
        return fail!(INTEGER, "the scale of `{name}` must be an INT, not NULL");
    }
    match Decimal::holding(call.type_of(0)) {
        Some(decimal) => call.convert(0, Type::Decimal(decimal))?,
        None => call.convert(0, Accepts::Decimal)?,
    }
    build_with_places(call)
}

fn build_with_places(call: &mut Call) -> Result<Expr> {
    let places = if let ScalarValue::Int32(Some(places)) = call.constant(1)? { Some(places) } else { None };
    let result = match call.type_of(0) {
        Type::Decimal(decimal) => Type::Decimal(rounded_type(*decimal, places.unwrap_or(0))),
        other => other.clone(),
    };
    let Some(places) = places else { return Expr::null(&result) };
    call.arguments[1] = places.clamp(-MAX_PLACES, MAX_PLACES).into();
    call.run(result)
}

/// Rounding 9.9 needs one more digit before the point, and rounding it up to thousands needs three more.
fn rounded_type(given: Decimal, places: i32) -> Decimal {
    let places = places.clamp(-MAX_PLACES, MAX_PLACES);
    let whole = (i32::from(given.whole_digits()) + 1).max(1 - places);
    let scale = places.clamp(0, given.scale.into());
    Decimal { precision: (whole + scale).min(Decimal::MAX_PRECISION.into()) as u8, scale: scale as u8 }
}

fn round(inputs: &Inputs, rounding: Rounding) -> Result<ArrayRef> {
    let places = inputs.values::<i32>(1)?.get(0).unwrap_or_default();
    match (inputs.type_of(0), inputs.result_type()) {
        (Type::Double, Type::BigInt) => inputs.map1(|x: f64| {
            let whole = if rounding == Rounding::Ceiling { x.ceil() } else { x.floor() };
            if inputs.semantics().is_ansi && whole.abs() > i64::MAX as f64 {
                return fail!(ARITHMETIC_OVERFLOW, "{x:E} overflows BIGINT");
            }
            Ok(whole as i64)
        }),
        (Type::Double, _) => map_column::<Float64Type, Float64Type>(inputs, |x| round_double(x, places, rounding)),
        (Type::Float, _) => {
            map_column::<Float32Type, Float32Type>(inputs, |x| round_double(x.into(), places, rounding) as f32)
        }
        (Type::Decimal(given), Type::Decimal(result)) => round_decimals(inputs, *given, *result, places, rounding),
        _ if places >= 0 => inputs.array(0),
        (whole, _) => with_integer!(whole, T => {
            type Native = <T as ArrowPrimitiveType>::Native;
            let unit = 10i128.pow(places.unsigned_abs().min(30));
            inputs.map1(|number: Native| {
                let rounded = rounding.divide(number.into(), unit).unwrap_or_default() * unit;
                if inputs.semantics().is_ansi && Native::try_from(rounded).is_err() {
                    return fail!(ARITHMETIC_OVERFLOW, "{number} rounds to {rounded}, which overflows {}", whole.sql());
                }
                Ok(rounded as Native)
            })
        }),
    }
}

fn round_decimals(
    inputs: &Inputs,
    given: Decimal,
    result: Decimal,
    places: i32,
    rounding: Rounding,
) -> Result<ArrayRef> {
    let dropped = (i32::from(given.scale) - places).max(0).unsigned_abs();
    if dropped == 0 {
        return map_column::<Decimal128Type, Decimal128Type>(inputs, |digits| digits);
    }
    let divisor = 10i128.checked_pow(dropped);
    let unit = 10i128.checked_pow(places.min(0).unsigned_abs());
    let limit = limit_of(result.precision);
    inputs.map1(|digits: i128| {
        let units = match divisor {
            Some(divisor) => rounding.divide(digits, divisor),
            // Every number is less than half of so great a divisor, and only its sign counts.
            None => rounding.divide(digits.signum(), 10),
        };
        match units.and_then(|units| if units == 0 { Some(0) } else { units.checked_mul(unit?) }) {
            Some(rounded) if rounded.unsigned_abs() < limit => Ok(rounded),
            _ => fail!(WITH_SUGGESTION, "a number rounded to {places} places overflows {}", inputs.result_type().sql()),
        }
    })
}

/// Spark rounds the shortest decimal that names a double, so 1.005 goes up although the double lies just below it.
fn round_double(number: f64, places: i32, rounding: Rounding) -> f64 {
    if !number.is_finite() {
        return number;
    }
    if (0..=15).contains(&places) {
        let scale = 10u64.pow(places.unsigned_abs()) as f64;
        let size = number.abs();
        if size * scale < 1e12 {
            let below = (size * scale) as i64;
            // The half has so few digits that it is the shortest decimal of its own double.
            let half = (below as f64 + 0.5) / scale;
            let goes_up = size > half || (size == half && (rounding != Rounding::HalfEven || below % 2 == 1));
            // A decimal has no -0.
            return ((below + i64::from(goes_up)) as f64 / scale).copysign(number) + 0.0;
        }
    }
    round_as_decimal(number, places, rounding)
}

fn round_as_decimal(number: f64, places: i32, rounding: Rounding) -> f64 {
    let mode = if rounding == Rounding::HalfEven { RoundingMode::HalfEven } else { RoundingMode::HalfUp };
    let exactly = || {
        let decimal = BigDecimal::from_str(&format!("{number:e}")).ok()?;
        if decimal.fractional_digit_count() <= places.into() {
            return None;
        }
        let (digits, scale) = decimal.with_scale_round(places.into(), mode).into_bigint_and_exponent();
        format!("{digits}e{}", -scale).parse().ok()
    };
    exactly().unwrap_or(number) + 0.0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn doubles_beside_a_half_round_as_their_decimals_do() {
        let mut random = fastrand::Rng::with_seed(0);
        for _ in 0..20_000 {
            let (places, most) = (random.i32(0..=15), 10i64.pow(random.u32(1..=12)));
            let (digits, last) = (random.i64(-most..most), random.choice([0, 5]).unwrap());
            let exact: f64 = format!("{digits}{last}e-{}", places + 1).parse().unwrap();
            for number in [exact.next_down(), exact, exact.next_up()] {
                for rounding in [Rounding::HalfUp, Rounding::HalfEven] {
                    let expected = round_as_decimal(number, places, rounding);
                    assert_eq!(
                        round_double(number, places, rounding).to_bits(),
                        expected.to_bits(),
                        "{number:e} {places}"
                    );
                }
            }
        }
    }
}
