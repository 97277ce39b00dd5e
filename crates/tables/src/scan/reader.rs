//! Turns splits into the rows that a query asked for.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use arrow::array::Int64Array;
use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::SchemaRef;
use datafusion::common::{Result, internal_datafusion_err, internal_err};
use datafusion::execution::TaskContext;
use datafusion::physical_expr::PhysicalExprRef;
use futures::StreamExt;
use futures::stream::BoxStream;
use serde::{Deserialize, Serialize};
use unskew_plan::FileFact;
use unskew_stores::Stores;

use super::numbered::{NumberedBatches, NumberedRows};
use super::sieve::{KeyFilter, Sieve, pick};
use super::split::{Part, Split};
use crate::blocks::BlockDecoder;
use crate::conditions::within;
use crate::parquet::ParquetDecoder;
use crate::text::{Chunk, Layout, TextDecoder};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Decoder {
    Parquet(ParquetDecoder),
    Blocks(BlockDecoder),
    Text(TextDecoder),
}

/// What the scans of a task count. The task puts one among its configuration's extensions.
#[derive(Debug, Default)]
pub struct ScanCounters {
    pub rows: AtomicU64,
    /// The records that did not fit the schema, and were dropped or given NULLs.
    pub malformed_rows: AtomicU64,
}

impl ScanCounters {
    fn of(context: &TaskContext) -> Arc<Self> {
        context.session_config().get_extension().unwrap_or_default()
    }
}

/// What all splits of a scan share.
#[derive(Clone, Debug)]
pub struct Reader {
    /// The same for all scans of one opened table, in this process.
    pub table: usize,
    pub decoder: Decoder,
    /// The columns to yield.
    pub schema: SchemaRef,
    /// Those of them that are in the files. The others are partition columns.
    pub stored: SchemaRef,
    /// A condition on `stored`. Rows that fail it may be skipped, and are filtered out above the scan if they are not.
    pub filter: Option<PhysicalExprRef>,
    /// On `stored` too. A join above the scan drops the rows that fail them.
    pub key_filters: Vec<KeyFilter>,
}

impl Reader {
    pub(super) fn is_same(&self, other: &Self) -> bool {
        let has_no_keys = self.key_filters.is_empty() && other.key_filters.is_empty();
        has_no_keys && self.table == other.table && self.schema == other.schema && self.filter == other.filter
    }

    /// The rows of splits that all lie in one file. Those of row groups are numbered from `first_number`. The numbers of
    /// text, which is never read in ranges, mean nothing.
    pub(super) fn read(
        self: &Arc<Self>,
        context: &Arc<TaskContext>,
        splits: &[Split],
        first_number: u64,
    ) -> Result<NumberedBatches> {
        let reader = Arc::clone(self);
        let context = Arc::clone(context);
        let first = splits[0].clone();
        match &self.decoder {
            Decoder::Text(_) => {
                let chunks = self.cut(&context, &first)?;
                let parse = move |chunk: Result<Chunk>| reader.parse(&context, &first, &chunk?.bytes);
                Ok(chunks.map(move |chunk| Ok(NumberedRows::consecutive(first_number, parse(chunk)?))).boxed())
            }
            Decoder::Blocks(decoder) => {
                let Part::Block(block) = &first.part else { return internal_err!("a scan of blocks was given none") };
                let rows =
                    decoder.read(Stores::of(&context), first.file.clone(), block.clone(), Arc::clone(&self.stored));
                Ok(rows
                    .map(move |rows| {
                        Ok(NumberedRows::consecutive(first_number, reader.sifted(&context, &first, rows?)?))
                    })
                    .boxed())
            }
            Decoder::Parquet(decoder) => reader.read_parquet(decoder, context, splits, first_number),
        }
    }

    fn read_parquet(
        self: Arc<Self>,
        decoder: &ParquetDecoder,
        context: Arc<TaskContext>,
        splits: &[Split],
        mut number: u64,
    ) -> Result<NumberedBatches> {
        let mut row_groups = Vec::new();
        for split in splits {
            let Part::RowGroup(group) = split.part else {
                return internal_err!("a Parquet scan was given a text file");
            };
            row_groups.push((number, group));
            number += group.size.rows;
        }
        // The decoder would test NULL in place of a default.
        let has_defaults = splits[0].amendments.as_ref().is_some_and(|amendments| !amendments.defaults.is_empty());
        let (filter, key_filters) =
            if has_defaults { (None, &[][..]) } else { (self.filter.clone(), &self.key_filters[..]) };
        let sieve = Sieve::new(&self.stored, filter.as_ref(), key_filters)?;
        let rows =
            decoder.read(&context, splits[0].file.clone(), row_groups.clone(), Arc::clone(&self.stored), filter, sieve);
        let splits = splits.to_vec();
        let complete = move |mut rows: NumberedRows| {
            ScanCounters::of(&context).rows.fetch_add(rows.span.end - rows.span.start, Relaxed);
            // No batch crosses the end of a row group.
            let at = row_groups.partition_point(|(start, _)| *start <= rows.span.start) - 1;
            let (start, group) = row_groups[at];
            let index_of = |number: u64| group.positions().start + number - start;
            if let Some(amendments) = &splits[at].amendments {
                rows = amendments.apply(rows, index_of)?;
            }
            let batch =
                self.complete(&splits[at], rows.batch.clone(), &|row| index_of(rows.number_of(row)).cast_signed())?;
            Ok(rows.with_batch(batch))
        };
        Ok(rows.map(move |rows| complete(rows?)).boxed())
    }

    pub(super) fn cut(&self, context: &TaskContext, split: &Split) -> Result<BoxStream<'static, Result<Chunk>>> {
        let (decoder, layout) = self.as_text(split)?;
        Ok(decoder.chunks(Stores::of(context), split.file.clone(), layout.clone()))
    }

    pub(super) fn parse(&self, context: &TaskContext, split: &Split, chunk: &[u8]) -> Result<RecordBatch> {
        let (decoder, layout) = self.as_text(split)?;
        let parsed = decoder.parse(layout, chunk, &self.stored).map_err(|error| within(&split.file.location, error))?;
        ScanCounters::of(context).malformed_rows.fetch_add(parsed.malformed, Relaxed);
        self.sifted(context, split, parsed.rows)
    }

    /// For rows that were decoded without regard to the key filters.
    fn sifted(&self, context: &TaskContext, split: &Split, mut rows: RecordBatch) -> Result<RecordBatch> {
        ScanCounters::of(context).rows.fetch_add(rows.num_rows() as u64, Relaxed);
        if !self.key_filters.is_empty() {
            let mut sieve = Sieve::new(&self.stored, None, &self.key_filters)?;
            rows = sieve.sift(rows.num_rows(), |column, positions| pick(rows.column(column), positions))?.0;
        }
        self.complete(split, rows, &|row| row as i64)
    }

    fn as_text<'a>(&'a self, split: &'a Split) -> Result<(&'a TextDecoder, &'a Layout)> {
        match (&self.decoder, &split.part) {
            (Decoder::Text(decoder), Part::Records(layout)) => Ok((decoder, layout)),
            _ => internal_err!("only text is cut into chunks"),
        }
    }

    /// Adds a file's partition columns and facts. `index_of` gives a row's place in the file.
    fn complete(&self, split: &Split, stored: RecordBatch, index_of: &dyn Fn(usize) -> i64) -> Result<RecordBatch> {
        let (_, columns, rows) = stored.into_parts();
        let mut stored = self.stored.fields().iter().zip(columns).peekable();
        let mut partition_values = split.partition_values.iter();
        let mut columns = Vec::with_capacity(self.schema.fields().len());
        for field in self.schema.fields() {
            columns.push(match stored.next_if(|(stored, _)| stored.name() == field.name()) {
                Some((_, column)) => column,
                None if field.name() == FileFact::RowIndex.column() => {
                    Arc::new(Int64Array::from_iter_values((0..rows).map(index_of)))
                }
                None => partition_values
                    .next()
                    .ok_or_else(|| internal_datafusion_err!("a split has no value for {}", field.name()))?
                    .to_array_of_size(rows)?,
            });
        }
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        Ok(RecordBatch::try_new_with_options(Arc::clone(&self.schema), columns, &options)?)
    }
}
