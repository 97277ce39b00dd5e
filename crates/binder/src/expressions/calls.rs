//! A function's call: its arguments, lambdas and modifiers are bound here, and the registry does the rest.

use itertools::Itertools;
use unskew_functions::{Argument, Builder, Expr, Function, Kind, Lambdas, Modifiers, Op};
use unskew_plan::{self as plan, Call, ExprKind, Literal, Result, Type, fail};

use crate::binder::Binder;
use crate::conditions::*;
use crate::names::Names;

impl Binder<'_> {
    pub fn call(&self, call: &Call, builder: &Builder, names: &Names) -> Result<Expr> {
        if let Some(function) = self.python_function(call) {
            return self.python_call(function, call, names);
        }
        let function = self.context.registry.find(&call.name)?;
        let is_aggregate = function.kind == Kind::Aggregate && call.over.is_none();
        let names = &if is_aggregate { names.for_aggregate() } else { *names };
        let mut arguments = self.arguments(function, call, names)?;
        self.pad_fixed_widths(function, &mut arguments, names)?;
        let modifiers = self.modifiers(call, names)?;
        let mut lambdas = WrittenLambdas { binder: self, call, names };
        let value = builder.apply(function, arguments, modifiers, Some(&mut lambdas))?;
        if let Some(window) = self.time_window.filter(|window| window.value == value) {
            return Ok(window.reference());
        }
        if is_aggregate && value.has_outer() { self.move_aggregates_out(&value) } else { Ok(value) }
    }

    fn arguments(&self, function: &Function, call: &Call, names: &Names) -> Result<Vec<Argument>> {
        let mut arguments = Vec::new();
        for (position, plan::Argument { name, value }) in call.arguments.iter().enumerate() {
            match &value.kind {
                ExprKind::Star(star) if is_row(function, call) && star.target.is_empty() => {
                    arguments.push(Expr::from(1).into());
                }
                ExprKind::Star(star) if is_row(function, call) && self.is_table(&star.target, names) => {
                    return fail!(
                        ANALYSIS,
                        "`{}({}.*)` is not allowed; write `*` alone",
                        call.name,
                        star.target.join(".")
                    );
                }
                ExprKind::Star(star) => arguments.extend(self.expand(star, names)?.iter().map(Argument::from)),
                _ if function.takes_lambda_at(position) => arguments.push(Expr::null(&Type::Null)?.into()),
                _ => arguments.push(Argument {
                    value: self.expr(value, names)?,
                    name: name.clone(),
                    label: label(value),
                }),
            }
        }
        Ok(arguments)
    }

    fn is_table(&self, name: &[String], names: &Names) -> bool {
        names.input.shown().any(|column| column.is_qualified_by(name, self.semantics()))
    }

    fn modifiers(&self, call: &Call, names: &Names) -> Result<Modifiers> {
        let Call { name: _, arguments: _, is_distinct, filter, ignores_nulls, within_group, over, python: _ } = call;
        Ok(Modifiers {
            is_distinct: *is_distinct,
            filter: filter.as_ref().map(|filter| self.aggregate_filter(filter, names)).transpose()?,
            ignores_nulls: *ignores_nulls,
            within_group: within_group.iter().map(|key| self.unnormalized_key(key, names)).try_collect()?,
            window: over.as_ref().map(|window| self.window(window, names)).transpose()?,
        })
    }

    /// The function may take its value from the key, so that stays as it is.
    fn unnormalized_key(&self, key: &plan::SortKey, names: &Names) -> Result<unskew_functions::SortKey> {
        let value = self.expr(&key.value, names)?;
        Ok(unskew_functions::SortKey { value, is_descending: key.is_descending, nulls_first: key.nulls_first })
    }

    fn aggregate_filter(&self, filter: &plan::Expr, names: &Names) -> Result<Expr> {
        let test = self.expr(filter, names)?;
        match test.data_type() {
            _ if test.is_volatile() => fail!(NON_DETERMINISTIC, "an aggregate's FILTER cannot be random"),
            _ if test.has_aggregate() => fail!(CONTAINS_AGGREGATE, "an aggregate's FILTER cannot hold an aggregate"),
            _ if test.has_window() => fail!(CONTAINS_WINDOW_FUNCTION, "an aggregate's FILTER cannot hold a window"),
            Type::Boolean => Ok(test),
            other => fail!(NOT_BOOLEAN, "an aggregate's FILTER must be BOOLEAN, not {}", other.sql()),
        }
    }

    pub fn reads_outer_aggregate(&self, value: &Expr) -> bool {
        let Some(outer) = self.outer.filter(|_| value.has_outer()) else { return false };
        let parameters = outer.parameters.borrow();
        let mut aggregates = parameters.iter().filter(|parameter| parameter.value.has_aggregate());
        aggregates
            .any(|it| value.free_leaves().iter().any(|leaf| matches!(leaf.op(), Op::Outer(read) if *read == it.column)))
    }

    /// In `HAVING EXISTS (SELECT ... WHERE x > max(t.a))`, the aggregate is of the enclosing query's group.
    pub(super) fn move_aggregates_out(&self, value: &Expr) -> Result<Expr> {
        let Some(outer) = self.outer else { return Ok(value.clone()) };
        value.replace(&mut |part| match part.op() {
            Op::Aggregate(_) if part.has_outer() && part.has_column() => fail!(
                AGGREGATE_FUNCTION_MIXED_OUTER_LOCAL_REFERENCES,
                "an aggregate cannot read both a subquery's columns and the enclosing query's"
            ),
            Op::Aggregate(_) if part.has_outer() => {
                let outside = part.replace(&mut |leaf| {
                    let Op::Outer(column) = leaf.op() else { return Ok(None) };
                    let parameters = outer.parameters.borrow();
                    Ok(parameters.iter().find(|known| known.column == *column).map(|known| known.value.clone()))
                })?;
                Ok(Some(outer.parameter(outside)))
            }
            _ => Ok(None),
        })
    }
}

/// Whether the call is one like `count(*)`.
pub(super) fn is_row(function: &Function, call: &Call) -> bool {
    function.takes_star_as_row && call.arguments.len() == 1 && !call.is_distinct
}

/// The name that a value brings along.
fn label(value: &plan::Expr) -> Option<String> {
    match &value.kind {
        ExprKind::Name { parts, .. } | ExprKind::Alias { names: parts, .. } => parts.last().cloned(),
        ExprKind::Extract { key, .. } if let ExprKind::Literal(Literal::String(field)) = &key.kind => {
            Some(field.clone())
        }
        _ => None,
    }
}

struct WrittenLambdas<'a> {
    binder: &'a Binder<'a>,
    call: &'a Call,
    names: &'a Names<'a>,
}

impl WrittenLambdas<'_> {
    /// Any other expression is a lambda that ignores its parameters.
    fn at(&self, position: usize) -> Option<(&[String], &plan::Expr)> {
        let argument = &self.call.arguments.get(position)?.value;
        match &argument.kind {
            ExprKind::Lambda { parameters, body } => Some((parameters, body)),
            _ => Some((&[], argument)),
        }
    }
}

impl Lambdas for WrittenLambdas<'_> {
    fn arity(&self, position: usize) -> Option<usize> {
        self.at(position).map(|(parameters, _)| parameters.len()).filter(|arity| *arity > 0)
    }

    fn bind(&mut self, position: usize, types: &[(Type, bool)]) -> Result<Expr> {
        let Some((written, body)) = self.at(position) else {
            return fail!(ANALYSIS, "`{}` needs a lambda as argument {}", self.call.name, position + 1);
        };
        let semantics = self.binder.semantics();
        if let Some([name, _]) = written.iter().array_combinations().find(|[a, b]| semantics.same_name(a, b)) {
            return fail!(DUPLICATE_ARG_NAMES, "the lambda has two parameters named `{name}`");
        }
        // Numbered by their depth, so that two spellings of one lambda are equal.
        let numbers = self.names.variables.len() as u64..;
        let variable =
            |((of, nullable), number): (&(Type, bool), u64)| Expr::new(Op::Variable(number), of.clone(), *nullable);
        let parameters = types.iter().zip(numbers).map(variable).collect_vec();
        let named = written.iter().cloned().chain(std::iter::repeat(String::new())).zip(parameters.iter().cloned());
        let variables = self.names.variables.iter().cloned().chain(named).collect_vec();
        let body = self.binder.expr(body, &Names { variables: &variables, ..*self.names })?;
        if body.has_subquery() {
            return fail!(HIGHER_ORDER_FUNCTION, "a lambda cannot hold a subquery");
        }
        if body.has_python() {
            return fail!(LAMBDA_FUNCTION_WITH_PYTHON_UDF, "a lambda cannot call a Python function");
        }
        Ok(Expr::lambda(parameters, body))
    }
}
