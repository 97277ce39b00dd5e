//! The operators of pipe syntax that have rules of their own: `FROM t |> EXTEND a + 1 AS b |> DROP a`.

use itertools::Itertools;
use unskew_plan::relation::{GroupingElement, Pipe};
use unskew_plan::{self as plan, ExprKind, Result, Star, fail};

use super::positions::{nth, position};
use super::select::Clauses;
use super::select_list::List;
use crate::binder::Binder;
use crate::conditions::*;
use crate::names::Names;
use crate::scope::{Attribute, Rows, Scope, Sight};
use crate::tree::Definition;

impl Binder<'_> {
    pub(super) fn pipe(&self, rows: Rows, pipe: &Pipe) -> Result<Rows> {
        let rows = Rows { plan: rows.plan, scope: rows.scope.closed(Sight::Qualified) };
        match pipe {
            Pipe::Boundary => Ok(rows),
            Pipe::Select(items) => self.select_from(rows, &Clauses::new(items, None)),
            Pipe::Extend(items) if items.iter().any(|item| matches!(item.kind, ExprKind::Star(_))) => {
                fail!(INVALID_USAGE_OF_STAR_OR_REGEX, "|> EXTEND cannot take `*`")
            }
            Pipe::Extend(items) => self.keeping_tables(rows, |rows| {
                self.pipe_select(rows, &[&[plan::Expr::star()], &items[..]].concat(), "EXTEND")
            }),
            Pipe::Drop(names) => {
                let rest = ExprKind::Star(Star { except: names.clone(), ..Star::default() });
                self.keeping_tables(rows, |rows| self.pipe_select(rows, &[rest.into()], "DROP"))
            }
            Pipe::Set(assignments) => assignments.iter().try_fold(rows, |rows, (name, value)| {
                self.keeping_tables(rows, |rows| self.pipe_set(rows, name, value))
            }),
            Pipe::Aggregate { keys, items } => self.pipe_aggregate(rows, keys, items),
        }
    }

    /// After `DROP a` or `SET a = ...`, `t.a` is still the table's own column.
    fn keeping_tables(&self, rows: Rows, operator: impl FnOnce(Rows) -> Result<Rows>) -> Result<Rows> {
        let mut rows = operator(rows)?;
        for attribute in rows.scope.0.iter_mut().filter(|attribute| attribute.sight != Sight::Shown) {
            attribute.sight = Sight::Qualified;
        }
        Ok(rows)
    }

    fn pipe_select(&self, rows: Rows, items: &[plan::Expr], operator: &str) -> Result<Rows> {
        let list = self.select_list(items, &rows.scope, false)?;
        refuse_aggregates(list.has_aggregate(), operator)?;
        self.finish_select(list, rows, &Clauses::new(items, None))
    }

    fn pipe_set(&self, rows: Rows, name: &str, written: &plan::Expr) -> Result<Rows> {
        let parts = [name.to_owned()];
        let found =
            rows.scope.find(&parts, Sight::Shown, self.semantics()).ok_or_else(|| rows.scope.unresolved(&parts))?;
        let replaced = &found.only(&parts)?.identity;
        let assigned = Definition::new(name, self.expr(written, &Names::of(&rows.scope))?);
        refuse_aggregates(assigned.value.has_aggregate(), "SET")?;
        let column =
            |column: &Attribute| if column.identity == *replaced { Attribute::of(&assigned) } else { column.clone() };
        let scope = rows.scope.replaced_by(rows.scope.shown().map(column).collect());
        Ok(Rows { plan: self.define(rows.plan.clone(), vec![assigned])?, scope })
    }

    fn pipe_aggregate(&self, rows: Rows, keys: &[plan::Expr], aggregates: &[plan::Expr]) -> Result<Rows> {
        let keys: Vec<_> = keys.iter().map(|key| self.pipe_key(key, &rows.scope)).try_collect()?;
        let items = [&keys[..], aggregates].concat();
        let list: List = self.select_list(&items, &rows.scope, true)?;
        if let Some(plain) = list.scope.shown().skip(keys.len()).find(|column| !list.is_aggregated(&column.value)) {
            return fail!(
                PIPE_OPERATOR_AGGREGATE_EXPRESSION_CONTAINS_NO_AGGREGATE_FUNCTION,
                "`{}` is no aggregate; move it to GROUP BY",
                plain.name
            );
        }
        let grouping = keys.into_iter().map(GroupingElement::Key).collect_vec();
        self.finish_select(list, rows, &Clauses::new(&items, Some(&grouping)))
    }

    fn pipe_key(&self, key: &plan::Expr, input: &Scope) -> Result<plan::Expr> {
        let Some(position) = position(key).filter(|_| self.semantics().groups_by_ordinal) else {
            return Ok(key.clone());
        };
        let Some(column) = nth(input.shown(), position) else {
            return fail!(
                GROUP_BY_POS_OUT_OF_RANGE,
                "GROUP BY {position} is not the position of a column of the input"
            );
        };
        let parts = column.qualifier.iter().cloned().chain([column.name.to_string()]).collect();
        Ok(ExprKind::Name { parts, origin: None }.into())
    }
}

fn refuse_aggregates(has_aggregate: bool, operator: &str) -> Result<()> {
    if has_aggregate {
        return fail!(
            PIPE_OPERATOR_CONTAINS_AGGREGATE_FUNCTION,
            "|> {operator} cannot hold an aggregate; use |> AGGREGATE"
        );
    }
    Ok(())
}
