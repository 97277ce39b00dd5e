//! Turns a task's rows into chunks sorted by bucket.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions, UInt32Array};
use arrow::compute::{concat, take};
use arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::execution::SendableRecordBatchStream;
use futures::TryStreamExt;
use unskew_tables::KeyCollector;

use super::Report;
use super::blocks::ChunkSink;
use super::loads::add_loads;
use super::routing::{DROPPED, Placement, Routing};
use crate::operators::{BATCH_BYTES, compact_batch, cut, run_bytes};

/// A column of this many rows stays in the cache while it is sorted.
pub const CHUNK_ROWS: usize = 128 << 10;
/// So few rows, such as a summary, may keep alive the strings of the many from which they were picked.
const FEW_ROWS: usize = 16;

/// `chunk_bytes` bounds what is held before it goes to the sink.
pub async fn write(
    mut rows: SendableRecordBatchStream,
    routing: &Routing,
    chunk_bytes: usize,
    sink: &mut dyn ChunkSink,
) -> Result<Report> {
    let report = Report { bucket_bytes: vec![0; routing.buckets()], ..Report::default() };
    let mut writer = Writer { schema: rows.schema(), routing, batches: Vec::new(), buckets: Vec::new(), report };
    let mut position = 0;
    let mut held_bytes = 0;
    let mut collectors: Vec<_> = routing.watched.iter().map(|_| KeyCollector::default()).collect();
    while let Some(batch) = rows.try_next().await? {
        for (collector, column) in collectors.iter_mut().zip(&routing.watched) {
            collector.add(batch.column(*column))?;
        }
        for (batch, bytes) in cut(batch, BATCH_BYTES) {
            routing.place(&batch, position, &mut writer.buckets)?;
            position += batch.num_rows();
            held_bytes += bytes;
            writer.batches.push(if batch.num_rows() <= FEW_ROWS { compact_batch(&batch)? } else { batch });
            if writer.buckets.len() >= CHUNK_ROWS.max(64 * routing.buckets()) || held_bytes >= chunk_bytes as u64 {
                writer.flush(sink)?;
                held_bytes = 0;
            }
        }
        // A cancelled task only stops where it yields.
        tokio::task::coop::consume_budget().await;
    }
    writer.flush(sink)?;
    let mut report = writer.report;
    report.sample = report.sample.finish();
    report.seen_keys = collectors.into_iter().map(KeyCollector::finish).collect();
    report.measured.shuffle_write_bytes = report.bucket_bytes.iter().sum();
    Ok(report)
}

struct Writer<'a> {
    schema: SchemaRef,
    routing: &'a Routing,
    batches: Vec<RecordBatch>,
    /// The bucket of each held row.
    buckets: Vec<u32>,
    report: Report,
}

impl Writer<'_> {
    fn flush(&mut self, sink: &mut dyn ChunkSink) -> Result<()> {
        let (starts, order) = sort_by_bucket(&self.buckets, self.routing.buckets());
        let is_unmoved = order.len() == self.buckets.len() && order.is_sorted();
        let batches = std::mem::take(&mut self.batches);
        let order = UInt32Array::from(order);
        self.buckets.clear();
        if order.is_empty() {
            return Ok(());
        }
        let column = |index: usize| -> Result<ArrayRef> {
            let whole = concat(&batches.iter().map(|batch| batch.column(index).as_ref()).collect::<Vec<_>>())?;
            Ok(if is_unmoved { whole } else { take(&whole, &order, None)? })
        };
        let columns = (0..self.schema.fields().len()).map(column).collect::<Result<Vec<_>>>()?;
        let options = RecordBatchOptions::new().with_row_count(Some(order.len()));
        let chunk = RecordBatch::try_new_with_options(Arc::clone(&self.schema), columns, &options)?;
        let bucket_bytes = run_bytes(chunk.columns(), &starts);
        for (total, bytes) in self.report.bucket_bytes.iter_mut().zip(&bucket_bytes) {
            *total += bytes;
        }
        if let Placement::Weighed { grain } = self.routing.placement {
            add_loads(
                &mut self.report.loads,
                &self.routing.keys[0].evaluate(&chunk)?.into_array(chunk.num_rows())?,
                grain,
            )?;
        }
        self.report.sample.observe(self.routing, &chunk, bucket_bytes.iter().sum())?;
        self.report.measured.output_rows += chunk.num_rows() as u64;
        sink.push(chunk, &starts)?;
        self.report.chunks.push(starts);
        Ok(())
    }
}

/// A stable counting sort: where each bucket starts, and which row goes to each place.
pub fn sort_by_bucket(buckets: &[u32], count: usize) -> (Vec<u32>, Vec<u32>) {
    if let Some(only) =
        buckets.first().filter(|first| **first != DROPPED && buckets[1..] == buckets[..buckets.len() - 1])
    {
        let start = |bucket: u32| if bucket > *only { buckets.len() as u32 } else { 0 };
        return ((0..=count as u32).map(start).collect(), (0..buckets.len() as u32).collect());
    }
    let kept = || buckets.iter().enumerate().filter(|(_, bucket)| **bucket != DROPPED);
    let mut starts = vec![0u32; count + 1];
    kept().for_each(|(_, bucket)| starts[*bucket as usize + 1] += 1);
    (0..count).for_each(|bucket| starts[bucket + 1] += starts[bucket]);
    let (mut next, mut order) = (starts.clone(), vec![0u32; starts[count] as usize]);
    for (row, bucket) in kept() {
        let place = &mut next[*bucket as usize];
        order[*place as usize] = row as u32;
        *place += 1;
    }
    (starts, order)
}
