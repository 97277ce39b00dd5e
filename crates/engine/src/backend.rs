//! What the driver needs from whatever runs tasks and keeps their blocks.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::common::Result;
use datafusion::execution::SessionState;
use futures::stream::BoxStream;

use crate::record::Record;
use crate::shuffle::TaskOutput;
use crate::task::Task;

/// A lost output was computed again and came out differently, so all that was cut from the old one is void.
#[derive(Debug)]
pub struct Diverged;

impl std::fmt::Display for Diverged {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(
            "an executor was lost, and its rows could not be computed again in the same order; run the query again",
        )
    }
}

impl std::error::Error for Diverged {}

/// The one attempt of a task that counts.
#[derive(Debug)]
pub struct Finished {
    /// The task's place among those that were given to [`Runner::run`].
    pub index: usize,
    pub output: TaskOutput,
}

#[async_trait]
pub trait Backend: Send + Sync {
    /// The record is told of tasks that had to run again.
    async fn begin(&self, state: Arc<SessionState>, record: Arc<Record>) -> Result<Arc<dyn Runner>>;

    /// Waits for the clean-up after ended queries.
    async fn settle(&self) {}
}

/// A backend's part in one query. Dropping it, and its outputs, cancels the query's tasks and frees its blocks.
pub trait Runner: Send + Sync {
    /// How many tasks can run at once.
    fn slots(&self) -> usize;

    /// How many processes run tasks, unless this one does.
    fn executors(&self) -> Option<usize>;

    /// What one task's operators may hold.
    fn task_memory(&self) -> u64;

    /// How many rows of a task are worth handling at a time: few enough for the cache, enough to pay for fetching them.
    fn piece_rows(&self) -> u64;

    /// Starts the tasks in their order, and yields each as it ends. Dropping the stream cancels those that have not.
    ///
    /// Several such streams may be read at once, and share the slots. Tasks start only while their stream is polled.
    fn run(&self, tasks: Vec<Task>) -> BoxStream<'static, Result<Finished>>;
}
