//! The list of queries, and one query's page around the report's drawing.

use std::sync::Arc;

use askama::Template;
use chrono::{DateTime, Utc};
use itertools::Itertools;
use unskew_activity::{Description, Ending, Entry};
use unskew_core::progress::{Progress, StageProgress};
use unskew_core::units;
use unskew_diagnose::report::{Page, STYLE};
use unskew_diagnose::text::{brief, duration};

use crate::site::Executor;

const LISTED_LETTERS: usize = 160;

#[derive(Template)]
#[template(path = "list.html")]
struct List {
    groups: [(&'static str, Vec<Summary>); 2],
    executors: Option<Result<Vec<Executor>, String>>,
}

#[derive(Template)]
#[template(path = "query.html")]
struct Query {
    query: Summary,
    runs: Vec<Run>,
}

struct Summary {
    id: u64,
    state: &'static str,
    is_running: bool,
    description: Description,
    error: Option<String>,
    started: String,
    duration: String,
    stages: Vec<RunningStage>,
    /// Such as `scan, join`, which tells apart the actions of DataFrames.
    steps: String,
}

struct RunningStage {
    name: String,
    progress: StageProgress,
}

struct Run {
    headline: Option<String>,
    /// HTML, which the report's template has escaped.
    drawing: String,
    executors: Vec<Share>,
}

/// What one executor did for a run.
struct Share {
    executor: String,
    tasks: usize,
    time: String,
    rows: String,
}

pub fn list(entries: &[Arc<Entry>], executors: Option<Result<Vec<Executor>, String>>) -> askama::Result<String> {
    let summarise = |entry: &Arc<Entry>| {
        let runs = if entry.ending().is_none() { entry.runs() } else { Vec::new() };
        Summary::of(entry, &runs)
    };
    let (running, ended) = entries.iter().map(summarise).partition(|query| query.is_running);
    List { groups: [("Running", running), ("Ended", ended)], executors }.render()
}

pub fn query(entry: &Entry) -> askama::Result<String> {
    // Read in this order, a page that calls the query ended has its last tasks.
    let has_ended = entry.ending().is_some();
    let runs = entry.runs();
    let mut query = Summary::of(entry, &runs);
    query.is_running = !has_ended;
    let is_complete = has_ended && query.state == "succeeded";
    let runs = runs.into_iter().enumerate().map(|(number, run)| Run::of(run, number, is_complete)).try_collect()?;
    Query { query, runs }.render()
}

impl Summary {
    fn of(entry: &Entry, runs: &[Progress]) -> Self {
        let ending = entry.ending();
        Self {
            id: entry.id,
            state: ending.map_or("running", |ending| ending.outcome.name()),
            is_running: ending.is_none(),
            description: entry.description().cloned().unwrap_or_default(),
            error: ending.and_then(|ending| ending.error.clone()),
            started: DateTime::<Utc>::from(entry.started_at).format("%Y-%m-%d %H:%M:%S UTC").to_string(),
            duration: duration(entry.duration().as_secs_f64() * 1000.0),
            steps: ending.map(steps).unwrap_or_default(),
            stages: runs.iter().filter(|_| ending.is_none()).flat_map(running_stages).collect(),
        }
    }

    fn title(&self) -> String {
        one_line(&self.description.text)
    }
}

fn steps(ending: &Ending) -> String {
    ending.stages().flat_map(|stage| stage.name.split(", ")).filter(|step| !step.is_empty()).unique().join(", ")
}

fn one_line(text: &str) -> String {
    brief(&text.split_whitespace().take(LISTED_LETTERS).join(" "), LISTED_LETTERS)
}

fn running_stages(run: &Progress) -> impl Iterator<Item = RunningStage> {
    run.running.iter().filter_map(|progress| {
        let stage = run.profile.stages.get(progress.stage as usize)?;
        Some(RunningStage { name: stage.name.clone(), progress: *progress })
    })
}

impl Run {
    fn of(run: Progress, number: usize, is_complete: bool) -> askama::Result<Self> {
        let executors = shares(&run);
        let mut page = Page::of_progress(run);
        // The page has the query's text already.
        page.profile.sql = None;
        let prefix = if number == 0 { String::new() } else { format!("plan-{number}-") };
        Ok(Self { headline: is_complete.then(|| page.headline()), drawing: page.drawing(&prefix)?, executors })
    }
}

fn shares(run: &Progress) -> Vec<Share> {
    let tasks = run.profile.stages.iter().flat_map(|stage| &stage.tasks);
    let by_executor = tasks.filter_map(|task| Some((task.executor.as_ref()?, task))).into_group_map();
    let shares = by_executor.into_iter().sorted_by_key(|(executor, _)| *executor).map(|(executor, tasks)| Share {
        executor: executor.clone(),
        tasks: tasks.len(),
        time: duration(tasks.iter().map(|task| task.duration_ms).sum()),
        rows: units::count(tasks.iter().map(|task| task.input_rows).sum()),
    });
    shares.collect()
}
