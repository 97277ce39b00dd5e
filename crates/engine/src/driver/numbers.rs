//! Rows that are counted out: a `range`, and an id for each row.

use datafusion::physical_plan::ExecutionPlan;
use std::sync::Arc;

use datafusion::common::Result;
use datafusion::functions_table::generate_series::GenericSeriesState;
use datafusion::physical_plan::memory::LazyMemoryExec;
use unskew_core::rules::fair_share;
use unskew_core::settings::{TimeSlices, Tuning};

use super::Fragment;
use super::state::Driver;
use crate::Plan;
use crate::explain::Outline;
use crate::operators::{NumberRowsExec, Series, SeriesExec};

const MAX_SERIES_TASKS: u64 = 10_000;
/// As in Spark, the low bits of an id are the row's place in its task, and the others the task's number.
const PLACE_BITS: u32 = 33;

pub(super) fn series_of(node: &Plan) -> Option<Series> {
    let [generator] = &node.downcast_ref::<LazyMemoryExec>()?.generators()[..] else { return None };
    let generator = generator.read();
    let numbers = generator.as_any().downcast_ref::<GenericSeriesState<i64>>()?;
    let beyond = if numbers.include_end() { numbers.step().signum() } else { 0 };
    Some(Series::until(*numbers.start(), i128::from(*numbers.end()) + i128::from(beyond), *numbers.step()))
}

impl Driver {
    pub(super) fn series(&self, node: &Plan, series: Series) -> Fragment {
        let bytes = series.rows.saturating_mul(size_of::<i64>() as u64);
        let fair_tasks = fair_share::pieces(series.rows, fair_share::share(series.rows, &self.tuning));
        let count = fair_tasks.max(bytes.div_ceil(self.tuning.file_task_bytes)).min(MAX_SERIES_TASKS);
        let task = |rows| vec![Arc::new(SeriesExec::new(node.schema(), series.part(rows))) as Plan];
        let tasks = fair_share::even_ranges(series.rows, count).into_iter().map(task).collect();
        let label = format!("Range: first={}, step={}, rows={}", series.first, series.step, series.rows);
        // Weights are added up, so one must stay far from the largest number.
        Fragment::new(node.schema(), tasks, bytes.min(1 << 50), Outline::new(label, Vec::new()))
    }

    /// The numbering stands above a task's pieces, so its count runs on across them. The task's number is part of its
    /// plan, so a task that runs again gives the same ids.
    ///
    /// A row's id follows from how all the stages before were cut. Those get no time slices, or `rand(7)` would draw other
    /// numbers in each query, and the parts of a `randomSplit` would overlap.
    pub(super) async fn row_ids(&self, input: &Plan, exec: &NumberRowsExec) -> Result<Fragment> {
        let numbered = |rows, part: usize, place: u64| {
            let first = (part as i64) << PLACE_BITS | place as i64;
            Arc::new(NumberRowsExec::starting_at(rows, &exec.column, first)) as Plan
        };
        let steady = Driver { tuning: Tuning { time_slices: TimeSlices::Off, ..self.tuning.clone() }, ..self.clone() };
        let rows = steady.distribute(input).await?;
        let Some(parts) = exec.parts.filter(|parts| !self.is_in_parts(&rows, parts)) else {
            return rows.fix_tasks(&self.tuning, "NumberRows".to_owned(), |rows, task| Ok(numbered(rows, task, 0)));
        };
        // Each part's length is known after its shuffle, so many tasks can number one.
        let (stored, parts) = steady.store_in_parts(rows, parts).await?;
        let shuffle = &stored.shuffle;
        let share = fair_share::share(shuffle.work(), &self.tuning);
        let mut tasks = Vec::new();
        for part in parts {
            let length = part.rows.end - part.rows.start;
            let work = shuffle.sizes[part.bucket].of_rows(length).work();
            for places in fair_share::even_ranges(length, fair_share::pieces(work, share)) {
                tasks.push(vec![numbered(part.read(shuffle, places.clone()), part.number, places.start)]);
            }
        }
        let weight = shuffle.size(shuffle.buckets()).bytes;
        Ok(Fragment::new(exec.schema(), tasks, weight, Outline::new("NumberRows", vec![stored.outline])))
    }
}
