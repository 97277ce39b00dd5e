//! Our rule for cost that no count shows: a task that outlasts its slice of time gives up its unread input.
//!
//! A stage has 128 tasks for 32 slots, and the first ones take 50 ms. So 50 ms is a share, and a slice is 100 ms. One task
//! is stopped then, with 10,000 rows left and a recent pace of ten a millisecond. They become 20 tasks of 500.

use super::size::PIECES_PER_SLOT;

/// Less than this is not worth a task of its own.
pub const LEAST_SHARE_MS: f64 = 20.0;
/// Each task of a write leaves a file, which is a cost to all who read it.
pub const LEAST_WRITE_SHARE_MS: f64 = 1000.0;
/// No ordinary operator takes this long for a row. It is assumed until a task has been measured.
const SLOW_ROW_MS: f64 = 0.001;
const SHARES_IN_SLICE: f64 = 2.0;
/// A task is at least this many times as long as what it must repeat, such as building a hash table.
const SETUPS_IN_TASK: f64 = 2.0;
const MAX_OBSERVED: usize = 1024;

/// What the driver has learned about the speed of a stage.
#[derive(Debug)]
pub struct Pace {
    slots: usize,
    tasks: usize,
    rows: u64,
    least_share_ms: f64,
    /// The time for a row, and the rows, of the first tasks. Fastest first.
    observed: Vec<(f64, u64)>,
    spent_ms: f64,
}

impl Pace {
    pub fn new(slots: usize, tasks: usize, rows: u64, least_share_ms: f64) -> Self {
        Self { slots, tasks, rows, least_share_ms, observed: Vec::new(), spent_ms: 0.0 }
    }

    /// Notes the time that any task took.
    pub fn spend(&mut self, ms: f64) {
        self.spent_ms += ms;
    }

    /// Notes how long one of the planned tasks took, or would have taken. A remainder is not typical of its stage.
    pub fn observe(&mut self, rows: u64, ms: f64) {
        if rows > 0 && self.observed.len() < MAX_OBSERVED {
            let row_ms = ms / rows as f64;
            self.observed.insert(self.observed.partition_point(|(other, _)| *other < row_ms), (row_ms, rows));
        }
    }

    /// The time of the median row.
    fn typical_row_ms(&self) -> f64 {
        let mut rows_to_median = self.observed.iter().map(|(_, rows)| *rows as f64).sum::<f64>() / 2.0;
        for (row_ms, rows) in &self.observed {
            rows_to_median -= *rows as f64;
            if rows_to_median <= 0.0 {
                return *row_ms;
            }
        }
        SLOW_ROW_MS
    }

    /// A task's fair share of the stage's time. It grows with the time that is really spent, so a stage that is
    /// far slower than it seemed is not cut into ever more tasks.
    fn share_ms(&self) -> f64 {
        let shares = self.tasks.clamp(self.slots, self.slots * PIECES_PER_SLOT);
        (self.stage_ms() / shares as f64).max(self.least_share_ms)
    }

    fn stage_ms(&self) -> f64 {
        (self.typical_row_ms() * self.rows as f64).max(self.spent_ms)
    }

    /// A task that takes longer than a slot's whole part of the stage holds it up, however few tasks there are.
    pub fn slice_ms(&self) -> f64 {
        let slot_ms = (self.stage_ms() / self.slots as f64).max(SHARES_IN_SLICE * self.least_share_ms);
        (SHARES_IN_SLICE * self.share_ms()).min(slot_ms)
    }

    /// How many tasks a remainder becomes. Its slow stretch may end at once, so two for each slot are the most. They have
    /// slices of their own.
    pub fn tasks_for(&self, rest_ms: f64, setup_ms: f64) -> u64 {
        let task_ms = self.share_ms().max(SETUPS_IN_TASK * setup_ms);
        // Where slots stand idle, one task would only go on as slowly.
        let least = if self.tasks <= self.slots { 2 } else { 1 };
        ((rest_ms / task_ms).round() as u64).clamp(least, 2 * self.slots as u64)
    }
}

/// A task's own view of its slice.
#[derive(Debug)]
pub struct Watch {
    slice_ms: f64,
    rows: u64,
    /// The last time and row before half of the slice was over. The pace since then is the recent one.
    mark_ms: f64,
    mark_row: u64,
}

impl Watch {
    pub fn new(slice_ms: f64, rows: u64) -> Self {
        Self { slice_ms, rows, mark_ms: 0.0, mark_row: 0 }
    }

    /// The recent time for a row, if the task should stop before `row`. One that is nearly done goes on.
    pub fn stop_before(&mut self, row: u64, now_ms: f64, setup_ms: f64) -> Option<f64> {
        if now_ms < self.slice_ms / 2.0 || row == 0 {
            self.mark_ms = now_ms;
            self.mark_row = row;
        }
        let measured_ms = now_ms - self.mark_ms;
        if now_ms < self.slice_ms || measured_ms < self.slice_ms / 4.0 || row <= self.mark_row {
            return None;
        }
        let row_ms = measured_ms / (row - self.mark_row) as f64;
        let rest_ms = row_ms * self.rows.saturating_sub(row) as f64;
        (rest_ms > (self.slice_ms / 2.0).max(2.0 * SETUPS_IN_TASK * setup_ms)).then_some(row_ms)
    }

    /// The same within a piece that cannot be read in part, such as a sort. The rest of its output would have to be
    /// stored, which pays only if the time goes to the operators that take those rows.
    pub fn stop_taking(&self, taken_rows: u64, taking_ms: f64, piece_ms: f64, now_ms: f64) -> Option<f64> {
        let row_ms = taking_ms / taken_rows.max(1) as f64;
        let is_the_cause = row_ms > SLOW_ROW_MS && taking_ms > self.slice_ms.max(piece_ms) / 2.0;
        (now_ms >= self.slice_ms && is_the_cause).then_some(row_ms)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn measured(slots: usize, tasks: usize, task_ms: &[f64]) -> Pace {
        let mut pace = Pace::new(slots, tasks, tasks as u64 * 32_768, LEAST_SHARE_MS);
        for ms in task_ms {
            pace.spend(*ms);
            pace.observe(32_768, *ms);
        }
        pace
    }

    #[test]
    fn a_slice_is_twice_the_typical_task_and_a_remainder_is_cut_into_such_tasks() {
        let pace = measured(32, 128, &[50.0, 48.0, 900.0]);
        assert_eq!((pace.slice_ms(), pace.tasks_for(1000.0, 1.0)), (100.0, 20));
        assert_eq!((pace.tasks_for(1e9, 1.0), pace.tasks_for(1000.0, 100.0)), (64, 5));
    }

    #[test]
    fn a_stage_that_is_slow_throughout_is_cut_only_to_fill_its_slots() {
        assert_eq!(measured(2, 8, &[60_000.0]).tasks_for(59_000.0, 0.0), 1);
        assert_eq!(measured(32, 1, &[60_000.0]).tasks_for(59_900.0, 0.0), 32);
    }

    #[test]
    fn tasks_that_leave_slots_idle_get_a_slots_part_of_the_stage() {
        let pace = measured(32, 12, &[800.0]);
        assert_eq!((pace.slice_ms(), pace.tasks_for(200.0, 0.0)), (300.0, 2));
    }

    #[test]
    fn slices_grow_with_the_time_that_is_spent() {
        let mut pace = measured(2, 8, &[1.0]);
        assert_eq!(pace.slice_ms(), 2.0 * LEAST_SHARE_MS);
        pace.spend(7999.0);
        assert_eq!(pace.slice_ms(), 2000.0);
    }

    #[test]
    fn a_task_stops_by_its_recent_pace_unless_little_is_left() {
        let stop = |rows, setup_ms| {
            let mut watch = Watch::new(100.0, rows);
            assert_eq!(
                [watch.stop_before(20_000, 5.0, setup_ms), watch.stop_before(20_300, 65.0, setup_ms)],
                [None; 2]
            );
            watch.stop_before(20_400, 105.0, setup_ms)
        };
        assert_eq!([stop(30_000, 1.0), stop(20_500, 1.0), stop(30_000, 1000.0)], [Some(0.25), None, None]);
    }

    #[test]
    fn the_first_rows_after_a_long_start_are_no_measure() {
        let mut watch = Watch::new(100.0, 1_000_000);
        assert_eq!([watch.stop_before(0, 500.0, 0.0), watch.stop_before(1, 502.0, 0.0)], [None; 2]);
    }

    #[test]
    fn output_is_stored_only_where_its_takers_are_slow() {
        let watch = Watch::new(100.0, 0);
        assert_eq!(watch.stop_taking(100, 100.0, 110.0, 110.0), Some(1.0));
        assert_eq!(watch.stop_taking(1_000_000, 100.0, 110.0, 110.0), None);
        assert_eq!(watch.stop_taking(100, 100.0, 900.0, 900.0), None);
    }
}
