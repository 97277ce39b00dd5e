//! Brings each partition's rows together and puts them in order.
//!
//! Partitions are found by hashing, and only the rows within one are compared. With millions of small partitions that
//! is far less work than sorting on the keys.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, UInt32Array};
use arrow::compute::{LexicographicalComparator, SortColumn, cast};
use arrow::datatypes::{DataType, Field, Float64Type, Int64Type, Schema};
use datafusion::common::Result;
use datafusion::common::utils::normalize_float_zero;
use datafusion::physical_plan::aggregates::group_values::new_group_values;
use datafusion::physical_plan::aggregates::order::GroupOrdering;

use super::spec::{OrderKey, WindowSpec};
use crate::operators::{BATCH_ROWS, once_per_stretch};
use crate::shuffle::sort_by_bucket;

/// A row, after a number that orders it unless two are equal.
type Entry = (u64, u32);

pub struct Partitions {
    pub starts: Vec<u32>,
    entries: Vec<Entry>,
    keys: Vec<ArrayRef>,
    comparator: Option<LexicographicalComparator>,
}

impl Partitions {
    pub fn find(spec: &WindowSpec, batch: &RecordBatch) -> Result<Self> {
        let rows = batch.num_rows();
        let value = |column| values(spec, column, batch);
        let keys = keys(spec, batch)?;
        let sort_column = |key: &OrderKey| Ok(SortColumn { values: value(key.column)?, options: Some(key.options()) });
        let order = spec.shape.order.iter().map(sort_column).collect::<Result<Vec<_>>>()?;
        let (partitions, count) = number_partitions(&keys, rows)?;
        let (starts, grouped) = sort_by_bucket(&partitions, count);
        let prefixes = order
            .first()
            .zip(spec.shape.order.first())
            .map(|(column, key)| prefixes(&column.values, *key))
            .transpose()?;
        let entry = |row: u32| (prefixes.as_ref().map_or(0, |prefixes| prefixes[row as usize]), row);
        let comparator = (!order.is_empty()).then(|| LexicographicalComparator::try_new(&order)).transpose()?;
        Ok(Self { starts, entries: grouped.into_iter().map(entry).collect(), keys, comparator })
    }

    /// The rows in order. With `by_key` the partitions are in the order of their keys too.
    pub fn sorted(mut self, by_key: bool) -> Result<UInt32Array> {
        let mut runs: Vec<_> = self.starts.windows(2).map(|run| run[0] as usize..run[1] as usize).collect();
        if let Some(comparator) = &self.comparator {
            for entries in runs.iter().filter(|run| run.len() > 1) {
                let entries = &mut self.entries[entries.clone()];
                entries.sort_unstable_by_key(|(prefix, _)| *prefix);
                for ties in entries.chunk_by_mut(|a, b| a.0 == b.0).filter(|ties| ties.len() > 1) {
                    ties.sort_unstable_by(|a, b| comparator.compare(a.1 as usize, b.1 as usize).then(a.1.cmp(&b.1)));
                }
            }
        }
        if by_key && runs.len() > 1 {
            let keys: Vec<_> =
                self.keys.iter().map(|key| SortColumn { values: Arc::clone(key), options: None }).collect();
            let comparator = LexicographicalComparator::try_new(&keys)?;
            runs.sort_by(|a, b| comparator.compare(self.entries[a.start].1 as usize, self.entries[b.start].1 as usize));
        }
        let mut order = Vec::with_capacity(self.entries.len());
        for run in runs {
            order.extend(self.entries[run].iter().map(|(_, row)| *row));
        }
        Ok(order.into())
    }

    /// As [`Self::sorted`] by key, but a lone partition only has its first row in place.
    pub fn least_first(self) -> Result<UInt32Array> {
        let Some(comparator) = self.comparator.as_ref().filter(|_| self.starts.len() == 2) else {
            return self.sorted(true);
        };
        let compare =
            |a: &&Entry, b: &&Entry| a.0.cmp(&b.0).then_with(|| comparator.compare(a.1 as usize, b.1 as usize));
        let mut order: Vec<u32> = (0..self.entries.len() as u32).collect();
        self.entries.iter().min_by(compare).inspect(|(_, least)| order.swap(0, *least as usize));
        Ok(order.into())
    }

    /// The first `count` rows of each partition, and with `ties` all that equal the last of those. In no order.
    pub fn best(mut self, count: usize, ties: bool) -> UInt32Array {
        let fully = |a: &Entry, b: &Entry| {
            self.comparator.as_ref().map_or(Ordering::Equal, |c| c.compare(a.1 as usize, b.1 as usize))
        };
        let compare = |a: &Entry, b: &Entry| a.0.cmp(&b.0).then_with(|| fully(a, b));
        let mut kept = Vec::with_capacity(self.entries.len());
        for run in self.starts.windows(2) {
            let entries = &mut self.entries[run[0] as usize..run[1] as usize];
            if entries.len() > count {
                let (_, last, rest) = entries.select_nth_unstable_by(count - 1, compare);
                kept.extend(rest.iter().filter(|entry| ties && compare(entry, last).is_eq()).map(|(_, row)| *row));
            }
            kept.extend(entries.iter().take(count).map(|(_, row)| *row));
        }
        kept.into()
    }
}

fn values(spec: &WindowSpec, column: usize, batch: &RecordBatch) -> Result<ArrayRef> {
    Ok(normalize_float_zero(&spec.exprs[column].evaluate(batch)?.into_array(batch.num_rows())?))
}

fn keys(spec: &WindowSpec, batch: &RecordBatch) -> Result<Vec<ArrayRef>> {
    spec.shape.keys.iter().map(|key| values(spec, *key, batch)).collect()
}

/// Numbers the rows of each partition from 1, as they come.
pub fn numbers(spec: &WindowSpec, batch: &RecordBatch) -> Result<ArrayRef> {
    let (partitions, count) = number_partitions(&keys(spec, batch)?, batch.num_rows())?;
    let mut seen = vec![0; count];
    let number = |partition: u32| {
        seen[partition as usize] += 1;
        seen[partition as usize]
    };
    Ok(Arc::new(arrow::array::UInt64Array::from_iter_values(partitions.into_iter().map(number))))
}

/// A number for each row that those with equal keys share, and how many such numbers there are.
pub fn number_partitions(keys: &[ArrayRef], rows: usize) -> Result<(Vec<u32>, usize)> {
    if keys.is_empty() {
        return Ok((vec![0; rows], 1));
    }
    let fields: Vec<_> = keys.iter().map(|key| Field::new("key", key.data_type().clone(), key.is_nullable())).collect();
    let mut known = new_group_values(Arc::new(Schema::new(fields)), &GroupOrdering::None)?;
    let mut numbers = Vec::with_capacity(rows);
    for start in (0..rows).step_by(BATCH_ROWS) {
        let slices: Vec<_> = keys.iter().map(|key| key.slice(start, BATCH_ROWS.min(rows - start))).collect();
        let of_slice = once_per_stretch(&slices, |keys| {
            let mut numbers = Vec::with_capacity(keys[0].len());
            known.intern(keys, &mut numbers).map(|()| numbers)
        });
        numbers.extend(of_slice?.iter().map(|number| *number as u32));
    }
    Ok((numbers, known.len()))
}

/// Numbers that never contradict the order of the values.
fn prefixes(values: &ArrayRef, key: OrderKey) -> Result<Vec<u64>> {
    const SIGN: u64 = 1 << 63;
    let leading = |bytes: &[u8]| u64::from_be_bytes(std::array::from_fn(|at| bytes.get(at).copied().unwrap_or(0)));
    let mut prefixes: Vec<u64> = match values.data_type() {
        whole if whole.is_signed_integer() || matches!(whole, DataType::Date32 | DataType::Timestamp(..)) => {
            cast(values, &DataType::Int64)?
                .as_primitive::<Int64Type>()
                .values()
                .iter()
                .map(|n| *n as u64 ^ SIGN)
                .collect()
        }
        DataType::Float64 => {
            let ordered = |x: &f64| if x.is_sign_negative() { !x.to_bits() } else { x.to_bits() | SIGN };
            values.as_primitive::<Float64Type>().values().iter().map(ordered).collect()
        }
        DataType::Decimal128(..) => {
            let clamped = |n: &i128| (*n).clamp(i64::MIN.into(), i64::MAX.into()) as u64 ^ SIGN;
            values.as_primitive::<arrow::datatypes::Decimal128Type>().values().iter().map(clamped).collect()
        }
        DataType::Utf8View => {
            values.as_string_view().iter().map(|text| leading(text.unwrap_or_default().as_bytes())).collect()
        }
        _ => vec![0; values.len()],
    };
    if key.descending {
        prefixes.iter_mut().for_each(|prefix| *prefix = !*prefix);
    }
    for row in values.logical_nulls().map(|valid| !valid.inner()).iter().flat_map(|nulls| nulls.set_indices()) {
        prefixes[row] = if key.nulls_first { 0 } else { u64::MAX };
    }
    Ok(prefixes)
}
