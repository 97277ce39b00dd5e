//! `show`, which the server draws.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::DataType;
use arrow::util::display::array_value_to_string;
use itertools::Itertools;

use crate::error::{Result, given};
use crate::plan::Planner;
use crate::proto;

pub async fn table(planner: &mut Planner<'_>, request: &proto::ShowString) -> Result<String> {
    let (frame, wanted) = (planner.frame(given(&request.input)?).await?, request.num_rows.max(0) as usize);
    let query = planner.query(&frame, &format!("LIMIT {}", wanted + 1)).await?;
    let batch = super::collect(&query).await?;
    planner.record(&query).await;
    let names = batch.schema().fields().iter().map(|field| escaped(field.name())).collect_vec();
    let row =
        |row| batch.columns().iter().map(|column| Ok(cut(escaped(&cell(column, row)?), request.truncate))).collect();
    let rows: Vec<Vec<String>> = (0..batch.num_rows().min(wanted)).map(row).collect::<Result<_>>()?;
    let mut text = if request.vertical { records(&names, &rows) } else { grid(&names, &rows, request.truncate > 0) };
    if batch.num_rows() > wanted {
        text += &format!("only showing top {wanted} row{}", if wanted == 1 { "" } else { "s" });
    }
    Ok(text)
}

fn cell(column: &ArrayRef, row: usize) -> Result<String> {
    let all = |values: &ArrayRef| (0..values.len()).map(|index| cell(values, index)).collect::<Result<Vec<_>>>();
    Ok(match column.data_type() {
        _ if column.logical_nulls().is_some_and(|nulls| nulls.is_null(row)) => "NULL".to_owned(),
        DataType::List(_) => format!("[{}]", all(&column.as_list::<i32>().value(row))?.join(", ")),
        DataType::Struct(_) => format!(
            "{{{}}}",
            column.as_struct().columns().iter().map(|field| cell(field, row)).collect::<Result<Vec<_>>>()?.join(", ")
        ),
        DataType::Map(..) => {
            let entries = column.as_map().value(row);
            let pairs = all(entries.column(0))?.into_iter().zip(all(entries.column(1))?);
            format!("{{{}}}", pairs.map(|(key, value)| format!("{key} -> {value}")).join(", "))
        }
        DataType::Binary => format!("[{:02X}]", column.as_binary::<i32>().value(row).iter().format(" ")),
        DataType::Duration(_) => array_value_to_string(column, row)?,
        _ => array_value_to_string(&unskew_dialect::cast(&column.slice(row, 1), &DataType::Utf8View, false)?, 0)?,
    })
}

fn escaped(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { c.escape_default().to_string() } else { c.to_string() }).collect()
}

fn cut(text: String, most: i32) -> String {
    match usize::try_from(most) {
        Ok(most @ 1..4) => text.chars().take(most).collect(),
        Ok(most @ 4..) if text.chars().count() > most => text.chars().take(most - 3).chain("...".chars()).collect(),
        _ => text,
    }
}

/// East Asian characters take two places.
fn width(text: &str) -> usize {
    let is_wide = |c| matches!(c, '\u{1100}'..='\u{115f}' | '\u{2e80}'..='\u{a4cf}' | '\u{ac00}'..='\u{d7a3}' | '\u{f900}'..='\u{faff}' | '\u{ff00}'..='\u{ff60}');
    text.chars().map(|c| 1 + usize::from(is_wide(c))).sum()
}

fn padded(text: &str, places: usize, is_right: bool) -> String {
    let spaces = " ".repeat(places.saturating_sub(width(text)));
    if is_right { spaces + text } else { format!("{text}{spaces}") }
}

fn widest<'a>(texts: impl Iterator<Item = &'a String>) -> usize {
    texts.map(|text| width(text)).fold(3, usize::max)
}

fn grid(names: &[String], rows: &[Vec<String>], is_right: bool) -> String {
    let widths = names
        .iter()
        .enumerate()
        .map(|(index, name)| widest(rows.iter().map(|row| &row[index]).chain([name])))
        .collect_vec();
    let line = |row: &[String]| {
        format!("|{}|\n", row.iter().zip(&widths).map(|(cell, places)| padded(cell, *places, is_right)).join("|"))
    };
    let rule = format!("+{}+\n", widths.iter().map(|places| "-".repeat(*places)).join("+"));
    format!("{rule}{}{rule}{}{rule}", line(names), rows.iter().map(|row| line(row)).join(""))
}

fn records(names: &[String], rows: &[Vec<String>]) -> String {
    let (left, right) = (widest(names.iter()), widest(rows.iter().flatten()));
    let record = |(number, row): (usize, &Vec<String>)| {
        let lines = names
            .iter()
            .zip(row)
            .map(|(name, cell)| format!(" {} | {} \n", padded(name, left, false), padded(cell, right, false)));
        format!("{:-<places$}\n{}", format!("-RECORD {number}"), lines.format(""), places = left + right + 5)
    };
    if rows.is_empty() { "(0 rows)".to_owned() } else { rows.iter().enumerate().map(record).join("") }
}
