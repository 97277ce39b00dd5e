//! Exact percentiles and the median.

use arrow::array::AsArray;
use arrow::datatypes::Float64Type;
use datafusion_common::ScalarValue;
use unskew_functions::conditions::{UNEXPECTED_NULL, VALUE_OUT_OF_RANGE, WITHIN_GROUP_MISSING};
use unskew_functions::{Accepts, Call, Expr, Function, SpeltKey, param};
use unskew_plan::{Result, Type, fail};

use crate::building::{check_whole_partition, reduced};
use crate::conditions::{DISTINCT_UNSUPPORTED, WRONG_NUM_ORDERINGS};
use crate::doubles::{FROM_DOUBLES, TO_DOUBLE, from_doubles, to_double};
use crate::folds::percentile::Method;
use crate::sums::number_or_interval;

pub fn functions() -> Vec<Function> {
    vec![
        Function::aggregate("percentile", "The exact percentile at a fraction, or at each of an array of them.")
            .takes([
                param("col", Accepts::Any),
                param("percentage", Accepts::Any),
                param("frequency", Accepts::Integral).or(1),
            ])
            .uses_kernels([TO_DOUBLE, FROM_DOUBLES])
            .build(|call| build(call, Method::Continuous, false)),
        Function::aggregate("median", "The middle value, or the mean of the middle two.")
            .takes([param("col", Accepts::Any)])
            .build(|call| {
                check_whole_partition(call)?;
                call.arguments.push(0.5.into());
                build(call, Method::Continuous, false)
            }),
        ordered("percentile_cont", Method::Continuous, "The percentile of the key in WITHIN GROUP, interpolated."),
        ordered(
            "percentile_disc",
            Method::Discrete,
            "The first value of the key in WITHIN GROUP that reaches the fraction.",
        ),
    ]
}

fn ordered(name: &'static str, method: Method, summary: &'static str) -> Function {
    Function::aggregate(name, summary)
        .takes([param("percentage", Accepts::Any)])
        .with_order()
        .named(|call| {
            let key = |key: &SpeltKey| key.value.clone() + if key.is_descending { " DESC" } else { "" };
            let keys: String = call.within_group.iter().map(key).collect();
            format!("{}({}) WITHIN GROUP (ORDER BY {keys})", call.name, call.arguments.concat())
        })
        .uses(method.aggregator())
        .build(move |call| {
            let key = match &call.modifiers.within_group[..] {
                _ if call.modifiers.is_distinct => return fail!(DISTINCT_UNSUPPORTED, "`{name}` cannot take DISTINCT"),
                [] => return fail!(WITHIN_GROUP_MISSING, "`{name}` needs WITHIN GROUP (ORDER BY ...)"),
                [key] => key.clone(),
                _ => return fail!(WRONG_NUM_ORDERINGS, "`{name}` takes one key in WITHIN GROUP"),
            };
            check_whole_partition(call)?;
            call.arguments.insert(0, key.value);
            build(call, method, key.is_descending)
        })
}

/// The arguments are the value, the fractions and perhaps the frequency.
fn build(call: &mut Call, method: Method, is_descending: bool) -> Result<Expr> {
    call.convert(0, number_or_interval())?;
    let fractions = fractions(call)?;
    let shaped = |element| if fractions.data_type().is_nested() { Type::array(element, false) } else { element };
    let result = match call.type_of(0) {
        Type::YearMonth(_) => Type::YEAR_MONTH,
        Type::DayTime(_) => Type::DAY_TIME,
        _ => Type::Double,
    };
    let mut arguments = vec![to_double(call, call.argument(0))?, fractions.clone(), is_descending.into()];
    if let Some(frequency) = call.arguments.get(2) {
        let frequency = call.cast(frequency.clone(), &Type::BigInt)?;
        if !frequency.is_constant() || frequency.evaluate()? != 1i64.into() {
            arguments.push(frequency);
        }
    }
    let percentiles = reduced(call, method.aggregator(), arguments, shaped(Type::Double))?;
    from_doubles(call, percentiles, shaped(result))
}

/// The second argument as a literal double, or array of doubles.
pub fn fractions(call: &mut Call) -> Result<Expr> {
    match call.type_of(1) {
        Type::Array { element, .. } if element.is_numeric() || matches!(**element, Type::Null | Type::String) => {
            call.arguments[1] = call.cast(call.argument(1), &Type::array(Type::Double, true))?;
        }
        _ => call.convert(1, Type::Double)?,
    }
    let constant = call.constant(1)?;
    if constant.is_null() {
        return fail!(UNEXPECTED_NULL, "a percentile's fraction cannot be NULL");
    }
    let fractions = if let ScalarValue::List(list) = &constant { list.value(0) } else { constant.to_array()? };
    for fraction in fractions.as_primitive::<Float64Type>() {
        let Some(fraction) = fraction else { return fail!(UNEXPECTED_NULL, "a percentile's fraction cannot be NULL") };
        if !(0.0..=1.0).contains(&fraction) {
            return fail!(VALUE_OUT_OF_RANGE, "a percentile's fraction must be from 0 to 1, not {fraction}");
        }
    }
    Ok(Expr::scalar(constant, call.type_of(1).clone()))
}
