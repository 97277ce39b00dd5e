//! The operator that sends its rows to a Python worker.

mod conversation;
mod spec;
pub mod stored_call;

use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use futures::stream::{self};
use futures::{StreamExt, TryStreamExt};
use unskew_plan::python::{Division, Mode};
use unskew_python::{Call, Caller, TaskName};
use unskew_tables::{operator_basics, single_partition};

use self::spec::Batches;
use super::{BATCH_BYTES, BATCH_ROWS, Gatherer, batch_of, cut};
use crate::{Plan, raised};

pub use self::spec::PythonSpec;

/// Its columns are those that it keeps, and then its results.
#[derive(Clone, Debug)]
pub struct PythonExec {
    /// Its rows, and perhaps the [`stored_call`], of which `call` is then only the outline.
    inputs: Vec<Plan>,
    pub call: Arc<Call>,
    pub spec: PythonSpec,
    /// For the driver, which brings the rows together, and sorts them if there are groups.
    pub division: Division<usize>,
    properties: Arc<PlanProperties>,
}

impl PythonExec {
    pub fn new(input: Plan, call: Arc<Call>, sent: Vec<usize>, division: Division<usize>, schema: SchemaRef) -> Self {
        let keys = division.keys().unwrap_or_default().to_vec();
        let kept = match call.work.mode {
            Mode::Aggregate => keys.clone(),
            mode if mode.keeps_rows() => (0..input.schema().fields().len()).collect(),
            _ => Vec::new(),
        };
        let spec = PythonSpec { sent, keys, kept, part: None, is_divisible: division == Division::Any };
        Self { division, ..Self::in_task(vec![input], call, spec, schema) }
    }

    pub fn in_task(inputs: Vec<Plan>, call: Arc<Call>, spec: PythonSpec, schema: SchemaRef) -> Self {
        Self { inputs, call, spec, division: Division::Any, properties: single_partition(schema) }
    }

    /// The same operator on other rows.
    pub fn over(&self, input: Plan, part: Option<usize>) -> Plan {
        let inputs = [&[input], &self.inputs[1..]].concat();
        Arc::new(Self { inputs, spec: PythonSpec { part, ..self.spec.clone() }, ..self.clone() })
    }

    pub fn with_stored_call(&self, stored: Plan) -> Self {
        Self { inputs: vec![Arc::clone(&self.inputs[0]), stored], call: Arc::new(self.call.outline()), ..self.clone() }
    }

    pub fn is_divisible(node: &Plan) -> bool {
        node.downcast_ref::<Self>().is_some_and(|exec| exec.spec.is_divisible)
    }

    async fn caller(&self, context: &TaskContext) -> Result<Caller> {
        let call = match self.inputs.get(1) {
            Some(stored) => stored_call::read(&self.call.id, Arc::clone(stored), context).await?,
            None => Arc::clone(&self.call),
        };
        let task = context.session_config().get_extension::<TaskName>().map(|task| *task).unwrap_or_default();
        let task = TaskName { partition: self.spec.part.unwrap_or(task.partition), ..task };
        Ok(Caller::new(call, task, context.runtime_env().disk_manager.temp_dir_paths()))
    }

    async fn results(self, context: Arc<TaskContext>) -> Result<Batches> {
        let caller = self.caller(&context).await?;
        let input = at_most(self.inputs[0].execute(0, context)?.boxed(), self.call.environment.most_batch_rows);
        if self.call.work.is_per_batch() {
            caller.prepare().await.map_err(raised)?;
            return Ok(self.batch_by_batch(caller, input));
        }
        let worker = caller.converse().await.map_err(raised)?;
        let work = Arc::clone(&self.call.work);
        let results =
            conversation::run(work, self.spec.clone(), &self.inputs[0].schema(), self.schema(), worker, input)?;
        let results = at_most(results, BATCH_ROWS);
        let has_groups =
            matches!(self.call.work.mode, Mode::GroupMap { .. } | Mode::Cogroup { .. } | Mode::Window { .. });
        Ok(if has_groups { Gatherer::new(self.schema(), BATCH_ROWS).gather(results) } else { results })
    }

    fn batch_by_batch(self, caller: Caller, input: Batches) -> Batches {
        let next = |(exec, caller, mut input): (Self, Caller, Batches)| async move {
            let Some(batch) = input.try_next().await? else { return Ok(None) };
            let results = caller.apply(&exec.spec.sent_of(&batch), batch.num_rows()).await.map_err(raised)?;
            let columns = [batch.project(&exec.spec.kept)?.columns(), &results].concat();
            Ok(Some((batch_of(&exec.schema(), columns, batch.num_rows())?, (exec, caller, input))))
        };
        at_most(stream::try_unfold((self, caller, input), next).boxed(), BATCH_ROWS)
    }
}

impl DisplayAs for PythonExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "PythonExec: {}", self.call.work.names())
    }
}

impl ExecutionPlan for PythonExec {
    operator_basics!("PythonExec", [inputs]);

    fn execute(&self, _: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let results = stream::once(self.clone().results(context)).try_flatten();
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), results)))
    }
}

/// Cuts batches that have more rows or are too wide, and drops empty ones.
fn at_most(batches: Batches, rows: usize) -> Batches {
    let slices = move |batch: RecordBatch| {
        let starts = (0..batch.num_rows()).step_by(rows);
        let slices = starts.map(move |start| batch.slice(start, rows.min(batch.num_rows() - start)));
        stream::iter(slices.flat_map(|slice| cut(slice, BATCH_BYTES)).map(|(slice, _)| Ok(slice)))
    };
    batches.map_ok(slices).try_flatten().boxed()
}
