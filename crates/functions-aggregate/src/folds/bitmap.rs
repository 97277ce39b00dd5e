//! Aggregators of bitmaps of 32,768 bits, with the lowest bit of each byte first.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BinaryViewArray};
use arrow::datatypes::{DataType, Int64Type};
use datafusion_common::{DataFusionError, Result};
use datafusion_expr::AggregateUDF;

use super::{Arguments, Fold, Rows, aggregator};
use crate::conditions::INVALID_BITMAP_POSITION;

pub const BITS: i64 = 32_768;
const BYTES: usize = BITS as usize / 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Bitmaps {
    /// Takes the positions of bits.
    Construct,
    Or,
    And,
}

impl Bitmaps {
    pub fn aggregator(self) -> Arc<AggregateUDF> {
        aggregator::<Bitmaps>(self.name(), self)
    }

    pub fn name(self) -> &'static str {
        match self {
            Bitmaps::Construct => "bitmap_construct_agg",
            Bitmaps::Or => "bitmap_or_agg",
            Bitmaps::And => "bitmap_and_agg",
        }
    }

    fn of_no_rows(self) -> Vec<u8> {
        vec![if self == Bitmaps::And { u8::MAX } else { 0 }; BYTES]
    }

    /// A bitmap that is too short ends in zeros.
    fn combine(self, rows: &mut Rows<Option<Vec<u8>>>, bitmaps: &[ArrayRef]) {
        let others = bitmaps[0].as_binary_view();
        rows.each_growing(bitmaps, Self::heap_size, |state, row| {
            let padded = others.value(row).iter().chain(std::iter::repeat(&0));
            for (byte, other) in state.get_or_insert_with(|| self.of_no_rows()).iter_mut().zip(padded) {
                *byte = if self == Bitmaps::And { *byte & other } else { *byte | other };
            }
        });
    }
}

impl Fold for Bitmaps {
    type Kind = Bitmaps;
    type State = Option<Vec<u8>>;

    fn result_type(_: Bitmaps, _: &[DataType]) -> DataType {
        DataType::BinaryView
    }

    fn state_types(_: Bitmaps, _: &[DataType]) -> Vec<DataType> {
        vec![DataType::BinaryView]
    }

    fn new(kind: Bitmaps, _: &Arguments) -> Result<Self> {
        Ok(kind)
    }

    fn update(&mut self, rows: &mut Rows<Self::State>, values: &[ArrayRef]) -> Result<()> {
        if *self != Bitmaps::Construct {
            return self.merge(rows, values);
        }
        let positions = values[0].as_primitive::<Int64Type>().values();
        let mut stray = None;
        rows.each_growing(values, Self::heap_size, |state, row| match positions[row] {
            bit @ 0..BITS => state.get_or_insert_with(|| self.of_no_rows())[bit as usize / 8] |= 1 << (bit % 8),
            other => stray = Some(other),
        });
        let Some(stray) = stray else { return Ok(()) };
        let error = INVALID_BITMAP_POSITION.error(format!("a bitmap has no bit {stray}; use `bitmap_bit_position`"));
        Err(DataFusionError::External(error.raised()))
    }

    fn merge(&mut self, rows: &mut Rows<Self::State>, states: &[ArrayRef]) -> Result<()> {
        self.combine(rows, states);
        Ok(())
    }

    fn export(&self, states: &[Self::State]) -> Result<Vec<ArrayRef>> {
        Ok(vec![Arc::new(states.iter().map(Option::as_ref).collect::<BinaryViewArray>())])
    }

    fn finish(&self, states: &[Self::State]) -> Result<ArrayRef> {
        let of_no_rows = self.of_no_rows();
        Ok(Arc::new(BinaryViewArray::from_iter_values(
            states.iter().map(|state| state.as_ref().unwrap_or(&of_no_rows)),
        )))
    }

    fn heap_size(state: &Self::State) -> usize {
        state.as_ref().map_or(0, Vec::len)
    }
}
