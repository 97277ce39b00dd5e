//! Finds a file's separator and escape: those under which the fewest records are at fault.

use itertools::Itertools;
use unskew_records::csv::records::{Cells, split};
use unskew_records::csv::split::{Flaw, Record};
use unskew_records::csv::syntax::Syntax;

use super::options::Choices;

/// Of two that fit equally well, a tab is the less likely to be text.
pub const SEPARATORS: [&str; 4] = ["\t", ",", ";", "|"];
pub const RECORDS_EXAMINED: usize = 100;

/// The beginning of a file, after the lines that are skipped.
#[derive(Clone, Copy)]
pub struct Sample<'a> {
    pub text: &'a str,
    pub is_whole_file: bool,
}

impl<'a> Sample<'a> {
    /// Without the last record, if the sample ends inside it.
    pub fn records(&self, syntax: &Syntax, most: usize) -> (Vec<Record>, Cells<'a>) {
        let (mut records, cells) = split(syntax, self.text, most);
        records.pop_if(|last| !self.is_whole_file && last.flaw == Some(Flaw::LeftOpen));
        (records, cells)
    }

    fn fit(&self, syntax: &Syntax, most: usize) -> Fit {
        let (mut records, cells) = self.records(syntax, most);
        records.retain(|record| !cells.written(record).trim_ascii().is_empty());
        let counts = records.iter().map(|record| record.cells.len()).counts();
        let usual = counts.into_iter().map(|(width, count)| (count, width)).max().map_or(0, |(_, width)| width);
        let width = match records.first() {
            // Rows that have lost their separators do not make the header one name.
            Some(first) if usual == 1 => first.cells.len(),
            _ => usual,
        };
        let has_bare_quote = |record| cells.of(record).any(|cell| !cell.is_quoted && cell.text.contains('"'));
        let is_faulty = |record: &&Record| record.flaw.is_some() || record.cells.len() != width;
        let faults =
            records.iter().filter(is_faulty).count() + records.iter().filter(|record| has_bare_quote(record)).count();
        Fit { faults, width }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Fit {
    faults: usize,
    width: usize,
}

pub struct Marks {
    pub syntax: Syntax,
    /// The commonest number of cells.
    pub width: usize,
    /// Whether the sample reads as well with the other escape.
    pub escape_is_open: bool,
}

pub fn find(sample: Sample, separator: Option<&str>, choices: &Choices, may_be_sparks: bool) -> Result<Marks, String> {
    let may_have_backslashes = may_be_sparks || sample.text.contains("\\\"");
    let escapes = match choices.escape {
        Some(escape) => vec![escape],
        None if may_have_backslashes => vec![quote(choices), b'\\'],
        None => vec![quote(choices)],
    };
    let separators = separator.map_or(SEPARATORS.to_vec(), |separator| vec![separator]);
    let best_fit = |separator: &str| {
        let fits =
            escapes.iter().map(|escape| sample.fit(&syntax(sample, separator, *escape, choices), RECORDS_EXAMINED));
        fits.min_by_key(|fit| fit.faults).unwrap_or(Fit { faults: 0, width: 0 })
    };
    let mut ranked = separators.into_iter().map(|separator| (separator, best_fit(separator))).collect_vec();
    ranked.sort_by_key(|(_, fit)| (fit.width <= 1, fit.faults, std::cmp::Reverse(fit.width)));
    let (best, fit) = match ranked[..] {
        [(_, fit), _, ..] if fit.width <= 1 => (",", fit),
        [(first, fit), (second, other), ..] if fit == other && first != "\t" => {
            return Err(format!("the separator may be `{first}` or `{second}`; add ?sep= to the table's path"));
        }
        _ => ranked[0],
    };

    let mut candidates = escapes.iter().map(|escape| syntax(sample, best, *escape, choices)).collect_vec();
    let mut escape_is_open = false;
    if let [doubling, backslash] = &candidates[..] {
        let order = sample.fit(backslash, usize::MAX).faults.cmp(&sample.fit(doubling, usize::MAX).faults);
        escape_is_open = order.is_eq();
        if order.is_lt() {
            candidates.reverse();
        }
    }
    Ok(Marks { syntax: candidates.swap_remove(0), width: fit.width, escape_is_open })
}

fn quote(choices: &Choices) -> u8 {
    choices.quote.flatten().unwrap_or(b'"')
}

/// If the first full record has a space after each separator, the spaces around cells are no part of their values.
fn syntax(sample: Sample, separator: &str, escape: u8, choices: &Choices) -> Syntax {
    let quote = choices.quote.unwrap_or(Some(b'"'));
    let syntax = Syntax { quote, ..Syntax::standard(separator) }.with_escape(Some(escape));
    let (records, cells) = sample.records(&syntax, 10);
    let is_full = |record: &&Record| cells.of(record).skip(1).any(|cell| !cell.is_absent());
    let is_padded = records
        .iter()
        .find(is_full)
        .is_some_and(|first| cells.of(first).skip(1).all(|cell| !cell.is_quoted && cell.text.starts_with(' ')));
    Syntax { trims_start: is_padded, trims_end: is_padded, ..syntax }
}
