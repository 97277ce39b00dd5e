//! Runs tasks as jobs, and computes again what an executor took with it.
//!
//! Each output remembers its task, whose plan holds the outputs that it read. A recomputed file takes the place of the
//! lost one only if it is the same byte for byte, because later tasks have been given ranges of its rows.

mod attempts;
mod losses;
mod pace;
pub mod simulated;

use std::any::Any;
use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use datafusion::arrow::array::RecordBatch;
use datafusion::common::Result;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::execution::SessionState;
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt, TryStreamExt};
use parking_lot::Mutex;
use tokio_util::task::{AbortOnDropHandle, TaskTracker};
use unskew_engine::Record;
use unskew_engine::backend::{Backend, Diverged, Finished, Runner};
use unskew_engine::shuffle::{BlockIndex, Blocks, Report, ShuffleReadExec, TaskOutput};
use unskew_engine::task::Task;
use unskew_tables::{StoreSettings, Stores};

use self::attempts::MAX_ATTEMPTS;
use self::losses::Losses;
use self::pace::Pace;
use crate::codec::{self, Functions};
use crate::fetch::Fetcher;
use crate::jobs::{Scheduler, Wave};
use crate::members::{Capacity, Members};
use crate::network::SchedulerUrl;
use crate::wire::{Folder, Lost, external};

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

/// What is needed to run a query's tasks, also after it has ended if another query reads its stored rows.
struct Lineage {
    stores: StoreSettings,
    functions: Functions,
    scheduler: Arc<Scheduler>,
    members: Arc<Members>,
    capacity: Capacity,
    fetcher: Arc<Fetcher>,
    losses: Arc<Losses>,
    /// By stage.
    paces: Mutex<HashMap<u32, Pace>>,
    record: Arc<Record>,
    _signs_of_life: AbortOnDropHandle<()>,
    /// Makes `settle` wait until the query's outputs have been dropped, and so have asked for their clean-up.
    _alive: tokio_util::task::task_tracker::TaskTrackerToken,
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

/// Where a task's file is.
#[derive(Debug)]
pub struct Place {
    pub folder: Arc<Folder>,
    pub file: u64,
    pub index: BlockIndex,
    fingerprint: u64,
    /// The rows of each bucket in each chunk, and where the task stopped, hashed.
    shape: u64,
    finished: Instant,
    wave: Arc<Wave>,
}

impl Place {
    fn shape_of(report: &Report) -> u64 {
        BuildHasherDefault::<DefaultHasher>::new().hash_one((&report.chunks, report.stop.as_ref().map(|stop| stop.at)))
    }
}

/// A task's output.
pub struct Stored {
    query: Arc<Lineage>,
    task: Task,
    place: Mutex<Arc<Place>>,
    was_read: AtomicBool,
    /// Many tasks may miss the output at once, and one of them has it computed again.
    repairing: tokio::sync::Mutex<()>,
}

impl Stored {
    fn new(query: Arc<Lineage>, task: Task, place: Place) -> Self {
        let place = Mutex::new(Arc::new(place));
        Self { query, task, place, was_read: AtomicBool::new(false), repairing: tokio::sync::Mutex::default() }
    }

    pub fn place_for_reading(&self) -> Arc<Place> {
        self.was_read.store(true, Relaxed);
        Arc::clone(&self.place.lock())
    }

    fn is_lost(&self) -> bool {
        let place = self.place.lock();
        self.query.losses.covers(&place.folder.executor, place.finished)
    }

    async fn repair(&self) -> Result<()> {
        let _turn = self.repairing.lock().await;
        if !self.is_lost() {
            return Ok(());
        }
        let lost = Arc::clone(&self.place.lock());
        let (_, place) = self.query.run(&self.task, &lost.wave).await?;
        let cause = format!("their output was lost with the executor at {}", lost.folder.address());
        self.query.record.note_rerun(self.task.stage, &cause);
        let mut known = self.place.lock();
        if known.shape != place.shape || (known.fingerprint != place.fingerprint && self.was_read.load(Relaxed)) {
            return Err(external(Diverged));
        }
        *known = Arc::new(place);
        Ok(())
    }
}

impl std::fmt::Debug for Stored {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "the output of task {} of stage {}", self.task.number, self.task.stage)
    }
}

/// The driver reads only the query's result this way.
#[async_trait]
impl Blocks for Stored {
    async fn read(&self, rows: Range<u64>) -> Result<Vec<RecordBatch>> {
        let mut rounds = 1..MAX_ATTEMPTS;
        loop {
            let (place, asked) = (Arc::clone(&self.place.lock()), Instant::now());
            let extent = place.index.locate(rows.clone());
            match self.query.fetcher.range(&place.folder, place.file, extent.bytes.clone()).await {
                Err(error) if Lost::find(&error).is_some() && rounds.next().is_some() => {
                    self.query.losses.note(&place.folder.executor, asked)
                }
                // Rows of the old file cannot be mixed with rows of one that has replaced it meanwhile.
                Ok(_) if self.place_for_reading().fingerprint != place.fingerprint => continue,
                blocks => return extent.decode(blocks?),
            }
            self.repair().await?;
        }
    }
}

/// The outputs that a task reads, each once.
fn inputs(task: &Task) -> Result<Vec<Arc<dyn Blocks>>> {
    let mut found = HashMap::new();
    task.plan.apply(|node| {
        for segment in node.downcast_ref::<ShuffleReadExec>().into_iter().flat_map(|read| read.segments.iter()) {
            found.entry(Arc::as_ptr(&segment.blocks).addr()).or_insert_with(|| Arc::clone(&segment.blocks));
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(found.into_values().collect())
}
