//! The values of the rows with the `k` least or greatest keys. It takes a key, a value and `k`.

use std::collections::BinaryHeap;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BinaryViewArray};
use arrow::compute::SortOptions;
use arrow::datatypes::DataType;
use arrow::row::{RowConverter, SortField};
use datafusion_common::{Result, ScalarValue, internal_err};
use datafusion_expr::AggregateUDF;

use super::choice::Choice;
use super::{Arguments, Fold, Rows, aggregator, list, list_offsets};

pub fn top_rows(choice: Choice) -> Arc<AggregateUDF> {
    aggregator::<Top>(if choice == Choice::Least { "at_least_keys" } else { "at_greatest_keys" }, choice)
}

#[derive(Debug)]
struct Top {
    count: usize,
    /// Gives a key and its value as bytes, which are less for a better key.
    converter: RowConverter,
}

#[derive(Debug, Default)]
struct Best {
    /// The worst is on top.
    rows: BinaryHeap<Box<[u8]>>,
    bytes: usize,
}

impl Top {
    fn offer(&self, best: &mut Best, row: &[u8]) {
        if best.rows.len() == self.count {
            if best.rows.peek().is_some_and(|worst| **worst <= *row) {
                return;
            }
            best.bytes -= best.rows.pop().map_or(0, |worst| worst.len());
        }
        best.bytes += row.len();
        best.rows.push(row.into());
    }
}

impl Fold for Top {
    type Kind = Choice;
    type State = Best;

    fn result_type(_: Choice, arguments: &[DataType]) -> DataType {
        DataType::new_list(arguments[1].clone(), true)
    }

    fn state_types(_: Choice, _: &[DataType]) -> Vec<DataType> {
        vec![DataType::new_list(DataType::BinaryView, true)]
    }

    fn new(choice: Choice, arguments: &Arguments) -> Result<Self> {
        let Some(ScalarValue::Int32(Some(count))) = arguments.constants[2] else {
            return internal_err!("k is no constant");
        };
        let order = if choice == Choice::Least { SortOptions::default() } else { !SortOptions::default() };
        let key = SortField::new_with_options(arguments.types[0].clone(), order);
        Ok(Self {
            count: count as usize,
            converter: RowConverter::new(vec![key, SortField::new(arguments.types[1].clone())])?,
        })
    }

    fn update(&mut self, rows: &mut Rows<Best>, values: &[ArrayRef]) -> Result<()> {
        let encoded = self.converter.convert_columns(&values[..2])?;
        rows.each_growing(&values[..1], Self::heap_size, |best, row| self.offer(best, encoded.row(row).data()));
        Ok(())
    }

    fn merge(&mut self, rows: &mut Rows<Best>, states: &[ArrayRef]) -> Result<()> {
        rows.each_growing(states, Self::heap_size, |best, row| {
            for other in states[0].as_list::<i32>().value(row).as_binary_view().iter().flatten() {
                self.offer(best, other);
            }
        });
        Ok(())
    }

    fn export(&self, states: &[Best]) -> Result<Vec<ArrayRef>> {
        let all = BinaryViewArray::from_iter_values(states.iter().flat_map(|best| &best.rows));
        Ok(vec![list(list_offsets(states.iter().map(|best| best.rows.len()))?, Arc::new(all), None)?])
    }

    fn finish(&self, states: &[Best]) -> Result<ArrayRef> {
        let parser = self.converter.parser();
        let in_order = states.iter().flat_map(|best| itertools::sorted(&best.rows)).map(|row| parser.parse(row));
        let values = self.converter.convert_rows(in_order)?.swap_remove(1);
        let has_rows = states.iter().map(|best| !best.rows.is_empty()).collect();
        list(list_offsets(states.iter().map(|best| best.rows.len()))?, values, Some(has_rows))
    }

    fn heap_size(best: &Best) -> usize {
        best.bytes + best.rows.capacity() * size_of::<Box<[u8]>>()
    }
}
