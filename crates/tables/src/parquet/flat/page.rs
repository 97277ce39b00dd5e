//! One page of a column without nesting, of which any rows can be decoded without the others.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryViewBuilder, Int32Array, Int64Array, UInt32Array, make_array};
use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer};
use arrow::compute::take;
use arrow::datatypes::{DataType, Decimal128Type, Int32Type, Int64Type};
use bytes::Bytes;
use datafusion::parquet::basic::{Encoding, Type as Physical};
use datafusion::parquet::column::page::Page;
use datafusion::parquet::errors::{ParquetError, Result};

use super::runs::{Runs, cut_short};

/// How a column's values are stored, and the type that they are given.
#[derive(Clone)]
pub struct Format {
    pub physical: Physical,
    pub data_type: DataType,
    pub is_optional: bool,
}

impl Format {
    pub fn is_known(&self) -> bool {
        use DataType::{BinaryView, Date32, Decimal128, Float32, Float64, Int32, Int64, Timestamp, Utf8View};
        matches!(
            (self.physical, &self.data_type),
            (Physical::INT32, Int32 | Date32 | Decimal128(..))
                | (Physical::INT64, Int64 | Timestamp(..) | Decimal128(..))
                | (Physical::FLOAT, Float32)
                | (Physical::DOUBLE, Float64)
                | (Physical::BYTE_ARRAY, Utf8View | BinaryView)
        )
    }

    /// Values that lie one after another. Numbers are still to be [`typed`](Self::typed).
    pub fn plain_values(&self, bytes: Bytes, count: usize) -> Result<ArrayRef> {
        fn numbers<const WIDTH: usize, T>(
            bytes: &[u8],
            count: usize,
            read: impl Fn([u8; WIDTH]) -> T,
        ) -> Result<Vec<T>> {
            Ok(bytes.as_chunks().0.get(..count).ok_or_else(cut_short)?.iter().map(|bytes| read(*bytes)).collect())
        }
        Ok(match self.physical {
            Physical::INT32 | Physical::FLOAT => {
                Arc::new(Int32Array::from(numbers(&bytes, count, i32::from_le_bytes)?))
            }
            Physical::INT64 | Physical::DOUBLE => {
                Arc::new(Int64Array::from(numbers(&bytes, count, i64::from_le_bytes)?))
            }
            _ => self.strings(bytes, count)?,
        })
    }

    fn strings(&self, bytes: Bytes, count: usize) -> Result<ArrayRef> {
        let mut strings = BinaryViewBuilder::with_capacity(count.min(bytes.len()));
        let block = strings.append_block(bytes.clone().into());
        let mut start = 0;
        for _ in 0..count {
            let length = bytes.get(start..).and_then(<[u8]>::first_chunk).ok_or_else(cut_short)?;
            let length = u32::from_le_bytes(*length);
            strings.try_append_view(block, start as u32 + 4, length)?;
            start += 4 + length as usize;
        }
        Ok(match self.data_type {
            DataType::Utf8View => Arc::new(strings.finish().to_string_view()?),
            _ => Arc::new(strings.finish()),
        })
    }

    pub fn typed(&self, values: ArrayRef) -> Result<ArrayRef> {
        let to = self.data_type.clone();
        Ok(match (values.data_type(), &to) {
            (from, _) if *from == to => values,
            (DataType::Int32, DataType::Decimal128(..)) => {
                Arc::new(values.as_primitive::<Int32Type>().unary::<_, Decimal128Type>(i128::from).with_data_type(to))
            }
            (DataType::Int64, DataType::Decimal128(..)) => {
                Arc::new(values.as_primitive::<Int64Type>().unary::<_, Decimal128Type>(i128::from).with_data_type(to))
            }
            _ => make_array(values.into_data().into_builder().data_type(to).build()?),
        })
    }
}

/// Which rows of a page have a value. Only those take a place among its values.
struct Presence {
    bits: BooleanBuffer,
    /// Each word of the bits, with the number of values before it.
    words: Vec<(u64, u32)>,
}

impl Presence {
    fn new(words: Vec<u64>, rows: usize) -> Self {
        let counted = words.iter().scan(0, |before, word| {
            *before += word.count_ones();
            Some((*word, *before - word.count_ones()))
        });
        Self { words: counted.collect(), bits: BooleanBuffer::new(Buffer::from_vec(words), 0, rows) }
    }

    fn values_before(&self, row: usize) -> u32 {
        let (word, before) = self.words[row / 64];
        before + (word & ((1 << (row % 64)) - 1)).count_ones()
    }

    fn has_value(&self, row: usize) -> bool {
        self.words[row / 64].0 >> (row % 64) & 1 == 1
    }

    /// `values_before` for each of some neighbouring rows.
    fn places(&self, rows: Range<usize>) -> Vec<u32> {
        let mut places = vec![0; rows.len()];
        let mut place = self.values_before(rows.start);
        let words = self.bits.inner().bit_chunks(rows.start, rows.len());
        for (places, mut word) in places.chunks_mut(64).zip(words.iter_padded()) {
            for target in places {
                *target = place;
                place += word as u32 & 1;
                word >>= 1;
            }
        }
        places
    }
}

/// Counted from the start of a page.
pub enum PageRows {
    Range(Range<usize>),
    /// They ascend.
    Listed(Vec<u32>),
}

pub struct DataPage {
    presence: Option<Presence>,
    /// How many of its rows have a value.
    count: usize,
    /// The page's own values, or the column's dictionary.
    values: ArrayRef,
    /// For each value, its place in the dictionary.
    codes: Option<Runs>,
}

impl DataPage {
    /// The page has at least one row.
    pub fn new(page: Page, format: &Format, dictionary: Option<&ArrayRef>) -> Result<Self> {
        let rows = page.num_values() as usize;
        let mut bytes = page.buffer().clone();
        let levels = match &page {
            Page::DataPageV2 { rep_levels_byte_len, def_levels_byte_len, .. } => {
                split_off(&mut bytes, *rep_levels_byte_len)?;
                split_off(&mut bytes, *def_levels_byte_len)?
            }
            Page::DataPage { .. } if !format.is_optional => Bytes::new(),
            Page::DataPage { def_level_encoding: Encoding::RLE, .. } => {
                let length = u32::from_le_bytes(*split_off(&mut bytes, 4)?.first_chunk().ok_or_else(cut_short)?);
                split_off(&mut bytes, length)?
            }
            _ => return Err(unlisted_encoding()),
        };
        let bitmap = if format.is_optional { Runs::new(levels, 1)?.bitmap(rows)? } else { None };
        let presence = bitmap.map(|words| Presence::new(words, rows));
        let count = presence.as_ref().map_or(rows, |presence| presence.values_before(rows) as usize);
        let presence = presence.filter(|_| count < rows);
        let (values, codes) = match (page.encoding(), dictionary) {
            _ if count == 0 => (format.plain_values(Bytes::new(), 0)?, None),
            (Encoding::PLAIN, _) => (format.plain_values(bytes, count)?, None),
            (Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY, Some(dictionary)) => {
                let width = split_off(&mut bytes, 1)?[0];
                (Arc::clone(dictionary), Some(Runs::new(bytes, width)?))
            }
            _ => return Err(unlisted_encoding()),
        };
        Ok(Self { presence, count, values, codes })
    }

    /// Each call asks for later rows than the one before. Numbers may still have to be typed.
    pub fn read(&mut self, rows: PageRows) -> Result<ArrayRef> {
        let (mut places, nulls) = match (rows, &self.presence, &mut self.codes) {
            (PageRows::Range(rows), None, None) => return Ok(self.values.slice(rows.start, rows.len())),
            (PageRows::Range(rows), None, Some(codes)) => {
                return Ok(take(&self.values, &UInt32Array::from(codes.range(rows)?), None)?);
            }
            (PageRows::Range(rows), Some(presence), _) => {
                (presence.places(rows.clone()), Some(presence.bits.slice(rows.start, rows.len())))
            }
            (PageRows::Listed(rows), None, _) => (rows, None),
            (PageRows::Listed(rows), Some(presence), _) => {
                let bits = BooleanBuffer::collect_bool(rows.len(), |at| presence.has_value(rows[at] as usize));
                (rows.into_iter().map(|row| presence.values_before(row as usize)).collect(), Some(bits))
            }
        };
        if let Some(codes) = &mut self.codes {
            // NULLs after the last value have a place past it.
            let valued = places.partition_point(|place| (*place as usize) < self.count);
            codes.look_up(&mut places[..valued])?;
        }
        let nulls = nulls.map(NullBuffer::new).filter(|nulls| nulls.null_count() > 0);
        Ok(take(&self.values, &UInt32Array::new(places.into(), nulls), None)?)
    }
}

fn split_off(bytes: &mut Bytes, length: u32) -> Result<Bytes> {
    if bytes.len() < length as usize { Err(cut_short()) } else { Ok(bytes.split_to(length as usize)) }
}

fn unlisted_encoding() -> ParquetError {
    ParquetError::External("a page has an encoding that the footer does not list".into())
}
