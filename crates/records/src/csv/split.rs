//! Finds the records and cells of CSV text. Only cells with escapes are copied.

use std::ops::Range;

use super::quoted;
pub use super::quoted::Flaw;
use super::syntax::{Boundary, QuotedLineEnds, Syntax};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Bare,
    Quoted,
    /// Quoted, and its text lies among the copies.
    Copied,
}

/// Where a cell's text lies. A chunk is shorter than 4 GiB.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    pub start: u32,
    pub end: u32,
    pub form: Form,
}

#[derive(Clone, Debug)]
pub struct Record {
    /// Its cells, among the spans.
    pub cells: Range<u32>,
    /// As it is written, without its line end.
    pub written: Range<u32>,
    /// Where the next line starts.
    pub next: u32,
    pub flaw: Option<Flaw>,
}

/// Yields each record but comments. An empty line is a record of one empty cell.
pub struct Splitter<'a> {
    syntax: &'a Syntax,
    stops: [bool; 256],
    bytes: &'a [u8],
    at: usize,
    pub spans: Vec<Span>,
    pub copies: Vec<u8>,
}

impl<'a> Splitter<'a> {
    pub fn new(syntax: &'a Syntax, bytes: &'a [u8]) -> Self {
        Self { syntax, stops: syntax.stops(), bytes, at: 0, spans: Vec::new(), copies: Vec::new() }
    }

    /// Reads the text up to `end` as one record, whatever line ends it holds. The syntax must not span lines.
    pub fn record_up_to(&mut self, end: usize) -> Record {
        let start = self.at;
        let first_cell = self.spans.len();
        let mut flaw = None;
        self.cells(&self.bytes[..end], &mut flaw);
        self.at = end;
        Record {
            cells: first_cell as u32..self.spans.len() as u32,
            written: start as u32..end as u32,
            next: end as u32,
            flaw,
        }
    }

    /// The end of the current line, and the start of the next.
    fn line_end(&self) -> Range<usize> {
        let found = self.syntax.line_end.find(&self.bytes[self.at..]);
        found.map_or(self.bytes.len()..self.bytes.len(), |end| self.at + end.start..self.at + end.end)
    }

    fn push(&mut self, text: Range<usize>, form: Form) {
        self.spans.push(Span { start: text.start as u32, end: text.end as u32, form });
    }

    /// Reads cells up to a line end, or to the end of `input`.
    fn cells(&mut self, input: &[u8], flaw: &mut Option<Flaw>) -> Boundary {
        loop {
            if self.syntax.trims_start {
                self.at += self.syntax.leading_spaces(&input[self.at..]);
            }
            let boundary = match self.syntax.quote {
                Some(quote) if input.get(self.at) == Some(&quote) => self.quoted(input, quote, flaw),
                _ => self.bare(input),
            };
            match boundary {
                Boundary::Separator(length) => self.at += length,
                end => return end,
            }
        }
    }

    #[inline]
    fn bare(&mut self, input: &[u8]) -> Boundary {
        let start = self.at;
        let mut end = start;
        let boundary = loop {
            while end < input.len() && !self.stops[input[end] as usize] {
                end += 1;
            }
            match self.syntax.boundary(&input[end..]) {
                Some(boundary) => break boundary,
                None => end += 1,
            }
        };
        self.at = end;
        while self.syntax.trims_end && end > start && input[end - 1] <= b' ' {
            end -= 1;
        }
        self.push(start..end, Form::Bare);
        boundary
    }

    fn quoted(&mut self, input: &[u8], quote: u8, flaw: &mut Option<Flaw>) -> Boundary {
        let start = self.at + 1;
        let escape = self.syntax.escape.unwrap_or(quote);
        let is_normalized = self.syntax.quoted_line_ends == QuotedLineEnds::Normalized;
        let needs_copy = if is_normalized { b'\r' } else { quote };
        if let Some(end) = memchr::memchr3(quote, escape, needs_copy, &input[start..]).map(|length| start + length)
            && input[end] == quote
            && let Some(boundary) = self.syntax.boundary(&input[end + 1..])
        {
            self.push(start..end, Form::Quoted);
            self.at = end + 1;
            return boundary;
        }

        let mut start = self.copies.len();
        let outcome = quoted::read(self.syntax, &input[self.at..], &mut self.copies);
        for cut in outcome.cuts {
            self.push(start..cut, Form::Copied);
            start = cut;
        }
        if outcome.is_skipped {
            self.push(0..0, Form::Bare);
        } else {
            self.push(start..self.copies.len(), Form::Copied);
        }
        *flaw = outcome.flaw.max(*flaw);
        self.at += outcome.length;
        self.syntax.boundary(&input[self.at..]).unwrap_or(Boundary::End)
    }
}

impl Iterator for Splitter<'_> {
    type Item = Record;

    fn next(&mut self) -> Option<Record> {
        let bytes = self.bytes;
        while self.syntax.comment.as_ref().is_some_and(|mark| bytes[self.at..].starts_with(mark.as_bytes())) {
            self.at = self.line_end().end;
        }
        if self.at == bytes.len() {
            return None;
        }
        let start = self.at;
        let first_cell = self.spans.len();
        let limit = if self.syntax.spans_lines() { bytes.len()..bytes.len() } else { self.line_end() };
        let mut flaw = None;
        let next = match self.cells(&bytes[..limit.start], &mut flaw) {
            Boundary::Line(length) => self.at + length,
            _ => limit.end,
        };
        let written = start as u32..self.at as u32;
        self.at = next;
        Some(Record { cells: first_cell as u32..self.spans.len() as u32, written, next: next as u32, flaw })
    }
}

/// Where the last record begins, of bytes that more may follow.
pub fn last_record_start(syntax: &Syntax, bytes: &[u8]) -> usize {
    let lines = &bytes[..syntax.line_end.last_line_start(bytes)];
    if syntax.quote.is_none_or(|quote| memchr::memchr(quote, lines).is_none()) {
        return lines.len();
    }
    let mut splitter = Splitter::new(syntax, lines);
    while let Some(record) = splitter.next() {
        if record.flaw == Some(Flaw::LeftOpen) {
            return record.written.start as usize;
        }
        splitter.spans.clear();
        splitter.copies.clear();
    }
    lines.len()
}
