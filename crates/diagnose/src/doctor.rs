//! What `unskew doctor` says of an application. Serialised, a diagnosis is its JSON.

use std::fmt::Write;

use itertools::Itertools;
use serde::Serialize;
use unskew_core::profile::{self, Profile};
use unskew_core::units;

use crate::baseline::Comparison;
use crate::findings::{self, Finding};
use crate::log::{Application, Stage, State, Task};
use crate::report::{Page, Verdict};
use crate::text::{brief, duration, printable, table};

/// The terminal shows this many of the longest stages. The JSON has all.
const STAGES_SHOWN: usize = 20;

#[derive(Serialize)]
pub struct Diagnosis {
    version: u32,
    application: Heading,
    stages: Vec<Summary>,
    pub findings: Vec<Finding>,
    /// Skewed in size, but too short for a finding.
    uneven_stages: Vec<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    baseline: Option<Comparison>,
}

#[derive(Serialize)]
struct Heading {
    name: String,
    id: String,
    spark_version: String,
    wall_ms: u64,
    ended: bool,
}

/// Least, 25%, median, 75% and greatest over the tasks that succeeded, as in Spark's UI.
type Quantiles = [u64; 5];

#[derive(Serialize)]
struct Summary {
    id: u32,
    attempt: u32,
    name: String,
    operators: Vec<String>,
    query: Option<u64>,
    status: &'static str,
    failure: Option<String>,
    wall_ms: u64,
    tasks: u32,
    succeeded_tasks: usize,
    failed_tasks: usize,
    running_tasks: usize,
    run_time_ms: Quantiles,
    gc_time_ms: Quantiles,
    shuffle_read_bytes: Quantiles,
    shuffle_read_rows: Quantiles,
    shuffle_write_bytes: Quantiles,
    input_bytes: Quantiles,
    output_bytes: Quantiles,
    memory_spill_bytes: Quantiles,
    disk_spill_bytes: Quantiles,
    /// The standard deviation of the run times over their mean.
    run_time_variation: f64,
}

impl Summary {
    fn new(stage: &Stage, now: u64) -> Self {
        let succeeded = stage.tasks.iter().filter(|task| task.state == State::Succeeded).collect_vec();
        let quantiles = |measure: fn(&Task) -> u64| {
            let sorted = succeeded.iter().map(|task| measure(task)).sorted_unstable().collect_vec();
            [0, 1, 2, 3, 4]
                .map(|quarter| sorted.get(quarter * sorted.len() / 4).or(sorted.last()).copied().unwrap_or(0))
        };
        let count = |states: &[State]| stage.tasks.iter().filter(|task| states.contains(&task.state)).count();
        let mean = |of: &dyn Fn(f64) -> f64| {
            succeeded.iter().map(|task| of(task.run_ms as f64)).sum::<f64>() / succeeded.len().max(1) as f64
        };
        let average = mean(&|ms| ms);
        Self {
            id: stage.id,
            attempt: stage.attempt,
            name: stage.name.clone(),
            operators: stage.operators.names.clone(),
            query: stage.query.as_ref().map(|query| query.id),
            status: if stage.failure.is_some() { "failed" } else { stage.completed.map_or("running", |_| "complete") },
            failure: stage.failure.clone(),
            wall_ms: stage.completed.unwrap_or(now).saturating_sub(stage.submitted),
            tasks: stage.task_count,
            succeeded_tasks: succeeded.len(),
            failed_tasks: count(&[State::Failed, State::OutOfMemory]),
            running_tasks: count(&[State::Running]),
            run_time_ms: quantiles(|task| task.run_ms),
            gc_time_ms: quantiles(|task| task.gc_ms),
            shuffle_read_bytes: quantiles(|task| task.shuffle_read.bytes),
            shuffle_read_rows: quantiles(|task| task.shuffle_read.rows),
            shuffle_write_bytes: quantiles(|task| task.shuffle_write.bytes),
            input_bytes: quantiles(|task| task.input.bytes),
            output_bytes: quantiles(|task| task.output.bytes),
            memory_spill_bytes: quantiles(|task| task.memory_spill),
            disk_spill_bytes: quantiles(|task| task.disk_spill),
            run_time_variation: mean(&|ms| (ms - average).powi(2)).abs().sqrt() / average.max(1.0),
        }
    }

    fn text(&self) -> String {
        let title = if self.operators.is_empty() { self.name.clone() } else { self.operators.join(", ") };
        let attempt = if self.attempt > 0 { format!(", attempt {}", self.attempt) } else { String::new() };
        let mut text = format!(
            "Stage {}{attempt}: {}\n  {}, {}; ",
            self.id,
            brief(&title, 100),
            self.status,
            duration(self.wall_ms as f64)
        );
        let _ = write!(
            text,
            "{} of {} tasks succeeded, {} failed, {} running",
            self.succeeded_tasks, self.tasks, self.failed_tasks, self.running_tasks
        );
        let _ = writeln!(text, "; durations vary by {:.0}% of their mean", 100.0 * self.run_time_variation);
        text.extend(self.failure.iter().map(|failure| format!("  {}\n", brief(failure, 200))));
        let time: fn(u64) -> String = |ms| duration(ms as f64);
        let rows = [
            ("duration", self.run_time_ms, time),
            ("GC time", self.gc_time_ms, time),
            ("input", self.input_bytes, units::bytes),
            ("shuffle read", self.shuffle_read_bytes, units::bytes),
            ("shuffle rows", self.shuffle_read_rows, units::count),
            ("shuffle write", self.shuffle_write_bytes, units::bytes),
            ("output", self.output_bytes, units::bytes),
            ("spill (memory)", self.memory_spill_bytes, units::bytes),
            ("spill (disk)", self.disk_spill_bytes, units::bytes),
        ];
        let rows = rows.into_iter().filter(|(_, values, _)| values[4] > 0);
        let rows = rows.map(|(name, values, show)| [format!(" {name}")].into_iter().chain(values.map(show)).collect());
        text + &table(&["", "min", "25%", "median", "75%", "max"], 1..6, rows)
    }
}

impl Diagnosis {
    /// A task is big or slow from `imbalance` times the typical one.
    pub fn new(application: &Application, baseline: Option<&Application>, imbalance: f64) -> Self {
        let findings = findings::find(application, imbalance);
        let compare = |old| Comparison::new((old, &findings::find(old, imbalance)), (application, &findings));
        Self {
            version: 1,
            application: Heading {
                name: application.name.clone(),
                id: application.id.clone(),
                spark_version: application.version.clone(),
                wall_ms: application.wall_ms(),
                ended: application.has_ended,
            },
            stages: application.stages.iter().map(|stage| Summary::new(stage, application.latest)).collect(),
            baseline: baseline.map(compare),
            uneven_stages: findings::harmless(application, &findings, imbalance),
            findings,
        }
    }

    fn heading(&self) -> String {
        let Heading { name, id, spark_version, wall_ms, ended } = &self.application;
        let state = if *ended { "" } else { " so far" };
        let spark = format!("Spark {spark_version}");
        printable(&format!(
            "{name} {id}: {}, {} stage(s), {}{state}",
            spark.trim(),
            self.stages.len(),
            duration(*wall_ms as f64)
        ))
    }

    fn has_finding(&self, stage: u32) -> bool {
        self.findings.iter().any(|finding| finding.stage == stage)
    }

    /// A job that was tried on a sample must not get an all-clear only because it was quick.
    fn on_uneven_stages(&self) -> Option<String> {
        let mut named = self.uneven_stages.iter().take(STAGES_SHOWN).join(", ");
        if self.uneven_stages.len() > STAGES_SHOWN {
            let _ = write!(named, " and {} more", self.uneven_stages.len() - STAGES_SHOWN);
        }
        let remark = "some partitions are far larger than the rest. That cost little time here, but may on more data.";
        (!named.is_empty()).then(|| format!("In stage(s) {named}, {remark}"))
    }

    pub fn text(&self) -> String {
        let mut text = self.heading() + "\n\n";
        if let Some(remark) = self.on_uneven_stages() {
            let _ = writeln!(text, "{remark}\n");
        } else if !self.findings.iter().any(Finding::is_skew) {
            text += "No skew found.\n\n";
        }
        for (rank, finding) in self.findings.iter().enumerate() {
            let _ = writeln!(text, "{}. {}, {:.4} core-hours idle", rank + 1, finding.title(), finding.idle_core_hours);
            text.extend(finding.paragraphs().iter().map(|paragraph| format!("   {}\n", printable(paragraph))));
            text.extend(finding.commands().iter().map(|command| format!("     {command}\n")));
            text.push('\n');
        }
        text.extend(self.baseline.iter().map(|comparison| comparison.table().text() + "\n"));
        let shown =
            self.stages.iter().k_largest_by_key(STAGES_SHOWN, |stage| (self.has_finding(stage.id), stage.wall_ms));
        text += &shown.sorted_by_key(|stage| (stage.id, stage.attempt)).map(Summary::text).join("\n");
        if self.stages.len() > STAGES_SHOWN {
            let _ = writeln!(text, "\n{} shorter stage(s) are in --format json.", self.stages.len() - STAGES_SHOWN);
        }
        text
    }

    pub fn page(&self, application: &Application) -> Page {
        let mut profile = Profile::default();
        profile.wall_ms = application.wall_ms() as f64;
        profile.stages = application.stages.iter().map(|stage| as_profile(stage, application.started)).collect();
        let worst_first = application.stages.iter().sorted_by_key(|stage| !self.has_finding(stage.id));
        let queries =
            worst_first.filter_map(|stage| stage.query.as_ref()).unique_by(|query| query.id).take(STAGES_SHOWN);
        profile.plan =
            queries.map(|query| format!("Query {}: {}\n{}", query.id, query.description, query.plan)).join("\n");
        let verdict = |finding: &Finding| Verdict {
            stage: Some(finding.stage),
            is_bad: true,
            title: finding.title(),
            paragraphs: finding.paragraphs(),
            commands: finding.commands(),
        };
        let comparison = self.baseline.as_ref().map(Comparison::table);
        let remarks = self.on_uneven_stages().into_iter().collect();
        Page {
            running: Vec::new(),
            title: self.heading(),
            verdicts: self.findings.iter().map(verdict).collect(),
            remarks,
            comparison,
            profile,
        }
    }

    /// The greatest share and the greatest multiple of the median that any skewed stage's largest task has.
    pub fn extremes(&self) -> (f64, f64) {
        let skewed = self.findings.iter().filter(|finding| finding.is_skew());
        skewed.fold((0.0, 1.0), |(share, most), finding| (finding.share.max(share), finding.imbalance.max(most)))
    }
}

fn as_profile(stage: &Stage, origin: u64) -> profile::Stage {
    let task = |task: &Task| {
        let mut measured = profile::Task::default();
        (measured.start_ms, measured.duration_ms) =
            (task.launched.saturating_sub(origin) as f64, task.wall_ms() as f64);
        (measured.input_rows, measured.output_rows) =
            (task.input.rows + task.shuffle_read.rows, task.output.rows + task.shuffle_write.rows);
        (measured.shuffle_read_bytes, measured.spill_bytes) = (task.shuffle_read.bytes, task.disk_spill);
        measured.unfinished = task.state != State::Succeeded;
        measured
    };
    let mut converted = profile::Stage::default();
    (converted.id, converted.name, converted.tasks) = (stage.id, stage.title(), stage.tasks.iter().map(task).collect());
    converted
}
