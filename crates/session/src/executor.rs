//! One run of a query: the plans that its result needs first, and then the result's stages.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use arrow::array::RecordBatch;
use async_trait::async_trait;
use datafusion::common::DataFusionError;
use datafusion::execution::SessionState;
use futures::{FutureExt, TryStreamExt};
use unskew_binder::{Bound, Draft, Executor, Stored};
use unskew_engine::backend::Diverged;
use unskew_engine::{Driver, Fragment, error_of};
use unskew_plan::{Error, Result};
use unskew_tables::Writers;

use crate::planner::physical_plan;
use crate::stack::on_large_stack;

pub struct Run {
    pub driver: Driver,
    state: Arc<SessionState>,
    is_void: AtomicBool,
}

impl Run {
    pub fn new(driver: Driver, state: Arc<SessionState>) -> Self {
        Self { driver, state, is_void: AtomicBool::new(false) }
    }

    /// Runs everything but the tasks that give the rows themselves.
    pub async fn last_stage(&self, rows: &Bound) -> Result<Fragment> {
        let rows = rows.clone();
        let program = on_large_stack(move || rows.program()).await?;
        self.distribute(&self.driver, program.prepare(self).await?).await
    }

    pub async fn store_rows(&self, rows: Fragment) -> Result<Stored> {
        let stored = self.driver.store(rows).await.map_err(|error| self.failure(error))?;
        Ok(Stored { rows: stored.rows(), table: Arc::new(stored) })
    }

    /// Has tasks write the rows to files that do not count yet. Gives what describes them.
    pub async fn stage_files(&self, rows: &Bound, writers: &Writers) -> Result<Vec<RecordBatch>> {
        let (rows, parts) = rows.with_parts();
        self.driver.write(self.last_stage(&rows).await?, writers, parts).await.map_err(|error| self.failure(error))
    }

    /// Whether the run failed because a lost stage came out differently, so that another may succeed.
    pub fn is_void(&self) -> bool {
        self.is_void.load(Relaxed)
    }

    /// Every error of the driver's passes through here.
    pub fn failure(&self, error: DataFusionError) -> Error {
        if matches!(error.find_root(), DataFusionError::External(cause) if cause.is::<Diverged>()) {
            self.is_void.store(true, Relaxed);
        }
        error_of(error)
    }

    async fn distribute(&self, driver: &Driver, draft: Draft) -> Result<Fragment> {
        let plan = physical_plan(&self.state, draft).await?;
        driver.prepare(plan).await.map_err(|error| self.failure(error))
    }
}

#[async_trait]
impl Executor for Run {
    async fn collect(&self, drafts: Vec<Draft>) -> Result<Vec<Vec<RecordBatch>>> {
        let collect = |driver: Driver, draft| {
            async move {
                let rows = driver.stream(self.distribute(&driver, draft).await?);
                rows.try_collect().await.map_err(|error| self.failure(error))
            }
            .boxed()
        };
        self.driver.together(drafts, collect).await
    }

    async fn store(&self, draft: Draft) -> Result<Stored> {
        self.store_rows(self.distribute(&self.driver, draft).await?).await
    }
}
