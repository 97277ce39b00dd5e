//! Packs the parts of files into tasks of even work.
//!
//! Files of 1, 1, 1 and 9 row groups on four tasks: the three small files make one task, and the large one three. A
//! row group that alone would keep a slot busy for most of the stage is first cut into ranges of rows.

use std::ops::Range;

use super::fair_share;
use super::size::{PIECES_PER_SLOT, Size};
use crate::settings::Tuning;

/// Spark's default for `spark.sql.files.openCostInBytes`, which is also its least task.
const SPARK_OPEN_COST: u64 = 4 << 20;
/// Spreading a part's rows costs a shuffle, which only pays for a part of this many least tasks.
const LEAST_GIANT: u64 = 8;
/// Starting on a part takes time however few rows it has: this many make a least task.
const PARTS_IN_LEAST_TASK: u64 = 32;

/// A row group, or a text file.
#[derive(Clone, Copy, Debug)]
pub struct Part {
    /// With the bytes of the columns that are read, once they are decoded.
    pub size: Size,
    /// All its bytes in the file, by which Spark's settings count.
    pub stored_bytes: u64,
    /// What the reader of any range of its rows must fetch. `None` if it has no ranges.
    pub least_read_bytes: Option<u64>,
}

impl Part {
    /// The readers of its ranges fetch no more than two tasks may, or each would download most of a large file.
    fn most_ranges(&self, tuning: &Tuning) -> u64 {
        let affordable = |least: u64| tuning.file_task_bytes.saturating_mul(2) / least.max(1);
        self.least_read_bytes.map_or(1, affordable).min(self.size.rows).max(1)
    }
}

/// Into how many ranges each part is cut.
///
/// Parts of up to two thirds of a slot's share leave no slot more than one and a half times that share. Those stay whole,
/// because each range decodes some of what its neighbours do.
pub fn ranges(parts: &[Part], tuning: &Tuning) -> Vec<u64> {
    let slot_share = total_work(parts) / tuning.slots as u64;
    let range_work = (slot_share / 2).max(tuning.min_task_rows);
    let count = |part: &Part| match part.size.work() {
        work if tuning.balance && tuning.slots > 1 && work > slot_share / 3 * 2 => {
            fair_share::pieces(work, range_work).min(part.most_ranges(tuning))
        }
        _ => 1,
    };
    parts.iter().map(count).collect()
}

/// Whether a part that cannot be cut finely enough is so large that its rows should be spread after reading.
pub fn has_giant(parts: &[Part], tuning: &Tuning) -> bool {
    let giant = (total_work(parts) / tuning.slots as u64).max(tuning.min_task_rows.saturating_mul(LEAST_GIANT));
    let is_giant = |part: &Part| {
        let ranges = part.most_ranges(tuning);
        part.size.rows > ranges && part.size.work() / ranges > giant
    };
    tuning.balance && tuning.slots > 1 && parts.iter().any(is_giant)
}

/// The neighbouring parts that each task reads.
pub fn pack(parts: &[Part], tuning: &Tuning) -> Vec<Range<usize>> {
    let stored_bytes: u64 = parts.iter().map(|part| part.stored_bytes).sum();
    if !tuning.balance {
        let per_slot = stored_bytes / tuning.file_min_tasks.unwrap_or(tuning.slots as u64);
        let target = per_slot.max(tuning.file_open_cost.unwrap_or(SPARK_OPEN_COST)).min(tuning.file_task_bytes);
        return fair_share::pack(parts.iter().map(|part| part.stored_bytes), target);
    }
    let costs = parts.iter().map(|part| part.size.work().max(tuning.min_task_rows / PARTS_IN_LEAST_TASK));
    let cost: u64 = costs.clone().sum();
    let tasks = (cost / tuning.min_task_rows).min((tuning.slots * PIECES_PER_SLOT) as u64);
    let tasks = tasks.max(stored_bytes.div_ceil(tuning.file_task_bytes)).max(tuning.file_min_tasks.unwrap_or(1));
    fair_share::pack(costs, cost.div_ceil(tasks))
}

fn total_work(parts: &[Part]) -> u64 {
    parts.iter().map(|part| part.size.work()).sum()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::settings::Settings;

    fn parts(rows: &[u64], width: u64, most_ranges: u64) -> Vec<Part> {
        let least_read_bytes = Some((256 << 20) / most_ranges);
        let part = |rows: &u64| Part {
            size: Size { rows: *rows, bytes: width * rows },
            stored_bytes: *rows,
            least_read_bytes,
        };
        rows.iter().map(part).collect()
    }

    #[test]
    fn small_parts_share_a_task_and_a_giant_is_noticed() {
        let tuning = Tuning { min_task_rows: 10, ..Settings::default().tuning(2) };
        let even = parts(&[5, 5, 5, 5], 8, 1);
        assert_eq!((pack(&even, &tuning), has_giant(&even, &tuning)), (vec![0..2, 2..4], false));
        let uneven = parts(&[5, 5, 900], 8, 1);
        assert_eq!((pack(&uneven, &tuning), has_giant(&uneven, &tuning)), (vec![0..2, 2..3], true));
    }

    #[test]
    fn only_a_part_that_would_hold_up_a_slot_is_cut() {
        let tuning = Tuning { min_task_rows: 10, ..Settings::default().tuning(2) };
        assert_eq!(ranges(&parts(&[100; 8], 8, 100), &tuning), [1; 8]);
        assert_eq!(ranges(&parts(&[5, 5, 900], 8, 100), &tuning), [1, 1, 4]);
        assert_eq!(ranges(&parts(&[5, 5, 900], 8, 3), &tuning), [1, 1, 3]);
        assert!(!has_giant(&parts(&[5, 5, 900], 8, 3), &tuning));
    }

    #[test]
    fn few_wide_rows_make_many_tasks() {
        let tuning = Settings::default().tuning(32);
        assert_eq!(pack(&parts(&[2000; 15], 8, 1), &tuning).len(), 1);
        assert_eq!(pack(&parts(&[2000; 15], 8192, 1), &tuning).len(), 15);
    }

    #[test]
    fn many_tiny_parts_do_not_fall_to_one_task() {
        let parts = [parts(&[1; 2000], 8, 1), parts(&[1_000_000], 8, 1)].concat();
        let tasks = pack(&parts, &Settings::default().tuning(2));
        assert!(tasks.iter().all(|task| task.len() < 1000), "{tasks:?}");
    }
}
