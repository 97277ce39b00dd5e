//! A join of two shuffles with the same layout: ordinary buckets are coalesced, and skewed ones are cut.
//!
//! Four tasks of 1, 1, 1 and 12 million rows become three of 1 and twelve more that share the hot key.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::common::Result;
use itertools::Itertools;
use unskew_core::profile::{Decision, HotKey};
use unskew_core::rules::join::{self as rule, Cuts, Isolation, SampledKey, Shares};
use unskew_core::rules::{self, Size, fair_share, size_rule};
use unskew_core::units::counted;

use super::reasons::{self, Excess};
use super::tiles::Cell;
use super::{Join, SIDE_NAMES, ranges};
use crate::Plan;
use crate::driver::distribution::Distribution;
use crate::driver::fragment::Exchanged;
use crate::driver::{Driver, Fragment};
use crate::explain::Outline;
use crate::shuffle::{Frequencies, Placement, Routing, Shuffle, bucket_of};

/// An index on inequalities costs more than a hash table until a row has about this many partners by key.
const PAIRS_FOR_RANGES: u64 = 4;

/// Two shuffles whose buckets correspond.
struct Layout<'a> {
    sides: [&'a Shuffle; 2],
    /// Padded, where only one side has a bucket for NULL.
    sizes: [Vec<Size>; 2],
    work: Vec<u64>,
    /// The buckets that do not run whole. `None` for one that was shuffled again.
    cut: BTreeMap<usize, Option<Cuts>>,
}

impl<'a> Layout<'a> {
    fn new(sides: [&'a Shuffle; 2], buckets: usize, keys: &[SampledKey]) -> Self {
        let sizes =
            sides.map(|side| (0..buckets).map(|at| side.sizes.get(at).copied().unwrap_or_default()).collect_vec());
        Self { sides, work: rule::bucket_work([&sizes[0], &sizes[1]], keys), sizes, cut: BTreeMap::new() }
    }

    fn size(&self, bucket: usize) -> [Size; 2] {
        [self.sizes[0][bucket], self.sizes[1][bucket]]
    }

    /// What each bucket counts as.
    fn loads(&self, shares: Shares) -> Vec<u64> {
        self.work.iter().enumerate().map(|(bucket, work)| shares.load(*work, self.size(bucket))).collect()
    }

    fn cells(&self) -> impl Iterator<Item = Cell<'a>> {
        self.cut.iter().filter_map(|(bucket, cuts)| {
            Some(Cell { sides: self.sides, buckets: [*bucket..bucket + 1, *bucket..bucket + 1], cuts: cuts.clone()? })
        })
    }
}

impl Driver {
    pub(super) async fn join_by_key(&self, mut join: Join, sides: [Exchanged; 2]) -> Result<Fragment> {
        let (shuffles, partitions) = (sides.each_ref().map(|side| &*side.shuffle), self.tuning.partitions);
        let frequencies = shuffles.map(Shuffle::frequencies);
        let keys = sampled_keys(frequencies, partitions);
        let mut layout = Layout::new(shuffles, partitions, &keys);
        let total: Size = shuffles.iter().map(|shuffle| shuffle.size(shuffle.buckets())).sum();
        let null_rows = shuffles.map(|shuffle| shuffle.sizes.get(partitions).map_or(0, |size| size.rows));
        let null_work: u64 =
            shuffles.iter().filter_map(|shuffle| shuffle.sizes.get(partitions)).map(|size| size.work()).sum();
        let keyed_work: u64 = layout.work.iter().sum();
        let plain_work: u64 = (0..partitions).map(|bucket| rule::plain_work(layout.size(bucket))).sum();
        join.uses_ranges = keyed_work > PAIRS_FOR_RANGES * total.work() && ranges::range_join(&join).is_some();
        let mut shares = Shares {
            work: fair_share::share(keyed_work + null_work, &self.tuning),
            plain: join.filter.is_some().then(|| fair_share::share(plain_work + null_work, &self.tuning)),
        };
        let may_balance = self.tuning.balance && self.tuning.skew_join;

        // Memory is no matter of tuning, so a bucket that cannot be built from is divided whatever the settings.
        let sizes = [&layout.sizes[0][..], &layout.sizes[1][..]];
        let most_work = if may_balance { shares.work } else { u64::MAX };
        let isolation = rule::isolate(sizes, &keys, &layout.loads(shares), most_work, self.build_bytes());
        let isolated = self.isolate(&join, &sides, &layout, &isolation, shares).await?;
        let mut finer = isolated[0].as_ref().zip(isolated[1].as_ref()).map(|(left, right)| {
            layout.cut.extend(isolation.buckets.iter().map(|bucket| (*bucket, None)));
            Layout::new([&left.shuffle, &right.shuffle], left.shuffle.sizes.len(), &[])
        });
        let mut hot_keys = Vec::new();
        if let Some(finer) = &mut finer {
            for (bucket, hash) in isolation.hot.iter().enumerate() {
                let rows = finer.size(bucket).map(|size| size.rows);
                finer.work[bucket] = rule::key_work(finer.size(bucket));
                let value = shuffles.iter().chain(&finer.sides).find_map(|shuffle| shuffle.key(*hash));
                hot_keys.extend(value.map(|value| HotKey::new(value.clone(), rows[0].max(rows[1]), true)));
            }
            let moved: u64 = isolation.buckets.iter().map(|bucket| layout.work[*bucket]).sum();
            let counted = keyed_work - moved + finer.work.iter().sum::<u64>();
            shares.work = fair_share::share(counted + null_work, &self.tuning);
        }
        let sampled = shuffles.iter().flat_map(|shuffle| shuffle.hot_keys());
        hot_keys.extend(sampled.sorted_by_key(|key| std::cmp::Reverse(key.rows)));
        let nulls = null_rows[0].max(null_rows[1]);
        hot_keys.extend(
            (nulls > total.rows / 100 && join.on.len() == 1).then(|| HotKey::new(serde_json::Value::Null, nulls, true)),
        );
        let hot_keys = hot_keys.into_iter().unique_by(|key| key.key.to_string()).collect();

        let limits = layout
            .sizes
            .each_ref()
            .map(|sizes| size_rule::limits(&sizes.iter().map(|size| size.bytes).collect_vec(), &self.tuning));
        let (mut tasks, mut cells, mut whole_tasks) = (Vec::new(), Vec::new(), 0);
        let mut excesses = Vec::new();
        for layout in [&mut layout].into_iter().chain(&mut finer) {
            for bucket in (0..layout.work.len()).filter(|bucket| !layout.cut.contains_key(bucket)).collect_vec() {
                let (cuts, excess) = self.cuts(&join, layout, bucket, may_balance.then_some(shares), &limits);
                if cuts.iter().any(|side| side.len() > 1) {
                    layout.cut.insert(bucket, Some(cuts));
                    excesses.push(excess);
                }
            }
            cells.extend(layout.cells());
            tasks.extend(self.whole_buckets(&join, layout, shares)?);
            whole_tasks = tasks.len();
        }
        let null_cells = (0..2).filter(|side| null_rows[*side] > 0).map(|side| {
            let size = shuffles[side].sizes[partitions];
            let by_size =
                if size.bytes > limits[side].threshold { size.bytes.div_ceil(limits[side].target) } else { 1 };
            let by_work =
                if may_balance { fair_share::pieces(size.work(), shares.plain.unwrap_or(shares.work)) } else { 1 };
            let pieces = if self.tuning.skew_join { by_work.max(by_size.min(rule::MAX_SIZE_RULE_TILES)) } else { 1 };
            let mut cell = Cell {
                sides: shuffles,
                buckets: [0..0, 0..0],
                cuts: [0, 0].map(|rows| fair_share::even_ranges(rows, 1)),
            };
            (cell.buckets[side], cell.cuts[side]) =
                (partitions..partitions + 1, fair_share::even_ranges(size.rows, pieces));
            if cell.tiles() > 1 {
                excesses.push(match by_size > by_work {
                    true => Excess::Bytes(limits[side].threshold),
                    false => Excess::Work(shares.plain.unwrap_or(shares.work)),
                });
            }
            cell
        });
        cells.extend(null_cells);
        let (tiles, matching) = self.tile(&join, &cells).await?;
        // Tiles go first, because their cost is the least certain.
        let tasks = tiles.into_iter().chain(tasks).collect();

        let distribution = if cells.is_empty() { join.by_keys() } else { Distribution::Any };
        cells.retain(|cell| cell.tiles() > 1);
        let coalescing = self.coalescing(partitions, whole_tasks);
        let read = |side: usize| {
            let inputs = [&sides[side]].into_iter().chain(&isolated[side]).map(|input| input.outline.clone());
            Outline::new(read_label(&cells, side, coalescing.applied), inputs.collect())
        };
        let algorithm = if join.uses_ranges { "ShuffledRangeJoin" } else { "ShuffledHashJoin" };
        let label = join.label(&format!("{algorithm}{}", if cells.is_empty() { "" } else { "(skew=true)" }));
        let outline = Outline::new(label, [read(0), read(1)].into_iter().chain(matching).collect());
        let mut decisions = vec![reasons::splitting(&cells, &excesses, &limits, &self.tuning), coalescing];
        decisions.extend((0..2).filter(|side| null_rows[*side] > 0).map(|side| {
            let reason = format!(
                "a NULL key matches nothing, so {} of the {} side skipped the join",
                counted(null_rows[side], "row"),
                SIDE_NAMES[side]
            );
            Decision::new("null_keys", true, reason)
        }));
        let (heavy, hot) = (isolation.buckets.len(), isolation.hot.len());
        decisions.extend((heavy > 0).then(|| {
            let reason = match finer {
                Some(_) => format!(
                    "{} held too much work, so the rows were shuffled again to set {} apart",
                    counted(heavy, "partition"),
                    counted(hot, "hot key")
                ),
                None => "each hot key matches one row, so copying that row costs less than shuffling again".to_owned(),
            };
            Decision::new("isolate_keys", finer.is_some(), reason)
        }));
        decisions.extend(
            join.uses_ranges
                .then(|| Decision::new("range_join", true, "keys repeat, so the inequalities are indexed too")),
        );
        Ok(Fragment::new(Arc::clone(&join.schema), tasks, total.bytes, outline)
            .distributed(distribution)
            .made_from(&shuffles)
            .with_hot_keys(hot_keys)
            .decided(decisions))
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
        let (small, mut isolated) = (usize::from(work(1) < work(0)), [None, None]);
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
        let ([left, right], [fair_left, fair_right]) = (rule::size_rule_cuts(size.map(|size| size.rows), skewed), fair);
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

/// The keys that either side's sample shows to repeat, in the order of their hashes.
fn sampled_keys(frequencies: [&Frequencies; 2], partitions: usize) -> Vec<SampledKey> {
    let repeated = frequencies.into_iter().flatten().filter(|(_, seen)| seen.rows() > 1).map(|(hash, _)| *hash);
    let size =
        |hash: u64| frequencies.each_ref().map(|side| side.get(&hash).map_or(Size::default(), |seen| seen.size()));
    repeated
        .sorted()
        .dedup()
        .map(|hash| SampledKey { hash, bucket: bucket_of(hash, partitions), size: size(hash) })
        .collect()
}

/// As in Spark, a side that is only copied is not called skewed.
fn read_label(cells: &[Cell], side: usize, is_coalesced: bool) -> String {
    let splits = cells.iter().map(|cell| cell.cuts[side].len()).filter(|pieces| *pieces > 1).collect_vec();
    let coalesced = if is_coalesced { " coalesced" } else { "" };
    if splits.is_empty() {
        return format!("AQEShuffleRead{coalesced}");
    }
    format!(
        "AQEShuffleRead{coalesced}{} skewed, number of skewed partitions: {}, number of skewed partition splits: {}",
        if is_coalesced { " and" } else { "" },
        splits.len(),
        splits.iter().sum::<usize>()
    )
}
