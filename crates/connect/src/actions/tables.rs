//! `saveAsTable` and `insertInto`, as the commands that SQL has for them.

use itertools::Itertools;
use unskew_plan::PartitionField;
use unskew_plan::command::{CreateTable, IfExists, Insert, InsertTarget, Name, Properties, TableLayout};
use unskew_plan::{Command, Relation, Result, fail};
use unskew_session::{Query, TableInfo};
use unskew_tables::Format;

use super::observations;
use crate::conditions::{INVALID, given, unsupported};
use crate::proto::write_operation::SaveMode;
use crate::proto::{self, WriteOperation};
use crate::request::Request;

pub async fn save_as_table(request: &Request, message: &WriteOperation, name: Name, mode: SaveMode) -> Result<()> {
    let mut layout = table_layout(message.source(), &message.options);
    layout.partition_by = message.partitioning_columns.iter().map(PartitionField::plain).collect();
    match request.engine.table_info(&name).await? {
        Some(table) if mode == SaveMode::Append => {
            check_layout(&table, &layout)?;
            return insert_by_name(request, message, name, false).await;
        }
        // A Delta table keeps its columns and properties, unless the options say otherwise.
        Some(table) if mode == SaveMode::Overwrite && table.format.as_deref() == Some("delta") => {
            check_layout(&table, &layout)?;
            return insert_by_name(request, message, name, true).await;
        }
        _ => {}
    }
    let query = rows(request, message).await?;
    let if_exists = match mode {
        SaveMode::Overwrite => IfExists::Replace,
        SaveMode::Ignore => IfExists::Keep,
        SaveMode::Unspecified | SaveMode::ErrorIfExists | SaveMode::Append => IfExists::Fail,
    };
    let is_external = layout.location.is_some();
    let table = CreateTable { name, if_exists, must_exist: false, is_external, layout, query: Some(query), like: None };
    request.run(Command::CreateTable(table)).await.map(drop)
}

/// Columns are paired by position. As in Spark, the table's own format and location count.
pub async fn insert_into(request: &Request, message: &WriteOperation, name: Name, mode: SaveMode) -> Result<()> {
    if !message.partitioning_columns.is_empty() {
        return fail!(INVALID, "insertInto takes no partitionBy, because the table has its partitions already");
    }
    let table = request.engine.table_info(&name).await?;
    let names_mode = message.options.keys().any(|name| name.eq_ignore_ascii_case("partitionOverwriteMode"));
    if mode == SaveMode::Overwrite && names_mode && table.as_ref().is_none_or(|table| !has_log(table)) {
        let remedy = "set spark.sql.sources.partitionOverwriteMode instead";
        return fail!(
            INVALID,
            "Spark's insertInto ignores the option partitionOverwriteMode, and may empty the table; {remedy}"
        );
    }
    let options = table_layout("", &message.options).options;
    let insert = Insert {
        target: target(name, false, &[]),
        overwrites: mode == SaveMode::Overwrite,
        replaces: None,
        options,
        query: rows(request, message).await?,
    };
    run_insert(request, table, insert, None).await
}

pub async fn insert_by_name(request: &Request, message: &WriteOperation, name: Name, overwrites: bool) -> Result<()> {
    let table = request.engine.table_info(&name).await?;
    let partition_by = if table.as_ref().is_some_and(has_log) { &message.partitioning_columns[..] } else { &[] };
    let options = table_layout("", &message.options).options;
    let insert = Insert {
        target: target(name, true, partition_by),
        overwrites,
        replaces: None,
        options,
        query: rows(request, message).await?,
    };
    run_insert(request, table, insert, None).await
}

/// `mode` is the `partitionOverwriteMode`, if not the session's.
pub async fn run_insert(
    request: &Request,
    table: Option<TableInfo>,
    mut insert: Insert,
    mode: Option<&str>,
) -> Result<()> {
    let mut engine = match table.filter(|table| table.format.is_some() && !has_log(table)) {
        Some(table) => with_options(request, &table, &std::mem::take(&mut insert.options))?,
        None => request.engine.clone(),
    };
    if let Some(mode) = mode {
        engine.set("spark.sql.sources.partitionOverwriteMode", mode)?;
    }
    request.run_aside(engine, Command::Insert(vec![insert])).await.map(drop)
}

fn has_log(table: &TableInfo) -> bool {
    table.format.as_deref().is_some_and(|format| Format::of_provider(format).is_ok_and(Format::has_log))
}

/// Bound beforehand, since `INSERT` would take a column named `default` for its keyword.
async fn rows(request: &Request, message: &WriteOperation) -> Result<Relation> {
    let query = rows_to_write(request, &message.input).await?;
    Ok(query.bound().clone().into_relation())
}

pub fn target(name: Name, by_name: bool, partition_by: &[String]) -> InsertTarget {
    let partition = partition_by.iter().map(|column| (column.clone(), None)).collect();
    InsertTarget::Table { name, partition, if_not_exists: false, columns: Vec::new(), by_name }
}

/// The option `path` is the table's location.
pub fn table_layout<'a>(format: &str, options: impl IntoIterator<Item = (&'a String, &'a String)>) -> TableLayout {
    let mut layout = TableLayout { format: (!format.is_empty()).then(|| format.to_owned()), ..TableLayout::default() };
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
    if !has_log(table) && own != lower(&asked.partition_by.iter().map(|field| field.column.clone()).collect_vec()) {
        return fail!(INVALID, "the table {name} is partitioned by [{own}], and partitionBy must say the same");
    }
    Ok(())
}

/// A session for one write to a table that exists. Its options must be the table's, or have a setting that says the same.
fn with_options(request: &Request, table: &TableInfo, options: &Properties) -> Result<unskew_session::Session> {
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

pub async fn rows_to_write(request: &Request, input: &Option<proto::Relation>) -> Result<Query> {
    let query = request.query(given(input)?).await?;
    observations::measure(request).await?;
    Ok(query)
}
