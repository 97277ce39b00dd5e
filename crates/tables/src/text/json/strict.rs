//! The command line's JSON records: every value is read, and one that is broken or no object is an error.

use unskew_records::json::scanner::{Scanned, Scanner};
use unskew_records::json::tape::Record;
use unskew_records::malformed::excerpt;

/// `spans_lines` means that the text is a piece as [`super::cuts`] makes them, and may begin or end inside an array.
pub fn records<'a>(scanner: &mut Scanner<'a>, spans_lines: bool) -> Result<Vec<Record<'a>>, String> {
    let mut records = Vec::new();
    if spans_lines && scanner.take(b',') {
        elements(scanner, &mut records)?;
    }
    while !scanner.is_at_end() {
        if !(spans_lines && scanner.take(b'[')) {
            records.push(record(scanner, spans_lines)?);
        } else if !scanner.take(b']') {
            elements(scanner, &mut records)?;
        }
    }
    Ok(records)
}

fn elements<'a>(scanner: &mut Scanner<'a>, records: &mut Vec<Record<'a>>) -> Result<(), String> {
    loop {
        records.push(record(scanner, true)?);
        if scanner.take(b']') || scanner.is_at_end() {
            return Ok(());
        }
        if !scanner.take(b',') {
            return Err(broken(scanner));
        }
    }
}

fn record<'a>(scanner: &mut Scanner<'a>, spans_lines: bool) -> Result<Record<'a>, String> {
    let start = scanner.position();
    let Scanned::Value(value) = scanner.next_value() else {
        let settle = if spans_lines { "" } else { "; if records span lines, add ?multiLine=true to the table's path" };
        return Err(broken(scanner) + settle);
    };
    let record = Record { text: &scanner.tape.text[start..scanner.position()], value: Some(value), has_more: false };
    if record.rows(&scanner.tape).is_none() {
        return Err(format!("expected a JSON object, or an array of objects, and found `{}`", excerpt(record.text)));
    }
    Ok(record)
}

fn broken(scanner: &Scanner) -> String {
    let text = scanner.tape.text;
    let before = text[..text.floor_char_boundary(scanner.position())].trim_end();
    let line_start = before.rfind('\n').unwrap_or(0);
    let start = text.floor_char_boundary(before.len().saturating_sub(40)).max(line_start);
    format!("the JSON is broken or cut short near `{}`", excerpt(&text[start..]))
}
