//! One self-contained HTML page about a run, ours or Spark's. The template escapes all text.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use askama::Template;
use itertools::Itertools;
use unskew_core::profile::{Decision, Profile, Stage, Task};
use unskew_core::units;

use crate::text::{brief, duration};

/// The page's size must not follow the number of tasks, so only this much is drawn one by one.
const STAGES_DRAWN: usize = 60;
const TASKS_DRAWN: usize = 300;
const LANES: usize = 24;
const COLUMNS: usize = 120;
/// A task stands out from this multiple of the median.
const STRAGGLER: f64 = 4.0;
const NOTICEABLE_MS: f64 = 100.0;

pub struct Page {
    pub title: String,
    pub verdicts: Vec<Verdict>,
    pub profile: Profile,
}

pub struct Verdict {
    pub stage: Option<u32>,
    pub is_bad: bool,
    pub title: String,
    pub paragraphs: Vec<String>,
    pub commands: Vec<String>,
}

#[derive(Template)]
#[template(path = "report.html")]
struct Html<'a> {
    page: &'a Page,
    stages: Vec<Section<'a>>,
}

struct Section<'a> {
    stage: &'a Stage,
    summary: String,
    span: String,
    height: usize,
    bars: Vec<Bar>,
    charts: Vec<Chart>,
    hot_keys: Vec<(String, String)>,
}

/// Lengths are percentages of the width.
struct Bar {
    start: f64,
    length: f64,
    lane: usize,
    class: &'static str,
    tip: String,
}

/// Heights are percentages of the greatest in the stage's charts.
struct Chart {
    title: String,
    heights: Vec<f64>,
}

impl Page {
    /// The page for one of our own queries.
    pub fn of_query(profile: Profile) -> Self {
        let mut verdicts = Vec::new();
        for stage in &profile.stages {
            let is_remedy = |decision: &&Decision| {
                let is_routine = matches!(
                    decision.rule.as_str(),
                    "coalesce" | "broadcast_join" | "split_sort" | "top_per_key" | "spread_by_value" | "range_join"
                );
                decision.applied && (!is_routine || !stage.hot_keys.is_empty())
            };
            let (remedies, [_, median, most]) =
                (stage.decisions.iter().filter(is_remedy).collect_vec(), stage.spread(|task| task.duration_ms));
            let total: f64 = stage.tasks.iter().map(|task| task.duration_ms).sum();
            let is_bad = most >= NOTICEABLE_MS
                && most >= 2.0 * total / profile.slots as f64
                && (most >= STRAGGLER * median || !stage.hot_keys.is_empty());
            if !is_bad && remedies.is_empty() {
                continue;
            }
            let keys = hot_keys(stage).into_iter().take(3).map(|(key, rows)| format!("{key} ({rows} rows)")).join(", ");
            let declined = stage
                .decisions
                .iter()
                .filter(|decision| is_bad && decision.rule.starts_with("split_") && !decision.applied);
            let paragraphs = (!keys.is_empty()).then(|| format!("Hot keys: {keys}.")).into_iter();
            let paragraphs = paragraphs.chain(
                remedies.into_iter().chain(declined).map(|decision| format!("{}: {}.", decision.rule, decision.reason)),
            );
            let outcome = if is_bad { "has a straggler" } else { "was spread evenly" };
            let title = format!(
                "Stage {} {outcome}: its longest task took {}, the median {}",
                stage.id,
                duration(most),
                duration(median)
            );
            verdicts.push(Verdict {
                stage: Some(stage.id),
                is_bad,
                title,
                paragraphs: paragraphs.collect(),
                commands: Vec::new(),
            });
        }
        verdicts.sort_by_key(|verdict| !verdict.is_bad);
        let title = format!(
            "unskew query: {} stage(s), {}, planned for {} slots",
            profile.stages.len(),
            duration(profile.wall_ms),
            profile.slots
        );
        Self { title, verdicts, profile }
    }

    pub fn html(&self) -> Result<String, askama::Error> {
        let is_named = |stage: &Stage| self.verdicts.iter().any(|verdict| verdict.stage == Some(stage.id));
        let drawn =
            self.profile.stages.iter().k_largest_by_key(STAGES_DRAWN, |stage| (is_named(stage), span(stage).1 as u64));
        let is_held_up =
            |stage: &Stage| self.verdicts.iter().any(|verdict| verdict.is_bad && verdict.stage == Some(stage.id));
        let drawn = drawn.sorted_by_key(|stage| (!is_held_up(stage), stage.id));
        Html { page: self, stages: drawn.map(|stage| section(stage, is_held_up(stage))).collect() }.render()
    }

    fn headline(&self) -> String {
        let stages = &self.profile.stages;
        let has_tasks = stages.is_empty() || stages.iter().any(|stage| !stage.tasks.is_empty());
        match self.verdicts.iter().filter(|verdict| verdict.is_bad).count() {
            0 if !has_tasks => "No hot key".to_owned(),
            _ if !has_tasks => "Hot keys were found".to_owned(),
            0 if self.verdicts.is_empty() => "No straggler".to_owned(),
            0 => "Skew was found and removed".to_owned(),
            1 => "A straggler held one stage up".to_owned(),
            count => format!("Stragglers held {count} stages up"),
        }
    }
}

/// When the first task started, and how long it was until the last ended.
fn span(stage: &Stage) -> (f64, f64) {
    let start = stage.tasks.iter().map(|task| task.start_ms).reduce(f64::min).unwrap_or(0.0);
    (start, stage.tasks.iter().map(|task| task.start_ms + task.duration_ms - start).fold(0.001, f64::max))
}

fn hot_keys(stage: &Stage) -> Vec<(String, String)> {
    let rows = |exact, rows| format!("{}{}", if exact { "" } else { "about " }, units::count(rows));
    stage.hot_keys.iter().map(|key| (brief(&key.key.to_string(), 200), rows(key.exact, key.rows))).collect()
}

fn section(stage: &Stage, is_held_up: bool) -> Section<'_> {
    let [least, median, most] = stage.spread(|task| task.duration_ms).map(duration);
    let spilled = units::bytes(stage.tasks.iter().map(|task| task.spill_bytes).sum());
    let mut summary = format!(
        "{} task(s): least {least}, median {median}, most {most}; {spilled} spilled.",
        units::count(stage.tasks.len() as u64)
    );
    if stage.tasks.len() > TASKS_DRAWN {
        summary += " The longest tasks are drawn, with an even sample of the rest.";
    }
    let (bars, after) = (timeline(stage, is_held_up), stage.tasks.iter().map(|task| task.input_rows).collect_vec());
    let greatest = stage.partition_rows.iter().chain(&after).copied().max().unwrap_or(0);
    let chart = |(what, rows): (&str, &Vec<u64>)| {
        let sorted = rows.iter().copied().sorted_unstable_by_key(|rows| Reverse(*rows)).collect_vec();
        let title = format!(
            "Rows in each of {} {what}; the most is {}",
            units::count(rows.len() as u64),
            units::count(*sorted.first()?)
        );
        let heights =
            sorted.chunks(sorted.len().div_ceil(COLUMNS)).map(|column| 100.0 * column[0] as f64 / greatest as f64);
        (greatest > 0 && rows.len() > 1).then(|| Chart { title, heights: heights.collect() })
    };
    Section {
        stage,
        summary,
        span: duration(span(stage).1),
        height: 10 * bars.iter().map(|bar| bar.lane + 1).max().unwrap_or(0),
        bars,
        charts: [("partitions, as shuffled", &stage.partition_rows), ("tasks, as run", &after)]
            .into_iter()
            .filter_map(chart)
            .collect(),
        hot_keys: hot_keys(stage),
    }
}

fn timeline(stage: &Stage, is_held_up: bool) -> Vec<Bar> {
    let ((origin, whole), [_, median, most]) = (span(stage), stage.spread(|task| task.duration_ms));
    let longest = stage
        .tasks
        .iter()
        .enumerate()
        .k_largest_by(TASKS_DRAWN / 2, |a, b| a.1.duration_ms.total_cmp(&b.1.duration_ms));
    let sample = stage.tasks.iter().enumerate().step_by((2 * stage.tasks.len() / TASKS_DRAWN).max(1));
    let drawn = longest.chain(sample).unique_by(|(index, _)| *index).map(|(_, task)| task);
    // Each lane with the microsecond at which it is free again.
    let mut lanes: BinaryHeap<Reverse<(u64, usize)>> = BinaryHeap::new();
    let bar = |task: &Task| {
        let is_free = lanes.peek().is_some_and(|Reverse((free, _))| *free <= (task.start_ms * 1000.0) as u64);
        let lane = (is_free || lanes.len() == LANES)
            .then(|| lanes.pop())
            .flatten()
            .map_or(lanes.len(), |Reverse((_, lane))| lane);
        lanes.push(Reverse((((task.start_ms + task.duration_ms) * 1000.0) as u64, lane)));
        let stands_out = is_held_up && task.duration_ms >= (STRAGGLER * median).max(most / 2.0).min(most);
        let state = if task.unfinished { ", unfinished" } else { "" };
        Bar {
            start: 100.0 * (task.start_ms - origin) / whole,
            length: (100.0 * task.duration_ms / whole).max(0.1),
            lane,
            class: if task.unfinished {
                "unfinished"
            } else if stands_out {
                "straggler"
            } else {
                "task"
            },
            tip: format!("{}, {} rows{state}", duration(task.duration_ms), units::count(task.input_rows)),
        }
    };
    drawn.sorted_by(|a, b| a.start_ms.total_cmp(&b.start_ms)).map(bar).collect()
}
