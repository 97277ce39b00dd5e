//! What the buckets of a join's two shuffles hold, and which keys are hot.

use std::collections::BTreeMap;

use itertools::Itertools;
use unskew_core::profile::HotKey;
use unskew_core::rules::join::{Cuts, Isolation, SampledKey, Shares};
use unskew_core::rules::{Size, join as rule, size_rule};

use super::Join;
use super::tiles::Cell;
use crate::shuffle::{Frequencies, Shuffle, bucket_of};

/// Two shuffles whose buckets correspond.
pub struct Layout<'a> {
    pub(super) sides: [&'a Shuffle; 2],
    /// Padded, where only one side has a bucket for NULL.
    pub(super) sizes: [Vec<Size>; 2],
    pub(super) work: Vec<u64>,
    /// The buckets that do not run whole. `None` for one that was shuffled again.
    pub(super) cut: BTreeMap<usize, Option<Cuts>>,
}

impl<'a> Layout<'a> {
    pub(crate) fn new(sides: [&'a Shuffle; 2], buckets: usize, keys: &[SampledKey]) -> Self {
        let sizes =
            sides.map(|side| (0..buckets).map(|at| side.sizes.get(at).copied().unwrap_or_default()).collect_vec());
        Self { sides, work: rule::bucket_work([&sizes[0], &sizes[1]], keys), sizes, cut: BTreeMap::new() }
    }

    /// Gives the heavy buckets up to the layout that they were shuffled into, where each hot key has a bucket.
    pub(crate) fn hand_over(&mut self, isolation: &Isolation, sides: [&'a Shuffle; 2]) -> Self {
        self.cut.extend(isolation.buckets.iter().map(|bucket| (*bucket, None)));
        let mut finer = Self::new(sides, sides[0].sizes.len(), &[]);
        for bucket in 0..isolation.hot.len() {
            finer.work[bucket] = rule::key_work(finer.size(bucket));
        }
        finer
    }

    pub(crate) fn size(&self, bucket: usize) -> [Size; 2] {
        [self.sizes[0][bucket], self.sizes[1][bucket]]
    }

    /// What each bucket counts as.
    pub(crate) fn loads(&self, shares: Shares) -> Vec<u64> {
        self.work.iter().enumerate().map(|(bucket, work)| shares.load(*work, self.size(bucket))).collect()
    }

    pub(crate) fn cells(&self) -> impl Iterator<Item = Cell<'a>> {
        self.cut.iter().filter_map(|(bucket, cuts)| {
            Some(Cell { sides: self.sides, buckets: [*bucket..bucket + 1, *bucket..bucket + 1], cuts: cuts.clone()? })
        })
    }
}

/// What both sides hold, and how much of it one task may be given.
pub struct Measures {
    pub total: Size,
    /// Each side's rows with a NULL key, which have a bucket after the others.
    pub nulls: [Size; 2],
    pub keyed_work: u64,
    pub shares: Shares,
    /// Those of Spark's size rule.
    pub limits: [size_rule::Limits; 2],
    pub may_balance: bool,
}

pub fn null_work(nulls: [Size; 2]) -> u64 {
    nulls[0].work() + nulls[1].work()
}

/// The keys that either side's sample shows to repeat, in the order of their hashes.
pub fn sampled_keys(frequencies: [&Frequencies; 2], partitions: usize) -> Vec<SampledKey> {
    let repeated = frequencies.into_iter().flatten().filter(|(_, seen)| seen.rows() > 1).map(|(hash, _)| *hash);
    let size =
        |hash: u64| frequencies.each_ref().map(|side| side.get(&hash).map_or(Size::default(), |seen| seen.size()));
    repeated
        .sorted()
        .dedup()
        .map(|hash| SampledKey { hash, bucket: bucket_of(hash, partitions), size: size(hash) })
        .collect()
}

/// Those that were set apart, and so counted exactly, come first.
pub fn hot_keys(
    join: &Join,
    layout: &Layout,
    finer: Option<&Layout>,
    isolation: &Isolation,
    measures: &Measures,
) -> Vec<HotKey> {
    let mut keys = Vec::new();
    if let Some(finer) = finer {
        for (bucket, hash) in isolation.hot.iter().enumerate() {
            let [left, right] = finer.size(bucket);
            if let Some(value) = layout.sides.iter().chain(&finer.sides).find_map(|side| side.key(*hash)) {
                keys.push(HotKey::new(value.clone(), left.rows.max(right.rows), true));
            }
        }
    }
    let sampled = layout.sides.iter().flat_map(|side| side.hot_keys());
    keys.extend(sampled.sorted_by_key(|key| std::cmp::Reverse(key.rows)));
    let nulls = measures.nulls[0].rows.max(measures.nulls[1].rows);
    if nulls > measures.total.rows / 100 && join.on.len() == 1 {
        keys.push(HotKey::new(serde_json::Value::Null, nulls, true));
    }
    keys.into_iter().unique_by(|key| key.key.to_string()).collect()
}
