//! What `+`, `-`, `*`, `/` and their like do where an operand is a date, a timestamp or an interval.
//!
//! The operators themselves belong to the functions on numbers, which hand such operands on as they were written.

mod addition;
mod attempt;
mod operands;
mod scaling;
mod shifts;
mod sums;

use unskew_functions::{Accepts, Call, Expr, Function, Kernel, param};
use unskew_plan::{Result, Type};

use self::operands::{Operator, apply, is_interval, wrong_operand};

pub fn functions() -> Vec<Function> {
    let binary = |name, operator: Operator| {
        hidden(name, 2).build(move |call| operator(call, call.argument(0), call.argument(1)))
    };
    let attempted = |name, operator: Operator| hidden(name, 2).build(move |call| attempt::or_null(call, operator));
    vec![
        binary("time_add", addition::add).uses_kernels(shifts::KERNELS),
        binary("time_subtract", addition::subtract).uses_kernels(sums::KERNELS),
        binary("time_multiply", scaling::multiply).uses_kernels(scaling::KERNELS),
        binary("time_divide", scaling::divide),
        binary("time_div", scaling::quotient),
        attempted("try_time_add", addition::add).uses_kernels([attempt::OR_NULL]),
        attempted("try_time_subtract", addition::subtract),
        attempted("try_time_multiply", scaling::multiply),
        attempted("try_time_divide", scaling::divide),
        hidden("time_negative", 1).build(|call| of_interval(call, sums::NEGATE, is_interval, None)),
        hidden("time_abs", 1).build(|call| of_interval(call, sums::ABS, Type::is_ansi_interval, None)),
        hidden("time_signum", 1)
            .build(|call| of_interval(call, sums::SIGNUM, Type::is_ansi_interval, Some(Type::Double))),
    ]
}

fn hidden(name: &'static str, operands: usize) -> Function {
    Function::scalar(name, "Arithmetic on dates, timestamps and intervals.")
        .takes(vec![param("operand", Accepts::Any); operands])
        .hidden()
}

/// Without a result's type, it is the operand's.
fn of_interval(call: &Call, kernel: Kernel, takes: fn(&Type) -> bool, result: Option<Type>) -> Result<Expr> {
    let operand = call.argument(0);
    if !takes(operand.data_type()) {
        return Err(wrong_operand(&operand, "a number or an interval"));
    }
    let result = result.unwrap_or_else(|| operand.data_type().clone());
    apply(call, kernel, [operand], result)
}
