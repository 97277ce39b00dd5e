//! Nested values as bytes in the same order, and back again.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BinaryArray, new_null_array};
use arrow::row::{RowConverter, SortField};
use datafusion::common::Result;

use super::Inputs;

pub fn encode(inputs: &Inputs) -> Result<ArrayRef> {
    let values = inputs.array(0)?;
    let converter = RowConverter::new(vec![SortField::new(values.data_type().clone())])?;
    let (offsets, bytes, _) = converter.convert_columns(&[Arc::clone(&values)])?.try_into_binary()?.into_parts();
    Ok(Arc::new(BinaryArray::try_new(offsets, bytes, values.logical_nulls())?))
}

pub fn decode(inputs: &Inputs) -> Result<ArrayRef> {
    let (encoded, converter) = (inputs.array(0)?, RowConverter::new(vec![SortField::new(inputs.result.clone())])?);
    let (null, parser) = (converter.convert_columns(&[new_null_array(&inputs.result, 1)])?, converter.parser());
    let rows = encoded.as_binary::<i32>().iter().map(|bytes| bytes.map_or(null.row(0), |bytes| parser.parse(bytes)));
    // Dictionaries come back as their values.
    Ok(arrow::compute::cast(&converter.convert_rows(rows)?[0], &inputs.result)?)
}
