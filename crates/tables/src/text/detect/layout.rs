//! How one CSV file is laid out: its marks, and where its header and rows begin.

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use unskew_records::csv::records::{Cell, Cells};
use unskew_records::csv::split::Record;
use unskew_records::csv::syntax::Syntax;
use unskew_records::lines::LineEnd;
use unskew_records::malformed::excerpt;

use super::cells::{Sign, is_missing, is_value};
use super::marks::{self, RECORDS_EXAMINED, SEPARATORS, Sample};
use super::options::{Blank, Choices};
use crate::format::Format;
use crate::text::bytes::charset::NOT_UTF8;
use crate::text::bytes::chunks::Head;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CsvLayout {
    pub syntax: Syntax,
    pub names: Vec<String>,
    /// The bytes before the first row.
    pub data_start: usize,
    pub quoting: Quoting,
    /// The columns whose names have quotes that mark them as text.
    pub text_columns: Vec<usize>,
    pub blank: Blank,
    /// Whether Spark may have written the file, with `\\` for a backslash inside quotes.
    pub may_escape_backslashes: bool,
}

/// What the quotes around a cell say.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Quoting {
    /// They stand only where text would be misread without them, as in our own files. So `"12"` is text.
    Sparing,
    /// They also stand elsewhere, and say only that `""` is not NULL.
    Generous,
    /// Every cell has them, so they say nothing.
    Everywhere,
}

/// Whether a string needs quotes to be read back as it is.
pub fn needs_quotes(text: &str) -> bool {
    let has_mark = text.bytes().any(|byte| b",\t;|\"\n\r\0".contains(&byte));
    let is_null = text.is_empty() || text == "\\N";
    has_mark || is_null || text.trim() != text || text.starts_with('\u{feff}') || is_value(text)
}

/// Quotes cannot mark `1,5` as text, because the number has them too. So they are put around the column's name.
pub fn needs_quoted_name(text: &str) -> bool {
    text.contains(',') && is_value(text)
}

impl Quoting {
    pub fn marks_as_text(self, cell: Cell) -> bool {
        self == Quoting::Sparing && cell.is_quoted && !cell.text.contains(',')
    }
}

impl CsvLayout {
    pub fn detect(file_name: &str, format: Format, head: &Head, choices: &Choices) -> Result<CsvLayout, String> {
        let text = simdutf8::basic::from_utf8(&head.bytes).or(Err(NOT_UTF8))?;
        if text.is_empty() && !head.is_whole_file {
            return Err("the first line is longer than 256 KiB, so this is not a CSV file".to_owned());
        }
        // UTF-16 without its mark.
        if text.bytes().take(2).any(|byte| byte == 0) && !text.starts_with('"') {
            return Err(NOT_UTF8.to_owned());
        }
        let (start, declared) = preamble(text, choices.skip.unwrap_or(0));
        let sample = Sample { text: &text[start..], is_whole_file: head.is_whole_file };
        let may_be_sparks = file_name.starts_with("part-");
        let is_tsv = Format::of_file(file_name).unwrap_or(format) == Format::Tsv;
        let by_name = || (is_tsv && !shows_other_separator(sample, choices)).then_some("\t");
        let separator = choices.separator.as_deref().or(declared).or_else(by_name);
        let marks = marks::find(sample, separator, choices, may_be_sparks)?;

        let (records, cells) = sample.records(&marks.syntax, RECORDS_EXAMINED);
        let ends_in_return = |first: &Record| sample.text[first.written.end as usize..].starts_with('\r');
        let is_from_windows = head.has_byte_order_mark || records.first().is_some_and(ends_in_return);
        let mut top = Top { rows: &records, cells: &cells, width: marks.width, quoting: Quoting::Sparing };
        top.quoting = top.quoting(is_from_windows);
        let header_rows = choices.header_rows.unwrap_or(1);
        let has_title = header_rows > 0 && top.pass_title(choices, &marks.syntax.separator)?;
        if choices.header_rows.is_none() {
            top.check_header()?;
        }
        let data_start = match header_rows.checked_sub(1) {
            None => 0,
            Some(last) => top.filled().nth(last).map_or(sample.text.len(), |record| record.next as usize),
        };
        let is_from_spreadsheet =
            !may_be_sparks && (is_from_windows || has_title || declared.is_some() || marks.syntax.separator == ";");
        Ok(CsvLayout {
            names: top.names(header_rows > 0),
            data_start: start + data_start,
            quoting: top.quoting,
            text_columns: if header_rows > 0 { top.text_columns() } else { Vec::new() },
            blank: choices.blank.unwrap_or(if is_from_spreadsheet { Blank::Skip } else { Blank::Null }),
            may_escape_backslashes: may_be_sparks && marks.escape_is_open,
            syntax: marks.syntax,
        })
    }
}

/// Where the text begins after the skipped lines and Excel's line `sep=;`, and the separator which that line names.
fn preamble(text: &str, skipped: usize) -> (usize, Option<&'static str>) {
    let mut lines = LineEnd::Any.lines(text.as_bytes());
    let start = lines.by_ref().take(skipped).last().map_or(0, |(_, next)| next);
    let Some((line, next)) = lines.next() else { return (start, None) };
    match SEPARATORS.into_iter().find(|separator| text[line.clone()].strip_prefix("sep=") == Some(separator)) {
        Some(separator) => (next, Some(separator)),
        None => (start, None),
    }
}

/// Whether the header of a file that is named as having tabs has another separator.
fn shows_other_separator(sample: Sample, choices: &Choices) -> bool {
    let first = sample.text.split(['\r', '\n']).find(|line| !line.trim_ascii().is_empty()).unwrap_or_default();
    if let Some(separator) = SEPARATORS.into_iter().find(|separator| first.contains(separator)) {
        return separator != "\t";
    }
    // The first line may be a title.
    let Ok(marks) = marks::find(sample, None, choices, false) else { return false };
    let (records, cells) = sample.records(&marks.syntax, RECORDS_EXAMINED);
    let top = Top { rows: &records, cells: &cells, width: marks.width, quoting: Quoting::Generous };
    !marks.syntax.trims_start && top.first_wide().is_some_and(|header| top.heads_values(&records[header]))
}

/// Whether a record has nothing but separators and spaces.
pub fn is_blank(cells: &Cells, record: &Record) -> bool {
    cells.of(record).all(|cell| !cell.is_quoted && cell.text.trim_ascii().is_empty())
}

/// The first records of a file.
struct Top<'a> {
    rows: &'a [Record],
    cells: &'a Cells<'a>,
    width: usize,
    quoting: Quoting,
}

impl<'a> Top<'a> {
    fn filled(&self) -> impl Iterator<Item = &'a Record> + Clone + use<'a> {
        let cells = self.cells;
        self.rows.iter().filter(move |record| !is_blank(cells, record))
    }

    fn quoting(&self, is_from_windows: bool) -> Quoting {
        let is_sparing = |(row, record): (usize, &Record)| {
            self.cells.of(record).enumerate().all(|(position, cell)| {
                !cell.is_quoted || needs_quotes(cell.text) || (row == 0 && self.needs_quoted_name(position))
            })
        };
        if !is_from_windows && self.filled().enumerate().all(is_sparing) {
            Quoting::Sparing
        } else if self.filled().flat_map(|record| self.cells.of(record)).all(|cell| cell.is_quoted) {
            Quoting::Everywhere
        } else {
            Quoting::Generous
        }
    }

    fn needs_quoted_name(&self, position: usize) -> bool {
        self.filled().any(|record| needs_quoted_name(self.cells.get(record, position).text))
    }

    fn text_columns(&self) -> Vec<usize> {
        let header = self.filled().take(1).flat_map(|record| self.cells.of(record));
        let marked = header.positions(|name| self.quoting.marks_as_text(name));
        marked.filter(|position| self.needs_quoted_name(*position)).collect()
    }

    fn is_value(&self, cell: Cell) -> bool {
        !(cell.is_quoted && self.quoting == Quoting::Sparing) && is_value(cell.text)
    }

    fn first_value(&self, record: &Record) -> Option<&'a str> {
        self.cells.of(record).find(|cell| self.is_value(*cell)).map(|cell| cell.text)
    }

    /// How many values stand beneath the words of `upper`, in columns that have nothing else.
    fn values_beneath(&self, upper: &Record) -> usize {
        let is_filled = |cell: &Cell| !is_missing(cell.text.trim_ascii());
        let in_column = |position: usize| {
            let word = self.cells.get(upper, position);
            let lower = self.filled().filter(|record| record.next > upper.next);
            let beneath = lower.map(|record| self.cells.get(record, position)).filter(is_filled);
            let is_typed =
                |cell: Cell| self.is_value(cell) && !matches!(Sign::of(cell.text), Sign::Code | Sign::Doubtful);
            if is_filled(&word) && !self.is_value(word) && beneath.clone().all(is_typed) { beneath.count() } else { 0 }
        };
        (0..upper.cells.len()).map(in_column).sum()
    }

    /// Whether a record has only words, and one of them stands above a column that is mostly values.
    fn heads_values(&self, upper: &Record) -> bool {
        let is_filled = |cell: &Cell| !is_missing(cell.text.trim_ascii());
        let has_values = |position: usize| {
            let lower = self.filled().filter(|record| record.next > upper.next);
            let beneath = lower.map(|record| self.cells.get(record, position)).filter(is_filled);
            let values = beneath.clone().filter(|cell| is_value(cell.text)).count();
            2 * values > beneath.count()
        };
        self.first_value(upper).is_none() && self.cells.of(upper).positions(|word| is_filled(&word)).any(has_values)
    }

    /// The first record that has more than a first cell.
    fn first_wide(&self) -> Option<usize> {
        self.rows.iter().position(|record| self.cells.of(record).skip(1).any(|cell| !cell.text.trim_ascii().is_empty()))
    }

    /// Passes over the lines above the header that have only a first cell, and says whether there were any.
    fn pass_title(&mut self, choices: &Choices, separator: &str) -> Result<bool, String> {
        let Some(header) = self.first_wide() else { return Ok(false) };
        let Some(title) = self.rows[..header].iter().find(|record| !is_blank(self.cells, record)) else {
            return Ok(false);
        };
        if choices.skip.is_some() || self.width <= 1 {
            return Ok(false);
        }
        let is_set_apart = is_blank(self.cells, &self.rows[header - 1]);
        let has_only_names = self.first_value(&self.rows[header]).is_none();
        // A line with separators may be a header that leaves columns unnamed. One without may head a single column of
        // text, but such a column holds no tabs, and no quoted cells after a separator.
        let is_padded = title.cells.len() > 1;
        let has_quoted_cells = self.filled().any(|record| self.cells.of(record).skip(1).any(|cell| cell.is_quoted));
        let is_too_narrow = !is_padded && has_only_names && (separator == "\t" || has_quoted_cells);
        if !(is_set_apart || is_too_narrow || self.heads_values(&self.rows[header])) {
            if is_padded && has_only_names && choices.header_rows.is_some() {
                return Ok(false);
            }
            let title = excerpt(self.cells.written(title));
            let as_header = if is_padded { "?skip=0" } else { "?skip=0 and ?sep=" };
            let settle = format!("add ?skip={header} for a title, or {as_header} for a header, to the table's path");
            return Err(format!("the first line, `{title}`, may be a title or the header; {settle}"));
        }
        self.rows = &self.rows[header..];
        Ok(true)
    }

    fn check_header(&self) -> Result<(), String> {
        let mut rows = self.filled();
        if let Some(value) = rows.next().and_then(|first| self.first_value(first)) {
            let settle = "add ?header=true or ?header=false to the table's path";
            return Err(format!("the first row holds `{}`, so it may be data or a header; {settle}", excerpt(value)));
        }
        match rows.next() {
            Some(second) if self.first_value(second).is_none() && self.values_beneath(second) >= 2 => {
                let second = excerpt(self.cells.written(second));
                let settle =
                    "add ?header=2 if it belongs to the header, or ?header=true if it is data, to the table's path";
                Err(format!("the second row, `{second}`, has words above numbers or dates; {settle}"))
            }
            _ => Ok(()),
        }
    }

    fn names(&self, has_header: bool) -> Vec<String> {
        let is_row = |record: &&Record| !has_header && record.cells.len() >= self.width;
        let Some(first) = self.rows.iter().find(|record| !is_blank(self.cells, record) || is_row(record)) else {
            return Vec::new();
        };
        let name = |(position, cell): (usize, Cell)| {
            let name = if cell.is_quoted && self.quoting == Quoting::Sparing { cell.text } else { cell.text.trim() };
            if has_header && !name.is_empty() { name.to_owned() } else { format!("_c{position}") }
        };
        let mut names: Vec<String> = self.cells.of(first).enumerate().map(name).collect();
        // A separator at the end of every line makes no column.
        let last = names.len() - 1;
        if has_header && last > 0 && self.filled().all(|record| self.cells.get(record, last).is_absent()) {
            names.pop();
        }
        names
    }
}
