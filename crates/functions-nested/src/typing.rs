//! The parts of an array's or a map's type, and the conversions that several functions share.

use itertools::Itertools;
use unskew_functions::coercion::widest;
use unskew_functions::{Call, Expr};
use unskew_plan::{Condition, Error, Result, Semantics, Type, fail};

use crate::conditions::{ARRAY_FUNCTION_DIFF_TYPES, INVALID_MAP_KEY_TYPE, NULL_TYPE};

/// A type, and whether its values may be NULL.
pub type Part = (Type, bool);

/// One of the rules of [`unskew_functions::coercion`].
pub type Rule = fn(&Type, &Type, &Semantics) -> Option<Type>;

pub fn element_of(call: &Call, index: usize) -> Result<Part> {
    match call.type_of(index) {
        Type::Array { element, contains_null } => Ok((Type::clone(element), *contains_null)),
        _ => Err(call.wrong_type(index, &"ARRAY")),
    }
}

pub fn entry_of(call: &Call, index: usize) -> Result<[Part; 2]> {
    match call.type_of(index) {
        Type::Map { key, value, value_contains_null } => {
            Ok([(Type::clone(key), false), (Type::clone(value), *value_contains_null)])
        }
        _ => Err(call.wrong_type(index, &"MAP")),
    }
}

pub fn map_type(key: Type, (value, value_contains_null): Part) -> Result<Type> {
    if key.contains(&|part| matches!(part, Type::Map { .. } | Type::Variant)) {
        return fail!(INVALID_MAP_KEY_TYPE, "a map's key cannot hold a map or a variant, as {} does", key.sql());
    }
    Ok(Type::map(key, value, value_contains_null))
}

/// These functions widen their arguments by the rules for ANSI mode off, whatever the setting.
pub fn common_type(call: &Call, rule: Rule, a: &Type, b: &Type) -> Option<Type> {
    rule(a, b, &Semantics { is_ansi: false, ..Semantics::clone(&call.semantics) })
}

pub fn cast_argument(call: &mut Call, index: usize, to: &Type) -> Result<()> {
    call.arguments[index] = call.cast(call.argument(index), to)?;
    Ok(())
}

/// Gives the elements of the first argument and another argument one type, and returns it.
pub fn unify_with_element(call: &mut Call, index: usize, rule: Rule) -> Result<Type> {
    let (element, contains_null) = element_of(call, 0)?;
    let Some(common) = common_type(call, rule, &element, call.type_of(index)) else {
        return Err(mismatch(call, ARRAY_FUNCTION_DIFF_TYPES, index));
    };
    cast_argument(call, 0, &Type::array(common.clone(), contains_null))?;
    cast_argument(call, index, &common)?;
    Ok(common)
}

/// Gives the keys of the first argument and the second argument one type.
pub fn unify_with_key(call: &mut Call, rule: Rule, condition: Condition) -> Result<()> {
    let [(key, _), value] = entry_of(call, 0)?;
    let Some(common) = common_type(call, rule, &key, call.type_of(1)) else {
        return Err(mismatch(call, condition, 1));
    };
    call.check_orderable(&common)?;
    cast_argument(call, 0, &map_type(common.clone(), value)?)?;
    cast_argument(call, 1, &common)
}

/// Casts values to their widest type, and returns that.
pub fn widen<'a>(call: &Call, values: impl Iterator<Item = &'a mut Expr>, condition: Condition) -> Result<Part> {
    let values: Vec<_> = values.collect();
    let Some(common) = widest(values.iter().map(|value| value.data_type()), &call.semantics) else {
        let types = values.iter().map(|value| value.data_type().sql()).dedup().take(10).join(", ");
        return fail!(condition, "`{}` finds no common type for {types}", call.function.name);
    };
    let mut nullable = false;
    for value in values {
        *value = call.cast(value.clone(), &common)?;
        nullable |= value.nullable();
    }
    Ok((common, nullable))
}

/// The first argument and another do not suit each other.
pub fn mismatch(call: &Call, condition: Condition, index: usize) -> Error {
    let name = call.function.name;
    condition.error(format!("`{name}` cannot take {} with {}", call.type_of(0).sql(), call.type_of(index).sql()))
}

pub fn refuse_untyped_null(call: &Call) -> Result<()> {
    if call.arguments.iter().any(|argument| *argument.data_type() == Type::Null) {
        return fail!(NULL_TYPE, "`{}` cannot take a NULL without a type; cast it", call.function.name);
    }
    Ok(())
}

/// Converts an index, which may be any whole number up to an `int`.
pub fn convert_index(call: &mut Call, index: usize) -> Result<()> {
    if !matches!(call.type_of(index), Type::TinyInt | Type::SmallInt | Type::Int) {
        return Err(call.wrong_type(index, &"INT"));
    }
    cast_argument(call, index, &Type::Int)
}

pub fn is_any_nullable(call: &Call) -> bool {
    call.arguments.iter().any(Expr::nullable)
}
