//! What a scan knows of its columns before it reads a row, and how a join's keys narrow it.

use std::ops::RangeInclusive;
use std::sync::Arc;

use arrow::datatypes::Field;
use datafusion::common::Result;
use itertools::Itertools;
use unskew_stores::Stores;

use super::exec::{Narrowing, ScanExec};
use super::keys::{KeySet, whole_numbers};
use super::reader::{Decoder, Reader};
use super::sieve::KeyFilter;
use super::split::{Part, Split};
use crate::parquet::ColumnFacts;
use crate::scalar::array_of;

/// A guess looks at about this many splits.
const SAMPLED_SPLITS: usize = 64;

/// What the footers suggest for a column.
#[derive(Clone, Debug, Default)]
pub struct ColumnGuess {
    pub range: Option<RangeInclusive<i64>>,
    pub distinct: Option<u64>,
    pub null_share: f64,
}

/// Where a scan gets a column from, by its position there.
enum Origin {
    Stored(usize),
    Partition(usize),
    RowIndex,
}

fn covering(a: RangeInclusive<i64>, b: RangeInclusive<i64>) -> RangeInclusive<i64> {
    *a.start().min(b.start())..=*a.end().max(b.end())
}

impl ScanExec {
    fn origin(&self, column: usize) -> Origin {
        let Reader { schema, stored, .. } = &*self.reader;
        if schema.field(column).name() == unskew_plan::FileFact::RowIndex.column() {
            return Origin::RowIndex;
        }
        let position = |field: &Field| stored.fields().iter().position(|other| other.name() == field.name());
        let partitions_before = || schema.fields()[..column].iter().filter(|field| position(field).is_none()).count();
        position(schema.field(column)).map_or_else(|| Origin::Partition(partitions_before()), Origin::Stored)
    }

    /// `None` also where the footer has not been kept.
    fn facts(&self, split: &Split, column: usize) -> Option<ColumnFacts> {
        match (self.origin(column), &self.reader.decoder, &split.part) {
            (Origin::Partition(position), ..) => {
                let value = &split.partition_values[position];
                let number =
                    whole_numbers(&value.to_array().ok()?).filter(|_| !value.is_null()).map(|numbers| numbers[0]);
                let nulls = if value.is_null() { split.size().rows } else { 0 };
                Some(ColumnFacts {
                    range: number.map(|it| it..=it),
                    is_exact: true,
                    nulls: Some(nulls),
                    distinct: None,
                })
            }
            (Origin::Stored(_), Decoder::Parquet(decoder), Part::RowGroup(group)) => {
                decoder.facts(&split.file, group.index, self.reader.schema.field(column))
            }
            _ => None,
        }
    }

    pub fn guess(&self, column: usize) -> ColumnGuess {
        let splits = self.splits();
        let sampled = splits.iter().step_by(splits.len() / SAMPLED_SPLITS + 1).chain(splits.last());
        let known = sampled.filter_map(|split| Some((split.size().rows, self.facts(split, column)?))).collect_vec();
        let rows: u64 = known.iter().map(|(rows, _)| rows).sum();
        let nulls = known.iter().filter_map(|(_, facts)| facts.nulls).fold(0, u64::saturating_add);
        let range = known.iter().filter_map(|(_, facts)| facts.range.clone()).reduce(covering);
        // Values that repeat this often in every row group are likely to be the same in all.
        let few = |(rows, facts): &(u64, ColumnFacts)| facts.distinct.filter(|distinct| *distinct <= rows / 64);
        let distinct = match self.origin(column) {
            Origin::Partition(at) => {
                Some(splits.iter().map(|split| &split.partition_values[at]).dedup().count() as u64)
            }
            Origin::RowIndex => None,
            Origin::Stored(_) if range.is_some() => None,
            Origin::Stored(_) => {
                known.iter().map(few).collect::<Option<Vec<_>>>().and_then(|all| all.into_iter().max())
            }
        };
        ColumnGuess { range, distinct, null_share: (nulls as f64 / rows.max(1) as f64).min(1.0) }
    }

    /// The same scan, free to leave out the rows whose value in a column is not among some keys.
    pub fn with_key_filter(&self, column: usize, keys: &Arc<KeySet>) -> Result<Self> {
        let mut reader = Reader::clone(&self.reader);
        let mut splits = self.splits().to_vec();
        match self.origin(column) {
            Origin::RowIndex => {}
            Origin::Partition(_) if splits.is_empty() => {}
            Origin::Partition(at) => {
                let values = splits.iter().map(|split| Some(split.partition_values[at].clone())).collect();
                let values = array_of(values, &splits[0].partition_values[at].data_type())?;
                let passing = keys.test(&values)?;
                splits =
                    splits.into_iter().zip(&passing).filter_map(|(split, passes)| passes.then_some(split)).collect();
            }
            Origin::Stored(position) => {
                reader.key_filters.push(KeyFilter { column: position, keys: Arc::clone(keys) });
                let range = |split: &Split| keys.range().and(self.facts(split, column)?.range);
                splits.retain(|split| {
                    keys.distinct() > 0 && range(split).is_none_or(|range| keys.may_hold_one_of(range))
                });
            }
        }
        let narrowing = Narrowing {
            column: reader.schema.field(column).name().clone(),
            position: column,
            keys: keys.distinct(),
            skipped_splits: self.splits().len() - splits.len(),
        };
        let mut scan = Self::new(reader, splits);
        scan.narrowings = [&self.narrowings[..], &[narrowing]].concat();
        Ok(scan)
    }

    pub fn narrowings(&self) -> &[Narrowing] {
        &self.narrowings
    }

    /// The number of all rows, if the footers give it.
    pub fn counted_rows(&self) -> Option<u64> {
        let is_whole = self.reader.filter.is_none() && self.reader.key_filters.is_empty();
        self.length().filter(|_| is_whole && self.splits().iter().all(|split| split.amendments.is_none()))
    }

    /// How many values a column has that are not NULL, if every footer says so.
    pub fn counted_values(&self, column: usize) -> Option<u64> {
        let values = |split: &Split| split.size().rows.checked_sub(self.facts(split, column)?.nulls?);
        self.splits().iter().map(values).sum()
    }

    /// A column's least and greatest value, if every footer gives them. The inner `None` is for a column of NULLs.
    pub fn extremes(&self, column: usize) -> Option<Option<RangeInclusive<i64>>> {
        let mut ranges = Vec::new();
        for split in self.splits() {
            let facts = self.facts(split, column)?;
            if facts.nulls != Some(split.size().rows) {
                ranges.push(facts.range.filter(|_| facts.is_exact)?);
            }
        }
        Some(ranges.into_iter().reduce(covering))
    }

    /// Fails if a file has changed since it was listed, as reading it would.
    pub async fn check_versions(&self, stores: &Arc<Stores>) -> Result<()> {
        crate::parquet::check_versions(stores, self.splits().iter().map(|split| &split.file).dedup().cloned().collect())
            .await
    }
}
