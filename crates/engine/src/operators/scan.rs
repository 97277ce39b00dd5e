//! Counts the rows that a task reads from files, and fails if a file is not the one that was planned for.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use datafusion::common::{Result, exec_datafusion_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{ExecutionPlan, PlanProperties};
use futures::{StreamExt, TryStreamExt, stream};
use unskew_files::{Listed, operator_basics, single_partition};

use super::display_name;
use crate::Plan;
use crate::error::describe;
use crate::task::Counters;

#[derive(Clone, Debug)]
pub struct ScanExec {
    /// Absent where the input checks its files itself.
    pub file: Option<Listed>,
    input: Plan,
    properties: Arc<PlanProperties>,
}

impl ScanExec {
    pub fn new(input: Plan, file: Option<Listed>) -> Self {
        Self { file, properties: single_partition(input.schema()), input }
    }
}

display_name!(ScanExec);

impl ExecutionPlan for ScanExec {
    operator_basics!("ScanExec", input);

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let (counters, runtime) = (Counters::of(&context), context.runtime_env());
        let batches = self.input.execute(partition, context)?.inspect_ok(move |batch| {
            counters.input_rows.fetch_add(batch.num_rows() as u64, Relaxed);
        });
        let Some(file) = self.file.clone().map(Arc::new) else {
            return Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)));
        };
        // The first batch is checked too, because a LIMIT may never ask for the end.
        let steps = batches.map(Some).chain(stream::iter([None])).enumerate();
        let checked = steps.filter_map(move |(number, step)| {
            let (file, runtime) = (Arc::clone(&file), Arc::clone(&runtime));
            async move {
                if (number == 0 || !matches!(step, Some(Ok(_))))
                    && let Err(error) = file.check(&runtime).await
                {
                    return Some(Err(error));
                }
                Some(step?.map_err(|error| exec_datafusion_err!("{}: {}", file.location, describe(&error))))
            }
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), checked)))
    }
}
