//! Cells as text, in quotes where they need them.

use datafusion_common::Result;
use serde::{Deserialize, Serialize};

use super::syntax::Syntax;
use crate::options::Options;

/// Spark's options for which cells get quotes, and for what stands for a cell without text.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SparkQuotes {
    quotes_all: bool,
    /// Whether a quote in a cell is a reason to quote it.
    escapes_quotes: bool,
    null: String,
    empty: String,
}

impl SparkQuotes {
    pub fn take(options: &mut Options) -> Result<Self> {
        Ok(Self {
            quotes_all: options.flag("quoteAll")?.unwrap_or(false),
            escapes_quotes: options.flag("escapeQuotes")?.unwrap_or(true),
            null: options.take("nullValue").unwrap_or_default(),
            empty: options.take("emptyValue").unwrap_or_else(|| "\"\"".to_owned()),
        })
    }
}

impl Syntax {
    /// Writes a cell as Spark does, without the separator before it.
    pub fn write_cell(&self, out: &mut String, position: usize, text: Option<&str>, quotes: &SparkQuotes) {
        let (written, is_stand_in) = match text {
            None => (quotes.null.as_str(), true),
            Some(text) if self.trimmed_end(self.trimmed_start(text)).is_empty() => (quotes.empty.as_str(), true),
            Some(text) => (text, false),
        };
        let quote = self.quote_mark();
        if is_stand_in && written.len() >= 2 && written.starts_with(quote) && written.ends_with(quote) {
            return out.push_str(written);
        }
        let text = self.trimmed_start(written);
        let is_like_comment = position == 0 && written.starts_with(self.comment.as_deref().unwrap_or("#"));
        let line_end = self.line_end.written();
        let is_special = |character| {
            matches!(character, '\n' | '\r')
                || (character == quote && quotes.escapes_quotes)
                || line_end.contains(character)
        };
        let is_quoted = quotes.quotes_all
            || is_like_comment
            || text.starts_with(quote)
            || text.contains(is_special)
            || text.contains(&self.separator);
        let text = self.trimmed_end(text);
        if is_quoted { self.write_quoted(out, text) } else { out.push_str(text) }
    }

    fn trimmed_start<'a>(&self, text: &'a str) -> &'a str {
        if self.trims_start { text.trim_start_matches(|character| character <= ' ') } else { text }
    }

    fn trimmed_end<'a>(&self, text: &'a str) -> &'a str {
        if self.trims_end { text.trim_end_matches(|character| character <= ' ') } else { text }
    }

    fn quote_mark(&self) -> char {
        self.quote.unwrap_or(0).into()
    }

    pub fn write_quoted(&self, out: &mut String, text: &str) {
        let quote = self.quote_mark();
        let escape = char::from(self.escape.unwrap_or(0));
        let line_end = self.line_end.written();
        out.push(quote);
        for character in text.chars() {
            if character == quote {
                out.push(escape);
            } else if character == escape {
                out.extend(self.escape_of_escape.map(char::from));
            } else if character == '\n' && line_end == "\r\n" {
                out.push('\r');
            }
            out.push(character);
        }
        out.push(quote);
    }
}
