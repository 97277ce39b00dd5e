//! Sends one side of a join whole to the other's tasks, whose rows then need no shuffle, however hot their keys are.
//!
//! Each process builds the side's table once. So 500,000 customers are worth sending to the tasks of 20 million sales.

use std::sync::Arc;

use datafusion::common::{NullEquality, Result};
use itertools::Itertools;
use unskew_core::profile::Decision;
use unskew_core::rules::fair_share;
use unskew_core::rules::join::may_broadcast;
use unskew_core::units;

use super::Join;
use super::spec::SIDE_NAMES;
use crate::Plan;
use crate::driver::Fragment;
use crate::driver::fragment::Exchanged;
use crate::driver::state::Driver;
use crate::explain::Outline;
use crate::operators::{BuiltParts, MAX_PART_ROWS, MAX_PARTS, SequenceExec, SharedTableExec, TableName};
use crate::shuffle::Routing;

/// What a row in a table takes beside its columns.
pub const INDEX_BYTES: u64 = 16;
/// A table of more than so many least tasks is built in parts.
const LEAST_TASKS_IN_TABLE: u64 = 8;
const LEAST_TASKS_IN_PART: u64 = 2;
/// A shuffled row costs about half as much as one that an executor fetches and puts in a table.
const SHUFFLES_PER_COPY: f64 = 2.0;

/// A probe of a larger table misses the processor's cache, which costs as much as shuffling a row of `MISS_BYTES`.
const CACHE_BYTES: u64 = 32 << 20;
const MISS_BYTES: u64 = 96;

/// A side that has been measured.
#[derive(Clone, Copy)]
pub struct Candidate<'a> {
    pub side: usize,
    pub rows: &'a Exchanged,
    /// Where it was routed by other keys than the join's, and so not sampled by them: how often one can repeat at most.
    pub most_repeats: Option<u64>,
    /// The other side's rows that would otherwise have to be shuffled.
    pub spared_rows: f64,
    pub spared_row_bytes: u64,
}

impl<'a> Candidate<'a> {
    pub fn routed(side: usize, rows: &'a Exchanged) -> Self {
        Self { side, rows, most_repeats: None, spared_rows: 0.0, spared_row_bytes: 0 }
    }
}

impl Driver {
    /// The reason for broadcasting a side, or against.
    pub(super) fn broadcastable(&self, join: &Join, candidate: Candidate) -> Result<String, String> {
        let Candidate { side, rows, most_repeats, spared_rows, spared_row_bytes } = candidate;
        if join.kind().status[side].is_some() {
            return Err(format!("a {} join must see all matches of its rows", join.join_type));
        }
        let size = rows.shuffle.size(rows.shuffle.buckets());
        let sampled = || rows.shuffle.most_repeats();
        let repeats = match (join.on.is_empty(), join.kind().has_pairs || join.filter.is_some()) {
            (true, _) => size.rows,
            (false, true) => most_repeats.unwrap_or_else(sampled),
            (false, false) => 0,
        };
        let executors = self.runner.executors();
        let copied_rows = size.rows as f64 * executors.map_or(0.5, |executors| SHUFFLES_PER_COPY * executors as f64);
        let is_cached = size.bytes + INDEX_BYTES * size.rows <= CACHE_BYTES;
        let pays = !join.on.is_empty()
            && most_repeats.is_none()
            && size.rows < MAX_PART_ROWS
            && copied_rows < spared_rows
            && (is_cached || spared_row_bytes >= MISS_BYTES);
        // One table takes the place of one for each of the process's slots.
        let shared_bytes =
            if pays { self.build_bytes() * (self.runner.slots() / executors.unwrap_or(1)) as u64 } else { 0 };
        may_broadcast(size, repeats, self.build_bytes(), shared_bytes, &self.tuning)?;
        let measured =
            format!("the {} side is only {}, so every task gets all of it", SIDE_NAMES[side], units::bytes(size.bytes));
        Ok(match may_broadcast(size, repeats, self.build_bytes(), 0, &self.tuning) {
            Ok(()) => measured,
            Err(_) => format!("{measured}, and about {} rows need no shuffle", units::count(spared_rows as u64)),
        })
    }

    pub(super) async fn broadcast(
        &self,
        join: &Join,
        small: Candidate<'_>,
        other: Fragment,
        reason: String,
    ) -> Result<Fragment> {
        let Candidate { side, rows, .. } = small;
        let mut outline = Outline::new("BroadcastRead", vec![rows.outline.clone()]);
        let (held, algorithm) = if join.on.is_empty() {
            (rows.shuffle.read(rows.shuffle.buckets()), "BroadcastNestedLoopJoin")
        } else {
            let table = self.shared_table(join, small);
            outline.inputs.extend(self.build_ahead(&table, rows).await?);
            (Arc::new(table) as Plan, "BroadcastHashJoin")
        };
        let label = join.label(algorithm);
        let join = join.clone();
        let mut joined = other.map(label, move |streamed| {
            let mut inputs = [Arc::clone(&held), streamed];
            inputs.rotate_left(side);
            Ok(SequenceExec::plan(Arc::clone(&join.schema), vec![join.piece(inputs, side, false)?]))
        })?;
        joined.outline.inputs.insert(side, outline);
        Ok(joined.step("join").decided([Decision::new("broadcast_join", true, reason)]))
    }

    fn shared_table(&self, join: &Join, Candidate { side, rows, most_repeats, .. }: Candidate) -> SharedTableExec {
        let shuffle = &rows.shuffle;
        let all_rows = shuffle.size(shuffle.buckets()).rows;
        let least = self.tuning.min_task_rows;
        let is_divided =
            most_repeats.is_none() && (least.saturating_mul(LEAST_TASKS_IN_TABLE)..MAX_PART_ROWS).contains(&all_rows);
        let count = if is_divided { (all_rows / least / LEAST_TASKS_IN_PART).min(MAX_PARTS as u64) } else { 1 };
        let parts = fair_share::even_ranges(shuffle.sizes.len() as u64, count);
        let parts = parts.into_iter().map(|buckets| buckets.start as usize..buckets.end as usize).collect_vec();
        let numbers = parts.iter().enumerate().flat_map(|(number, buckets)| buckets.clone().map(move |_| number as u8));
        let name = TableName {
            id: uuid::Uuid::new_v4().as_u128(),
            part_of_bucket: if parts.len() > 1 { numbers.collect() } else { Vec::new() },
            nulls_match: join.null_equality == NullEquality::NullEqualsNull,
        };
        let built = BuiltParts::new(parts.len());
        SharedTableExec::new(
            name,
            join.keys(side),
            parts.into_iter().map(|buckets| shuffle.read(buckets)).collect(),
            built,
        )
    }

    /// In this process a table of several parts is a stage of its own. An executor's first tasks build its copy together.
    async fn build_ahead(&self, table: &SharedTableExec, rows: &Exchanged) -> Result<Option<Outline>> {
        let Some(last) = table.name.part_of_bucket.last().filter(|_| self.runner.executors().is_none()) else {
            return Ok(None);
        };
        let tasks = (0..=usize::from(*last)).map(|part| vec![table.builder(part..part + 1)]).collect();
        let outline = Outline::new("Build a shared table", vec![rows.mention()]);
        let builders = Fragment::new(Arc::clone(&rows.shuffle.schema), tasks, 0, outline).step("build table");
        Ok(Some(self.exchange(builders, Routing::whole()).await?.outline))
    }
}
