//! Whole numbers in equal steps, of which any part can be made without the rest.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array};
use arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{ExecutionPlan, PlanProperties};
use futures::{StreamExt, stream};
use serde::{Deserialize, Serialize};
use unskew_tables::{operator_basics, single_partition};

use super::{BATCH_ROWS, batch_of, display_name};
use crate::counters::Counters;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Series {
    pub first: i64,
    pub step: i64,
    pub rows: u64,
}

impl Series {
    /// The numbers from `first` that come before `end`.
    pub fn until(first: i64, end: i128, step: i64) -> Self {
        let distance = (end - i128::from(first)) * i128::from(step.signum());
        let rows = (distance.max(0) as u128).div_ceil(u128::from(step.unsigned_abs().max(1)));
        Self { first, step, rows: u64::try_from(rows).unwrap_or(u64::MAX) }
    }

    pub fn part(self, rows: Range<u64>) -> Self {
        Self { first: self.at(rows.start), step: self.step, rows: rows.end - rows.start }
    }

    /// The product may overflow, but each number of the series fits, so the wrapped sum is right.
    fn at(self, row: u64) -> i64 {
        self.first.wrapping_add(self.step.wrapping_mul(row as i64))
    }
}

#[derive(Clone, Debug)]
pub struct SeriesExec {
    pub series: Series,
    properties: Arc<PlanProperties>,
}

impl SeriesExec {
    /// The schema has no column if only the rows count.
    pub fn new(schema: SchemaRef, series: Series) -> Self {
        Self { series, properties: single_partition(schema) }
    }
}

display_name!(SeriesExec);

impl ExecutionPlan for SeriesExec {
    operator_basics!("SeriesExec");

    fn execute(&self, _: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let schema = self.schema();
        let series = self.series;
        let counters = Counters::of(&context);
        let batch = move |start: u64| {
            let rows = (series.rows - start).min(BATCH_ROWS as u64) as usize;
            counters.input_rows.fetch_add(rows as u64, std::sync::atomic::Ordering::Relaxed);
            let numbers = (0..rows).map(|row| series.at(start + row as u64));
            let column = |_| Arc::new(Int64Array::from_iter_values(numbers.clone())) as ArrayRef;
            batch_of(&schema, schema.fields().iter().map(column).collect(), rows)
        };
        let batches = stream::iter((0..series.rows).step_by(BATCH_ROWS)).map(batch);
        // Otherwise a cancelled task would run on beneath an operator that reads all its input first.
        Ok(datafusion::physical_plan::coop::make_cooperative(Box::pin(RecordBatchStreamAdapter::new(
            self.schema(),
            batches,
        ))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_series_stops_before_its_end() {
        assert_eq!(Series::until(0, 10, 3).rows, 4);
        assert_eq!(Series::until(10, 1, -3).rows, 3);
        assert_eq!(Series::until(5, 0, 1).rows, 0);
    }

    #[test]
    fn a_series_may_span_all_numbers() {
        let series = Series::until(i64::MIN, i64::MAX.into(), i64::MAX);
        assert_eq!(series.rows, 3);
        assert_eq!(series.part(2..3).first, i64::MAX - 1);
    }
}
