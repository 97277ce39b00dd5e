//! Decodes chosen rows of a column without nesting.
//!
//! The library must know all the rows to skip before it starts, and decodes short gaps anyway. A sieve chooses anew for
//! each batch and column. So the library only finds and inflates the pages here, and none in which no row is chosen.

mod page;
mod runs;

use std::ops::Range;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::compute::concat;
use arrow::datatypes::DataType;
use datafusion::parquet::basic::{Encoding, Type as Physical};
use datafusion::parquet::column::page::{Page, PageReader};
use datafusion::parquet::errors::Result;
use datafusion::parquet::file::metadata::ColumnChunkMetaData;
use datafusion::parquet::file::serialized_reader::SerializedPageReader;
use itertools::Itertools;

use self::page::{DataPage, Format, PageRows};
use self::runs::cut_short;
use super::input::Chunk;

/// One column of one row group.
pub struct FlatColumn {
    format: Format,
    pages: SerializedPageReader<Chunk>,
    dictionary: Option<ArrayRef>,
    page: Option<DataPage>,
    /// The rows of the last page that was read or skipped.
    page_rows: Range<usize>,
    rows: usize,
}

fn format_of(chunk: &ColumnChunkMetaData, data_type: &DataType) -> Format {
    let is_optional = chunk.column_descr().max_def_level() > 0;
    Format { physical: chunk.column_type(), data_type: data_type.clone(), is_optional }
}

impl FlatColumn {
    /// Strings without a dictionary are left to the library, which checks their UTF-8 faster.
    #[expect(deprecated, reason = "old files have BIT_PACKED")]
    pub fn can_read(chunk: &ColumnChunkMetaData, data_type: &DataType) -> bool {
        use Encoding::{BIT_PACKED, PLAIN, PLAIN_DICTIONARY, RLE, RLE_DICTIONARY};
        let format = format_of(chunk, data_type);
        let has = |encoding| chunk.encodings_mask().is_set(encoding);
        let is_flat = chunk.column_descr().max_rep_level() == 0 && chunk.column_descr().max_def_level() <= 1;
        let has_dictionary = has(PLAIN_DICTIONARY) || has(RLE_DICTIONARY);
        let has_plain_pages = chunk.page_encoding_stats_mask().is_some_and(|pages| pages.is_set(PLAIN));
        let has_known_values = match format.physical {
            Physical::BYTE_ARRAY => has_dictionary && !has_plain_pages,
            _ => has_dictionary || has(PLAIN),
        };
        let has_known_levels = !format.is_optional || has(RLE) || !has(BIT_PACKED);
        let has_no_others =
            chunk.encodings().all(|it| matches!(it, PLAIN | PLAIN_DICTIONARY | RLE_DICTIONARY | RLE | BIT_PACKED));
        is_flat && format.is_known() && has_known_values && has_known_levels && has_no_others
    }

    pub fn new(file: Chunk, chunk: &ColumnChunkMetaData, data_type: &DataType, rows: usize) -> Result<Self> {
        let pages = SerializedPageReader::new(Arc::new(file), chunk, rows, None)?;
        Ok(Self { format: format_of(chunk, data_type), pages, dictionary: None, page: None, page_rows: 0..0, rows })
    }

    /// The rows of a window, or those at some positions in it. There is at least one, and all follow those read before.
    pub fn read(&mut self, window: Range<usize>, positions: Option<&[u32]>) -> Result<ArrayRef> {
        let count = positions.map_or(window.len(), <[u32]>::len);
        let row_of = |position: u32| window.start + position as usize;
        let mut parts = Vec::new();
        let mut done = 0;
        while done < count {
            let first = row_of(positions.map_or(done as u32, |positions| positions[done]));
            self.turn_to(first)?;
            let Range { start, end } = self.page_rows;
            let rows = match positions {
                None => PageRows::Range(first - start..window.end.min(end) - start),
                Some(positions) => {
                    let own = &positions[done..positions.partition_point(|position| row_of(*position) < end)];
                    PageRows::Listed(own.iter().map(|position| (row_of(*position) - start) as u32).collect())
                }
            };
            let part = self.format.typed(self.page.as_mut().ok_or_else(cut_short)?.read(rows)?)?;
            done += part.len();
            parts.push(part);
        }
        Ok(if parts.len() == 1 { parts.remove(0) } else { concat(&parts.iter().map(AsRef::as_ref).collect_vec())? })
    }

    fn turn_to(&mut self, row: usize) -> Result<()> {
        while self.page_rows.end <= row {
            self.page = None;
            let next = self.pages.peek_next_page()?.ok_or_else(cut_short)?;
            let rows = if next.is_dict { 0 } else { next.num_levels.or(next.num_rows).ok_or_else(cut_short)? };
            self.page_rows = self.page_rows.end..self.page_rows.end.saturating_add(rows);
            if self.page_rows.end > self.rows {
                return Err(cut_short());
            }
            if !next.is_dict && self.page_rows.end <= row {
                self.pages.skip_next_page()?;
                continue;
            }
            match self.pages.get_next_page()?.ok_or_else(cut_short)? {
                Page::DictionaryPage { buf, num_values, .. } => {
                    self.dictionary = Some(self.format.typed(self.format.plain_values(buf, num_values as usize)?)?);
                }
                page => self.page = Some(DataPage::new(page, &self.format, self.dictionary.as_ref())?),
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use arrow::array::{Float64Array, Int64Array, RecordBatch, UInt32Array};
    use arrow::compute::{cast, take};
    use bytes::Bytes;
    use datafusion::parquet::arrow::ArrowWriter;
    use datafusion::parquet::basic::Compression;
    use datafusion::parquet::file::metadata::ParquetMetaDataReader;
    use datafusion::parquet::file::properties::{WriterProperties, WriterVersion};
    use itertools::iproduct;

    use super::*;

    const ROWS: usize = 3000;

    fn columns(random: &mut fastrand::Rng, null_percent: u32) -> Vec<ArrayRef> {
        let mut value = Some(0);
        let mut next = |row: usize| {
            // Some stretches repeat their values, which makes runs of both kinds.
            if (row / 400).is_multiple_of(2) || random.u32(..12) == 0 {
                value = (random.u32(..100) >= null_percent).then(|| random.i64(-300..300));
            }
            value
        };
        let numbers: Int64Array = (0..ROWS).map(&mut next).collect();
        let fractions: Float64Array = numbers.unary(|number| number as f64 / 7.0);
        let types = [DataType::Int64, DataType::Int32, DataType::Decimal128(7, 2), DataType::Decimal128(15, 2)];
        let of_fractions = [DataType::Float32, DataType::Float64, DataType::Utf8View];
        let columns =
            types.iter().map(|to| cast(&numbers, to)).chain(of_fractions.iter().map(|to| cast(&fractions, to)));
        columns.try_collect().unwrap()
    }

    #[test]
    fn any_rows_are_those_that_were_written() {
        let mut random = fastrand::Rng::with_seed(7);
        let versions = [WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0];
        for (version, dictionary_bytes, null_percent) in iproduct!(versions, [1, 900, 1 << 20], [0, 5, 60, 100]) {
            for column in columns(&mut random, null_percent) {
                let properties = WriterProperties::builder()
                    .set_writer_version(version)
                    .set_encoding(Encoding::PLAIN)
                    .set_compression(Compression::SNAPPY)
                    .set_dictionary_page_size_limit(dictionary_bytes)
                    .set_write_batch_size(70)
                    .set_data_page_row_count_limit(350);
                let rows = RecordBatch::try_from_iter([("c", Arc::clone(&column))]).unwrap();
                let mut writer = ArrowWriter::try_new(Vec::new(), rows.schema(), Some(properties.build())).unwrap();
                writer.write(&rows).unwrap();
                let file = Bytes::from(writer.into_inner().unwrap());
                let footer = ParquetMetaDataReader::new().parse_and_finish(&file).unwrap();
                let mut reader = FlatColumn::new(
                    Chunk::Fetched { start: 0, bytes: file },
                    footer.row_group(0).column(0),
                    column.data_type(),
                    ROWS,
                )
                .unwrap();
                let mut start = 0;
                while start < ROWS {
                    let window = start..ROWS.min(start + random.usize(1..900));
                    let percent = [0, 2, 50, 100][random.usize(..4)];
                    let positions = (0..window.len() as u32).filter(|_| random.u32(..100) < percent).collect_vec();
                    if !positions.is_empty() {
                        let expected =
                            take(&column.slice(start, window.len()), &UInt32Array::from(positions.clone()), None);
                        let found = reader.read(window.clone(), (percent < 100).then_some(&positions));
                        assert_eq!(&found.unwrap(), &expected.unwrap());
                    }
                    start = window.end;
                }
            }
        }
    }
}
