//! Makes DataFusion's operators in a task's plan, which count a batch in rows, keep to a bound in bytes.

use datafusion::common::Result;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use unskew_core::rules::Size;
use unskew_tables::{ParseExec, ScanExec, Split};

use crate::Plan;
use crate::operators::{BATCH_BYTES, MAX_SLICE_ROWS, as_join, least_row_bytes, may_grow, rows_in_batch, stored_call};
use crate::shuffle::ShuffleReadExec;

/// How many rows a task's joins and sorts should put in a batch.
pub fn batch_rows(plan: &Plan) -> Result<usize> {
    let mut widest_gathered = 0;
    row_width(plan, &mut widest_gathered)?;
    Ok(rows_in_batch(widest_gathered))
}

/// A guess at the bytes of a node's rows.
fn row_width(node: &Plan, widest_gathered: &mut u64) -> Result<u64> {
    let average = |size: Size| size.bytes / size.rows.max(1);
    if node.is::<ParseExec>() {
        // Each row of its input is a chunk of many records.
        return Ok(least_row_bytes(&node.schema()));
    }
    if stored_call::is_schema(&node.schema()) {
        return Ok(0);
    }
    let is_join = as_join(node).is_some();
    let inputs = node.children().into_iter().map(|input| row_width(input, widest_gathered));
    let inputs = inputs.collect::<Result<Vec<_>>>()?.into_iter();
    let of_inputs = if is_join { inputs.sum() } else { inputs.max().unwrap_or(0) };
    let own = if let Some(read) = node.downcast_ref::<ShuffleReadExec>() {
        average(read.size)
    } else if let Some(scan) = node.downcast_ref::<ScanExec>() {
        average(scan.splits().iter().map(Split::size).sum()).max(least_row_bytes(&node.schema()))
    } else if node.is::<ProjectionExec>() && may_grow(node)? {
        BATCH_BYTES / MAX_SLICE_ROWS as u64
    } else {
        0
    };
    let width = own.max(of_inputs);
    if is_join || node.is::<SortExec>() {
        *widest_gathered = width.max(*widest_gathered);
    }
    Ok(width)
}
