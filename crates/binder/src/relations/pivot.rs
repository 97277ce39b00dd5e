//! `PIVOT`. The rows are aggregated by the keys and the pivot column, and then each value's result is picked out.

use std::collections::HashSet;

use datafusion_expr::Operator;
use itertools::Itertools;
use unskew_functions::{Expr, Op};
use unskew_plan::relation::Pivot;
use unskew_plan::{self as plan, ExprKind, Result, Type, fail};
use unskew_values::cast;

use super::groups::{Groups, Ungrouped};
use crate::binder::Binder;
use crate::conditions::*;
use crate::expressions::Clause;
use crate::idioms::any_value;
use crate::names::Names;
use crate::python_aggregates::is_python_aggregate;
use crate::scope::{Attribute, Rows, Scope};
use crate::tree::Definition;

/// One column of the result: an aggregate of the rows that have a value.
struct Cell {
    name: String,
    value: Expr,
    aggregate: Expr,
}

impl Binder<'_> {
    pub(super) fn pivot(&self, rows: Rows, pivot: &Pivot) -> Result<Rows> {
        let names = Names::of(&rows.scope);
        let column = self.plain(&pivot.column, Clause::GroupBy, &names)?;
        if !column.data_type().is_orderable() {
            return fail!(INCOMPARABLE_PIVOT_COLUMN, "a pivot's column cannot be {}", column.data_type().sql());
        }
        let aggregates: Vec<Expr> = pivot.aggregates.iter().map(|it| self.pivot_aggregate(it, &names)).try_collect()?;
        let keys: Vec<Attribute> = match &pivot.keys {
            Some(keys) => keys.iter().map(|key| self.pivot_key(key, &names)).try_collect()?,
            None => {
                let used: HashSet<_> = aggregates.iter().chain([&column]).flat_map(Expr::columns).collect();
                rows.scope
                    .shown()
                    .filter(|it| it.value.as_column().is_none_or(|own| !used.contains(own)))
                    .cloned()
                    .collect()
            }
        };
        let mut cells = Vec::new();
        for written in &pivot.values {
            let (label, value) = self.pivot_value(written, column.data_type())?;
            for (aggregate, written) in aggregates.iter().zip(&pivot.aggregates) {
                let name = if aggregates.len() == 1 {
                    label.clone()
                } else {
                    format!("{label}_{}", self.column_name(written, &names)?)
                };
                cells.push(Cell { name, value: value.clone(), aggregate: aggregate.clone() });
            }
        }
        // Spark has two ways, and they differ where a value has no rows: a count is NULL in one, and 0 in the other.
        if aggregates.iter().all(|it| it.data_type().is_numeric() || *it.data_type() == Type::Boolean) {
            return self.pivot_in_two_steps(rows, keys, column, cells);
        }
        self.pivot_by_filters(rows, keys, column, cells)
    }

    fn pivot_key(&self, written: &plan::Expr, names: &Names) -> Result<Attribute> {
        let value = self.plain(written, Clause::GroupBy, names)?;
        let is_passed_on = |column: &&Attribute| matches!(written.kind, ExprKind::Name { .. }) && column.value == value;
        let name = self.column_name(written, names)?;
        Ok(names.input.shown().find(is_passed_on).cloned().unwrap_or_else(|| Attribute::new(&name, value.clone())))
    }

    fn pivot_aggregate(&self, written: &plan::Expr, names: &Names) -> Result<Expr> {
        let aggregate = self.expr(written, names)?;
        let rest = aggregate.replace(&mut |part| Ok(matches!(part.op(), Op::Aggregate(_)).then(|| true.into())))?;
        if rest.has_column() || aggregate.has_window() || aggregate.has_generator() {
            return fail!(ANALYSIS, "a pivot computes aggregates, and `{}` is none", self.column_name(written, names)?);
        }
        aggregate.replace(&mut |part| match is_python_aggregate(part) {
            true => fail!(PANDAS_UDAF_IN_PIVOT, "a pivot cannot compute a Python aggregate"),
            false => Ok(None),
        })
    }

    /// Its column's name, and the value in the pivot column's type.
    fn pivot_value(&self, written: &plan::Expr, data_type: &Type) -> Result<(String, Expr)> {
        let builder = self.builder();
        let value = self.expr(written, &Names::of(&Scope::default())).ok().filter(Expr::is_constant);
        let Some(value) = value else { return fail!(NON_LITERAL_PIVOT_VALUES, "a pivot's values must be constants") };
        if cast::check(value.data_type(), data_type, self.semantics().cast_mode()).is_err() {
            return fail!(
                PIVOT_VALUE_DATA_TYPE_MISMATCH,
                "the pivot's column is {}, and a value is {}",
                data_type.sql(),
                value.data_type().sql()
            );
        }
        let label = match &written.kind {
            ExprKind::Alias { names, .. } => names.join(""),
            _ => builder
                .cast(value.clone(), &Type::String)?
                .evaluate()?
                .try_as_str()
                .flatten()
                .unwrap_or("null")
                .to_owned(),
        };
        Ok((label, builder.cast(value, data_type)?))
    }

    fn pivot_in_two_steps(
        &self,
        rows: Rows,
        mut keys: Vec<Attribute>,
        column: Expr,
        mut cells: Vec<Cell>,
    ) -> Result<Rows> {
        let mut groups = Groups::new(
            self.context.registry,
            keys.iter().map(|key| key.value.clone()).chain([column.clone()]).unique().collect(),
        );
        let mut regroup = |value: &Expr| groups.regroup(value, &HashSet::new(), Ungrouped::InList);
        let column = regroup(&column)?;
        for key in &mut keys {
            key.value = regroup(&key.value)?;
        }
        for cell in &mut cells {
            cell.aggregate = any_value(&regroup(&cell.aggregate)?, None).value;
        }
        self.pivot_by_filters(Rows { plan: self.aggregate(rows.plan, &groups)?, ..rows }, keys, column, cells)
    }

    fn pivot_by_filters(&self, rows: Rows, keys: Vec<Attribute>, column: Expr, cells: Vec<Cell>) -> Result<Rows> {
        let mut groups =
            Groups::new(self.context.registry, keys.iter().map(|key| key.value.clone()).unique().collect());
        let mut attributes = Vec::new();
        let mut computed = Vec::new();
        let mut compute = |name: &str, value: &Expr| {
            computed.push(Definition::new(name, groups.regroup(value, &HashSet::new(), Ungrouped::InList)?));
            Result::<Expr>::Ok(computed[computed.len() - 1].reference())
        };
        for key in keys {
            attributes.push(key.with_value(compute(&key.name, &key.value)?));
        }
        for Cell { name, value, aggregate } in cells {
            let is_chosen = self.builder().compare(column.clone(), Operator::IsNotDistinctFrom, value)?;
            attributes.push(Attribute::new(&name, compute(&name, &filtered(&aggregate, &is_chosen)?)?));
        }
        Ok(Rows { plan: self.compute(self.aggregate(rows.plan, &groups)?, computed)?, scope: Scope(attributes) })
    }
}

/// Each aggregate within the expression, of only the rows that pass a test.
fn filtered(expr: &Expr, test: &Expr) -> Result<Expr> {
    expr.replace(&mut |part| {
        let Op::Aggregate(call) = part.op() else { return Ok(None) };
        let mut call = call.clone();
        call.filter = Some(Expr::all(call.filter.take().into_iter().chain([test.clone()])));
        Ok(Some(call.typed(part.data_type().clone(), part.nullable())))
    })
}
