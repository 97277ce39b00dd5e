//! Folds events into an application. A query's plans are kept only until it ends, so memory follows the task count.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use itertools::Itertools;
use serde::de::Error;
use serde_json::from_slice;
use unskew_core::rules::Size;
use unskew_core::settings::Settings;

use super::application::{Application, Stage, State, Task};
use super::events::{self, Properties, measure};
use super::execution::Execution;
use super::operators::{self, Operators};
use super::plan::Tops;

/// The accumulators of this many tasks are enough to tell a stage's operators.
const TASKS_HEARD: usize = 64;
const MEMORY_SIGNS: [&str; 5] = ["outofmemory", "memory limit", "oomkilled", "code 137", "code 52"];

#[derive(Default)]
pub struct Listener {
    application: Application,
    has_heard: bool,
    ended: Option<u64>,
    settings: Settings,
    default_parallelism: Option<u32>,
    cores: HashMap<String, u32>,
    hosts: HashSet<Arc<str>>,
    /// Where each attempt of a stage is in the application.
    stages: HashMap<(u32, u32), usize>,
    /// Where each running task is in its stage.
    running: HashMap<u64, usize>,
    jobs: BTreeMap<u64, Job>,
    executions: HashMap<u64, Execution>,
    /// For the stages of queries that have not ended.
    clues: HashMap<usize, Clues>,
    counters: HashSet<u64>,
}

struct Job {
    execution: Option<u64>,
    settings: Arc<Settings>,
    stages: Vec<u32>,
    /// Spark flushes the log when a job starts, but not when its stage does.
    last_stage: Option<events::StageInfo<'static>>,
}

struct Clues {
    execution: u64,
    plan_version: usize,
    accumulators: HashSet<u64>,
    scopes: Vec<String>,
}

impl Listener {
    pub fn warn(&mut self, warning: String) {
        self.application.warnings.push(warning);
    }

    pub fn hear(&mut self, line: &[u8]) -> serde_json::Result<()> {
        if line.is_empty() {
            return Ok(());
        }
        let name = event_name(line).ok_or_else(|| serde_json::Error::custom("it has no \"Event\" field"))?;
        match name.rsplit_once("Listener").map_or(name, |(_, kind)| kind) {
            "TaskStart" => self.task(from_slice(line)?, false),
            "TaskEnd" => self.task(from_slice(line)?, true),
            "StageSubmitted" | "StageCompleted" => self.stage(&from_slice::<events::StageEvent>(line)?.stage),
            "JobStart" => self.job(from_slice(line)?),
            "JobEnd" => drop(self.jobs.remove(&from_slice::<events::Job>(line)?.id)),
            "SQLExecutionStart" | "SQLAdaptiveExecutionUpdate" | "DriverAccumUpdates" => self.sql(from_slice(line)?)?,
            "SQLExecutionEnd" => self.end_query(from_slice::<events::Sql>(line)?.id),
            kind @ ("LogStart" | "Metadata" | "ApplicationStart" | "ApplicationEnd" | "EnvironmentUpdate"
            | "ExecutorAdded" | "ExecutorRemoved") => self.notice(kind, from_slice(line)?),
            _ => {}
        }
        self.has_heard = true;
        Ok(())
    }

    pub fn finish(mut self) -> Option<Application> {
        let is_unseen = |job: &&mut Job| !job.stages.iter().any(|id| self.stages.contains_key(&(*id, 0)));
        let unseen = self.jobs.values_mut().filter(is_unseen).filter_map(|job| job.last_stage.take()).collect_vec();
        unseen.iter().for_each(|stage| self.stage(stage));
        for id in self.executions.keys().copied().collect_vec() {
            self.end_query(id);
        }
        let mut application = self.application;
        application.latest = self.ended.unwrap_or(application.latest);
        application.stages.iter_mut().for_each(|stage| close(stage, application.latest));
        application.stages.sort_by_key(|stage| (stage.id, stage.attempt));
        self.has_heard.then_some(application)
    }

    fn tick(&mut self, time: i64) -> u64 {
        let time = measure(time);
        let application = &mut self.application;
        application.latest = application.latest.max(time);
        application.started = if application.started == 0 { time } else { application.started };
        time
    }

    fn notice(&mut self, kind: &str, notice: events::Notice) {
        let time = self.tick(notice.time.unwrap_or(0));
        let application = &mut self.application;
        match kind {
            "ApplicationStart" => {
                (application.name, application.id) = (notice.name.unwrap_or_default(), notice.id.unwrap_or_default());
                application.started = time;
            }
            "ApplicationEnd" => {
                application.has_ended = true;
                self.ended = Some(time).filter(|time| *time > application.started);
            }
            "EnvironmentUpdate" => {
                overlay(&mut self.settings, &notice.properties);
                application.usage.note_settings(&notice.properties);
                let parallelism = notice.properties.get("spark.default.parallelism");
                self.default_parallelism = parallelism.and_then(|number| number.as_ref()?.trim().parse().ok());
            }
            "ExecutorAdded" => drop(self.cores.insert(notice.executor, notice.resources.cores.min(1 << 12))),
            "ExecutorRemoved" => drop(self.cores.remove(&notice.executor)),
            _ => application.version = notice.version.unwrap_or_default(),
        }
    }

    fn job(&mut self, job: events::Job) {
        self.tick(job.time);
        let properties = job.properties.unwrap_or_default();
        let execution = properties.get("spark.sql.execution.id").and_then(|id| id.as_ref()?.parse().ok());
        let mut settings = Settings::default();
        if self.application.release() < (3, 2) {
            let _ = settings.set("spark.sql.adaptive.enabled", "false");
        }
        overlay(&mut settings, &self.settings.changed().into_iter().map(|(key, value)| (key, Some(value))).collect());
        execution.and_then(|id| self.executions.get(&id)).inspect(|query| overlay(&mut settings, &query.settings));
        overlay(&mut settings, &properties);
        let stages = job.stages.iter().map(|stage| stage.id).collect();
        let last_stage = job.stages.into_iter().max_by_key(|stage| stage.id).map(|stage| {
            let events::StageInfo { id, name, tasks, parents, rdds, .. } = stage;
            events::StageInfo { id, name, tasks, parents, rdds, submitted: Some(job.time), ..Default::default() }
        });
        self.jobs.insert(job.id, Job { execution, settings: Arc::new(settings), stages, last_stage });
    }

    fn stage(&mut self, info: &events::StageInfo) {
        let position = self.stages.get(&(info.id, info.attempt)).copied().unwrap_or_else(|| self.add_stage(info));
        let (submitted, completed) =
            (info.submitted.map(|time| self.tick(time)), info.completed.map(|time| self.tick(time)));
        let stage = &mut self.application.stages[position];
        (stage.submitted, stage.completed) = (submitted.unwrap_or(stage.submitted), completed);
        stage.cores = stage.cores.max(self.cores.values().sum());
        stage.failure = info.failure.as_ref().and_then(|reason| Some(reason.lines().next()?.to_owned()));
        let Some(clues) = self.clues.get_mut(&position) else { return };
        clues.accumulators.extend(info.accumulators.iter().map(|accumulator| accumulator.id));
        if let Some(execution) = self.executions.get_mut(&clues.execution) {
            // The tasks that split a file of one row group all run, and only one finds rows.
            let idle =
                stage.tasks.iter().filter(|task| task.state == State::Succeeded && task.shuffle_write.bytes == 0);
            let mappers = info.tasks.saturating_sub(idle.count() as u32);
            let total = |each: &events::Accumulator| Some((each.id, (events::number(each.value)?, mappers)));
            execution.totals.of_stages.extend(info.accumulators.iter().filter_map(total));
        }
    }

    fn add_stage(&mut self, info: &events::StageInfo) -> usize {
        let position = self.application.stages.len();
        let job = self.jobs.values().find(|job| job.stages.contains(&info.id));
        if let Some(id) = job.and_then(|job| job.execution)
            && let Some(execution) = self.executions.get_mut(&id)
        {
            let name = |rdd: &events::Rdd| Some(serde_json::from_str::<events::Scope>(rdd.scope.as_ref()?).ok()?.name);
            let scopes = info.rdds.iter().filter_map(name).collect();
            let plan_version = execution.plans.len().saturating_sub(1);
            self.clues.insert(position, Clues { execution: id, plan_version, accumulators: HashSet::new(), scopes });
            execution.stages.push(position);
        }
        let written = |parent: &u32| {
            let tasks = self.application.stages[*self.stages.get(&(*parent, 0))?].tasks.iter();
            Some(tasks.filter(|task| task.state == State::Succeeded).map(|task| task.shuffle_write).sum::<Size>())
        };
        let stage = Stage {
            id: info.id,
            attempt: info.attempt,
            name: info.name.clone(),
            task_count: info.tasks,
            parallelism: self.default_parallelism.unwrap_or_else(|| self.cores.values().sum()),
            submitted: self.application.latest,
            parent_output: info.parents.iter().map(written).sum(),
            settings: job.map(|job| Arc::clone(&job.settings)).unwrap_or_default(),
            ..Stage::default()
        };
        self.application.stages.push(stage);
        self.stages.insert((info.id, info.attempt), position);
        position
    }

    fn task(&mut self, event: events::TaskEvent, has_ended: bool) {
        let found = u32::try_from(event.stage).ok().and_then(|id| self.stages.get(&(id, event.attempt)));
        // `Resubmitted` is a second end for a task whose output was lost.
        let Some(&position) = found.filter(|_| event.end.reason != "Resubmitted") else { return };
        let info = event.info;
        let metrics = event.metrics.unwrap_or_default();
        let host = self.hosts.get(&*info.host).cloned().unwrap_or_else(|| info.host.into());
        self.hosts.insert(Arc::clone(&host));
        let size = |rows, bytes| Size { rows: measure(rows), bytes: measure(bytes) };
        let read = metrics.shuffle_read;
        let kept = info.accumulators.iter().filter(|each| self.counters.contains(&each.id));
        let task = Task {
            index: info.index,
            state: if has_ended { state(&event.end) } else { State::Running },
            host,
            counters: kept.filter_map(|each| Some((each.id, events::number(each.update)?))).collect(),
            launched: self.tick(info.launched),
            ended: self.tick(info.finished),
            run_ms: measure(metrics.run_ms),
            gc_ms: measure(metrics.gc_ms),
            fetch_wait_ms: measure(read.wait_ms),
            memory_spill: measure(metrics.memory_spill),
            disk_spill: measure(metrics.disk_spill),
            shuffle_read: size(read.rows, read.local_bytes.saturating_add(read.remote_bytes)),
            shuffle_write: size(metrics.shuffle_write.rows, metrics.shuffle_write.bytes),
            input: size(metrics.input.rows, metrics.input.bytes),
            output: size(metrics.output.rows, metrics.output.bytes),
        };
        let tasks = &mut self.application.stages[position].tasks;
        let place = self.running.remove(&info.id).filter(|place| *place < tasks.len()).unwrap_or(tasks.len());
        if let Some(clues) = self.clues.get_mut(&position).filter(|_| place < TASKS_HEARD) {
            clues.accumulators.extend(info.accumulators.iter().map(|accumulator| accumulator.id));
        }
        if !has_ended {
            self.running.insert(info.id, place);
        }
        match tasks.get_mut(place) {
            Some(started) => *started = task,
            None => tasks.push(task),
        }
    }

    fn sql(&mut self, event: events::Sql) -> serde_json::Result<()> {
        let root = event.root.and_then(|id| self.executions.get(&u64::try_from(id).ok()?));
        let started = Execution::within(root);
        let execution = self.executions.entry(event.id).or_insert(started);
        let known_plans = execution.plans.len();
        execution.hear(event)?;
        for plan in &execution.plans[known_plans..] {
            self.counters.extend(plan.all().into_iter().flat_map(operators::counters));
        }
        Ok(())
    }

    fn end_query(&mut self, id: u64) {
        let Some(mut execution) = self.executions.remove(&id) else { return };
        self.application.usage.note_settings(&execution.settings);
        self.application.usage.queries.extend(execution.usage(id));
        if execution.stages.is_empty() {
            return;
        }
        let Some(query) = execution.end(id).map(Arc::new) else { return };
        let tops = Tops::new(&execution.plans);
        for position in &execution.stages {
            let Some(clues) = self.clues.remove(position) else { continue };
            let stage = &mut self.application.stages[*position];
            if let Some(top) = tops.find(&clues.accumulators, &clues.scopes, clues.plan_version) {
                stage.operators = Operators::of(top, &execution.totals, &execution.aliases);
            }
            stage.query = Some(Arc::clone(&query));
        }
    }
}

/// Ends the tasks that were still running. Nothing lasts past `now`, whatever an event was stamped with.
fn close(stage: &mut Stage, now: u64) {
    stage.completed = stage.completed.map(|completed| completed.min(now));
    for task in &mut stage.tasks {
        if task.state == State::Running {
            task.ended = stage.completed.unwrap_or(now);
            task.state = if stage.completed.is_some() { State::Killed } else { State::Running };
        }
        task.ended = task.ended.min(now);
    }
}

/// Found without parsing the line, because most kinds of event are passed over.
fn event_name(line: &[u8]) -> Option<&str> {
    let after = &line[memchr::memmem::find(line.strip_suffix(b"}")?, b"\"Event\"")? + 7..];
    std::str::from_utf8(after.split(|byte| *byte == b'"').nth(1)?).ok()
}

/// Takes the SQL settings only. A vendor's value that Spark would refuse, such as `auto`, leaves the default.
fn overlay(settings: &mut Settings, properties: &Properties) {
    for (key, value) in properties.iter().filter(|(key, _)| Settings::knows(key)) {
        let _ = settings.set(key, value.as_deref().unwrap_or_default());
    }
}

fn state(end: &events::EndReason) -> State {
    let mut accounts = [&end.class, &end.description, &end.loss].into_iter().flatten().map(|text| text.to_lowercase());
    match end.reason.as_str() {
        "Success" => State::Succeeded,
        "TaskKilled" | "TaskCommitDenied" => State::Killed,
        _ if accounts.any(|text| MEMORY_SIGNS.iter().any(|sign| text.contains(sign))) => State::OutOfMemory,
        _ => State::Failed,
    }
}
