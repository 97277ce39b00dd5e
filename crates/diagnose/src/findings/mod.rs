//! For each stage that a task held up: what kind of straggler it was, why Spark left it, and what to do.

mod causes;
mod join;
mod straggler;

use std::collections::BTreeMap;

use serde::Serialize;
use unskew_core::units;

use self::causes::Cause;
use self::straggler::{Parts, Straggler, ratio};
use crate::log::{Application, Stage, State};
use crate::text::duration;

/// A big task that cost less than this did no harm.
const LEAST_LOST_MS: u64 = 100;
/// Start-up and code generation alone can make one task this much slower.
const LEAST_SLOW_MS: u64 = 1000;

#[derive(Clone, Serialize)]
pub struct Finding {
    pub stage: u32,
    pub attempt: u32,
    /// The SQL execution's id.
    pub query: Option<u64>,
    pub kind: &'static str,
    pub reason: &'static str,
    pub operator: Option<String>,
    pub keys: Option<String>,
    /// The straggler's index in its stage.
    pub task: u32,
    pub task_state: &'static str,
    pub task_ms: u64,
    pub task_bytes: u64,
    pub lost_ms: u64,
    pub idle_core_hours: f64,
    pub message: String,
    pub advice: String,
    pub conf: BTreeMap<String, String>,
    /// The command that names the hot key.
    pub next: Option<String>,
    /// The straggler's share of the stage's input.
    #[serde(skip)]
    pub share: f64,
}

impl Finding {
    pub fn is_skew(&self) -> bool {
        self.kind != "slow_task"
    }

    pub fn title(&self) -> String {
        let at_least = if self.task_state == "succeeded" { "" } else { "at least " };
        format!(
            "Stage {}: {}, {at_least}{} lost",
            self.stage,
            self.kind.replace('_', " "),
            duration(self.lost_ms as f64)
        )
    }

    /// The settings and the next command, as they would be typed.
    pub fn commands(&self) -> Vec<String> {
        self.conf.iter().map(|(key, value)| format!("--conf {key}={value}")).chain(self.next.clone()).collect()
    }
}

/// The worst first. A task that never finished is worse than any that did, since its cost is not known yet.
pub fn find(application: &Application, imbalance: f64) -> Vec<Finding> {
    let mut findings: Vec<_> =
        application.stages.iter().filter_map(|stage| examine(application, stage, imbalance)).collect();
    findings
        .sort_by_key(|found| std::cmp::Reverse((found.is_skew() && found.task_state != "succeeded", found.lost_ms)));
    findings
}

fn examine(application: &Application, stage: &Stage, imbalance: f64) -> Option<Finding> {
    let parts = Parts::of(stage);
    let did_harm = |found: &Straggler| {
        found.part.success().is_none()
            || found.part.had(State::OutOfMemory)
            || found.lost_ms(stage.cores) >= LEAST_LOST_MS
    };
    let explosion = || {
        let found = parts.most(|part| part.joined_rows).filter(did_harm)?;
        Some((causes::explosion(&parts, &found, imbalance)?, found))
    };
    let big = || {
        let found = parts.biggest(imbalance).filter(did_harm)?;
        Some((causes::of_big(&parts, &found, application.release()), found))
    };
    let longest = || {
        let found = parts.most(|part| part.ms)?;
        let is_slow = found.lost_ms(stage.cores) >= LEAST_SLOW_MS
            && found
                .typical
                .as_ref()
                .is_some_and(|typical| typical.ms > 0 && ratio(found.part.ms, typical.ms) >= imbalance);
        let cause =
            causes::nested_loop(stage, &found).or_else(|| causes::of_lone(&parts, &found, application.release()));
        Some((cause.or_else(|| is_slow.then(|| causes::of_slow(&parts, &found)))?, found))
    };
    let (cause, found) = explosion().or_else(big).or_else(longest)?;
    Some(describe(application, &parts, &found, cause))
}

fn describe(application: &Application, parts: &Parts, found: &Straggler, cause: Cause) -> Finding {
    let (stage, part) = (parts.stage, &found.part);
    let (task_state, fate) = match part.success() {
        Some(_) if part.had(State::OutOfMemory) => ("succeeded", "ran out of memory before it succeeded, in"),
        Some(_) => ("succeeded", "took"),
        None if part.had(State::OutOfMemory) => ("out_of_memory", "ran out of memory after"),
        None if part.had(State::Failed) => ("failed", "failed after"),
        None if stage.completed.is_some() || part.had(State::Killed) => ("killed", "was killed after"),
        None => ("running", "was still running when the log ends, after"),
    };
    let verb = if part.success().is_some() { "read" } else { "had to read about" };
    let rows = if part.size.rows > 0 { format!(" in {} rows", units::count(part.size.rows)) } else { String::new() };
    let others = found.typical.as_ref().map_or("No other task had work".to_owned(), |typical| {
        format!("The typical task read {} and took {}", units::bytes(typical.size.bytes), duration(typical.ms as f64))
    });
    let (bytes, time) = (units::bytes(part.size.bytes), duration(part.ms as f64));
    let place = match (&cause.operator, &cause.keys) {
        (Some(operator), Some(keys)) => format!("In {operator} on {keys}, task"),
        (Some(operator), None) => format!("In {operator}, task"),
        _ => "Task".to_owned(),
    };
    let lost_ms = if cause.kind == "nested_loop_join" { part.ms } else { found.lost_ms(stage.cores) };
    Finding {
        stage: stage.id,
        attempt: stage.attempt,
        query: stage.query.as_ref().map(|query| query.id),
        kind: cause.kind,
        reason: cause.reason,
        operator: cause.operator,
        keys: cause.keys,
        task: part.index,
        task_state,
        task_ms: part.ms,
        task_bytes: part.size.bytes,
        lost_ms,
        idle_core_hours: idle_core_ms(application, stage, found, lost_ms) as f64 / 3.6e6,
        message: format!("{place} {} {verb} {bytes}{rows} and {fate} {time}. {others}. {}", part.index, cause.why),
        advice: cause.advice,
        conf: cause.conf,
        next: cause.next,
        share: ratio(part.size.bytes, parts.all.iter().map(|part| part.size.bytes).sum()),
    }
}

/// The core time that no task of any stage used while the straggler ran over.
fn idle_core_ms(application: &Application, stage: &Stage, found: &Straggler, lost_ms: u64) -> u64 {
    let end = found.part.attempts.iter().map(|task| task.ended).max().unwrap_or(0);
    let start = end.saturating_sub(if found.typical.is_some() { lost_ms } else { found.part.ms });
    let overlapping =
        application.stages.iter().filter(|other| other.submitted < end && other.completed.is_none_or(|at| at > start));
    let busy = overlapping
        .flat_map(|other| &other.tasks)
        .map(|task| task.ended.min(end).saturating_sub(task.launched.max(start)));
    (u64::from(stage.cores) * (end - start)).saturating_sub(busy.sum())
}
