//! What a table's log says about a file that the file does not say itself.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::common::Result;
use roaring::RoaringTreemap;

use super::numbered::NumberedRows;
use crate::scalar::Scalar;

#[derive(Clone, Debug, Default)]
pub struct Amendments {
    /// Positions in the file.
    pub deleted: RoaringTreemap,
    /// The values of the columns that the file lacks, where they are not NULL.
    pub defaults: Vec<(String, Scalar)>,
}

impl Amendments {
    /// The deleted rows within a range, as bytes.
    pub(super) fn deleted_within(&self, rows: Range<u64>) -> Result<Vec<u8>> {
        let mut within = RoaringTreemap::new();
        within.insert_range(rows);
        within &= &self.deleted;
        let mut bytes = Vec::new();
        within.serialize_into(&mut bytes)?;
        Ok(bytes)
    }

    /// `index_of` gives the position in the file of the row with a number.
    pub(super) fn apply(&self, mut rows: NumberedRows, index_of: impl Fn(u64) -> u64) -> Result<NumberedRows> {
        let mut deleted = self.deleted.iter();
        deleted.advance_to(index_of(rows.span.start));
        let mut deleted = deleted.peekable();
        if deleted.peek().is_some_and(|first| *first < index_of(rows.span.end)) {
            rows = rows.retain(|number| {
                let index = index_of(number);
                while deleted.next_if(|deleted| *deleted < index).is_some() {}
                deleted.peek() != Some(&index)
            })?;
        }
        if self.defaults.is_empty() {
            return Ok(rows);
        }
        let (schema, mut columns, count) = rows.batch.clone().into_parts();
        for (name, Scalar(value)) in &self.defaults {
            if let Ok(column) = schema.index_of(name) {
                columns[column] = value.to_array_of_size(count)?;
            }
        }
        let options = RecordBatchOptions::new().with_row_count(Some(count));
        Ok(rows.with_batch(RecordBatch::try_new_with_options(Arc::clone(&schema), columns, &options)?))
    }
}
