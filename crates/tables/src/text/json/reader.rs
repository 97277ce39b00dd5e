//! Reads the records of JSON text into rows.

use std::ops::Range;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::common::{Result, exec_datafusion_err};
use serde::{Deserialize, Serialize};
use unskew_records::json::convert::{Converter, Slot};
use unskew_records::json::scanner::{Allowances, Scanned, Scanner};
use unskew_records::json::tape::{Record, Tape};
use unskew_records::lines::LineEnd;
use unskew_records::malformed::{Cause, Fault, Parsed, Policy};
use unskew_records::times::TimeOptions;
use unskew_stores::Stores;

use super::strict;
use crate::data_file::DataFile;
use crate::text::bytes::charset::{Charset, NOT_UTF8, lossy};
use crate::text::bytes::chunks::{Chunks, Framing, chunks};
use crate::types::spark_type;

/// How a file's records are told apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum JsonLayout {
    Lines,
    /// A file is one record, as under Spark's `multiLine`.
    Document,
    /// Records span lines, or are the elements of an array.
    Values,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JsonReader {
    pub(super) allowed: Allowances,
    pub(super) charset: Option<Charset>,
    pub(super) line_end: LineEnd,
    pub(super) times: TimeOptions,
    pub(super) policy: Policy,
    /// The command line reads every value and refuses a broken one. Spark reads the first value of each record.
    pub(super) is_strict: bool,
    /// Whether each record is the value of the one column, a variant.
    pub(super) keeps_records_whole: bool,
}

impl JsonReader {
    pub fn chunks(&self, stores: Arc<Stores>, file: DataFile, layout: JsonLayout) -> Chunks {
        let framing = match layout {
            JsonLayout::Lines => Framing::Line(self.line_end.clone()),
            JsonLayout::Document => Framing::File,
            JsonLayout::Values => Framing::JsonValue,
        };
        chunks(stores, file, self.charset.clone().unwrap_or_default(), 0, framing)
    }

    /// `text` is what [`lossy`] made of `bytes`.
    pub(super) fn records<'a>(
        &self,
        layout: JsonLayout,
        bytes: &[u8],
        text: &'a str,
    ) -> Result<(Vec<Record<'a>>, Tape<'a>), String> {
        let is_utf8 = std::ptr::eq(bytes, text.as_bytes());
        let mut scanner = Scanner::new(text, self.allowed);
        if self.is_strict && !is_utf8 {
            return Err(NOT_UTF8.to_owned());
        }
        if self.is_strict {
            let records = strict::records(&mut scanner, layout == JsonLayout::Values)?;
            return Ok((records, scanner.tape));
        }
        // Spark replaces bad bytes only when it was told the encoding.
        let is_garbled = |part: &str| !is_utf8 && self.charset.is_none() && part.contains(char::REPLACEMENT_CHARACTER);
        let mut records = Vec::new();
        let mut read = |part: Range<usize>| {
            let text = &text[part.clone()];
            scanner.focus(part);
            let value = match scanner.next_value() {
                Scanned::Nothing => return,
                Scanned::Value(value) if !is_garbled(text) => Some(value),
                _ => None,
            };
            let has_more = value.is_some() && matches!(scanner.next_value(), Scanned::Value(_));
            records.push(Record { text, value, has_more });
        };
        match layout {
            JsonLayout::Lines => self.line_end.lines(text.as_bytes()).for_each(|(line, _)| read(line)),
            JsonLayout::Document | JsonLayout::Values => read(0..text.len()),
        }
        Ok((records, scanner.tape))
    }

    pub fn parse(&self, layout: JsonLayout, bytes: &[u8], schema: &SchemaRef) -> Result<Parsed> {
        let text = lossy(bytes);
        let (records, tape) = self.records(layout, bytes, &text).map_err(|cause| exec_datafusion_err!("{cause}"))?;
        let (objects, mut causes) = if self.keeps_records_whole { whole(&records) } else { rows(&records, &tape) };
        let mut converter = Converter {
            tape: &tape,
            times: &self.times,
            allows_non_finite: self.allowed.non_finite_numbers,
            keeps_spelling: self.is_strict || self.charset.is_none(),
            malformed_records: Vec::new(),
        };
        let fields = self.policy.data_fields(schema);
        let mut columns = Vec::new();
        let values = if self.keeps_records_whole { vec![objects.clone()] } else { converter.fields(&objects, &fields) };
        for (values, field) in values.into_iter().zip(fields) {
            columns.push(converter.column(&values, &spark_type(field)?)?.values);
            for record in converter.malformed_records.drain(..) {
                causes[record as usize].get_or_insert(Cause::Value(field));
            }
        }
        let fault = |object: &Slot| {
            let record = object.record as usize;
            causes[record].map(|cause| Fault { record: records[record].text, cause })
        };
        let mut parsed = self.policy.apply(schema, columns, &objects.iter().map(fault).collect::<Vec<_>>())?;
        parsed.malformed += records.iter().filter(|record| record.has_more).count() as u64;
        Ok(parsed)
    }
}

/// The object of each row, and what is wrong with each record. A record that holds no objects is one row of NULLs.
fn rows<'a>(records: &[Record], tape: &Tape) -> (Vec<Slot>, Vec<Option<Cause<'a>>>) {
    let mut objects = Vec::with_capacity(records.len());
    let mut causes = vec![None; records.len()];
    for (found, record) in records.iter().zip(0..) {
        match found.rows(tape) {
            Some(rows) => objects.extend(rows.map(|object| Slot { value: Some(object), record })),
            None => {
                objects.push(Slot { value: None, record });
                causes[record as usize] = Some(Cause::NoJsonObject);
            }
        }
    }
    (objects, causes)
}

fn whole<'a>(records: &[Record]) -> (Vec<Slot>, Vec<Option<Cause<'a>>>) {
    let row = |(found, record): (&Record, u32)| {
        (Slot { value: found.value, record }, found.value.is_none().then_some(Cause::NoJsonObject))
    };
    records.iter().zip(0..).map(row).unzip()
}
