//! Where a task's output is kept, and what it takes to compute it again.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use async_trait::async_trait;
use datafusion::arrow::array::RecordBatch;
use datafusion::common::Result;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;
use unskew_engine::Record;
use unskew_engine::backend::Diverged;
use unskew_engine::shuffle::{BlockIndex, Blocks, Report, ShuffleReadExec};
use unskew_engine::task::Task;
use unskew_stores::StoreSettings;

use super::losses::Losses;
use super::pace::Pace;
use crate::codec::Functions;
use crate::fetch::Fetcher;
use crate::jobs::{Scheduler, Wave};
use crate::members::{Capacity, Members};
use crate::wire::{Folder, Lost, external};

pub const MAX_ATTEMPTS: usize = 8;

/// What is needed to run a query's tasks, also after it has ended if another query reads its stored rows.
pub struct Lineage {
    pub(super) stores: StoreSettings,
    pub(super) functions: Functions,
    pub(super) scheduler: Arc<Scheduler>,
    pub(super) members: Arc<Members>,
    pub(super) capacity: Capacity,
    pub(super) fetcher: Arc<Fetcher>,
    pub(super) losses: Arc<Losses>,
    /// By stage.
    pub(super) paces: Mutex<HashMap<u32, Pace>>,
    pub(super) record: Arc<Record>,
    pub(super) _signs_of_life: AbortOnDropHandle<()>,
    /// Makes `settle` wait until the query's outputs have been dropped, and so have asked for their clean-up.
    pub(super) _alive: tokio_util::task::task_tracker::TaskTrackerToken,
}

/// Where a task's file is.
#[derive(Debug)]
pub struct Place {
    pub folder: Arc<Folder>,
    pub file: u64,
    pub index: BlockIndex,
    pub(super) fingerprint: u64,
    /// The rows of each bucket in each chunk, and where the task stopped, hashed.
    pub(super) shape: u64,
    pub(super) finished: Instant,
    pub(super) wave: Arc<Wave>,
}

impl Place {
    pub(crate) fn shape_of(report: &Report) -> u64 {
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
    pub(crate) fn new(query: Arc<Lineage>, task: Task, place: Place) -> Self {
        let place = Mutex::new(Arc::new(place));
        Self { query, task, place, was_read: AtomicBool::new(false), repairing: tokio::sync::Mutex::default() }
    }

    pub fn place_for_reading(&self) -> Arc<Place> {
        self.was_read.store(true, Relaxed);
        Arc::clone(&self.place.lock())
    }

    pub(crate) fn is_lost(&self) -> bool {
        let place = self.place.lock();
        self.query.losses.covers(&place.folder.executor, place.finished)
    }

    pub(crate) async fn repair(&self) -> Result<()> {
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
            let place = Arc::clone(&self.place.lock());
            let asked = Instant::now();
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
pub fn inputs(task: &Task) -> Result<Vec<Arc<dyn Blocks>>> {
    let mut found = HashMap::new();
    task.plan.apply(|node| {
        for segment in node.downcast_ref::<ShuffleReadExec>().into_iter().flat_map(|read| read.segments.iter()) {
            found.entry(Arc::as_ptr(&segment.blocks).addr()).or_insert_with(|| Arc::clone(&segment.blocks));
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(found.into_values().collect())
}
