//! A join on equal keys, which holds its left side in a table and streams the right.
//!
//! DataFusion's hash join builds its table on one thread, for one plan. This one's may be built by many tasks, and
//! outlives each of them.

mod keys;
mod probe;
mod shared;
mod slots;
mod spec;
mod table;

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::Result;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::joins::utils::{ColumnIndex, build_join_schema};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{ExecutionPlan, PlanProperties};
use futures::{TryFutureExt, TryStreamExt, stream};
use unskew_tables::{operator_basics, single_partition};

use self::probe::Probe;
pub use self::shared::{BuiltParts, SharedTableExec, TableName};
pub use self::spec::KeyJoin;
use self::table::Table;
pub use self::table::{MAX_PART_ROWS, MAX_PARTS};
use super::{batch_bytes, display_name};
use crate::Plan;
use crate::join_kind::JoinKind;

#[derive(Clone, Debug)]
pub struct KeyJoinExec {
    left: Plan,
    right: Plan,
    pub join: Arc<KeyJoin>,
    columns: Arc<[ColumnIndex]>,
    properties: Arc<PlanProperties>,
}

impl KeyJoinExec {
    pub fn try_new(left: Plan, right: Plan, join: KeyJoin) -> Result<Self> {
        let (schema, origins) = build_join_schema(&left.schema(), &right.schema(), &join.join_type);
        Ok(Self {
            properties: single_partition(Arc::new(schema.project(&join.projection)?)),
            columns: join.projection.iter().map(|index| origins[*index].clone()).collect(),
            left,
            right,
            join: Arc::new(join),
        })
    }

    async fn begin(self, context: Arc<TaskContext>) -> Result<Joining> {
        let memory = MemoryConsumer::new("join table").register(context.memory_pool());
        let table = match self.left.downcast_ref::<SharedTableExec>() {
            Some(shared) => shared.table(&context).await?,
            None => {
                let part =
                    shared::build_part(&self.left, &self.join.keys(0), self.join.nulls_match, None, &context).await?;
                // The driver has made it fit. The operators that can spill get less.
                memory.grow(batch_bytes(part.rows()) as usize);
                Table::new(vec![part], Vec::new())
            }
        };
        let is_moot = table.rows() == 0 && !JoinKind::of(self.join.join_type).keeps_unmatched(1);
        let batch_rows = context.session_config().batch_size();
        Ok(Joining {
            input: (!is_moot).then(|| self.right.execute(0, context)).transpose()?,
            probe: Probe::new(Arc::clone(&self.join), table, self.schema(), self.columns, batch_rows),
            _memory: memory,
        })
    }
}

struct Joining {
    /// `None` once it has ended.
    input: Option<SendableRecordBatchStream>,
    probe: Probe,
    _memory: MemoryReservation,
}

impl Joining {
    async fn next(mut self) -> Result<Option<(RecordBatch, Self)>> {
        loop {
            // A hot key's pairs never wait, and a task can be cancelled only where it yields.
            tokio::task::coop::consume_budget().await;
            let rows = match (self.probe.step()?, &mut self.input) {
                (Some(rows), _) => rows,
                (None, Some(input)) => {
                    match input.try_next().await? {
                        Some(batch) => self.probe.begin(batch)?,
                        None => self.input = None,
                    }
                    continue;
                }
                (None, None) if let Some(rows) = self.probe.settle()? => rows,
                (None, None) => return Ok(None),
            };
            if rows.num_rows() > 0 {
                return Ok(Some((rows, self)));
            }
        }
    }
}

display_name!(KeyJoinExec);

impl ExecutionPlan for KeyJoinExec {
    operator_basics!("KeyJoinExec", left, right);

    fn execute(&self, _: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let joining = self.clone().begin(context).map_ok(|joining| stream::try_unfold(joining, Joining::next));
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), joining.try_flatten_stream())))
    }
}
