//! What a file's name says about its contents.

use crate::text::Codec;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Parquet,
    Orc,
    Avro,
    Csv,
    Tsv,
    Json,
    /// One column of lines.
    Text,
    Delta,
    Iceberg,
}

pub const KNOWN: &str = ".parquet, .orc, .avro, .csv, .tsv, .json or .jsonl";

impl Format {
    /// Whether a log says which of a table's files count.
    pub fn has_log(self) -> bool {
        matches!(self, Format::Delta | Format::Iceberg)
    }

    pub fn named(name: &str) -> Option<Format> {
        match name.to_ascii_lowercase().as_str() {
            "parquet" | "parq" | "pq" => Some(Format::Parquet),
            "orc" => Some(Format::Orc),
            "avro" => Some(Format::Avro),
            "csv" | "psv" => Some(Format::Csv),
            "tsv" | "tab" => Some(Format::Tsv),
            "json" | "jsonl" | "ndjson" => Some(Format::Json),
            "text" => Some(Format::Text),
            _ => None,
        }
    }

    pub fn of_file(path: &str) -> Option<Format> {
        let name = path.rsplit('/').next()?;
        let mut extensions = name.split_once('.')?.1.rsplit('.');
        Format::named(extensions.nth(usize::from(Codec::of_file(name).is_some()))?)
    }
}
