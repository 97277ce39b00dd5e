//! Where chunks are kept. On disk, in both backends, they are cut into blocks that can each be read alone.

use std::any::Any;
use std::fmt::Debug;
use std::io::{BufWriter, Write};
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::buffer::Buffer;
use arrow::ipc::reader::StreamDecoder;
use arrow::ipc::writer::StreamWriter;
use async_trait::async_trait;
use datafusion::common::{Result, exec_err};
use serde::{Deserialize, Serialize};

use super::writer::{batch_bytes, compact};

/// A block ends at the first bucket boundary past this size, and at the latest at eight times it.
const BLOCK_BYTES: usize = 32 << 10;

/// The rows that one task wrote, numbered through all its chunks.
#[async_trait]
pub trait Blocks: Any + Debug + Send + Sync {
    /// `rows` lies within one chunk.
    async fn read(&self, rows: Range<u64>) -> Result<Vec<RecordBatch>>;

    /// Whether reading crosses the network.
    fn is_remote(&self) -> bool {
        false
    }
}

pub trait ChunkSink: Send {
    /// `starts` are the rows at which the chunk's buckets begin.
    fn push(&mut self, chunk: RecordBatch, starts: &[u32]) -> Result<()>;
}

/// The row and the byte at which each block of a file ends.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct BlockIndex(pub Vec<(u64, u64)>);

/// Some rows of a file: the blocks that hold them, and their place among those blocks' rows.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Extent {
    pub bytes: Range<u64>,
    pub rows: Range<u64>,
}

impl BlockIndex {
    pub fn end(&self) -> (u64, u64) {
        self.0.last().copied().unwrap_or_default()
    }

    pub fn locate(&self, rows: Range<u64>) -> Extent {
        let before =
            self.0[..self.0.partition_point(|(end, _)| *end <= rows.start)].last().copied().unwrap_or_default();
        let last = self.0.get(self.0.partition_point(|(end, _)| *end < rows.end)).copied().unwrap_or(self.end());
        Extent { bytes: before.1..last.1, rows: rows.start - before.0..rows.end - before.0 }
    }
}

impl Extent {
    /// `bytes` holds the extents' blocks, one extent after another.
    pub fn decode(extents: &[Extent], bytes: Vec<u8>) -> Result<Vec<RecordBatch>> {
        let (bytes, mut start, mut batches) = (Buffer::from_vec(bytes), 0, Vec::new());
        for extent in extents {
            let length = (extent.bytes.end - extent.bytes.start) as usize;
            extent.decode_into(bytes.slice_with_length(start, length), &mut batches)?;
            start += length;
        }
        Ok(batches)
    }

    fn decode_into(&self, mut rest: Buffer, batches: &mut Vec<RecordBatch>) -> Result<()> {
        let mut position = 0;
        while let Some((length, _)) = rest.split_first_chunk::<8>() {
            let length = u64::from_le_bytes(*length) as usize;
            if length > rest.len() - 8 {
                break;
            }
            let Some(block) = StreamDecoder::new().decode(&mut rest.slice_with_length(8, length))? else { break };
            let clip = |row: u64| (row.saturating_sub(position) as usize).min(block.num_rows());
            batches.push(block.slice(clip(self.rows.start), clip(self.rows.end) - clip(self.rows.start)));
            position += block.num_rows() as u64;
            rest = rest.slice(8 + length);
        }
        if position < self.rows.end {
            return exec_err!("a shuffle file is damaged or cut short");
        }
        Ok(())
    }
}

/// Each block is its length, then an Arrow IPC stream of one batch.
pub struct BlockFile<W: Write> {
    file: BufWriter<W>,
    index: BlockIndex,
}

impl<W: Write> BlockFile<W> {
    pub fn new(file: W) -> Self {
        Self { file: BufWriter::with_capacity(1 << 20, file), index: BlockIndex::default() }
    }

    pub fn rows(&self) -> u64 {
        self.index.end().0
    }

    pub fn finish(self) -> Result<(W, BlockIndex)> {
        Ok((self.file.into_inner().map_err(std::io::IntoInnerError::into_error)?, self.index))
    }

    fn write_block(&mut self, block: RecordBatch) -> Result<()> {
        let columns = block.columns().iter().map(|column| compact(Arc::clone(column))).collect();
        let options = RecordBatchOptions::new().with_row_count(Some(block.num_rows()));
        let block = RecordBatch::try_new_with_options(block.schema(), columns, &options)?;
        let mut stream = StreamWriter::try_new(Vec::new(), block.schema_ref())?;
        stream.write(&block)?;
        let bytes = stream.into_inner()?;
        self.file.write_all(&(bytes.len() as u64).to_le_bytes())?;
        self.file.write_all(&bytes)?;
        let (rows, offset) = self.index.end();
        self.index.0.push((rows + block.num_rows() as u64, offset + 8 + bytes.len() as u64));
        Ok(())
    }
}

impl<W: Write + Send> ChunkSink for BlockFile<W> {
    fn push(&mut self, chunk: RecordBatch, starts: &[u32]) -> Result<()> {
        let least = (BLOCK_BYTES * chunk.num_rows() / batch_bytes(&chunk).max(1) as usize).max(1);
        let mut start = 0;
        while start < chunk.num_rows() {
            let boundary = starts.get(starts.partition_point(|row| (*row as usize) < start + least));
            let end = boundary.map_or(chunk.num_rows(), |row| *row as usize).min(start + 8 * least);
            self.write_block(chunk.slice(start, end - start))?;
            start = end;
        }
        Ok(())
    }
}
