//! Rows that are computed once and stay in the shuffle, as a table that any number of later plans may scan.
//!
//! Each scan reads them in their order and in even tasks, however uneven the tasks that wrote them.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{Result, internal_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::{ExecutionPlan, PlanProperties};
use unskew_core::rules::fair_share;
use unskew_tables::{operator_basics, single_partition};

use super::Fragment;
use super::state::Driver;
use crate::Plan;
use crate::explain::Outline;
use crate::operators::display_name;
use crate::shuffle::{Routing, Shuffle};

/// The blocks are freed when the last copy of this, and the last plan that reads it, is dropped.
#[derive(Clone)]
pub struct StoredRows {
    shuffle: Arc<Shuffle>,
    pub(super) stage: u32,
}

impl StoredRows {
    pub fn rows(&self) -> u64 {
        self.shuffle.size(self.shuffle.buckets()).rows
    }
}

impl fmt::Debug for StoredRows {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "the rows of stage {}", self.stage)
    }
}

#[async_trait]
impl TableProvider for StoredRows {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.shuffle.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    async fn scan(&self, _: &dyn Session, columns: Option<&Vec<usize>>, _: &[Expr], _: Option<usize>) -> Result<Plan> {
        let columns = columns.cloned().unwrap_or_else(|| (0..self.schema().fields().len()).collect());
        let properties = single_partition(Arc::new(self.schema().project(&columns)?));
        Ok(Arc::new(StoredScanExec { stored: self.clone(), columns, properties }))
    }
}

/// Stands in a plan until the driver divides it.
#[derive(Clone, Debug)]
pub(super) struct StoredScanExec {
    pub stored: StoredRows,
    pub columns: Vec<usize>,
    properties: Arc<PlanProperties>,
}

display_name!(StoredScanExec);

impl ExecutionPlan for StoredScanExec {
    operator_basics!("StoredScanExec");

    fn execute(&self, _: usize, _: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        internal_err!("stored rows are read through the driver")
    }
}

impl Driver {
    pub async fn store(&self, rows: Fragment) -> Result<StoredRows> {
        let stored = self.exchange(rows.step("store"), Routing::whole()).await?;
        self.record.update(|profile| profile.plan += &stored.outline.render());
        Ok(StoredRows { shuffle: stored.shuffle, stage: stored.stage })
    }

    pub(super) fn read_stored(&self, StoredRows { shuffle, stage }: &StoredRows) -> Fragment {
        let size = shuffle.size(shuffle.buckets());
        let tasks = self.even_reads(shuffle, shuffle.buckets(), fair_share::share(shuffle.work(), &self.tuning));
        let written = Outline::new(format!("ShuffleQueryStage {stage}"), Vec::new());
        Fragment::new(
            Arc::clone(&shuffle.schema),
            tasks,
            size.bytes,
            Outline::new("AQEShuffleRead even", vec![written]),
        )
    }

    pub(super) fn scan_stored(&self, scan: &StoredScanExec) -> Result<Fragment> {
        let shuffle = &scan.stored.shuffle;
        let rows = self.read_stored(&scan.stored);
        if scan.columns.iter().copied().eq(0..shuffle.schema.fields().len()) {
            return Ok(rows);
        }
        let column = |index: &usize| {
            let name = shuffle.schema.field(*index).name();
            (Arc::new(Column::new(name, *index)) as PhysicalExprRef, name.clone())
        };
        let columns: Vec<_> = scan.columns.iter().map(column).collect();
        let project = move |rows| Ok(Arc::new(ProjectionExec::try_new(columns.clone(), rows)?) as Plan);
        rows.map("Projection".to_owned(), project)
    }
}
