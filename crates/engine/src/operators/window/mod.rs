//! Window functions over pieces that fit in memory: whole partitions, or a range cut out of a hot one.

mod accumulate;
mod arrange;
mod calendar;
mod evaluate;
mod reduce;
mod runs;
mod sliding;
mod spec;

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt32Array, new_null_array};
use arrow::compute::{cast, concat_batches, take};
use arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::{Result, internal_datafusion_err};
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{ExecutionPlan, PlanProperties};
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use unskew_tables::{operator_basics, single_partition};

use self::arrange::Partitions;
use self::evaluate::Evaluation;
use self::runs::Runs;
pub use self::spec::{
    AggregateCall, Edge, Fraction, Frame, Function, Holistic, Percentiles, Period, Reducer, Shape, WHOLE_PARTITION,
    WindowSpec,
};
use super::{BATCH_ROWS, batch_bytes, batch_of, display_name};
use crate::Plan;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum WindowStep {
    /// Appends the functions' values to rows that hold whole partitions.
    Whole,
    /// Drops rows that are not among the first of their partition within a few batches, and so not overall either.
    KeepBest {
        count: usize,
        ties: bool,
    },
    /// Sorts one piece of a cut window.
    Sort,
    Summarise {
        piece: u32,
    },
    /// Appends the values to a piece. Further inputs are all summaries, and then all pieces if frames reach far.
    Finish {
        piece: u32,
    },
}

#[derive(Clone, Debug)]
pub struct WindowExec {
    pub spec: Arc<WindowSpec>,
    pub step: WindowStep,
    inputs: Vec<Plan>,
    properties: Arc<PlanProperties>,
}

impl WindowExec {
    pub fn plan(spec: &Arc<WindowSpec>, step: WindowStep, inputs: Vec<Plan>, schema: &SchemaRef) -> Plan {
        Arc::new(Self { spec: Arc::clone(spec), step, inputs, properties: single_partition(Arc::clone(schema)) })
    }

    pub fn summary_schema(spec: &WindowSpec, input: &SchemaRef) -> Result<SchemaRef> {
        Runs::summary_schema(spec, input).map(Arc::new)
    }

    async fn load(&self, input: usize, context: &Arc<TaskContext>, memory: &MemoryReservation) -> Result<RecordBatch> {
        let batches = self.inputs[input].execute(0, Arc::clone(context))?;
        // The rows are held twice while they are put in order.
        let reserved = batches
            .map(|batch| batch.and_then(|batch| memory.try_grow(2 * batch_bytes(&batch) as usize).map(|()| batch)));
        Ok(concat_batches(&self.inputs[input].schema(), &reserved.try_collect::<Vec<_>>().await?)?)
    }

    async fn run(self, context: Arc<TaskContext>) -> Result<RecordBatch> {
        let memory = MemoryConsumer::new("Window").register(context.memory_pool());
        if let WindowStep::Finish { piece } = self.step {
            return self.finish(piece, &context, &memory).await;
        }
        let spec = &self.spec;
        let mut rows = self.load(0, &context, &memory).await?;
        match self.step {
            _ if rows.num_rows() == 0 => Ok(RecordBatch::new_empty(self.schema())),
            WindowStep::Sort => taken(&rows, &Partitions::find(spec, &rows)?.sorted(true)?),
            WindowStep::Summarise { piece } => {
                if spec.lone_percentile().is_some() {
                    rows = taken(&rows, &Partitions::find(spec, &rows)?.least_first()?)?;
                }
                Runs::of_rows(spec, &rows, None)?.summary(spec, spec.reach().0, piece, &self.schema())
            }
            // With no order to count in, rows can be numbered where they are.
            _ if spec.shape.order.is_empty() && matches!(spec.shape.functions[..], [Function::RowNumber]) => {
                self.with_columns(&rows, vec![arrange::numbers(spec, &rows)?])
            }
            _ => {
                let partitions = Partitions::find(spec, &rows)?;
                let starts = partitions.starts.clone();
                let rows = taken(&rows, &partitions.sorted(false)?)?;
                let runs = Runs::of_rows(spec, &rows, Some(&starts))?;
                let results = self.results(&mut Evaluation::new(spec, &runs, 0..runs.len()), &memory)?;
                let output = self.with_columns(&rows, results)?;
                if spec.shape.drops_rows { one_row_each(&output, &starts) } else { Ok(output) }
            }
        }
    }

    async fn finish(&self, piece: u32, context: &Arc<TaskContext>, memory: &MemoryReservation) -> Result<RecordBatch> {
        let spec = &self.spec;
        let summaries = self.load(1, context, memory).await?;
        if let Some((count, fraction)) = spec.lone_percentile() {
            let (runs, pieces) = Runs::assemble(&spec.shape, &summaries, &[])?;
            let own = pieces.partition_point(|other| *other < piece)..pieces.partition_point(|other| *other <= piece);
            if !Evaluation::new(spec, &runs, own.clone()).holds_percentile(count, fraction)? {
                let rows = if spec.shape.drops_rows && runs.is_one_partition(own) {
                    let first = self.inputs[0].execute(0, Arc::clone(context))?.try_next().await?;
                    first.ok_or_else(|| internal_datafusion_err!("an empty piece"))?.slice(0, 1)
                } else {
                    self.load(0, context, memory).await?
                };
                return self.with_columns(&rows, vec![new_null_array(&DataType::Float64, rows.num_rows())]);
            }
        }
        let mut rows = self.load(0, context, memory).await?;
        if spec.lone_percentile().is_some() {
            rows = taken(&rows, &Partitions::find(spec, &rows)?.sorted(true)?)?;
        }
        let mut loaded = vec![(piece, Runs::of_rows(spec, &rows, None)?)];
        loop {
            let (runs, pieces) = Runs::assemble(&spec.shape, &summaries, &loaded)?;
            let first = pieces.partition_point(|other| *other < piece);
            let mut evaluation = Evaluation::new(spec, &runs, first..first + rows.num_rows());
            let results = self.results(&mut evaluation, memory)?;
            if evaluation.too_coarse.is_empty() {
                return self.with_columns(&rows, results);
            }
            for other in evaluation.too_coarse.iter().map(|entry| pieces[*entry]).dedup().collect_vec() {
                let rows = self.load(2 + other as usize, context, memory).await?;
                loaded.push((other, Runs::of_rows(spec, &rows, None)?));
            }
        }
    }

    fn results(&self, evaluation: &mut Evaluation, memory: &MemoryReservation) -> Result<Vec<ArrayRef>> {
        self.spec.shape.functions.iter().map(|function| evaluation.function(*function, memory)).collect()
    }

    fn with_columns(&self, rows: &RecordBatch, results: Vec<ArrayRef>) -> Result<RecordBatch> {
        let schema = self.schema();
        let mut columns = rows.columns().to_vec();
        for result in results {
            columns.push(cast(&result, schema.field(columns.len()).data_type())?);
        }
        batch_of(&schema, columns, rows.num_rows())
    }
}

/// Of each partition the row that has a value in the last column, or else its first.
fn one_row_each(rows: &RecordBatch, starts: &[u32]) -> Result<RecordBatch> {
    let nulls = rows.column(rows.num_columns() - 1).nulls();
    let has_value = |row: &u32| nulls.is_none_or(|nulls| nulls.is_valid(*row as usize));
    taken(rows, &starts.windows(2).map(|run| (run[0]..run[1]).find(has_value).unwrap_or(run[0])).collect())
}

fn taken(rows: &RecordBatch, order: &UInt32Array) -> Result<RecordBatch> {
    batch_of(
        rows.schema_ref(),
        rows.columns().iter().map(|column| take(column, order, None)).try_collect()?,
        order.len(),
    )
}

display_name!(WindowExec);

impl ExecutionPlan for WindowExec {
    operator_basics!("WindowExec", [inputs]);

    fn execute(&self, _: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let spec = Arc::clone(&self.spec);
        let schema = self.schema();
        let whole = match self.step {
            WindowStep::KeepBest { count, ties } => {
                let groups = self.inputs[0].execute(0, context)?.chunks(1 + 16 * count / BATCH_ROWS);
                let best = move |group: Vec<Result<RecordBatch>>| {
                    let rows = concat_batches(&schema, &group.into_iter().collect::<Result<Vec<_>>>()?)?;
                    taken(&rows, &Partitions::find(&spec, &rows)?.best(count, ties))
                };
                groups.map(best).boxed()
            }
            _ => stream::once(self.clone().run(context)).boxed(),
        };
        let slices = whole.map_ok(|rows| {
            let starts = (0..rows.num_rows()).step_by(BATCH_ROWS);
            stream::iter(starts).map(move |start| Ok(rows.slice(start, BATCH_ROWS.min(rows.num_rows() - start))))
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), slices.try_flatten())))
    }
}
