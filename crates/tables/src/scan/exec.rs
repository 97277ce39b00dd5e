//! The scan node, which carries its splits.

use std::ops::Range;
use std::sync::Arc;

use datafusion::common::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use futures::{StreamExt, TryStreamExt, future, stream};
use itertools::Itertools;

use super::numbered::NumberedBatches;
use super::reader::{Decoder, Reader};
use super::split::{Part, Split};
use crate::operator::single_partition;
use crate::operator_basics;

/// A small remote file takes longer to arrive than to decode, so the next ones are asked for ahead.
const PARQUET_FILES_AT_ONCE: usize = 8;

/// Reads its splits in order. A table makes one for all of them, and the driver one for each task.
#[derive(Clone, Debug)]
pub struct ScanExec {
    pub(super) reader: Arc<Reader>,
    splits: Arc<[Split]>,
    pub(super) narrowings: Vec<Narrowing>,
    properties: Arc<PlanProperties>,
}

impl ScanExec {
    pub fn new(reader: Reader, splits: Vec<Split>) -> Self {
        let properties = single_partition(Arc::clone(&reader.schema));
        Self { reader: Arc::new(reader), splits: splits.into(), narrowings: Vec::new(), properties }
    }

    pub fn splits(&self) -> &[Split] {
        &self.splits
    }

    /// Whether both give the same rows.
    pub fn is_same(&self, other: &Self) -> bool {
        let is_same_split = |(a, b): (&Split, &Split)| {
            let is_same_part = match (&a.part, &b.part) {
                (Part::RowGroup(a), Part::RowGroup(b)) => (a.index, a.range()) == (b.index, b.range()),
                (Part::Block(a), Part::Block(b)) => a.bytes == b.bytes,
                _ => true,
            };
            a.file == b.file && is_same_part && a.partition_values == b.partition_values
        };
        self.reader.is_same(&other.reader)
            && self.splits.len() == other.splits.len()
            && self.splits.iter().zip(other.splits.iter()).all(is_same_split)
    }

    /// The same scan over other splits.
    pub fn with_splits(&self, splits: &[Split]) -> Self {
        Self { splits: splits.into(), ..self.clone() }
    }

    /// Its rows before any is skipped, if a range of them can be read without the others.
    pub fn length(&self) -> Option<u64> {
        matches!(self.reader.decoder, Decoder::Parquet(_)).then(|| rows_of(&self.splits))
    }

    /// The same scan over a range of its [`length`](Self::length).
    pub fn part(&self, rows: Range<u64>) -> Option<Self> {
        let mut splits = Vec::new();
        let mut start = 0;
        for split in self.splits.iter() {
            let end = start + split.size().rows;
            if rows.start.max(start) < rows.end.min(end) {
                splits.push(split.rows(rows.start.max(start) - start..rows.end.min(end) - start)?);
            }
            start = end;
        }
        Some(self.with_splits(&splits))
    }

    /// Runs the scan. If it has a length, rows are numbered as [`part`](Self::part) counts them.
    pub fn numbered_batches(&self, context: Arc<TaskContext>) -> NumberedBatches {
        let reader = Arc::clone(&self.reader);
        let files = self.by_file().map(<[Split]>::to_vec).collect_vec();
        let files_at_once = match reader.decoder {
            Decoder::Parquet(_) => PARQUET_FILES_AT_ONCE,
            Decoder::Blocks(_) | Decoder::Text(_) => 1,
        };
        let mut rows_before = 0;
        let opened = stream::iter(files).map(move |splits| {
            let batches = reader.read(&context, &splits, rows_before);
            rows_before += rows_of(&splits);
            future::ready(batches)
        });
        opened.buffered(files_at_once).try_flatten().try_filter(|rows| future::ready(rows.batch.num_rows() > 0)).boxed()
    }

    fn by_file(&self) -> impl Iterator<Item = &[Split]> {
        // The same file may be named twice, and is then read twice.
        self.splits.chunk_by(|a, b| a.file == b.file && a.part.precedes(&b.part))
    }
}

fn rows_of(splits: &[Split]) -> u64 {
    splits.iter().map(|split| split.size().rows).sum()
}

impl DisplayAs for ScanExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let format = match self.reader.decoder {
            Decoder::Parquet(_) => "Parquet",
            Decoder::Blocks(ref decoder) => decoder.name(),
            Decoder::Text(_) => "text",
        };
        let columns = self.reader.schema.fields().iter().map(|field| field.name()).join(", ");
        write!(f, "Scan {format}: files={}", self.splits.iter().dedup_by(|a, b| a.file == b.file).count())?;
        if !self.reader.key_filters.is_empty() {
            let filtered = self.reader.key_filters.iter().map(|filter| self.reader.stored.field(filter.column).name());
            write!(f, ", keyFilters=[{}]", filtered.format(", "))?;
        }
        write!(f, ", columns=[{columns}]")
    }
}

impl ExecutionPlan for ScanExec {
    operator_basics!("ScanExec");

    fn execute(&self, _: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let rows = self.numbered_batches(context).map_ok(|rows| rows.batch);
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), rows)))
    }
}

/// What a join's keys have done to a scan.
#[derive(Clone, Debug)]
pub struct Narrowing {
    pub column: String,
    pub position: usize,
    pub keys: u64,
    pub skipped_splits: usize,
}
