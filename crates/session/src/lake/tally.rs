//! Counts the changes to a table's rows, and gathers the rows that each file loses.

use std::collections::{BTreeMap, HashMap};

use arrow::array::AsArray;
use arrow::datatypes::{Int32Type, Int64Type};
use futures::TryStreamExt;
use unskew_binder::Bound;
use unskew_plan::changes::Effect;
use unskew_plan::{Result, Type};
use unskew_tables::lake::RowSet;

use crate::executor::Run;

/// What one result of `bitmap_construct_agg` holds.
pub const BITMAP_ROWS: u64 = 32_768;

/// What the changes come to.
#[derive(Default)]
pub struct Tally {
    /// By a file's number, the rows that it loses.
    pub gone: BTreeMap<usize, RowSet>,
    pub counts: HashMap<Effect, u64>,
    pub has_repeats: bool,
}

impl Tally {
    /// Each of the rows has an effect, a file, a bucket of positions, their count and their bitmap.
    pub async fn of(run: &Run, bitmaps: &Bound) -> Result<Self> {
        let mut tally = Self::default();
        let mut matched: HashMap<usize, RowSet> = HashMap::new();
        let mut batches = run.driver.stream(run.last_stage(bitmaps).await?);
        while let Some(batch) = batches.try_next().await.map_err(|error| run.failure(error))? {
            let bitmaps = unskew_values::conform(batch.column(4), &unskew_values::to_arrow(&Type::Binary))?;
            for row in 0..batch.num_rows() {
                let effect = Effect::ALL[batch.column(0).as_primitive::<Int32Type>().value(row) as usize];
                let [file, bucket, mut count] =
                    [1, 2, 3].map(|column| batch.column(column).as_primitive::<Int64Type>().value(row).cast_unsigned());
                if effect != Effect::Insert {
                    let bits = arrow::util::bit_iterator::BitIndexIterator::new(
                        bitmaps.as_binary_view().value(row),
                        0,
                        BITMAP_ROWS as usize,
                    );
                    let rows: RowSet = bits.map(|bit| bucket * BITMAP_ROWS + bit as u64).collect();
                    let seen = matched.entry(file as usize).or_default();
                    tally.has_repeats |= rows.len() < count || !seen.is_disjoint(&rows);
                    count = rows.len();
                    *seen |= &rows;
                    if effect != Effect::None {
                        *tally.gone.entry(file as usize).or_default() |= rows;
                    }
                }
                *tally.counts.entry(effect).or_default() += count;
            }
        }
        Ok(tally)
    }

    pub fn count(&self, effect: Effect) -> u64 {
        self.counts.get(&effect).copied().unwrap_or(0)
    }
}
