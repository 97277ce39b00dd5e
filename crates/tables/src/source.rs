//! What a user asks to read.

use arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use unskew_stores::about;

use crate::format::Format;
use crate::options::Options;

#[derive(Clone, Debug, Default)]
pub struct Source {
    /// Files, folders or globs.
    pub paths: Vec<String>,
    /// Without one, the files' names give it.
    pub format: Option<Format>,
    /// The columns that the user gave, in place of those that the files have. `arrow_schema` makes it of Spark's types.
    pub schema: Option<SchemaRef>,
    pub options: Options,
}

impl Source {
    /// Reads the command line's `PATH?sep=;&header=false`. A `?` that no `name=` follows is part of a glob.
    pub fn parse(text: &str) -> Result<Self> {
        let is_list = |list: &str| list.split_once('=').is_some_and(|(name, _)| !name.contains('/'));
        let Some((path, list)) = text.rsplit_once('?').filter(|(_, list)| is_list(list)) else {
            return Ok(Self { paths: vec![text.to_owned()], ..Self::default() });
        };
        let mut options: Options =
            list.split('&').map(|option| option.split_once('=').unwrap_or((option, ""))).collect();
        let named = |name: String| {
            Format::named(&name).or(Format::of_provider(&name).ok()).ok_or_else(|| {
                about(
                    path,
                    format!("`format={name}`: expected parquet, orc, avro, csv, tsv, json, text, delta or iceberg"),
                )
            })
        };
        let format = options.take("format").map(named).transpose()?;
        Ok(Self { paths: vec![path.to_owned()], format, schema: None, options })
    }
}
