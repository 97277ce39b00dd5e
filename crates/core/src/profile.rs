//! What a query did: its stages, their tasks, and each decision with its reason.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// The format version that [`Profile`] writes.
pub const VERSION: u32 = 1;

/// The record of one query. Serialised, it is the JSON that `--profile` writes.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Profile {
    pub version: u32,
    /// The query, where it was given as SQL.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sql: Option<String>,
    /// The executed plan, as `--explain` shows it.
    pub plan: String,
    pub wall_ms: f64,
    /// How many parallel tasks the query was planned for.
    pub slots: usize,
    /// The known settings that were set.
    pub settings: BTreeMap<String, String>,
    /// In the order in which they started.
    pub stages: Vec<Stage>,
}

/// Tasks that run side by side between two exchanges.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Stage {
    pub id: u32,
    /// The main operators, first to last.
    pub name: String,
    /// The ids of the stages that it waited for. Stages that do not wait for each other run together.
    #[serde(default)]
    pub inputs: Vec<u32>,
    pub tasks: Vec<Task>,
    /// The rows in each partition of the stage's input as it was shuffled, before any was split or merged.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub partition_rows: Vec<u64>,
    /// The heaviest keys of the stage's input, heaviest first.
    pub hot_keys: Vec<HotKey>,
    pub decisions: Vec<Decision>,
}

/// The measurements of the one attempt of a task that counted.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Task {
    /// From the start of the query.
    pub start_ms: f64,
    pub duration_ms: f64,
    /// Rows read from files and from shuffles.
    pub input_rows: u64,
    pub output_rows: u64,
    /// Records of text files that did not fit the schema, and were dropped or given NULLs.
    #[serde(default)]
    pub malformed_rows: u64,
    pub shuffle_read_bytes: u64,
    pub shuffle_write_bytes: u64,
    /// Bytes that operators and shuffle blocks sent to disk for lack of memory.
    pub spill_bytes: u64,
    /// The executor that ran the task, on a cluster.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub executor: Option<String>,
    /// The part of `shuffle_read_bytes` that came from other executors.
    pub remote_read_bytes: u64,
    /// Where a time slice cut the task: `3` for the stage's fourth task, and `3.0` for the first one of its remainder.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub slice: Option<String>,
    /// A task in a Spark log that failed or was still running.
    #[doc(hidden)]
    #[serde(skip)]
    pub unfinished: bool,
}

/// A key that holds many rows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct HotKey {
    /// The value: `null` for NULL, an array for a composite key.
    pub key: serde_json::Value,
    pub rows: u64,
    /// Whether `rows` was counted. Otherwise it is estimated from a sample.
    pub exact: bool,
}

/// What a rule chose, and why.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Decision {
    pub rule: String,
    pub applied: bool,
    pub reason: String,
}

impl HotKey {
    #[doc(hidden)]
    pub fn new(key: serde_json::Value, rows: u64, exact: bool) -> Self {
        Self { key, rows, exact }
    }
}

impl Decision {
    #[doc(hidden)]
    pub fn new(rule: &str, applied: bool, reason: impl Into<String>) -> Self {
        Self { rule: rule.to_owned(), applied, reason: reason.into() }
    }
}

impl Stage {
    /// The least, median and greatest of a measurement over the tasks. As in Spark's UI, an even count takes the
    /// upper middle.
    pub fn spread(&self, measure: impl Fn(&Task) -> f64) -> [f64; 3] {
        let mut values: Vec<f64> = self.tasks.iter().map(measure).collect();
        values.sort_by(f64::total_cmp);
        [values.first(), values.get(values.len() / 2), values.last()].map(|value| value.copied().unwrap_or(0.0))
    }
}
