//! Rows with their numbers in a scan, by which a task says where it has stopped. Rows that are skipped have numbers too.

use std::ops::Range;

use arrow::array::RecordBatch;
use arrow::buffer::BooleanBuffer;
use arrow::buffer::ScalarBuffer;
use arrow::compute::filter_record_batch;
use datafusion::common::Result;
use futures::stream::BoxStream;

pub type NumberedBatches = BoxStream<'static, Result<NumberedRows>>;

#[derive(Debug)]
pub struct NumberedRows {
    pub batch: RecordBatch,
    /// The numbers of the rows that were read.
    pub span: Range<u64>,
    /// Where a filter has left only some of them: a number, and each row's distance from it.
    picked: Option<(u64, ScalarBuffer<u32>)>,
}

impl NumberedRows {
    pub fn consecutive(first: u64, batch: RecordBatch) -> Self {
        Self { span: first..first + batch.num_rows() as u64, batch, picked: None }
    }

    /// `distances` are from the start of the span.
    pub(crate) fn picked(span: Range<u64>, distances: Vec<u32>, batch: RecordBatch) -> Self {
        Self { picked: Some((span.start, distances.into())), span, batch }
    }

    pub(crate) fn with_batch(self, batch: RecordBatch) -> Self {
        Self { batch, ..self }
    }

    /// The rows whose numbers pass a test, which is asked in their order.
    pub(crate) fn retain(self, mut is_kept: impl FnMut(u64) -> bool) -> Result<Self> {
        let kept = BooleanBuffer::collect_bool(self.batch.num_rows(), |row| is_kept(self.number_of(row)));
        let distances = kept.set_indices().map(|row| (self.number_of(row) - self.span.start) as u32).collect();
        Ok(Self::picked(self.span, distances, filter_record_batch(&self.batch, &kept.into())?))
    }

    pub fn number_of(&self, row: usize) -> u64 {
        match &self.picked {
            Some((origin, distances)) => origin + u64::from(distances[row]),
            None => self.span.start + row as u64,
        }
    }

    /// The rows with a lower number, and the others if there are any.
    pub fn split_before(self, number: u64) -> (Self, Option<Self>) {
        let all = self.batch.num_rows();
        let count = match &self.picked {
            Some((origin, distances)) => distances.partition_point(|distance| origin + u64::from(*distance) < number),
            None => (number - self.span.start).min(all as u64) as usize,
        };
        if count == all {
            return (self, None);
        }
        let part = |rows: Range<usize>, span| Self {
            batch: self.batch.slice(rows.start, rows.len()),
            span,
            picked: self.picked.as_ref().map(|(origin, distances)| (*origin, distances.slice(rows.start, rows.len()))),
        };
        (part(0..count, self.span.start..number), Some(part(count..all, number..self.span.end)))
    }
}
