//! The types that an operator's operands are converted to.

use unskew_functions::coercion::{tightest, wider};
use unskew_functions::conditions::{BINARY_OP_DIFF_TYPES, BINARY_OP_WRONG_TYPE};
use unskew_functions::{Call, Expr};
use unskew_plan::{CastMode, Decimal, Error, Result, Semantics, Type, fail};

/// The operands as decimals, if one is a decimal and the other is exact too.
pub fn decimal_operands(call: &Call) -> Option<[Decimal; 2]> {
    let decimal = call.arguments.iter().find_map(|operand| match operand.data_type() {
        Type::Decimal(decimal) => Some(*decimal),
        _ => None,
    })?;
    let as_decimal = |operand: &Expr| match operand.data_type() {
        Type::Null => Some(decimal),
        Type::SmallInt | Type::Int | Type::BigInt if let Some(digits) = operand.literal_digits() => Some(digits),
        other if other.is_floating() => None,
        other => Decimal::holding(other),
    };
    Some([as_decimal(&call.arguments[0])?, as_decimal(&call.arguments[1])?])
}

/// In ANSI mode a string takes a type that suits the other operand. Otherwise it is a double.
pub fn promote_strings(call: &mut Call, mode: CastMode) -> Result<()> {
    let (left, right) = (call.type_of(0), call.type_of(1));
    if !left.is_string() && !right.is_string() {
        return Ok(());
    }
    let is_ansi = call.semantics.is_ansi;
    let Some(promoted) = (if is_ansi { wider(left, right, &call.semantics) } else { Some(Type::Double) }) else {
        return Ok(());
    };
    for index in 0..2 {
        if is_ansi || call.type_of(index).is_string() {
            call.arguments[index] = call.cast_in(mode, call.argument(index), &promoted)?;
        }
    }
    Ok(())
}

/// The type that both operands convert to. `of_nulls` is that of two bare NULLs.
pub fn common_type(call: &Call, of_nulls: Type) -> Result<Type> {
    let (left, right) = (call.type_of(0), call.type_of(1));
    match operand_type(left, right, &call.semantics) {
        Some(Type::Null) => Ok(of_nulls),
        Some(common) => Ok(common),
        None => {
            fail!(BINARY_OP_DIFF_TYPES, "`{}` cannot combine {} with {}", call.function.name, left.sql(), right.sql())
        }
    }
}

/// Operands are converted only to a type that an operator can take.
pub fn operand_type(left: &Type, right: &Type, semantics: &Semantics) -> Option<Type> {
    tightest(left, right, semantics).filter(|common| common.is_numeric() || left.is_same(right))
}

pub fn wrong_operands(call: &Call, common: &Type) -> Error {
    let name = call.function.name;
    let left = call.type_of(0);
    let right = call.type_of(1);
    let has_decimal = [left, right].iter().any(|operand| matches!(operand, Type::Decimal(_)));
    if left.is_same(right) || (has_decimal && *common == Type::Double) {
        return BINARY_OP_WRONG_TYPE.error(format!("`{name}` does not take operands of the type {}", common.sql()));
    }
    BINARY_OP_DIFF_TYPES.error(format!("`{name}` cannot combine {} with {}", left.sql(), right.sql()))
}

pub fn convert_operands(call: &mut Call, common: &Type) -> Result<()> {
    for index in 0..2 {
        call.arguments[index] = call.cast(call.argument(index), common)?;
    }
    Ok(())
}

pub fn is_temporal(data_type: &Type) -> bool {
    data_type.is_datetime() || data_type.is_ansi_interval() || *data_type == Type::CalendarInterval
}
