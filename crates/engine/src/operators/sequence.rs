//! Runs several plans one after another, so that one task can hold many pieces that each fit the cache.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{ExecutionPlan, PlanProperties};
use futures::{StreamExt, TryStreamExt, stream};
use unskew_tables::{operator_basics, single_partition};

use super::{batch_of, display_name};
use crate::Plan;
use crate::slice::Slicer;
use crate::task::run_plan;

#[derive(Clone, Debug)]
pub struct SequenceExec {
    pieces: Vec<Plan>,
    /// Whether these are the task's own pieces, at which a time slice may stop it.
    pub is_source: bool,
    properties: Arc<PlanProperties>,
}

impl SequenceExec {
    /// The pieces may differ from `schema` in their columns' names and nullability.
    pub fn plan(schema: SchemaRef, pieces: Vec<Plan>) -> Plan {
        Self::with_role(schema, pieces, false)
    }

    /// A task has at most one source.
    pub fn with_role(schema: SchemaRef, pieces: Vec<Plan>, is_source: bool) -> Plan {
        Arc::new(Self { pieces, is_source, properties: single_partition(schema) })
    }
}

display_name!(SequenceExec);

impl ExecutionPlan for SequenceExec {
    operator_basics!("SequenceExec", [pieces]);

    fn execute(&self, _: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let schema = self.schema();
        let slicer = Slicer::of(&context).filter(|_| self.is_source);
        let begun = self.pieces.clone().into_iter().enumerate().map_while(move |(index, piece)| match &slicer {
            Some(slicer) => slicer.begin_piece(index, &piece),
            None => Some(Ok(piece)),
        });
        let pieces = stream::iter(begun.fuse()).map(move |piece| run_plan(piece?, Arc::clone(&context)));
        let batches = pieces.try_flatten().map(move |batch| {
            let (_, columns, rows) = batch?.into_parts();
            batch_of(&schema, columns, rows)
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }
}
