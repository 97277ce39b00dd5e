//! Saved runs, and how each job's are moving.
//!
//! A run is a file of its own, written in one step under a name that no other has. So writers need no lock, and a
//! damaged file costs one run.

mod print;
mod trend;

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use unskew_core::privacy::{hide_values, is_pseudonym, pseudonym};
use unskew_core::profile::{Profile, Stage};

pub use self::trend::{Job, Limits};
use crate::times::Times;
use crate::{Application, Diagnosis};

/// The format of a saved run.
const VERSION: u32 = 1;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Run {
    version: u32,
    pub id: String,
    pub job: String,
    /// The command that saved it: `sql`, `keys` or `doctor`.
    pub source: String,
    /// When it ran, in milliseconds since 1970.
    pub time_ms: i64,
    /// `keys` measures no job's time.
    pub wall_ms: Option<f64>,
    /// The hottest key's share of the rows; in a Spark log, the straggler's share of its stage's input.
    pub hot_share: f64,
    /// The longest task over the typical one; for `keys`, the largest partition over the median.
    pub imbalance: f64,
    /// Each hot key's share, by its JSON.
    pub hot_keys: BTreeMap<String, f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub profile: Option<Profile>,
}

impl Run {
    /// A run that happens now.
    pub fn new(source: &str, job: String, hot_keys: BTreeMap<String, f64>, imbalance: f64) -> Self {
        let now = Utc::now();
        let hot_share = hot_keys.values().copied().fold(0.0, f64::max);
        let id = identifier(now, uuid::Uuid::new_v4().as_u64_pair().1);
        let source = source.to_owned();
        let time_ms = now.timestamp_millis();
        Self {
            version: VERSION,
            id,
            job,
            source,
            time_ms,
            wall_ms: None,
            hot_share,
            imbalance,
            hot_keys,
            profile: None,
        }
    }

    pub fn of_query(job: String, profile: Profile) -> Self {
        let mut hot_keys = BTreeMap::new();
        // A write's keys are its folders, and a daily job has a new one each day with all of its rows.
        let is_write = |stage: &&Stage| stage.decisions.iter().any(|decision| decision.rule == "split_write");
        for stage in profile.stages.iter().filter(|stage| !is_write(stage)) {
            let rows = stage.partition_rows.iter().sum::<u64>();
            let rows = if rows > 0 { rows } else { stage.tasks.iter().map(|task| task.input_rows).sum() };
            for key in &stage.hot_keys {
                let share: &mut f64 = hot_keys.entry(key.key.to_string()).or_default();
                *share = share.max((key.rows as f64 / rows.max(1) as f64).min(1.0));
            }
        }
        // The stage with the longest task, because short stages' ratios are noise.
        let longest = profile.stages.iter().map(Times::of).max_by(|a, b| a.longest_ms.total_cmp(&b.longest_ms));
        let imbalance = longest.map_or(1.0, |times| times.longest_ms / times.typical_ms.max(1.0));
        Self {
            wall_ms: Some(profile.wall_ms),
            profile: Some(profile),
            ..Self::new("sql", job, hot_keys, imbalance.max(1.0))
        }
    }

    /// It is dated and named by the application, so that reading a log again replaces its run.
    pub fn of_application(job: Option<String>, application: &Application, diagnosis: &Diagnosis) -> Self {
        let job = job.unwrap_or_else(|| application.name.clone());
        let (hot_share, imbalance) = diagnosis.extremes();
        let time = DateTime::from_timestamp_millis(application.started as i64).unwrap_or_default();
        let id = identifier(time, twox_hash::XxHash64::oneshot(0, format!("{} {job}", application.id).as_bytes()));
        let wall_ms = Some(application.wall_ms() as f64);
        Self {
            id,
            time_ms: time.timestamp_millis(),
            wall_ms,
            hot_share,
            ..Self::new("doctor", job, BTreeMap::new(), imbalance)
        }
    }

    /// Hides what `--redact-keys` would have, had it been given when the run was saved.
    pub fn hide_values(&mut self) {
        let hidden = |key: String| match serde_json::from_str(&key) {
            Ok(known) if is_pseudonym(&known) => key,
            parsed => pseudonym(&parsed.unwrap_or_else(|_| key.into())).to_string(),
        };
        self.hot_keys =
            std::mem::take(&mut self.hot_keys).into_iter().map(|(key, share)| (hidden(key), share)).collect();
        if let Some(profile) = &mut self.profile {
            hide_values(profile);
        }
    }

    pub fn file_name(&self) -> String {
        format!("{}.json", self.id)
    }

    pub fn parse(json: &[u8]) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        match serde_json::from_slice::<Versioned>(json).map_err(|error| error.to_string())?.version {
            VERSION => serde_json::from_slice(json).map_err(|error| error.to_string()),
            other => Err(format!("its format is version {other}, and this unskew reads version {VERSION}")),
        }
    }

    fn time(&self) -> DateTime<Utc> {
        DateTime::from_timestamp_millis(self.time_ms).unwrap_or_default()
    }
}

fn identifier(time: DateTime<Utc>, unique: u64) -> String {
    format!("{}-{:012x}", time.format("%Y%m%dT%H%M%S"), unique & 0xffff_ffff_ffff)
}

/// Serialised, this is the JSON of `unskew history`.
#[derive(Serialize)]
pub struct History {
    version: u32,
    pub jobs: Vec<Job>,
}

impl History {
    pub fn new(runs: Vec<Run>, limits: &Limits) -> Self {
        // The commands measure different things, so each has a series of its own within a job.
        let series = runs
            .into_iter()
            .sorted_by_key(|run| run.time_ms)
            .into_group_map_by(|run| (run.job.clone(), run.source.clone()));
        let jobs = series.into_iter().sorted_by(|a, b| a.0.cmp(&b.0)).filter_map(|(_, runs)| Job::new(runs, limits));
        Self { version: 1, jobs: jobs.collect() }
    }
}
