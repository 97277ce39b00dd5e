//! Puts rows into the parts that a job has asked for, with `repartition(n)` or `coalesce(n)`.

use std::ops::Range;
use std::sync::Arc;

use datafusion::common::{Result, plan_err};
use datafusion::physical_expr::expressions::Column;
use unskew_plan::Parts;

use super::fragment::{Exchanged, Fragment};
use super::state::Driver;
use crate::Plan;
use crate::shuffle::{Placement, Routing, Shuffle};

const MAX_PARTS: u32 = 100_000;

/// Where the rows of one part lie in a shuffle.
pub(super) struct Part {
    pub number: usize,
    pub bucket: usize,
    pub rows: Range<u64>,
}

impl Part {
    /// `places` count from the part's first row.
    pub fn read(&self, shuffle: &Shuffle, places: Range<u64>) -> Plan {
        shuffle.read_rows(self.bucket..self.bucket + 1, self.rows.start + places.start..self.rows.start + places.end)
    }
}

impl Driver {
    /// Whether the tasks that the rows have anyway will do as their parts.
    pub(super) fn is_in_parts(&self, rows: &Fragment, parts: &Parts<usize>) -> bool {
        let may_be_fewer = matches!(parts, Parts::AtMost(_) | Parts::Even(1));
        may_be_fewer && rows.assignments(&self.tuning).len() <= parts.count() as usize
    }

    /// Within a part the rows keep their order. Empty parts are left out.
    pub(super) async fn store_in_parts(&self, rows: Fragment, parts: Parts<usize>) -> Result<(Exchanged, Vec<Part>)> {
        let count = parts.count();
        if count > MAX_PARTS {
            return plan_err!("the job asks for {count} partitions, and the limit is {MAX_PARTS}");
        }
        let routing = parts.column().map_or_else(Routing::whole, |column| {
            let number = Arc::new(Column::new(rows.schema.field(*column).name(), *column));
            Routing::by(vec![number], Placement::Numbered { buckets: count as usize })
        });
        let stored = self.exchange(rows, routing).await?;
        let sizes = &stored.shuffle.sizes;
        let edge = |number: usize| (u128::from(sizes[0].rows) * number as u128).div_ceil(count.into()) as u64;
        let part = |number| match parts {
            Parts::Numbered(..) => Part { number, bucket: number, rows: 0..sizes[number].rows },
            Parts::Even(_) | Parts::AtMost(_) => Part { number, bucket: 0, rows: edge(number)..edge(number + 1) },
        };
        let filled = (0..count as usize).map(part).filter(|part| !part.rows.is_empty()).collect();
        Ok((stored, filled))
    }
}
