//! Columns that rows carry without any scope naming them: facts about their files, and the number of their part.
//!
//! A node that gives only its own columns passes these on too, if they are needed above it.

use unskew_functions::Expr;
use unskew_plan::{Parts, Result, Type, fail};

use super::lowering::{Lowered, Lowering, Needed};
use crate::conditions::MULTI_SOURCES_UNSUPPORTED_FOR_EXPRESSION;
use crate::tree::{Definition, Plan, Together};

pub(super) fn facts(needed: &Needed) -> impl Iterator<Item = Expr> {
    // Their ids are the greatest.
    needed.iter().rev().map_while(|column| column.file_fact()).map(Expr::file_fact)
}

pub(super) fn values(plan: &Plan, needed: &Needed) -> Vec<Expr> {
    let numbers = plan.parts.iter().filter_map(Parts::column).chain(plan.together.iter().filter_map(Together::column));
    let numbers = numbers.filter(|column| needed.contains(column));
    facts(needed).chain(numbers.map(|column| Expr::column(column.clone(), Type::Int, false))).collect()
}

pub(super) fn definitions(plan: &Plan, needed: &Needed) -> Vec<Definition> {
    let as_it_is = |value: Expr| Some(Definition { column: value.as_column()?.clone(), value });
    values(plan, needed).into_iter().filter_map(as_it_is).collect()
}

/// Leaves the facts to a join's left side, unless only the right one reads files.
pub(super) fn choose_side(of_right: &mut Needed, left: &Plan, right: &Plan, has_pairs: bool) -> Result<()> {
    let is_right = has_pairs && right.traits.file_facts > 0;
    if is_right && left.traits.file_facts > 0 && facts(of_right).next().is_some() {
        return fail!(
            MULTI_SOURCES_UNSUPPORTED_FOR_EXPRESSION,
            "both sides of a join read files, so select `input_file_name()` or `_metadata` before the join"
        );
    }
    of_right.retain(|column| is_right || column.file_fact().is_none());
    Ok(())
}

impl Lowering<'_> {
    /// Rows that come from no file have NULL for its facts.
    pub(super) fn with_missing_facts(&mut self, rows: Lowered, needed: &Needed) -> Result<Lowered> {
        let mut missing = Vec::new();
        for fact in facts(needed) {
            if let Some(column) = fact.as_column().filter(|column| !rows.columns.contains(column)) {
                missing.push(Definition { column: column.clone(), value: Expr::null(fact.data_type())? });
            }
        }
        if missing.is_empty() {
            return Ok(rows);
        }
        self.project(rows, None, needed, &missing.iter().collect::<Vec<_>>())
    }
}
