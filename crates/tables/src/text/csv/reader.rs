//! Reads CSV as Spark does: columns go by position, and the options say everything.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::common::{Result, exec_datafusion_err};
use futures::{StreamExt, TryStreamExt, future};
use serde::{Deserialize, Serialize};
use unskew_records::csv::cells::Spellings;
use unskew_records::csv::records::{Cells, split};
use unskew_records::csv::split::{Record, Splitter};
use unskew_records::csv::syntax::Syntax;
use unskew_records::lines::LineEnd;
use unskew_records::malformed::{Cause, Fault, Parsed, Policy};
use unskew_stores::{Stores, about};

use super::header::FirstRecord;
use crate::data_file::DataFile;
use crate::text::bytes::charset::{Charset, lossy};
use crate::text::bytes::chunks::{Chunk, Chunks, Framing, chunks};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CsvReader {
    pub(super) syntax: Syntax,
    pub(super) charset: Charset,
    pub(super) spellings: Spellings,
    pub(super) policy: Policy,
    pub(super) has_header: bool,
    pub(super) checks_header: bool,
    pub(super) is_case_sensitive: bool,
    /// Whether a record of the wrong width passes when only some columns are read.
    pub(super) prunes: bool,
    /// The columns of a record, in order.
    pub(super) names: Arc<Vec<String>>,
}

impl CsvReader {
    /// The reader for one file.
    pub fn with_line_end(&self, line_end: &LineEnd) -> Self {
        let mut reader = self.clone();
        reader.syntax.line_end = line_end.clone();
        reader
    }

    pub(super) fn chunks_with_header(&self, stores: Arc<Stores>, file: DataFile) -> Chunks {
        let framing = match self.syntax.spans_lines() {
            true => Framing::Quoted(self.syntax.clone()),
            false => Framing::Line(self.syntax.line_end.clone()),
        };
        chunks(stores, file, self.charset.clone(), 0, framing)
    }

    pub fn chunks(self, stores: Arc<Stores>, file: DataFile) -> Chunks {
        let location = file.location.clone();
        let chunks = self.chunks_with_header(stores, file);
        let mut is_past_header = !self.has_header;
        let mut without_header = move |chunk: Chunk| {
            if is_past_header {
                return Ok(Some(chunk));
            }
            let Some(header) = self.first_record(&chunk.bytes)? else { return Ok(None) };
            is_past_header = true;
            if self.checks_header {
                header.check(&self.names, self.is_case_sensitive)?;
            }
            Ok::<_, String>(Some(chunk.after(header.next)))
        };
        let rows = move |chunk| future::ready(without_header(chunk).map_err(|cause| about(&location, cause)));
        chunks.try_filter_map(rows).boxed()
    }

    pub(super) fn first_record(&self, bytes: &[u8]) -> Result<Option<FirstRecord>, String> {
        // The offset must count the bytes as they are, and not their replacements.
        let is_filled = |record: &Record| {
            !self.is_blank(&lossy(&bytes[record.written.start as usize..record.written.end as usize]))
        };
        let Some(next) = Splitter::new(&self.syntax, bytes).find(is_filled).map(|record| record.next as usize) else {
            return Ok(None);
        };
        let text = lossy(&bytes[..next]);
        let (records, cells) = self.records(&text)?;
        Ok(records.first().map(|record| FirstRecord {
            cells: cells.of(record).map(|cell| self.spellings.text(cell).map(str::to_owned)).collect(),
            written: cells.written(record).to_owned(),
            next,
        }))
    }

    fn is_blank(&self, line: &str) -> bool {
        match self.syntax.spans_lines() {
            true => {
                line.is_empty()
                    || (self.syntax.trims_start && self.syntax.leading_spaces(line.as_bytes()) == line.len())
            }
            false => line.bytes().all(|byte| byte <= b' '),
        }
    }

    pub(super) fn records<'a>(&self, text: &'a str) -> Result<(Vec<Record>, Cells<'a>), String> {
        let (mut records, cells) = split(&self.syntax, text, usize::MAX);
        records.retain(|record| !self.is_blank(cells.written(record)));
        cells.check_quotes(&self.syntax, &records)?;
        Ok((records, cells))
    }

    pub(super) fn texts<'a>(
        &'a self,
        records: &'a [Record],
        cells: &'a Cells,
        position: usize,
    ) -> impl Iterator<Item = Option<&'a str>> {
        records.iter().map(move |record| self.spellings.text(cells.get(record, position)))
    }

    /// As in Spark, only the columns that are read can make a record malformed.
    pub fn parse(&self, bytes: &[u8], schema: &SchemaRef) -> Result<Parsed> {
        let text = lossy(bytes);
        let (records, cells) = self.records(&text).map_err(|cause| exec_datafusion_err!("{cause}"))?;
        let fields = self.policy.data_fields(schema);
        let fault = |row: usize, cause| Fault { record: cells.written(&records[row]), cause };

        let expected = self.names.len();
        let checks_width = !self.prunes || fields.len() == expected;
        let width_fault = |row: usize| {
            let found = records[row].cells.len();
            (checks_width && found != expected).then(|| fault(row, Cause::Width { found, expected }))
        };
        let mut faults: Vec<_> = (0..records.len()).map(width_fault).collect();

        let positions: HashMap<&String, usize> = self.names.iter().zip(0..).collect();
        let mut columns = Vec::new();
        for field in fields {
            let position = positions.get(field.name()).copied().unwrap_or(usize::MAX);
            let converted = self.spellings.column(self.texts(&records, &cells, position), field)?;
            for row in converted.failed {
                faults[row].get_or_insert(fault(row, Cause::Value(field)));
            }
            columns.push(converted.values);
        }
        self.policy.apply(schema, columns, &faults)
    }
}
