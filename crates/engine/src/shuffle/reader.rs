//! Reads ranges of rows that earlier tasks wrote, always in the same order.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use futures::{StreamExt, TryStreamExt, stream};
use unskew_core::rules::Size;
use unskew_tables::{operator_basics, single_partition};

use super::blocks::Blocks;
use crate::counters::Counters;
use crate::operators::{Gatherer, rows_in_batch};

const FETCHES_AHEAD: usize = 4;

#[derive(Clone, Debug)]
pub struct Segment {
    pub blocks: Arc<dyn Blocks>,
    pub rows: Range<u64>,
}

#[derive(Clone, Debug)]
pub struct ShuffleReadExec {
    pub segments: Arc<[Segment]>,
    pub size: Size,
    properties: Arc<PlanProperties>,
}

impl ShuffleReadExec {
    pub fn new(schema: SchemaRef, segments: Arc<[Segment]>, size: Size) -> Self {
        Self { segments, size, properties: single_partition(schema) }
    }

    /// Reads a range of these rows.
    pub fn part(&self, rows: Range<u64>) -> Self {
        let mut segments = Vec::new();
        let mut position = 0;
        for Segment { blocks, rows: run } in self.segments.iter() {
            let clip = |row: u64| (run.start + row.saturating_sub(position)).min(run.end);
            if clip(rows.start) < clip(rows.end) {
                segments.push(Segment { blocks: Arc::clone(blocks), rows: clip(rows.start)..clip(rows.end) });
            }
            position += run.end - run.start;
        }
        Self::new(self.schema(), segments.into(), self.size.of_rows(rows.end - rows.start))
    }
}

impl DisplayAs for ShuffleReadExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "ShuffleReadExec: rows={}", self.size.rows)
    }
}

impl ExecutionPlan for ShuffleReadExec {
    operator_basics!("ShuffleReadExec");

    fn execute(&self, _: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let counters = Counters::of(&context);
        let Size { rows, bytes } = self.size;
        let remote = self.segments.iter().filter(|segment| segment.blocks.is_remote());
        let remote_rows: u64 = remote.map(|segment| segment.rows.end - segment.rows.start).sum();
        counters.input_rows.fetch_add(rows, Relaxed);
        counters.shuffle_bytes.fetch_add(bytes, Relaxed);
        counters.remote_bytes.fetch_add(bytes / rows.max(1) * remote_rows, Relaxed);
        let segments = Arc::clone(&self.segments);
        let fetches = stream::iter(0..segments.len()).map(move |index| {
            let Segment { blocks, rows } = segments[index].clone();
            async move { blocks.read(rows).await }
        });
        let slices = fetches.buffered(FETCHES_AHEAD).map_ok(|batches| stream::iter(batches).map(Ok)).try_flatten();
        let batch_rows = rows_in_batch(bytes / rows.max(1)).min(rows.max(1) as usize);
        let batches = Gatherer::new(self.schema(), batch_rows).gather(slices.boxed());
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }
}
