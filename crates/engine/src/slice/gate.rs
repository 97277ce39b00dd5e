//! The operator that lets an inlet's rows through in steps, for as long as the task's slicer admits them.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{ExecutionPlan, PlanProperties};
use futures::{StreamExt, TryStreamExt, future, stream};
use unskew_core::rules::Size;
use unskew_tables::{NumberedBatches, NumberedRows, ScanExec, operator_basics, single_partition};

use super::inlet::{inlet, length, with_inlet};
use super::slicer::{Rest, Slicer};
use crate::Plan;
use crate::operators::display_name;
use crate::shuffle::ShuffleReadExec;

/// It exists only inside a running task, and so is never encoded.
#[derive(Clone, Debug)]
pub struct GateExec {
    inlet: Plan,
    slicer: Arc<Slicer>,
    properties: Arc<PlanProperties>,
}

impl GateExec {
    pub fn new(inlet: Plan, slicer: Arc<Slicer>) -> Self {
        Self { properties: single_partition(inlet.schema()), inlet, slicer }
    }

    /// A scan leaves out the numbers of the rows that it skips.
    fn numbered_batches(&self, context: Arc<TaskContext>) -> Result<NumberedBatches> {
        if let Some(scan) = self.inlet.downcast_ref::<ScanExec>().filter(|scan| scan.length().is_some()) {
            return Ok(scan.numbered_batches(context));
        }
        let mut count = 0;
        let number = move |batch: RecordBatch| {
            let rows = NumberedRows::consecutive(count, batch);
            count = rows.span.end;
            rows
        };
        Ok(self.inlet.execute(0, context)?.map_ok(number).boxed())
    }
}

/// The piece with a gate at its inlet, or `None` if the task has stopped.
pub fn gated(slicer: &Arc<Slicer>, index: usize, piece: &Plan) -> Option<Result<Plan>> {
    let inlet = inlet(piece);
    if !slicer.begin_piece(index, length(inlet).is_some()) {
        return None;
    }
    Some(with_inlet(piece, Arc::new(GateExec::new(Arc::clone(inlet), Arc::clone(slicer)))))
}

display_name!(GateExec);

impl ExecutionPlan for GateExec {
    operator_basics!("GateExec", inlet);

    fn execute(&self, _: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let batches = self.numbered_batches(self.slicer.with_usual_batches(context))?;
        let batches = batches.try_filter(|rows| future::ready(rows.batch.num_rows() > 0)).boxed();
        let gate = Gate { exec: self.clone(), batches, waiting: None };
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), stream::try_unfold(gate, Gate::next))))
    }
}

struct Gate {
    exec: GateExec,
    batches: NumberedBatches,
    /// What the last step left of a batch.
    waiting: Option<NumberedRows>,
}

impl Gate {
    async fn next(mut self) -> Result<Option<(RecordBatch, Self)>> {
        self.exec.slicer.note_asked();
        if self.waiting.is_none() {
            self.waiting = self.batches.try_next().await?;
        }
        let Some(rows) = self.waiting.take() else { return Ok(None) };
        let row = rows.number_of(0);
        let admitted = self.exec.slicer.admit(row);
        if admitted == 0 {
            self.close(row, rows);
            return Ok(None);
        }
        let (passing, rest) = rows.split_before(row.saturating_add(admitted as u64));
        self.waiting = rest;
        Ok(Some((passing.batch, self)))
    }

    /// `refused` starts at `row`.
    fn close(self, row: u64, refused: NumberedRows) {
        let GateExec { inlet, slicer, .. } = self.exec;
        let rest = if let Some(read) = inlet.downcast_ref::<ShuffleReadExec>() {
            // It has counted all its rows as read when it began.
            Rest::Unread { counted: read.size.of_rows(read.size.rows - row) }
        } else if length(&inlet).is_some() {
            Rest::Unread { counted: Size { rows: refused.span.end - row, bytes: 0 } }
        } else {
            Rest::ToHold(rest_of(inlet.schema(), refused.batch, self.batches))
        };
        slicer.leave(rest);
    }
}

fn rest_of(schema: SchemaRef, first: RecordBatch, others: NumberedBatches) -> SendableRecordBatchStream {
    let batches = stream::iter([Ok(first)]).chain(others.map_ok(|rows| rows.batch));
    Box::pin(RecordBatchStreamAdapter::new(schema, batches))
}
