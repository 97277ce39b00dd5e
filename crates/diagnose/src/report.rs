//! One self-contained HTML page about a run, ours or Spark's. The template escapes all text.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use askama::Template;
use itertools::Itertools;
use unskew_core::profile::{Decision, Profile, Stage, Task};
use unskew_core::progress::{Progress, StageProgress};
use unskew_core::units::{self, counted};

use crate::text::{self, brief, duration};
use crate::times::Times;

/// The page's size must not follow the number of tasks, so only this much is drawn one by one.
const STAGES_DRAWN: usize = 60;
const TASKS_DRAWN: usize = 300;
const LANES: usize = 24;
/// A chart has a column for each of the heaviest partitions, and as many again for all the others.
const HEAVIEST_COLUMNS: usize = 60;
/// A stage that took less than this share of the longest, and has no verdict, is folded away.
const MINOR_SHARE: f64 = 0.05;
/// A verdict names this many keys, and the stage's table has all.
const KEYS_NAMED: usize = 3;
const NOTICEABLE_MS: f64 = 100.0;

pub const STYLE: &str = include_str!("../templates/report.css");

pub struct Page {
    pub title: String,
    pub verdicts: Vec<Verdict>,
    /// What is worth knowing, though no verdict.
    pub remarks: Vec<String>,
    /// With an earlier run.
    pub comparison: Option<Table>,
    pub profile: Profile,
    pub(crate) running: Vec<StageProgress>,
}

pub struct Table {
    pub caption: String,
    pub header: &'static [&'static str],
    pub rows: Vec<Vec<String>>,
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
    drawing: String,
}

#[derive(Template)]
#[template(path = "drawing.html")]
struct Drawing<'a> {
    page: &'a Page,
    prefix: &'a str,
    stages: Vec<Section<'a>>,
}

/// The order in which stages are drawn.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    Running,
    HeldUp,
    /// In a verdict.
    Named,
    Ordinary,
    Minor,
}

struct Section<'a> {
    stage: &'a Stage,
    title: String,
    is_minor: bool,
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

impl Table {
    /// For a terminal.
    pub fn text(&self) -> String {
        let table =
            if self.rows.is_empty() { String::new() } else { text::table(self.header, 0..0, self.rows.clone()) };
        format!("{}\n{table}", self.caption)
    }
}

impl Verdict {
    /// On a stage of one of our own queries, if it had a straggler or needed a remedy.
    fn of_stage(stage: &Stage, slots: usize) -> Option<Self> {
        let times = Times::of(stage);
        let even_share_ms = stage.tasks.iter().map(|task| task.duration_ms).sum::<f64>() / slots as f64;
        // However a task stands out, it holds nothing up if the other slots stay busy as long.
        let is_bad = times.longest_ms >= NOTICEABLE_MS
            && ((times.stands_out(times.longest_ms) && times.longest_ms > even_share_ms)
                || (!stage.hot_keys.is_empty() && times.longest_ms >= 2.0 * even_share_ms));
        let is_remedy = |decision: &&Decision| {
            let is_routine = matches!(
                decision.rule.as_str(),
                "coalesce"
                    | "broadcast_join"
                    | "split_generator"
                    | "split_scan"
                    | "split_sort"
                    | "top_per_key"
                    | "spread_by_value"
                    | "range_join"
            );
            decision.applied && (!is_routine || !stage.hot_keys.is_empty())
        };
        // A stage may have hundreds of cuts, which its table lists.
        let is_another_cut = |a: &&Decision, b: &&Decision| a.rule == "time_slice" && b.rule == a.rule;
        let mut decisions = stage.decisions.iter().filter(is_remedy).dedup_by(is_another_cut).collect_vec();
        if is_bad {
            decisions.extend(stage.decisions.iter().filter(|each| each.rule.starts_with("split_") && !each.applied));
        } else if decisions.is_empty() {
            return None;
        }
        let reasons = decisions.iter().map(|decision| sentence(&decision.reason));
        let outcome = match (is_bad, times.stands_out(times.longest_ms)) {
            (true, _) => "has a straggler",
            (false, true) => "waited for no task",
            (false, false) => "was spread evenly",
        };
        let title = format!(
            "Stage {} {outcome}: its longest task took {}, the typical one {}",
            stage.id,
            duration(times.longest_ms),
            duration(times.typical_ms)
        );
        let paragraphs = first_hot_keys(stage).into_iter().chain(reasons).collect();
        Some(Self { stage: Some(stage.id), is_bad, title, paragraphs, commands: Vec::new() })
    }
}

impl Page {
    pub fn new(title: String) -> Self {
        Self {
            title,
            verdicts: Vec::new(),
            remarks: Vec::new(),
            comparison: None,
            profile: Profile::default(),
            running: Vec::new(),
        }
    }

    /// The page for one of our own queries.
    pub fn of_query(profile: Profile) -> Self {
        Self::of_progress(Progress { profile, running: Vec::new() })
    }

    /// A stage gets its verdict when it has ended.
    pub fn of_progress(Progress { profile, running }: Progress) -> Self {
        let has_ended = |stage: &&Stage| !stage.tasks.is_empty() && running.iter().all(|it| it.stage != stage.id);
        let longest_first =
            profile.stages.iter().filter(has_ended).sorted_by_key(|stage| Reverse(span(stage).1 as u64));
        let verdicts = longest_first.filter_map(|stage| Verdict::of_stage(stage, profile.slots));
        let verdicts = verdicts.sorted_by_key(|verdict| !verdict.is_bad).collect();
        let title = format!(
            "unskew query: {}, {}, planned for {}",
            counted(profile.stages.len(), "stage"),
            duration(profile.wall_ms),
            counted(profile.slots, "slot")
        );
        Self { verdicts, profile, running, ..Self::new(title) }
    }

    pub fn html(&self) -> Result<String, askama::Error> {
        Html { page: self, drawing: self.drawing("")? }.render()
    }

    /// The verdicts, the stages and the plan, for a page that has the [`STYLE`]. `prefix` starts its elements' ids.
    pub fn drawing(&self, prefix: &str) -> Result<String, askama::Error> {
        let longest_ms = self.profile.stages.iter().map(|stage| span(stage).1).fold(0.0, f64::max);
        let ranked = self.profile.stages.iter().map(|stage| (self.rank(stage, longest_ms), stage));
        let drawn = ranked.k_smallest_by_key(STAGES_DRAWN, |(rank, stage)| (*rank, Reverse(span(stage).1 as u64)));
        let verdict_on = |stage: &Stage| self.verdicts.iter().position(|verdict| verdict.stage == Some(stage.id));
        let drawn = drawn.sorted_by_key(|(rank, stage)| (*rank, verdict_on(stage), stage.id));
        Drawing { page: self, prefix, stages: drawn.map(|(rank, stage)| section(stage, rank)).collect() }.render()
    }

    fn rank(&self, stage: &Stage, longest_ms: f64) -> Rank {
        let verdicts = self.verdicts.iter().filter(|verdict| verdict.stage == Some(stage.id)).collect_vec();
        if self.running.iter().any(|running| running.stage == stage.id) {
            Rank::Running
        } else if verdicts.iter().any(|verdict| verdict.is_bad) {
            Rank::HeldUp
        } else if !verdicts.is_empty() {
            Rank::Named
        } else if stage.hot_keys.is_empty() && span(stage).1 < MINOR_SHARE * longest_ms {
            Rank::Minor
        } else {
            Rank::Ordinary
        }
    }

    pub fn headline(&self) -> String {
        let stages = &self.profile.stages;
        let has_tasks = stages.is_empty() || stages.iter().any(|stage| !stage.tasks.is_empty());
        match self.verdicts.iter().filter(|verdict| verdict.is_bad).unique_by(|verdict| verdict.stage).count() {
            0 if !has_tasks => "No hot key".to_owned(),
            _ if !has_tasks => "Hot keys were found".to_owned(),
            0 if self.verdicts.is_empty() => "No straggler".to_owned(),
            0 => "Skew was found and removed".to_owned(),
            1 => "A straggler held one stage up".to_owned(),
            count => format!("Stragglers held {count} stages up"),
        }
    }
}

impl Section<'_> {
    fn legend(&self) -> String {
        let colours = [("straggler", " Red: a straggler."), ("unfinished", " Amber: failed or still running.")];
        let used = colours.iter().filter(|(class, _)| self.bars.iter().any(|bar| bar.class == *class));
        format!("Tasks over time.{}", used.map(|(_, meaning)| meaning).join(""))
    }
}

/// A decision's reason with a capital and a full stop.
fn sentence(reason: &str) -> String {
    let mut letters = reason.chars();
    format!("{}{}.", letters.next().unwrap_or_default().to_uppercase(), letters.as_str())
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

fn first_hot_keys(stage: &Stage) -> Option<String> {
    let keys = hot_keys(stage);
    let named = keys.iter().take(KEYS_NAMED).map(|(key, rows)| format!("{key} ({rows} rows)")).join(", ");
    match keys.len() {
        0 => None,
        count if count > KEYS_NAMED => Some(format!("Hot keys: {named}, and {} more.", count - KEYS_NAMED)),
        _ => Some(format!("Hot keys: {named}.")),
    }
}

fn section(stage: &Stage, rank: Rank) -> Section<'_> {
    let [least, median, most] = stage.spread(|task| task.duration_ms).map(duration);
    let spilled = units::bytes(stage.tasks.iter().map(|task| task.spill_bytes).sum());
    let tasks = counted(stage.tasks.len(), "task");
    let so_far = if rank == Rank::Running { " so far" } else { "" };
    let mut summary = match stage.tasks.len() {
        0 => format!("No task has finished{so_far}."),
        _ => format!("{tasks}{so_far}: least {least}, median {median}, most {most}; {spilled} spilled."),
    };
    if stage.tasks.len() > TASKS_DRAWN {
        summary += " The longest tasks are drawn, with an even sample of the rest.";
    }
    let bars = timeline(stage, rank == Rank::HeldUp);
    let task_rows = stage.tasks.iter().map(|task| task.input_rows).collect_vec();
    let greatest = stage.partition_rows.iter().chain(&task_rows).copied().max().unwrap_or(0);
    let charts = [
        chart("partitions, as shuffled", &stage.partition_rows, greatest),
        chart("tasks, as run", &task_rows, greatest),
    ];
    let colon = if stage.name.is_empty() { "" } else { ": " };
    Section {
        stage,
        title: format!("Stage {}{colon}{}", stage.id, stage.name),
        is_minor: rank == Rank::Minor,
        summary,
        span: duration(span(stage).1),
        height: 10 * bars.iter().map(|bar| bar.lane + 1).max().unwrap_or(0),
        bars,
        charts: charts.into_iter().flatten().collect(),
        hot_keys: hot_keys(stage),
    }
}

/// The heaviest come first, and never share a column: two hot partitions must look like two.
fn chart(what: &str, rows: &[u64], greatest: u64) -> Option<Chart> {
    if greatest == 0 || rows.len() < 2 {
        return None;
    }
    let sorted = rows.iter().copied().sorted_unstable_by_key(|rows| Reverse(*rows)).collect_vec();
    let (heaviest, others) = sorted.split_at(sorted.len().min(HEAVIEST_COLUMNS));
    let per_column = others.len().div_ceil(HEAVIEST_COLUMNS).max(1);
    let mut title =
        format!("Rows in each of {} {what}; the most is {}.", units::count(rows.len() as u64), units::count(sorted[0]));
    if per_column > 1 {
        title += &format!(" After the first {HEAVIEST_COLUMNS}, a bar stands for {per_column}.");
    }
    let columns = heaviest.iter().chain(others.iter().step_by(per_column));
    Some(Chart { title, heights: columns.map(|rows| 100.0 * *rows as f64 / greatest as f64).collect() })
}

fn timeline(stage: &Stage, is_held_up: bool) -> Vec<Bar> {
    let (origin, whole) = span(stage);
    let times = Times::of(stage);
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
        let stands_out = is_held_up && (times.stands_out(task.duration_ms) || task.duration_ms == times.longest_ms);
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
