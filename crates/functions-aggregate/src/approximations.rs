//! Aggregates that keep a summary of a group in place of its values.

use datafusion_common::ScalarValue;
use unskew_functions::conditions::{UNEXPECTED_NULL, VALUE_OUT_OF_RANGE};
use unskew_functions::{Accepts, Call, Expr, Function, Spelling, param};
use unskew_plan::{Class, Condition, Field, Result, Type, UNSUPPORTED_FEATURE, fail};

use crate::building::{of_known, reduced};
use crate::conditions::FAILED_FUNCTION_CALL;
use crate::doubles::{from_doubles, to_double};
use crate::folds::cardinality::{GREATEST_PRECISION, LEAST_PRECISION, approximate_count};
use crate::folds::histogram::histogram;
use crate::folds::quantiles::approximate_percentile;
use crate::percentiles::fractions;

const DEFAULT_DEVIATION: f64 = 0.05;

pub fn functions() -> Vec<Function> {
    vec![
        Function::aggregate(
            "percentile_approx",
            "A value whose rank is within `1 / accuracy` of a fraction, or of each of an array of them.",
        )
        .aliases(["approx_percentile"])
        .takes([
            param("col", measurable()),
            param("percentage", Accepts::Any),
            param("accuracy", Accepts::Integral).or(10_000),
        ])
        .uses(approximate_percentile())
        .build(build_percentile),
        Function::aggregate("approx_count_distinct", "An estimate of the number of distinct values, by HyperLogLog++.")
            .takes([param("expr", Accepts::Any), param("relativeSD", Accepts::Any).optional()])
            .uses(approximate_count())
            .named(|call| {
                Spelling { arguments: call.arguments.get(..1).unwrap_or_default(), ..*call }.as_call(call.name)
            })
            .build(build_count),
        Function::aggregate("histogram_numeric", "The centres and heights of a number of bins that follow the values.")
            .takes([param("expr", measurable()), param("nb", Type::Int)])
            .uses(histogram())
            .build(build_histogram),
    ]
}

fn measurable() -> Accepts {
    let others = [Type::Date, Type::Timestamp, Type::TimestampNtz, Type::YEAR_MONTH, Type::DAY_TIME];
    Accepts::OneOf([Accepts::Numeric].into_iter().chain(others.map(Accepts::from)).collect())
}

/// A constant whole number, from `least` up to the greatest INT.
fn at_least(call: &Call, index: usize, least: i32) -> Result<i32> {
    let name = call.function.name;
    let parameter = call.function.parameters[index].name;
    let ScalarValue::Int64(Some(number)) = call.constant(index)?.cast_to(&arrow::datatypes::DataType::Int64)? else {
        return fail!(UNEXPECTED_NULL, "`{parameter}` of `{name}` cannot be NULL");
    };
    match i32::try_from(number) {
        Ok(number) if number >= least => Ok(number),
        _ => fail!(VALUE_OUT_OF_RANGE, "`{parameter}` of `{name}` must be from {least} to {}, not {number}", i32::MAX),
    }
}

fn build_percentile(call: &mut Call) -> Result<Expr> {
    let fractions = fractions(call)?;
    let error = 1.0 / f64::from(at_least(call, 2, 1)?);
    let shaped = |element| if fractions.data_type().is_nested() { Type::array(element, false) } else { element };
    let arguments = vec![to_double(call, call.argument(0))?, fractions.clone(), error.into()];
    let percentiles = reduced(call, approximate_percentile(), arguments, shaped(Type::Double))?;
    from_doubles(call, percentiles, shaped(call.type_of(0).clone()))
}

fn build_count(call: &mut Call) -> Result<Expr> {
    let precision = precision_for(deviation(call)?)?;
    let hash =
        call.once(call.argument(0), |value| call.call("xxhash64", [value.clone()])?.only_if(value.not_null_test()))?;
    let mut aggregate = of_known(call, approximate_count(), vec![hash, precision.into()])?;
    aggregate.is_distinct = false;
    call.finish(aggregate, Type::BigInt, false)
}

fn deviation(call: &Call) -> Result<f64> {
    let Some(given) = call.arguments.get(1) else { return Ok(DEFAULT_DEVIATION) };
    if given.is_constant()
        && matches!(given.data_type(), Type::Double | Type::Decimal(_))
        && let ScalarValue::Float64(Some(deviation)) = call.cast(given.clone(), &Type::Double)?.evaluate()?
    {
        return Ok(deviation);
    }
    fail!(Condition::unnamed(Class::Analysis), "the deviation of `approx_count_distinct` is a constant such as 0.05")
}

/// How many bits must choose a register for the estimate to have this relative standard deviation.
fn precision_for(deviation: f64) -> Result<i32> {
    match (2.0 * (1.106 / deviation).ln() / std::f64::consts::LN_2).ceil() as i32 {
        ..LEAST_PRECISION => fail!(FAILED_FUNCTION_CALL, "the deviation of `approx_count_distinct` is at most 0.39"),
        precision @ LEAST_PRECISION..=GREATEST_PRECISION => Ok(precision),
        _ => fail!(UNSUPPORTED_FEATURE, "a deviation of {deviation} takes too much memory; use count(DISTINCT ...)"),
    }
}

fn build_histogram(call: &mut Call) -> Result<Expr> {
    let bins = |centre| {
        Type::array(Type::structure([Field::new("x", centre, true), Field::new("y", Type::Double, true)]), true)
    };
    let arguments = vec![to_double(call, call.argument(0))?, at_least(call, 1, 2)?.into()];
    let in_doubles = reduced(call, histogram(), arguments, bins(Type::Double))?;
    from_doubles(call, in_doubles, bins(call.type_of(0).clone()))
}
