//! Options written after a table's path, for what a file leaves ambiguous.

use arrow::datatypes::SchemaRef;

use super::cells::{DateOrder, Kind};
use crate::format::Format;

const NAMES: &str = "format, sep, escape, header, skip, null, dates, decimal, infer or type.COLUMN";

#[derive(Debug, Default)]
pub struct Options {
    pub format: Option<Format>,
    pub separator: Option<u8>,
    pub escape: Option<u8>,
    pub header: Option<bool>,
    /// Lines above the header.
    pub skip: Option<usize>,
    pub null: Option<String>,
    pub(crate) dates: Option<DateOrder>,
    pub decimal_comma: Option<bool>,
    /// Whether types come from every row, not just the first rows.
    pub infer_from_all: bool,
    pub(crate) types: Vec<(String, Kind)>,
    /// Whether every CSV cell is taken as the text that it is, and nothing is guessed, as in Spark.
    pub is_literal: bool,
    /// The folder from which partition columns are counted, if not the one that is read.
    pub base_path: Option<String>,
    /// The columns of a JSON table, in place of those that its records have.
    pub schema: Option<SchemaRef>,
}

impl Options {
    /// Splits `PATH?a=1&b=2`. A `?` that no `name=` follows is part of a glob.
    pub fn split(source: &str) -> Result<(&str, Options), String> {
        let mut options = Options::default();
        let is_list = |list: &str| list.split_once('=').is_some_and(|(name, _)| !name.contains('/'));
        let Some((path, list)) = source.rsplit_once('?').filter(|(_, list)| is_list(list)) else {
            return Ok((source, options));
        };
        for option in list.split('&') {
            let (name, value) = option.split_once('=').unwrap_or((option, ""));
            options.set(&name.to_lowercase(), value).map_err(|expected| format!("`{option}`: expected {expected}"))?;
        }
        Ok((path, options))
    }

    fn set(&mut self, name: &str, value: &str) -> Result<(), &'static str> {
        let word = value.to_lowercase();
        let character = || match word.as_str() {
            "tab" | "\\t" => Ok(b'\t'),
            _ if value.len() == 1 => Ok(value.as_bytes()[0]),
            _ => Err("one character, or `tab`"),
        };
        match (name, word.as_str()) {
            ("format", _) => self.format = Some(Format::named(value).ok_or("parquet, csv, tsv or json")?),
            ("sep" | "delimiter", _) => self.separator = Some(character()?),
            ("escape", _) => self.escape = Some(character()?),
            ("header", _) => self.header = Some(word.parse().or(Err("true or false"))?),
            ("skip", _) => self.skip = Some(word.parse().or(Err("a number of lines"))?),
            ("null" | "nullvalue", _) => self.null = Some(value.to_owned()),
            ("dates", "dmy") => self.dates = Some(DateOrder::Dmy),
            ("dates", "mdy") => self.dates = Some(DateOrder::Mdy),
            ("dates", _) => return Err("dmy or mdy"),
            ("decimal", "," | ".") => self.decimal_comma = Some(value == ","),
            ("decimal", _) => return Err("`,` or `.`"),
            ("infer", "all") => self.infer_from_all = true,
            ("infer", _) => return Err("all"),
            _ => {
                let column = name.strip_prefix("type.").ok_or(NAMES)?;
                let kind = Kind::named(&word).ok_or("string, bigint, double, boolean, date or timestamp")?;
                self.types.push((column.to_owned(), kind));
            }
        }
        Ok(())
    }
}
