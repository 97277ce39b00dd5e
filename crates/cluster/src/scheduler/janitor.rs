//! Cleans up after drivers that were killed before they could, and on executors that missed a clean-up.
//!
//! A driver keeps sending signs of life. When they stop, the query's jobs are cancelled and its files deleted. A driver
//! that was only suspended finds them lost, and computes them again.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;

use super::placement::Placement;
use super::server::Server;
use crate::metrics::SchedulerMetrics;
use crate::wire::{SIGN_OF_LIFE, WaveId};

/// Silence is counted in rounds and not by the clock, so that a pause of the scheduler counts against nobody.
const SILENT_ROUNDS: u32 = 6;

struct Query {
    silent_rounds: u32,
    waves: u64,
    /// Until its driver reports the end.
    running_since: Option<Instant>,
}

pub struct Janitor {
    queries: Mutex<HashMap<String, Query>>,
    metrics: SchedulerMetrics,
}

impl Janitor {
    pub fn new(metrics: SchedulerMetrics) -> Self {
        Self { queries: Mutex::default(), metrics }
    }

    /// Notes that a query's driver lives, and has started at least so many waves.
    pub fn hear(&self, name: &str, waves: u64) {
        let mut queries = self.queries.lock();
        let query = queries.entry(name.to_owned()).or_insert(Query { silent_rounds: 0, waves: 0, running_since: None });
        if query.waves == 0 && waves > 0 {
            tracing::info!(cluster_query = name, "query started");
            self.metrics.queries_running.inc();
            query.running_since = Some(Instant::now());
        }
        query.silent_rounds = 0;
        query.waves = query.waves.max(waves);
    }

    /// The query is still cleaned up after, in case an executor has missed its driver's requests.
    pub fn hear_end(&self, name: &str, error: Option<String>) {
        let Some(started) = self.queries.lock().get_mut(name).and_then(|query| query.running_since.take()) else {
            return;
        };
        let duration_ms = started.elapsed().as_millis() as u64;
        match &error {
            Some(error) => tracing::error!(cluster_query = name, duration_ms, error, "query failed"),
            None => tracing::info!(cluster_query = name, duration_ms, "query ended"),
        }
        self.count_end(if error.is_some() { "failed" } else { "ended" });
    }

    fn count_end(&self, outcome: &'static str) {
        self.metrics.queries_running.dec();
        self.metrics.queries.count(outcome);
    }

    pub async fn run(self: Arc<Self>, server: Server, placement: Arc<Placement>) {
        let mut aside = HashSet::new();
        // The queries that were cleaned up after while some executor was out of service.
        let mut missed: Vec<(String, Query)> = Vec::new();
        loop {
            tokio::time::sleep(SIGN_OF_LIFE).await;
            let earlier = std::mem::replace(&mut aside, placement.aside());
            if !earlier.is_subset(&aside) {
                missed.iter().for_each(|(name, query)| delete_files(&server, name, query));
            }
            for (name, query) in self.take_silent() {
                if query.running_since.is_some() {
                    tracing::warn!(cluster_query = name, "query abandoned by its driver");
                    self.count_end("abandoned");
                }
                cancel_jobs(&server, &name).await;
                delete_files(&server, &name, &query);
                missed.push((name, query));
            }
            if aside.is_empty() {
                missed.clear();
            }
        }
    }

    fn take_silent(&self) -> Vec<(String, Query)> {
        let mut queries = self.queries.lock();
        queries.values_mut().for_each(|query| query.silent_rounds += 1);
        queries.extract_if(|_, query| query.silent_rounds > SILENT_ROUNDS).collect()
    }
}

async fn cancel_jobs(server: &Server, query: &str) {
    for job in server.state.task_manager.get_running_job_cache().keys() {
        if job.as_str().starts_with(query) {
            let _ = server.cancel_job(job.clone()).await;
        }
    }
}

fn delete_files(server: &Server, name: &str, query: &Query) {
    for number in 0..query.waves {
        let wave = WaveId { query: name.to_owned(), number };
        server.state.executor_manager.clean_up_job_data(wave.to_string().into());
    }
}
