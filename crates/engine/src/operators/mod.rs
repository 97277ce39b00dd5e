//! Operators of our own. Each runs as one partition.

mod batches;
mod bytes;
mod compact;
mod generate;
mod key_join;
mod number;
mod paced;
mod python;
mod range_index;
mod range_join;
mod sequence;
mod series;
mod stretches;
pub mod window;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::common::{JoinType, Result};
use datafusion::physical_plan::joins::NestedLoopJoinExec;
use datafusion::physical_plan::joins::utils::JoinFilter;

pub use self::batches::{BATCH_BYTES, BATCH_ROWS, Gatherer, compact_batch, cut, rows_in_batch};
pub use self::bytes::{batch_bytes, compact, row_bytes, run_bytes};
pub use self::compact::CompactExec;
pub use self::generate::{GenerateExec, Generator, GeneratorStep, lengths};
pub use self::key_join::{BuiltParts, KeyJoin, KeyJoinExec, MAX_PART_ROWS, MAX_PARTS, SharedTableExec, TableName};
pub use self::number::NumberRowsExec;
pub use self::paced::{MAX_SLICE_ROWS, PacedExec, least_row_bytes, may_grow};
pub use self::python::{PythonExec, PythonSpec, stored_call};
pub use self::range_index::{Bound, RangeCondition};
pub use self::range_join::{RangeJoin, RangeJoinExec};
pub use self::sequence::SequenceExec;
pub(crate) use self::sequence::run_plan;
pub use self::series::{Series, SeriesExec};
pub use self::stretches::{Stretches, once_per_stretch};

/// Shows an operator by its name alone.
macro_rules! display_name {
    ($operator:ty) => {
        impl datafusion::physical_plan::DisplayAs for $operator {
            fn fmt_as(
                &self,
                _: datafusion::physical_plan::DisplayFormatType,
                f: &mut std::fmt::Formatter,
            ) -> std::fmt::Result {
                f.write_str(self.name())
            }
        }
    };
}
pub(crate) use display_name;

/// A batch that may have no columns.
pub fn batch_of(schema: &SchemaRef, columns: Vec<arrow::array::ArrayRef>, rows: usize) -> Result<RecordBatch> {
    let options = arrow::array::RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(std::sync::Arc::clone(schema), columns, &options)?)
}

/// The type and the further condition of a join within a task, which holds its left side and streams the right.
pub fn as_join(node: &crate::Plan) -> Option<(JoinType, Option<&JoinFilter>)> {
    if let Some(exec) = node.downcast_ref::<KeyJoinExec>() {
        Some((exec.join.join_type, exec.join.filter.as_ref()))
    } else if let Some(exec) = node.downcast_ref::<RangeJoinExec>() {
        Some((exec.join.join_type, exec.join.residual.as_ref().map(|_| &exec.join.filter)))
    } else {
        node.downcast_ref::<NestedLoopJoinExec>().map(|join| (*join.join_type(), join.filter()))
    }
}
