//! Rows as the bytes of a text file: as Spark writes them, or for the command line so that it reads them back.

mod csv;

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::{DataType, Schema, SchemaRef};
use datafusion::common::{Result, not_impl_err, plan_err};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use unskew_records::ignored;
use unskew_records::json::write::JsonWriter;
use unskew_records::lines::LineEnd;
use unskew_records::notation::{Notation, with_intervals_as_text};
use unskew_records::times::TimeOptions;

use self::csv::CsvWriter;
use super::bytes::charset::Charset;
use super::bytes::codec::{Codec, Compressor};
use super::plain;
use crate::conditions::{UNSUPPORTED_DATA_TYPE_FOR_DATASOURCE, refuse};
use crate::context::{Context, Manner};
use crate::encoder::Encoder;
use crate::format::Format;
use crate::options::Options;
use crate::types::type_name;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TextFormat {
    writer: Writer,
    notation: Notation,
    charset: Charset,
    codec: Option<Codec>,
    extension: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Writer {
    Csv(Box<CsvWriter>),
    Json(JsonWriter),
    Plain(LineEnd),
}

impl TextFormat {
    pub fn new(context: &Context, format: Format, options: &mut Options) -> Result<Self> {
        let is_spark = context.manner == Manner::Spark;
        let (writer, extension) = match format {
            Format::Text => (Writer::Plain(LineEnd::take(options)?), "txt"),
            Format::Json if is_spark => {
                (Writer::Json(JsonWriter::as_spark(options, context.settings.omits_json_nulls())?), "json")
            }
            Format::Json => (Writer::Json(JsonWriter::standard()), "json"),
            _ if is_spark => (Writer::Csv(Box::new(CsvWriter::as_spark(options)?)), "csv"),
            Format::Tsv => (Writer::Csv(Box::new(CsvWriter::for_detection("\t"))), "tsv"),
            _ => (Writer::Csv(Box::new(CsvWriter::for_detection(","))), "csv"),
        };
        let codec = options.take("compression").or(options.take("codec"));
        let mut text = Self::exact(writer, extension, Some(context.zone.clone()));
        text.codec = codec.map(|name| Codec::named(&name)).transpose()?.flatten();
        if is_spark {
            text.take_sparks_options(context, options)?;
        }
        Ok(text)
    }

    fn exact(writer: Writer, extension: &str, zone: Option<String>) -> Self {
        Self {
            writer,
            notation: Notation::Exact { zone },
            charset: Charset::Utf8,
            codec: None,
            extension: extension.to_owned(),
        }
    }

    fn take_sparks_options(&mut self, context: &Context, options: &mut Options) -> Result<()> {
        self.notation = Notation::Spark(TimeOptions::take(options, &context.semantics())?);
        if !matches!(self.writer, Writer::Plain(_)) {
            self.charset = Charset::take(options)?.unwrap_or_default();
        }
        if let Charset::Other(name) = &self.charset {
            return not_impl_err!("writing with the option encoding={name}");
        }
        if let (Writer::Csv(_), Some(extension)) = (&self.writer, options.take("extension")) {
            if extension.is_empty() || !extension.chars().all(char::is_alphabetic) {
                return plan_err!("the option extension is letters, such as tsv, not `{extension}`");
            }
            self.extension = extension;
        }
        ignored::pass_over(options);
        Ok(())
    }

    /// Such as `csv.gz`.
    pub fn extension(&self) -> String {
        [self.extension.as_str()].into_iter().chain(self.codec.map(Codec::extension)).join(".")
    }

    /// Refuses columns that the format cannot hold.
    pub fn encoder(&self, schema: &Schema) -> Result<Box<dyn Encoder>> {
        self.check(schema)?;
        let compressor = self.codec.map(Compressor::new).transpose()?;
        Ok(Box::new(TextEncoder {
            format: self.clone(),
            schema: Arc::new(schema.clone()),
            has_begun: false,
            compressor,
        }))
    }

    fn check(&self, schema: &Schema) -> Result<()> {
        let is_spark = matches!(self.notation, Notation::Spark(_));
        let is_beyond_csv = |data_type: &DataType| data_type.is_nested() || (is_spark && data_type.is_null());
        match &self.writer {
            Writer::Plain(_) => plain::check(schema)?,
            Writer::Csv(_)
                if let Some(field) = schema.fields().iter().find(|field| is_beyond_csv(field.data_type())) =>
            {
                let found = type_name(field.data_type());
                let cause =
                    format!("CSV cannot hold the column {} of type {found}; write JSON or Parquet", field.name());
                return refuse(UNSUPPORTED_DATA_TYPE_FOR_DATASOURCE, cause);
            }
            _ => {}
        }
        if !is_spark
            && let Some(name) = schema.fields().iter().map(|field| field.name().to_lowercase()).duplicates().next()
        {
            return plan_err!("two columns are named {name}, so the file could not be read back");
        }
        // The printers refuse the types and patterns that they do not know.
        self.write(
            &with_intervals_as_text(&RecordBatch::new_empty(Arc::new(schema.clone())), schema)?,
            &mut String::new(),
        )
    }

    fn begin(&self, schema: &Schema, first_rows: &RecordBatch, out: &mut String) -> Result<()> {
        if self.charset == Charset::Utf16 {
            out.push('\u{feff}');
        }
        match &self.writer {
            Writer::Csv(csv) => csv.header(schema, first_rows, out),
            _ => Ok(()),
        }
    }

    fn write(&self, rows: &RecordBatch, out: &mut String) -> Result<()> {
        match &self.writer {
            Writer::Csv(csv) => csv.rows(rows, &self.notation, out),
            Writer::Json(json) => json.rows(rows, &self.notation, out),
            Writer::Plain(line_end) => {
                for line in arrow::compute::cast(rows.column(0), &DataType::Utf8View)?.as_string_view() {
                    out.push_str(line.unwrap_or_default());
                    out.push_str(line_end.written());
                }
                Ok(())
            }
        }
    }
}

/// Encodes rows batch by batch.
pub struct TextEncoder {
    format: TextFormat,
    schema: SchemaRef,
    /// Whether the header has been written.
    has_begun: bool,
    compressor: Option<Compressor>,
}

/// How a result is printed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    Csv,
    Json,
}

impl TextEncoder {
    /// Unlike a file, printed text can hold any column.
    pub fn for_printing(style: Style, schema: SchemaRef) -> Self {
        let writer = match style {
            Style::Csv => Writer::Csv(Box::new(CsvWriter::for_printing())),
            Style::Json => Writer::Json(JsonWriter::standard()),
        };
        Self { format: TextFormat::exact(writer, "", None), schema, has_begun: false, compressor: None }
    }

    /// The header waits for the first rows.
    pub fn rows(&mut self, rows: &RecordBatch) -> Result<Vec<u8>> {
        if rows.num_rows() == 0 { Ok(Vec::new()) } else { self.bytes_of(rows) }
    }

    pub fn end(mut self) -> Result<Vec<u8>> {
        let mut bytes = match self.has_begun {
            false => self.bytes_of(&RecordBatch::new_empty(Arc::clone(&self.schema)))?,
            true => Vec::new(),
        };
        if let Some(compressor) = self.compressor {
            bytes.extend(compressor.finish()?);
        }
        Ok(bytes)
    }

    fn bytes_of(&mut self, rows: &RecordBatch) -> Result<Vec<u8>> {
        let mut text = String::new();
        let rows = &with_intervals_as_text(rows, &self.schema)?;
        if !std::mem::replace(&mut self.has_begun, true) {
            self.format.begin(&self.schema, rows, &mut text)?;
        }
        self.format.write(rows, &mut text)?;
        let bytes = self.format.charset.encode(text);
        match &mut self.compressor {
            Some(compressor) => Ok(compressor.compress(&bytes)?),
            None => Ok(bytes),
        }
    }
}

impl Encoder for TextEncoder {
    fn encode(&mut self, rows: &RecordBatch) -> Result<Vec<u8>> {
        self.rows(rows)
    }

    fn finish(self: Box<Self>) -> Result<Vec<u8>> {
        self.end()
    }
}
