//! Aggregates that give one row's value: the least, the greatest, the first, the last or the most frequent.

use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::{Float64Type, Int64Type};
use datafusion_functions_aggregate::bool_and_or::{bool_and_udaf, bool_or_udaf};
use datafusion_functions_aggregate::min_max::{max_udaf, min_udaf};
use unskew_functions::conditions::WITHIN_GROUP_MISSING;
use unskew_functions::{Accepts, Call, Expr, Function, Kernel, Spelling, param};
use unskew_plan::{CastMode, Result, Type, fail};

use crate::building::{check_whole_partition, flag, reduced};
use crate::conditions::{DISTINCT_UNSUPPORTED, WRONG_NUM_ORDERINGS};
use crate::folds::choice::Choice;
use crate::folds::tally::Tallied;
use crate::folds::top::top_rows;
use unskew_functions::conditions::VALUE_OUT_OF_RANGE;

/// Doubles as bigints in the same order, with NaN the greatest. DataFusion's comparison within groups goes wrong on NaN.
const TO_ORDINAL: Kernel = Kernel {
    name: "to_ordinal",
    run: |inputs| {
        let ordinal = |number: f64| flipped(number.to_bits().cast_signed());
        Ok(Arc::new(inputs.array(0)?.as_primitive::<Float64Type>().unary::<_, Int64Type>(ordinal)))
    },
};

const FROM_ORDINAL: Kernel = Kernel {
    name: "from_ordinal",
    run: |inputs| inputs.map1(|ordinal: i64| f64::from_bits(flipped(ordinal).cast_unsigned())),
};

/// Inverts all but the sign of a negative number.
fn flipped(bits: i64) -> i64 {
    bits ^ ((bits >> 63).cast_unsigned() >> 1).cast_signed()
}

pub fn functions() -> Vec<Function> {
    vec![
        extreme("min", Choice::Least, "The least value.").uses(min_udaf()).uses_kernels([TO_ORDINAL, FROM_ORDINAL]),
        extreme("max", Choice::Greatest, "The greatest value.").uses(max_udaf()),
        by_key(
            "min_by",
            Choice::Least,
            "The value in the row with the least key, or an array of those of the `k` least.",
        ),
        by_key(
            "max_by",
            Choice::Greatest,
            "The value in the row with the greatest key, or an array of those of the `k` greatest.",
        ),
        by_place("first", [Choice::First, Choice::FirstKnown], "The first value.").aliases(["first_value"]),
        by_place("last", [Choice::Last, Choice::LastKnown], "The last value.").aliases(["last_value"]),
        by_place("any_value", [Choice::First, Choice::FirstKnown], "One of the values."),
        Function::aggregate("mode", "The most frequent value. Of several, the first in the order.")
            .takes([
                param("col", Accepts::Any).optional(),
                param("deterministic", Type::Boolean).exactly().constant().optional(),
            ])
            .with_order()
            .uses(Tallied::LeastMode.aggregator())
            .uses(Tallied::GreatestMode.aggregator())
            .named(name_mode)
            .build(build_mode),
    ]
}

fn extreme(name: &'static str, choice: Choice, summary: &'static str) -> Function {
    Function::aggregate(name, summary).takes([param("expr", Accepts::Any)]).build(move |call| {
        // The least of the distinct values is the least of all.
        call.modifiers.is_distinct = false;
        let value = call.argument(0);
        let data_type = call.type_of(0).clone();
        call.check_orderable(&data_type)?;
        let is_least = choice == Choice::Least;
        let of_primitives = if is_least { min_udaf() } else { max_udaf() };
        match &data_type {
            Type::Boolean => {
                reduced(call, if is_least { bool_and_udaf() } else { bool_or_udaf() }, vec![value], data_type)
            }
            Type::Float | Type::Double => {
                let ordinals = call.kernel(TO_ORDINAL, vec![call.cast(value, &Type::Double)?], Type::BigInt, true)?;
                let best = reduced(call, of_primitives, vec![ordinals], Type::BigInt)?;
                call.cast_in(CastMode::Legacy, call.kernel(FROM_ORDINAL, vec![best], Type::Double, true)?, &data_type)
            }
            // DataFusion passes over the NULLs within a struct or an array, which in Spark are least.
            Type::Null | Type::YearMonth(_) | Type::Array { .. } | Type::Struct(_) => {
                at_key(call, choice, value.clone(), value)
            }
            _ => reduced(call, of_primitives, vec![value], data_type),
        }
    })
}

fn by_key(name: &'static str, choice: Choice, summary: &'static str) -> Function {
    Function::aggregate(name, summary)
        .takes([param("x", Accepts::Any), param("y", Accepts::Any), param("k", Type::Int).constant().optional()])
        .uses(choice.aggregator())
        .uses(top_rows(choice))
        .build(move |call| {
            call.check_orderable(call.type_of(1))?;
            if call.arguments.len() > 2 {
                return at_best_keys(call, choice);
            }
            at_key(call, choice, call.argument(1), call.argument(0))
        })
}

fn at_best_keys(call: &Call, choice: Choice) -> Result<Expr> {
    const MOST: i32 = 100_000;
    let Ok(count @ 1..=MOST) = i32::try_from(call.constant(2)?) else {
        return fail!(VALUE_OUT_OF_RANGE, "`k` of `{}` must be from 1 to {MOST}", call.function.name);
    };
    let arguments = vec![call.key(call.argument(1))?, call.argument(0), count.into()];
    reduced(call, top_rows(choice), arguments, Type::array(call.type_of(0).clone(), true))
}

fn at_key(call: &Call, choice: Choice, key: Expr, value: Expr) -> Result<Expr> {
    let result = value.data_type().clone();
    reduced(call, choice.aggregator(), vec![call.key(key)?, value], result)
}

fn by_place(name: &'static str, [of_all, of_known]: [Choice; 2], summary: &'static str) -> Function {
    Function::aggregate(name, summary)
        .takes([param("expr", Accepts::Any), param("isIgnoreNull", Type::Boolean).exactly().constant().optional()])
        .with_null_treatment()
        .uses(of_all.aggregator())
        .uses(of_known.aggregator())
        .named(|call| {
            let name =
                if call.ignores_nulls == Some(true) { call.name.replace("t_value", "t") } else { call.name.to_owned() };
            Spelling { arguments: &call.arguments[..call.arguments.len().min(1)], ..*call }.as_call(&name)
        })
        .build(move |call| {
            let value = call.argument(0);
            let data_type = call.type_of(0).clone();
            if call.modifiers.ignores_nulls.unwrap_or(flag(call, 1)?) {
                return reduced(call, of_known.aggregator(), vec![value], data_type);
            }
            if call.modifiers.window.is_none() || call.modifiers.filter.is_none() {
                return reduced(call, of_all.aggregator(), vec![value], data_type);
            }
            // Within a struct, a NULL can be told from a row that the filter rejects.
            let boxed = call.call("struct", [value])?;
            let boxed_type = boxed.data_type().clone();
            call.member(reduced(call, of_known.aggregator(), vec![boxed], boxed_type)?, 0)
        })
}

/// Spark names the opposite direction.
fn name_mode(call: &Spelling) -> String {
    let ordered = |value: &str, is_descending| {
        format!("mode() WITHIN GROUP (ORDER BY {value}{})", if is_descending { "" } else { " DESC" })
    };
    match (call.arguments, call.within_group) {
        (_, [key]) => ordered(&key.value, key.is_descending),
        ([value, is_deterministic], _) if is_deterministic == "true" => ordered(value, false),
        ([value, _], _) => format!("mode({value})"),
        _ => call.as_call("mode"),
    }
}

fn build_mode(call: &mut Call) -> Result<Expr> {
    let (value, is_descending) = match (&call.arguments[..], &call.modifiers.within_group[..]) {
        ([value, ..], []) => (value.clone(), false),
        ([], []) => return fail!(WITHIN_GROUP_MISSING, "`mode` needs an argument or WITHIN GROUP"),
        _ if call.modifiers.is_distinct => {
            return fail!(DISTINCT_UNSUPPORTED, "`mode` cannot take DISTINCT with WITHIN GROUP");
        }
        ([], [key]) => (key.value.clone(), key.is_descending),
        _ => return fail!(WRONG_NUM_ORDERINGS, "`mode` takes either an argument or one key in WITHIN GROUP"),
    };
    if !call.modifiers.within_group.is_empty() {
        check_whole_partition(call)?;
    }
    let data_type = value.data_type().clone();
    let mode = if is_descending { Tallied::GreatestMode } else { Tallied::LeastMode };
    reduced(call, mode.aggregator(), vec![call.key(value)?], data_type)
}
