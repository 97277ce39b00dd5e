//! Decides which buckets of a join are too heavy, and how each is cut.
//!
//! A bucket with 8 million rows on the left and 1 on the right becomes 8 by 1 tiles. One with 20,000 and 10,000 rows
//! of a single key, 200 million pairs, becomes 8 by 4. Every pair of rows meets in exactly one tile.

use std::collections::HashMap;
use std::ops::Range;

use super::size::{Size, proportion};
use super::{fair_share, size_rule};
use crate::settings::Tuning;

/// Spark has no bound, and can plan hundreds of millions of tasks for one partition.
pub const MAX_SIZE_RULE_TILES: u64 = 1024;

/// Left, then right.
pub type Sides<T> = [T; 2];
/// The row ranges that each side of a bucket is cut into.
pub type Cuts = Sides<Vec<Range<u64>>>;

/// A key by its hash, with the size that a sample suggests for it.
#[derive(Clone, Copy, Debug)]
pub struct SampledKey {
    pub hash: u64,
    pub bucket: usize,
    pub size: Sides<Size>,
}

/// Work in and out, when every key has about one partner.
pub fn plain_work(size: Sides<Size>) -> u64 {
    let [left, right] = size.map(Size::work);
    left + right + if left.min(right) == 0 { 0 } else { left.max(right) }
}

/// Work in and out, when every row meets every other. A pair is as wide as its wider row.
pub fn key_work([left, right]: Sides<Size>) -> u64 {
    let pairs = left.work().saturating_mul(right.rows).max(right.work().saturating_mul(left.rows));
    (left.work() + right.work()).saturating_add(pairs)
}

pub fn bucket_work(sizes: Sides<&[Size]>, keys: &[SampledKey]) -> Vec<u64> {
    let mut work: Vec<u64> = sizes[0].iter().zip(sizes[1]).map(|(l, r)| plain_work([*l, *r])).collect();
    for key in keys {
        work[key.bucket] = work[key.bucket].saturating_add(key_work(key.size).saturating_sub(plain_work(key.size)));
    }
    work
}

/// What one task of a join should hold.
///
/// Under a further condition, as in `a.k = b.k AND b.since <= a.ts`, a hot key's pairs are only an upper bound, beside
/// which all other keys look like nothing. So a task then also gets no more than its share of the plain work.
#[derive(Clone, Copy, Debug)]
pub struct Shares {
    pub work: u64,
    pub plain: Option<u64>,
}

impl Shares {
    /// What a bucket counts as, against `self.work`.
    pub fn load(self, work: u64, size: Sides<Size>) -> u64 {
        self.plain.map_or(work, |plain| work.max(proportion(plain_work(size), self.work, plain)))
    }
}

/// Heavy buckets are shuffled again, with a bucket of its own for each hot key. That gives the key's exact counts,
/// and lets its pieces copy only the rows that can match.
#[derive(Debug, Default, PartialEq)]
pub struct Isolation {
    pub buckets: Vec<usize>,
    pub hot: Vec<u64>,
    /// How many buckets the other keys get.
    pub rest: usize,
}

/// `build_bytes` is the most that one hash table may take.
pub fn isolate(sizes: Sides<&[Size]>, keys: &[SampledKey], work: &[u64], share: u64, build_bytes: u64) -> Isolation {
    let smaller = |bucket: usize| sizes[0][bucket].bytes.min(sizes[1][bucket].bytes);
    let is_heavy = |bucket: &usize| fair_share::pieces(work[*bucket], share) > 1 || smaller(*bucket) > build_bytes;
    // With one side empty nothing is copied, however the bucket is cut.
    let buckets: Vec<usize> = (0..work.len()).filter(|bucket| smaller(*bucket) > 0).filter(is_heavy).collect();
    let mut rest_work: HashMap<usize, u64> = buckets.iter().map(|bucket| (*bucket, work[*bucket])).collect();
    let mut hot = Vec::new();
    for key in keys {
        let own = key_work(key.size.map(|size| Size { rows: size.rows.max(1), ..size }));
        if let Some(rest) = rest_work.get_mut(&key.bucket).filter(|_| own > share / 4) {
            *rest = rest.saturating_sub(own);
            hot.push(key.hash);
        }
    }
    let for_work = rest_work.values().fold(0, |sum: u64, work| sum.saturating_add(*work)).saturating_mul(2) / share;
    let for_memory = 2 * buckets.iter().map(|bucket| smaller(*bucket)).sum::<u64>() / build_bytes.max(1);
    Isolation { rest: (for_work.max(for_memory) as usize).max(buckets.len()).min(10_000), buckets, hot }
}

/// Whether to cut the heavy buckets as they are, given the exact rows of each hot key on their `small` side.
///
/// A key with one partner neither multiplies nor can be left out, so isolating it only saves copies of the small side.
pub fn is_copying_cheaper(heavy: &[(Sides<Size>, u64)], small: usize, partners: &[Size], build_bytes: u64) -> bool {
    /// Fewer rows are shuffled again in no time, and exact counts are worth that.
    const MIN_SPARED_ROWS: u64 = 1 << 20;
    /// A copy costs more than a move, since each tile builds a table of it.
    const MOVES_PER_COPY: u64 = 64;
    let spared: u64 = heavy.iter().map(|(size, _)| size[1 - small].work()).sum();
    let copied: u64 =
        heavy.iter().map(|(size, tiles)| size[small].work().saturating_mul(*tiles)).fold(0, u64::saturating_add);
    spared >= MIN_SPARED_ROWS
        && copied <= spared / MOVES_PER_COPY
        && partners.iter().all(|size| size.rows == 1)
        && heavy.iter().all(|(size, _)| size[small].bytes <= build_bytes)
}

/// Cuts a bucket into tiles of about `share` work, each with a side small enough to build a table from.
pub fn fair_cuts(size: Sides<Size>, work: u64, share: u64, build_bytes: u64) -> Cuts {
    let tiles = fair_share::pieces(work, share);
    let mut grid = fair_share::grid(size[0].work(), size[1].work(), tiles);
    // A side of a few wide rows cannot be cut as finely as its work asks.
    for side in 0..2 {
        if grid[side] > size[side].rows.max(1) {
            grid[side] = size[side].rows.max(1);
            grid[1 - side] = tiles / grid[side];
        }
    }
    let build = usize::from(size[1].bytes / grid[1] < size[0].bytes / grid[0]);
    grid[build] = grid[build].max(size[build].bytes.div_ceil(build_bytes.max(1)));
    [0, 1].map(|side| fair_share::even_ranges(size[side].rows, grid[side]))
}

/// Spark's split of a skewed side, given its blocks. A side that is not skewed has `None`.
pub fn size_rule_cuts(rows: Sides<u64>, skewed: Sides<Option<(Vec<Size>, u64)>>) -> Cuts {
    let most = if skewed.iter().all(Option::is_some) { MAX_SIZE_RULE_TILES.isqrt() } else { MAX_SIZE_RULE_TILES };
    [0, 1].map(|side| {
        let Some((blocks, target)) = &skewed[side] else { return fair_share::even_ranges(rows[side], 1) };
        // A block above the target is divided first, so that one mapper's output can be split too.
        let target = blocks.iter().map(|block| block.bytes).sum::<u64>().div_ceil(most).max(*target);
        let divide = |block: &Size| {
            let (block, ranges) = (*block, fair_share::even_ranges(block.rows, block.bytes.div_ceil(target)));
            let rows = ranges.into_iter().map(|range| range.end - range.start);
            rows.map(move |rows| Size { rows, bytes: block.bytes * rows / block.rows.max(1) })
        };
        let blocks: Vec<Size> = blocks.iter().flat_map(divide).collect();
        let bytes: Vec<u64> = blocks.iter().map(|block| block.bytes).collect();
        let starts = size_rule::split(&bytes, target, size_rule::JOIN_SMALL_FACTOR);
        if starts.len() as u64 > most {
            return fair_share::even_ranges(rows[side], most);
        }
        let mut end = 0;
        let pieces = starts.iter().copied().zip(starts.iter().copied().skip(1).chain([blocks.len()]));
        let piece = |(first, last): (usize, usize)| {
            let start = end;
            end += blocks[first..last].iter().map(|block| block.rows).sum::<u64>();
            start..end
        };
        pieces.map(piece).collect()
    })
}

/// Whether a side may be sent whole to every task, or why not. `repeats` is the count of its most frequent key.
/// `shared_bytes` is the most that it may take beyond the settings' threshold, if one copy serves enough rows.
pub fn may_broadcast(
    size: Size,
    repeats: u64,
    build_bytes: u64,
    shared_bytes: u64,
    tuning: &Tuning,
) -> Result<(), String> {
    /// Past this, the other side's rows can multiply so unevenly that they have to be measured first.
    const MAX_REPEATS: u64 = 16;
    let limit = tuning.broadcast_bytes.ok_or("broadcasting is off")?.min(build_bytes);
    let limit = if tuning.shares_large_sides { limit.max(shared_bytes) } else { limit };
    if size.bytes > limit {
        return Err(format!(
            "its {} are above the limit of {}",
            crate::units::bytes(size.bytes),
            crate::units::bytes(limit)
        ));
    }
    if tuning.balance && tuning.skew_join && repeats > MAX_REPEATS {
        return Err(format!("a key repeats {} times, so the output could be skewed", crate::units::count(repeats)));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rows(rows: u64) -> Size {
        Size { rows, bytes: rows * 8 }
    }

    #[test]
    fn a_key_that_is_small_in_bytes_but_hot_on_both_sides_is_isolated_and_tiled() {
        let sizes = [rows(10_000), rows(30_000), rows(10_000)];
        let keys = [SampledKey { hash: 7, bucket: 1, size: [rows(20_000), rows(10_000)] }];
        let work = bucket_work([&sizes, &sizes], &keys);
        let share = work.iter().sum::<u64>() / 32;
        let isolation = isolate([&sizes, &sizes], &keys, &work, share, u64::MAX);
        assert_eq!(isolation, Isolation { buckets: vec![1], hot: vec![7], rest: 1 });
        let cuts = fair_cuts([rows(20_000), rows(10_000)], key_work(keys[0].size), share, u64::MAX);
        assert_eq!(cuts.map(|side| side.len()), [8, 4]);
    }

    #[test]
    fn only_a_large_bucket_whose_hot_keys_have_one_partner_and_whose_copies_are_few_stays_in_place() {
        let stays = |large, tiles, partners| {
            is_copying_cheaper(&[([rows(large), rows(1000)], tiles)], 1, &[rows(partners)], u64::MAX)
        };
        assert!(stays(5_000_000, 4, 1));
        assert!(!stays(500_000, 4, 1) && !stays(5_000_000, 100, 1));
        assert!(!stays(5_000_000, 4, 0) && !stays(5_000_000, 4, 2));
    }

    #[test]
    fn a_key_of_few_wide_rows_is_isolated_and_cut_on_its_own_side() {
        let bulky = Size { rows: 100, bytes: 100 << 20 };
        let left = [rows(10_000), rows(10_000) + bulky];
        let right = [rows(10_000), rows(10_000)];
        let keys = [SampledKey { hash: 7, bucket: 1, size: [bulky, Size::default()] }];
        let work = bucket_work([&left, &right], &keys);
        let share = work.iter().sum::<u64>() / 32;
        assert_eq!(isolate([&left, &right], &keys, &work, share, u64::MAX).hot, [7]);
        let size = [bulky, rows(1)];
        assert_eq!(fair_cuts(size, key_work(size), share, u64::MAX).map(|side| side.len()), [31, 1]);
    }

    #[test]
    fn pairs_that_are_only_a_bound_do_not_hide_the_other_keys() {
        let cold = [rows(1000), rows(1000)];
        assert_eq!(Shares { work: 1_000_000, plain: None }.load(3000, cold), 3000);
        assert_eq!(Shares { work: 1_000_000, plain: Some(6000) }.load(3000, cold), 500_000);
    }

    #[test]
    fn a_build_side_above_the_memory_limit_is_cut() {
        let cuts = fair_cuts([rows(1000), rows(100)], 1, 1, 200);
        assert_eq!(cuts.map(|side| side.len()), [1, 4]);
    }

    #[test]
    fn the_size_rule_plans_a_bounded_number_of_tiles() {
        let side = || Some((vec![rows(500); 200], 1));
        let [left, right] = size_rule_cuts([100_000; 2], [side(), side()]);
        assert!(left.len() > 1 && (left.len() * right.len()) as u64 <= MAX_SIZE_RULE_TILES);
        assert_eq!(left.last().unwrap().end, 100_000);
    }
}
