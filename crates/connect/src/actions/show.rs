//! `show`, which the server draws.

use itertools::Itertools;
use unskew_plan::relation::Step;
use unskew_plan::{Expr, Result};
use unskew_values::to_pretty_text;

use crate::conditions::given;
use crate::proto;
use crate::request::Request;
use crate::translate::Translator;

/// The first rows, as text.
struct Cells {
    names: Vec<String>,
    rows: Vec<Vec<String>>,
    /// Empty unless there are more rows.
    remark: String,
}

pub async fn table(request: &Request, message: &proto::ShowString) -> Result<String> {
    let Cells { names, rows, remark } =
        cells(request, given(&message.input)?, message.num_rows, message.truncate).await?;
    Ok(if message.vertical { records(&names, &rows) } else { grid(&names, &rows, message.truncate > 0) } + &remark)
}

/// For a notebook.
pub async fn html(request: &Request, message: &proto::HtmlString) -> Result<String> {
    let Cells { names, rows, remark } =
        cells(request, given(&message.input)?, message.num_rows, message.truncate).await?;
    let line = |tag: &str, cells: &[String]| {
        let cells = cells.iter().map(|cell| format!("<{tag}>{}</{tag}>", quick_xml::escape::escape(cell)));
        format!("<tr>{}</tr>\n", cells.format(""))
    };
    let body = rows.iter().map(|row| line("td", row)).join("");
    let end = if remark.is_empty() { "" } else { "\n" };
    Ok(format!("<table border='1'>\n{}{body}</table>\n{remark}{end}", line("th", &names)))
}

async fn cells(request: &Request, input: &proto::Relation, wanted: i32, truncate: i32) -> Result<Cells> {
    let wanted = wanted.clamp(0, i32::MAX - 1);
    let relation = request.translate(input, Translator::relation).await?;
    // One more row tells whether there are more.
    let query = request.bind(&relation.then(Step::Limit(Expr::literal(wanted + 1)))).await?;
    let fields = query.fields();
    let semantics = request.engine.semantics()?;
    let mut rows: Vec<Vec<String>> = Vec::new();
    for batch in query.collect().await? {
        let text = |(column, field): (_, &unskew_plan::Field)| to_pretty_text(column, &field.data_type, &semantics);
        let columns = batch.columns().iter().zip(&fields).map(text).collect::<Result<Vec<_>>>()?;
        for row in 0..batch.num_rows() {
            rows.push(columns.iter().map(|column| cut(escaped(column.value(row)), truncate)).collect());
        }
    }
    request.record(query.profile()).await;

    let has_more = rows.len() > wanted as usize;
    rows.truncate(wanted as usize);
    let names = fields.iter().map(|field| escaped(&field.name)).collect_vec();
    let plural = if wanted == 1 { "" } else { "s" };
    let remark = if has_more { format!("only showing top {wanted} row{plural}") } else { String::new() };
    Ok(Cells { names, rows, remark })
}

fn escaped(text: &str) -> String {
    const CONTROLS: [(char, &str); 7] = [
        ('\n', r"\n"),
        ('\r', r"\r"),
        ('\t', r"\t"),
        ('\x0c', r"\f"),
        ('\x08', r"\b"),
        ('\x0b', r"\v"),
        ('\x07', r"\a"),
    ];
    CONTROLS.iter().fold(text.to_owned(), |text, (control, escape)| text.replace(*control, escape))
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
    let left = widest(names.iter());
    let right = widest(rows.iter().flatten());
    let record = |(number, row): (usize, &Vec<String>)| {
        let lines = names
            .iter()
            .zip(row)
            .map(|(name, cell)| format!(" {} | {} \n", padded(name, left, false), padded(cell, right, false)));
        format!("{:-<places$}\n{}", format!("-RECORD {number}"), lines.format(""), places = left + right + 5)
    };
    if rows.is_empty() { "(0 rows)".to_owned() } else { rows.iter().enumerate().map(record).join("") }
}
