//! What becomes of records that do not fit the schema: Spark's option `mode`.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, RecordBatch, RecordBatchOptions};
use arrow::compute::filter_record_batch;
use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use datafusion_common::{DataFusionError, Result, exec_err, plan_err};
use serde::{Deserialize, Serialize};

use crate::columns::strings;
use crate::conditions::{MALFORMED_RECORD, QUERY_ONLY_CORRUPT_RECORD_COLUMN, raised, refuse};
use crate::options::Options;
use crate::types::type_name;

/// Every row of a JSON document repeats the whole document, if any of them is malformed.
const MAX_CORRUPT_BYTES: usize = 1 << 30;

pub struct Parsed {
    pub rows: RecordBatch,
    /// How many records were dropped, or given NULLs.
    pub malformed: u64,
}

impl Parsed {
    pub fn sound(schema: &SchemaRef, columns: Vec<ArrayRef>, rows: usize) -> Result<Parsed> {
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        Ok(Parsed { rows: RecordBatch::try_new_with_options(Arc::clone(schema), columns, &options)?, malformed: 0 })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Mode {
    Permissive,
    DropMalformed,
    FailFast,
}

#[derive(Clone, Copy, Debug)]
pub enum Cause<'a> {
    NoJsonObject,
    /// The whole record is to be one array or map.
    Root(&'a DataType),
    Width {
        found: usize,
        expected: usize,
    },
    Value(&'a Field),
}

/// A malformed row.
#[derive(Clone, Copy, Debug)]
pub struct Fault<'a> {
    pub record: &'a str,
    pub cause: Cause<'a>,
}

impl std::fmt::Display for Fault<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "the record `{}` ", excerpt(self.record))?;
        match self.cause {
            Cause::NoJsonObject => write!(f, "is not a JSON object"),
            Cause::Root(wanted) => write!(f, "is no {}", type_name(wanted)),
            Cause::Width { found, expected } => write!(f, "has {found} fields where the schema has {expected}"),
            Cause::Value(field) => write!(f, "has no {} for the column {}", type_name(field.data_type()), field.name()),
        }
    }
}

impl Fault<'_> {
    pub fn failing_fast(&self) -> DataFusionError {
        raised(MALFORMED_RECORD.error(format!("{self}, and the mode is FAILFAST")))
    }
}

pub fn excerpt(record: &str) -> &str {
    let record = record.trim_start();
    record[..record.floor_char_boundary(80)].lines().next().unwrap_or_default()
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Policy {
    pub mode: Mode,
    /// The column that is given the text of a malformed record, if the schema has it.
    pub corrupt_column: Option<String>,
}

impl Policy {
    /// `in_session` is the name that the column of corrupt records has unless an option gives another.
    pub fn take(options: &mut Options, in_session: Option<&str>) -> Result<Self> {
        let mode = match options.take("mode").map(|mode| mode.to_ascii_uppercase()).as_deref() {
            None | Some("PERMISSIVE") => Mode::Permissive,
            Some("DROPMALFORMED") => Mode::DropMalformed,
            Some("FAILFAST") => Mode::FailFast,
            Some(other) => return plan_err!("the option mode is PERMISSIVE, DROPMALFORMED or FAILFAST, not `{other}`"),
        };
        Ok(Self { mode, corrupt_column: options.take("columnNameOfCorruptRecord").or(in_session.map(str::to_owned)) })
    }

    pub fn is_corrupt_column(&self, field: &Field) -> bool {
        self.corrupt_column.as_ref() == Some(field.name())
    }

    /// The columns whose values are in the records.
    pub fn data_fields<'a>(&self, schema: &'a Schema) -> Vec<&'a FieldRef> {
        schema.fields().iter().filter(|field| !self.is_corrupt_column(field)).collect()
    }

    pub fn check(&self, schema: &Schema) -> Result<()> {
        match schema.fields().iter().find(|field| self.is_corrupt_column(field) && !field.data_type().is_string()) {
            Some(field) => plan_err!("the column {} holds corrupt records, so it must be a string", field.name()),
            None => Ok(()),
        }
    }

    /// `columns` are those of [`Self::data_fields`], and `faults` has an entry for each row.
    pub fn apply(&self, schema: &SchemaRef, columns: Vec<ArrayRef>, faults: &[Option<Fault>]) -> Result<Parsed> {
        // No other column is parsed then, so no bad value would be found.
        if matches!(&schema.fields()[..], [only] if self.is_corrupt_column(only)) {
            return refuse(
                QUERY_ONLY_CORRUPT_RECORD_COLUMN,
                "a query cannot read only the column of corrupt records; cache the DataFrame first",
            );
        }
        self.apply_to_whole_records(schema, columns, faults)
    }

    /// As [`Self::apply`], where `schema` has all of a record's columns, and not only those that a query reads.
    pub fn apply_to_whole_records(
        &self,
        schema: &SchemaRef,
        mut columns: Vec<ArrayRef>,
        faults: &[Option<Fault>],
    ) -> Result<Parsed> {
        if self.mode == Mode::FailFast
            && let Some(fault) = faults.iter().flatten().next()
        {
            return Err(fault.failing_fast());
        }
        if let Some(position) = schema.fields().iter().position(|field| self.is_corrupt_column(field)) {
            if faults.iter().flatten().map(|fault| fault.record.len()).sum::<usize>() > MAX_CORRUPT_BYTES {
                return exec_err!(
                    "the corrupt records of one JSON document take more than 1 GiB; leave their column out"
                );
            }
            let records = faults.iter().map(|fault| fault.map(|fault| fault.record));
            columns.insert(position, strings(records, schema.field(position).data_type()));
        }
        let mut parsed = Parsed::sound(schema, columns, faults.len())?;
        parsed.malformed = faults.iter().flatten().count() as u64;
        if self.mode == Mode::DropMalformed && parsed.malformed > 0 {
            let is_sound: BooleanArray = faults.iter().map(|fault| Some(fault.is_none())).collect();
            parsed.rows = filter_record_batch(&parsed.rows, &is_sound)?;
        }
        Ok(parsed)
    }
}
