//! A driver's totals, for Prometheus. No label comes from a user's text or data.

use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;

use crate::entry::{Ending, Outcome};

const SECONDS: [f64; 10] = [0.01, 0.1, 0.5, 1.0, 5.0, 30.0, 120.0, 600.0, 3600.0, 14_400.0];

type Counters = Family<[(&'static str, String); 1], Counter>;

pub struct Metrics {
    registry: Registry,
    running: Gauge,
    queries: Counters,
    seconds: Histogram,
    tasks: Counter,
    shuffled_bytes: Counter,
    spilled_bytes: Counter,
    decisions: Counters,
}

impl Default for Metrics {
    fn default() -> Self {
        let mut metrics = Self {
            registry: Registry::with_prefix("unskew"),
            running: Gauge::default(),
            queries: Counters::default(),
            seconds: Histogram::new(SECONDS),
            tasks: Counter::default(),
            shuffled_bytes: Counter::default(),
            spilled_bytes: Counter::default(),
            decisions: Counters::default(),
        };
        let registry = &mut metrics.registry;
        registry.register("queries_running", "Queries that have not ended", metrics.running.clone());
        registry.register("queries", "Queries that have ended", metrics.queries.clone());
        registry.register("query_duration_seconds", "How long they took", metrics.seconds.clone());
        registry.register("tasks", "Their finished tasks", metrics.tasks.clone());
        registry.register("shuffled_bytes", "What those wrote to shuffles", metrics.shuffled_bytes.clone());
        registry.register("spilled_bytes", "What those spilled to disk", metrics.spilled_bytes.clone());
        registry.register("rules_applied", "How often each rule acted", metrics.decisions.clone());
        // An alert on an increase would miss the first failure of a series that does not start at 0.
        for outcome in Outcome::ALL {
            metrics.ended(outcome);
        }
        metrics
    }
}

impl Metrics {
    pub fn count(&self, ending: &Ending) {
        self.ended(ending.outcome).inc();
        self.seconds.observe(ending.duration.as_secs_f64());
        for stage in ending.stages() {
            self.tasks.inc_by(stage.tasks.len() as u64);
            self.shuffled_bytes.inc_by(stage.tasks.iter().map(|task| task.shuffle_write_bytes).sum());
            self.spilled_bytes.inc_by(stage.tasks.iter().map(|task| task.spill_bytes).sum());
            for decision in stage.decisions.iter().filter(|decision| decision.applied) {
                self.decisions.get_or_create(&[("rule", decision.rule.clone())]).inc();
            }
        }
    }

    pub fn text(&self, running: usize) -> Result<String, std::fmt::Error> {
        self.running.set(running as i64);
        let mut text = String::new();
        encode(&mut text, &self.registry)?;
        Ok(text)
    }

    fn ended(&self, outcome: Outcome) -> Counter {
        self.queries.get_or_create(&[("outcome", outcome.name().to_owned())]).clone()
    }
}
