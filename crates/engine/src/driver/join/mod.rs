//! Joins. One side is measured first, and sent whole to the other's tasks if it is small enough. Otherwise both are
//! shuffled: by key if there is one, and else dealt out and tiled.
//!
//! Neighbouring joins form a `graph`. They are put in `order` by estimates, and again after each side that has `run`.

mod broadcast;
mod buckets;
mod by_key;
mod graph;
mod key_filters;
mod order;
mod ranges;
mod reasons;
mod run;
mod shrink;
mod spec;
mod tiles;

use std::sync::Arc;

use datafusion::common::{NullEquality, Result, internal_datafusion_err};
use itertools::Itertools;
use unskew_core::profile::Decision;
use unskew_core::rules::fair_share;
use unskew_core::rules::join::{fair_cuts, key_work};
use unskew_core::units::counted;

use self::broadcast::Candidate;
use self::graph::Graph;
pub use self::spec::Join;
use self::tiles::Cell;
use super::Fragment;
use super::early::{Beneath, Early};
use super::estimate::Estimate;
use super::fragment::Exchanged;
use super::state::Driver;
use crate::Plan;
use crate::explain::Outline;
use crate::shuffle::{Nulls, Placement, Routing};

/// Dealing rows into this many buckets mixes them, so that tiles cost the same even when a file is sorted.
const DEALT_BUCKETS: usize = 128;
/// Joins that read less than this part of a least task run as written. Their rows then come in the order that Spark's do.
const LEAST_TASK_PARTS: f64 = 8.0;

impl Driver {
    pub(super) async fn join(&self, node: &Plan, join: Join) -> Result<Fragment> {
        if !self.may_reorder(node) {
            return self.join_as_written(join.with_distinct_keys()?).await;
        }
        let (graph, relations) = Graph::of(join)?;
        self.assemble_output(&graph, &self.settle_order(&graph, relations).await?).await
    }

    /// The rows of a join beneath an aggregate, or that aggregate's first half if it pays to begin with it.
    pub(super) async fn join_beneath(&self, early: &Early<'_>) -> Result<Option<Beneath>> {
        let Some(join) = Join::of(early.source).filter(|_| self.may_reorder(early.source)) else { return Ok(None) };
        let (graph, relations) = Graph::of(join)?;
        let root = self.settle_order(&graph, relations).await?;
        Ok(Some(match self.shrink(early, &graph, &root).await? {
            Some(states) => Beneath::States(states),
            None => Beneath::Rows(early.input(self.assemble_output(&graph, &root).await?)?),
        }))
    }

    fn may_reorder(&self, node: &Plan) -> bool {
        self.tuning.balance && Estimate::of(node).reads * LEAST_TASK_PARTS >= self.tuning.min_task_rows as f64
    }

    async fn join_as_written(&self, mut join: Join) -> Result<Fragment> {
        let sides = self.distribute_all(join.inputs.to_vec()).await?.into_iter().collect_array();
        let mut sides: [Fragment; 2] = sides.ok_or_else(|| internal_datafusion_err!("a join has lost a side"))?;
        join.uses_ranges = join.on.is_empty() && spec::range_join(&join).is_some();
        // A side that cannot be broadcast goes second, so that it may stay where it is, and in its order.
        let first = match join.kind().status.map(|status| status.is_some()) {
            [true, false] => 1,
            [false, true] => 0,
            _ => usize::from(sides[1].weight <= sides[0].weight),
        };
        sides.rotate_left(first);
        let [lighter, heavier] = sides;
        let lighter = self.exchange(lighter, self.routing(&join, first)).await?;
        if let Ok(reason) = self.broadcastable(&join, Candidate::routed(first, &lighter)) {
            return self.broadcast(&join, Candidate::routed(first, &lighter), heavier, reason).await;
        }
        let heavier = self.exchange(heavier, self.routing(&join, 1 - first)).await?;
        let second = Candidate::routed(1 - first, &heavier);
        if let Ok(reason) = self.broadcastable(&join, second)
            && self.tuning.adaptive
        {
            return self.broadcast(&join, second, self.evened(lighter), reason).await;
        }
        let mut sides = [lighter, heavier];
        sides.rotate_left(first);
        self.join_shuffled(join, sides).await
    }

    /// Both sides have this join's routing.
    async fn join_shuffled(&self, join: Join, sides: [Exchanged; 2]) -> Result<Fragment> {
        let refusal = |side: usize| {
            let refusal = self.broadcastable(&join, Candidate::routed(side, &sides[side])).err();
            refusal.unwrap_or_else(|| "adaptive execution is off".to_owned())
        };
        let reason = match [0, 1].map(refusal) {
            [left, right] if left == right => format!("neither side is broadcast, because {left}"),
            [left, right] => format!("the left side is not broadcast because {left}, nor the right because {right}"),
        };
        let joined = if join.on.is_empty() {
            self.join_all_pairs(&join, sides).await
        } else {
            self.join_by_key(join, sides).await
        };
        Ok(joined?.step("join").decided([Decision::new("broadcast_join", false, reason)]))
    }

    fn routing(&self, join: &Join, side: usize) -> Routing {
        let nulls = match join.null_equality {
            _ if join.on.is_empty() => {
                return Routing::by(
                    Vec::new(),
                    Placement::Dealt { buckets: DEALT_BUCKETS.min(self.tuning.partitions) },
                );
            }
            NullEquality::NullEqualsNull => Nulls::Hashed,
            NullEquality::NullEqualsNothing if join.kind().keeps_unmatched(side) => Nulls::Apart,
            NullEquality::NullEqualsNothing => Nulls::Dropped,
        };
        self.hashed(join.keys(side), nulls)
    }

    /// With no key to part them, every tile of one side meets every tile of the other.
    async fn join_all_pairs(&self, join: &Join, sides: [Exchanged; 2]) -> Result<Fragment> {
        let shuffles = sides.each_ref().map(|side| &*side.shuffle);
        let sizes = shuffles.map(|shuffle| shuffle.size(shuffle.buckets()));
        let work = key_work(sizes);
        let mut share = if self.tuning.skew_join { fair_share::share(work, &self.tuning) } else { work.max(1) };
        if join.uses_ranges {
            share = share.max(work / fair_share::indexed_tiles(sizes[0].rows, sizes[1].rows, self.tuning.slots));
        }
        let cuts = fair_cuts(sizes, work, share, self.build_bytes());
        let cell = Cell { sides: shuffles, buckets: shuffles.map(|shuffle| shuffle.buckets()), cuts };
        let rows = cell.cuts[0].len();
        let columns = cell.cuts[1].len();
        let copied = counted(cell.copied_rows(), "row");
        let reason = match cell.tiles() {
            1 => "the join has no key, and one task compares all pairs".to_owned(),
            _ => format!(
                "the join has no key, so its pairs were split into {rows} by {columns} tasks, which copied {copied}"
            ),
        };
        let tiling = Decision::new("split_join", cell.tiles() > 1, reason);
        let (tasks, matching) = self.tile(join, &[cell]).await?;
        let inputs = sides.into_iter().map(|side| side.outline).chain(matching).collect();
        let outline = Outline::new(join.label(if join.uses_ranges { "RangeJoin" } else { "NestedLoopJoin" }), inputs);
        let indexing = match join.uses_ranges {
            true => Decision::new("range_join", true, "each tile indexes one side by the condition's inequalities"),
            false => Decision::new("range_join", false, "the condition has no inequality between the two sides"),
        };
        Ok(Fragment::new(Arc::clone(&join.schema), tasks, sizes[0].bytes + sizes[1].bytes, outline)
            .decided([tiling, indexing]))
    }
}
