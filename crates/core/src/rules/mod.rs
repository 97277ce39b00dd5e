//! Pure functions from measured sizes and settings to decisions. The engine turns the decisions into plans.

pub mod cardinality;
pub mod coalesce;
pub mod fair_share;
pub mod join;
pub mod scan;
mod size;
pub mod size_rule;
pub mod time_slice;

use std::ops::Range;

use crate::settings::Tuning;

pub use self::size::{PIECES_PER_SLOT, ROW_BYTES, Size, proportion};

/// Groups a shuffle's buckets into tasks: Spark's coalescing by bytes, cut further where a task would hold more than
/// `share` of the work. A bucket that `is_split` stays alone.
pub fn tasks(
    bytes: &[u64],
    work: &[u64],
    share: u64,
    is_split: impl Fn(usize) -> bool,
    tuning: &Tuning,
) -> Vec<Range<usize>> {
    if !tuning.coalesce {
        return (0..bytes.len()).map(|bucket| bucket..bucket + 1).collect();
    }
    let least = tuning.min_partition_bytes;
    let target = coalesce::target(bytes.iter().sum(), tuning.advisory_bytes, tuning.min_partitions, least);
    let ranges = coalesce::coalesce(bytes, is_split, target, least);
    if !tuning.balance {
        return ranges;
    }
    let cut = |range: Range<usize>| {
        let work = &work[range.clone()];
        let total: u64 = work.iter().sum();
        let groups = fair_share::pack(work.iter().copied(), total.div_ceil(fair_share::pieces(total, share)));
        groups.into_iter().map(move |group| range.start + group.start..range.start + group.end)
    };
    ranges.into_iter().flat_map(cut).collect()
}
