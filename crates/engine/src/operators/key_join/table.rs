//! One side of a join, indexed by its keys. It does not change once it is built, so any number of tasks may probe it.
//!
//! A large table has several parts, which different tasks build. A key's part follows from its bucket in the shuffle.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch, UInt32Array, new_null_array};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::compute::{interleave, take};
use datafusion::common::{Result, resources_err};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr_common::utils::evaluate_expressions_to_arrays;
use itertools::{Itertools, MinMaxResult};
use unskew_tables::key_hashes;

use super::keys::{Candidate, Keys};
use super::slots::{NO_ROW, Slots};
use crate::shuffle::bucket_of;

/// In a table of several parts, the low bits of an id are the row in its part, and the others the part.
const ROW_BITS: u32 = 24;
pub const MAX_PARTS: usize = 128;
pub const MAX_PART_ROWS: u64 = 1 << ROW_BITS;
/// Numbers index an array directly if that has no more than so many places for each row.
const PLACES_PER_ROW: u64 = 16;
const PLACES_IN_CACHE: u64 = 1 << 15;

/// Gives the first row that has a key.
enum Index {
    Direct { least: i64, firsts: Vec<u32> },
    Hashed(Slots),
}

/// The rows of each key in their order, by the first of them.
struct Groups {
    starts: Vec<u32>,
    ids: Vec<u32>,
}

pub struct Part {
    rows: RecordBatch,
    keys: Keys,
    index: Index,
    /// `None` if no key repeats.
    groups: Option<Groups>,
    /// The id of its first row.
    base: u32,
}

impl Part {
    /// `number` is its place in a table of several parts.
    pub fn new(rows: RecordBatch, keys: &[PhysicalExprRef], nulls_match: bool, number: Option<usize>) -> Result<Self> {
        let count = rows.num_rows();
        if count as u64 >= number.map_or(NO_ROW.into(), |_| MAX_PART_ROWS) {
            return resources_err!("a join cannot hold {count} rows in one table");
        }
        let columns = evaluate_expressions_to_arrays(keys, &rows)?;
        let keys = Keys::new(&columns, nulls_match)?;
        let matchable = || (0..count).filter(|row| keys.can_match(*row));
        let mut firsts_of_rows = vec![NO_ROW; count];
        let numbers = keys.as_numbers().filter(|_| number.is_none() && !nulls_match);
        let index = match numbers
            .and_then(|numbers| Some((numbers, narrow_range(matchable().map(|row| numbers[row]), count)?)))
        {
            Some((numbers, (least, places))) => {
                let mut firsts = vec![NO_ROW; places];
                for row in matchable() {
                    let first = &mut firsts[numbers[row].abs_diff(least) as usize];
                    *first = (*first).min(row as u32);
                    firsts_of_rows[row] = *first;
                }
                Index::Direct { least, firsts }
            }
            None => {
                let hashes = key_hashes(&columns, count)?;
                let mut slots = Slots::new(count);
                for row in matchable() {
                    firsts_of_rows[row] =
                        slots.insert(hashes[row], row as u32, |other| keys.are_equal(row, &keys, other));
                }
                Index::Hashed(slots)
            }
        };
        let base = (number.unwrap_or(0) as u32) << ROW_BITS;
        Ok(Self { groups: Groups::new(&firsts_of_rows, base), rows, keys, index, base })
    }

    pub fn rows(&self) -> &RecordBatch {
        &self.rows
    }

    fn slots(&self) -> Option<&Slots> {
        if let Index::Hashed(slots) = &self.index { Some(slots) } else { None }
    }
}

/// The least number and how many places reach to the greatest, if an array of that length pays.
fn narrow_range(numbers: impl Iterator<Item = i64>, rows: usize) -> Option<(i64, usize)> {
    let (least, greatest) = match numbers.minmax() {
        MinMaxResult::NoElements => (0, 0),
        MinMaxResult::OneElement(only) => (only, only),
        MinMaxResult::MinMax(least, greatest) => (least, greatest),
    };
    let distance = greatest.abs_diff(least);
    (distance < PLACES_IN_CACHE.max(PLACES_PER_ROW * rows as u64)).then(|| (least, distance as usize + 1))
}

impl Groups {
    fn new(firsts_of_rows: &[u32], base: u32) -> Option<Self> {
        let grouped = || (0u32..).zip(firsts_of_rows).filter(|(_, first)| **first != NO_ROW);
        if grouped().all(|(row, first)| row == *first) {
            return None;
        }
        // Each count lies two places on, so that filling the groups in leaves their starts behind.
        let mut starts = vec![0u32; firsts_of_rows.len() + 2];
        grouped().for_each(|(_, first)| starts[*first as usize + 2] += 1);
        (1..starts.len()).for_each(|at| starts[at] += starts[at - 1]);
        let mut ids = vec![0; firsts_of_rows.len()];
        for (row, first) in grouped() {
            let next = &mut starts[*first as usize + 1];
            ids[*next as usize] = base + row;
            *next += 1;
        }
        Some(Self { starts, ids })
    }
}

pub struct Table {
    parts: Vec<Arc<Part>>,
    /// The part for each bucket of the shuffle. Empty if there is one part.
    part_of_bucket: Vec<u8>,
}

impl Table {
    pub fn new(parts: Vec<Arc<Part>>, part_of_bucket: Vec<u8>) -> Self {
        Self { parts, part_of_bucket }
    }

    pub fn rows(&self) -> usize {
        self.parts.iter().map(|part| part.rows.num_rows()).sum()
    }

    pub fn has_repeats(&self) -> bool {
        self.parts.iter().any(|part| part.groups.is_some())
    }

    /// An id's part, and its row there.
    #[inline]
    fn locate(&self, id: u32) -> (usize, usize) {
        match self.part_of_bucket.is_empty() {
            true => (0, id as usize),
            false => ((id >> ROW_BITS) as usize, (id & ((1 << ROW_BITS) - 1)) as usize),
        }
    }

    /// For each row of some keys, the id of the first row here that has them.
    pub fn find(&self, columns: &[ArrayRef], nulls_match: bool) -> Result<Vec<u32>> {
        let keys = Keys::new(columns, nulls_match)?;
        let mut found: Vec<u32> = match (&self.parts[0].index, keys.as_numbers()) {
            (Index::Direct { least, firsts }, Some(numbers)) => {
                let first = |key: &i64| firsts.get(key.wrapping_sub(*least) as usize).copied().unwrap_or(NO_ROW);
                numbers.iter().map(first).collect()
            }
            _ => self.find_by_hash(&keys, &key_hashes(columns, columns[0].len())?),
        };
        if let Some(matchable) = &keys.matchable {
            (!matchable.inner()).set_indices().for_each(|row| found[row] = NO_ROW);
        }
        Ok(found)
    }

    /// It goes over all rows in short loops, so that the processor waits for many cache misses at once.
    fn find_by_hash(&self, keys: &Keys, hashes: &[u64]) -> Vec<u32> {
        let slots = self.parts.iter().filter_map(|part| part.slots()).collect_vec();
        let parts: Vec<u8> = match self.part_of_bucket.len() {
            0 => vec![0; hashes.len()],
            buckets => hashes.iter().map(|hash| self.part_of_bucket[bucket_of(*hash, buckets)]).collect(),
        };
        let slots_of = |row: usize| slots[usize::from(parts[row])];
        let mut found = (0..hashes.len()).map(|row| slots_of(row).first(hashes[row])).collect_vec();
        let mut candidates = Vec::with_capacity(hashes.len());
        for (row, id) in found.iter_mut().enumerate() {
            *id = slots_of(row).candidate(hashes[row], *id);
            if *id != NO_ROW && keys.can_match(row) {
                candidates.push(Candidate { row: row as u32, part: parts[row], held: *id });
                *id |= u32::from(parts[row]) << ROW_BITS;
            }
        }
        let held = self.parts.iter().map(|part| &part.keys).collect_vec();
        for (Candidate { row, part, .. }, _) in
            candidates.iter().zip(keys.surely_equal(&held, &candidates)).filter(|it| !it.1)
        {
            let row = *row as usize;
            let part = &self.parts[usize::from(*part)];
            found[row] = part.base | slots_of(row).find(hashes[row], |other| keys.are_equal(row, &part.keys, other));
        }
        found
    }

    /// The ids of all rows with the key of the `first`.
    #[inline]
    pub fn group<'a>(&'a self, first: &'a u32) -> &'a [u32] {
        let (part, row) = self.locate(*first);
        match &self.parts[part].groups {
            Some(Groups { starts, ids }) => &ids[starts[row] as usize..starts[row + 1] as usize],
            None => std::slice::from_ref(first),
        }
    }

    /// Prepares to take the rows with some ids. `NO_ROW` gives NULLs.
    pub fn picker(&self, ids: &[u32]) -> Picker<'_> {
        if self.part_of_bucket.is_empty() {
            let has_gaps = ids.contains(&NO_ROW);
            let nulls =
                has_gaps.then(|| NullBuffer::new(BooleanBuffer::collect_bool(ids.len(), |at| ids[at] != NO_ROW)));
            return Picker::Whole(&self.parts[0].rows, UInt32Array::new(ids.to_vec().into(), nulls));
        }
        let place = |id: &u32| if *id == NO_ROW { (self.parts.len(), 0) } else { self.locate(*id) };
        Picker::InParts { parts: &self.parts, places: ids.iter().map(place).collect(), has_gaps: ids.contains(&NO_ROW) }
    }
}

pub enum Picker<'a> {
    Whole(&'a RecordBatch, UInt32Array),
    InParts { parts: &'a [Arc<Part>], places: Vec<(usize, usize)>, has_gaps: bool },
}

impl Picker<'_> {
    pub fn column(&self, index: usize) -> Result<ArrayRef> {
        match self {
            Picker::Whole(rows, ids) if rows.num_rows() == 0 => {
                Ok(new_null_array(rows.column(index).data_type(), ids.len()))
            }
            Picker::Whole(rows, ids) => Ok(take(rows.column(index), ids, None)?),
            Picker::InParts { parts, places, has_gaps } => {
                let mut sources: Vec<&dyn Array> = parts.iter().map(|part| part.rows.column(index).as_ref()).collect();
                let null = new_null_array(sources[0].data_type(), 1);
                if *has_gaps {
                    sources.push(&null);
                }
                Ok(interleave(&sources, places)?)
            }
        }
    }
}
