//! The parts of a plan that run ahead of it: which they are, and how the plan reads their results.

use super::carried;
use std::sync::Arc;

use arrow::datatypes::{Field, Schema};
use datafusion_catalog::empty::EmptyTable;
use datafusion_common::internal_err;
use datafusion_expr::{self as df, Volatility, create_udf, lit};
use itertools::Itertools;
use unskew_functions::Expr;
use unskew_plan::{Error, Result};
use unskew_values::to_arrow;

use super::demands::{Demand, Table};
use super::lowering::{Lowered, Lowering, Needed, union};
use crate::subqueries::Subquery;
use crate::tree::{Node, Output, Plan, Recursion, Shared, StepId};

impl Lowering<'_> {
    pub(super) fn subquery(&mut self, expr: &Expr) -> Result<df::Expr> {
        let Some((subquery, _)) = Subquery::of(expr).filter(|(subquery, _)| subquery.runs_first()) else {
            return Err(Error::internal("a correlated subquery was not joined"));
        };
        if let Some(value) = self.results.values.get(&subquery.id) {
            return Ok(lit(value.clone()));
        }
        self.steps_read.push(subquery.id);
        self.demands.insert(subquery.id, Demand::Value(subquery.rows.clone(), subquery.position.clone()));
        // Volatile, so that the optimizer draws no conclusion from it.
        let unknown = Arc::new(|_: &[df::ColumnarValue]| internal_err!("a subquery has not run"));
        Ok(create_udf("subquery", Vec::new(), to_arrow(expr.data_type()), Volatility::Volatile, unknown)
            .call(Vec::new()))
    }

    pub(super) fn shared(&mut self, shared: &Shared, needed: &Needed) -> Result<Lowered> {
        if !self.sharing.is_stored(shared) {
            return self.plan(&shared.rows.plan, needed);
        }
        if let Some(table) = self.results.tables.get(&shared.id) {
            return self.read("shared", table, needed);
        }
        self.steps_read.push(shared.id);
        let wanted = shared.rows.values.iter().filter(|value| value.as_column().is_some_and(|it| needed.contains(it)));
        let wanted = wanted.cloned().chain(carried::values(&shared.rows.plan, needed)).unique().collect_vec();
        let nothing = || Demand::Table(Output { plan: shared.rows.plan.clone(), values: Vec::new() });
        if let Demand::Table(rows) = self.demands.entry(shared.id).or_insert_with(nothing) {
            rows.values = rows.values.iter().chain(&wanted).unique().cloned().collect();
        }
        self.read("shared", &placeholder(wanted), needed)
    }

    pub(super) fn recursion(&mut self, plan: &Plan, recursion: &Recursion, needed: &Needed) -> Result<Lowered> {
        if let Some(table) = self.results.tables.get(&recursion.id) {
            return self.read("recursion", table, needed);
        }
        self.steps_read.push(recursion.id);
        self.demands.insert(recursion.id, Demand::Recursion { plan: plan.clone(), rows_wanted: None });
        self.read("recursion", &placeholder(recursion.columns.clone()), needed)
    }

    /// A recursion without an end of its own stops when the `LIMIT` above it has its rows.
    pub(super) fn limit_recursion(&mut self, mut input: &Plan, mut rows: Option<usize>) {
        loop {
            input = match input.node() {
                Node::Compute(input, _) | Node::Select(input, _) => input,
                Node::Shared(shared) if !self.sharing.used_again.contains(&shared.id) => &shared.rows.plan,
                Node::Limit { input, skip, fetch: None } => {
                    rows = rows.map(|rows| rows.saturating_add(*skip));
                    input
                }
                Node::Recursion(recursion) => {
                    if let Some(Demand::Recursion { rows_wanted, .. }) = self.demands.get_mut(&recursion.id) {
                        *rows_wanted = rows.map(|rows| rows as u64).or(*rows_wanted);
                    }
                    return;
                }
                _ => return,
            }
        }
    }

    pub(super) fn previous_round(&mut self, id: StepId, columns: &[Expr], needed: &Needed) -> Result<Lowered> {
        let table = match self.results.previous_rounds.get(&id) {
            Some(rows) => Table { columns: columns.to_vec(), parts: vec![Arc::clone(rows)] },
            None => placeholder(columns.to_vec()),
        };
        self.read("previous_round", &table, needed)
    }

    fn read(&mut self, name: &str, table: &Table, needed: &Needed) -> Result<Lowered> {
        let parts: Vec<_> =
            table.parts.iter().map(|part| self.scan(name, part, &table.columns, needed)).try_collect()?;
        let columns = parts.first().map(|part| part.columns.clone()).unwrap_or_default();
        Ok(Lowered { plan: union(parts.into_iter().map(|part| part.plan).collect())?, columns })
    }
}

fn placeholder(columns: Vec<Expr>) -> Table {
    let field = |(index, column): (usize, &Expr)| Field::new(format!("c{index}"), to_arrow(column.data_type()), true);
    let schema = Schema::new(columns.iter().enumerate().map(field).collect_vec());
    Table { columns, parts: vec![Arc::new(EmptyTable::new(Arc::new(schema)))] }
}
