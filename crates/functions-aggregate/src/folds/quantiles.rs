//! Approximate percentiles, from Greenwald and Khanna's summary of a group's values.
//!
//! The arguments are a double, a literal fraction or array of them, and the literal relative error. Values are inserted,
//! compressed and merged at the same points as in Spark, so the same partial groups give the same answer.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Float64Array, Int64Array};
use arrow::datatypes::{DataType, Float64Type, Int64Type};
use datafusion_common::{Result, ScalarValue, internal_err};
use datafusion_expr::AggregateUDF;
use itertools::{Itertools, izip};

use super::percentile::Fractions;
use super::{Arguments, Fold, Rows, aggregator, items, list, list_offsets};

/// Values wait until there are so many, and are then inserted together.
const MAX_PENDING: usize = 50_000;

pub fn approximate_percentile() -> Arc<AggregateUDF> {
    aggregator::<Quantiles>("percentile_approx", ())
}

/// A value that was kept. Its least possible rank is the sum of the gaps up to it, and its greatest is `slack` more.
#[derive(Clone, Copy, Debug)]
struct Sample {
    value: f64,
    gap: i64,
    slack: i64,
}

#[derive(Clone, Debug, Default)]
struct Summary {
    /// In the order of their values.
    samples: Vec<Sample>,
    /// How many values the samples stand for.
    count: i64,
    pending: Vec<f64>,
}

/// How far apart the ranks of neighbouring samples may be.
fn allowance(error: f64, count: i64) -> f64 {
    2.0 * error * count as f64
}

impl Summary {
    fn add(&mut self, value: f64, error: f64) {
        self.pending.push(value);
        if self.pending.len() >= MAX_PENDING {
            self.settle(error);
        }
    }

    fn settled(&self, error: f64) -> Cow<'_, Summary> {
        let mut summary = Cow::Borrowed(self);
        if !self.pending.is_empty() {
            summary.to_mut().settle(error);
        }
        summary
    }

    /// Inserts the values that are pending.
    fn settle(&mut self, error: f64) {
        if self.pending.is_empty() {
            return;
        }
        let mut pending = std::mem::take(&mut self.pending);
        pending.sort_unstable_by(f64::total_cmp);
        let mut earlier = std::mem::take(&mut self.samples).into_iter().peekable();
        for (index, value) in pending.iter().copied().enumerate() {
            self.samples.extend(earlier.peeking_take_while(|sample| sample.value <= value));
            self.count += 1;
            let is_extreme = self.samples.is_empty() || (earlier.peek().is_none() && index == pending.len() - 1);
            let slack = if is_extreme { 0 } else { allowance(error, self.count) as i64 };
            self.samples.push(Sample { value, gap: 1, slack });
        }
        self.samples.extend(earlier);
        self.compress(error);
    }

    /// From the greatest down, each sample takes in the ones before it as far as the error allows. The least one stays.
    fn compress(&mut self, error: f64) {
        let [least, middle @ .., greatest] = &self.samples[..] else { return };
        let allowance = allowance(error, self.count);
        let mut kept = Vec::new();
        let mut current = *greatest;
        for sample in middle.iter().rev() {
            if ((sample.gap + current.gap + current.slack) as f64) < allowance {
                current.gap += sample.gap;
            } else {
                kept.push(std::mem::replace(&mut current, *sample));
            }
        }
        kept.push(current);
        // Before a NaN, Spark loses it.
        if least.value <= current.value {
            kept.push(*least);
        }
        kept.reverse();
        self.samples = kept;
    }

    /// A sample that lies among those of the other summary becomes as uncertain as they may be.
    fn merge(&mut self, other: Summary, error: f64) {
        self.settle(error);
        if other.count == 0 {
            return;
        }
        if self.count == 0 {
            *self = other;
            return;
        }
        let widened = |sample: Sample, passed: usize, count: i64| {
            let slack = if passed > 0 { allowance(error, count) as i64 } else { 0 };
            Sample { slack: sample.slack + slack, ..sample }
        };
        let mut merged = Vec::with_capacity(self.samples.len() + other.samples.len());
        let mut ours = 0;
        let mut theirs = 0;
        while let (Some(our), Some(their)) = (self.samples.get(ours), other.samples.get(theirs)) {
            if our.value < their.value {
                merged.push(widened(*our, theirs, other.count));
                ours += 1;
            } else {
                merged.push(widened(*their, ours, self.count));
                theirs += 1;
            }
        }
        merged.extend(&self.samples[ours..]);
        merged.extend(&other.samples[theirs..]);
        self.samples = merged;
        self.count += other.count;
        self.compress(error);
    }

    /// The first sample whose possible ranks are all near enough to the fraction's. Nothing may be pending.
    fn at(&self, fraction: f64, error: f64) -> Option<f64> {
        let (least, greatest) = (self.samples.first()?, self.samples.last()?);
        if fraction <= error {
            return Some(least.value);
        }
        if fraction >= 1.0 - error {
            return Some(greatest.value);
        }
        let tolerance = self.samples.iter().map(|sample| sample.gap + sample.slack).max()? / 2;
        let rank = (fraction * self.count as f64).ceil() as i64;
        let mut least_rank = 0;
        let found = self.samples.iter().find(|sample| {
            least_rank += sample.gap;
            (least_rank + sample.slack - tolerance..=least_rank + tolerance).contains(&rank)
        });
        Some(found.unwrap_or(greatest).value)
    }
}

#[derive(Debug)]
struct Quantiles {
    fractions: Fractions,
    error: f64,
}

impl Fold for Quantiles {
    type Kind = ();
    type State = Summary;

    fn result_type((): (), arguments: &[DataType]) -> DataType {
        arguments[1].clone()
    }

    /// The samples' values, gaps and slacks, and the count.
    fn state_types((): (), _: &[DataType]) -> Vec<DataType> {
        let lists = [DataType::Float64, DataType::Int64, DataType::Int64].map(|item| DataType::new_list(item, true));
        lists.into_iter().chain([DataType::Int64]).collect()
    }

    fn new((): (), arguments: &Arguments) -> Result<Self> {
        let Some(ScalarValue::Float64(Some(error))) = arguments.constants[2] else {
            return internal_err!("a percentile's error is no literal");
        };
        Ok(Self { fractions: Fractions::of(arguments)?, error })
    }

    fn update(&mut self, rows: &mut Rows<Summary>, values: &[ArrayRef]) -> Result<()> {
        let numbers = values[0].as_primitive::<Float64Type>().values();
        rows.each_growing(values, Self::heap_size, |summary, row| summary.add(numbers[row], self.error));
        Ok(())
    }

    fn merge(&mut self, rows: &mut Rows<Summary>, states: &[ArrayRef]) -> Result<()> {
        let counts = states[3].as_primitive::<Int64Type>();
        rows.each_growing(states, Self::heap_size, |summary, row| {
            let samples = izip!(
                items::<Float64Type>(&states[0], row),
                items::<Int64Type>(&states[1], row),
                items::<Int64Type>(&states[2], row)
            );
            let samples = samples.map(|(&value, &gap, &slack)| Sample { value, gap, slack }).collect();
            summary.merge(Summary { samples, count: counts.value(row), pending: Vec::new() }, self.error);
        });
        Ok(())
    }

    fn export(&self, states: &[Summary]) -> Result<Vec<ArrayRef>> {
        let summaries = states.iter().map(|summary| summary.settled(self.error)).collect_vec();
        let offsets = list_offsets(summaries.iter().map(|summary| summary.samples.len()))?;
        let samples = || summaries.iter().flat_map(|summary| &summary.samples);
        let values = Float64Array::from_iter_values(samples().map(|sample| sample.value));
        let gaps = Int64Array::from_iter_values(samples().map(|sample| sample.gap));
        let slacks = Int64Array::from_iter_values(samples().map(|sample| sample.slack));
        Ok(vec![
            list(offsets.clone(), Arc::new(values), None)?,
            list(offsets.clone(), Arc::new(gaps), None)?,
            list(offsets, Arc::new(slacks), None)?,
            Arc::new(Int64Array::from_iter_values(summaries.iter().map(|summary| summary.count))),
        ])
    }

    fn finish(&self, states: &[Summary]) -> Result<ArrayRef> {
        self.fractions.results(states.iter().map(|summary| {
            let summary = summary.settled(self.error);
            self.fractions.iter().filter_map(|fraction| summary.at(*fraction, self.error)).collect()
        }))
    }

    fn heap_size(summary: &Summary) -> usize {
        summary.samples.capacity() * size_of::<Sample>() + summary.pending.capacity() * size_of::<f64>()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The expected values are those of Spark 4.3.0 for one partition.
    #[test]
    fn a_summary_of_several_insertions_is_sparks() {
        let percentiles = |error: f64, fractions: [f64; 4]| {
            let mut summary = Summary::default();
            for index in 1..=120_000i64 {
                summary.add((index * 7919 % 100_003) as f64, error);
            }
            fractions.map(|fraction| summary.settled(error).at(fraction, error).unwrap())
        };
        assert_eq!(percentiles(0.0001, [0.001, 0.1, 0.5, 0.999]), [91.0, 9993.0, 49_996.0, 99_898.0]);
        assert_eq!(percentiles(0.02, [0.1, 0.33, 0.5, 0.9]), [8387.0, 33_050.0, 49_116.0, 89_386.0]);
    }

    #[test]
    fn merged_summaries_drop_most_values_and_stay_within_their_error() {
        const COUNT: i64 = 300_007;
        let error = 0.001;
        for parts in [1, 2, 37] {
            let mut partial = vec![Summary::default(); parts];
            for index in 0..COUNT {
                partial[index as usize % parts].add((index * 7919 % COUNT) as f64, error);
            }
            let mut whole = Summary::default();
            for part in &partial {
                whole.merge(part.settled(error).into_owned(), error);
            }
            assert!(whole.count == COUNT && whole.samples.len() < COUNT as usize / 5, "{}", whole.samples.len());
            for fraction in [0.0, 0.01, 0.33, 0.5, 0.99, 1.0] {
                let found = whole.at(fraction, error).unwrap() / COUNT as f64;
                assert!((found - fraction).abs() <= error, "{found} for {fraction} from {parts} parts");
            }
        }
    }
}
