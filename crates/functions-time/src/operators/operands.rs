//! Checks and converts an operator's operands.

use unskew_functions::conditions::{BINARY_OP_DIFF_TYPES, BINARY_OP_WRONG_TYPE, UNEXPECTED_INPUT_TYPE};
use unskew_functions::{Accepts, Builder, Expr, Kernel, coercion};
use unskew_plan::{Error, Result, Type};

pub type Operator = fn(&Builder, Expr, Expr) -> Result<Expr>;

pub fn is_interval(data_type: &Type) -> bool {
    data_type.is_ansi_interval() || *data_type == Type::CalendarInterval
}

/// A kernel's call, which is NULL where an operand is.
pub fn apply<const N: usize>(builder: &Builder, kernel: Kernel, operands: [Expr; N], result: Type) -> Result<Expr> {
    let nullable = operands.iter().any(Expr::nullable);
    builder.kernel(kernel, operands.into(), result, nullable)
}

/// Converts an operand as a function's parameter would.
pub fn converted(builder: &Builder, operand: Expr, accepts: impl Into<Accepts>) -> Result<Expr> {
    let accepts = accepts.into();
    match accepts.conversion(operand.data_type(), &builder.semantics) {
        Some(to) => builder.cast(operand, &to),
        None => Err(wrong_operand(&operand, &accepts.to_string())),
    }
}

pub fn wrong_operand(operand: &Expr, wanted: &str) -> Error {
    let message = format!("the operand must be {wanted}, not {}", operand.data_type().sql());
    UNEXPECTED_INPUT_TYPE.error(message)
}

/// The error for operands that an operator has no rule for.
pub fn mismatch(builder: &Builder, left: &Expr, symbol: &str, right: &Expr) -> Error {
    let (left, right) = (left.data_type(), right.data_type());
    let become_alike = match (left, right) {
        (Type::String, other) | (other, Type::String) => builder.semantics.is_ansi && other.is_datetime(),
        _ => !left.is_ansi_interval() && coercion::tightest(left, right, &builder.semantics).is_some(),
    };
    let condition = if become_alike || left == right { BINARY_OP_WRONG_TYPE } else { BINARY_OP_DIFF_TYPES };
    condition.error(format!("{} {symbol} {} has no meaning", left.sql(), right.sql()))
}
