//! A task: one plan, run on one thread, whose rows are routed into buckets.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use datafusion::common::Result;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::execution::{SessionState, TaskContext};
use unskew_core::rules::Size;
use unskew_python::TaskName;
use unskew_tables::ScanCounters;

use crate::Plan;
use crate::bounded::batch_rows;
use crate::counters::Counters;
use crate::operators::run_plan;
use crate::pool::TaskPool;
use crate::record::clock_ms;
use crate::shuffle::{self, ChunkSink, Report, Routing};
use crate::slice::{Position, Slice, Slicing};

const MAX_CHUNK_BYTES: u64 = 16 << 20;

#[derive(Clone, Debug)]
pub struct Task {
    pub stage: u32,
    /// Within its stage.
    pub number: usize,
    pub plan: Plan,
    pub routing: Arc<Routing>,
    pub slice: Slice,
}

impl Task {
    /// The task that gives the same output again: it stops where this one did, however long that takes.
    pub fn as_it_ran(self, report: &Report) -> Self {
        let Slice::Milliseconds(_) = self.slice else { return self };
        Self { slice: Slice::Until(report.stop.as_ref().map_or(Position::END, |stop| stop.at)), ..self }
    }

    /// Each task has a pool of its own, so that what it can hold does not depend on what runs beside it.
    pub async fn run(self, state: &SessionState, memory_bytes: u64, sink: &mut dyn ChunkSink) -> Result<Report> {
        let started = Instant::now();
        let start_ms = clock_ms();
        let counters = Arc::new(Counters::default());
        let pool = Arc::new(TaskPool::new(memory_bytes as usize, &self.plan));
        let runtime = RuntimeEnvBuilder::from_runtime_env(state.runtime_env()).with_memory_pool(pool).build_arc()?;
        let scanned = Arc::new(ScanCounters::default());
        let config = state.config().clone().with_extension(Arc::clone(&counters)).with_extension(Arc::clone(&scanned));
        let config = config.with_extension(Arc::new(TaskName { stage: self.stage, partition: self.number }));
        let config = config.with_batch_size(batch_rows(&self.plan)?);
        let mut config = config.with_sort_spill_reservation_bytes((memory_bytes / 16).min(10 << 20) as usize);
        let (plan, slicing) = Slicing::begin(self.plan, self.slice, &mut config)?;
        let context = TaskContext::default().with_session_config(config).with_runtime(runtime);
        let rows = run_plan(plan, Arc::new(context))?;
        let chunk_bytes = (memory_bytes / 8).min(MAX_CHUNK_BYTES) as usize;
        let mut report = shuffle::write(rows, &self.routing, chunk_bytes, sink).await?;
        let given_up = match slicing {
            Some(slicing) => slicing.finish(&mut report, chunk_bytes, sink).await?,
            None => Size::default(),
        };
        let measured = &mut report.measured;
        measured.input_rows =
            (counters.input_rows.load(Relaxed) + scanned.rows.load(Relaxed)).saturating_sub(given_up.rows);
        measured.malformed_rows = scanned.malformed_rows.load(Relaxed);
        measured.shuffle_read_bytes = counters.shuffle_bytes.load(Relaxed).saturating_sub(given_up.bytes);
        measured.remote_read_bytes = counters.remote_bytes.load(Relaxed).min(measured.shuffle_read_bytes);
        measured.spill_bytes = counters.spill_bytes.load(Relaxed);
        (measured.start_ms, measured.duration_ms) = (start_ms, started.elapsed().as_secs_f64() * 1000.0);
        Ok(report)
    }
}
