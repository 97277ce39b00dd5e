//! Exact percentiles, from all of a group's values.
//!
//! The arguments are a double, a literal fraction or array of them, a literal that says whether the order descends, and
//! perhaps how often each row counts. For one fraction and no weights the driver uses a window instead, which it can cut.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Float64Array, Int64Array};
use arrow::datatypes::{DataType, Float64Type, Int64Type};
use datafusion_common::{DataFusionError, Result, ScalarValue, internal_err};
use datafusion_expr::AggregateUDF;

use super::{Arguments, Fold, Rows, aggregator, list, list_offsets};
use crate::conditions::NEGATIVE_VALUES_IN_FREQUENCY_EXPRESSION;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Method {
    /// Interpolates between two values.
    Continuous,
    /// The first value that the fraction of all values has been reached at.
    Discrete,
}

impl Method {
    pub fn aggregator(self) -> Arc<AggregateUDF> {
        aggregator::<Percentile>(if self == Method::Continuous { "percentile_cont" } else { "percentile_disc" }, self)
    }
}

#[derive(Debug)]
struct Percentile {
    method: Method,
    fractions: Fractions,
    is_descending: bool,
}

/// Where the percentiles are wanted.
#[derive(Debug)]
pub struct Fractions {
    each: Vec<f64>,
    gives_array: bool,
}

impl Fractions {
    /// They are the second argument.
    pub fn of(arguments: &Arguments) -> Result<Self> {
        let (each, gives_array) = match &arguments.constants[1] {
            Some(ScalarValue::Float64(Some(fraction))) => (vec![*fraction], false),
            Some(ScalarValue::List(list)) => (list.value(0).as_primitive::<Float64Type>().values().to_vec(), true),
            _ => return internal_err!("a percentile's fraction is no literal"),
        };
        Ok(Self { each, gives_array })
    }

    pub fn iter(&self) -> impl Iterator<Item = &f64> {
        self.each.iter()
    }

    /// A group without percentiles gives NULL.
    pub fn results(&self, results: impl Iterator<Item = Vec<f64>>) -> Result<ArrayRef> {
        if !self.gives_array {
            return Ok(Arc::new(results.map(|result| result.first().copied()).collect::<Float64Array>()));
        }
        let results: Vec<_> = results.collect();
        let known = results.iter().map(|result| !result.is_empty()).collect();
        list(list_offsets(results.iter().map(Vec::len))?, Arc::new(Float64Array::from(results.concat())), Some(known))
    }
}

/// A value, and how often it counts.
type Weighted = (f64, i64);

impl Percentile {
    fn of_group(&self, values: &[Weighted]) -> Vec<f64> {
        let mut sorted = values.to_vec();
        sorted.sort_unstable_by(|a, b| if self.is_descending { b.0.total_cmp(&a.0) } else { a.0.total_cmp(&b.0) });
        let mut total = 0i64;
        for (_, weight) in &mut sorted {
            total = total.saturating_add(*weight);
            *weight = total;
        }
        let at = |place: f64| sorted[sorted.partition_point(|(_, end)| *end <= place as i64).min(sorted.len() - 1)].0;
        let percentile = |fraction: &f64| {
            if self.method == Method::Discrete {
                return at((total as f64 * fraction).ceil() - 1.0);
            }
            let place = (total - 1) as f64 * fraction;
            let (low, high) = (at(place.floor()), at(place.ceil()));
            if low == high { low } else { (place.ceil() - place) * low + place.fract() * high }
        };
        self.fractions.iter().map(percentile).collect()
    }
}

impl Fold for Percentile {
    type Kind = Method;
    type State = Vec<Weighted>;

    fn result_type(_: Method, arguments: &[DataType]) -> DataType {
        arguments[1].clone()
    }

    fn state_types(_: Method, _: &[DataType]) -> Vec<DataType> {
        vec![DataType::new_list(DataType::Float64, true), DataType::new_list(DataType::Int64, true)]
    }

    fn new(method: Method, arguments: &Arguments) -> Result<Self> {
        Ok(Self {
            method,
            fractions: Fractions::of(arguments)?,
            is_descending: arguments.constants[2] == Some(true.into()),
        })
    }

    fn update(&mut self, rows: &mut Rows<Self::State>, values: &[ArrayRef]) -> Result<()> {
        let numbers = values[0].as_primitive::<Float64Type>().values();
        let weights = values.get(3).map(|weights| weights.as_primitive::<Int64Type>().values());
        let mut least_weight = 0;
        let mut added = 0;
        rows.each(values, |group, row| {
            let weight = weights.map_or(1, |weights| weights[row]);
            least_weight = weight.min(least_weight);
            if weight > 0 {
                group.push((numbers[row], weight));
                added += 1;
            }
        });
        rows.heap_growth += added * HELD_BYTES as isize;
        if least_weight < 0 {
            let message = format!("a percentile's frequency cannot be {least_weight}");
            return Err(DataFusionError::External(NEGATIVE_VALUES_IN_FREQUENCY_EXPRESSION.error(message).raised()));
        }
        Ok(())
    }

    fn merge(&mut self, rows: &mut Rows<Self::State>, states: &[ArrayRef]) -> Result<()> {
        let (numbers, weights) = (states[0].as_list::<i32>(), states[1].as_list::<i32>());
        let mut added = 0;
        rows.each(states, |group, row| {
            let (numbers, weights) = (numbers.value(row), weights.value(row));
            let weights = weights.as_primitive::<Int64Type>().values().iter().copied();
            group.extend(numbers.as_primitive::<Float64Type>().values().iter().copied().zip(weights));
            added += numbers.len();
        });
        rows.heap_growth += (added * HELD_BYTES) as isize;
        Ok(())
    }

    fn export(&self, states: &[Self::State]) -> Result<Vec<ArrayRef>> {
        let offsets = list_offsets(states.iter().map(Vec::len))?;
        let numbers = Float64Array::from_iter_values(states.iter().flatten().map(|(number, _)| *number));
        let weights = Int64Array::from_iter_values(states.iter().flatten().map(|(_, weight)| *weight));
        Ok(vec![list(offsets.clone(), Arc::new(numbers), None)?, list(offsets, Arc::new(weights), None)?])
    }

    fn finish(&self, states: &[Self::State]) -> Result<ArrayRef> {
        let results = states.iter().map(|group| if group.is_empty() { Vec::new() } else { self.of_group(group) });
        self.fractions.results(results)
    }

    fn heap_size(group: &Self::State) -> usize {
        group.len() * HELD_BYTES
    }
}

/// A vector may be half empty.
const HELD_BYTES: usize = 2 * size_of::<Weighted>();
