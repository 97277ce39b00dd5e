//! Reads some row groups of one file, or ranges of their rows, inside a task.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use arrow::datatypes::{Field, SchemaRef};
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::{DataFusionError, Result};
use datafusion::datasource::physical_plan::parquet::BloomFilterStatistics;
use datafusion::execution::TaskContext;
use datafusion::parquet::arrow::ParquetRecordBatchStreamBuilder as Builder;
use datafusion::parquet::arrow::ProjectionMask;
use datafusion::parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, RowSelection};
use datafusion::parquet::errors::Result as ParquetResult;
use datafusion::parquet::file::metadata::{PageIndexPolicy, ParquetMetaData, ParquetMetaDataReader, RowGroupMetaData};
use datafusion::physical_expr::PhysicalExprRef;
use futures::{FutureExt, StreamExt, TryFutureExt, stream};
use serde::{Deserialize, Serialize};
use unskew_stores::Stores;

use super::bounds::{ColumnFacts, column_facts};
use super::footer::{Footer, Footers, with_row_groups};
use super::input::{Input, Purpose};
use super::panics::caught_async;
use super::projection::Projection;
use super::pruning::Pruner;
use super::reading::{FlatColumns, Numbered, Reading, Sifting, WholeColumns};
use crate::conditions::within;
use crate::data_file::DataFile;
use crate::scan::{NumberedBatches, Sieve};

/// Fewer rows are decoded sooner than Bloom filters and the page index are read.
const LEAST_ROWS_TO_PRUNE: u64 = 8192;
/// Wide rows are decoded in batches of about this size.
const BATCH_BYTES: u64 = 4 << 20;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ParquetDecoder {
    pub(super) footers: Arc<Footers>,
}

impl ParquetDecoder {
    /// `None` also where the footer has not been kept.
    pub fn facts(&self, file: &DataFile, row_group: usize, column: &Field) -> Option<ColumnFacts> {
        column_facts(&self.footers.footer(file)?, row_group, column)
    }

    /// Rows that fail `filter` may be skipped. A remote file is opened at once, so that a caller can open several ahead.
    pub fn read(
        &self,
        context: &Arc<TaskContext>,
        file: DataFile,
        row_groups: Vec<Numbered>,
        columns: SchemaRef,
        filter: Option<PhysicalExprRef>,
        sieve: Sieve,
    ) -> NumberedBatches {
        let is_local = file.location.local().is_some();
        let batch_rows = context.session_config().batch_size();
        let opening = open(Arc::clone(&self.footers), Stores::of(context), file, columns);
        let opening =
            opening.and_then(move |file| async move { file.rows(row_groups, filter, sieve, batch_rows).await });
        if is_local {
            return opening.try_flatten_stream().boxed();
        }
        let joined = SpawnedTask::spawn(opening)
            .map(|joined| joined.map_err(|error| DataFusionError::ExecutionJoin(error.into()))?);
        joined.try_flatten_stream().boxed()
    }
}

struct OpenFile {
    input: Input,
    footer: Footer,
    projection: Projection,
}

async fn open(footers: Arc<Footers>, stores: Arc<Stores>, file: DataFile, columns: SchemaRef) -> Result<OpenFile> {
    let mut input = Input::open(&stores, file)?;
    let kept = footers.footer(&input.file);
    let is_fetched = kept.is_none();
    let footer = match kept {
        Some(footer) => footer,
        None => footers.read(&mut input, Purpose::Rows).await?,
    };
    let projection = Projection::new(&footer.summary.layout, &columns);
    let projection = projection.map_err(|error| within(&input.file.location, error))?;
    if !is_fetched && projection.is_empty() {
        // Nothing else would be read, and a count of a file that has changed since must fail too.
        input.read(0..1).await?;
    } else if !is_fetched && input.is_small() {
        input.fetch(Purpose::Rows).await?;
    }
    Ok(OpenFile { input, footer, projection })
}

/// The rows to decode.
struct Choice {
    metadata: Arc<ParquetMetaData>,
    /// Positions in `metadata`, of the row groups that are `kept`.
    row_groups: Vec<usize>,
    kept: Vec<Numbered>,
    /// Among the rows of those row groups.
    rows: RowSelection,
    numbers: VecDeque<Range<u64>>,
}

impl OpenFile {
    async fn rows(
        self,
        row_groups: Vec<Numbered>,
        filter: Option<PhysicalExprRef>,
        sieve: Sieve,
        batch_rows: usize,
    ) -> Result<NumberedBatches> {
        // The whole row groups count, or what is skipped would depend on how finely they were cut.
        let whole_rows = |(_, group): &Numbered| self.footer.metadata.row_group(group.index).num_rows() as u64;
        let is_worth_pruning = row_groups.iter().map(whole_rows).sum::<u64>() >= LEAST_ROWS_TO_PRUNE;
        let filter = filter.filter(|_| is_worth_pruning);
        let pruner = filter.and_then(|filter| Pruner::new(&filter, &self.projection.columns));
        let choice = caught_async(self.choose(row_groups, pruner.as_ref())).await;
        let mut choice = choice.map_err(|error| self.input.failure(error))?;
        let Self { footer, projection, .. } = &self;
        let mask = projection.mask(footer.metadata.file_metadata().schema_descr());
        let widths = choice.kept.iter().map(|(_, group)| row_bytes(footer.metadata.row_group(group.index), &mask));
        let batch_rows = batch_rows.min((BATCH_BYTES / widths.max().unwrap_or(0).max(1)).max(1) as usize);

        let sieve = Some(sieve).filter(|sieve| is_worth_pruning && !sieve.is_empty());
        // Of a remote file, only the library fetches single pages.
        let fetches_pages = !self.input.is_local() && choice.metadata.offset_index().is_some();
        let flat = match sieve.is_some() && !fetches_pages {
            true => FlatColumns::possible(&footer.metadata, projection, &choice.kept),
            false => Vec::new(),
        };
        let others: Vec<_> = (0..projection.sources.len()).filter(|column| !flat.contains(column)).collect();
        let numbers = std::mem::take(&mut choice.numbers);
        let kept = std::mem::take(&mut choice.kept);
        let whole =
            (flat.is_empty() || !others.is_empty()).then(|| self.decode(&others, choice, batch_rows)).transpose()?;
        let flat = FlatColumns::new(self.footer.metadata, self.projection, flat, kept);
        let sifting = sieve.map(|sieve| Sifting::new(sieve, flat));
        Ok(stream::try_unfold(Reading { input: self.input, numbers, whole, sifting, batch_rows }, Reading::next)
            .boxed())
    }

    fn builder(&self, metadata: &Arc<ParquetMetaData>) -> ParquetResult<Builder<Input>> {
        let options = ArrowReaderOptions::new().with_schema(Arc::clone(&self.projection.layout.stored));
        Ok(Builder::new_with_metadata(self.input.clone(), ArrowReaderMetadata::try_new(Arc::clone(metadata), options)?))
    }

    fn decode(&self, columns: &[usize], choice: Choice, batch_rows: usize) -> Result<WholeColumns> {
        let projection =
            Projection::new(&self.projection.layout, &Arc::new(self.projection.columns.project(columns)?))?;
        let mask = projection.mask(choice.metadata.file_metadata().schema_descr());
        let batches = self.builder(&choice.metadata).and_then(|builder| {
            let mut builder = builder.with_projection(mask).with_batch_size(batch_rows);
            if choice.rows.skipped_row_count() > 0 {
                builder = builder.with_row_selection(choice.rows);
            }
            builder.with_row_groups(choice.row_groups).build()
        });
        Ok(WholeColumns::new(projection, batches.map_err(|error| self.input.failure(error))?))
    }

    /// Planning has used the row groups' statistics. What needs further reads is left to the task.
    async fn choose(&self, mut row_groups: Vec<Numbered>, pruner: Option<&Pruner>) -> ParquetResult<Choice> {
        if let Some(pruner) = pruner {
            row_groups = self.by_bloom_filters(pruner, row_groups).await?;
        }
        let whole = &self.footer.metadata;
        let in_range = |(_, group): &Numbered| {
            let range = group.first as usize..group.range().end as usize;
            RowSelection::from_consecutive_ranges([range].into_iter(), whole.row_group(group.index).num_rows() as usize)
        };
        let mut selections: Vec<RowSelection> = row_groups.iter().map(in_range).collect();
        let skips = |selections: &[RowSelection]| selections.iter().any(|rows| rows.skipped_row_count() > 0);
        let mut metadata = Arc::clone(whole);
        let mut indices: Vec<usize> = row_groups.iter().map(|(_, group)| group.index).collect();
        if pruner.is_some() || skips(&selections) {
            let indexed = self.with_page_index(&indices).await?;
            if let Some(pruner) = pruner {
                for (group, rows) in selections.iter_mut().enumerate() {
                    *rows = rows.intersection(&pruner.pages(&self.projection, &indexed, group));
                }
            }
            if skips(&selections) {
                metadata = indexed;
                indices = (0..indices.len()).collect();
            }
        }
        let numbers = row_groups.iter().zip(&selections).flat_map(|(group, rows)| numbers_of(group, rows)).collect();
        Ok(Choice {
            metadata,
            row_groups: indices,
            kept: row_groups,
            rows: selections.into_iter().flat_map(Vec::from).collect(),
            numbers,
        })
    }

    async fn by_bloom_filters(&self, pruner: &Pruner, row_groups: Vec<Numbered>) -> ParquetResult<Vec<Numbered>> {
        let columns = pruner.bloom_columns(&self.projection);
        if columns.is_empty() {
            return Ok(row_groups);
        }
        let mut reader = self.builder(&self.footer.metadata)?;
        let mut kept = Vec::new();
        for (first_number, group) in row_groups {
            let mut filters = BloomFilterStatistics::new();
            for (name, leaf) in &columns {
                if let Some(filter) = reader.get_row_group_column_bloom_filter(group.index, *leaf).await? {
                    let column = reader.parquet_schema().column(*leaf);
                    filters.insert(name, filter, column.physical_type(), column.type_length());
                }
            }
            if pruner.may_pass(&filters) {
                kept.push((first_number, group));
            }
        }
        Ok(kept)
    }

    /// Under a footer with only this task's row groups, only their part of the index is read.
    async fn with_page_index(&self, row_groups: &[usize]) -> ParquetResult<Arc<ParquetMetaData>> {
        let whole = &self.footer.metadata;
        let own = row_groups.iter().map(|group| whole.row_group(*group).clone()).collect();
        let mut reader = ParquetMetaDataReader::new_with_metadata(with_row_groups(whole.file_metadata(), own))
            .with_page_index_policy(PageIndexPolicy::Optional);
        reader.load_page_index(&mut self.input.clone()).await?;
        Ok(Arc::new(reader.finish()?))
    }
}

/// The numbers of the rows that are selected from a whole row group.
fn numbers_of((first_number, group): &Numbered, selection: &RowSelection) -> Vec<Range<u64>> {
    let mut numbers = Vec::new();
    let mut row = 0;
    for selector in selection.iter() {
        if !selector.skip && selector.row_count > 0 {
            let start = first_number + (row - group.first);
            numbers.push(start..start + selector.row_count as u64);
        }
        row += selector.row_count as u64;
    }
    numbers
}

/// What a row takes once it is decoded, as far as the footer tells.
fn row_bytes(group: &RowGroupMetaData, mask: &ProjectionMask) -> u64 {
    let mut bytes = 0u64;
    for (_, column) in group.columns().iter().enumerate().filter(|(leaf, _)| mask.leaf_included(*leaf)) {
        // Encodings hide how much there is, so every value counts as a bigint at least.
        let least = column.num_values().saturating_mul(size_of::<i64>() as i64);
        let most = least.max(column.uncompressed_size()).max(column.unencoded_byte_array_data_bytes().unwrap_or(0));
        bytes = bytes.saturating_add(most.unsigned_abs());
    }
    bytes / group.num_rows().max(1).unsigned_abs()
}
