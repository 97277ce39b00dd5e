//! What a Delta or Iceberg log notes of a new Parquet file.

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::{DataType, Field, Float32Type, Float64Type, Schema};
use bytes::Bytes;
use datafusion::common::{Result, ScalarValue};
use datafusion::parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use datafusion::parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};
use serde::{Deserialize, Serialize};

use crate::scalar::Scalar;
use crate::types::leaves;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Summary {
    pub rows: u64,
    pub bytes: u64,
    pub partition: Vec<Scalar>,
    /// Those that are not nested.
    pub columns: Vec<ColumnSummary>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ColumnSummary {
    pub name: String,
    pub nulls: u64,
    pub nans: u64,
    /// No other value lies outside them. A long string is cut.
    pub least: Option<Scalar>,
    pub greatest: Option<Scalar>,
    position: usize,
    leaf: usize,
    /// A NULL of the column's type.
    null: Option<Scalar>,
}

impl Summary {
    pub(super) fn new(schema: &Schema, partition: Vec<Scalar>) -> Self {
        let mut columns = Vec::new();
        let mut leaf = 0;
        for (position, field) in schema.fields().iter().enumerate() {
            if !field.data_type().is_nested() {
                let null = ScalarValue::try_new_null(field.data_type()).ok().map(Scalar);
                columns.push(ColumnSummary {
                    name: field.name().clone(),
                    nulls: 0,
                    nans: 0,
                    least: None,
                    greatest: None,
                    position,
                    leaf,
                    null,
                });
            }
            leaf += leaves(field.data_type()).len();
        }
        Self { rows: 0, bytes: 0, partition, columns }
    }

    pub(super) fn add(&mut self, rows: &RecordBatch, bytes: usize) {
        self.rows += rows.num_rows() as u64;
        self.bytes += bytes as u64;
        for column in &mut self.columns {
            let values = rows.column(column.position);
            column.nulls += values.logical_null_count() as u64;
            column.nans += count_nans(values) as u64;
        }
    }

    /// `tail` is the file's last bytes, which hold its footer.
    pub(super) fn finish(mut self, tail: &Bytes) -> Result<Self> {
        self.bytes += tail.len() as u64;
        let footer = ParquetMetaDataReader::new().parse_and_finish(tail)?;
        for column in &mut self.columns {
            (column.least, column.greatest) = column.bounds(&footer).unzip();
        }
        Ok(self)
    }
}

impl ColumnSummary {
    fn bounds(&self, footer: &ParquetMetaData) -> Option<(Scalar, Scalar)> {
        let field = Field::new(&self.name, self.null.as_ref()?.0.data_type(), true);
        let statistics =
            StatisticsConverter::from_column_index(self.leaf, &field, footer.file_metadata().schema_descr()).ok()?;
        let groups = footer.row_groups();
        let nulls = statistics.row_group_null_counts(groups).ok()?;
        let with_values = (0..groups.len()).filter(|group| nulls.value(*group) != groups[*group].num_rows() as u64);
        let each = |bounds: ArrayRef| -> Option<Vec<ScalarValue>> {
            let bound = |group| ScalarValue::try_from_array(&bounds, group).ok().filter(|bound| !bound.is_null());
            with_values.clone().map(bound).collect()
        };
        let least = each(statistics.row_group_mins(groups).ok()?)?;
        let least = least.into_iter().reduce(|a, b| if b < a { b } else { a })?;
        let greatest = each(statistics.row_group_maxes(groups).ok()?)?;
        let greatest = greatest.into_iter().reduce(|a, b| if b > a { b } else { a })?;
        Some((Scalar(least), Scalar(greatest)))
    }
}

fn count_nans(values: &ArrayRef) -> usize {
    match values.data_type() {
        DataType::Float32 => {
            values.as_primitive::<Float32Type>().iter().flatten().filter(|value| value.is_nan()).count()
        }
        DataType::Float64 => {
            values.as_primitive::<Float64Type>().iter().flatten().filter(|value| value.is_nan()).count()
        }
        _ => 0,
    }
}
