//! Columns on their way to a worker, in the layouts that PySpark knows, and on their way back.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, RecordBatchOptions};
use arrow::buffer::Buffer;
use arrow::ipc::reader::StreamDecoder;
use arrow::ipc::writer::StreamWriter;
use unskew_plan::{Error, Field, Result, Type, fail};
use unskew_values::{client_schema, conform, to_arrow};

use crate::PYTHON_EXCEPTION;

pub fn encode_layouts(fields: &[Field]) -> Result<Vec<u8>> {
    Ok(StreamWriter::try_new(Vec::new(), &client_schema(fields))?.into_inner()?)
}

pub fn encode(fields: &[Field], columns: &[ArrayRef], rows: usize) -> Result<Vec<u8>> {
    let schema = client_schema(fields);
    let columns = columns.iter().zip(schema.fields()).map(|(column, field)| conform(column, field.data_type()));
    let length = RecordBatchOptions::new().with_row_count(Some(rows));
    let batch = RecordBatch::try_new_with_options(Arc::clone(&schema), columns.collect::<Result<_>>()?, &length)?;
    let mut writer = StreamWriter::try_new(Vec::new(), &schema)?;
    writer.write(&batch)?;
    Ok(writer.into_inner()?)
}

/// A column for each field, all of one length.
pub fn decode(fields: &[Field], body: Vec<u8>) -> Result<Vec<ArrayRef>> {
    let batch = StreamDecoder::new().decode(&mut Buffer::from(body))?;
    let Some(batch) = batch.filter(|batch| batch.num_columns() == fields.len()) else {
        return Err(Error::internal("a Python worker gave other columns than it was asked for"));
    };
    let mut columns = Vec::new();
    for (column, field) in batch.columns().iter().zip(fields) {
        let column = conform(column, &to_arrow(&field.data_type))?;
        check_nulls(&column, &field.data_type, &field.name)?;
        columns.push(column);
    }
    Ok(columns)
}

/// The binder relies on a declared type: it takes `x IS NULL` for false where `x` is not nullable.
fn check_nulls(values: &ArrayRef, data_type: &Type, name: &str) -> Result<()> {
    let check = |inner: &ArrayRef, data_type, nullable: bool, allowed: usize, name| {
        if !nullable && inner.logical_null_count() > allowed {
            return fail!(PYTHON_EXCEPTION, "a Python function gave None in `{name}`, whose type does not allow it");
        }
        check_nulls(inner, data_type, name)
    };
    match data_type {
        Type::Array { element, contains_null } => {
            check(values.as_list::<i32>().values(), element, *contains_null, 0, name)
        }
        Type::Map { value, value_contains_null, .. } => {
            check(values.as_map().values(), value, *value_contains_null, 0, name)
        }
        Type::Struct(fields) => {
            values.as_struct().columns().iter().zip(fields.iter()).try_for_each(|(member, field)| {
                check(member, &field.data_type, field.nullable, values.null_count(), &field.name)
            })
        }
        _ => Ok(()),
    }
}
