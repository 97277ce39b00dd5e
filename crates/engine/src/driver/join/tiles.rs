//! Turns a cut bucket into pieces, for every join type.
//!
//! In `D LEFT JOIN F`, cut `F` in three and a row of `D` is copied to three pieces. If each padded it for finding no
//! match, it would appear three times, or beside its real match. So the pieces only emit pairs. A stage before them
//! emits the numbers of the copied rows that matched, and one more piece finds the rows that no piece did.

use std::ops::Range;
use std::sync::Arc;

use datafusion::common::{JoinType, NullEquality, Result};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::Column;
use itertools::iproduct;
use unskew_core::rules::Size;
use unskew_core::rules::join::Cuts;

use super::Join;
use crate::Plan;
use crate::driver::fragment::Fragment;
use crate::driver::state::Driver;
use crate::explain::Outline;
use crate::join_kind::{JoinKind, Status};
use crate::operators::NumberRowsExec;
use crate::shuffle::{Routing, Shuffle, ShuffleReadExec};

/// Copied rows are tried first on one in this many of a tile's other rows.
const EARLY_SHARE: u64 = 64;
/// That builds on them three times, which pays where the tile has this many other rows for each.
const MIN_ROWS_PER_COPY: u64 = 8;

/// Buckets of both sides that meet, and how they are cut.
pub struct Cell<'a> {
    pub sides: [&'a Shuffle; 2],
    pub buckets: [Range<usize>; 2],
    pub cuts: Cuts,
}

impl Cell<'_> {
    pub fn tiles(&self) -> usize {
        self.cuts[0].len() * self.cuts[1].len()
    }

    /// The rows that are read more than once.
    pub fn copied_rows(&self) -> u64 {
        let copies = |side: usize| {
            self.sides[side].size(self.buckets[side].clone()).rows * (self.cuts[1 - side].len() as u64 - 1)
        };
        copies(0) + copies(1)
    }

    fn read(&self, side: usize, rows: Range<u64>) -> Plan {
        self.sides[side].read_rows(self.buckets[side].clone(), rows)
    }

    fn reads(&self, side: usize) -> Vec<Plan> {
        self.cuts[side].iter().map(|rows| self.read(side, rows.clone())).collect()
    }
}

/// Copied rows whose fate depends on all the pieces that they went to.
struct Pending {
    side: usize,
    rows: Plan,
    /// The tasks of the matching stage that saw them.
    tasks: Range<usize>,
}

impl Driver {
    /// One task for each tile, and the outline of the matching stage if one was needed.
    pub(super) async fn tile(&self, join: &Join, cells: &[Cell<'_>]) -> Result<(Vec<Vec<Plan>>, Option<Outline>)> {
        let mut tasks = Vec::new();
        let mut matchers = Vec::new();
        let mut pending = Vec::new();
        for cell in cells {
            let reads = [cell.reads(0), cell.reads(1)];
            let mut local = join.kind();
            for side in (0..2).filter(|side| join.kind().status[*side].is_some() && reads[1 - side].len() > 1) {
                local.status[side] = None;
                for rows in &reads[side] {
                    let first = matchers.len();
                    for other in &cell.cuts[1 - side] {
                        matchers.push(self.matcher(join, cell, side, rows, other)?);
                    }
                    pending.push(Pending { side, rows: Arc::clone(rows), tasks: first..matchers.len() });
                }
            }
            let Some(join_type) = local.join_type() else { continue };
            let local = Join { join_type, ..join.clone() };
            for (left, right) in iproduct!(&reads[0], &reads[1]) {
                tasks.push(Vec::from_iter(self.pair_up(&local, [Arc::clone(left), Arc::clone(right)])?));
            }
        }
        let Some(schema) = matchers.first().map(|task| task[0].schema()) else { return Ok((tasks, None)) };
        let matching = Fragment::new(schema, matchers, 0, Outline::new("Find the copied rows that match", Vec::new()));
        let matched = self.exchange(matching.step("match copied rows"), Routing::whole()).await?;
        for Pending { side, rows, tasks: seen_by } in pending {
            tasks.push(vec![settle(join, side, rows, matched.shuffle.read_tasks(matched.outputs_of(seen_by)))?]);
        }
        Ok((tasks, Some(matched.outline)))
    }

    /// Joins two shuffle reads, building on the smaller. Nothing is needed where one is empty and the other not kept.
    pub(super) fn pair_up(&self, join: &Join, reads: [Plan; 2]) -> Result<Option<Plan>> {
        let sizes = reads.each_ref().map(size_of);
        match sizes.iter().position(|size| size.rows == 0).map(|empty| 1 - empty) {
            Some(side) if sizes[side].rows == 0 || !join.kind().keeps_unmatched(side) => Ok(None),
            Some(side) => join.padded(side, Arc::clone(&reads[side]), &reads[1 - side].schema()).map(Some),
            None => self.built_on_smaller(join, reads, sizes).map(Some),
        }
    }

    fn built_on_smaller(&self, join: &Join, inputs: [Plan; 2], sizes: [Size; 2]) -> Result<Plan> {
        let either_fits = sizes.iter().all(|size| size.bytes <= self.build_bytes());
        join.piece(inputs, usize::from(sizes[1].bytes < sizes[0].bytes), either_fits)
    }

    /// Emits the numbers of those `rows` that match one of the `other` side's.
    fn matcher(&self, join: &Join, cell: &Cell, side: usize, rows: &Plan, other: &Range<u64>) -> Result<Vec<Plan>> {
        let width = rows.schema().fields().len();
        let size = size_of(rows);
        let keep = |status, numbered: &Plan, other: Range<u64>| {
            let other = cell.read(1 - side, other);
            let mut sizes = [size, size_of(&other)];
            let mut inputs = [Arc::clone(numbered), other];
            inputs.rotate_left(side);
            sizes.rotate_left(side);
            let (join_types, projection) = match status {
                Status::Unmatched => ([JoinType::LeftAnti, JoinType::RightAnti], (0..=width).collect()),
                _ => ([JoinType::LeftSemi, JoinType::RightSemi], vec![width]),
            };
            self.built_on_smaller(&Join { join_type: join_types[side], projection, ..join.clone() }, inputs, sizes)
        };
        let numbered = Arc::new(NumberRowsExec::new(Arc::clone(rows))) as Plan;
        let length = other.end - other.start;
        if length < MIN_ROWS_PER_COPY * size.rows {
            return Ok(vec![keep(Status::Matched, &numbered, other.clone())?]);
        }
        // The hot key's partner matches at once. Without it, the hot rows that follow find nothing to be compared with.
        let early = other.start..other.start + length.div_ceil(EARLY_SHARE);
        let undecided = keep(Status::Unmatched, &numbered, early.clone())?;
        Ok(vec![keep(Status::Matched, &undecided, early.end..other.end)?, keep(Status::Matched, &numbered, early)?])
    }
}

fn size_of(read: &Plan) -> Size {
    read.downcast_ref::<ShuffleReadExec>().map_or_else(Size::default, |read| read.size)
}

/// Emits what the join owes some copied rows, given the numbers of those that matched anywhere.
fn settle(join: &Join, side: usize, rows: Plan, matched: Plan) -> Result<Plan> {
    let width = rows.schema().fields().len();
    let number = |index| Arc::new(Column::new("__row", index)) as PhysicalExprRef;
    let status = join.kind().status[side];
    let on_numbers = Join {
        on: vec![[number(width), number(0)]],
        filter: None,
        join_type: JoinKind { has_pairs: false, status: [status, None] }.join_type().unwrap_or(JoinType::LeftAnti),
        null_equality: NullEquality::NullEqualsNothing,
        uses_ranges: false,
        ..join.clone()
    };
    // The numbers stream past the rows, because there can be many times more of them.
    let inputs = [Arc::new(NumberRowsExec::new(rows)) as Plan, matched];
    if status == Some(Status::Unmatched) {
        let unmatched = Join { projection: (0..width).collect(), ..on_numbers }.piece(inputs, 0, false)?;
        return join.padded(side, unmatched, &join.inputs[1 - side].schema());
    }
    let past_number = |index: &usize| index + usize::from(*index == width);
    Join { projection: join.projection.iter().map(past_number).collect(), ..on_numbers }.piece(inputs, 0, false)
}
