//! The bytes of one version of a file.

use std::fs::File;
use std::io::{BufReader, Read};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use bytes::Bytes;
use datafusion::common::{DataFusionError, Result};
use datafusion::parquet::arrow::arrow_reader::ArrowReaderOptions;
use datafusion::parquet::arrow::async_reader::AsyncFileReader;
use datafusion::parquet::errors::{ParquetError, Result as ParquetResult};
use datafusion::parquet::file::metadata::ParquetMetaData;
use datafusion::parquet::file::reader::{ChunkReader, Length};
use futures::future::{self, BoxFuture};
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt, stream};
use object_store::{OBJECT_STORE_COALESCE_DEFAULT, coalesce_ranges};
use unskew_stores::Stores;

use crate::conditions::{CANNOT_READ_FILE_FOOTER, UNREADABLE_FILE, blame};
use crate::data_file::DataFile;

pub const REQUESTS_AT_ONCE: usize = 32;
const PAGE_HEADER_BYTES: usize = 512;

/// What is to be read of a file, so that its first read can cover that.
#[derive(Clone, Copy)]
pub enum Purpose {
    Footer,
    Rows,
}

#[derive(Clone)]
pub struct Input {
    pub file: Arc<DataFile>,
    origin: Origin,
    /// The file's last bytes, or all of them.
    tail: Bytes,
}

#[derive(Clone)]
enum Origin {
    /// Read on the caller's thread: handing a small read to another takes longer than the read.
    Local(Arc<File>),
    Remote(Arc<Stores>),
}

impl Input {
    pub fn open(stores: &Arc<Stores>, file: DataFile) -> Result<Self> {
        let origin = match file.location.local() {
            Some(path) => Origin::Local(File::open(path).map_err(|error| file.unreadable_on_disk(error))?.into()),
            None => Origin::Remote(Arc::clone(stores)),
        };
        Ok(Self { file: Arc::new(file), origin, tail: Bytes::new() })
    }

    /// Whether reading all of the file costs little more than reading any part.
    pub fn is_small(&self) -> bool {
        match self.origin {
            Origin::Local(_) => self.file.size <= 32 << 10,
            Origin::Remote(_) => self.file.size <= 1 << 20,
        }
    }

    /// Reads the end of the file ahead.
    pub async fn fetch(&mut self, purpose: Purpose) -> Result<()> {
        let length = match (purpose, &self.origin) {
            (Purpose::Rows, _) if self.is_small() => self.file.size,
            (_, Origin::Local(_)) => 16 << 10,
            (_, Origin::Remote(_)) => 128 << 10,
        };
        self.tail = self.read(self.file.size.saturating_sub(length)..self.file.size).await?;
        Ok(())
    }

    pub async fn read(&self, range: Range<u64>) -> Result<Bytes> {
        if range.start > range.end || range.end > self.file.size {
            return Err(self.damaged("it points past its end"));
        }
        if range.is_empty() {
            return Ok(Bytes::new());
        }
        let tail_start = self.file.size - self.tail.len() as u64;
        if range.start >= tail_start {
            return Ok(self.tail.slice((range.start - tail_start) as usize..(range.end - tail_start) as usize));
        }
        match &self.origin {
            Origin::Remote(stores) => self.file.read(stores, range).await,
            Origin::Local(handle) => read_local(&self.file, handle, range),
        }
    }

    pub fn is_local(&self) -> bool {
        matches!(self.origin, Origin::Local(_))
    }

    /// Ranges from which pages can be read without waiting. Those of a local file are read only as far as they are needed.
    pub async fn chunks(&self, ranges: Vec<Range<u64>>) -> Result<Vec<Chunk>> {
        if ranges.iter().any(|range| range.end > self.file.size) {
            return Err(self.damaged("it points past its end"));
        }
        if let Origin::Local(handle) = &self.origin
            && !self.is_small()
        {
            return Ok(ranges.iter().map(|_| Chunk::OnDisk(Arc::clone(&self.file), Arc::clone(handle))).collect());
        }
        let fetched = ranges.iter().zip(self.read_each(ranges.clone()).await?);
        Ok(fetched.map(|(range, bytes)| Chunk::Fetched { start: range.start, bytes }).collect())
    }

    async fn read_each(&self, ranges: Vec<Range<u64>>) -> Result<Vec<Bytes>> {
        let is_one_request_each = matches!(self.origin, Origin::Remote(_));
        if is_one_request_each && ranges.iter().all(|range| range.start < range.end) {
            return coalesce_ranges(&ranges, |range| self.read(range), OBJECT_STORE_COALESCE_DEFAULT).await;
        }
        let mut parts = Vec::with_capacity(ranges.len());
        for range in ranges {
            parts.push(self.read(range).await?);
        }
        Ok(parts)
    }

    pub fn damaged(&self, cause: impl std::fmt::Display) -> DataFusionError {
        self.damaged_as(UNREADABLE_FILE, cause)
    }

    pub fn damaged_footer(&self, cause: impl std::fmt::Display) -> DataFusionError {
        self.damaged_as(CANNOT_READ_FILE_FOOTER, cause)
    }

    fn damaged_as(&self, condition: unskew_plan::Condition, cause: impl std::fmt::Display) -> DataFusionError {
        blame(condition, &self.file.location, format!("not a whole Parquet file ({cause})"))
    }

    /// A failed read, which the library passed on, or else its complaint about what was read.
    pub fn failure(&self, error: ParquetError) -> DataFusionError {
        if let Origin::Local(handle) = &self.origin
            && let Err(changed) = self.file.check_on_disk(handle)
        {
            return changed;
        }
        match error {
            ParquetError::External(cause) => match cause.downcast() {
                Ok(failed_read) => *failed_read,
                Err(cause) => self.damaged(cause),
            },
            other => blame(UNREADABLE_FILE, &self.file.location, other),
        }
    }
}

fn read_local(file: &DataFile, handle: &File, range: Range<u64>) -> Result<Bytes> {
    let mut bytes = vec![0; (range.end - range.start) as usize];
    let read = handle.read_exact_at(&mut bytes, range.start);
    // Checked afterwards, because a file may be rewritten in place while it is open.
    file.check_on_disk(handle)?;
    read.map_err(|error| file.unreadable_on_disk(error))?;
    Ok(bytes.into())
}

/// Fails if one of the files is no longer the version that was listed.
pub async fn check_versions(stores: &Arc<Stores>, files: Vec<DataFile>) -> Result<()> {
    let check = |file| async move { Input::open(stores, file)?.read(0..1).await.map(drop) };
    stream::iter(files).map(Ok).try_for_each_concurrent(REQUESTS_AT_ONCE, check).await
}

/// The pages of one column of a row group.
#[derive(Clone)]
pub enum Chunk {
    OnDisk(Arc<DataFile>, Arc<File>),
    Fetched { start: u64, bytes: Bytes },
}

impl Length for Chunk {
    fn len(&self) -> u64 {
        match self {
            Chunk::OnDisk(file, _) => file.size,
            Chunk::Fetched { start, bytes } => start + bytes.len() as u64,
        }
    }
}

impl ChunkReader for Chunk {
    type T = BufReader<ChunkCursor>;

    fn get_read(&self, start: u64) -> ParquetResult<Self::T> {
        Ok(BufReader::with_capacity(PAGE_HEADER_BYTES, ChunkCursor { chunk: self.clone(), position: start }))
    }

    fn get_bytes(&self, from: u64, length: usize) -> ParquetResult<Bytes> {
        match self {
            Chunk::OnDisk(file, handle) => read_local(file, handle, from..from + length as u64).map_err(passed_on),
            Chunk::Fetched { start, bytes } => bytes.get_bytes(from - start, length),
        }
    }
}

pub struct ChunkCursor {
    chunk: Chunk,
    position: u64,
}

impl Read for ChunkCursor {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        let length = buffer.len().min(self.chunk.len().saturating_sub(self.position) as usize);
        buffer[..length].copy_from_slice(&self.chunk.get_bytes(self.position, length)?);
        self.position += length as u64;
        Ok(length)
    }
}

fn passed_on(error: DataFusionError) -> ParquetError {
    ParquetError::External(error.into())
}

impl AsyncFileReader for Input {
    fn get_bytes(&mut self, range: Range<u64>) -> BoxFuture<'_, ParquetResult<Bytes>> {
        self.read(range).map_err(passed_on).boxed()
    }

    fn get_byte_ranges(&mut self, ranges: Vec<Range<u64>>) -> BoxFuture<'_, ParquetResult<Vec<Bytes>>> {
        self.read_each(ranges).map_err(passed_on).boxed()
    }

    fn get_metadata(&mut self, _: Option<&ArrowReaderOptions>) -> BoxFuture<'_, ParquetResult<Arc<ParquetMetaData>>> {
        future::err(ParquetError::General("a reader is always given its footer".to_owned())).boxed()
    }
}
