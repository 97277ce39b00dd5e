//! Gives a top-N batches that own their memory.
//!
//! It is charged for all that each batch keeps alive. Thin slices of one page, or rows of a join's large table, would
//! exhaust its memory.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{ExecutionPlan, PlanProperties};
use futures::StreamExt;
use unskew_tables::{operator_basics, single_partition};

use super::{Gatherer, display_name, least_row_bytes, rows_in_batch};
use crate::Plan;

/// It exists only inside a running task, and so is never encoded.
#[derive(Clone, Debug)]
pub struct CompactExec {
    input: Plan,
    properties: Arc<PlanProperties>,
}

impl CompactExec {
    pub fn new(input: Plan) -> Self {
        Self { properties: single_partition(input.schema()), input }
    }
}

display_name!(CompactExec);

impl ExecutionPlan for CompactExec {
    operator_basics!("CompactExec", input);

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let gatherer = Gatherer::new(self.schema(), rows_in_batch(least_row_bytes(&self.schema())));
        let batches = gatherer.gather(self.input.execute(partition, context)?.boxed());
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }
}
