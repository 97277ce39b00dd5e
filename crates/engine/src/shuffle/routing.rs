//! Which bucket each row goes to. Nothing here is random, so a retried task routes its rows as before.

use arrow::array::{ArrayRef, RecordBatch};
use arrow::buffer::NullBuffer;
use arrow::row::{RowConverter, Rows, SortField};
use datafusion::common::Result;
use datafusion::common::hash_utils::{RandomState, create_hashes};
use datafusion::common::utils::normalize_float_zero;
use datafusion::physical_expr::{PhysicalExprRef, PhysicalSortExpr};
use datafusion::physical_expr_common::utils::evaluate_expressions_to_arrays;
use serde::{Deserialize, Serialize};

use super::bounds::Bounds;
use crate::operators::once_per_stretch;

/// The bucket of a row that is not written.
pub const DROPPED: u32 = u32::MAX;
const HASH_SEED: u64 = 0x756e_736b_6577;

#[derive(Clone, Debug)]
pub struct Routing {
    /// Hashed to place rows, and sampled to find hot keys.
    pub keys: Vec<PhysicalExprRef>,
    /// Compared to place rows in ranges, and sampled to choose those ranges.
    pub order: Vec<PhysicalSortExpr>,
    pub placement: Placement,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Placement {
    /// Rows are dealt out in turn. With one bucket they keep their order.
    Dealt {
        buckets: usize,
    },
    Hash {
        buckets: usize,
        nulls: Nulls,
    },
    /// A bucket for each of the `hot` hashes, which are sorted, and then `rest` for all others.
    Isolated {
        hot: Vec<u64>,
        rest: usize,
    },
    /// A bucket for each gap between `bounds`. Rows that equal several bounds are dealt out among them.
    Ranges {
        bounds: Vec<Vec<u8>>,
    },
}

/// What becomes of a row with NULL in its key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Nulls {
    Hashed,
    Dropped,
    /// It goes to one more bucket, after the others.
    Apart,
}

impl Routing {
    pub fn whole() -> Self {
        Self::by(Vec::new(), Placement::Dealt { buckets: 1 })
    }

    pub fn by(keys: Vec<PhysicalExprRef>, placement: Placement) -> Self {
        Self { keys, order: Vec::new(), placement }
    }

    pub fn buckets(&self) -> usize {
        match &self.placement {
            Placement::Dealt { buckets } => *buckets,
            Placement::Hash { buckets, nulls } => buckets + usize::from(*nulls == Nulls::Apart),
            Placement::Isolated { hot, rest } => hot.len() + rest,
            Placement::Ranges { bounds } => bounds.len() + 1,
        }
    }

    /// Appends the bucket of each row. `position` counts the rows that the task has routed before.
    pub fn place(&self, batch: &RecordBatch, position: usize, buckets: &mut Vec<u32>) -> Result<()> {
        let positions = position..position + batch.num_rows();
        let keys = || evaluate_expressions_to_arrays(&self.keys, batch);
        match &self.placement {
            Placement::Dealt { buckets: 1 } => buckets.extend(positions.map(|_| 0)),
            Placement::Dealt { buckets: count } => buckets.extend(positions.map(|row| (row % count) as u32)),
            Placement::Hash { buckets: count, nulls } => {
                buckets.extend(once_per_stretch(&keys()?, |keys| hashed_buckets(keys, *count, *nulls))?);
            }
            Placement::Isolated { hot, rest } => {
                // These rows share their first-level buckets, so other bits of the hash have to part them.
                let other = |hash: u64| hot.len() + bucket_of(hash.rotate_left(32), *rest);
                let place = |hash: &u64| hot.binary_search(hash).unwrap_or_else(|_| other(*hash)) as u32;
                let places = |keys: &[ArrayRef]| Ok(hashes(keys, keys[0].len())?.iter().map(place).collect());
                buckets.extend(once_per_stretch(&keys()?, places)?);
            }
            Placement::Ranges { bounds } => {
                let (rows, bounds) = (encode_order(&self.order, batch)?, Bounds::new(bounds));
                buckets.extend(rows.iter().zip(positions).map(|(row, position)| {
                    let equal = bounds.equal_to(row.data());
                    (equal.start + if equal.len() > 1 { 1 + position % (equal.len() - 1) } else { 0 }) as u32
                }));
            }
        }
        Ok(())
    }

    pub fn hash(&self, batch: &RecordBatch) -> Result<(Vec<ArrayRef>, Vec<u64>)> {
        let keys = evaluate_expressions_to_arrays(&self.keys, batch)?;
        hashes(&keys, batch.num_rows()).map(|hashes| (keys, hashes))
    }
}

fn hashes(keys: &[ArrayRef], rows: usize) -> Result<Vec<u64>> {
    let mut hashes = vec![0; rows];
    create_hashes(keys, &RandomState::with_seed(HASH_SEED), &mut hashes)?;
    Ok(hashes)
}

fn hashed_buckets(keys: &[ArrayRef], count: usize, nulls: Nulls) -> Result<Vec<u32>> {
    let mut buckets: Vec<_> = hashes(keys, keys[0].len())?.iter().map(|hash| bucket_of(*hash, count) as u32).collect();
    let valid = keys.iter().fold(None, |all, key| NullBuffer::union(all.as_ref(), key.logical_nulls().as_ref()));
    if let Some(valid) = valid.filter(|_| nulls != Nulls::Hashed) {
        let target = if nulls == Nulls::Apart { count as u32 } else { DROPPED };
        (!valid.inner()).set_indices().for_each(|row| buckets[row] = target);
    }
    Ok(buckets)
}

pub fn bucket_of(hash: u64, buckets: usize) -> usize {
    ((u128::from(hash.wrapping_mul(0x9e37_79b9_7f4a_7c15)) * buckets as u128) >> 64) as usize
}

/// The sort keys of each row as bytes that compare as the rows do.
pub fn encode_order(order: &[PhysicalSortExpr], batch: &RecordBatch) -> Result<Rows> {
    let columns = evaluate_expressions_to_arrays(order.iter().map(|key| &key.expr), batch)?;
    let columns: Vec<ArrayRef> = columns.iter().map(normalize_float_zero).collect();
    let fields =
        order.iter().zip(&columns).map(|(key, c)| SortField::new_with_options(c.data_type().clone(), key.options));
    Ok(RowConverter::new(fields.collect())?.convert_columns(&columns)?)
}
