//! The arithmetic operators: which types their operands take, and which their results have.

mod decimals;
mod kernels;
mod names;
mod operands;
mod operation;
mod sign;

use unskew_functions::{Accepts, Call, Expr, Function, Nulls, param};
use unskew_plan::{CastMode, Decimal, Result, Type};

use self::kernels::{attempt, compute};
use self::operands::{decimal_operands, is_temporal};
use self::operation::Operation::{self, *};

pub use self::operands::{common_type, convert_operands, promote_strings, wrong_operands};

pub fn functions() -> Vec<Function> {
    let mut functions = vec![
        operator("+", Add, "The sum.").commutative().kernel(|inputs| compute(Add, inputs)),
        operator("-", Subtract, "The difference, or the negation of a single operand.")
            .takes([param("expr1", Accepts::Any), param("expr2", Accepts::Any).optional()])
            .kernel(|inputs| compute(Subtract, inputs))
            .build(|call| match call.arguments.len() {
                1 => call.call("negative", [call.argument(0)]),
                _ => build(call, Subtract, false),
            }),
        operator("*", Multiply, "The product.").commutative().kernel(|inputs| compute(Multiply, inputs)),
        operator("/", Divide, "The quotient, as a double or a decimal.").kernel(|inputs| compute(Divide, inputs)),
        operator("div", Div, "The whole part of the quotient.").kernel(|inputs| compute(Div, inputs)),
        operator("%", Remainder, "The remainder, with the dividend's sign.")
            .aliases(["mod"])
            .kernel(|inputs| compute(Remainder, inputs))
            .named(|call| if call.name == "%" { call.as_operator("%") } else { call.as_call("mod") }),
        operator("pmod", Pmod, "The remainder, which is not negative if the divisor is positive.")
            .kernel(|inputs| compute(Pmod, inputs))
            .named(|call| call.as_call("pmod")),
        tried("try_add", Add, "The sum, or NULL on overflow.").kernel(|inputs| attempt(Add, inputs)),
        tried("try_subtract", Subtract, "The difference, or NULL on overflow.")
            .kernel(|inputs| attempt(Subtract, inputs)),
        tried("try_multiply", Multiply, "The product, or NULL on overflow.").kernel(|inputs| attempt(Multiply, inputs)),
        tried("try_divide", Divide, "The quotient, or NULL on overflow or division by zero.")
            .kernel(|inputs| attempt(Divide, inputs)),
        tried("try_mod", Remainder, "The remainder, or NULL on division by zero.")
            .kernel(|inputs| attempt(Remainder, inputs)),
    ];
    functions.extend(sign::functions());
    functions
}

/// A function of two operands, which converts them itself.
pub fn binary(name: &'static str, summary: &'static str) -> Function {
    Function::scalar(name, summary).takes([param("expr1", Accepts::Any), param("expr2", Accepts::Any)])
}

fn operator(name: &'static str, operation: Operation, summary: &'static str) -> Function {
    binary(name, summary)
        .nulls(if operation.divides() { Nulls::Always } else { Nulls::Propagated })
        .build(move |call| build(call, operation, false))
        .named(names::of_operator)
}

fn tried(name: &'static str, operation: Operation, summary: &'static str) -> Function {
    binary(name, summary).nulls(Nulls::Always).build(move |call| build(call, operation, true))
}

fn build(call: &mut Call, operation: Operation, is_tried: bool) -> Result<Expr> {
    if call.arguments.iter().any(|operand| is_temporal(operand.data_type()))
        && let Some(function) = operation.on_times(is_tried)
    {
        return call.call(&function, call.arguments.clone());
    }
    let mode = if is_tried { CastMode::Try } else { call.semantics.cast_mode() };
    promote_strings(call, mode)?;
    if let Some(operands) = decimal_operands(call) {
        return build_decimal(call, operation, operands);
    }
    let (left, right) = (call.type_of(0), call.type_of(1));
    let is_number = |operand: &Type| operand.is_numeric() || *operand == Type::Null;
    let is_whole = |operand: &Type| operand.is_integral() || *operand == Type::Null;
    let has_decimal = [left, right].iter().any(|operand| matches!(operand, Type::Decimal(_)));
    let common = match operation {
        Divide if is_number(left) && is_number(right) => Type::Double,
        Div if is_whole(left) && is_whole(right) => Type::BigInt,
        _ if has_decimal && is_number(left) && is_number(right) => Type::Double,
        _ => common_type(call, Type::Double)?,
    };
    if !common.is_numeric() || (operation == Div && common.is_floating()) {
        return Err(wrong_operands(call, &common));
    }
    convert_operands(call, &common)?;
    call.run(common)
}

fn build_decimal(call: &mut Call, operation: Operation, operands: [Decimal; 2]) -> Result<Expr> {
    for (index, decimal) in operands.into_iter().enumerate() {
        let nullable = call.arguments[index].nullable();
        call.arguments[index] = call.cast(call.argument(index), &Type::Decimal(decimal))?.with_nullable(nullable);
    }
    if operation == Div {
        return call.run(Type::BigInt);
    }
    let result = call.run(Type::Decimal(decimals::result_type(operation, operands, &call.semantics)))?;
    Ok(result.with_nullable(result.nullable() || !call.semantics.is_ansi))
}
