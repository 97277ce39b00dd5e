//! Picks the task that held a stage up, and says whether it had more to do than the others.
//!
//! A task that never ended has no metrics. Its size is what adaptive execution planned for it, or else what the
//! shuffle holds beyond what the other tasks account for.

use std::collections::BTreeMap;

use itertools::Itertools;
use unskew_core::rules::{Size, coalesce};

use crate::log::operators::Input;
use crate::log::{Stage, State, Task};

/// Less than both of these is no load for a task, whatever its neighbours have.
const LEAST: Size = Size { rows: 10_000, bytes: 1 << 20 };
const SPARK_OPEN_COST: u64 = 4 << 20;

/// A partition of a stage, over all attempts at it.
#[derive(Clone, Default)]
pub struct Part<'a> {
    pub index: u32,
    pub attempts: Vec<&'a Task>,
    pub size: Size,
    /// The most rows that a join gave.
    pub joined_rows: u64,
    pub ms: u64,
}

impl<'a> Part<'a> {
    pub fn success(&self) -> Option<&'a Task> {
        self.attempts.iter().copied().find(|task| task.state == State::Succeeded)
    }

    pub fn had(&self, state: State) -> bool {
        self.attempts.iter().any(|task| task.state == state)
    }

    pub fn is_empty(&self) -> bool {
        self.size.rows == 0
            && (self.size.bytes == 0
                || self.success().is_some_and(|task| task.input.bytes > 0 && task.input.bytes < LEAST.bytes))
    }

    /// The bytes that came from one shuffle.
    pub fn bytes_from(&self, input: &Input, stage: &Stage) -> Option<u64> {
        let counted = self.success().map(|task| task.counted(&input.counters));
        counted.or_else(|| {
            input.planned.get(self.index as usize).copied().filter(|_| input.planned.len() == stage.task_count as usize)
        })
    }
}

pub struct Parts<'a> {
    pub stage: &'a Stage,
    pub all: Vec<Part<'a>>,
}

/// One part, beside the typical one of the others that had any work.
pub struct Straggler<'a> {
    pub part: Part<'a>,
    /// `None` when no other had work.
    pub typical: Option<Part<'a>>,
}

pub fn median(values: impl Iterator<Item = u64>) -> Option<u64> {
    let sorted = values.sorted_unstable().collect_vec();
    sorted.get(sorted.len().saturating_sub(1) / 2).copied()
}

pub fn ratio(own: u64, typical: u64) -> f64 {
    own as f64 / typical.max(1) as f64
}

impl<'a> Parts<'a> {
    pub fn of(stage: &'a Stage) -> Self {
        let inputs = &stage.operators.inputs;
        let is_planned =
            !inputs.is_empty() && inputs.iter().all(|input| input.planned.len() == stage.task_count as usize);
        let planned = (0..if is_planned { stage.task_count } else { 0 }).map(|index| (index, Vec::new()));
        let mut attempts: BTreeMap<u32, Vec<&Task>> = planned.collect();
        stage.tasks.iter().for_each(|task| attempts.entry(task.index).or_default().push(task));
        let part = |(index, attempts): (u32, Vec<&'a Task>)| {
            let mut part = Part { index, attempts, ..Part::default() };
            let wasted = part.attempts.iter().filter(|task| matches!(task.state, State::Failed | State::OutOfMemory));
            let last = part.attempts.iter().filter(|task| matches!(task.state, State::Running | State::Killed));
            let last = last.map(|task| task.wall_ms()).max().unwrap_or(0);
            part.ms =
                wasted.map(|task| task.wall_ms()).sum::<u64>() + last.max(part.success().map_or(0, |task| task.run_ms));
            let joined = |task: &&Task| {
                stage.operators.joins.iter().map(|join| task.counted(join.output_counter.as_slice())).max()
            };
            part.joined_rows = part.attempts.iter().filter_map(joined).max().unwrap_or(0);
            // A failed attempt tells how much it had read by then.
            let read = part.attempts.iter().map(|task| task.shuffle_read + task.input).max_by_key(|size| size.bytes);
            part.size = read.unwrap_or_default();
            if is_planned && part.success().is_none() {
                part.size =
                    Size { rows: 0, bytes: inputs.iter().filter_map(|input| part.bytes_from(input, stage)).sum() };
            }
            part
        };
        let mut parts = Self { stage, all: attempts.into_iter().map(part).collect() };
        if !is_planned {
            parts.assign_remainder();
        }
        parts
    }

    /// Gives the unread part of the shuffle, less an ordinary load for each other open task, to the longest open one.
    fn assign_remainder(&mut self) -> Option<()> {
        let inputs = &self.stage.operators.inputs;
        let total =
            if inputs.is_empty() { self.stage.parent_output } else { inputs.iter().map(|input| input.total).sum() }?;
        let done = self.all.iter().filter_map(Part::success).map(|task| task.shuffle_read).collect_vec();
        let open = u64::from(self.stage.task_count).checked_sub(done.len() as u64 + 1)?;
        // A retried stage runs only some partitions, and too few finished tasks say nothing of the rest.
        (self.stage.attempt == 0 && done.len() as u64 >= open).then_some(())?;
        let (count, read) = (done.len().max(1) as u64, done.into_iter().sum::<Size>());
        let rest =
            |total: u64, read: u64| total.saturating_sub(read).saturating_sub((read / count).saturating_mul(open));
        let longest = self.all.iter_mut().filter(|part| part.success().is_none()).max_by_key(|part| part.ms)?;
        longest.size = Size { rows: rest(total.rows, read.rows), bytes: rest(total.bytes, read.bytes) };
        Some(())
    }

    /// The size up to which Spark itself packs a task, so that a smaller neighbour is only the last of the packing.
    pub fn packed_bytes(&self) -> u64 {
        let (tuning, inputs) = (self.stage.settings.tuning(self.stage.cores as usize), &self.stage.operators.inputs);
        let (total, least) = (self.all.iter().map(|part| part.size.bytes).sum::<u64>(), tuning.min_partition_bytes);
        if inputs.iter().any(|input| input.is_coalesced) {
            let target = coalesce::target(total, tuning.advisory_bytes, tuning.min_partitions, least);
            return (target / 10).saturating_mul(11).saturating_add(least);
        }
        if self.stage.tasks.iter().all(|task| task.input.bytes == 0) {
            return 0;
        }
        let per_core = total / tuning.file_min_tasks.unwrap_or(tuning.slots as u64);
        per_core.max(tuning.file_open_cost.unwrap_or(SPARK_OPEN_COST)).min(tuning.file_task_bytes) / 2 * 3
    }

    fn beside_others(&self, part: &Part<'a>) -> Straggler<'a> {
        let others = self.all.iter().filter(|other| other.index != part.index && !other.is_empty()).collect_vec();
        let finished = || others.iter().filter(|other| other.success().is_some());
        let typical = median(others.iter().map(|other| other.size.bytes)).map(|bytes| Part {
            size: Size { bytes, rows: median(finished().map(|other| other.size.rows)).unwrap_or(0) },
            joined_rows: median(finished().map(|other| other.joined_rows)).unwrap_or(0),
            ms: median(finished().map(|other| other.ms)).unwrap_or(0),
            ..Part::default()
        });
        Straggler { part: part.clone(), typical }
    }

    pub fn most(&self, measure: impl Fn(&Part) -> u64) -> Option<Straggler<'a>> {
        self.all.iter().max_by_key(|part| measure(part)).map(|part| self.beside_others(part))
    }

    /// The part that read `imbalance` times as much as the typical one, in bytes or in rows.
    pub fn biggest(&self, imbalance: f64) -> Option<Straggler<'a>> {
        let by = |measure: fn(Size) -> u64| {
            let found = self.most(|part| measure(part.size))?;
            let (own, mut bar) = (found.part.size, measure(found.typical.as_ref()?.size));
            if own.bytes <= self.packed_bytes() {
                let others = self.all.iter().filter(|other| other.index != found.part.index && !other.is_empty());
                bar = others.map(|other| measure(other.size)).k_largest(2).next_tuple().map(|(first, _)| first)?;
            }
            let is_load = own.rows >= LEAST.rows || own.bytes >= LEAST.bytes;
            // Enough equal pieces keep every core busy.
            let equals = self.all.iter().filter(|other| ratio(measure(own), measure(other.size)) < 1.25).count();
            let is_rare = equals < 4 * self.stage.cores.max(1) as usize;
            (is_load && is_rare && bar > 0 && ratio(measure(own), bar) >= imbalance).then_some(found)
        };
        by(|size| size.bytes)
            .into_iter()
            .chain(by(|size| size.rows))
            .max_by_key(|found| (found.part.success().is_none(), found.part.ms))
    }
}

impl Straggler<'_> {
    /// A task that runs alone loses what the other cores could have taken over.
    pub fn lost_ms(&self, cores: u32) -> u64 {
        self.part
            .ms
            .saturating_sub(self.typical.as_ref().map_or(self.part.ms / u64::from(cores.max(1)), |typical| typical.ms))
    }
}
