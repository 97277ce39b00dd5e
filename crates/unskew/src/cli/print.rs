//! Prints a result as it arrives.

use std::io::IsTerminal;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use futures::TryStreamExt;
use tokio::io::AsyncWriteExt;
use unskew::arrow::array::RecordBatch;
use unskew_diagnose::text::printable;
use unskew_plan::{Field, Semantics};
use unskew_session::Query;
use unskew_tables::{Style, TextEncoder};
use unskew_values::cast::to_pretty_text;

use crate::args::Format;
use crate::stop::{Stop, failure};

/// A table's columns are as wide as its first rows need.
const ROWS_MEASURED: usize = 1000;

static PRINTING: AtomicBool = AtomicBool::new(false);

pub fn has_reached_terminal() -> bool {
    PRINTING.load(Relaxed) && std::io::stdout().is_terminal()
}

pub async fn text(bytes: impl AsRef<[u8]>) -> Result<(), Stop> {
    PRINTING.store(true, Relaxed);
    let mut out = tokio::io::stdout();
    out.write_all(bytes.as_ref()).await.and(out.flush().await).map_err(|error| match error.kind() {
        std::io::ErrorKind::BrokenPipe => Stop::PipeClosed,
        _ => failure("standard output", error),
    })
}

pub async fn rows(query: &Query, format: Format, semantics: &Semantics) -> Result<(), Stop> {
    PRINTING.store(false, Relaxed);
    let style = match format {
        Format::Table => return table(query, semantics).await,
        Format::Csv => Style::Csv,
        Format::Json => Style::Json,
    };
    let mut encoder = TextEncoder::for_printing(style, query.schema());
    let mut batches = query.rows();
    while let Some(batch) = batches.try_next().await? {
        text(encoder.rows(&batch)?).await?;
    }
    text(encoder.end()?).await
}

async fn table(query: &Query, semantics: &Semantics) -> Result<(), Stop> {
    let fields = query.fields();
    let cells = |batch: &RecordBatch| cells(batch, &fields, semantics);
    let mut batches = query.batches();
    let header: Vec<String> = fields.iter().map(|field| printable(&field.name)).collect();
    let mut first = Vec::new();
    let mut has_more = true;
    while has_more && first.len() < ROWS_MEASURED {
        let batch = batches.try_next().await?;
        has_more = batch.is_some();
        first.extend(batch.as_ref().map(cells).transpose()?.unwrap_or_default());
    }
    let width = |column: usize| first.iter().chain([&header]).map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: Vec<usize> = (0..header.len()).map(width).collect();
    let line = |row: &Vec<String>| {
        let cells = row.iter().zip(&widths).zip(&fields).map(|((cell, width), field)| {
            let padding = " ".repeat(width.saturating_sub(cell.chars().count()));
            if field.data_type.is_numeric() { format!("| {padding}{cell} ") } else { format!("| {cell}{padding} ") }
        });
        cells.collect::<String>() + "|\n"
    };
    let rule = widths.iter().map(|width| format!("+{}", "-".repeat(width + 2))).collect::<String>() + "+\n";
    text(format!("{rule}{}{rule}{}", line(&header), first.iter().map(line).collect::<String>())).await?;
    while has_more && let Some(batch) = batches.try_next().await? {
        text(cells(&batch)?.iter().map(line).collect::<String>()).await?;
    }
    text(rule).await
}

/// As Spark's `show` spells them.
fn cells(batch: &RecordBatch, fields: &[Field], semantics: &Semantics) -> unskew_plan::Result<Vec<Vec<String>>> {
    let mut rows = vec![Vec::new(); batch.num_rows()];
    for (column, field) in batch.columns().iter().zip(fields) {
        let texts = to_pretty_text(column, &field.data_type, semantics)?;
        for (row, text) in rows.iter_mut().zip(&texts) {
            row.push(printable(text.unwrap_or("NULL")));
        }
    }
    Ok(rows)
}
