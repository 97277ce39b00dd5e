//! Hive partitions: columns whose values are folder names, such as `day=2024-01-31`.

mod inference;
mod selector;
mod spelling;

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, RecordBatchOptions, StringViewArray};
use arrow::datatypes::{DataType, Field, Fields, Schema};
use datafusion::catalog::Session;
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use itertools::Itertools;
use unskew_plan::{CastMode, Type, UNSUPPORTED_FEATURE};
use unskew_values::cast::cast;

pub use self::selector::Selector;
pub use self::spelling::{Folders, HIDING_SUFFIXES, folder_name};
use crate::conditions::{
    CONFLICTING_PARTITION_COLUMN_NAMES, INVALID_PARTITION_COLUMN_DATA_TYPE, INVALID_PARTITION_VALUE, blame, raised,
    refuse,
};
use crate::context::Context;
use crate::data_file::DataFile;
use crate::types::{in_zone, spark_type};

/// One row for each file.
#[derive(Debug)]
pub struct Partitions(RecordBatch);

impl Partitions {
    /// A column that is in the user's schema has its type from there, and the others from their values.
    pub fn new(context: &Context, files: &[DataFile], folders: &[Folders], given: Option<&Schema>) -> Result<Self> {
        let first = folders.first().cloned().unwrap_or_default();
        if let Some(odd) = folders.iter().position(|folders| !folders.has_columns(first.columns())) {
            let cause = format!("this and {} are partitioned by different columns", files[0].location);
            return Err(blame(CONFLICTING_PARTITION_COLUMN_NAMES, &files[odd].location, cause));
        }
        let mut fields = Vec::new();
        let mut columns = Vec::new();
        for (position, name) in first.columns().enumerate() {
            let texts: StringViewArray = folders.iter().map(|folders| folders.0[position].1.as_deref()).collect();
            let field = column_field(context, name, &texts, given);
            if context.settings.is_case_sensitive() && field.name() != name {
                let cause = format!("the partition column {} is spelt {name} here", field.name());
                return Err(blame(
                    UNSUPPORTED_FEATURE,
                    &files[0].location,
                    cause + ", and spark.sql.caseSensitive is on",
                ));
            }
            columns.push(typed(context, texts, &field, files)?);
            fields.push(field);
        }
        let options = RecordBatchOptions::new().with_row_count(Some(files.len()));
        Ok(Self(RecordBatch::try_new_with_options(Arc::new(Schema::new(fields)), columns, &options)?))
    }

    pub fn of_values(values: RecordBatch) -> Self {
        Self(values)
    }

    pub fn fields(&self) -> &Fields {
        self.0.schema_ref().fields()
    }

    /// In any letter case.
    pub fn has_column(&self, name: &str) -> bool {
        self.fields().iter().any(|field| field.name().to_lowercase() == name.to_lowercase())
    }

    /// A value for each file.
    pub fn column(&self, name: &str) -> Option<&ArrayRef> {
        self.0.column_by_name(name)
    }

    /// The files that can hold rows which pass the filters.
    pub fn prune(&self, state: &dyn Session, filters: &[Expr]) -> Result<Vec<usize>> {
        let schema = DFSchema::try_from(self.0.schema())?;
        let mut files: Vec<usize> = (0..self.0.num_rows()).collect();
        for filter in filters.iter().filter(|filter| !filter.is_volatile()) {
            if !filter.column_refs().iter().all(|column| schema.has_column_with_unqualified_name(&column.name)) {
                continue;
            }
            let predicate = state.create_physical_expr(unnormalize_col(filter.clone()), &schema)?;
            // A filter that fails here may be guarded by another. It is applied again to the rows, and fails there if not.
            let Ok(passes) = predicate.evaluate(&self.0) else { continue };
            if let Some(passes) = passes.into_array(self.0.num_rows())?.as_boolean_opt() {
                files.retain(|file| passes.is_valid(*file) && passes.value(*file));
            }
        }
        Ok(files)
    }
}

fn column_field(context: &Context, name: &str, texts: &StringViewArray, given: Option<&Schema>) -> Field {
    let mut given = given.into_iter().flat_map(Schema::fields);
    if let Some(field) = given.find(|field| field.name().to_lowercase() == name.to_lowercase()) {
        return field.as_ref().clone();
    }
    if !context.settings.infers_partition_types() {
        return Field::new(name, DataType::Utf8View, true);
    }
    Field::new(name, inference::column_type(context, texts.iter().flatten().dedup()), true)
}

fn typed(context: &Context, texts: StringViewArray, field: &Field, files: &[DataFile]) -> Result<ArrayRef> {
    let to = spark_type(field)?;
    if !to.is_atomic() {
        return refuse(
            INVALID_PARTITION_COLUMN_DATA_TYPE,
            format!("the partition column {} cannot be {to}", field.name()),
        );
    }
    let values: ArrayRef = Arc::new(texts.clone());
    let values = cast(&values, &Type::String, &to, CastMode::Try, &in_zone(&context.zone)).map_err(raised)?;
    match (0..texts.len()).find(|file| texts.is_valid(*file) && values.is_null(*file)) {
        Some(file) => {
            let cause = format!("the partition column {} is {to}, and `{}` is not", field.name(), texts.value(file));
            Err(blame(INVALID_PARTITION_VALUE, &files[file].location, cause))
        }
        None => Ok(values),
    }
}
