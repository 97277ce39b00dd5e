//! A stage while it runs. Its tasks are handed out in waves, so that later ones get slices from what earlier ones took.
//!
//! The order of tasks is the order of rows. So if task 3 stops, the tasks 3.0 and 3.1 of its remainder go before task 4.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::common::{DataFusionError, Result, internal_datafusion_err};
use futures::StreamExt;
use itertools::Itertools;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::task::JoinSet;
use unskew_core::profile;
use unskew_core::settings::TimeSlices;

use super::Fragment;
use super::pipeline::{Assignment, Place};
use super::slices::Slices;
use super::state::Driver;
use crate::backend::{Finished, Runner};
use crate::record::RunningStage;
use crate::shuffle::{Routing, TaskOutput};
use crate::slice::Slice;
use crate::task::Task;

type Ended = Result<(Place, TaskOutput)>;

/// Dropping it cancels the tasks that still run.
pub struct StageRun {
    runner: Arc<dyn Runner>,
    stage: RunningStage,
    routing: Arc<Routing>,
    slices: Slices,
    waiting: BTreeMap<Place, Assignment>,
    running: BTreeMap<Place, (Assignment, Slice)>,
    done: BTreeMap<Place, TaskOutput>,
    /// How many tasks have been handed out.
    started: usize,
    /// Spawned, so that they go on while the reader of a result is busy.
    waves: JoinSet<()>,
    sender: UnboundedSender<Ended>,
    ended: UnboundedReceiver<Ended>,
}

impl StageRun {
    pub fn new(driver: &Driver, fragment: Fragment, routing: Routing, least_share_ms: f64) -> Self {
        let tuning = &driver.tuning;
        let tasks = fragment.assignments(tuning);
        // A slice would split a join, which the settings may forbid.
        let is_forbidden = !tuning.skew_join && fragment.steps.contains(&"join");
        let kind = if is_forbidden { TimeSlices::Off } else { tuning.time_slices };

        let mut stage = profile::Stage::default();
        stage.name = fragment.steps.iter().dedup().take(4).join(", ");
        stage.decisions = fragment.late_decisions(tuning);
        stage.decisions.extend(fragment.decisions);
        stage.partition_rows = fragment.partition_rows;
        stage.hot_keys = fragment.hot_keys;
        stage.inputs = driver.waits.take().into_iter().chain(fragment.outline.stages_read()).sorted().dedup().collect();
        let stage = driver.record.start_stage(stage, tasks.len(), fragment.outline);
        driver.waits.add([stage.id]);

        let (sender, ended) = unbounded_channel();
        Self {
            runner: Arc::clone(&driver.runner),
            slices: Slices::new(kind, stage.id, &tasks, least_share_ms, tuning),
            stage,
            routing: Arc::new(routing),
            waiting: tasks.into_iter().enumerate().map(|(task, assignment)| (Place::of(task), assignment)).collect(),
            running: BTreeMap::new(),
            done: BTreeMap::new(),
            started: 0,
            waves: JoinSet::new(),
            sender,
            ended,
        }
    }

    pub fn id(&self) -> u32 {
        self.stage.id
    }

    /// Runs every task. Twice as many are handed out as there are slots, and more as the stage goes on.
    pub async fn all(mut self) -> Result<Vec<(Place, TaskOutput)>> {
        while !(self.waiting.is_empty() && self.running.is_empty()) {
            let most = self.done.len().max(2 * self.runner.slots());
            if self.running.len() <= most / 2 {
                self.start(most - self.running.len())?;
            }
            self.finish_one().await?;
        }
        Ok(self.into_outputs())
    }

    /// Runs tasks in growing waves, until the first ones have written `enough` rows.
    pub async fn until(mut self, enough: u64) -> Result<Vec<(Place, TaskOutput)>> {
        while let Some((next, _)) = self.waiting.first_key_value()
            && self.done.range(..next).map(|(_, output)| output.report.measured.output_rows).sum::<u64>() < enough
        {
            self.start((4 * self.done.len()).max(1))?;
            while !self.running.is_empty() {
                self.finish_one().await?;
            }
        }
        Ok(self.into_outputs())
    }

    /// Gives the outputs in order, and runs only a few tasks ahead.
    pub async fn next(&mut self) -> Result<Option<TaskOutput>> {
        loop {
            // Each is a wave of its own, so that none waits for the reader to poll it.
            while let Some((next, _)) = self.waiting.first_key_value()
                && self.running.range(..next).count() + self.done.range(..next).count() < 2 * self.runner.slots()
            {
                self.start(1)?;
            }
            if let Some((_, output)) = self.pop_first() {
                self.stage.add([output.report.measured.clone()].into_iter());
                return Ok(Some(output));
            }
            if self.running.is_empty() {
                return Ok(None);
            }
            self.finish_one().await?;
        }
    }

    /// The first output, unless a task before it has not ended.
    fn pop_first(&mut self) -> Option<(Place, TaskOutput)> {
        let (first, _) = self.done.first_key_value()?;
        let has_gap = self.waiting.range(..first).next().is_some() || self.running.range(..first).next().is_some();
        if has_gap { None } else { self.done.pop_first() }
    }

    fn into_outputs(mut self) -> Vec<(Place, TaskOutput)> {
        self.stage.add(self.done.values().map(|output| output.report.measured.clone()));
        std::iter::from_fn(|| self.pop_first()).collect()
    }

    /// Hands out the first `count` of the waiting tasks.
    fn start(&mut self, count: usize) -> Result<()> {
        let mut places = Vec::new();
        let mut tasks = Vec::new();
        while tasks.len() < count
            && let Some((place, assignment)) = self.waiting.pop_first()
        {
            let slice = self.slices.slice(&place, &assignment);
            let plan = assignment.plan(&place)?;
            let routing = Arc::clone(&self.routing);
            tasks.push(Task { stage: self.stage.id, number: self.started, plan, routing, slice });
            places.push(place.clone());
            self.running.insert(place, (assignment, slice));
            self.started += 1;
        }
        if tasks.is_empty() {
            return Ok(());
        }
        let mut wave = self.runner.run(tasks);
        let sender = self.sender.clone();
        self.waves.spawn(async move {
            while let Some(ended) = wave.next().await {
                let has_failed = ended.is_err();
                let ended = ended.map(|Finished { index, output }| (places[index].clone(), output));
                if sender.send(ended).is_err() || has_failed {
                    break;
                }
            }
        });
        Ok(())
    }

    async fn next_ended(&mut self) -> Ended {
        loop {
            tokio::select! {
                biased;
                Some(ended) = self.ended.recv() => return ended,
                wave = self.waves.join_next() => match wave {
                    Some(wave) => wave.map_err(|error| DataFusionError::ExecutionJoin(error.into()))?,
                    // The last wave may have reported and ended since the channel was looked at.
                    None => return self.ended.try_recv().map_err(|_| internal_datafusion_err!("a task was lost"))?,
                },
            }
        }
    }

    async fn finish_one(&mut self) -> Result<()> {
        let (place, mut output) = self.next_ended().await?;
        let (assignment, slice) =
            self.running.remove(&place).ok_or_else(|| internal_datafusion_err!("task {place} ended twice"))?;
        let cut = self.slices.finish(&place, &assignment, slice, &output)?;
        if cut.is_some() || place.cuts() > 0 {
            output.report.measured.slice = Some(place.to_string());
        }
        if let Some(cut) = cut {
            self.stage.decide(cut.decision);
            for (number, pieces) in cut.tasks.into_iter().enumerate() {
                self.waiting
                    .insert(place.part(number), Assignment { pieces, pipeline: Arc::clone(&assignment.pipeline) });
            }
        }
        self.stage.note_finished(&output.report.measured);
        // Progress counts the planned tasks, each with all that has come of it.
        let family = Place::of(place.task())..Place::of(place.task() + 1);
        if self.waiting.range(family.clone()).next().is_none() && self.running.range(family).next().is_none() {
            self.stage.advance(1);
        }
        self.done.insert(place, output);
        Ok(())
    }
}
