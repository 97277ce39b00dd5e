//! What a query's scans say about their tables' columns.
//!
//! A partitioned table has the columns of all its files, but reads only the footers that queries need. So a query is bound
//! on the columns known so far, the files that survive its filters add theirs, and it is bound again if they add any.

use std::sync::Arc;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::datasource::source_as_provider;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, LogicalPlan, TableScan};
use unskew_binder::Bound;
use unskew_engine::error_of;
use unskew_plan::Result;
use unskew_tables::{FileTable, check_readable};

/// One scan without filters.
const ALL_FILES: &[&[Expr]] = &[&[]];

pub fn file_tables(rows: &Bound) -> Vec<Arc<FileTable>> {
    rows.tables().into_iter().filter_map(FileTable::of_provider).collect()
}

/// The table whose rows and columns these are, if nothing has been done to them.
pub fn whole_table(rows: &Bound, state: &SessionState) -> Result<Option<Arc<FileTable>>> {
    let plans = optimized(rows, state)?;
    let tables = file_tables(rows);
    let ([plan], [table]) = (&plans[..], &tables[..]) else { return Ok(None) };
    let mut plan = plan;
    let is_whole = loop {
        plan = match plan {
            LogicalPlan::SubqueryAlias(alias) => &alias.input,
            LogicalPlan::Projection(projection) => {
                let kept = projection.input.schema().columns().into_iter().map(datafusion::logical_expr::Expr::Column);
                if !projection.expr.iter().map(|value| value.clone().unalias()).eq(kept) {
                    break false;
                }
                &projection.input
            }
            LogicalPlan::TableScan(scan) => {
                let names = scan.projected_schema.fields().iter().map(|field| field.name().clone());
                let has_names = names.eq(rows.fields().into_iter().map(|field| field.name));
                break has_names && scan.filters.is_empty() && scan.fetch.is_none();
            }
            _ => break false,
        };
    };
    Ok(is_whole.then(|| Arc::clone(table)))
}

/// The scans that are left after optimizing, with the columns and filters that reach them.
pub fn scans(rows: &Bound, state: &SessionState) -> Result<Vec<TableScan>> {
    scans_in(&optimized(rows, state)?)
}

fn optimized(rows: &Bound, state: &SessionState) -> Result<Vec<LogicalPlan>> {
    rows.program()?.drafts().iter().map(|draft| draft.optimized(state)).collect()
}

fn scans_in(plans: &[LogicalPlan]) -> Result<Vec<TableScan>> {
    let mut scans = Vec::new();
    for plan in plans {
        plan.apply_with_subqueries(|node| {
            if let LogicalPlan::TableScan(scan) = node {
                scans.push(scan.clone());
            }
            Ok(TreeNodeRecursion::Continue)
        })?;
    }
    Ok(scans)
}

/// The table with the columns of each file that the scans read. Without scans that is every file, because any of them
/// may have the column, field or type for lack of which binding failed.
pub async fn covering(table: &Arc<FileTable>, state: &SessionState, scans: &[TableScan]) -> Result<FileTable> {
    let reads_table = |scan: &&TableScan| {
        source_as_provider(&scan.source)
            .ok()
            .and_then(FileTable::of_provider)
            .is_some_and(|read| Arc::ptr_eq(&read, table))
    };
    let filters: Vec<_> = scans.iter().filter(reads_table).map(|scan| &scan.filters[..]).collect();
    // With `LIMIT 0` or `WHERE false` no scan is left either, and the query asks for the columns alone.
    table.covering(state, if filters.is_empty() { ALL_FILES } else { &filters }).await.map_err(error_of)
}

pub fn are_all_readable(rows: &Bound) -> bool {
    rows.tables().iter().all(|table| check_readable(&table.schema()).is_ok())
}

/// Fails if the query uses a column whose type we do not have, even if only to show that type.
pub fn check_types(rows: &Bound, state: &SessionState) -> Result<()> {
    let plans = optimized(rows, state)?;
    // Under `WHERE false` no scan is left.
    if let Some(result) = plans.last() {
        check_readable(result.schema().as_arrow()).map_err(error_of)?;
    }
    scans_in(&plans)?.iter().try_for_each(|scan| check_readable(scan.projected_schema.as_arrow()).map_err(error_of))
}
