//! The keys that one side of a join holds, as a filter for the other side's scan.
//!
//! Each key sets one bit of a ring. Whole numbers take neighbouring bits, so the 365 date keys of a year make an exact
//! filter of 64 bytes. Other keys take a bit by their hash, as in a Bloom filter. A key that is there always passes.

use std::ops::RangeInclusive;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::buffer::{BooleanBuffer, ScalarBuffer};
use arrow::datatypes::{DataType, Date32Type, Int8Type, Int16Type, Int32Type};
use datafusion::common::Result;
use datafusion::common::hash_utils::{RandomState, create_hashes};
use serde::{Deserialize, Serialize};

const RING_BITS: u32 = 22;
const RING_WORDS: usize = 1 << (RING_BITS - 6);
/// A ring that is not exact is folded until about one bit in this many is set.
const BITS_PER_KEY: u64 = 64;
/// A longer range is taken to hold a key without looking.
const LONGEST_SEARCH: u64 = 4096;
const HASH_SEED: u64 = 0x756e_736b_6577;

/// The hash of each row's keys, which is the same in every process.
pub fn key_hashes(keys: &[ArrayRef], rows: usize) -> Result<Vec<u64>> {
    let mut hashes = vec![0; rows];
    create_hashes(keys, &RandomState::with_seed(HASH_SEED), &mut hashes)?;
    Ok(hashes)
}

/// The values of a column of integers, dates or times. Those of NULLs are arbitrary.
pub fn whole_numbers(column: &dyn Array) -> Option<ScalarBuffer<i64>> {
    fn widened<T: Copy + Into<i64>>(values: &[T]) -> ScalarBuffer<i64> {
        values.iter().map(|value| (*value).into()).collect()
    }
    Some(match column.data_type() {
        DataType::Int8 => widened(column.as_primitive::<Int8Type>().values()),
        DataType::Int16 => widened(column.as_primitive::<Int16Type>().values()),
        DataType::Int32 => widened(column.as_primitive::<Int32Type>().values()),
        DataType::Date32 => widened(column.as_primitive::<Date32Type>().values()),
        DataType::Int64 | DataType::Timestamp(..) => {
            let data = column.to_data();
            ScalarBuffer::new(data.buffers()[0].clone(), data.offset(), data.len())
        }
        _ => return None,
    })
}

/// A key's bit, before it is wrapped round the ring. High bits turn the ring, so ids that differ only there are parted too.
fn place(key: i64) -> usize {
    let turn = ((key >> RING_BITS) as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
    (key as u64).wrapping_add(turn) as usize
}

/// The least and the greatest of some whole numbers.
type Bounds = Option<(i64, i64)>;

fn widest(a: Bounds, b: Bounds) -> Bounds {
    a.into_iter().chain(b).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
}

/// Notes the keys that one task writes.
pub struct KeyCollector {
    ring: Vec<u64>,
    bounds: Bounds,
}

impl Default for KeyCollector {
    fn default() -> Self {
        Self { ring: vec![0; RING_WORDS], bounds: None }
    }
}

impl KeyCollector {
    pub fn add(&mut self, column: &ArrayRef) -> Result<()> {
        let numbers = whole_numbers(column);
        let keys = numbers.clone().map_or_else(|| hashed(column), Ok)?;
        let mut least = i64::MAX;
        let mut greatest = i64::MIN;
        let mut add = |key: i64| {
            least = least.min(key);
            greatest = greatest.max(key);
            self.ring[place(key) / 64 % RING_WORDS] |= 1 << (place(key) % 64);
        };
        match column.logical_nulls() {
            Some(nulls) => nulls.valid_indices().for_each(|row| add(keys[row])),
            None => keys.iter().copied().for_each(add),
        }
        if numbers.is_some() && least <= greatest {
            self.bounds = widest(self.bounds, Some((least, greatest)));
        }
        Ok(())
    }

    pub fn finish(self) -> SeenKeys {
        let used = self.ring.into_iter().enumerate().filter(|(_, word)| *word != 0);
        SeenKeys { words: used.map(|(index, word)| (index as u32, word)).collect(), bounds: self.bounds }
    }
}

fn hashed(column: &ArrayRef) -> Result<ScalarBuffer<i64>> {
    Ok(key_hashes(std::slice::from_ref(column), column.len())?.into_iter().map(u64::cast_signed).collect())
}

/// What a task reports: the words of its ring that are not empty, each after its position.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SeenKeys {
    words: Vec<(u32, u64)>,
    bounds: Bounds,
}

#[derive(Clone, prost::Message)]
pub struct KeySet {
    /// Its length is a power of two.
    #[prost(fixed64, repeated, tag = 1)]
    ring: Vec<u64>,
    #[prost(sint64, tag = 2)]
    least: i64,
    #[prost(sint64, tag = 3)]
    greatest: i64,
    #[prost(uint64, tag = 4)]
    distinct: u64,
}

impl KeySet {
    pub fn union(parts: impl IntoIterator<Item = SeenKeys>) -> Self {
        let parts: Vec<_> = parts.into_iter().collect();
        let bounds = parts.iter().map(|part| part.bounds).fold(None, widest);
        let (least, greatest) = bounds.unwrap_or((i64::MIN, i64::MAX));
        let exact_words = (greatest.abs_diff(least) / 64 + 1).next_power_of_two();
        let mut ring = vec![0u64; exact_words.min(RING_WORDS as u64) as usize];
        let mask = ring.len() - 1;
        for (index, word) in parts.into_iter().flat_map(|part| part.words) {
            ring[index as usize & mask] |= word;
        }
        let set_bits: u64 = ring.iter().map(|word| u64::from(word.count_ones())).sum();
        let bits = 64.0 * ring.len() as f64;
        let distinct = match exact_words <= RING_WORDS as u64 {
            true => set_bits,
            // Some keys have shared a bit.
            false => (-bits * (1.0 - set_bits as f64 / (bits + 1.0)).ln()).round() as u64,
        };
        // A small ring stays in the processor's cache, and travels in every task.
        while ring.len() > 1024 && ring.len() as u64 * 32 >= distinct * BITS_PER_KEY {
            let upper = ring.split_off(ring.len() / 2);
            ring.iter_mut().zip(upper).for_each(|(word, other)| *word |= other);
        }
        Self { ring, least, greatest, distinct }
    }

    /// About how many keys there are.
    pub fn distinct(&self) -> u64 {
        self.distinct
    }

    /// The least and the greatest key, if they are whole numbers.
    pub fn range(&self) -> Option<RangeInclusive<i64>> {
        ((self.least, self.greatest) != (i64::MIN, i64::MAX)).then_some(self.least..=self.greatest)
    }

    /// The share of other keys within the range that pass as well.
    pub fn leakage(&self) -> f64 {
        let bits = 64 * self.ring.len() as u64;
        if self.greatest.abs_diff(self.least) < bits {
            0.0
        } else {
            1.0 - (-(self.distinct as f64) / bits as f64).exp()
        }
    }

    fn may_hold(&self, key: i64) -> bool {
        let word = self.ring[(place(key) / 64) & (self.ring.len() - 1)];
        (self.least <= key) & (key <= self.greatest) & (word >> (place(key) % 64) & 1 == 1)
    }

    /// For a set of whole numbers.
    pub fn may_hold_one_of(&self, keys: RangeInclusive<i64>) -> bool {
        let first = self.least.max(*keys.start());
        let last = self.greatest.min(*keys.end());
        let is_long = last.abs_diff(first) > LONGEST_SEARCH;
        self.distinct > 0 && first <= last && (is_long || (first..=last).any(|key| self.may_hold(key)))
    }

    /// The rows whose key may be in the set. NULL is not.
    pub fn test(&self, column: &ArrayRef) -> Result<BooleanBuffer> {
        let keys = whole_numbers(column).map_or_else(|| hashed(column), Ok)?;
        let passing = match self.least >> RING_BITS == self.greatest >> RING_BITS {
            // All keys within the range turn the ring alike.
            true => {
                let first = place(self.least);
                let span = self.greatest.abs_diff(self.least);
                let mask = self.ring.len() - 1;
                let ring = &self.ring[..=mask];
                bits_of(&keys, |key| {
                    let offset = key.wrapping_sub(self.least) as u64;
                    let place = first.wrapping_add(offset as usize);
                    u64::from(offset <= span) & (ring[(place / 64) & mask] >> (place % 64))
                })
            }
            false => bits_of(&keys, |key| self.may_hold(key).into()),
        };
        Ok(match column.logical_nulls() {
            Some(nulls) => &passing & nulls.inner(),
            None => passing,
        })
    }
}

fn bits_of(keys: &[i64], bit: impl Fn(i64) -> u64) -> BooleanBuffer {
    let byte = |keys: &[i64]| keys.iter().enumerate().fold(0, |byte, (at, key)| byte | bit(*key) << at) as u8;
    let (eights, rest) = keys.as_chunks::<8>();
    let mut bytes = Vec::with_capacity(eights.len() + 1);
    bytes.extend(eights.iter().map(|eight| byte(eight)));
    bytes.push(byte(rest));
    BooleanBuffer::new(bytes.into(), 0, keys.len())
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{Int32Array, Int64Array, StringViewArray};

    use super::*;

    fn set_of(tasks: &[ArrayRef]) -> KeySet {
        KeySet::union(tasks.iter().map(|column| {
            let mut collector = KeyCollector::default();
            collector.add(column).unwrap();
            collector.finish()
        }))
    }

    #[test]
    fn near_numbers_make_an_exact_set_whatever_their_width() {
        let set =
            set_of(&[Arc::new(Int32Array::from(vec![Some(700), None])), Arc::new(Int32Array::from(vec![5, 9, 5]))]);
        let asked: ArrayRef = Arc::new(Int64Array::from_iter((0..5000).map(|key| (key > 0).then_some(key))));
        assert_eq!(set.test(&asked).unwrap().set_indices().collect::<Vec<_>>(), [5, 9, 700]);
        assert_eq!((set.distinct(), set.leakage()), (3, 0.0));
        assert_eq!([0..=4, 6..=9, 10..=699].map(|keys| set.may_hold_one_of(keys)), [false, true, false]);
    }

    #[test]
    fn few_other_strings_pass() {
        let names = |numbers: std::ops::Range<u32>| -> ArrayRef {
            Arc::new(StringViewArray::from_iter_values(numbers.map(|number| format!("a rather long name {number}"))))
        };
        let set = set_of(&[names(0..3000), names(2000..5000)]);
        assert_eq!(set.test(&names(0..5000)).unwrap().count_set_bits(), 5000);
        assert!(set.test(&names(5000..15_000)).unwrap().count_set_bits() < 400);
        assert!((4900..5100).contains(&set.distinct()));
    }

    proptest::proptest! {
        #[test]
        fn every_key_passes(keys in proptest::collection::vec(proptest::num::i64::ANY, 0..200), shift in 0..64) {
            let keys: Vec<i64> = keys.into_iter().map(|key| key >> shift).collect();
            let column: ArrayRef = Arc::new(Int64Array::from(keys.clone()));
            let set = set_of(&[column.slice(0, keys.len() / 2), column.slice(keys.len() / 2, keys.len().div_ceil(2))]);
            assert_eq!(set.test(&column).unwrap().count_set_bits(), keys.len());
            assert!(keys.iter().all(|key| set.may_hold_one_of(key.saturating_sub(3)..=*key)));
        }
    }
}
