//! What Ballista's executor does with one of our jobs: it decodes a task, runs it, and writes one file.

use std::collections::HashMap;
use std::fs::File;
use std::hash::{DefaultHasher, Hasher};
use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use async_trait::async_trait;
use ballista_core::serde::protobuf::ShuffleWritePartition;
use ballista_executor::execution_engine::{ExecutionEngine, QueryStageExecutor};
use datafusion::arrow::array::AsArray;
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{Result, exec_datafusion_err, exec_err};
use datafusion::execution::{SessionState, TaskContext};
use datafusion::physical_plan::collect;
use datafusion::physical_plan::metrics::MetricsSet;
use datafusion::prelude::SessionConfig;
use parking_lot::Mutex;
use tempfile::NamedTempFile;
use unskew_engine::operators::PythonExec;
use unskew_engine::resources::Resources;
use unskew_engine::shuffle::BlockFile;
use unskew_engine::{Plan, base_state, error_of};
use unskew_stores::{StoreSettings, Stores};

use crate::codec::{self, Functions};
use crate::fetch::{Fetcher, file_path};
use crate::gate::Gate;
use crate::metrics::ExecutorMetrics;
use crate::read_ahead::ReadAhead;
use crate::tables::{Shelf, Tables};
use crate::wire::{JobId, Lost, Outcome, error_name, to_json, wrap_error};

const MAX_LOAD_BYTES: u64 = 32 << 20;
/// Session tokens change from run to run, so old settings must be forgotten.
const MAX_SESSIONS: usize = 64;
const FOREIGN_JOB: &str = "this executor runs only jobs that unskew submitted";
const NO_PYTHON: &str = "an executor that can be reached from other hosts runs Python functions only with \
    --allow-python, because its ports have no authentication";

#[derive(Clone)]
pub struct Engine {
    pub resources: Arc<Resources>,
    pub fetcher: Arc<Fetcher>,
    pub functions: Functions,
    /// Tasks with the same settings share their connections to the stores.
    pub sessions: Arc<Mutex<HashMap<StoreSettings, Arc<SessionState>>>>,
    /// Numbers the files, so that no two attempts share one.
    pub files: Arc<AtomicU64>,
    pub shelf: Arc<Shelf>,
    pub metrics: ExecutorMetrics,
    /// Under TLS.
    pub gate: Option<Gate>,
    pub allows_python: bool,
}

impl Engine {
    fn session(&self, settings: &StoreSettings) -> Arc<SessionState> {
        let mut sessions = self.sessions.lock();
        if sessions.len() >= MAX_SESSIONS && !sessions.contains_key(settings) {
            sessions.clear();
        }
        let start = || {
            let stores = Arc::new(Stores::new(settings.clone()));
            Arc::new(base_state(Arc::clone(&self.resources.runtime), stores).build())
        };
        Arc::clone(sessions.entry(settings.clone()).or_insert_with(start))
    }
}

impl ExecutionEngine for Engine {
    fn create_query_stage_exec(
        &self,
        job: ballista_core::JobId,
        stage: usize,
        _: usize,
        _: Vec<usize>,
        plan: Plan,
        work_dir: &str,
        settings: &SessionConfig,
    ) -> Result<Arc<dyn QueryStageExecutor>> {
        if self.gate.as_ref().is_some_and(|gate| !gate.has_passed(settings)) {
            tracing::warn!("refused a task that did not come through the TLS port");
            return exec_err!("{FOREIGN_JOB}");
        }
        // Ballista has put its own writer on top of the row that holds our task.
        let leaf = std::iter::successors(Some(&plan), |node| node.children().first().copied()).last().unwrap_or(&plan);
        let Some(folder) = JobId::folder_of(job.as_str()) else { return exec_err!("{FOREIGN_JOB}") };
        let file = self.files.fetch_add(1, Relaxed);
        let path = file_path(work_dir.as_ref(), folder, stage, file)?;
        Ok(Arc::new(Attempt { engine: self.clone(), job: job.to_string(), task: Arc::clone(leaf), file, path }))
    }
}

#[derive(Clone)]
struct Attempt {
    engine: Engine,
    job: String,
    task: Plan,
    file: u64,
    path: PathBuf,
}

#[async_trait]
impl QueryStageExecutor for Attempt {
    async fn execute_query_stage(
        &self,
        earlier_launches: usize,
        context: Arc<TaskContext>,
    ) -> Result<Vec<ShuffleWritePartition>> {
        let mut rows = collect(Arc::clone(&self.task), context).await?;
        rows.retain(|batch| batch.num_rows() > 0);
        let task = match &rows[..] {
            [row] if row.num_columns() == 1 => row.column(0).as_binary_opt::<i32>(),
            _ => None,
        };
        let Some(task) = task else { return exec_err!("{FOREIGN_JOB}") };
        let written = self.engine.resources.on_thread(self.clone().run(task.value(0).to_vec()));
        let (offset, length) = self.engine.metrics.measure(written).await.map_err(|error| {
            let error = error_of(error);
            tracing::error!(task = self.job, error = error_name(&error), "task failed");
            wrap_error(&error)
        })?;
        Ok(vec![ShuffleWritePartition {
            partition_id: 0,
            num_batches: earlier_launches as u64,
            num_rows: length,
            num_bytes: offset,
            file_id: Some(self.file),
            is_sort_shuffle: true,
        }])
    }

    fn collect_plan_metrics(&self) -> Vec<MetricsSet> {
        Vec::new()
    }
}

impl Attempt {
    /// Gives the offset and length of the [`Outcome`]. The file gets its name last, so a cancelled task leaves nothing.
    async fn run(self, task: Vec<u8>) -> Result<(u64, u64)> {
        let Engine { resources, fetcher, functions, shelf, .. } = &self.engine;
        // An executor's blocks are on disk, which leaves their part of the memory to those fetched ahead.
        let load_bytes = (resources.block_memory() / resources.threads as u64 / 4).min(MAX_LOAD_BYTES);
        let ahead = ReadAhead::new(Arc::clone(fetcher), load_bytes);
        let tables = Tables::new(shelf);
        let (task, stores) = codec::decode(&task, ahead, Arc::clone(&tables), functions)?;
        if !self.engine.allows_python && task.plan.exists(|node| Ok(node.is::<PythonExec>()))? {
            return exec_err!("{NO_PYTHON}");
        }
        let state = self.engine.session(&stores);
        let in_work_dir =
            |error| exec_datafusion_err!("an executor cannot write to {}: {error}", resources.scratch.path().display());
        let staged = NamedTempFile::new_in(resources.scratch.path()).map_err(in_work_dir)?;
        let mut blocks = BlockFile::new(Fingerprinted { file: staged.reopen()?, hasher: DefaultHasher::new() });
        let ran = task.run(&state, resources.task_memory(), &mut blocks).await;
        tables.keep(resources.threads + 1);
        let (mut written, index) = blocks.finish()?;
        let offset = index.end().1;
        let outcome = to_json(&match ran {
            Ok(report) => Outcome::Done { report: Box::new(report), index, fingerprint: written.hasher.finish() },
            Err(error) => match Lost::find(&error) {
                Some(lost) => Outcome::InputLost(lost.clone()),
                None => return Err(error),
            },
        })?;
        written.file.write_all(&outcome).map_err(in_work_dir)?;
        self.path.parent().map_or(Ok(()), std::fs::create_dir_all).map_err(in_work_dir)?;
        staged.persist(&self.path).map_err(|error| in_work_dir(error.error))?;
        Ok((offset, outcome.len() as u64))
    }
}

/// Hashes what it writes, so that the driver can tell whether a second attempt wrote the same.
struct Fingerprinted {
    file: File,
    hasher: DefaultHasher,
}

impl Write for Fingerprinted {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        let written = self.file.write(bytes)?;
        self.hasher.write(&bytes[..written]);
        Ok(written)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        self.file.flush()
    }
}

impl std::fmt::Debug for Attempt {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "unskew task for {}", self.path.display())
    }
}

impl std::fmt::Display for Attempt {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        std::fmt::Debug::fmt(self, f)
    }
}
