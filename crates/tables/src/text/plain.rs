//! Spark's format `text`: each line, or each file, is a row of one string.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::{Result, exec_err, plan_err};
use serde::{Deserialize, Serialize};
use unskew_records::columns::strings;
use unskew_records::lines::LineEnd;
use unskew_records::malformed::Parsed;
use unskew_stores::Stores;

use super::bytes::charset::{Charset, NOT_UTF8, lossy};
use super::bytes::chunks::{Chunks, Framing, chunks};
use crate::context::Manner;
use crate::data_file::DataFile;
use crate::options::Options;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PlainReader {
    /// `None` if a whole file is one row.
    line_end: Option<LineEnd>,
    charset: Charset,
    /// Whether bytes that are not UTF-8 are an error.
    is_strict: bool,
}

impl PlainReader {
    pub fn open(manner: Manner, given: Option<SchemaRef>, options: &mut Options) -> Result<(Self, SchemaRef)> {
        let line_end = LineEnd::take(options)?;
        let is_whole = options.flag("wholetext")?.unwrap_or(false);
        // Spark takes the option, and reads UTF-8 whatever it says.
        let charset = Charset::take(options)?.filter(|_| manner == Manner::Detect).unwrap_or_default();
        let reader = Self { line_end: (!is_whole).then_some(line_end), charset, is_strict: manner == Manner::Detect };
        let schema =
            given.unwrap_or_else(|| Arc::new(Schema::new(vec![Field::new("value", DataType::Utf8View, true)])));
        check(&schema)?;
        Ok((reader, schema))
    }

    pub fn chunks(&self, stores: Arc<Stores>, file: DataFile) -> Chunks {
        chunks(stores, file, self.charset.clone(), 0, self.line_end.clone().map_or(Framing::File, Framing::Line))
    }

    pub fn parse(&self, bytes: &[u8], schema: &SchemaRef) -> Result<Parsed> {
        let text = lossy(bytes);
        if self.is_strict && matches!(text, Cow::Owned(_)) {
            return exec_err!("{NOT_UTF8}");
        }
        let rows: Vec<&str> = match &self.line_end {
            Some(line_end) => line_end.lines(text.as_bytes()).map(|(line, _)| &text[line]).collect(),
            None => vec![&text],
        };
        let columns = schema.fields().iter().map(|field| strings(rows.iter().copied().map(Some), field.data_type()));
        Parsed::sound(schema, columns.collect(), rows.len())
    }
}

pub fn check(schema: &Schema) -> Result<()> {
    match &schema.fields()[..] {
        [only] if only.data_type().is_string() => Ok(()),
        _ => plan_err!("the format text has exactly one column, of type string"),
    }
}
