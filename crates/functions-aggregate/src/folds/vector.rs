//! Sums of vectors of floats. A vector with a NULL in it is passed over.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Float32Array, Int64Array};
use arrow::datatypes::{DataType, Float32Type, Int64Type};
use datafusion_common::{DataFusionError, Result};
use datafusion_expr::AggregateUDF;

use super::{Arguments, Fold, Rows, aggregator, items, list, list_offsets};
use crate::conditions::VECTOR_DIMENSION_MISMATCH;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Total {
    Sum,
    Mean,
}

#[derive(Debug, Default)]
pub struct Sums {
    elements: Vec<f32>,
    vectors: i64,
}

impl Total {
    pub fn aggregator(self) -> Arc<AggregateUDF> {
        aggregator::<Total>(self.name(), self)
    }

    pub fn name(self) -> &'static str {
        if self == Total::Sum { "vector_sum" } else { "vector_avg" }
    }

    /// `count` says how many vectors a row stands for.
    fn add(rows: &mut Rows<Sums>, lists: &[ArrayRef], count: impl Fn(usize) -> i64) -> Result<()> {
        let mut mismatch = None;
        rows.each_growing(lists, Self::heap_size, |sums, row| {
            let vector = items::<Float32Type>(&lists[0], row);
            let vectors = count(row);
            match sums.vectors {
                _ if vectors == 0 => {}
                0 => sums.elements = vector.to_vec(),
                _ if sums.elements.len() != vector.len() => mismatch = Some([sums.elements.len(), vector.len()]),
                _ => sums.elements.iter_mut().zip(vector).for_each(|(sum, element)| *sum += element),
            }
            sums.vectors += vectors;
        });
        let Some([one, other]) = mismatch else { return Ok(()) };
        let error = VECTOR_DIMENSION_MISMATCH.error(format!("one vector has {one} elements, and another {other}"));
        Err(DataFusionError::External(error.raised()))
    }

    fn lists(states: &[Sums], divisor: impl Fn(&Sums) -> f32) -> Result<ArrayRef> {
        let elements = states.iter().flat_map(|sums| sums.elements.iter().map(|sum| sum / divisor(sums)));
        let has_vectors = states.iter().map(|sums| sums.vectors > 0).collect();
        let offsets = list_offsets(states.iter().map(|sums| sums.elements.len()))?;
        list(offsets, Arc::new(Float32Array::from_iter_values(elements)), Some(has_vectors))
    }
}

impl Fold for Total {
    type Kind = Total;
    type State = Sums;

    fn result_type(_: Total, _: &[DataType]) -> DataType {
        DataType::new_list(DataType::Float32, true)
    }

    fn state_types(total: Total, arguments: &[DataType]) -> Vec<DataType> {
        vec![Self::result_type(total, arguments), DataType::Int64]
    }

    fn new(total: Total, _: &Arguments) -> Result<Self> {
        Ok(total)
    }

    fn update(&mut self, rows: &mut Rows<Sums>, values: &[ArrayRef]) -> Result<()> {
        Self::add(rows, values, |row| i64::from(values[0].as_list::<i32>().value(row).null_count() == 0))
    }

    fn merge(&mut self, rows: &mut Rows<Sums>, states: &[ArrayRef]) -> Result<()> {
        Self::add(rows, states, |row| states[1].as_primitive::<Int64Type>().value(row))
    }

    fn export(&self, states: &[Sums]) -> Result<Vec<ArrayRef>> {
        let counts = Int64Array::from_iter_values(states.iter().map(|sums| sums.vectors));
        Ok(vec![Self::lists(states, |_| 1.0)?, Arc::new(counts)])
    }

    fn finish(&self, states: &[Sums]) -> Result<ArrayRef> {
        Self::lists(states, |sums| if *self == Total::Mean { sums.vectors as f32 } else { 1.0 })
    }

    fn heap_size(sums: &Sums) -> usize {
        size_of_val(&sums.elements[..])
    }
}
