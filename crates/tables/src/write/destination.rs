//! Where and how a result is to be written, and whether that can be done.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use arrow::datatypes::Schema;
use datafusion::common::{Result, plan_err};
use itertools::Itertools;
use unskew_plan::Type;

use crate::conditions::{
    ALL_PARTITION_COLUMNS_NOT_ALLOWED, COLUMN_ALREADY_EXISTS, INVALID_PARTITION_COLUMN_DATA_TYPE,
    PARTITION_COLUMN_NOT_FOUND_IN_SCHEMA, refuse,
};
use crate::context::Context;
use crate::format::Format;
use crate::listing::Sighting;
use crate::options::Options;
use crate::partitions::Selector;
use crate::types::spark_type;

/// What to do when the output exists already.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum SaveMode {
    /// Fail before running the query.
    #[default]
    Error,
    /// Replace all of it, or only some partitions if `spark.sql.sources.partitionOverwriteMode` is `dynamic`.
    Overwrite,
    /// Replace the partitions that the result has rows for, and keep the others.
    OverwritePartitions,
    /// Add files to the folder.
    Append,
}

/// Which of a folder's files an overwrite replaces.
#[derive(Clone, Debug, Default)]
pub enum Replacing {
    /// All, so long as they have the output's format.
    #[default]
    OwnFormat,
    /// All, in a folder that is known to hold nothing but a table.
    AnyFormat,
    Partitions(Selector),
}

#[derive(Clone, Debug, Default)]
pub struct Destination {
    pub path: String,
    pub mode: SaveMode,
    pub replacing: Replacing,
    pub partition_by: Vec<String>,
    /// With one, the output is a folder of such files, whatever its name.
    pub format: Option<Format>,
    pub options: Options,
    /// The folders that the query reads, as it found them.
    pub inputs: Vec<Arc<Sighting>>,
    pub receipt: Receipt,
}

/// Tells a caller that has stopped waiting whether a folder's commit went through all the same.
#[derive(Clone, Debug, Default)]
pub struct Receipt(Arc<AtomicBool>);

impl Receipt {
    pub(crate) fn sign(&self) {
        self.0.store(true, Ordering::SeqCst);
    }

    pub fn is_signed(&self) -> bool {
        self.0.load(Ordering::SeqCst)
    }
}

impl Destination {
    /// The positions of the partition columns.
    pub(super) fn check_columns(&self, schema: &Schema) -> Result<Vec<usize>> {
        let names = schema.fields().iter().map(|field| field.name().to_lowercase()).collect_vec();
        if let Some(name) = names.iter().duplicates().next() {
            return refuse(
                COLUMN_ALREADY_EXISTS,
                format!("the result has two columns named {name}; give one an alias"),
            );
        }
        let mut positions = Vec::new();
        for column in &self.partition_by {
            let Some(position) = names.iter().position(|name| *name == column.to_lowercase()) else {
                return refuse(
                    PARTITION_COLUMN_NOT_FOUND_IN_SCHEMA,
                    format!("the result has no column {column} to partition by"),
                );
            };
            let data_type = spark_type(schema.field(position))?;
            if data_type.is_nested() || data_type == Type::CalendarInterval {
                return refuse(
                    INVALID_PARTITION_COLUMN_DATA_TYPE,
                    format!("{column} is {data_type}, which cannot name a folder"),
                );
            }
            if column.starts_with('.') {
                return plan_err!("the folders of the partition column {column} would be hidden; give it an alias");
            }
            if positions.contains(&position) {
                return refuse(COLUMN_ALREADY_EXISTS, format!("the partition column {column} is named twice"));
            }
            positions.push(position);
        }
        if positions.len() == names.len() {
            return refuse(
                ALL_PARTITION_COLUMNS_NOT_ALLOWED,
                "every column is a partition column, so the files would hold nothing",
            );
        }
        Ok(positions)
    }

    /// The mode, once Spark's `partitionOverwriteMode` is heeded.
    pub(super) fn take_mode(&mut self, context: &Context) -> Result<SaveMode> {
        let is_dynamic = match self.options.take("partitionOverwriteMode").map(|mode| mode.to_lowercase()).as_deref() {
            None => context.settings.overwrites_dynamically(),
            Some("dynamic") => true,
            Some("static") => false,
            Some(other) => return plan_err!("the option partitionOverwriteMode is static or dynamic, not `{other}`"),
        };
        match self.mode {
            SaveMode::OverwritePartitions if self.partition_by.is_empty() => {
                plan_err!("overwrite-partitions needs a column to partition by")
            }
            SaveMode::Overwrite if is_dynamic && !self.partition_by.is_empty() => Ok(SaveMode::OverwritePartitions),
            mode => Ok(mode),
        }
    }

    /// `None` where there is no limit.
    pub(super) fn take_file_rows(&mut self, context: &Context) -> Result<Option<usize>> {
        let rows = match self.options.take("maxRecordsPerFile") {
            None => context.settings.max_records_per_file(),
            Some(text) => match text.trim().parse() {
                Ok(rows) => rows,
                Err(_) => return plan_err!("the option maxRecordsPerFile is a whole number, not `{text}`"),
            },
        };
        Ok(usize::try_from(rows).ok().filter(|rows| *rows > 0))
    }

    /// Whether the folder is to get a `_SUCCESS`.
    pub(super) fn take_marking(&mut self, context: &Context) -> Result<bool> {
        let asked = self.options.flag("mapreduce.fileoutputcommitter.marksuccessfuljobs")?;
        Ok(asked.unwrap_or_else(|| context.settings.marks_success()))
    }
}
