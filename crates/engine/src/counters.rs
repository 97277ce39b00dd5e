//! What a running task's operators count.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use datafusion::execution::TaskContext;

/// What a task's operators count as they run.
#[derive(Debug, Default)]
pub struct Counters {
    pub input_rows: AtomicU64,
    pub shuffle_bytes: AtomicU64,
    pub remote_bytes: AtomicU64,
    pub spill_bytes: AtomicU64,
}

impl Counters {
    pub fn of(context: &TaskContext) -> Arc<Counters> {
        context.session_config().get_extension().unwrap_or_default()
    }
}
