//! Gives each task of a stage its slice, and says how the remainder of a stopped one was cut.

use std::hash::{DefaultHasher, Hash, Hasher};

use datafusion::common::Result;
use unskew_core::profile::Decision;
use unskew_core::rules::time_slice::Pace;
use unskew_core::settings::{TimeSlices, Tuning};
use unskew_core::units::{self, counted};

use super::pipeline::{Assignment, Place};
use super::remainder::Remainder;
use crate::Plan;
use crate::shuffle::TaskOutput;
use crate::slice::{Position, Slice, guess_rows};

/// A task that comes of this many cuts runs whole. That bounds the names of its files, and what a loss makes run again.
const MAX_CUTS: usize = 8;
/// Every drawn slice cuts, so the number of tasks grows with each level.
const MAX_DRAWN_CUTS: usize = 2;
const MAX_DRAWN_TASKS: u64 = 3;
/// For the same reason, only about this many of a stage's planned tasks are drawn to stop.
const MOST_DRAWN_TO_STOP: u64 = 32;

pub struct Slices {
    kind: TimeSlices,
    stage: u32,
    planned: u64,
    pace: Pace,
}

/// The tasks that go on where one has stopped.
pub struct Cut {
    pub tasks: Vec<Vec<Plan>>,
    pub decision: Decision,
}

impl Slices {
    pub fn new(kind: TimeSlices, stage: u32, tasks: &[Assignment], least_share_ms: f64, tuning: &Tuning) -> Self {
        let rows = tasks.iter().map(Assignment::rows).fold(0, u64::saturating_add);
        Self {
            kind,
            stage,
            planned: tasks.len() as u64,
            pace: Pace::new(tuning.slots, tasks.len(), rows, least_share_ms),
        }
    }

    pub fn slice(&self, place: &Place, task: &Assignment) -> Slice {
        match self.kind {
            TimeSlices::Measured if place.cuts() < MAX_CUTS => Slice::Milliseconds(self.pace.slice_ms()),
            TimeSlices::Drawn { seed } if self.is_drawn_to_stop(seed, place) && !task.pieces.is_empty() => {
                let piece = self.draw(seed, place, "piece", task.pieces.len() as u64) as usize;
                // A piece may give far fewer rows than it reads.
                let rows = guess_rows(&task.pieces[piece]) >> self.draw(seed, place, "scale", 4);
                Slice::Until(Position { piece, row: self.draw(seed, place, "row", rows.saturating_add(1)) })
            }
            _ => Slice::Whole,
        }
    }

    /// Learns from a task that has ended, and cuts what it has left.
    pub fn finish(
        &mut self,
        place: &Place,
        task: &Assignment,
        slice: Slice,
        output: &TaskOutput,
    ) -> Result<Option<Cut>> {
        let duration_ms = output.report.measured.duration_ms;
        let stop = output.report.stop.as_ref();
        let rest = stop.map(|stop| Remainder::of(&task.pieces, output, stop)).transpose()?;
        self.pace.spend(duration_ms);
        if place.cuts() == 0 {
            self.pace.observe(task.rows(), duration_ms + rest.as_ref().map_or(0.0, Remainder::ms));
        }
        let (Some(stop), Some(rest)) = (stop, rest) else { return Ok(None) };

        let count = match self.kind {
            TimeSlices::Drawn { seed } => 1 + self.draw(seed, place, "tasks", MAX_DRAWN_TASKS),
            _ => self.pace.tasks_for(rest.ms(), stop.setup_ms),
        };
        let rows = units::count(rest.rows());
        let cause = match slice {
            Slice::Milliseconds(slice_ms) => format!(
                "took {duration_ms:.0} ms of its {slice_ms:.0} ms, and would have needed {} ms more for the {rows} rows left",
                units::count(rest.ms() as u64)
            ),
            _ => format!("was stopped by the seed, before {rows} rows"),
        };
        let tasks = rest.cut(count)?;
        let fate = if stop.held.is_some() { "are stored, and run" } else { "run" };
        let reason = format!("task {place} {cause}; those rows {fate} as {}", counted(tasks.len(), "task"));
        Ok(Some(Cut { tasks, decision: Decision::new("time_slice", true, reason) }))
    }

    fn is_drawn_to_stop(&self, seed: u64, place: &Place) -> bool {
        match place.cuts() {
            0 => self.draw(seed, place, "stop", self.planned) < MOST_DRAWN_TO_STOP,
            cuts => cuts < MAX_DRAWN_CUTS,
        }
    }

    /// A number below `end`, which is the same in every run.
    fn draw(&self, seed: u64, place: &Place, purpose: &str, end: u64) -> u64 {
        let mut hasher = DefaultHasher::new();
        (seed, self.stage, place, purpose).hash(&mut hasher);
        hasher.finish() % end
    }
}
