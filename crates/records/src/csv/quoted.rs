//! Reads a quoted cell that holds escapes or stray quotes. On broken quoting it gives what Spark gives.

use super::syntax::{Boundary, QuotedLineEnds, StrayQuotes, Syntax};

/// What was wrong with a cell, the mildest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Flaw {
    /// `""` where quotes are escaped in another way.
    DoubledQuote,
    StrayQuote,
    LeftOpen,
}

pub struct Outcome {
    /// How much of the input the cell took. A boundary follows.
    pub length: usize,
    pub flaw: Option<Flaw>,
    /// Whether the cell counts as missing.
    pub is_skipped: bool,
    /// Where the text of a cell ends, if the quotes turned out to hold several cells.
    pub cuts: Vec<usize>,
}

/// `input` begins with the opening quote. The cell's text is appended to `out`.
pub fn read(syntax: &Syntax, input: &[u8], out: &mut Vec<u8>) -> Outcome {
    let outcome = Outcome { length: 1, flaw: None, is_skipped: false, cuts: Vec::new() };
    let mut cell = QuotedCell { syntax, input, quote: input[0], start: out.len(), out, held: None, outcome };
    cell.read();
    cell.outcome
}

struct QuotedCell<'a> {
    syntax: &'a Syntax,
    input: &'a [u8],
    quote: u8,
    out: &'a mut Vec<u8>,
    /// Where this cell begins in `out`.
    start: usize,
    /// A quote or escape whose meaning depends on the next byte.
    held: Option<u8>,
    outcome: Outcome,
}

#[derive(PartialEq)]
enum Progress {
    Inside,
    Done,
}

impl<'a> QuotedCell<'a> {
    fn rest(&self) -> &'a [u8] {
        &self.input[self.outcome.length..]
    }

    fn is_at_boundary(&self) -> bool {
        self.syntax.boundary(self.rest()).is_some()
    }

    fn read(&mut self) {
        while let Some(&byte) = self.rest().first() {
            let follows_quote = self.held == Some(self.quote);
            let progress = if byte == self.quote {
                self.mark(byte)
            } else if follows_quote && Some(byte) == self.syntax.escape && self.syntax.stray_quotes.keeps_text() {
                self.escape_after_quote()
            } else if follows_quote {
                self.after_quote()
            } else if Some(byte) == self.syntax.escape {
                self.mark(byte)
            } else {
                self.text()
            };
            if progress == Progress::Done {
                return;
            }
        }
        if self.held != Some(self.quote) {
            self.outcome.flaw = Some(Flaw::LeftOpen);
        }
        if self.input.len() == 1 {
            self.out.push(self.quote);
        }
    }

    /// Takes a quote or an escape.
    fn mark(&mut self, byte: u8) -> Progress {
        self.outcome.length += 1;
        // Where there is no escape, Spark takes the lack of one for it.
        if self.held.is_none() && self.syntax.escape.is_none() {
            self.out.push(byte);
            return Progress::Inside;
        }
        let Some(held) = self.held.replace(byte) else { return Progress::Inside };
        let escapes_escape = Some(byte) == self.syntax.escape && Some(held) == self.syntax.escape_of_escape;
        let escapes_quote = byte == self.quote && Some(held) == self.syntax.escape;
        if escapes_escape || escapes_quote {
            self.out.push(byte);
            self.held = None;
        } else if held == self.quote {
            self.out.push(held);
            self.outcome.flaw.get_or_insert(Flaw::DoubledQuote);
        } else if Some(held) == self.syntax.escape {
            self.out.push(held);
        }
        let ends = self.outcome.flaw == Some(Flaw::StrayQuote) && self.is_at_boundary();
        if ends { Progress::Done } else { Progress::Inside }
    }

    /// Takes plain text, and the mark that ends it. An escape before plain text is text too.
    fn text(&mut self) -> Progress {
        if self.held == self.syntax.escape {
            self.out.extend(self.held);
        }
        let rest = self.rest();
        let escape = self.syntax.escape.unwrap_or(self.quote);
        let end = memchr::memchr3(self.quote, escape, self.syntax.escape_of_escape.unwrap_or(escape), rest);
        let text = &rest[..end.unwrap_or(rest.len())];
        if self.syntax.quoted_line_ends == QuotedLineEnds::Normalized {
            for (line, next) in self.syntax.line_end.lines(text) {
                self.out.extend(&text[line.clone()]);
                if next > line.end {
                    self.out.push(b'\n');
                }
            }
        } else {
            self.out.extend(text);
        }
        self.held = end.map(|end| rest[end]);
        self.outcome.length += end.map_or(rest.len(), |end| end + 1);
        Progress::Inside
    }

    /// The held quote closes the cell if only spaces lie between it and a boundary.
    fn after_quote(&mut self) -> Progress {
        let rest = self.rest();
        let spaces = &rest[..self.syntax.leading_spaces(rest)];
        self.outcome.length += spaces.len();
        if self.is_at_boundary() {
            return Progress::Done;
        }
        self.outcome.flaw = Some(Flaw::StrayQuote);
        self.held = None;
        match self.syntax.stray_quotes {
            StrayQuotes::StopAtClosingQuote => {
                self.out.push(self.quote);
                self.out.extend(spaces);
                Progress::Inside
            }
            StrayQuotes::BackToDelimiter if spaces.is_empty() => {
                self.cut_at_separators();
                Progress::Inside
            }
            handling => {
                self.outcome.is_skipped = handling == StrayQuotes::SkipValue;
                self.out.insert(self.start, self.quote);
                self.out.push(self.quote);
                self.out.extend(spaces);
                self.take_as_written(!spaces.is_empty());
                Progress::Done
            }
        }
    }

    /// Each escape that follows a stray quote makes Spark run over one boundary, and the quotes are still open then.
    fn escape_after_quote(&mut self) -> Progress {
        let mut overruns = 0;
        while let Some(&byte) = self.rest().first() {
            if let Some(Boundary::Separator(length) | Boundary::Line(length)) = self.syntax.boundary(self.rest()) {
                self.outcome.length += length;
                self.held = None;
                overruns -= 1;
                if overruns <= 0 {
                    break;
                }
            } else if self.held == Some(self.quote) && byte != self.quote {
                self.out.push(self.quote);
                self.held = Some(byte);
                overruns += i32::from(Some(byte) == self.syntax.escape);
            } else if byte == self.quote || Some(byte) == self.syntax.escape {
                self.mark(byte);
            } else {
                self.out.push(byte);
                self.outcome.length += 1;
                self.held = None;
            }
        }
        self.outcome.flaw.get_or_insert(Flaw::DoubledQuote);
        Progress::Inside
    }

    fn cut_at_separators(&mut self) {
        let separator = self.syntax.separator.as_bytes();
        let text = self.out.split_off(self.start);
        let mut rest = &text[..];
        while let Some(end) = memchr::memmem::find(rest, separator) {
            self.out.extend(&rest[..end]);
            self.start = self.out.len();
            self.outcome.cuts.push(self.start);
            rest = &rest[end + separator.len()..];
        }
        self.out.extend(rest);
    }

    /// Takes the text up to the next boundary as if it had no quotes.
    fn take_as_written(&mut self, follows_spaces: bool) {
        let rest = self.rest();
        let length = (0..rest.len()).find(|at| self.syntax.boundary(&rest[*at..]).is_some()).unwrap_or(rest.len());
        self.out.extend(&rest[..length]);
        self.outcome.length += length;
        // Spark reads `"a" b"` at the end of its input with one more quote.
        if follows_spaces && length == rest.len() && rest[0] != self.quote && rest.get(1) == Some(&self.quote) {
            self.out.push(self.quote);
        }
        while self.syntax.trims_end && self.out.last().is_some_and(|byte| *byte <= b' ') {
            self.out.pop();
        }
    }
}
