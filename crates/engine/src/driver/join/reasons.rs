//! Says why a join's partitions were split, or why none was.

use itertools::Itertools;
use unskew_core::profile::Decision;
use unskew_core::rules::size_rule::Limits;
use unskew_core::settings::Tuning;
use unskew_core::units::{self, counted};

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
