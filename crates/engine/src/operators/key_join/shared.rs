//! A table that all tasks of a process share. Whichever of them first needs a part builds it.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use arrow::compute::concat_batches;
use datafusion::common::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{ExecutionPlan, PlanProperties, collect};
use futures::{StreamExt, stream};
use serde::{Deserialize, Serialize};
use tokio::sync::OnceCell;
use unskew_tables::{operator_basics, single_partition};

use super::table::{Part, Table};
use crate::Plan;
use crate::operators::display_name;

/// What tells executors which table is meant, and how it is divided.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TableName {
    pub id: u128,
    /// Empty if there is one part.
    pub part_of_bucket: Vec<u8>,
    pub nulls_match: bool,
}

/// The parts that this process has built. They are freed with the last plan that holds them.
pub struct BuiltParts {
    parts: Vec<OnceCell<Arc<Part>>>,
    /// The next part that no task has begun.
    next: AtomicUsize,
}

impl BuiltParts {
    pub fn new(parts: usize) -> Arc<Self> {
        Arc::new(Self { parts: (0..parts).map(|_| OnceCell::new()).collect(), next: AtomicUsize::new(0) })
    }
}

impl fmt::Debug for BuiltParts {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "a table of {} part(s)", self.parts.len())
    }
}

/// Stands as the held side of a join. Run by itself, it builds its parts ahead and yields no row.
#[derive(Clone, Debug)]
pub struct SharedTableExec {
    pub name: TableName,
    pub keys: Vec<PhysicalExprRef>,
    built: Arc<BuiltParts>,
    /// The rows of each part from `first` on.
    inputs: Vec<Plan>,
    first: usize,
    properties: Arc<PlanProperties>,
}

impl SharedTableExec {
    pub fn new(name: TableName, keys: Vec<PhysicalExprRef>, inputs: Vec<Plan>, built: Arc<BuiltParts>) -> Self {
        Self { properties: single_partition(inputs[0].schema()), name, keys, built, inputs, first: 0 }
    }

    /// Builds only some parts.
    pub fn builder(&self, parts: Range<usize>) -> Plan {
        Arc::new(Self { first: parts.start, inputs: self.inputs[parts].to_vec(), ..self.clone() })
    }

    /// If the task that is building the part is cancelled, one of those that wait takes over.
    async fn part(&self, number: usize, context: &Arc<TaskContext>) -> Result<Arc<Part>> {
        let build = || async {
            let place = (!self.name.part_of_bucket.is_empty()).then_some(number);
            build_part(&self.inputs[number - self.first], &self.keys, self.name.nulls_match, place, context).await
        };
        self.built.parts[number].get_or_try_init(build).await.cloned()
    }

    pub(super) async fn table(&self, context: &Arc<TaskContext>) -> Result<Table> {
        while let number = self.built.next.fetch_add(1, Relaxed)
            && number < self.inputs.len()
        {
            self.part(number, context).await?;
        }
        let mut parts = Vec::new();
        for number in 0..self.inputs.len() {
            parts.push(self.part(number, context).await?);
        }
        Ok(Table::new(parts, self.name.part_of_bucket.clone()))
    }
}

pub(super) async fn build_part(
    input: &Plan,
    keys: &[PhysicalExprRef],
    nulls_match: bool,
    number: Option<usize>,
    context: &Arc<TaskContext>,
) -> Result<Arc<Part>> {
    let rows = concat_batches(&input.schema(), &collect(Arc::clone(input), Arc::clone(context)).await?)?;
    Part::new(rows, keys, nulls_match, number).map(Arc::new)
}

display_name!(SharedTableExec);

impl ExecutionPlan for SharedTableExec {
    operator_basics!("SharedTableExec", [inputs]);

    fn execute(&self, _: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let table = self.clone();
        let failures = stream::iter(self.first..self.first + self.inputs.len()).filter_map(move |number| {
            let table = table.clone();
            let context = Arc::clone(&context);
            async move { table.part(number, &context).await.err().map(Err) }
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), failures)))
    }
}
