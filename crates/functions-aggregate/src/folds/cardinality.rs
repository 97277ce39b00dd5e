//! The approximate number of distinct values, by HyperLogLog++ with Spark's constants.
//!
//! The arguments are a value's 64-bit hash and the literal precision, which is how many of its bits choose a register.
//! A register keeps the longest run of zeros that the remaining bits began with, so no order of merging changes the answer.

use std::sync::{Arc, LazyLock};

use arrow::array::{ArrayRef, AsArray, BinaryViewArray, Int64Array};
use arrow::datatypes::{DataType, Int64Type};
use datafusion_common::{Result, ScalarValue, internal_err};
use datafusion_expr::AggregateUDF;
use itertools::Itertools;

use super::{Arguments, Fold, Rows, aggregator};

pub const LEAST_PRECISION: i32 = 4;
/// A register's number and its rank fit in 32 bits together.
pub const GREATEST_PRECISION: i32 = 32 - RANK_BITS as i32;
const RANK_BITS: u32 = 6;
/// The bias at an estimate is the mean of so many measured ones.
const NEIGHBOURS: usize = 6;

pub fn approximate_count() -> Arc<AggregateUDF> {
    aggregator::<Cardinality>("approx_count_distinct", ())
}

/// A byte for each register. A small group instead has four for each rank that it has met, which is fewer in all.
#[derive(Clone, Debug, Default)]
struct Registers(Vec<u8>);

#[derive(Debug)]
struct Cardinality {
    precision: u32,
}

/// The register and the rank of each entry of a small group.
fn entries(bytes: &[u8]) -> impl Iterator<Item = (usize, u8)> {
    let entries = bytes.as_chunks().0.iter().map(|entry| u32::from_le_bytes(*entry));
    entries.map(|entry| ((entry >> RANK_BITS) as usize, (entry % (1 << RANK_BITS)) as u8))
}

impl Cardinality {
    fn size(&self) -> usize {
        1 << self.precision
    }

    #[inline]
    fn add(&self, registers: &mut Registers, hash: u64) {
        let rest = hash << self.precision | 1 << (self.precision - 1);
        self.raise(registers, (hash >> (64 - self.precision)) as usize, rest.leading_zeros() as u8 + 1);
    }

    #[inline]
    fn raise(&self, registers: &mut Registers, register: usize, rank: u8) {
        if registers.0.len() + size_of::<u32>() < self.size() {
            return registers.0.extend(((register as u32) << RANK_BITS | u32::from(rank)).to_le_bytes());
        }
        let ranks = self.spread(registers);
        ranks[register] = ranks[register].max(rank);
    }

    /// The rank in each register.
    #[inline]
    fn spread<'a>(&self, registers: &'a mut Registers) -> &'a mut [u8] {
        if registers.0.len() < self.size() {
            let mut ranks = vec![0; self.size()];
            for (register, rank) in entries(&registers.0) {
                ranks[register] = rank.max(ranks[register]);
            }
            registers.0 = ranks;
        }
        &mut registers.0
    }

    fn absorb(&self, registers: &mut Registers, other: &[u8]) {
        if other.len() < self.size() {
            return entries(other).for_each(|(register, rank)| self.raise(registers, register, rank));
        }
        for (rank, other) in self.spread(registers).iter_mut().zip(other) {
            *rank = (*rank).max(*other);
        }
    }

    fn estimate(&self, registers: &Registers) -> i64 {
        let mut registers = registers.clone();
        let ranks = self.spread(&mut registers);
        let size = ranks.len() as f64;
        let alpha = match self.precision {
            4 => 0.673,
            5 => 0.697,
            6 => 0.709,
            _ => 0.7213 / (1.0 + 1.079 / size),
        };
        let raw = alpha * size * size / ranks.iter().map(|rank| 1.0 / (1u64 << rank) as f64).sum::<f64>();
        let empty = ranks.iter().filter(|rank| **rank == 0).count();
        let linear = size * (size / empty as f64).ln();
        let measured = MEASURED.get(self.precision as usize - LEAST_PRECISION as usize);
        let is_small = raw <= 2.5 * size || measured.is_some_and(|measured| linear <= measured.linear_limit);
        let estimate = match measured {
            _ if empty > 0 && is_small => linear,
            Some(measured) if raw < 5.0 * size => raw - measured.bias_at(raw),
            _ => raw,
        };
        estimate.round() as i64
    }
}

/// How estimates of one precision were found to err.
struct Measured {
    /// Up to here, counting the empty registers is the better estimate.
    linear_limit: f64,
    estimates: Vec<f64>,
    biases: Vec<f64>,
}

static MEASURED: LazyLock<Vec<Measured>> = LazyLock::new(|| {
    let numbers = |text: &str| text.split_whitespace().filter_map(|number| number.parse().ok()).collect_vec();
    let measured = |line: &str| {
        let (limit, estimates, biases) = line.split(';').collect_tuple()?;
        Some(Measured { linear_limit: limit.parse().ok()?, estimates: numbers(estimates), biases: numbers(biases) })
    };
    include_str!("cardinality_bias.txt").lines().filter(|line| !line.starts_with('#')).filter_map(measured).collect()
});

impl Measured {
    fn bias_at(&self, raw: f64) -> f64 {
        let distance = |index: usize| (raw - self.estimates[index]).powi(2);
        let mut first = self.place_of(raw).saturating_sub(NEIGHBOURS - 1);
        while first + NEIGHBOURS < self.estimates.len() && distance(first + NEIGHBOURS) < distance(first) {
            first += 1;
        }
        let nearest = &self.biases[first..self.biases.len().min(first + NEIGHBOURS)];
        nearest.iter().sum::<f64>() / nearest.len() as f64
    }

    /// The estimates are not quite in order, so the search must halve them where Java's does.
    fn place_of(&self, raw: f64) -> usize {
        let mut start = 0;
        let mut end = self.estimates.len();
        while start < end {
            let middle = (start + end - 1) / 2;
            if self.estimates[middle] < raw { start = middle + 1 } else { end = middle }
        }
        start
    }
}

impl Fold for Cardinality {
    type Kind = ();
    type State = Registers;

    fn result_type((): (), _: &[DataType]) -> DataType {
        DataType::Int64
    }

    fn state_types((): (), _: &[DataType]) -> Vec<DataType> {
        vec![DataType::BinaryView]
    }

    fn new((): (), arguments: &Arguments) -> Result<Self> {
        match arguments.constants[1] {
            Some(ScalarValue::Int32(Some(precision))) => Ok(Self { precision: precision as u32 }),
            _ => internal_err!("the precision of a count is no literal"),
        }
    }

    fn update(&mut self, rows: &mut Rows<Registers>, values: &[ArrayRef]) -> Result<()> {
        let hashes = values[0].as_primitive::<Int64Type>().values();
        rows.each_growing(values, Self::heap_size, |registers, row| self.add(registers, hashes[row].cast_unsigned()));
        Ok(())
    }

    fn merge(&mut self, rows: &mut Rows<Registers>, states: &[ArrayRef]) -> Result<()> {
        let others = states[0].as_binary_view();
        rows.each_growing(states, Self::heap_size, |registers, row| self.absorb(registers, others.value(row)));
        Ok(())
    }

    fn export(&self, states: &[Registers]) -> Result<Vec<ArrayRef>> {
        Ok(vec![Arc::new(BinaryViewArray::from_iter_values(states.iter().map(|registers| &registers.0)))])
    }

    fn finish(&self, states: &[Registers]) -> Result<ArrayRef> {
        Ok(Arc::new(Int64Array::from_iter_values(states.iter().map(|registers| self.estimate(registers)))))
    }

    fn heap_size(registers: &Registers) -> usize {
        registers.0.capacity()
    }
}

#[cfg(test)]
mod tests {
    use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

    use super::*;

    #[test]
    fn each_precision_up_to_18_has_its_measurements() {
        assert_eq!(MEASURED.len(), 15);
        assert!(MEASURED.iter().all(|it| it.estimates.len() >= 79 && it.estimates.len() == it.biases.len()));
    }

    #[test]
    fn small_and_large_parts_merge_to_the_estimate_of_the_whole() {
        let fold = Cardinality { precision: 9 };
        let of = |values: std::ops::Range<u64>| {
            let mut registers = Registers::default();
            values
                .for_each(|value| fold.add(&mut registers, BuildHasherDefault::<DefaultHasher>::new().hash_one(value)));
            registers
        };
        for (cut, count) in [(0, 5), (20, 40), (100, 200), (10, 2000), (1990, 2000), (5000, 10_000)] {
            let mut merged = of(0..cut);
            fold.absorb(&mut merged, &of(cut..count).0);
            let estimate = fold.estimate(&merged);
            assert_eq!(estimate, fold.estimate(&of(0..count)));
            assert!(estimate.abs_diff(count as i64) <= count / 6, "{estimate} for {count}");
        }
    }
}
