//! Spark's options for the marks of CSV, which reading and writing share.

use datafusion_common::{Result, not_impl_err, plan_err};

use super::syntax::{QuotedLineEnds, StrayQuotes, Syntax};
use crate::lines::LineEnd;
use crate::options::Options;

/// Spark trims cells by default when it writes, and not when it reads.
pub fn syntax(options: &mut Options, trims_by_default: bool) -> Result<Syntax> {
    let separator = options.take("sep").or(options.take("delimiter"));
    let line_end = LineEnd::take(options)?;
    if line_end.written().chars().count() > 2 {
        return plan_err!("the option lineSep of CSV is one character, or \\r\\n");
    }
    let syntax = Syntax {
        // Spark has no way to go without quotes, and uses NUL instead.
        quote: mark(options, "quote")?.unwrap_or(Some(b'"')).or(Some(0)),
        comment: character(options, "comment")?.flatten().map(String::from),
        trims_start: options.flag("ignoreLeadingWhiteSpace")?.unwrap_or(trims_by_default),
        trims_end: options.flag("ignoreTrailingWhiteSpace")?.unwrap_or(trims_by_default),
        stray_quotes: stray_quotes(options)?,
        quoted_line_ends: match (options.flag("multiLine")?, &line_end) {
            (Some(true), LineEnd::Any) => QuotedLineEnds::Normalized,
            (Some(true), LineEnd::Given(_)) => QuotedLineEnds::Kept,
            _ => QuotedLineEnds::EndRecord,
        },
        line_end,
        ..Syntax::standard(&unescaped(separator.as_deref().unwrap_or(","))?)
    };
    let mut syntax = syntax.with_escape(mark(options, "escape")?.unwrap_or(Some(b'\\')));
    if let Some(Some(given)) = mark(options, "charToEscapeQuoteEscaping")? {
        syntax.escape_of_escape = Some(given);
    }
    Ok(syntax)
}

/// An option of one character. The inner `None` means that it was switched off, by an empty value or NUL.
fn character(options: &mut Options, name: &str) -> Result<Option<Option<char>>> {
    let Some(value) = options.take(name) else { return Ok(None) };
    if value.chars().count() > 1 {
        return plan_err!("the option {name} is one character, not `{value}`");
    }
    Ok(Some(value.chars().next().filter(|character| *character != '\0')))
}

fn mark(options: &mut Options, name: &str) -> Result<Option<Option<u8>>> {
    match character(options, name)? {
        Some(Some(mark)) if !mark.is_ascii() => not_impl_err!("the option {name}={mark}, which is not ASCII"),
        found => Ok(found.map(|mark| mark.map(|mark| mark as u8))),
    }
}

/// A separator may be written with backslashes, as `\t` is.
fn unescaped(written: &str) -> Result<String> {
    let mut separator = String::new();
    let mut characters = written.chars();
    while let Some(character) = characters.next() {
        separator.push(match (character == '\\').then(|| characters.next()) {
            None => character,
            Some(Some('t')) => '\t',
            Some(Some('r')) => '\r',
            Some(Some('b')) => '\x08',
            Some(Some('f')) => '\x0c',
            Some(Some(mark @ ('"' | '\'' | '\\'))) => mark,
            Some(_) => return plan_err!("the option sep has an unknown escape in `{written}`; a backslash is `\\\\`"),
        });
    }
    if separator.is_empty() {
        return plan_err!("the option sep cannot be empty");
    }
    Ok(separator)
}

fn stray_quotes(options: &mut Options) -> Result<StrayQuotes> {
    let Some(name) = options.take("unescapedQuoteHandling") else { return Ok(StrayQuotes::StopAtDelimiter) };
    Ok(match name.to_ascii_uppercase().as_str() {
        "STOP_AT_DELIMITER" => StrayQuotes::StopAtDelimiter,
        "STOP_AT_CLOSING_QUOTE" => StrayQuotes::StopAtClosingQuote,
        "BACK_TO_DELIMITER" => StrayQuotes::BackToDelimiter,
        "SKIP_VALUE" => StrayQuotes::SkipValue,
        "RAISE_ERROR" => StrayQuotes::RaiseError,
        _ => return plan_err!("`{name}` is not a value of the option unescapedQuoteHandling"),
    })
}
