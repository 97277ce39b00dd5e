//! Whether a fix worked. A fix changes stage numbers and operators, so a stage is known by the files its query reads.

use std::collections::HashSet;

use serde::Serialize;
use unskew_core::units;

use crate::findings::Finding;
use crate::log::{Application, Stage};
use crate::text::{duration, table};

#[derive(Serialize)]
pub struct Comparison {
    wall_ms_before: u64,
    wall_ms_after: u64,
    changes: Vec<Change>,
}

#[derive(Serialize)]
struct Change {
    kind: &'static str,
    /// `fixed`, `improved`, `remains`, `new` or `not_run`.
    status: &'static str,
    before: Option<Largest>,
    after: Option<Largest>,
}

/// The straggler, or where there is none, the largest task that took its place.
#[derive(Serialize)]
struct Largest {
    stage: u32,
    task_ms: u64,
    task_bytes: u64,
}

fn identity(stage: &Stage) -> Vec<String> {
    let Some(query) = &stage.query else { return vec![stage.name.clone()] };
    // The folders of one run and the next often differ by their date.
    let undated = |text: &String| text.replace(|c: char| c.is_ascii_digit(), "");
    if query.sources.is_empty() {
        vec![undated(&query.description)]
    } else {
        query.sources.iter().map(undated).collect()
    }
}

fn identity_of(application: &Application, finding: &Finding) -> Option<Vec<String>> {
    application.stages.iter().find(|stage| stage.id == finding.stage).map(identity)
}

fn straggler(finding: &Finding) -> Largest {
    Largest { stage: finding.stage, task_ms: finding.task_ms, task_bytes: finding.task_bytes }
}

impl Comparison {
    pub fn new(before: (&Application, &[Finding]), after: (&Application, &[Finding])) -> Self {
        let (mut changes, mut paired) = (Vec::new(), HashSet::new());
        for old in before.1.iter().filter(|finding| finding.is_skew()) {
            let query = identity_of(before.0, old);
            let is_same = |new: &&Finding| new.kind == old.kind && identity_of(after.0, new) == query;
            let (status, now) = match after.1.iter().filter(is_same).find(|new| paired.insert((new.stage, new.attempt)))
            {
                Some(new)
                    if new.task_state == "succeeded"
                        && (2 * new.task_ms <= old.task_ms || 2 * new.task_bytes < old.task_bytes) =>
                {
                    ("improved", Some(straggler(new)))
                }
                Some(new) => ("remains", Some(straggler(new))),
                None => {
                    let stages = after.0.stages.iter().filter(|stage| Some(identity(stage)) == query);
                    let tasks = stages.flat_map(|stage| stage.tasks.iter().map(|task| (stage.id, task)));
                    let is_alike = |task: &crate::log::Task| (task.shuffle_read.bytes > 0) != (old.kind == "scan_skew");
                    let largest = tasks.max_by_key(|(_, task)| (is_alike(task), task.run_ms)).map(|(stage, task)| {
                        Largest { stage, task_ms: task.run_ms, task_bytes: task.shuffle_read.bytes + task.input.bytes }
                    });
                    (if largest.is_some() { "fixed" } else { "not_run" }, largest)
                }
            };
            changes.push(Change { kind: old.kind, status, before: Some(straggler(old)), after: now });
        }
        let unpaired = after.1.iter().filter(|new| new.is_skew() && !paired.contains(&(new.stage, new.attempt)));
        changes.extend(unpaired.map(|new| Change {
            kind: new.kind,
            status: "new",
            before: None,
            after: Some(straggler(new)),
        }));
        Self { wall_ms_before: before.0.wall_ms(), wall_ms_after: after.0.wall_ms(), changes }
    }

    pub fn text(&self) -> String {
        let (before, after) = (duration(self.wall_ms_before as f64), duration(self.wall_ms_after as f64));
        let heading = format!("Against the baseline, the application went from {before} to {after}.\n");
        let cell = |task: &Option<Largest>| {
            task.as_ref().map_or(String::new(), |task| {
                format!("stage {}: {}, {}", task.stage, duration(task.task_ms as f64), units::bytes(task.task_bytes))
            })
        };
        let row = |change: &Change| {
            vec![change.kind.to_owned(), change.status.replace('_', " "), cell(&change.before), cell(&change.after)]
        };
        match self.changes.is_empty() {
            true => heading + "Neither run has skew.\n",
            false => {
                heading + &table(&["finding", "", "longest task before", "after"], 0..0, self.changes.iter().map(row))
            }
        }
    }
}
