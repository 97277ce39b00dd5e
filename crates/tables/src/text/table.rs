//! Opens a table of text files with the reader that its format and manner call for.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::common::{Result, internal_err};
use futures::{StreamExt, stream};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use unskew_records::ignored;
use unskew_records::lines::LineEnd;
use unskew_records::malformed::Parsed;
use unskew_stores::{Stores, about};

use super::bytes::chunks::Chunks;
use super::csv::reader::CsvReader;
use super::detect::layout::CsvLayout;
use super::detect::reader::DetectedCsv;
use super::json::reader::{JsonLayout, JsonReader};
use super::plain::PlainReader;
use super::{csv, json};
use crate::conditions::{COLUMN_ALREADY_EXISTS, refuse};
use crate::context::{Context, Manner};
use crate::data_file::DataFile;
use crate::format::Format;
use crate::options::Options;

pub struct TextTable {
    pub schema: SchemaRef,
    pub decoder: TextDecoder,
    /// One for each file.
    pub layouts: Vec<Layout>,
}

/// What a task needs to know about a table to read its files.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum TextDecoder {
    Csv(Box<CsvReader>),
    DetectedCsv(DetectedCsv),
    Json(Box<JsonReader>),
    Plain(PlainReader),
}

/// What it needs to know about one file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Layout {
    Csv(LineEnd),
    DetectedCsv(Arc<CsvLayout>),
    Json(JsonLayout),
    Plain,
}

impl TextTable {
    /// `given` is the user's schema, without the partition columns.
    pub async fn open(
        context: &Context,
        format: Format,
        files: &[DataFile],
        given: Option<SchemaRef>,
        options: &mut Options,
    ) -> Result<Self> {
        let detects = context.manner == Manner::Detect && given.is_none();
        let table = match format {
            Format::Text => {
                let (reader, schema) = PlainReader::open(context.manner, given, options)?;
                Self { schema, decoder: TextDecoder::Plain(reader), layouts: vec![Layout::Plain; files.len()] }
            }
            Format::Json => {
                let (reader, schema, layouts) = match detects {
                    true => json::open::detect(context, files, options).await?,
                    false => json::open::open_as_spark(context, files, given, options).await?,
                };
                let layouts = layouts.into_iter().map(Layout::Json).collect();
                Self { schema, decoder: TextDecoder::Json(Box::new(reader)), layouts }
            }
            _ if detects => {
                let (reader, schema, layouts) = DetectedCsv::open(&context.stores, format, files, options).await?;
                let layouts = layouts.into_iter().map(Arc::new).map(Layout::DetectedCsv).collect();
                Self { schema, decoder: TextDecoder::DetectedCsv(reader), layouts }
            }
            _ => {
                let (reader, schema, line_ends) = csv::open::open(context, files, given, options).await?;
                let layouts = line_ends.into_iter().map(Layout::Csv).collect();
                Self { schema, decoder: TextDecoder::Csv(Box::new(reader)), layouts }
            }
        };
        if !detects {
            ignored::pass_over(options);
            return table.with_distinct_names();
        }
        match files.first() {
            Some(file) if table.schema.fields().is_empty() => {
                Err(about(&file.location, "there is neither a header nor a row, so the columns are unknown"))
            }
            _ => Ok(table),
        }
    }

    fn with_distinct_names(self) -> Result<Self> {
        let repeated = self.schema.fields().iter().map(|field| field.name().to_lowercase()).duplicates().next();
        match repeated {
            Some(name) => refuse(COLUMN_ALREADY_EXISTS, format!("the files have two columns named {name}")),
            None => Ok(self),
        }
    }
}

impl TextDecoder {
    /// Cuts a file into chunks of about 1 MiB of whole records.
    pub fn chunks(&self, stores: Arc<Stores>, file: DataFile, layout: Layout) -> Chunks {
        match (self, &layout) {
            (Self::Csv(reader), Layout::Csv(line_end)) => reader.with_line_end(line_end).chunks(stores, file),
            (Self::DetectedCsv(reader), Layout::DetectedCsv(layout)) => reader.chunks(stores, file, layout),
            (Self::Json(reader), Layout::Json(layout)) => reader.chunks(stores, file, *layout),
            (Self::Plain(reader), Layout::Plain) => reader.chunks(stores, file),
            _ => stream::iter([internal_err!("a file's layout is of another format")]).boxed(),
        }
    }

    /// Reads some of the table's columns from a chunk.
    pub fn parse(&self, layout: &Layout, chunk: &[u8], columns: &SchemaRef) -> Result<Parsed> {
        match (self, layout) {
            (Self::Csv(reader), Layout::Csv(line_end)) => reader.with_line_end(line_end).parse(chunk, columns),
            (Self::DetectedCsv(reader), Layout::DetectedCsv(layout)) => reader.parse(layout, chunk, columns),
            (Self::Json(reader), Layout::Json(layout)) => reader.parse(*layout, chunk, columns),
            (Self::Plain(reader), Layout::Plain) => reader.parse(chunk, columns),
            _ => internal_err!("a file's layout is of another format"),
        }
    }
}
