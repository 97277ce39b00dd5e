//! The sum of whole numbers or decimals, in 128 bits.
//!
//! The result is a decimal of 38 digits that may hold more, which the function then checks against its own type.

use std::sync::Arc;

use arrow::array::{ArrayRef, ArrowPrimitiveType, AsArray, Decimal128Array};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::datatypes::{DataType, Decimal128Type, Int32Type, Int64Type};
use datafusion_common::Result;
use datafusion_expr::AggregateUDF;
use unskew_values::total;

use super::{Arguments, Fold, Rows, aggregator};

/// Takes an int, a bigint or a decimal.
pub fn exact_sum() -> Arc<AggregateUDF> {
    aggregator::<Sum>("exact_sum", ())
}

#[derive(Debug)]
struct Sum {
    result: DataType,
    /// Until a summand has more than 64 bits, it would take 2^64 rows for a total to overflow.
    has_met_large: bool,
}

/// An `Option` would double the memory of each group.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Total(i128);

const EMPTY: Total = Total(i128::MIN);

impl Default for Total {
    fn default() -> Self {
        EMPTY
    }
}

impl Fold for Sum {
    type Kind = ();
    type State = Total;

    fn result_type((): (), arguments: &[DataType]) -> DataType {
        DataType::Decimal128(38, if let [DataType::Decimal128(_, scale)] = arguments { *scale } else { 0 })
    }

    fn state_types((): (), arguments: &[DataType]) -> Vec<DataType> {
        vec![Self::result_type((), arguments)]
    }

    fn new((): (), arguments: &Arguments) -> Result<Self> {
        Ok(Self { result: Self::result_type((), &arguments.types), has_met_large: false })
    }

    fn update(&mut self, rows: &mut Rows<Total>, values: &[ArrayRef]) -> Result<()> {
        match values[0].data_type() {
            DataType::Int32 => add_small::<Int32Type>(rows, values),
            DataType::Int64 => add_small::<Int64Type>(rows, values),
            _ => self.merge(rows, values)?,
        }
        Ok(())
    }

    fn merge(&mut self, rows: &mut Rows<Total>, states: &[ArrayRef]) -> Result<()> {
        let digits = states[0].as_primitive::<Decimal128Type>().values();
        self.has_met_large |= digits.iter().fold(false, |is_met, value| is_met | (i128::from(*value as i64) != *value));
        if self.has_met_large {
            rows.each(states, |sum, row| {
                sum.0 = if *sum == EMPTY { digits[row] } else { total::add(sum.0, digits[row]) }
            });
        } else {
            add_small::<Decimal128Type>(rows, states);
        }
        Ok(())
    }

    fn export(&self, states: &[Total]) -> Result<Vec<ArrayRef>> {
        Ok(vec![self.finish(states)?])
    }

    fn finish(&self, states: &[Total]) -> Result<ArrayRef> {
        let known = NullBuffer::new(BooleanBuffer::collect_bool(states.len(), |group| states[group] != EMPTY));
        let digits = states.iter().map(|sum| if *sum == EMPTY { 0 } else { sum.0 }).collect();
        let sums = Decimal128Array::new(digits, Some(known).filter(|known| known.null_count() > 0));
        Ok(Arc::new(sums.with_data_type(self.result.clone())))
    }
}

fn add_small<T: ArrowPrimitiveType<Native: Into<i128>>>(rows: &mut Rows<Total>, values: &[ArrayRef]) {
    let numbers = values[0].as_primitive::<T>().values();
    rows.each(values, |sum, row| {
        // No small total comes near, and comparing both halves would wait for the last row's store.
        if sum.0 >> 64 == EMPTY.0 >> 64 {
            std::hint::cold_path();
            sum.0 = 0;
        }
        sum.0 = sum.0.wrapping_add(numbers[row].into());
    });
}
