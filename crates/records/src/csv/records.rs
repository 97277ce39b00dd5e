//! A chunk of CSV as records of cells.

use super::split::{Flaw, Form, Record, Span, Splitter};
use super::syntax::{StrayQuotes, Syntax};
use crate::malformed::excerpt;

#[derive(Clone, Copy, Debug, Default)]
pub struct Cell<'a> {
    pub text: &'a str,
    pub is_quoted: bool,
}

impl Cell<'_> {
    /// Nothing stands between its separators, not even quotes.
    pub fn is_absent(self) -> bool {
        self.text.is_empty() && !self.is_quoted
    }
}

/// The cells that records refer to.
pub struct Cells<'a> {
    text: &'a str,
    spans: Vec<Span>,
    copies: String,
}

/// Splits off up to `most` records.
pub fn split<'a>(syntax: &Syntax, text: &'a str, most: usize) -> (Vec<Record>, Cells<'a>) {
    let mut splitter = Splitter::new(syntax, text.as_bytes());
    let records = splitter.by_ref().take(most).collect();
    (records, Cells::new(text, splitter))
}

/// Splits a text whose records follow each other without line ends, and end at known places.
pub fn split_at<'a>(syntax: &Syntax, text: &'a str, ends: impl Iterator<Item = usize>) -> (Vec<Record>, Cells<'a>) {
    let mut splitter = Splitter::new(syntax, text.as_bytes());
    let records = ends.map(|end| splitter.record_up_to(end)).collect();
    (records, Cells::new(text, splitter))
}

impl<'a> Cells<'a> {
    fn new(text: &'a str, splitter: Splitter) -> Self {
        // The marks are whole characters, so the copies are UTF-8.
        Self { text, spans: splitter.spans, copies: String::from_utf8(splitter.copies).unwrap_or_default() }
    }

    /// Under `unescapedQuoteHandling=RAISE_ERROR`, no mode lets a stray quote pass.
    pub fn check_quotes(&self, syntax: &Syntax, records: &[Record]) -> Result<(), String> {
        if syntax.stray_quotes == StrayQuotes::RaiseError
            && let Some(record) = records.iter().find(|record| record.flaw == Some(Flaw::StrayQuote))
        {
            let record = excerpt(self.written(record));
            return Err(format!(
                "the record `{record}` has an unescaped quote, and unescapedQuoteHandling is RAISE_ERROR"
            ));
        }
        Ok(())
    }

    /// A cell past the record's end is absent.
    #[inline]
    pub fn get(&self, record: &Record, position: usize) -> Cell<'_> {
        if position >= record.cells.len() {
            return Cell::default();
        }
        let span = self.spans[record.cells.start as usize + position];
        let source = if span.form == Form::Copied { &self.copies } else { self.text };
        Cell { text: &source[span.start as usize..span.end as usize], is_quoted: span.form != Form::Bare }
    }

    pub fn of(&self, record: &Record) -> impl Iterator<Item = Cell<'_>> + Clone {
        (0..record.cells.len()).map(move |position| self.get(record, position))
    }

    pub fn written(&self, record: &Record) -> &str {
        &self.text[record.written.start as usize..record.written.end as usize]
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::csv::split::last_record_start;
    use crate::csv::syntax::StrayQuotes::*;

    fn texts(syntax: &Syntax, text: &str) -> Vec<Vec<String>> {
        let (records, cells) = split(syntax, text, usize::MAX);
        records.iter().map(|record| cells.of(record).map(|cell| cell.text.to_owned()).collect()).collect()
    }

    proptest! {
        #[test]
        fn a_cut_changes_no_record(
            text in "[aé,;\" \\\\\r\n#]{0,40}",
            read in 0..60usize,
            separator in prop::sample::select(&[",", ",;", "é"][..]),
            escape in prop::sample::select(&b"\"\\"[..]),
            stray_quotes in prop::sample::select(&[StopAtDelimiter, StopAtClosingQuote, BackToDelimiter, SkipValue][..]),
        ) {
            let standard = Syntax::standard(separator).with_escape(Some(escape));
            let syntax = Syntax { stray_quotes, comment: Some("#".to_owned()), ..standard };
            let cut = last_record_start(&syntax, &text.as_bytes()[..read.min(text.len())]);
            let pieces = [texts(&syntax, &text[..cut]), texts(&syntax, &text[cut..])];
            prop_assert_eq!(pieces.concat(), texts(&syntax, &text));
        }
    }
}
