//! Functions whose value depends on a row's place. Each is a pure function of a seed and the row's id, so a task that
//! runs again draws the same.

use arrow::datatypes::{Int32Type, Int64Type};
use unskew_functions::coercion::wider_without_strings;
use unskew_functions::conditions::VALUE_OUT_OF_RANGE;
use unskew_functions::{Accepts, Call, Expr, Function, Nulls, check_length, param};
use unskew_plan::{CastMode, Result, Type, fail};

use crate::columns::map_column;
use crate::conditions::SEED_EXPRESSION_IS_UNFOLDABLE;
use crate::generators::{Normals, Poisson, Uuids, Xorshift, draw};
use crate::xorshift::{Fractions, PLACE_BITS};

pub fn functions() -> Vec<Function> {
    vec![
        seeded("rand", Type::Double, "A random number from 0 up to 1.")
            .aliases(["random"])
            .kernel(|inputs| {
                let mut fractions = Fractions::default();
                inputs.map2(|seed, row| fractions.at(seed, row))
            })
            .named(|call| call.as_call("rand")),
        seeded("randn", Type::Double, "A random number from the standard normal distribution.")
            .kernel(|inputs| draw(inputs, Normals::new, Normals::next)),
        seeded("uuid", Type::String, "A random UUID of version 4.")
            .kernel(|inputs| draw(inputs, Uuids::new, Uuids::next))
            .named(|_| "uuid()".to_owned()),
        Function::scalar("randstr", "A random string of digits and letters.")
            .takes([
                param("length", [Type::Int, Type::SmallInt]).constant(),
                param("seed", [Type::Int, Type::BigInt]).exactly().constant().optional(),
            ])
            .nulls(Nulls::Never)
            .build(build_text)
            .kernel(|inputs| {
                let length = inputs.values::<i32>(2)?.get(0).unwrap_or_default() as usize;
                check_length(length)?;
                draw(inputs, Xorshift::of_task, |bits| bits.text(length))
            }),
        Function::scalar("uniform", "A random number from the first bound up to the second.")
            .takes([
                param("min", Accepts::Numeric).exactly().constant(),
                param("max", Accepts::Numeric).exactly().constant(),
                param("seed", [Type::Int, Type::BigInt]).exactly().constant().optional(),
            ])
            .build(build_uniform),
        Function::scalar("poisson", "How often a row is drawn in a sample with replacement.")
            .hidden()
            .takes([param("mean", Type::Double), param("seed", Type::BigInt)])
            .kernel(|inputs| {
                let mean = inputs.values::<f64>(2)?.get(0).unwrap_or_default();
                draw(inputs, Poisson::new, |counts| counts.next(mean))
            })
            .build(|call| {
                call.arguments = vec![call.argument(1), Expr::row_id(), call.argument(0)];
                call.run(Type::Int)
            }),
        Function::scalar(
            "monotonically_increasing_id",
            "A bigint that grows from row to row, with gaps between tasks.",
        )
        .build(|_| Ok(Expr::row_id())),
        Function::scalar("spark_partition_id", "The number of the task that computes the row.")
            .kernel(|inputs| map_column::<Int64Type, Int32Type>(inputs, |row| (row >> PLACE_BITS) as i32))
            .build(|call| {
                call.arguments.push(Expr::row_id());
                call.run(Type::Int)
            })
            .named(|call| call.as_call("SPARK_PARTITION_ID")),
    ]
}

fn seeded(name: &'static str, result: Type, summary: &'static str) -> Function {
    Function::scalar(name, summary)
        .takes([param("seed", [Type::Int, Type::BigInt]).exactly().optional()])
        .nulls(Nulls::Never)
        .build(move |call| {
            call.arguments = vec![seed(call)?.into(), Expr::row_id()];
            call.run(result.clone())
        })
}

fn seed(call: &Call) -> Result<i64> {
    let Some(seed) = call.arguments.first() else { return Ok(fastrand::i64(..)) };
    if !seed.is_constant() {
        return fail!(SEED_EXPRESSION_IS_UNFOLDABLE, "the seed of `{}` must be a constant", call.function.name);
    }
    Ok(call.cast(seed.clone(), &Type::BigInt)?.evaluate()?.try_into().unwrap_or(0))
}

fn build_uniform(call: &mut Call) -> Result<Expr> {
    let (least, most) = (call.type_of(0), call.type_of(1));
    let result = match (least, most) {
        (Type::Float, other) | (other, Type::Float) if *other != Type::Double => Type::Float,
        (Type::Decimal(_), whole) if whole.is_integral() => least.clone(),
        (whole, Type::Decimal(_)) if whole.is_integral() => most.clone(),
        (Type::Decimal(a), Type::Decimal(b)) => Type::Decimal(if a.holds(*b) { *a } else { *b }),
        _ => wider_without_strings(least, most, &call.semantics).unwrap_or(Type::Double),
    };
    let least = call.cast(call.argument(0), &Type::Double)?;
    let most = call.cast(call.argument(1), &Type::Double)?;
    let fraction = call.call("rand", call.arguments.get(2).cloned())?;
    let width = call.call("-", [most, least.clone()])?;
    let drawn = call.call("+", [least, call.call("*", [width, fraction])?])?;
    call.cast_in(CastMode::Legacy, drawn, &result)
}

fn build_text(call: &mut Call) -> Result<Expr> {
    let length = call.cast(call.argument(0), &Type::Int)?;
    if !i32::try_from(length.evaluate()?).is_ok_and(|length| length >= 0) {
        return fail!(VALUE_OUT_OF_RANGE, "the length for `randstr` must be 0 or more");
    }
    call.arguments.remove(0);
    call.arguments = vec![seed(call)?.into(), Expr::row_id(), length];
    call.run(Type::String)
}
