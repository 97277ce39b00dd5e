//! A join of any type on inequalities. It indexes its left input and streams its right.
//!
//! A bound such as `10 / a.v` may fail on a row that has no partner by key, or that another test guards. Such rows are
//! paired by key alone, and the whole filter decides, as it does in a hash join.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch, UInt32Array, new_null_array};
use arrow::compute::{concat_batches, filter, take};
use arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::common::{JoinSide, JoinType};
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::joins::utils::{ColumnIndex, JoinFilter, build_join_schema};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{ExecutionPlan, PlanProperties};
use futures::{TryStreamExt, stream};
use unskew_tables::{operator_basics, single_partition};

use super::range_index::{Probes, RangeCondition, RangeIndex};
use super::{BATCH_ROWS, batch_of, display_name};
use crate::Plan;
use crate::join_kind::{JoinKind, Status};

/// A batch on which a bound fails is halved down to this, so that its other rows still use the index.
const LEAST_HALVED_ROWS: usize = 16;

#[derive(Clone, Debug)]
pub struct RangeJoin {
    pub condition: RangeCondition,
    pub filter: JoinFilter,
    /// The part of the filter that the index does not check.
    pub residual: Option<PhysicalExprRef>,
    pub join_type: JoinType,
    pub projection: Vec<usize>,
}

#[derive(Clone, Debug)]
pub struct RangeJoinExec {
    pub join: Arc<RangeJoin>,
    left: Plan,
    right: Plan,
    columns: Vec<ColumnIndex>,
    properties: Arc<PlanProperties>,
}

impl RangeJoinExec {
    pub fn try_new(left: Plan, right: Plan, join: RangeJoin) -> Result<Self> {
        let (schema, columns) = build_join_schema(&left.schema(), &right.schema(), &join.join_type);
        let properties = single_partition(Arc::new(schema.project(&join.projection)?));
        let columns = join.projection.iter().map(|index| columns[*index].clone()).collect();
        Ok(Self { join: Arc::new(join), left, right, columns, properties })
    }
}

display_name!(RangeJoinExec);

impl ExecutionPlan for RangeJoinExec {
    operator_basics!("RangeJoinExec", left, right);

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let exec = self.clone();
        let started = async move {
            let memory = MemoryConsumer::new("RangeJoin").register(context.memory_pool());
            let left: Vec<RecordBatch> = exec.left.execute(partition, Arc::clone(&context))?.try_collect().await?;
            let left = concat_batches(&exec.left.schema(), &left)?;
            let index = RangeIndex::new(&exec.join.condition, &left);
            let has_bounds = index.is_ok();
            let index = index.or_else(|_| RangeIndex::new(&exec.join.condition.unbounded(), &left))?;
            memory.try_grow(index.batch.get_array_memory_size() + index.memory_bytes())?;
            let (right, matched) = (Some(exec.right.execute(partition, context)?), vec![false; index.batch.num_rows()]);
            let state = Joining {
                kind: JoinKind::of(exec.join.join_type),
                exec,
                index,
                has_bounds,
                waiting: Vec::new(),
                matched,
                right,
                current: None,
                _memory: memory,
            };
            Result::<_>::Ok(stream::try_unfold(state, |mut state| async move {
                Ok(state.next().await?.map(|batch| (batch, state)))
            }))
        };
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), stream::once(started).try_flatten())))
    }
}

struct Joining {
    exec: RangeJoinExec,
    kind: JoinKind,
    index: RangeIndex,
    /// Whether the index could compute its own.
    has_bounds: bool,
    /// Parts of a batch. The last is next.
    waiting: Vec<RecordBatch>,
    matched: Vec<bool>,
    right: Option<SendableRecordBatchStream>,
    current: Option<Probing>,
    _memory: MemoryReservation,
}

struct Probing {
    batch: RecordBatch,
    probes: Probes,
    matched: Vec<bool>,
    next_row: usize,
}

impl Joining {
    async fn next(&mut self) -> Result<Option<RecordBatch>> {
        loop {
            let Some(right) = &mut self.right else { return Ok(None) };
            tokio::task::coop::consume_budget().await;
            let output = match self.current.take() {
                Some(done) if done.next_row == done.matched.len() => self.by_status(1, &done.batch, &done.matched)?,
                Some(mut probing) => {
                    let pairs = self.pairs(&mut probing)?;
                    self.current = Some(probing);
                    pairs
                }
                None if let Some(batch) = self.waiting.pop() => {
                    self.begin(batch)?;
                    None
                }
                None => match right.try_next().await? {
                    Some(batch) => {
                        self.waiting.push(batch);
                        None
                    }
                    None => {
                        self.right = None;
                        self.by_status(0, &self.index.batch, &self.matched)?
                    }
                },
            };
            if output.as_ref().is_some_and(|batch| batch.num_rows() > 0) {
                return Ok(output);
            }
        }
    }

    fn begin(&mut self, batch: RecordBatch) -> Result<()> {
        let condition = &self.exec.join.condition;
        let rows = batch.num_rows();
        let probes = match self.has_bounds.then(|| condition.probes(&batch)) {
            Some(Ok(probes)) => probes,
            Some(Err(_)) if rows > LEAST_HALVED_ROWS => {
                self.waiting.extend([batch.slice(rows / 2, rows - rows / 2), batch.slice(0, rows / 2)]);
                return Ok(());
            }
            _ => condition.probes_by_key(&batch)?,
        };
        self.current = Some(Probing { batch, probes, matched: vec![false; rows], next_row: 0 });
        Ok(())
    }

    /// Probes until about a batch of pairs is found.
    fn pairs(&mut self, probing: &mut Probing) -> Result<Option<RecordBatch>> {
        let (mut left, mut right) = (Vec::with_capacity(2 * BATCH_ROWS), Vec::with_capacity(2 * BATCH_ROWS));
        while left.len() < BATCH_ROWS && probing.next_row < probing.matched.len() {
            self.index.find(&self.exec.join.condition, &probing.probes, probing.next_row, &mut left);
            right.resize(left.len(), probing.next_row as u32);
            probing.next_row += 1;
        }
        let mut rows = [left, right].map(|rows| Arc::new(UInt32Array::from(rows)) as ArrayRef);
        let sides = [&self.index.batch, &probing.batch];
        let RangeJoin { filter: whole, residual, .. } = &*self.exec.join;
        let test = if probing.probes.has_bounds() { residual.as_ref() } else { Some(whole.expression()) };
        if let Some(test) = test {
            let operands = gather(whole.schema(), whole.column_indices(), sides, &rows)?;
            let passes = test.evaluate(&operands)?.into_array(operands.num_rows())?;
            rows = [filter(&rows[0], passes.as_boolean())?, filter(&rows[1], passes.as_boolean())?];
        }
        for (side, matched) in [&mut self.matched, &mut probing.matched].into_iter().enumerate() {
            if self.kind.status[side].is_some() {
                UInt32Array::from(rows[side].to_data()).values().iter().for_each(|row| matched[*row as usize] = true);
            }
        }
        self.kind.has_pairs.then(|| gather(&self.exec.schema(), &self.exec.columns, sides, &rows)).transpose()
    }

    /// The rows of one side that the join emits for having a match, or for having none.
    fn by_status(&self, side: usize, batch: &RecordBatch, matched: &[bool]) -> Result<Option<RecordBatch>> {
        let Some(status) = self.kind.status[side] else { return Ok(None) };
        let is_kept = |matched: &bool| status == Status::Mark || *matched == (status == Status::Matched);
        let kept = BooleanArray::from(matched.iter().map(is_kept).collect::<Vec<_>>());
        let schema = self.exec.schema();
        let columns = self.exec.columns.iter().zip(schema.fields()).map(|(column, field)| match (column.side, side) {
            (JoinSide::Left, 0) | (JoinSide::Right, 1) => Ok(filter(batch.column(column.index), &kept)?),
            (JoinSide::None, _) => Ok(Arc::new(BooleanArray::from(matched.to_vec())) as ArrayRef),
            _ => Ok(new_null_array(field.data_type(), kept.true_count())),
        });
        batch_of(&schema, columns.collect::<Result<_>>()?, kept.true_count()).map(Some)
    }
}

fn gather(
    schema: &SchemaRef,
    columns: &[ColumnIndex],
    sides: [&RecordBatch; 2],
    rows: &[ArrayRef; 2],
) -> Result<RecordBatch> {
    let column = |column: &ColumnIndex| {
        let side = usize::from(column.side == JoinSide::Right);
        Ok(take(sides[side].column(column.index), &rows[side], None)?)
    };
    batch_of(schema, columns.iter().map(column).collect::<Result<_>>()?, rows[0].len())
}
