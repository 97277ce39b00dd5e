//! Reads footers, and keeps them so that planning and the tasks of this process read each once.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use datafusion::common::{DataFusionError, Result};
use datafusion::parquet::file::FOOTER_SIZE;
use datafusion::parquet::file::metadata::{
    ColumnChunkMetaData, FileMetaData, FooterTail, ParquetMetaData, ParquetMetaDataOptions, ParquetMetaDataReader,
    ParquetStatisticsPolicy, RowGroupMetaData,
};
use datafusion::parquet::schema::types::SchemaDescPtr;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use unskew_core::rules::{Size, proportion};
use unskew_stores::about;

use super::input::{Input, Purpose};
use super::layout::{Layout, NOTES, note};
use super::panics::caught;
use super::rules::Rules;
use crate::data_file::DataFile;

/// What the footers of all tables may take. Further ones are read again when needed: a scan goes through its files in
/// order, so making room would always drop the ones that are needed next.
const MAX_KEPT_BYTES: usize = 64 << 20;
/// Roughly what the description of one column in one row group, or in the schema, takes once it is parsed.
const COLUMN_BYTES: usize = 450;

static KEPT_BYTES: AtomicUsize = AtomicUsize::new(0);

/// The rows of a row group, or a range of them.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct RowGroup {
    pub index: usize,
    /// How many rows the file has before it.
    pub rows_before: u64,
    /// The row at which the range starts.
    pub first: u64,
    /// The bytes are those of the columns that are read, without compression.
    pub size: Size,
    /// All its columns, as they are in the file.
    pub stored_bytes: u64,
    /// What the reader of any range must fetch. Without an index of the pages, that is the whole row group.
    pub least_read_bytes: u64,
}

impl RowGroup {
    fn new(index: usize, rows_before: u64, group: &RowGroupMetaData) -> Self {
        let stored_bytes = group.compressed_size() as u64;
        let has_page_index = group.columns().iter().all(|column| column.offset_index_offset().is_some());
        Self {
            index,
            rows_before,
            first: 0,
            size: Size { rows: group.num_rows() as u64, bytes: group.columns().iter().map(inflated_bytes).sum() },
            stored_bytes,
            least_read_bytes: if has_page_index { 0 } else { stored_bytes },
        }
    }

    pub fn range(&self) -> Range<u64> {
        self.first..self.first + self.size.rows
    }

    /// Of its rows in the file.
    pub fn positions(&self) -> Range<u64> {
        self.rows_before + self.first..self.rows_before + self.range().end
    }

    /// Some of these rows, counted from the first of them.
    pub fn part(self, rows: Range<u64>) -> Self {
        let count = rows.end - rows.start;
        let stored_bytes = proportion(self.stored_bytes, count, self.size.rows);
        Self { first: self.first + rows.start, size: self.size.of_rows(count), stored_bytes, ..self }
    }
}

/// A damaged footer may give any number, and sums of these must not overflow.
fn inflated_bytes(column: &ColumnChunkMetaData) -> u64 {
    column.uncompressed_size().clamp(0, 1 << 36) as u64
}

/// The small part of a footer, which is always kept.
#[derive(Clone)]
pub struct Summary {
    pub layout: Arc<Layout>,
    /// Those that have rows.
    pub row_groups: Arc<[RowGroup]>,
    /// The bytes of each leaf column without compression. Only where rows are so wide that their bytes are their work.
    pub leaf_bytes: Option<Arc<[u64]>>,
}

impl Summary {
    fn new(layout: Arc<Layout>, metadata: &ParquetMetaData) -> Self {
        let groups = metadata.row_groups();
        let row_groups = groups.iter().enumerate().scan(0u64, |rows, (index, group)| {
            let rows_before = std::mem::replace(rows, rows.wrapping_add(group.num_rows() as u64));
            Some(RowGroup::new(index, rows_before, group))
        });
        let row_groups: Arc<[RowGroup]> = row_groups.filter(|group| group.size.rows > 0).collect();
        let is_wide = row_groups.iter().any(|group| group.size.work() > group.size.rows);
        let of_leaf = |leaf| groups.iter().filter_map(|group| group.columns().get(leaf)).map(inflated_bytes).sum();
        let leaves = 0..metadata.file_metadata().schema_descr().num_columns();
        Self { layout, row_groups, leaf_bytes: is_wide.then(|| leaves.map(of_leaf).collect()) }
    }
}

#[derive(Clone)]
pub struct Footer {
    pub summary: Summary,
    pub metadata: Arc<ParquetMetaData>,
}

pub enum Fault {
    /// The bytes are no footer, and will be none on another try.
    Damaged(DataFusionError),
    Other(DataFusionError),
}

impl From<Fault> for DataFusionError {
    fn from(fault: Fault) -> Self {
        let (Fault::Damaged(error) | Fault::Other(error)) = fault;
        error
    }
}

/// The footers of one table. Another process is sent only the rules.
#[derive(Serialize, Deserialize)]
pub struct Footers {
    pub rules: Rules,
    #[serde(skip)]
    kept: Mutex<Kept>,
}

#[derive(Default)]
struct Kept {
    files: HashMap<String, (Summary, Option<Arc<ParquetMetaData>>)>,
    /// Most files of a table share a layout. They are found by a hash of the notes and the columns' names.
    layouts: HashMap<u64, Vec<(SchemaDescPtr, Arc<Layout>)>>,
    bytes: usize,
}

impl Drop for Kept {
    fn drop(&mut self) {
        KEPT_BYTES.fetch_sub(self.bytes, Relaxed);
    }
}

impl std::fmt::Debug for Footers {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.rules.fmt(f)
    }
}

impl Footers {
    pub fn new(rules: Rules) -> Self {
        Self { rules, kept: Mutex::default() }
    }

    pub fn summary(&self, file: &DataFile) -> Option<Summary> {
        let key = file.location.to_string();
        self.kept.lock().files.get(&key).map(|(summary, _)| summary.clone())
    }

    pub fn footer(&self, file: &DataFile) -> Option<Footer> {
        let key = file.location.to_string();
        let (summary, metadata) = self.kept.lock().files.get(&key)?.clone();
        Some(Footer { summary, metadata: metadata? })
    }

    pub async fn read(&self, input: &mut Input, purpose: Purpose) -> Result<Footer, Fault> {
        input.fetch(purpose).await.map_err(Fault::Other)?;
        let metadata =
            parse(&footer_bytes(input).await?).map_err(|cause| Fault::Damaged(input.damaged_footer(cause)))?;
        let layout = self.layout(metadata.file_metadata());
        let layout = layout.map_err(|error| Fault::Other(about(&input.file.location, error)))?;

        let summary = Summary::new(layout, &metadata);
        let mut metadata = metadata.into_builder();
        let row_groups = metadata.take_row_groups();
        let footer = Footer { summary, metadata: with_row_groups(metadata.build().file_metadata(), row_groups).into() };
        self.keep(&input.file, &footer);
        Ok(footer)
    }

    fn layout(&self, file: &FileMetaData) -> Result<Arc<Layout>> {
        let schema = file.schema_descr_ptr();
        let mut hasher = DefaultHasher::new();
        (file.created_by(), NOTES.map(|key| note(file, key))).hash(&mut hasher);
        for column in schema.columns() {
            column.name().hash(&mut hasher);
        }
        let hash = hasher.finish();

        let alike = self.kept.lock().layouts.get(&hash).cloned().unwrap_or_default();
        if let Some((_, layout)) = alike.into_iter().find(|(other, _)| other.root_schema() == schema.root_schema()) {
            return Ok(layout);
        }
        let layout = Arc::new(Layout::new(file, &self.rules)?);
        self.kept.lock().layouts.entry(hash).or_default().push((schema, Arc::clone(&layout)));
        Ok(layout)
    }

    fn keep(&self, file: &DataFile, footer: &Footer) {
        let columns = footer.metadata.file_metadata().schema_descr().num_columns();
        let bytes = (footer.metadata.num_row_groups() + 1) * columns * COLUMN_BYTES;
        let key = file.location.to_string();

        let mut kept = self.kept.lock();
        if kept.files.get(&key).is_some_and(|(_, metadata)| metadata.is_some()) {
            return;
        }
        let has_room = KEPT_BYTES.load(Relaxed) + bytes <= MAX_KEPT_BYTES;
        if has_room {
            KEPT_BYTES.fetch_add(bytes, Relaxed);
            kept.bytes += bytes;
        }
        kept.files.insert(key, (footer.summary.clone(), has_room.then(|| Arc::clone(&footer.metadata))));
    }
}

async fn footer_bytes(input: &Input) -> Result<Bytes, Fault> {
    let damaged = |cause: &str| Fault::Damaged(input.damaged_footer(cause));
    let end = input.file.size.checked_sub(FOOTER_SIZE as u64).ok_or_else(|| damaged("it is too short"))?;
    let tail = input.read(end..input.file.size).await.map_err(Fault::Other)?;
    let tail = FooterTail::try_from(&tail[..]).map_err(|_| damaged("it does not end in PAR1"))?;
    if tail.is_encrypted_footer() {
        return Err(Fault::Other(about(&input.file.location, "encrypted Parquet is not supported")));
    }
    let start = end.checked_sub(tail.metadata_length() as u64).ok_or_else(|| damaged("its start is missing"))?;
    input.read(start..end).await.map_err(Fault::Other)
}

fn parse(bytes: &[u8]) -> Result<ParquetMetaData, String> {
    let options = ParquetMetaDataOptions::new().with_size_stats_policy(ParquetStatisticsPolicy::SkipAll);
    let metadata = caught(|| ParquetMetaDataReader::decode_metadata_with_options(bytes, Some(&options)));
    let metadata = metadata.flatten().map_err(|error| error.to_string())?;
    let is_sound = |group: &RowGroupMetaData| {
        group.num_rows() >= 0
            && group.columns().iter().all(|column| {
                let start = column.dictionary_page_offset().unwrap_or(column.data_page_offset());
                start >= 0 && column.compressed_size() >= 0
            })
    };
    if !metadata.row_groups().iter().all(is_sound) {
        return Err("its footer holds a negative size".to_owned());
    }
    Ok(metadata)
}

/// A footer without notes. Its count of rows is that of the row groups: some writers leave it at 0, and the library
/// would then read none.
pub fn with_row_groups(file: &FileMetaData, row_groups: Vec<RowGroupMetaData>) -> ParquetMetaData {
    let rows = row_groups.iter().map(RowGroupMetaData::num_rows).fold(0, i64::saturating_add);
    ParquetMetaData::new(FileMetaData::new(file.version(), rows, None, None, file.schema_descr_ptr(), None), row_groups)
}
