//! Appends each row's position, which identifies it because a task always reads its rows in the same order.

use std::sync::Arc;
use unskew_plan::Parts;

use arrow::array::Int64Array;
use arrow::datatypes::{DataType, Field, SchemaBuilder};
use datafusion::common::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{ExecutionPlan, PlanProperties};
use futures::StreamExt;
use unskew_tables::{operator_basics, single_partition};

use super::{batch_of, display_name};
use crate::Plan;

#[derive(Clone, Debug)]
pub struct NumberRowsExec {
    input: Plan,
    /// The name of the new column.
    pub column: String,
    pub first: i64,
    /// For the driver, which makes a copy of this operator for each task.
    pub parts: Option<Parts<usize>>,
    properties: Arc<PlanProperties>,
}

impl NumberRowsExec {
    pub fn new(input: Plan) -> Self {
        Self::starting_at(input, "__row", 0)
    }

    pub fn starting_at(input: Plan, column: &str, first: i64) -> Self {
        let mut schema = SchemaBuilder::from(input.schema().fields());
        schema.push(Field::new(column, DataType::Int64, false));
        Self {
            input,
            column: column.to_owned(),
            first,
            parts: None,
            properties: single_partition(Arc::new(schema.finish())),
        }
    }
}

display_name!(NumberRowsExec);

impl ExecutionPlan for NumberRowsExec {
    operator_basics!("NumberRowsExec", input);

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let schema = self.schema();
        let mut next = self.first;
        let batches = self.input.execute(partition, context)?.map(move |batch| {
            let (_, mut columns, rows) = batch?.into_parts();
            columns.push(Arc::new(Int64Array::from_iter_values(next..next + rows as i64)));
            next += rows as i64;
            batch_of(&schema, columns, rows)
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }
}
