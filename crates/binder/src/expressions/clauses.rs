//! Which kinds of expression a clause may hold.

use unskew_functions::Expr;
use unskew_plan::{self as plan, Result, Type, fail};

use crate::binder::Binder;
use crate::conditions::*;
use crate::names::Names;
use crate::subqueries::limits;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Clause {
    Where,
    Having,
    Qualify,
    On,
    GroupBy,
    OrderBy,
    /// A generator's argument, a key of `DISTRIBUTE BY`, and so on.
    Other,
}

impl Clause {
    fn name(self) -> &'static str {
        match self {
            Clause::Where => "WHERE",
            Clause::Having => "HAVING",
            Clause::Qualify => "QUALIFY",
            Clause::On => "a join's condition",
            Clause::GroupBy => "GROUP BY",
            Clause::OrderBy => "ORDER BY",
            Clause::Other => "this clause",
        }
    }

    /// Whether aggregates are allowed depends on there being groups, so [`Clause::refuse_aggregates`] is apart.
    pub fn check(self, value: &Expr) -> Result<()> {
        let name = self.name();
        if value.has_generator() {
            return fail!(OUTSIDE_SELECT, "a generator, such as explode, cannot stand in {name}");
        }
        match self {
            Clause::Where | Clause::Having if value.has_window() => {
                fail!(
                    WINDOW_FUNCTION_NOT_ALLOWED_IN_CLAUSE,
                    "a window function cannot stand in {name}; compute it in a subquery"
                )
            }
            Clause::On | Clause::GroupBy | Clause::Other if value.has_window() => {
                fail!(UNSUPPORTED_EXPR_FOR_OPERATOR, "a window function cannot stand in {name}")
            }
            Clause::On if value.is_volatile() => {
                fail!(INVALID_NON_DETERMINISTIC_EXPRESSIONS, "a random value cannot stand in {name}")
            }
            Clause::On => limits::refuse_correlated_values(value, name),
            Clause::OrderBy => limits::check_sort_key(value),
            _ => Ok(()),
        }
    }

    pub fn refuse_aggregates(self, value: &Expr) -> Result<()> {
        if !value.has_aggregate() {
            return Ok(());
        }
        let condition = match self {
            Clause::Where => INVALID_WHERE_CONDITION,
            Clause::GroupBy => GROUP_BY_AGGREGATE,
            _ => UNSUPPORTED_EXPR_FOR_OPERATOR,
        };
        fail!(condition, "an aggregate function cannot stand in {}", self.name())
    }
}

impl Binder<'_> {
    /// An expression of single rows.
    pub fn plain(&self, expr: &plan::Expr, clause: Clause, names: &Names) -> Result<Expr> {
        let value = self.expr(expr, names)?;
        clause
            .check(&value)
            .and_then(|()| clause.refuse_aggregates(&value))
            .map_err(|error| error.at(&expr.position))?;
        Ok(value)
    }

    /// A clause's condition, which may hold aggregates.
    pub fn condition(&self, expr: &plan::Expr, clause: Clause, names: &Names) -> Result<Expr> {
        let mut test = self.expr(expr, names)?;
        if clause == Clause::Having {
            test = self.builder_at(&expr.position).cast(test, &Type::Boolean)?;
        }
        let checked = match test.data_type() {
            Type::Boolean => clause.check(&test),
            other if clause == Clause::On => {
                fail!(JOIN_CONDITION_IS_NOT_BOOLEAN_TYPE, "a join's condition must be BOOLEAN, not {}", other.sql())
            }
            other => {
                fail!(FILTER_NOT_BOOLEAN, "the condition of {} must be BOOLEAN, not {}", clause.name(), other.sql())
            }
        };
        checked.map_err(|error| error.at(&expr.position))?;
        Ok(test)
    }
}
