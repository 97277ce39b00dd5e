//! The product of doubles.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Float64Array};
use arrow::datatypes::{DataType, Float64Type};
use datafusion_common::Result;
use datafusion_expr::AggregateUDF;

use super::{Arguments, Fold, Rows, aggregator};

pub fn product() -> Arc<AggregateUDF> {
    aggregator::<Product>("product", ())
}

#[derive(Debug)]
struct Product;

impl Fold for Product {
    type Kind = ();
    type State = Option<f64>;

    fn result_type((): (), _: &[DataType]) -> DataType {
        DataType::Float64
    }

    fn state_types((): (), _: &[DataType]) -> Vec<DataType> {
        vec![DataType::Float64]
    }

    fn new((): (), _: &Arguments) -> Result<Self> {
        Ok(Self)
    }

    fn update(&mut self, rows: &mut Rows<Option<f64>>, values: &[ArrayRef]) -> Result<()> {
        let factors = values[0].as_primitive::<Float64Type>().values();
        rows.each(values, |product, row| *product = Some(product.unwrap_or(1.0) * factors[row]));
        Ok(())
    }

    fn merge(&mut self, rows: &mut Rows<Option<f64>>, states: &[ArrayRef]) -> Result<()> {
        self.update(rows, states)
    }

    fn export(&self, states: &[Option<f64>]) -> Result<Vec<ArrayRef>> {
        Ok(vec![self.finish(states)?])
    }

    fn finish(&self, states: &[Option<f64>]) -> Result<ArrayRef> {
        Ok(Arc::new(states.iter().collect::<Float64Array>()))
    }
}
