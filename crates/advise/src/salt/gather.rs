//! Aggregates without a key whose partial results are as large as their input, so that one task does the work.

use itertools::Itertools;
use sqlparser::ast::{DuplicateTreatment, Expr, FunctionArguments, Select};
use unskew_core::units::count;
use unskew_diagnose::text::brief;

use super::notes::Note;
use super::others::FEW_ROWS;
use super::probe::Rows;
use super::salter::Salter;
use super::tree;
use crate::Result;

const KEEP_ALL: [&str; 4] = ["collect_list", "array_agg", "listagg", "string_agg"];
const KEEP_DISTINCT: [&str; 6] = ["collect_set", "median", "mode", "percentile", "percentile_cont", "percentile_disc"];

/// The aggregate that counts the values which a call keeps, if it is one that keeps them.
fn kept_values(expr: &Expr) -> Option<String> {
    let Expr::Function(call) = expr else { return None };
    let FunctionArguments::List(list) = &call.args else { return None };
    let name = tree::function_name(call);
    let keeps_all = KEEP_ALL.contains(&name.as_str());
    if call.over.is_some() || !(keeps_all || KEEP_DISTINCT.contains(&name.as_str())) {
        return None;
    }
    let value = match call.within_group.first() {
        Some(order) if !keeps_all => order.expr.to_string(),
        _ => list.args.first()?.to_string(),
    };
    let distinct =
        if keeps_all && list.duplicate_treatment != Some(DuplicateTreatment::Distinct) { "" } else { "DISTINCT " };
    let filter = call.filter.iter().map(|test| format!(" FILTER (WHERE {test})")).join("");
    Some(format!("count({distinct}{value}){filter}"))
}

impl Salter<'_> {
    pub(super) async fn gatherings(&mut self, select: &Select) {
        let is_sought = |expr: &Expr| tree::is_subquery(expr) || kept_values(expr).is_some();
        let mut calls = tree::outermost(&select.projection, is_sought);
        calls.extend(tree::outermost(&select.having, is_sought));
        for call in calls.iter().unique() {
            let Some(counter) = kept_values(call) else { continue };
            let message = match self.gathered(select, &counter).await {
                Ok(values) if values <= FEW_ROWS => continue,
                Ok(values) => {
                    format!("it has no key to group by, so one task takes all {} values", count(values as u64))
                }
                Err(cause) => cause.to_string(),
            };
            self.notes.push(Note::unsalted(brief(&call.to_string(), 80), message));
        }
    }

    /// Zero where there are keys, which are measured on their own.
    async fn gathered(&mut self, select: &Select, counter: &str) -> Result<f64> {
        if select.from.is_empty() || tree::has_grouping_sets(select) || !self.group_keys(select).await?.is_empty() {
            return Ok(0.0);
        }
        let filters = select.selection.iter().map(ToString::to_string).collect();
        let rows = Rows { from: tree::from_clause(select), relations: Vec::new(), filters };
        let [values] = self.figures([counter], &rows.filtered(None)).await?;
        Ok(values)
    }
}
