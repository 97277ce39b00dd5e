//! Pure functions from measured sizes and settings to decisions. The engine turns the decisions into plans.

pub mod cardinality;
pub mod coalesce;
pub mod fair_share;
pub mod join;
pub mod scan;
pub mod size_rule;
pub mod time_slice;

use std::ops::Range;

use crate::settings::Tuning;

/// 33 equal tasks on 32 slots take twice as long as 32, so work is cut finer than one piece per slot.
pub const PIECES_PER_SLOT: usize = 4;

/// Moving this many bytes takes about as long as handling a row.
pub const ROW_BYTES: u64 = 128;

/// The rows and bytes of some shuffled data.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Size {
    pub rows: u64,
    pub bytes: u64,
}

impl Size {
    /// In rows. A wider row than [`ROW_BYTES`] counts as several.
    pub fn work(self) -> u64 {
        self.rows.max(self.bytes / ROW_BYTES)
    }

    /// The size of so many of these rows, if they are all alike.
    pub fn of_rows(self, rows: u64) -> Size {
        Size { rows, bytes: proportion(self.bytes, rows, self.rows) }
    }
}

/// `amount * part / whole`, without overflow on the way.
pub fn proportion(amount: u64, part: u64, whole: u64) -> u64 {
    u64::try_from(u128::from(amount) * u128::from(part) / u128::from(whole.max(1))).unwrap_or(u64::MAX)
}

impl std::ops::Add for Size {
    type Output = Size;

    fn add(self, other: Size) -> Size {
        Size { rows: self.rows + other.rows, bytes: self.bytes + other.bytes }
    }
}

impl std::iter::Sum for Size {
    fn sum<I: Iterator<Item = Size>>(sizes: I) -> Size {
        sizes.fold(Size::default(), |total, size| total + size)
    }
}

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
