//! `saveAsTable` and `insertInto`, as the commands that SQL has for them.

use itertools::Itertools;
use unskew_plan::command::{CreateTable, IfExists, Insert, InsertTarget, Name, Properties, TableLayout};
use unskew_plan::{Command, Relation, Result, fail};
use unskew_session::TableInfo;

use super::write::rows_to_write;
use crate::conditions::{INVALID, unsupported};
use crate::proto::WriteOperation;
use crate::proto::write_operation::SaveMode;
use crate::request::Request;

pub async fn save_as_table(request: &Request, message: &WriteOperation, name: Name, mode: SaveMode) -> Result<()> {
    let mut layout = table_layout(request, message.source(), &message.options);
    layout.partition_by.clone_from(&message.partitioning_columns);
    let query = rows(request, message).await?;
    if mode == SaveMode::Append
        && let Some(table) = request.engine.table_info(&name).await?
    {
        check_layout(&table, &layout)?;
        let engine = with_options(request, &table, &layout.options)?;
        let insert = Insert { target: target(name, true), overwrites: false, query };
        return request.run_aside(engine, Command::Insert(vec![insert])).await.map(drop);
    }
    let if_exists = match mode {
        SaveMode::Overwrite => IfExists::Replace,
        SaveMode::Ignore => IfExists::Keep,
        SaveMode::Unspecified | SaveMode::ErrorIfExists | SaveMode::Append => IfExists::Fail,
    };
    let is_external = layout.location.is_some();
    let table = CreateTable { name, if_exists, is_external, layout, query: Some(query), like: None };
    request.run(Command::CreateTable(table)).await.map(drop)
}

/// Columns are paired by position. As in Spark, the table's own format and location count.
pub async fn insert_into(request: &Request, message: &WriteOperation, name: Name, mode: SaveMode) -> Result<()> {
    if !message.partitioning_columns.is_empty() {
        return fail!(INVALID, "insertInto takes no partitionBy, because the table has its partitions already");
    }
    if mode == SaveMode::Overwrite
        && message.options.keys().any(|name| name.eq_ignore_ascii_case("partitionOverwriteMode"))
    {
        let remedy = "set spark.sql.sources.partitionOverwriteMode instead";
        return fail!(
            INVALID,
            "Spark's insertInto ignores the option partitionOverwriteMode, and may empty the table; {remedy}"
        );
    }
    let query = rows(request, message).await?;
    let engine = match request.engine.table_info(&name).await? {
        Some(table) => with_options(request, &table, &table_layout(request, "", &message.options).options)?,
        None => request.engine.clone(),
    };
    let insert = Insert { target: target(name, false), overwrites: mode == SaveMode::Overwrite, query };
    request.run_aside(engine, Command::Insert(vec![insert])).await.map(drop)
}

/// Bound beforehand, since `INSERT` would take a column named `default` for its keyword.
async fn rows(request: &Request, message: &WriteOperation) -> Result<Relation> {
    let query = rows_to_write(request, &message.input).await?;
    Ok(query.bound().clone().into_relation())
}

fn target(name: Name, by_name: bool) -> InsertTarget {
    InsertTarget::Table { name, partition: Vec::new(), if_not_exists: false, columns: Vec::new(), by_name }
}

/// The option `path` is the table's location.
pub fn table_layout<'a>(
    request: &Request,
    format: &str,
    options: impl IntoIterator<Item = (&'a String, &'a String)>,
) -> TableLayout {
    let format = if format.is_empty() { request.engine.settings().default_format() } else { format };
    let mut layout = TableLayout { format: Some(format.to_owned()), ..TableLayout::default() };
    for (name, value) in options.into_iter().sorted() {
        if name.eq_ignore_ascii_case("path") {
            layout.location = Some(value.clone());
        } else {
            layout.options.push((name.clone(), value.clone()));
        }
    }
    layout
}

/// As in Spark, an append must describe the table as it is.
fn check_layout(table: &TableInfo, asked: &TableLayout) -> Result<()> {
    let lower = |names: &[String]| names.iter().map(|name| name.to_lowercase()).join(", ");
    let name = &table.name;
    if let (Some(own), Some(asked)) = (&table.format, &asked.format)
        && !own.eq_ignore_ascii_case(asked)
    {
        return fail!(INVALID, "the table {name} has the format {own}, and not {asked}");
    }
    let own = lower(&table.partition_by);
    if own != lower(&asked.partition_by) {
        return fail!(INVALID, "the table {name} is partitioned by [{own}], and partitionBy must say the same");
    }
    Ok(())
}

/// A session for one write to a table that exists. Its options must be the table's, or have a setting that says the same.
pub fn with_options(request: &Request, table: &TableInfo, options: &Properties) -> Result<unskew_session::Session> {
    let mut engine = request.engine.clone();
    let is_parquet = table.format.as_deref() == Some("parquet");
    for (name, value) in options {
        let own = table.options.iter().find(|(own, _)| own.eq_ignore_ascii_case(name)).map(|(_, own)| own);
        match (name.to_lowercase().as_str(), own) {
            (_, Some(own)) if own == value => {}
            ("mergeschema" | "overwriteschema", _) => {}
            ("partitionoverwritemode", None) => engine.set("spark.sql.sources.partitionOverwriteMode", value)?,
            ("maxrecordsperfile", None) => engine.set("spark.sql.files.maxRecordsPerFile", value)?,
            ("compression", None) if is_parquet => engine.set("spark.sql.parquet.compression.codec", value)?,
            _ => return unsupported(format!("a write whose option {name} is not that of the table {}", table.name)),
        }
    }
    Ok(engine)
}
