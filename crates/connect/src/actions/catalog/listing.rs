//! The rows that describe databases, tables, columns and functions. PySpark reads their columns by position.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, ListBuilder, StringViewArray, StringViewBuilder};
use unskew_plan::command::{Describe, Name, Show};
use unskew_plan::{Command, Relation, Result, fail};
use unskew_session::{TableInfo, TableKind};

use crate::actions::results::Columns;
use crate::conditions::{SCHEMA_NOT_FOUND, TABLE_OR_VIEW_NOT_FOUND, UNRESOLVED_ROUTINE};
use crate::request::Request;
use crate::types;

pub const CATALOG: &str = "spark_catalog";

/// The strings in each row of a command's result.
async fn text_rows(request: &Request, command: Command) -> Result<Vec<Vec<String>>> {
    let Some(query) = request.run(command).await? else { return Ok(Vec::new()) };
    let mut rows = Vec::new();
    for batch in query.collect().await? {
        let columns: Vec<_> = batch.columns().iter().filter_map(|column| column.as_string_view_opt()).collect();
        rows.extend(
            (0..batch.num_rows()).map(|row| columns.iter().map(|column| column.value(row).to_owned()).collect()),
        );
    }
    Ok(rows)
}

/// A command's result, which has at most two columns.
pub async fn rows_of(request: &Request, command: Command) -> Result<Columns> {
    let rows = text_rows(request, command).await?;
    Ok(vec![("key", strings(&rows, |row| row.first().cloned())), ("value", strings(&rows, |row| row.get(1).cloned()))])
}

async fn names(request: &Request, show: Show) -> Result<Vec<String>> {
    Ok(text_rows(request, Command::Show(show)).await?.concat())
}

pub async fn catalogs(request: &Request, pattern: &Option<String>) -> Result<Columns> {
    let names = names(request, Show::Catalogs { pattern: pattern.clone() }).await?;
    Ok(vec![("name", strings(&names, |name| Some(name.clone()))), ("description", strings(&names, |_| None))])
}

pub async fn databases(request: &Request, pattern: &Option<String>) -> Result<Columns> {
    let names = names(request, Show::Databases { within: None, pattern: pattern.clone() }).await?;
    described_databases(request, names.into_iter().map(|name| vec![name]).collect()).await
}

pub async fn has_database(request: &Request, name: Name) -> Result<bool> {
    match described_databases(request, vec![name]).await {
        Err(error) if error.is(&SCHEMA_NOT_FOUND) => Ok(false),
        outcome => outcome.map(|_| true),
    }
}

pub async fn described_databases(request: &Request, names: Vec<Name>) -> Result<Columns> {
    let mut databases = Vec::new();
    for name in names {
        databases.push(text_rows(request, Command::Describe(Describe::Database { name, is_extended: false })).await?);
    }
    let column = |label: &str| {
        strings(&databases, |rows| rows.iter().find(|row| row.first().is_some_and(|own| own == label))?.get(1).cloned())
    };
    Ok(vec![
        ("name", column("Namespace Name")),
        ("catalog", column("Catalog Name")),
        ("description", column("Comment")),
        ("locationUri", column("Location")),
    ])
}

/// `show` gives a database, which is empty for a session's view, and a name.
pub async fn tables(request: &Request, show: Show) -> Result<Columns> {
    let mut tables = Vec::new();
    for mut name in text_rows(request, Command::Show(show)).await? {
        name.retain(|part| !part.is_empty());
        // Another process may have dropped it since.
        tables.extend(request.engine.table_info(&name).await?);
    }
    Ok(described_tables(&tables))
}

pub async fn table(request: &Request, name: &Name) -> Result<TableInfo> {
    let table = request.engine.table_info(name).await?;
    table.ok_or_else(|| TABLE_OR_VIEW_NOT_FOUND.error(format!("there is no table or view {}", name.join("."))))
}

pub fn described_tables(tables: &[TableInfo]) -> Columns {
    let is_temporary = |table: &TableInfo| table.kind == TableKind::Temporary;
    let kind = |table: &TableInfo| match table.kind {
        TableKind::Managed => "MANAGED",
        TableKind::External => "EXTERNAL",
        TableKind::View => "VIEW",
        TableKind::Temporary => "TEMPORARY",
    };
    let mut namespaces = ListBuilder::new(StringViewBuilder::new());
    for table in tables {
        namespaces.append_value(table.database.iter().map(Some));
    }
    vec![
        ("name", strings(tables, |table| Some(table.name.clone()))),
        ("catalog", strings(tables, |table| (!is_temporary(table)).then(|| CATALOG.to_owned()))),
        ("namespace", Arc::new(namespaces.finish())),
        ("description", strings(tables, |table| table.comment.clone())),
        ("tableType", strings(tables, |table| Some(kind(table).to_owned()))),
        ("isTemporary", flags(tables, is_temporary)),
    ]
}

pub async fn columns(request: &Request, name: Name) -> Result<Columns> {
    let table = table(request, &name).await?;
    let fields = request.engine.bind(&Relation::table(name)).await?.fields();
    Ok(vec![
        ("name", strings(&fields, |field| Some(field.name.clone()))),
        ("description", strings(&fields, types::comment)),
        ("dataType", strings(&fields, |field| Some(field.data_type.to_string()))),
        ("nullable", flags(&fields, |field| field.nullable)),
        ("isPartition", flags(&fields, |field| table.partition_by.contains(&field.name))),
        ("isBucket", flags(&fields, |_| false)),
        ("isCluster", flags(&fields, |_| false)),
    ])
}

pub async fn functions(request: &Request, pattern: &Option<String>) -> Result<Columns> {
    Ok(described_functions(&names(request, Show::Functions { pattern: pattern.clone(), built_in: true }).await?))
}

/// A function is built in or temporary, so none is in a database.
pub fn has_function(request: &Request, name: &[String]) -> bool {
    let [name] = name else { return false };
    let name = name.to_lowercase();
    request.engine.registry().get(&name).is_some() || request.engine.registered_functions().any(|known| known == name)
}

pub fn function(request: &Request, name: &[String]) -> Result<Columns> {
    if !has_function(request, name) {
        return fail!(UNRESOLVED_ROUTINE, "there is no function {}", name.join("."));
    }
    Ok(described_functions(name))
}

fn described_functions(names: &[String]) -> Columns {
    vec![
        ("name", strings(names, |name| Some(name.clone()))),
        ("catalog", strings(names, |_| None)),
        ("namespace", strings(names, |_| None)),
        ("description", strings(names, |_| None)),
        ("className", strings(names, |_| None)),
        ("isTemporary", flags(names, |_| true)),
    ]
}

fn strings<T>(rows: &[T], cell: impl Fn(&T) -> Option<String>) -> ArrayRef {
    Arc::new(rows.iter().map(cell).collect::<StringViewArray>())
}

fn flags<T>(rows: &[T], cell: impl Fn(&T) -> bool) -> ArrayRef {
    Arc::new(BooleanArray::from(rows.iter().map(cell).collect::<Vec<_>>()))
}
