//! Yields the chosen rows of an open file. Under a sieve, each flat column is decoded only for the rows that are left.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::DataType;
use datafusion::common::{Result, internal_datafusion_err};
use datafusion::parquet::arrow::async_reader::ParquetRecordBatchStream;
use datafusion::parquet::file::metadata::ParquetMetaData;
use futures::TryStreamExt;
use itertools::Itertools;

use super::flat::FlatColumn;
use super::footer::RowGroup;
use super::input::Input;
use super::panics::{caught, caught_async};
use super::projection::Projection;
use crate::conditions::within;
use crate::scan::{NumberedRows, Sieve, pick};

/// A sieve that leaves few rows takes up to this many batches at once, so that those which it yields are not thin.
const MOST_BATCHES_IN_WINDOW: usize = 8;
const WRONG_COUNT: &str = "its pages do not hold the number of rows that its footer gives";

/// Rows to read, after the number of the first.
pub type Numbered = (u64, RowGroup);

/// The columns that the library decodes, for all chosen rows.
pub struct WholeColumns {
    projection: Projection,
    batches: ParquetRecordBatchStream<Input>,
    /// The part of the last batch that lies beyond skipped rows.
    waiting: Option<RecordBatch>,
}

impl WholeColumns {
    pub fn new(projection: Projection, batches: ParquetRecordBatchStream<Input>) -> Self {
        Self { projection, batches, waiting: None }
    }

    async fn next(&mut self, input: &Input, most: usize) -> Result<Option<RecordBatch>> {
        if self.waiting.is_none() {
            let decoded = caught_async(self.batches.try_next()).await.map_err(|error| input.failure(error))?;
            let converted = decoded.map(|rows| self.projection.apply(&rows)).transpose();
            self.waiting = converted.map_err(|error| within(&input.file.location, error))?;
        }
        Ok(match self.waiting.take() {
            Some(batch) if batch.num_rows() > most => {
                self.waiting = Some(batch.slice(most, batch.num_rows() - most));
                Some(batch.slice(0, most))
            }
            other => other,
        })
    }
}

/// The columns that are decoded only for the rows which a sieve has left.
pub struct FlatColumns {
    metadata: Arc<ParquetMetaData>,
    /// Of all columns, whether flat or not.
    projection: Projection,
    /// Positions in the projection.
    columns: Vec<usize>,
    row_groups: VecDeque<Numbered>,
    /// The row group that is being read, and a reader for each of `columns`.
    open: Option<(Numbered, Vec<FlatColumn>)>,
}

impl FlatColumns {
    /// The columns that can be flat in all these row groups.
    pub fn possible(metadata: &ParquetMetaData, projection: &Projection, row_groups: &[Numbered]) -> Vec<usize> {
        let is_flat = |column: &usize| {
            source(projection, *column).is_some_and(|(leaf, data_type)| {
                let mut groups = row_groups.iter().map(|(_, group)| metadata.row_group(group.index));
                groups
                    .all(|group| group.columns().get(leaf).is_some_and(|chunk| FlatColumn::can_read(chunk, data_type)))
            })
        };
        (0..projection.sources.len()).filter(is_flat).collect()
    }

    pub fn new(
        metadata: Arc<ParquetMetaData>,
        projection: Projection,
        columns: Vec<usize>,
        row_groups: Vec<Numbered>,
    ) -> Self {
        Self { metadata, projection, columns, row_groups: row_groups.into(), open: None }
    }

    /// Opens the row group that has a row's number, and gives the row's position in it.
    async fn turn_to(&mut self, input: &Input, number: u64) -> Result<usize> {
        let has_row = |(first_number, group): &Numbered| number < first_number + group.size.rows;
        let (first_number, group) = match &self.open {
            Some((group, _)) if has_row(group) => *group,
            _ => {
                self.open = None;
                let group = std::iter::from_fn(|| self.row_groups.pop_front()).find(has_row);
                let group = group.ok_or_else(|| internal_datafusion_err!("a row lies in no row group"))?;
                self.open = Some((group, self.readers(input, group.1.index).await?));
                group
            }
        };
        Ok((group.first + (number - first_number)) as usize)
    }

    async fn readers(&mut self, input: &Input, group: usize) -> Result<Vec<FlatColumn>> {
        let group = self.metadata.row_group(group);
        let sources = self.columns.iter().filter_map(|column| source(&self.projection, *column)).collect_vec();
        let ranges = sources.iter().map(|(leaf, _)| group.column(*leaf).byte_range());
        let chunks = input.chunks(ranges.map(|(start, length)| start..start + length).collect()).await?;
        let rows = group.num_rows() as usize;
        let readers = sources.iter().zip(chunks);
        let readers =
            readers.map(|((leaf, data_type), chunk)| FlatColumn::new(chunk, group.column(*leaf), data_type, rows));
        readers.try_collect().map_err(|error| input.failure(error))
    }
}

/// The leaf that a column is, and the type into which that is decoded.
fn source(projection: &Projection, column: usize) -> Option<(usize, &DataType)> {
    let (at, _) = projection.sources[column].as_ref()?;
    Some((projection.layout.columns[*at].leaves.start, projection.layout.stored.field(*at).data_type()))
}

pub struct Reading {
    pub input: Input,
    /// Of the rows that are still to come. No run crosses the end of a row group.
    pub numbers: VecDeque<Range<u64>>,
    pub whole: Option<WholeColumns>,
    pub sifting: Option<Sifting>,
    pub batch_rows: usize,
}

pub struct Sifting {
    sieve: Sieve,
    flat: FlatColumns,
    /// How many batches to take at once, if no column is read whole.
    batches: usize,
    /// What the last window gave beyond one batch.
    waiting: Option<NumberedRows>,
}

impl Sifting {
    pub fn new(sieve: Sieve, flat: FlatColumns) -> Self {
        Self { sieve, flat, batches: 1, waiting: None }
    }

    async fn sift(&mut self, input: &Input, span: Range<u64>, whole: Option<RecordBatch>) -> Result<NumberedRows> {
        let rows = (span.end - span.start) as usize;
        let first = self.flat.turn_to(input, span.start).await?;
        let FlatColumns { projection, columns, open, .. } = &mut self.flat;
        let read = |column: usize, positions: Option<&[u32]>| match (columns.binary_search(&column), &mut *open, &whole)
        {
            (Ok(flat), Some((_, readers)), _) => {
                let values = caught(|| readers[flat].read(first..first + rows, positions)).flatten();
                let values = values.map_err(|error| input.failure(error))?;
                projection.convert(column, &values).map_err(|error| within(&input.file.location, error))
            }
            (Err(flat_before), _, Some(whole)) => pick(whole.column(column - flat_before), positions),
            _ => Err(internal_datafusion_err!("a column has no reader")),
        };
        let (batch, positions) = self.sieve.sift(rows, read)?;
        self.batches = (rows / batch.num_rows().max(1)).clamp(1, MOST_BATCHES_IN_WINDOW);
        Ok(match positions {
            Some(positions) => NumberedRows::picked(span, positions, batch),
            None => NumberedRows::consecutive(span.start, batch),
        })
    }
}

impl Reading {
    pub async fn next(mut self) -> Result<Option<(NumberedRows, Self)>> {
        // Local reads never wait, and a task can be cancelled only where it yields.
        tokio::task::coop::consume_budget().await;
        let mut rows = match self.sifting.as_mut().and_then(|sifting| sifting.waiting.take()) {
            Some(waiting) => waiting,
            None if let Some(rows) = self.next_window().await? => rows,
            None => return Ok(None),
        };
        if let Some(sifting) = self.sifting.as_mut().filter(|_| rows.batch.num_rows() > self.batch_rows) {
            let number = rows.number_of(self.batch_rows);
            (rows, sifting.waiting) = rows.split_before(number);
        }
        Ok(Some((rows, self)))
    }

    async fn next_window(&mut self) -> Result<Option<NumberedRows>> {
        let run = self.numbers.pop_front();
        let most = run.as_ref().map_or(usize::MAX, |run| (run.end - run.start) as usize);
        let whole = match &mut self.whole {
            Some(columns) => columns.next(&self.input, most).await?,
            None => None,
        };
        if self.whole.is_some() && whole.is_some() != run.is_some() {
            return Err(self.input.damaged(WRONG_COUNT));
        }
        let Some(run) = run else { return Ok(None) };
        let window = self.batch_rows * self.sifting.as_ref().map_or(1, |sifting| sifting.batches);
        let span = run.start..run.start + whole.as_ref().map_or(most.min(window), RecordBatch::num_rows) as u64;
        if span.end < run.end {
            self.numbers.push_front(span.end..run.end);
        }
        match &mut self.sifting {
            Some(sifting) => sifting.sift(&self.input, span, whole).await.map(Some),
            None => Ok(whole.map(|batch| NumberedRows::consecutive(span.start, batch))),
        }
    }
}
