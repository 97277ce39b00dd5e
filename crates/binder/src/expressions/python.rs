//! Calls of Python functions that give one value: for a row, a group or a window.

use std::sync::Arc;

use itertools::Itertools;
use unskew_functions::conditions::*;
use unskew_functions::{Aggregate, Aggregator, Expr, Op};
use unskew_plan::python::{Callee, Function, Shape};
use unskew_plan::{self as plan, Call, ExprKind, Result, UNSUPPORTED_FEATURE, fail};

use crate::binder::Binder;
use crate::names::Names;

impl Binder<'_> {
    /// As in Spark, a built-in function hides a registered one of its name.
    pub fn python_function(&self, call: &Call) -> Option<Arc<Function>> {
        let is_built_in = || self.context.registry.get(&call.name).is_some_and(|function| !function.is_hidden);
        call.python.clone().or_else(|| if is_built_in() { None } else { self.context.catalog.function(&call.name) })
    }

    pub(super) fn python_call(&self, function: Arc<Function>, call: &Call, names: &Names) -> Result<Expr> {
        let Call { name, arguments, is_distinct, filter, ignores_nulls, within_group, over, python: _ } = call;
        let misplaced = [
            ("DISTINCT", *is_distinct),
            ("FILTER", filter.is_some()),
            ("IGNORE NULLS", ignores_nulls.is_some()),
            ("WITHIN GROUP", !within_group.is_empty()),
        ];
        if let Some((syntax, _)) = misplaced.iter().find(|(_, is_misplaced)| *is_misplaced) {
            return fail!(FUNCTION_WITH_UNSUPPORTED_SYNTAX, "`{name}` does not take {syntax}");
        }
        let (is_aggregate, result) = match (function.shape, function.result.clone()) {
            (Shape::Scalar | Shape::ScalarIterator, Some(result)) => (false, result),
            (Shape::Aggregate | Shape::AggregateIterator, Some(result)) => (true, result),
            _ => return fail!(UNSUPPORTED_FEATURE, "`{name}` gives rows, and cannot stand in an expression"),
        };
        if over.is_some() && !is_aggregate {
            return fail!(UNSUPPORTED_EXPR_FOR_WINDOW, "`{name}` is neither an aggregate nor a window function");
        }
        let names = &if is_aggregate && over.is_none() { names.for_aggregate() } else { *names };
        let (keywords, arguments) = self.python_arguments(name, arguments, names)?;
        let callee = Arc::new(callee(function, call, keywords));
        if !is_aggregate {
            return Ok(Expr::new(Op::Python { callee, arguments }, result, true));
        }
        let window = over.as_ref().map(|window| self.window(window, names)).transpose()?;
        let value = Aggregate { window, ..Aggregate::new(Aggregator::Python(callee), arguments) }.typed(result, true);
        if over.is_none() && value.has_outer() { self.move_aggregates_out(&value) } else { Ok(value) }
    }

    /// The values, and the name that each is passed under.
    pub fn python_arguments(
        &self,
        function: &str,
        written: &[plan::Argument],
        names: &Names,
    ) -> Result<(Vec<Option<String>>, Vec<Expr>)> {
        check_keywords(function, written)?;
        let mut arguments = Vec::new();
        for plan::Argument { name, value } in written {
            match &value.kind {
                ExprKind::Star(star) if name.is_none() => {
                    arguments.extend(self.expand(star, names)?.iter().map(|column| (None, column.value().clone())));
                }
                _ => arguments.push((name.clone(), self.expr(value, names)?)),
            }
        }
        Ok(arguments.into_iter().unzip())
    }
}

pub fn check_keywords(function: &str, written: &[plan::Argument]) -> Result<()> {
    if written.iter().skip_while(|argument| argument.name.is_none()).any(|argument| argument.name.is_none()) {
        return fail!(UNEXPECTED_POSITIONAL_ARGUMENT, "in `{function}`, an unnamed argument follows a named one");
    }
    match written.iter().filter_map(|argument| argument.name.as_ref()).duplicates().next() {
        Some(name) => fail!(DOUBLE_NAMED_ARGUMENT_REFERENCE, "`{function}` is given `{name}` twice"),
        None => Ok(()),
    }
}

/// `groupBy(f(x))` copies its key into the list, and both must be one call. The copies share their function, which no
/// other call of a DataFrame does.
fn callee(function: Arc<Function>, call: &Call, keywords: Vec<Option<String>>) -> Callee {
    let address = call.python.as_ref().map_or(std::ptr::from_ref(call).addr(), |own| Arc::as_ptr(own).addr());
    Callee { occurrence: (!function.is_deterministic).then_some(address), function, keywords }
}
