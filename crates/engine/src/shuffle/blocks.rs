//! Where chunks are kept. On disk, in both backends, they are cut into blocks that can each be read alone.

use std::any::Any;
use std::fmt::Debug;
use std::io::{BufWriter, Write};
use std::ops::Range;

use arrow::array::RecordBatch;
use arrow::buffer::Buffer;
use async_trait::async_trait;
use datafusion::common::{Result, exec_err};
use serde::{Deserialize, Serialize};

use super::packed::Packed;
use crate::operators::{batch_bytes, cut};

/// A block ends at the first bucket boundary past this size before packing, and at the latest at eight times it.
const BLOCK_BYTES: usize = 64 << 10;
/// The length before each block takes this much, which keeps the block aligned.
const LENGTH_BYTES: usize = Packed::ALIGNMENT;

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
    /// `blocks` are the extent's bytes.
    pub fn decode(&self, mut blocks: Buffer) -> Result<Vec<RecordBatch>> {
        let mut position = 0;
        let mut batches = Vec::new();
        while let Some((length, rest)) = blocks.split_first_chunk::<LENGTH_BYTES>()
            && let length = u128::from_le_bytes(*length) as usize
            && length <= rest.len()
        {
            let block = Packed::decode(blocks.slice_with_length(LENGTH_BYTES, length))?;
            let clip = |row: u64| (row.saturating_sub(position) as usize).min(block.rows);
            batches.push(block.slice(clip(self.rows.start), clip(self.rows.end) - clip(self.rows.start))?);
            position += block.rows as u64;
            blocks.advance(LENGTH_BYTES + length);
        }
        if position < self.rows.end {
            return exec_err!("a shuffle file is damaged or cut short");
        }
        Ok(batches)
    }
}

/// Each block is its length, then its packed rows.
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
        let mut bytes = Packed::new(&block).encode()?;
        bytes.resize(bytes.len().next_multiple_of(Packed::ALIGNMENT), 0);
        self.file.write_all(&(bytes.len() as u128).to_le_bytes())?;
        self.file.write_all(&bytes)?;
        let (rows, offset) = self.index.end();
        self.index.0.push((rows + block.num_rows() as u64, offset + (LENGTH_BYTES + bytes.len()) as u64));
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
            // These rows may be far wider than the chunk's others.
            for (block, _) in cut(chunk.slice(start, end - start), 8 * BLOCK_BYTES as u64) {
                self.write_block(block)?;
            }
            start = end;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{ArrayRef, Int64Array, StringViewArray, StructArray};
    use arrow::compute::{cast, concat};
    use arrow::datatypes::{DataType, Field, Schema, TimeUnit};
    use itertools::Itertools;

    use super::*;

    const ROWS: usize = 20_000;

    fn columns() -> Vec<ArrayRef> {
        let numbers = |value: fn(i64) -> Option<i64>| Arc::new(Int64Array::from_iter((0..ROWS as i64).map(value)));
        let small: ArrayRef = numbers(|row| (row % 7 > 0).then_some(row * row % 90_000 - 5));
        let names = (0..ROWS).map(|row| (row % 50 > 0).then(|| format!("a rather long name {}", row / 9)));
        let types = [
            DataType::Timestamp(TimeUnit::Microsecond, Some("+05:30".into())),
            DataType::Timestamp(TimeUnit::Nanosecond, Some("America/Sao_Paulo".into())),
            DataType::Timestamp(TimeUnit::Microsecond, None),
            DataType::Decimal128(12, 2),
            DataType::Utf8View,
            // This and the struct have the shapes that packed columns take.
            DataType::Dictionary(Box::new(DataType::UInt16), Box::new(DataType::Utf8)),
        ];
        let nested = StructArray::try_from(vec![("least", Arc::clone(&small))]).unwrap();
        let others: [ArrayRef; 5] = [
            Arc::new(nested),
            Arc::new(StringViewArray::from_iter(names)),
            numbers(|_| None),
            numbers(|_| Some(7)),
            numbers(|row| Some([i64::MIN, i64::MAX][row as usize % 2])),
        ];
        types.iter().map(|to| cast(&small, to).unwrap()).chain(others).collect()
    }

    fn written(columns: &[ArrayRef]) -> (Buffer, BlockIndex) {
        let fields = columns.iter().map(|column| Field::new("c", column.data_type().clone(), true));
        let schema = Arc::new(Schema::new(fields.collect_vec()));
        let mut file = BlockFile::new(Vec::new());
        file.push(crate::operators::batch_of(&schema, columns.to_vec(), ROWS).unwrap(), &[0, 10, 900, 20_000]).unwrap();
        file.finish().map(|(bytes, index)| (bytes.into(), index)).unwrap()
    }

    #[test]
    fn any_range_of_a_file_gives_back_its_rows() {
        for columns in [columns(), Vec::new()] {
            let (bytes, index) = written(&columns);
            assert!(columns.is_empty() || index.0.len() > 3);
            assert_eq!(bytes, written(&columns).0, "a second attempt must write the same bytes");
            for [start, end] in [0, 1, 899, 900, 901, 7777, ROWS - 1, ROWS].into_iter().array_combinations() {
                let extent = index.locate(start as u64..end as u64);
                let own = &bytes[extent.bytes.start as usize..extent.bytes.end as usize];
                let batches = extent.decode(own.into()).unwrap();
                assert_eq!(batches.iter().map(RecordBatch::num_rows).sum::<usize>(), end - start);
                for (number, column) in columns.iter().enumerate() {
                    let found = concat(&batches.iter().map(|batch| batch.column(number).as_ref()).collect_vec());
                    assert_eq!(&found.unwrap(), &column.slice(start, end - start));
                }
                assert!(extent.decode(own[..own.len() - 1].into()).unwrap_err().to_string().contains("cut short"));
            }
        }
    }
}
