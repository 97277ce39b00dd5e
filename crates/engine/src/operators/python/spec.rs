//! Which columns a Python function reads, and where its results go.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use datafusion::common::Result;
use futures::stream::BoxStream;
use serde::{Deserialize, Serialize};

use crate::operators::compact;

pub type Batches = BoxStream<'static, Result<RecordBatch>>;

/// Which of the input's columns are used for what.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PythonSpec {
    pub sent: Vec<usize>,
    /// A group starts wherever these change.
    pub keys: Vec<usize>,
    /// Passed on beside the results: of each row, or of each group for an aggregate.
    pub kept: Vec<usize>,
    /// The part that the job has asked for, if the rows are one.
    pub part: Option<usize>,
    /// Whether it is right however its rows are divided among tasks.
    pub is_divisible: bool,
}

impl PythonSpec {
    /// A slice of a nested column would otherwise be converted with all that it was cut from.
    pub(crate) fn sent_of(&self, batch: &RecordBatch) -> Vec<ArrayRef> {
        let own = |column: &ArrayRef| {
            if column.data_type().is_nested() { compact(Arc::clone(column)) } else { Arc::clone(column) }
        };
        self.sent.iter().map(|column| own(batch.column(*column))).collect()
    }
}
