//! Says why a join's partitions were split, or why none was.

use itertools::Itertools;
use unskew_core::profile::Decision;
use unskew_core::rules::Size;
use unskew_core::rules::join::Isolation;
use unskew_core::rules::size_rule::Limits;
use unskew_core::settings::Tuning;
use unskew_core::units::{self, counted};

use super::Join;
use super::spec::SIDE_NAMES;
use super::tiles::Cell;

/// What a partition had too much of, by the rule that asked for the most pieces.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Excess {
    /// With a task's fair share.
    Work(u64),
    /// With the threshold of Spark's size rule.
    Bytes(u64),
    Memory,
}

impl Excess {
    fn of(self, partitions: usize) -> String {
        let partitions = counted(partitions, "partition");
        match self {
            Self::Work(share) => {
                format!("{partitions} held more than a task's share of about {} rows", units::count(share))
            }
            Self::Bytes(threshold) => {
                format!("{partitions} exceeded the skew threshold of {}", units::bytes(threshold))
            }
            Self::Memory => format!("{partitions} did not fit in a task's memory"),
        }
    }
}

/// There is an excess for each cell.
pub fn splitting(cells: &[Cell], excesses: &[Excess], limits: &[Limits; 2], tuning: &Tuning) -> Decision {
    if cells.is_empty() {
        return Decision::new("split_join", false, against(limits, tuning));
    }
    let causes = excesses.iter().sorted().dedup_with_count().map(|(count, excess)| excess.of(count)).join(" and ");
    let subject = if cells.len() == 1 { "it was" } else { "they were" };
    let tasks: usize = cells.iter().map(Cell::tiles).sum();
    let copied = counted(cells.iter().map(Cell::copied_rows).sum::<u64>(), "row");
    Decision::new("split_join", true, format!("{causes}, so {subject} split into {tasks} tasks, which copied {copied}"))
}

pub fn null_keys(nulls: [Size; 2]) -> impl Iterator<Item = Decision> {
    nulls.into_iter().zip(SIDE_NAMES).filter(|(size, _)| size.rows > 0).map(|(size, side)| {
        let rows = counted(size.rows, "row");
        Decision::new(
            "null_keys",
            true,
            format!("a NULL key matches nothing, so {rows} of the {side} side skipped the join"),
        )
    })
}

/// `None` where no partition was heavy.
pub fn isolating(isolation: &Isolation, was_shuffled_again: bool) -> Option<Decision> {
    if isolation.buckets.is_empty() {
        return None;
    }
    let reason = if was_shuffled_again {
        let heavy = counted(isolation.buckets.len(), "partition");
        let hot = counted(isolation.hot.len(), "hot key");
        format!("{heavy} held too much work, so the rows were shuffled again to set {hot} apart")
    } else {
        "each hot key matches one row, so copying that row costs less than shuffling again".to_owned()
    };
    Some(Decision::new("isolate_keys", was_shuffled_again, reason))
}

fn against(limits: &[Limits; 2], tuning: &Tuning) -> String {
    if !tuning.skew_join {
        return "skew join handling is off".to_owned();
    }
    if tuning.balance {
        return "no partition holds too much work for one task".to_owned();
    }
    let threshold = units::bytes(limits[0].threshold.min(limits[1].threshold));
    format!(
        "only Spark's rule applies, and no partition that it may split is far above the median and above {threshold}"
    )
}

pub fn join_label(join: &Join, cells: &[Cell]) -> String {
    let algorithm = if join.uses_ranges { "ShuffledRangeJoin" } else { "ShuffledHashJoin" };
    join.label(&format!("{algorithm}{}", if cells.is_empty() { "" } else { "(skew=true)" }))
}

/// As in Spark, a side that is only copied is not called skewed.
pub fn read_label(cells: &[Cell], side: usize, is_coalesced: bool) -> String {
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
