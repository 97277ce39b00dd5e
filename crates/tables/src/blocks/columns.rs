//! A file's columns, and how those that a query asks for are made of them.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions, new_null_array};
use arrow::datatypes::{DataType, Field, SchemaRef};
use datafusion::common::Result;
use itertools::Itertools;
use unskew_values::from_arrow;

use crate::parquet::{Conversion, Names, Shape, position};
use crate::types::REFUSAL;

pub struct StoredColumn {
    pub name: String,
    pub shape: Shape,
}

impl StoredColumn {
    /// One of a type that we lack fails only the queries that use it.
    pub fn field(&self) -> Field {
        let shown = self.shape.shown();
        if from_arrow(&shown).is_some() {
            return Field::new(&self.name, shown, true);
        }
        let refusal = format!("the column {} cannot be read: a union of several types is not supported", self.name);
        Field::new(&self.name, DataType::Null, true).with_metadata(HashMap::from([(REFUSAL.to_owned(), refusal)]))
    }
}

pub struct Projection {
    columns: SchemaRef,
    /// For each of `columns`, its position in the file. A column that the file lacks is NULL.
    sources: Vec<Option<(usize, Conversion)>>,
    /// The positions to decode, in the file's order.
    pub decoded: Vec<usize>,
}

impl Projection {
    pub fn new(stored: &[StoredColumn], columns: SchemaRef) -> Result<Self> {
        let names = Names::new(stored.iter().map(|column| &column.name));
        let mut sources = Vec::new();
        for field in columns.fields() {
            let source =
                |at: usize| Conversion::new(&stored[at].shape, field.data_type(), field.name()).map(|how| (at, how));
            sources.push(position(&names, field.name(), field.name())?.map(source).transpose()?);
        }
        let decoded = sources.iter().flatten().map(|(at, _)| *at).sorted().dedup().collect();
        Ok(Self { columns, sources, decoded })
    }

    pub fn apply(&self, decoded: &RecordBatch) -> Result<RecordBatch> {
        let rows = decoded.num_rows();
        let mut columns = Vec::new();
        for (source, field) in self.sources.iter().zip(self.columns.fields()) {
            columns.push(match source {
                Some((at, how)) => how.apply(decoded.column(self.decoded.partition_point(|other| other < at)))?,
                None => new_null_array(field.data_type(), rows),
            });
        }
        let length = RecordBatchOptions::new().with_row_count(Some(rows));
        Ok(RecordBatch::try_new_with_options(Arc::clone(&self.columns), columns, &length)?)
    }
}
