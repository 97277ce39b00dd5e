//! Which columns of a new file a dictionary would only slow down. Like Spark's writer, this goes by the first rows.

use arrow::array::{ArrayRef, RecordBatch};
use datafusion::common::hash_utils::{RandomState, create_hashes};
use itertools::Itertools;

/// Fewer values say too little.
const LEAST_VALUES: usize = 1000;
const MOST_DISTINCT_SHARE: f64 = 0.9;

pub fn varied_columns(rows: &RecordBatch) -> Vec<usize> {
    rows.columns().iter().positions(is_varied).collect()
}

fn is_varied(column: &ArrayRef) -> bool {
    let values = column.len() - column.null_count();
    if values < LEAST_VALUES || column.data_type().is_nested() {
        return false;
    }
    let mut hashes = vec![0; column.len()];
    create_hashes([column], &RandomState::default(), &mut hashes)
        .is_ok_and(|hashes| hashes.iter().unique().count() as f64 > MOST_DISTINCT_SHARE * values as f64)
}
