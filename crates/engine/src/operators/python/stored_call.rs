//! A call with large pickles or artifacts as rows, so that it travels like any block.

use std::sync::Arc;

use arrow::array::{AsArray, BinaryViewArray, RecordBatch};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::Result;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::collect;
use unskew_python::Call;

use crate::{Plan, raised};

const COLUMN: &str = "python_call";
const PART_BYTES: usize = 2 << 20;

pub fn schema() -> SchemaRef {
    Arc::new(Schema::new(vec![Field::new(COLUMN, DataType::BinaryView, false)]))
}

/// Whether these are a call's rows, which most tasks that name them never read.
pub fn is_schema(schema: &Schema) -> bool {
    matches!(&schema.fields()[..], [only] if only.name() == COLUMN)
}

/// Batches of one row.
pub fn parts(call: &Call) -> Result<Vec<RecordBatch>> {
    let bytes = serde_json::to_vec(call).map_err(|error| raised(error.into()))?;
    let row = |part| Ok(RecordBatch::try_new(schema(), vec![Arc::new(BinaryViewArray::from_iter_values([part]))])?);
    bytes.chunks(PART_BYTES).map(row).collect()
}

/// The rows are read only if this process does not hold the call yet.
pub(super) async fn read(id: &str, parts: Plan, context: &TaskContext) -> Result<Arc<Call>> {
    if let Some(call) = Call::shared(id) {
        return Ok(call);
    }
    // These are not the task's input, so they are counted apart.
    let batches = collect(parts, Arc::new(TaskContext::default().with_runtime(context.runtime_env()))).await?;
    let parts = batches.iter().flat_map(|batch| batch.column(0).as_binary_view().iter().flatten());
    let call: Call =
        serde_json::from_slice(&parts.collect::<Vec<_>>().concat()).map_err(|error| raised(error.into()))?;
    Ok(call.share())
}
