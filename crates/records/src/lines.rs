//! Where lines end.

use std::ops::Range;

use datafusion_common::{Result, plan_err};
use memchr::memmem;
use serde::{Deserialize, Serialize};

use crate::options::Options;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum LineEnd {
    /// `\n`, `\r\n` or `\r`.
    #[default]
    Any,
    Given(String),
}

impl LineEnd {
    pub fn take(options: &mut Options) -> Result<LineEnd> {
        match options.take("lineSep") {
            None => Ok(LineEnd::Any),
            Some(text) if text.is_empty() => plan_err!("the option lineSep cannot be empty"),
            Some(text) => Ok(LineEnd::Given(text)),
        }
    }

    pub fn written(&self) -> &str {
        match self {
            LineEnd::Any => "\n",
            LineEnd::Given(text) => text,
        }
    }

    /// The first line end.
    pub fn find(&self, bytes: &[u8]) -> Option<Range<usize>> {
        match self {
            LineEnd::Any => {
                let start = memchr::memchr2(b'\n', b'\r', bytes)?;
                Some(start..start + if bytes[start..].starts_with(b"\r\n") { 2 } else { 1 })
            }
            LineEnd::Given(text) => memmem::find(bytes, text.as_bytes()).map(|start| start..start + text.len()),
        }
    }

    /// Each line without its end, and where the next one starts.
    pub fn lines(&self, bytes: &[u8]) -> impl Iterator<Item = (Range<usize>, usize)> {
        let mut next = 0;
        std::iter::from_fn(move || {
            let start = next;
            let rest = bytes.get(start..).filter(|rest| !rest.is_empty())?;
            let end = self.find(rest).unwrap_or(rest.len()..rest.len());
            next += end.end;
            Some((start..start + end.start, next))
        })
    }

    /// Where the last line begins, of bytes that more may follow.
    pub fn last_line_start(&self, bytes: &[u8]) -> usize {
        match self {
            LineEnd::Any => {
                // A `\r` at the very end may be half of a line end.
                let whole = bytes.strip_suffix(b"\r").unwrap_or(bytes);
                memchr::memrchr2(b'\n', b'\r', whole).map_or(0, |end| end + 1)
            }
            // From the front, because a line end such as `||` can overlap itself.
            LineEnd::Given(text) => memmem::find_iter(bytes, text).last().map_or(0, |end| end + text.len()),
        }
    }
}
