//! Figures and users' text, for a terminal.

use comfy_table::{CellAlignment, Table, presets};

/// `90000` becomes `1.5 min`.
pub fn duration(ms: f64) -> String {
    match ms {
        0.05..0.95 => format!("{ms:.1} ms"),
        ..1000.0 => format!("{ms:.0} ms"),
        ..60_000.0 => format!("{:.1} s", ms / 1000.0),
        ..3_600_000.0 => format!("{:.1} min", ms / 60_000.0),
        _ => format!("{:.1} h", ms / 3_600_000.0),
    }
}

pub fn percent(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}

/// Control characters must not steer the terminal, or end a comment.
pub fn printable(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { c.escape_default().to_string() } else { c.to_string() }).collect()
}

/// Printable, and at most `length` characters.
pub fn brief(text: &str, length: usize) -> String {
    match text.char_indices().nth(length) {
        Some((end, _)) => printable(&text[..end]) + "...",
        None => printable(text),
    }
}

/// One word of a shell command, whatever it holds.
pub fn shell_word(text: &str) -> String {
    let is_plain = !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "/._-:,=".contains(c));
    if is_plain {
        return text.to_owned();
    }
    let text = printable(text);
    if text.contains('\'') && !text.contains(['"', '$', '`', '\\', '!']) {
        return format!("\"{text}\"");
    }
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// A table without rules. The columns in `figures` are set to the right.
pub fn table(header: &[&str], figures: std::ops::Range<usize>, rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut table = Table::new();
    table.load_preset(presets::NOTHING).set_header(header).add_rows(rows);
    for column in table.column_iter_mut().take(figures.end).skip(figures.start) {
        column.set_cell_alignment(CellAlignment::Right);
    }
    table.trim_fmt() + "\n"
}

/// A size as Spark's settings take it, rounded down.
pub fn size_setting(bytes: u64) -> String {
    if bytes >= 8 << 20 { format!("{}m", bytes >> 20) } else { format!("{}k", (bytes >> 10).max(1)) }
}
