//! The marks that give CSV text its structure.

use serde::{Deserialize, Serialize};

use crate::lines::LineEnd;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Syntax {
    pub separator: String,
    pub quote: Option<u8>,
    /// Stands before a quote inside quotes. It may be the quote itself.
    pub escape: Option<u8>,
    /// Stands before an escape that is meant as text.
    pub escape_of_escape: Option<u8>,
    /// Begins a line that is passed over.
    pub comment: Option<String>,
    pub trims_start: bool,
    pub trims_end: bool,
    pub stray_quotes: StrayQuotes,
    pub line_end: LineEnd,
    pub quoted_line_ends: QuotedLineEnds,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum QuotedLineEnds {
    /// Every line is a record, whatever its quotes.
    EndRecord,
    Kept,
    /// The file's line end becomes `\n`.
    Normalized,
}

/// What to make of a quote inside quotes that neither is escaped nor ends its cell, as the second in `"a"b,c",d`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum StrayQuotes {
    /// `"a"b`, `c"` and `d`.
    StopAtDelimiter,
    /// `a"b,c` and `d`.
    StopAtClosingQuote,
    /// The separators before the stray quote count after all.
    BackToDelimiter,
    /// NULL, `c"` and `d`.
    SkipValue,
    RaiseError,
}

impl StrayQuotes {
    pub fn keeps_text(self) -> bool {
        !matches!(self, StrayQuotes::SkipValue | StrayQuotes::RaiseError)
    }
}

/// What ends a cell, and its length.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Boundary {
    Separator(usize),
    Line(usize),
    End,
}

impl Syntax {
    /// RFC 4180, with any separator and line end.
    pub fn standard(separator: &str) -> Self {
        Self {
            separator: separator.to_owned(),
            quote: Some(b'"'),
            escape: Some(b'"'),
            escape_of_escape: None,
            comment: None,
            trims_start: false,
            trims_end: false,
            stray_quotes: StrayQuotes::StopAtDelimiter,
            line_end: LineEnd::Any,
            quoted_line_ends: QuotedLineEnds::Kept,
        }
    }

    /// An escape other than the quote also escapes itself.
    pub fn with_escape(self, escape: Option<u8>) -> Self {
        Self { escape, escape_of_escape: escape.filter(|_| escape != self.quote), ..self }
    }

    pub fn spans_lines(&self) -> bool {
        self.quoted_line_ends != QuotedLineEnds::EndRecord
    }

    /// For each byte, whether a boundary can begin with it.
    pub fn stops(&self) -> [bool; 256] {
        let mut stops = [false; 256];
        let line_ends = match &self.line_end {
            _ if !self.spans_lines() => ["", ""],
            LineEnd::Any => ["\n", "\r"],
            LineEnd::Given(text) => ["\n", text],
        };
        for first in line_ends.into_iter().chain([self.separator.as_str()]).filter_map(|text| text.bytes().next()) {
            stops[usize::from(first)] = true;
        }
        stops
    }

    /// The boundary that `rest` begins with.
    #[inline]
    pub fn boundary(&self, rest: &[u8]) -> Option<Boundary> {
        let Some(first) = rest.first() else { return Some(Boundary::End) };
        match self.separator.as_bytes() {
            [only] if only == first => return Some(Boundary::Separator(1)),
            several @ [_, _, ..] if rest.starts_with(several) => return Some(Boundary::Separator(several.len())),
            _ => {}
        }
        match (&self.line_end, rest) {
            _ if !self.spans_lines() => None,
            (LineEnd::Given(text), _) if rest.starts_with(text.as_bytes()) => Some(Boundary::Line(text.len())),
            (LineEnd::Any, [b'\r', b'\n', ..]) => Some(Boundary::Line(2)),
            (LineEnd::Any, [b'\r' | b'\n', ..]) => Some(Boundary::Line(1)),
            (LineEnd::Given(text), [b'\n', ..]) if text.starts_with('\r') => Some(Boundary::Line(1)),
            _ => None,
        }
    }

    /// How many spaces and control characters `rest` has before its text or its boundary.
    pub fn leading_spaces(&self, rest: &[u8]) -> usize {
        let is_space = |at: &usize| rest[*at] <= b' ' && Some(rest[*at]) != self.quote;
        (0..rest.len()).take_while(|at| is_space(at) && self.boundary(&rest[*at..]).is_none()).count()
    }
}
