//! `df.write`.

use std::collections::HashMap;

use unskew_plan::Expr;
use unskew_plan::relation::Step;
use unskew_plan::{Result, fail};
use unskew_session::parse_name;
use unskew_tables::Format;
use unskew_tables::{Destination, Manner, Options, SaveMode};

use super::tables::{insert_by_name, rows_to_write};
use super::tables::{insert_into, save_as_table};
use crate::conditions::{INVALID, PATH_ALREADY_EXISTS, given, known};
use crate::proto::WriteOperation;
use crate::proto::write_operation::save_table::TableSaveMethod;
use crate::proto::write_operation::{SaveMode as Mode, SaveType};
use crate::request::Request;
use crate::translate::{Translator, file_format};

pub async fn write(request: &Request, message: &WriteOperation) -> Result<()> {
    check_buckets(request, message).await?;
    let message =
        &WriteOperation { options: evolving(&message.options, message.with_schema_evolution), ..message.clone() };
    let mode = known(message.mode)?;
    match &message.save_type {
        None => save(request, message, None, mode).await,
        Some(SaveType::Path(path)) => save(request, message, Some(path), mode).await,
        Some(SaveType::Table(table)) => {
            let name = parse_name(&table.table_name)?;
            match known(table.save_method)? {
                TableSaveMethod::SaveAsTable => save_as_table(request, message, name, mode).await,
                TableSaveMethod::InsertInto => insert_into(request, message, name, mode).await,
                TableSaveMethod::Unspecified => fail!(INVALID, "a write does not say how it fills its table"),
            }
        }
    }
}

/// `withSchemaEvolution` is the option that says the same.
pub fn evolving(options: &HashMap<String, String>, evolves: bool) -> HashMap<String, String> {
    options.clone().into_iter().chain(evolves.then(|| ("mergeSchema".to_owned(), "true".to_owned()))).collect()
}

/// Buckets and clusters spare Spark a shuffle or a scan, and change no row. A hot key would fill one bucket, so none are made.
async fn check_buckets(request: &Request, message: &WriteOperation) -> Result<()> {
    let buckets = message.bucket_by.as_ref().map_or(&[][..], |buckets| &buckets.bucket_column_names);
    if !buckets.is_empty() && !matches!(message.save_type, Some(SaveType::Table(_))) {
        return fail!(INVALID, "bucketBy needs saveAsTable");
    }
    if buckets.is_empty() && !message.sort_column_names.is_empty() {
        return fail!(INVALID, "sortBy needs bucketBy");
    }
    let columns: Vec<_> =
        buckets.iter().chain(&message.sort_column_names).chain(&message.clustering_columns).map(Expr::column).collect();
    if !columns.is_empty() {
        let rows = request.translate(given(&message.input)?, Translator::relation).await?;
        request.observations.lock().clear();
        request.bind(&rows.then(Step::Project(columns))).await?;
    }
    Ok(())
}

async fn save(request: &Request, message: &WriteOperation, path: Option<&String>, mode: Mode) -> Result<()> {
    let mut options: Options = message.options.iter().collect();
    let path = match (path, options.take("path")) {
        (Some(path), None) => path.clone(),
        (None, Some(path)) => path,
        (None, None) => return fail!(INVALID, "no path was given to write to"),
        (Some(_), Some(_)) => return fail!(INVALID, "a path was given both as an option and to save"),
    };
    let format = file_format(&request.engine, message.source())?;
    if format == Format::Iceberg && !path.contains('/') {
        return insert_by_name(request, message, parse_name(&path)?, mode == Mode::Overwrite).await;
    }
    let query = rows_to_write(request, &message.input).await?;
    let destination = Destination {
        path: path.clone(),
        mode: match mode {
            Mode::Append => SaveMode::Append,
            Mode::Overwrite => SaveMode::Overwrite,
            Mode::Unspecified | Mode::ErrorIfExists | Mode::Ignore => SaveMode::Error,
        },
        partition_by: message.partitioning_columns.clone(),
        format: Some(format),
        options,
        inputs: request.session.caches.sightings(&query),
        ..Destination::default()
    };
    match query.write_to(destination, Manner::Spark).await {
        Err(error) if mode == Mode::Ignore && error.is(&PATH_ALREADY_EXISTS) => return Ok(()),
        outcome => outcome?,
    }
    request.session.change(async |engine| engine.note_write(&path)).await;
    request.session.caches.outdate(|table| table.lies_within(&path)).await;
    request.record(query.profile()).await;
    Ok(())
}
