//! What is noted while a query runs: events for a progress display, and the profile.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use parking_lot::Mutex;
use unskew_core::profile::{self, Decision, Profile};
use unskew_core::progress::{Progress, StageProgress};
use unskew_core::units::counted;

use crate::explain::Outline;

/// Something that happened in a session.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Event {
    Warning(String),
    StageStarted { stage: u32, name: String, tasks: usize },
    TasksFinished { stage: u32, tasks: usize },
    StageFinished { stage: u32 },
}

pub type Listener = Arc<dyn Fn(Event) + Send + Sync>;

pub struct Record {
    profile: Mutex<Profile>,
    listener: Listener,
    started_ms: Mutex<f64>,
    /// How many tasks ran again, by stage and cause.
    reruns: Mutex<HashMap<(u32, String), usize>>,
    /// The stages that run, or were stopped before their end.
    unfinished: Mutex<BTreeMap<u32, Unfinished>>,
}

/// What the profile lacks until a stage has ended.
struct Unfinished {
    progress: StageProgress,
    is_running: bool,
    outline: Outline,
    /// In the order in which they finished.
    tasks: Vec<profile::Task>,
}

/// Milliseconds since 1970, which is the one clock that a driver and its executors share.
pub fn clock_ms() -> f64 {
    UNIX_EPOCH.elapsed().map_or(0.0, |time| time.as_secs_f64() * 1000.0)
}

impl Record {
    pub fn new(settings: BTreeMap<String, String>, listener: Listener) -> Self {
        let mut profile = Profile::default();
        (profile.version, profile.settings) = (profile::VERSION, settings);
        Self {
            profile: Mutex::new(profile),
            listener,
            started_ms: Mutex::new(clock_ms()),
            reruns: Mutex::default(),
            unfinished: Mutex::default(),
        }
    }

    pub fn profile(&self) -> Profile {
        self.profile.lock().clone()
    }

    pub fn progress(&self) -> Progress {
        let mut profile = self.profile();
        let mut running = Vec::new();
        let mut plan = String::new();
        for (id, unfinished) in self.unfinished.lock().iter() {
            // A stage may have started since the profile was copied.
            let Some(stage) = profile.stages.get_mut(*id as usize) else { continue };
            stage.tasks.clone_from(&unfinished.tasks);
            plan += &unfinished.outline.tree();
            if unfinished.is_running {
                running.push(unfinished.progress);
            }
        }
        if profile.plan.is_empty() && !plan.is_empty() {
            profile.plan = format!("AdaptivePlan isFinalPlan=false\n{plan}");
        }
        Progress { profile, running }
    }

    pub fn update(&self, change: impl FnOnce(&mut Profile)) {
        let mut profile = self.profile.lock();
        change(&mut profile);
        profile.wall_ms = clock_ms() - *self.started_ms.lock();
    }

    fn since_start(&self, mut task: profile::Task) -> profile::Task {
        task.start_ms = (task.start_ms - *self.started_ms.lock()).max(0.0);
        task
    }

    /// Forgets an earlier run of the query.
    pub fn restart(&self, slots: usize) {
        *self.started_ms.lock() = clock_ms();
        self.reruns.lock().clear();
        self.unfinished.lock().clear();
        self.update(|profile| (profile.slots, profile.stages, profile.plan) = (slots, Vec::new(), String::new()));
    }

    /// Counts a task that ran again. A stage gets one decision for each cause.
    pub fn note_rerun(&self, stage: u32, cause: &str) {
        let mut reruns = self.reruns.lock();
        let count = reruns.entry((stage, cause.to_owned())).or_default();
        let decision =
            |count| Decision::new("run_again", true, format!("{} ran again: {cause}", counted(count, "task")));
        if let Some(stage) = self.profile.lock().stages.get_mut(stage as usize) {
            let outdated = decision(*count);
            *count += 1;
            stage.decisions.retain(|known| *known != outdated);
            stage.decisions.push(decision(*count));
        }
    }

    /// Numbers a stage. It counts as running until the result is dropped.
    pub fn start_stage(self: &Arc<Self>, mut stage: profile::Stage, tasks: usize, outline: Outline) -> RunningStage {
        let mut id = 0;
        let name = stage.name.clone();
        self.update(|profile| {
            id = profile.stages.len() as u32;
            stage.id = id;
            profile.stages.push(stage);
        });
        let progress = StageProgress { stage: id, finished_tasks: 0, planned_tasks: tasks };
        self.unfinished.lock().insert(id, Unfinished { progress, is_running: true, outline, tasks: Vec::new() });
        (self.listener)(Event::StageStarted { stage: id, name, tasks });
        RunningStage { id, record: Arc::clone(self) }
    }
}

pub struct RunningStage {
    pub id: u32,
    record: Arc<Record>,
}

impl RunningStage {
    /// Shows a task on the live page at once. The profile gets it later, in the order of the rows.
    pub fn note_finished(&self, task: &profile::Task) {
        let task = self.record.since_start(task.clone());
        self.change(|stage| stage.tasks.push(task));
    }

    fn change(&self, change: impl FnOnce(&mut Unfinished)) {
        if let Some(stage) = self.record.unfinished.lock().get_mut(&self.id) {
            change(stage);
        }
    }

    pub fn advance(&self, tasks: usize) {
        self.change(|stage| stage.progress.finished_tasks += tasks);
        (self.record.listener)(Event::TasksFinished { stage: self.id, tasks });
    }

    pub fn decide(&self, decision: profile::Decision) {
        self.record.update(|profile| profile.stages[self.id as usize].decisions.push(decision));
    }

    pub fn add(&self, tasks: impl Iterator<Item = profile::Task>) {
        let tasks = tasks.map(|task| self.record.since_start(task));
        self.record.update(|profile| profile.stages[self.id as usize].tasks.extend(tasks));
    }
}

impl Drop for RunningStage {
    fn drop(&mut self) {
        self.change(|stage| stage.is_running = false);
        let recorded = self.record.profile.lock().stages.get(self.id as usize).map_or(0, |stage| stage.tasks.len());
        let is_complete = |stage: &Unfinished| recorded > 0 && recorded == stage.tasks.len();
        self.record.unfinished.lock().retain(|id, stage| *id != self.id || !is_complete(stage));
        (self.record.listener)(Event::StageFinished { stage: self.id });
        let count = |stage: &profile::Stage| stage.tasks.iter().map(|task| task.malformed_rows).sum();
        let malformed: u64 = self.record.profile.lock().stages.get(self.id as usize).map_or(0, count);
        if malformed > 0 {
            let warning =
                format!("{malformed} malformed row(s) did not fit the schema, and were given NULLs or dropped");
            (self.record.listener)(Event::Warning(warning));
        }
    }
}
