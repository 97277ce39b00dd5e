//! Ben-Haim and Tom-Tov's streaming histogram: each value is a bin, and the two nearest bins are joined when there are too many.
//!
//! The arguments are a double and the literal number of bins. The result is each bin's centre and height.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Float64Array, StructArray};
use arrow::datatypes::{DataType, Field, Fields, Float64Type};
use datafusion_common::{Result, ScalarValue, internal_err};
use datafusion_expr::AggregateUDF;

use super::{Arguments, Fold, Rows, aggregator, items, list, list_offsets};

pub fn histogram() -> Arc<AggregateUDF> {
    aggregator::<Histogram>("histogram_numeric", ())
}

#[derive(Clone, Copy, Debug)]
struct Bin {
    centre: f64,
    height: f64,
}

#[derive(Clone, Debug, Default)]
struct Bins {
    /// In the order of their centres.
    bins: Vec<Bin>,
    ties: TieBreaker,
}

impl Bins {
    fn add(&mut self, value: f64, most: usize) {
        let place = self.bins.partition_point(|bin| bin.centre < value);
        match self.bins.get_mut(place) {
            Some(bin) if bin.centre == value => bin.height += 1.0,
            _ => self.bins.insert(place, Bin { centre: value, height: 1.0 }),
        }
        self.trim(most);
    }

    fn trim(&mut self, most: usize) {
        while self.bins.len() > most {
            let place = self.nearest_pair();
            let upper = self.bins.remove(place + 1);
            let lower = self.bins[place];
            let height = lower.height + upper.height;
            let centre = lower.centre * (lower.height / height) + upper.centre / height * upper.height;
            self.bins[place] = Bin { centre, height };
        }
    }

    /// Each of several equally near pairs has the same chance.
    fn nearest_pair(&mut self) -> usize {
        let distance = |place: usize| self.bins[place + 1].centre - self.bins[place].centre;
        let mut nearest = 0;
        let mut equals = 1.0;
        for place in 1..self.bins.len() - 1 {
            if distance(place) < distance(nearest) {
                (nearest, equals) = (place, 1.0);
            } else if distance(place) == distance(nearest) {
                equals += 1.0;
                if self.ties.fraction() <= 1.0 / equals {
                    nearest = place;
                }
            }
        }
        nearest
    }
}

/// Java's `Random`, from the seed that Spark gives it for each group.
#[derive(Clone, Debug)]
struct TieBreaker(u64);

impl Default for TieBreaker {
    fn default() -> Self {
        Self(31183 ^ Self::MULTIPLIER)
    }
}

impl TieBreaker {
    const MULTIPLIER: u64 = 0x5_deec_e66d;

    fn bits(&mut self, count: u32) -> u64 {
        self.0 = self.0.wrapping_mul(Self::MULTIPLIER).wrapping_add(11) % (1 << 48);
        self.0 >> (48 - count)
    }

    fn fraction(&mut self) -> f64 {
        (self.bits(26) << 27 | self.bits(27)) as f64 / (1u64 << 53) as f64
    }
}

#[derive(Debug)]
struct Histogram {
    most: usize,
}

fn bin_fields() -> Fields {
    ["x", "y"].map(|name| Field::new(name, DataType::Float64, true)).into_iter().collect()
}

/// The centres and the heights of all groups' bins.
fn flattened(states: &[Bins]) -> Vec<ArrayRef> {
    let bins = || states.iter().flat_map(|state| &state.bins);
    vec![
        Arc::new(Float64Array::from_iter_values(bins().map(|bin| bin.centre))),
        Arc::new(Float64Array::from_iter_values(bins().map(|bin| bin.height))),
    ]
}

impl Fold for Histogram {
    type Kind = ();
    type State = Bins;

    fn result_type((): (), _: &[DataType]) -> DataType {
        DataType::new_list(DataType::Struct(bin_fields()), true)
    }

    fn state_types((): (), _: &[DataType]) -> Vec<DataType> {
        vec![DataType::new_list(DataType::Float64, true); 2]
    }

    fn new((): (), arguments: &Arguments) -> Result<Self> {
        match arguments.constants[1] {
            Some(ScalarValue::Int32(Some(most @ 2..))) => Ok(Self { most: most as usize }),
            _ => internal_err!("the number of bins is no literal"),
        }
    }

    fn update(&mut self, rows: &mut Rows<Bins>, values: &[ArrayRef]) -> Result<()> {
        let numbers = values[0].as_primitive::<Float64Type>().values();
        rows.each_growing(values, Self::heap_size, |state, row| state.add(numbers[row], self.most));
        Ok(())
    }

    fn merge(&mut self, rows: &mut Rows<Bins>, states: &[ArrayRef]) -> Result<()> {
        rows.each_growing(states, Self::heap_size, |state, row| {
            let others = items::<Float64Type>(&states[0], row).iter().zip(items::<Float64Type>(&states[1], row));
            state.bins.extend(others.map(|(&centre, &height)| Bin { centre, height }));
            state.bins.sort_by(|a, b| a.centre.total_cmp(&b.centre));
            state.trim(self.most);
        });
        Ok(())
    }

    fn export(&self, states: &[Bins]) -> Result<Vec<ArrayRef>> {
        let offsets = list_offsets(states.iter().map(|state| state.bins.len()))?;
        flattened(states).into_iter().map(|numbers| list(offsets.clone(), numbers, None)).collect()
    }

    fn finish(&self, states: &[Bins]) -> Result<ArrayRef> {
        let offsets = list_offsets(states.iter().map(|state| state.bins.len()))?;
        let known = states.iter().map(|state| !state.bins.is_empty()).collect();
        list(offsets, Arc::new(StructArray::try_new(bin_fields(), flattened(states), None)?), Some(known))
    }

    fn heap_size(state: &Bins) -> usize {
        state.bins.capacity() * size_of::<Bin>()
    }
}
