//! Builds Arrow columns from cells, and notes the cells that do not convert.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanBuilder, PrimitiveBuilder, StringViewBuilder};
use arrow::datatypes::{ArrowPrimitiveType, DataType};
use datafusion_common::Result;

pub struct Converted {
    pub values: ArrayRef,
    /// The positions that are NULL because their cell did not convert, in order.
    pub failed: Vec<usize>,
}

impl From<ArrayRef> for Converted {
    fn from(values: ArrayRef) -> Self {
        Self { values, failed: Vec::new() }
    }
}

/// `to` gives the precision of a decimal, or the zone of a timestamp.
pub fn primitives<T: ArrowPrimitiveType, Cell>(
    cells: impl Iterator<Item = Option<Cell>>,
    to: &DataType,
    mut convert: impl FnMut(Cell) -> Option<T::Native>,
) -> Converted {
    let mut builder = PrimitiveBuilder::<T>::with_capacity(cells.size_hint().0).with_data_type(to.clone());
    let mut failed = Vec::new();
    for (position, cell) in cells.enumerate() {
        let value = cell.map(&mut convert);
        if let Some(None) = value {
            failed.push(position);
        }
        builder.append_option(value.flatten());
    }
    Converted { values: Arc::new(builder.finish()), failed }
}

/// As [`primitives`], where a cell can also end the read.
pub fn primitives_or_error<T: ArrowPrimitiveType, Cell>(
    cells: impl Iterator<Item = Option<Cell>>,
    to: &DataType,
    mut convert: impl FnMut(Cell) -> Result<Option<T::Native>>,
) -> Result<Converted> {
    let converted = cells.map(|cell| cell.map(&mut convert).transpose());
    itertools::process_results(converted, |values| primitives::<T, _>(values, to, |value| value))
}

pub fn booleans<Cell>(cells: impl Iterator<Item = Option<Cell>>, convert: impl Fn(Cell) -> Option<bool>) -> Converted {
    let mut builder = BooleanBuilder::with_capacity(cells.size_hint().0);
    let mut failed = Vec::new();
    for (position, cell) in cells.enumerate() {
        let value = cell.map(&convert);
        if value == Some(None) {
            failed.push(position);
        }
        builder.append_option(value.flatten());
    }
    Converted { values: Arc::new(builder.finish()), failed }
}

pub fn boolean(text: &str) -> Option<bool> {
    if text.eq_ignore_ascii_case("true") { Some(true) } else { text.eq_ignore_ascii_case("false").then_some(false) }
}

/// `to` is a string, or its bytes.
pub fn strings<'a>(cells: impl Iterator<Item = Option<&'a str>>, to: &DataType) -> ArrayRef {
    let mut builder = StringViewBuilder::with_capacity(cells.size_hint().0);
    builder.extend(cells);
    let texts = builder.finish();
    if to.is_binary() { Arc::new(texts.to_binary_view()) } else { Arc::new(texts) }
}
