//! What a log says of an application, its stages and their tasks.

use std::sync::Arc;

use unskew_core::rules::Size;
use unskew_core::settings::Settings;

use super::operators::Operators;
use super::query;
use super::query::Query;
use super::usage::Usage;

#[derive(Debug, thiserror::Error)]
#[error("{place}: {cause}")]
pub struct LogError {
    place: String,
    pub(super) cause: String,
}

impl LogError {
    pub(crate) fn new(place: &str, cause: impl ToString) -> Self {
        Self { place: place.to_owned(), cause: cause.to_string() }
    }
}

/// Times are milliseconds since 1970.
#[derive(Default)]
pub struct Application {
    pub name: String,
    pub id: String,
    pub(crate) version: String,
    pub started: u64,
    /// When the application ended, or else the time of the last event, which is all that the log knows of now.
    pub(crate) latest: u64,
    pub(crate) has_ended: bool,
    pub(crate) stages: Vec<Stage>,
    pub warnings: Vec<String>,
    pub usage: Usage,
}

/// One attempt of a stage.
#[derive(Default)]
pub struct Stage {
    pub id: u32,
    pub attempt: u32,
    pub name: String,
    pub task_count: u32,
    pub submitted: u64,
    pub completed: Option<u64>,
    pub failure: Option<String>,
    /// The cores that the application had while the stage ran.
    pub cores: u32,
    /// The number of tasks that Spark aimed for when it planned the stage.
    pub parallelism: u32,
    /// What the stages before it wrote, where they ran in the same job.
    pub parent_output: Option<Size>,
    pub settings: Arc<Settings>,
    pub query: Option<Arc<Query>>,
    pub operators: Operators,
    /// Every attempt of every task.
    pub tasks: Vec<Task>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum State {
    #[default]
    Running,
    Succeeded,
    Failed,
    OutOfMemory,
    Killed,
}

#[derive(Default)]
pub struct Task {
    pub index: u32,
    pub state: State,
    pub host: Arc<str>,
    pub launched: u64,
    /// For a running task, the time of the log's last event.
    pub ended: u64,
    pub run_ms: u64,
    pub gc_ms: u64,
    pub fetch_wait_ms: u64,
    pub memory_spill: u64,
    pub disk_spill: u64,
    pub shuffle_read: Size,
    pub shuffle_write: Size,
    pub input: Size,
    pub output: Size,
    /// The task's share of the accumulators that `operators::counters` names.
    pub counters: Vec<(u64, u64)>,
}

impl Task {
    pub fn wall_ms(&self) -> u64 {
        self.ended.saturating_sub(self.launched)
    }

    pub fn counted(&self, counters: &[u64]) -> u64 {
        self.counters.iter().filter(|(id, _)| counters.contains(id)).map(|(_, value)| value).sum()
    }
}

impl Stage {
    /// The line of the user's program that ran it, where the log has it.
    pub fn line(&self) -> Option<String> {
        self.query.as_ref().and_then(|query| query.line.clone()).or_else(|| query::call_site(&self.name))
    }

    /// The operators where they are known, else the line of the user's program.
    pub fn title(&self) -> String {
        if self.operators.names.is_empty() { self.name.clone() } else { self.operators.names.join(", ") }
    }
}
