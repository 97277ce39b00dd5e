//! What a scheduler and an executor tell Prometheus. No label comes from a user's text or data.

use std::sync::Arc;
use std::time::Instant;

use axum::Router;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;
use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
const TASK_SECONDS: [f64; 8] = [0.01, 0.05, 0.25, 1.0, 5.0, 30.0, 120.0, 600.0];

/// A counter for each way in which something can end.
#[derive(Clone)]
pub struct Outcomes(Family<[(&'static str, &'static str); 1], Counter>);

impl Outcomes {
    /// An alert on an increase would miss the first event of a series that does not start at 0.
    fn new(outcomes: [&'static str; 3]) -> Self {
        let family = Family::default();
        for outcome in outcomes {
            drop(family.get_or_create(&[("outcome", outcome)]));
        }
        Self(family)
    }

    pub fn count(&self, outcome: &'static str) {
        self.0.get_or_create(&[("outcome", outcome)]).inc();
    }
}

#[derive(Clone)]
pub struct SchedulerMetrics {
    pub executors: Gauge,
    pub executors_aside: Gauge,
    pub executors_left: Counter,
    pub tasks: Gauge,
    pub queries_running: Gauge,
    pub queries: Outcomes,
}

impl Default for SchedulerMetrics {
    fn default() -> Self {
        Self {
            executors: Gauge::default(),
            executors_aside: Gauge::default(),
            executors_left: Counter::default(),
            tasks: Gauge::default(),
            queries_running: Gauge::default(),
            queries: Outcomes::new(["ended", "failed", "abandoned"]),
        }
    }
}

impl SchedulerMetrics {
    pub fn routes(&self) -> Router {
        let mut registry = Registry::with_prefix("unskew_scheduler");
        registry.register("executors", "Executors in service", self.executors.clone());
        registry.register("executors_aside", "Executors that are slow or silent", self.executors_aside.clone());
        registry.register("executors_left", "Executors that have left", self.executors_left.clone());
        registry.register("tasks", "Tasks that run or wait for a slot", self.tasks.clone());
        registry.register("queries_running", "Queries that have tasks or blocks", self.queries_running.clone());
        registry.register("queries", "Queries that are over", self.queries.0.clone());
        routes(registry)
    }
}

#[derive(Clone)]
pub struct ExecutorMetrics {
    running: Gauge,
    tasks: Outcomes,
    seconds: Histogram,
}

impl Default for ExecutorMetrics {
    fn default() -> Self {
        Self {
            running: Gauge::default(),
            tasks: Outcomes::new(["succeeded", "failed", "cancelled"]),
            seconds: Histogram::new(TASK_SECONDS),
        }
    }
}

impl ExecutorMetrics {
    pub fn routes(&self, slots: usize) -> Router {
        let mut registry = Registry::with_prefix("unskew_executor");
        registry.register("slots", "How many tasks can run at once", ConstGauge::new(slots as i64));
        registry.register("tasks_running", "Tasks that have not ended", self.running.clone());
        registry.register("tasks", "Tasks that have ended", self.tasks.0.clone());
        registry.register("task_duration_seconds", "How long they took", self.seconds.clone());
        routes(registry)
    }

    /// Dropping the future counts as a cancellation.
    pub async fn measure<T, E>(&self, task: impl Future<Output = Result<T, E>>) -> Result<T, E> {
        self.running.inc();
        let mut running = RunningTask { metrics: self, started: Instant::now(), outcome: "cancelled" };
        let result = task.await;
        running.outcome = if result.is_ok() { "succeeded" } else { "failed" };
        result
    }
}

struct RunningTask<'a> {
    metrics: &'a ExecutorMetrics,
    started: Instant,
    outcome: &'static str,
}

impl Drop for RunningTask<'_> {
    fn drop(&mut self) {
        self.metrics.running.dec();
        self.metrics.tasks.count(self.outcome);
        self.metrics.seconds.observe(self.started.elapsed().as_secs_f64());
    }
}

/// `/metrics`, and the health check.
fn routes(registry: Registry) -> Router {
    let registry = Arc::new(registry);
    let metrics = async move || {
        let mut text = String::new();
        let encoded = encode(&mut text, &registry).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR);
        encoded.map(|()| ([(CONTENT_TYPE, OPEN_METRICS)], text))
    };
    Router::new().route("/metrics", get(metrics)).route("/healthz", get("ok"))
}
