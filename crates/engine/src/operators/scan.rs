//! Counts the rows that a task reads from files, and names the files when reading fails.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use datafusion::common::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{ExecutionPlan, PlanProperties};
use futures::TryStreamExt;
use unskew_files::{operator_basics, single_partition};

use super::display_name;
use crate::Plan;
use crate::task::Counters;

#[derive(Clone, Debug)]
pub struct ScanExec {
    /// Absent where the input's own errors name the file.
    pub file: Option<String>,
    input: Plan,
    properties: Arc<PlanProperties>,
}

impl ScanExec {
    pub fn new(input: Plan, file: Option<String>) -> Self {
        Self { file, properties: single_partition(input.schema()), input }
    }
}

display_name!(ScanExec);

impl ExecutionPlan for ScanExec {
    operator_basics!("ScanExec", input);

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let (counters, file) = (Counters::of(&context), self.file.clone());
        let batches = self.input.execute(partition, context)?.inspect_ok(move |batch| {
            counters.input_rows.fetch_add(batch.num_rows() as u64, Relaxed);
        });
        let batches = batches.map_err(move |error| match &file {
            Some(file) => datafusion::common::exec_datafusion_err!("{file}: {}", crate::error::describe(&error)),
            None => error,
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }
}
