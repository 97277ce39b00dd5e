//! Rows as CSV.

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::datatypes::{DataType, Schema};
use datafusion::common::Result;
use serde::{Deserialize, Serialize};
use unskew_records::csv::options::syntax;
use unskew_records::csv::syntax::Syntax;
use unskew_records::csv::write::SparkQuotes;
use unskew_records::notation::Notation;

use crate::options::Options;
use crate::text::detect::layout::{needs_quoted_name, needs_quotes};
use crate::text::detect::marks::RECORDS_EXAMINED;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CsvWriter {
    syntax: Syntax,
    has_header: bool,
    quotes: Quotes,
}

/// Which cells get quotes.
#[derive(Clone, Debug, Serialize, Deserialize)]
enum Quotes {
    /// Those that RFC 4180 asks for, and the empty string. Shell scripts take printed cells as they stand.
    Needed,
    /// Those, and any text that detection would take for something else, such as `12`.
    Protective,
    Spark(SparkQuotes),
}

impl CsvWriter {
    /// Writes what `--table` reads back without options.
    pub fn for_detection(separator: &str) -> Self {
        Self { syntax: Syntax::standard(separator), has_header: true, quotes: Quotes::Protective }
    }

    pub fn for_printing() -> Self {
        Self { quotes: Quotes::Needed, ..Self::for_detection(",") }
    }

    pub fn as_spark(options: &mut Options) -> Result<Self> {
        let quotes = SparkQuotes::take(options)?;
        let has_header = options.flag("header")?.unwrap_or(false);
        Ok(Self { syntax: syntax(options, true)?, has_header, quotes: Quotes::Spark(quotes) })
    }

    pub fn header(&self, schema: &Schema, first_rows: &RecordBatch, out: &mut String) -> Result<()> {
        if !self.has_header {
            return Ok(());
        }
        let start = out.len();
        for (position, (field, column)) in schema.fields().iter().zip(first_rows.columns()).enumerate() {
            if matches!(self.quotes, Quotes::Protective) && looks_like_numbers(column)? {
                self.cell(out, position, None, true);
                self.syntax.write_quoted(out, field.name());
            } else {
                self.cell(out, position, Some(field.name()), true);
            }
        }
        self.end_row(out, start);
        Ok(())
    }

    pub fn rows(&self, batch: &RecordBatch, notation: &Notation, out: &mut String) -> Result<()> {
        let mut columns = Vec::new();
        for column in batch.columns() {
            let data_type = column.data_type();
            let is_text = !data_type.is_numeric()
                && !matches!(data_type, DataType::Boolean | DataType::Date32 | DataType::Timestamp(..));
            columns.push((notation.printer(column)?, column.logical_nulls(), is_text));
        }
        let mut text = String::new();
        for row in 0..batch.num_rows() {
            let start = out.len();
            for (position, (print, nulls, is_text)) in columns.iter_mut().enumerate() {
                let is_valid = nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
                text.clear();
                if is_valid {
                    print(row, &mut text)?;
                }
                self.cell(out, position, is_valid.then_some(&text), *is_text);
            }
            self.end_row(out, start);
        }
        Ok(())
    }

    /// Spark writes no empty line, and so leaves out a row whose only column is NULL.
    fn end_row(&self, out: &mut String, start: usize) {
        if out.len() > start || !matches!(self.quotes, Quotes::Spark(_)) {
            out.push_str(self.syntax.line_end.written());
        }
    }

    fn cell(&self, out: &mut String, position: usize, text: Option<&str>, is_text: bool) {
        if position > 0 {
            out.push_str(&self.syntax.separator);
        }
        match (&self.quotes, text) {
            (Quotes::Spark(quotes), _) => self.syntax.write_cell(out, position, text, quotes),
            (_, None) => {}
            (Quotes::Needed, Some(text)) if text.is_empty() || text.contains([',', '"', '\n', '\r']) => {
                self.syntax.write_quoted(out, text)
            }
            (Quotes::Protective, Some(text)) if is_text && needs_quotes(text) => self.syntax.write_quoted(out, text),
            (_, Some(text)) => out.push_str(text),
        }
    }
}

/// Whether a column of text begins with values such as `1,5`.
fn looks_like_numbers(column: &dyn Array) -> Result<bool> {
    if !column.data_type().is_string() {
        return Ok(false);
    }
    let first = arrow::compute::cast(&column.slice(0, column.len().min(RECORDS_EXAMINED - 1)), &DataType::Utf8View)?;
    Ok(first.as_string_view().iter().flatten().any(needs_quoted_name))
}
