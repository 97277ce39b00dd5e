//! Runs tasks as jobs, and computes again what an executor took with it.
//!
//! Each output remembers its task, whose plan holds the outputs that it read. A recomputed file takes the place of the
//! lost one only if it is the same byte for byte, because later tasks have been given ranges of its rows.

mod attempts;
mod losses;
mod outputs;
mod pace;
#[cfg(feature = "simulation")]
pub mod simulated;

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use datafusion::common::Result;
use datafusion::execution::SessionState;
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt, TryStreamExt};
use parking_lot::Mutex;
use tokio_util::task::{AbortOnDropHandle, TaskTracker};
use unskew_engine::Record;
use unskew_engine::backend::{Backend, Finished, Runner};
use unskew_engine::shuffle::TaskOutput;
use unskew_engine::task::Task;
use unskew_stores::{StoreSettings, Stores};

use self::losses::Losses;
use self::outputs::{Lineage, inputs};
use crate::codec::{self, Functions};
use crate::fetch::Fetcher;
use crate::jobs::Scheduler;
use crate::members::{Capacity, Members};
use crate::network::SchedulerUrl;

pub use self::outputs::Stored;

/// One runs, and one waits at the scheduler, so that no slot waits for the driver.
const JOBS_PER_SLOT: usize = 2;
const SETTLE_TIMEOUT: Duration = Duration::from_secs(3);
/// Each piece costs a request for each mapper, so pieces are larger than the cache alone would ask.
const PIECE_ROWS: u64 = 256 << 10;

pub struct Cluster {
    url: SchedulerUrl,
    functions: Functions,
    chores: TaskTracker,
    /// Queries share them, because one may read the rows that another has stored.
    losses: Arc<Losses>,
}

impl Cluster {
    pub fn new(url: SchedulerUrl, functions: Functions) -> Self {
        Self { url, functions, chores: TaskTracker::new(), losses: Arc::default() }
    }
}

#[async_trait]
impl Backend for Cluster {
    async fn begin(&self, state: Arc<SessionState>, record: Arc<Record>) -> Result<Arc<dyn Runner>> {
        let stores = Stores::of(&state.task_ctx()).settings().clone();
        let members = Members::new(&self.url)?;
        let capacity = members.capacity().await?;
        let query = Lineage::new(self, members, capacity, stores, record)?;
        Ok(Arc::new(ClusterRunner { query: Arc::new(query) }))
    }

    async fn settle(&self) {
        self.chores.close();
        let _ = tokio::time::timeout(SETTLE_TIMEOUT, self.chores.wait()).await;
    }
}

struct ClusterRunner {
    query: Arc<Lineage>,
}

impl Runner for ClusterRunner {
    fn slots(&self) -> usize {
        self.query.capacity.slots
    }

    fn executors(&self) -> Option<usize> {
        Some(self.query.capacity.executors)
    }

    fn task_memory(&self) -> u64 {
        self.query.capacity.task_memory
    }

    fn piece_rows(&self) -> u64 {
        PIECE_ROWS
    }

    fn run(&self, tasks: Vec<Task>) -> BoxStream<'static, Result<Finished>> {
        let query = Arc::clone(&self.query);
        let wave = query.scheduler.start_wave();
        let running = stream::iter(tasks).enumerate().map(move |(index, task)| {
            let query = Arc::clone(&query);
            let wave = Arc::clone(&wave);
            async move {
                let (report, place) = query.run(&task, &wave).await?;
                let blocks = Arc::new(Stored::new(query, task.as_it_ran(&report), place));
                Ok(Finished { index, output: TaskOutput { report, blocks } })
            }
        });
        running.buffer_unordered(self.query.jobs_at_once()).boxed()
    }
}

impl Lineage {
    fn new(
        cluster: &Cluster,
        members: Arc<Members>,
        capacity: Capacity,
        stores: StoreSettings,
        record: Arc<Record>,
    ) -> Result<Self> {
        let scheduler = Scheduler::new(&cluster.url, cluster.chores.clone())?;
        Ok(Self {
            stores,
            functions: Arc::clone(&cluster.functions),
            fetcher: Fetcher::new(None, Arc::clone(&members)),
            members,
            capacity,
            losses: Arc::clone(&cluster.losses),
            paces: Mutex::default(),
            record,
            _signs_of_life: AbortOnDropHandle::new(tokio::spawn(Arc::clone(&scheduler).keep_alive())),
            scheduler,
            _alive: cluster.chores.token(),
        })
    }

    fn encode(&self, task: &Task) -> Result<Vec<u8>> {
        codec::encode(task, &self.stores, &self.functions)
    }

    fn jobs_at_once(&self) -> usize {
        JOBS_PER_SLOT * self.capacity.slots
    }

    /// Computes again those of the outputs that a task reads which are lost.
    async fn repair_inputs(&self, task: &Task) -> Result<()> {
        if self.losses.is_empty() {
            return Ok(());
        }
        let inputs = inputs(task)?;
        let stored = inputs.iter().filter_map(|input| (&**input as &dyn Any).downcast_ref::<Stored>());
        let lost: Vec<_> = stored.filter(|input| input.is_lost()).collect();
        stream::iter(lost).map(Ok).try_for_each_concurrent(self.jobs_at_once(), Stored::repair).boxed().await
    }
}
