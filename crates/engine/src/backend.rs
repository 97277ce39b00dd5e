//! What the driver needs from whatever runs tasks and keeps their blocks.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::common::Result;
use datafusion::execution::SessionState;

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

#[async_trait]
pub trait Backend: Send + Sync {
    async fn begin(&self, state: Arc<SessionState>) -> Result<Arc<dyn Runner>>;

    /// Waits for the clean-up after ended queries.
    async fn settle(&self) {}
}

/// A backend's part in one query. Dropping it, and its outputs, cancels the query's tasks and frees its blocks.
#[async_trait]
pub trait Runner: Send + Sync {
    /// How many tasks can run at once.
    fn slots(&self) -> usize;

    /// What one task's operators may hold.
    fn task_memory(&self) -> u64;

    /// How many rows of a task are worth handling at a time: few enough for the cache, enough to pay for fetching them.
    fn piece_rows(&self) -> u64;

    /// Gives the outputs in the order of the tasks. `progress` hears how many more have finished.
    async fn run(&self, tasks: Vec<Task>, progress: &(dyn Fn(usize) + Sync)) -> Result<Vec<TaskOutput>>;
}
