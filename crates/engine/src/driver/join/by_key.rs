//! A join of two shuffles with the same layout: ordinary buckets are coalesced, and skewed ones are cut.
//!
//! Four tasks of 1, 1, 1 and 12 million rows become three of 1 and twelve more that share the hot key.

use std::sync::Arc;

use datafusion::common::Result;
use itertools::Itertools;
use unskew_core::profile::Decision;
use unskew_core::rules::join::{self as rule, Cuts, Isolation, SampledKey, Shares};
use unskew_core::rules::{self, Size, fair_share, size_rule};

use super::Join;
use super::buckets::{Layout, Measures, hot_keys, null_work, sampled_keys};
use super::reasons::{self, Excess, join_label, read_label};
use super::spec::range_join;
use super::tiles::Cell;
use crate::Plan;
use crate::driver::Fragment;
use crate::driver::distribution::Distribution;
use crate::driver::fragment::Exchanged;
use crate::driver::state::Driver;
use crate::explain::Outline;
use crate::shuffle::{Placement, Routing, Shuffle};

/// An index on inequalities costs more than a hash table until a row has about this many partners by key.
const PAIRS_FOR_RANGES: u64 = 4;

#[derive(Default)]
struct Division<'a> {
    /// The tasks whose buckets run whole.
    whole: Vec<Vec<Plan>>,
    cells: Vec<Cell<'a>>,
    /// One for each cell of several tiles.
    excesses: Vec<Excess>,
}

impl Driver {
    pub(super) async fn join_by_key(&self, mut join: Join, sides: [Exchanged; 2]) -> Result<Fragment> {
        let shuffles = sides.each_ref().map(|side| &*side.shuffle);
        let keys = sampled_keys(shuffles.map(Shuffle::frequencies), self.tuning.partitions);
        let mut layout = Layout::new(shuffles, self.tuning.partitions, &keys);
        let mut measures = self.measure_buckets(&join, &layout);
        let keys_repeat = measures.keyed_work > PAIRS_FOR_RANGES * measures.total.work();
        join.uses_ranges = keys_repeat && range_join(&join).is_some();

        let isolation = self.choose_isolation(&layout, &keys, &measures);
        let isolated = self.isolate(&join, &sides, &layout, &isolation, measures.shares).await?;
        let mut finer = match &isolated {
            [Some(left), Some(right)] => Some(layout.hand_over(&isolation, [&left.shuffle, &right.shuffle])),
            _ => None,
        };
        if let Some(finer) = &finer {
            // The hot keys' work was estimated from samples, and is now known.
            let moved: u64 = isolation.buckets.iter().map(|bucket| layout.work[*bucket]).sum();
            let keyed_work = measures.keyed_work - moved + finer.work.iter().sum::<u64>();
            measures.shares.work = fair_share::share(keyed_work + null_work(measures.nulls), &self.tuning);
        }
        let hot_keys = hot_keys(&join, &layout, finer.as_ref(), &isolation, &measures);

        let mut division = Division::default();
        for layout in [&mut layout].into_iter().chain(&mut finer) {
            self.cut_buckets(&join, layout, &measures, &mut division)?;
        }
        for side in (0..2).filter(|side| measures.nulls[*side].rows > 0) {
            self.cut_nulls(shuffles, side, &measures, &mut division);
        }
        let Division { whole, mut cells, excesses } = division;
        let (tiles, matching) = self.tile(&join, &cells).await?;
        let distribution = if cells.is_empty() { join.by_keys() } else { Distribution::Any };

        cells.retain(|cell| cell.tiles() > 1);
        let coalescing = self.coalescing(self.tuning.partitions, whole.len());
        let reads = [0, 1].map(|side| {
            let inputs = [&sides[side]].into_iter().chain(&isolated[side]).map(|input| input.outline.clone());
            Outline::new(read_label(&cells, side, coalescing.applied), inputs.collect())
        });
        let outline = Outline::new(join_label(&join, &cells), reads.into_iter().chain(matching).collect());
        let mut decisions = vec![reasons::splitting(&cells, &excesses, &measures.limits, &self.tuning), coalescing];
        decisions.extend(reasons::null_keys(measures.nulls));
        decisions.extend(reasons::isolating(&isolation, finer.is_some()));
        if join.uses_ranges {
            decisions.push(Decision::new("range_join", true, "keys repeat, so the inequalities are indexed too"));
        }
        // Tiles go first, because their cost is the least certain.
        let tasks = tiles.into_iter().chain(whole).collect();
        Ok(Fragment::new(Arc::clone(&join.schema), tasks, measures.total.bytes, outline)
            .distributed(distribution)
            .made_from(&shuffles)
            .with_hot_keys(hot_keys)
            .decided(decisions))
    }

    fn measure_buckets(&self, join: &Join, layout: &Layout) -> Measures {
        let partitions = self.tuning.partitions;
        let nulls = layout.sides.map(|side| side.sizes.get(partitions).copied().unwrap_or_default());
        let null_work = null_work(nulls);
        let keyed_work: u64 = layout.work.iter().sum();
        let plain_work: u64 = (0..partitions).map(|bucket| rule::plain_work(layout.size(bucket))).sum();
        let limits =
            |sizes: &Vec<Size>| size_rule::limits(&sizes.iter().map(|size| size.bytes).collect_vec(), &self.tuning);
        Measures {
            total: layout.sides.iter().map(|side| side.size(side.buckets())).sum(),
            nulls,
            keyed_work,
            shares: Shares {
                work: fair_share::share(keyed_work + null_work, &self.tuning),
                plain: join.filter.is_some().then(|| fair_share::share(plain_work + null_work, &self.tuning)),
            },
            limits: layout.sizes.each_ref().map(limits),
            may_balance: self.tuning.balance && self.tuning.skew_join,
        }
    }

    /// Memory is no matter of tuning, so a bucket that cannot be built from is divided whatever the settings.
    fn choose_isolation(&self, layout: &Layout, keys: &[SampledKey], measures: &Measures) -> Isolation {
        let most_work = if measures.may_balance { measures.shares.work } else { u64::MAX };
        let sizes = [&layout.sizes[0][..], &layout.sizes[1][..]];
        rule::isolate(sizes, keys, &layout.loads(measures.shares), most_work, self.build_bytes())
    }

    /// Cuts the buckets that hold too much, and packs the others into tasks.
    fn cut_buckets<'a>(
        &self,
        join: &Join,
        layout: &mut Layout<'a>,
        measures: &Measures,
        division: &mut Division<'a>,
    ) -> Result<()> {
        let shares = measures.may_balance.then_some(measures.shares);
        for bucket in (0..layout.work.len()).filter(|bucket| !layout.cut.contains_key(bucket)).collect_vec() {
            let (cuts, excess) = self.cuts(join, layout, bucket, shares, &measures.limits);
            if cuts.iter().any(|side| side.len() > 1) {
                layout.cut.insert(bucket, Some(cuts));
                division.excesses.push(excess);
            }
        }
        division.cells.extend(layout.cells());
        division.whole.extend(self.whole_buckets(join, layout, measures.shares)?);
        Ok(())
    }

    /// A side's rows with a NULL key meet no rows of the other, so any cut will do.
    fn cut_nulls<'a>(&self, sides: [&'a Shuffle; 2], side: usize, measures: &Measures, division: &mut Division<'a>) {
        let size = measures.nulls[side];
        let limits = &measures.limits[side];
        let share = measures.shares.plain.unwrap_or(measures.shares.work);
        let by_size = if size.bytes > limits.threshold { size.bytes.div_ceil(limits.target) } else { 1 };
        let by_work = if measures.may_balance { fair_share::pieces(size.work(), share) } else { 1 };
        let pieces = if self.tuning.skew_join { by_work.max(by_size.min(rule::MAX_SIZE_RULE_TILES)) } else { 1 };

        let mut cell = Cell { sides, buckets: [0..0, 0..0], cuts: [0, 0].map(|rows| fair_share::even_ranges(rows, 1)) };
        cell.buckets[side] = self.tuning.partitions..self.tuning.partitions + 1;
        cell.cuts[side] = fair_share::even_ranges(size.rows, pieces);
        if cell.tiles() > 1 {
            division.excesses.push(if by_size > by_work {
                Excess::Bytes(limits.threshold)
            } else {
                Excess::Work(share)
            });
        }
        division.cells.push(cell);
    }

    /// Shuffles the heavy buckets again: the smaller side first, and the other unless that shows it to be needless.
    async fn isolate(
        &self,
        join: &Join,
        sides: &[Exchanged; 2],
        layout: &Layout<'_>,
        isolation: &Isolation,
        shares: Shares,
    ) -> Result<[Option<Exchanged>; 2]> {
        let loads = layout.loads(shares);
        let tiled = |bucket: &usize| (layout.size(*bucket), fair_share::pieces(loads[*bucket], shares.work));
        let heavy = isolation.buckets.iter().map(tiled).collect_vec();
        let work = |side: usize| heavy.iter().map(|(size, _)| size[side].work()).sum::<u64>();
        let small = usize::from(work(1) < work(0));
        let mut isolated = [None, None];
        for side in [small, 1 - small].into_iter().filter(|_| !heavy.is_empty()) {
            let placement = Placement::Isolated { hot: isolation.hot.clone(), rest: isolation.rest };
            let input = self.reread(&sides[side], &isolation.buckets, shares.work).step("isolate hot keys");
            let output = isolated[side].insert(self.exchange(input, Routing::by(join.keys(side), placement)).await?);
            let partners = &output.shuffle.sizes[..isolation.hot.len()];
            if side == small && rule::is_copying_cheaper(&heavy, small, partners, self.build_bytes()) {
                break;
            }
        }
        Ok(isolated)
    }

    /// Each side is cut as the rule that asks for more pieces says.
    fn cuts(
        &self,
        join: &Join,
        layout: &Layout,
        bucket: usize,
        shares: Option<Shares>,
        limits: &[size_rule::Limits; 2],
    ) -> (Cuts, Excess) {
        let size = layout.size(bucket);
        let is_moot =
            (0..2).all(|side| size[side].rows == 0 || (size[1 - side].rows == 0 && !join.kind().keeps_unmatched(side)));
        let fair = match shares.filter(|_| !is_moot) {
            Some(shares) => {
                rule::fair_cuts(size, shares.load(layout.work[bucket], size), shares.work, self.build_bytes())
            }
            None => rule::fair_cuts(size, 0, u64::MAX, self.build_bytes()),
        };
        let skewed = [0, 1].map(|side| {
            // Spark never copies a side whose rows need all their matches in one place.
            let is_splittable =
                self.tuning.skew_join && !is_moot && (shares.is_some() || join.kind().status[1 - side].is_none());
            (is_splittable && size[side].bytes > limits[side].threshold)
                .then(|| (layout.sides[side].blocks(bucket), limits[side].target))
        });
        let [left, right] = rule::size_rule_cuts(size.map(|size| size.rows), skewed);
        let [fair_left, fair_right] = fair;
        let is_overworked =
            |shares: &Shares| fair_share::pieces(shares.load(layout.work[bucket], size), shares.work) > 1;
        let excess = if left.len() > fair_left.len() {
            Excess::Bytes(limits[0].threshold)
        } else if right.len() > fair_right.len() {
            Excess::Bytes(limits[1].threshold)
        } else {
            shares.filter(is_overworked).map_or(Excess::Memory, |shares| Excess::Work(shares.work))
        };
        let sides = [(fair_left, left), (fair_right, right)];
        (sides.map(|(fair, by_size)| std::cmp::max_by_key(fair, by_size, Vec::len)), excess)
    }

    fn whole_buckets(&self, join: &Join, layout: &Layout, shares: Shares) -> Result<Vec<Vec<Plan>>> {
        let both = |bucket: usize| layout.size(bucket).into_iter().sum::<Size>();
        let bytes = (0..layout.work.len()).map(|bucket| both(bucket).bytes).collect_vec();
        let is_cut = |bucket| layout.cut.contains_key(&bucket);
        let tasks = rules::tasks(&bytes, &layout.loads(shares), shares.work, is_cut, &self.tuning);
        let task = |buckets| {
            let pieces = self.pieces(buckets, both).into_iter();
            pieces
                .filter_map(|piece| self.pair_up(join, layout.sides.map(|side| side.read(piece.clone()))).transpose())
                .collect()
        };
        tasks.into_iter().filter(|buckets| !layout.cut.contains_key(&buckets.start)).map(task).collect()
    }
}
