//! Rows in fewer bytes. Fresh memory, the disk and the network all cost more than the arithmetic that saves them.
//!
//! Numbers are kept as their distance from the least, in as few bytes as that needs. A string that repeats in a
//! bucket, as a hot key does, is kept once.

mod bytes;

use std::convert::identity;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayData, ArrayRef, AsArray, RecordBatch, StringViewArray, UInt32Array, make_array};
use arrow::buffer::{Buffer, NullBuffer, ScalarBuffer};
use arrow::compute::take;
use arrow::datatypes::{ArrowNativeType, DataType, SchemaRef};
use datafusion::common::Result;

use crate::operators::{batch_of, compact};

#[derive(Debug)]
pub struct Packed {
    schema: SchemaRef,
    pub rows: usize,
    columns: Vec<Column>,
}

#[derive(Debug)]
enum Column {
    Plain(ArrayRef),
    Narrow { least: i64, distances: SmallNumbers, nulls: Option<NullBuffer> },
    Repeated { values: ArrayRef, choices: SmallNumbers },
}

/// Named by the bytes that each takes.
#[derive(Debug)]
enum SmallNumbers {
    Zero,
    One(ScalarBuffer<u8>),
    Two(ScalarBuffer<u16>),
    Three(ScalarBuffer<u16>, ScalarBuffer<u8>),
    Four(ScalarBuffer<u32>),
}

impl SmallNumbers {
    fn new(numbers: impl Iterator<Item = u32> + Clone, most: u32) -> Self {
        match most {
            0 => Self::Zero,
            1..=0xff => Self::One(numbers.map(|number| number as u8).collect()),
            0x100..=0xffff => Self::Two(numbers.map(|number| number as u16).collect()),
            0x1_0000..=0xff_ffff => Self::Three(
                numbers.clone().map(|number| number as u16).collect(),
                numbers.map(|number| (number >> 16) as u8).collect(),
            ),
            _ => Self::Four(numbers.collect()),
        }
    }

    fn bytes(&self) -> usize {
        match self {
            Self::Zero => 0,
            Self::One(numbers) => numbers.len(),
            Self::Two(numbers) => 2 * numbers.len(),
            Self::Three(low, _) => 3 * low.len(),
            Self::Four(numbers) => 4 * numbers.len(),
        }
    }

    fn map<T>(&self, rows: Range<usize>, widen: impl Fn(u32) -> T) -> Vec<T> {
        match self {
            Self::Zero => rows.map(|_| widen(0)).collect(),
            Self::One(numbers) => numbers[rows].iter().map(|number| widen((*number).into())).collect(),
            Self::Two(numbers) => numbers[rows].iter().map(|number| widen((*number).into())).collect(),
            Self::Three(low, high) => {
                let halves = low[rows.clone()].iter().zip(&high[rows]);
                halves.map(|(low, high)| widen(u32::from(*low) | u32::from(*high) << 16)).collect()
            }
            Self::Four(numbers) => numbers[rows].iter().map(|number| widen(*number)).collect(),
        }
    }
}

impl Packed {
    pub fn new(chunk: &RecordBatch) -> Self {
        let column = |column: &ArrayRef| {
            let packed = match column.data_type() {
                DataType::Int64 | DataType::Timestamp(..) => narrow(column, |value: i64| value),
                DataType::Decimal128(..) => {
                    narrow(column, |value: i128| value.clamp(i64::MIN.into(), i64::MAX.into()) as i64)
                }
                DataType::Utf8View => repeated(column.as_string_view()),
                _ => None,
            };
            packed.unwrap_or_else(|| Column::Plain(compact(Arc::clone(column))))
        };
        Self { schema: chunk.schema(), rows: chunk.num_rows(), columns: chunk.columns().iter().map(column).collect() }
    }

    pub fn bytes(&self) -> usize {
        let bytes = |column: &Column| match column {
            Column::Plain(values) => values.get_array_memory_size(),
            Column::Narrow { distances, nulls, .. } => {
                distances.bytes() + nulls.as_ref().map_or(0, |nulls| nulls.buffer().len())
            }
            Column::Repeated { values, choices } => values.get_array_memory_size() + choices.bytes(),
        };
        self.columns.iter().map(bytes).sum()
    }

    pub fn slice(&self, start: usize, rows: usize) -> Result<RecordBatch> {
        let column = |(column, field): (&Column, &arrow::datatypes::FieldRef)| match column {
            Column::Plain(values) => Ok(values.slice(start, rows)),
            Column::Repeated { values, choices } => {
                take(values, &UInt32Array::from(choices.map(start..start + rows, identity)), None)
            }
            Column::Narrow { least, distances, nulls } => {
                let least = *least;
                let own = start..start + rows;
                let values = if field.data_type().is_decimal() {
                    Buffer::from_vec(distances.map(own, |distance| i128::from(least + i64::from(distance))))
                } else {
                    Buffer::from_vec(distances.map(own, |distance| least + i64::from(distance)))
                };
                let nulls = nulls.as_ref().map(|nulls| nulls.slice(start, rows));
                ArrayData::builder(field.data_type().clone())
                    .len(rows)
                    .nulls(nulls)
                    .add_buffer(values)
                    .build()
                    .map(make_array)
            }
        };
        batch_of(
            &self.schema,
            self.columns.iter().zip(self.schema.fields()).map(column).collect::<Result<_, _>>()?,
            rows,
        )
    }
}

/// `clamp` gives an end of the 64-bit range for a value beyond it.
fn narrow<T: ArrowNativeType>(column: &ArrayRef, clamp: impl Fn(T) -> i64) -> Option<Column> {
    let data = column.to_data();
    let values = || data.buffer::<T>(0)[..data.len()].iter().map(|value| clamp(*value));
    let (least, most) = values().fold((i64::MAX, i64::MIN), |(least, most), value| (least.min(value), most.max(value)));
    let span = u32::try_from(most.abs_diff(least)).ok().filter(|_| least > i64::MIN && most < i64::MAX)?;
    let distances = SmallNumbers::new(values().map(|value| (value - least) as u32), span);
    Some(Column::Narrow { least, distances, nulls: column.nulls().cloned() })
}

/// Each string is compared with two only: the last new one, and the last that repeated.
fn repeated(strings: &StringViewArray) -> Option<Column> {
    let views = strings.views();
    // A view's first half is the length and the first bytes. Views of up to twelve bytes hold the whole string.
    let same = |a: usize, b: usize| {
        let is_long_twin =
            || views[a] as u64 == views[b] as u64 && views[a] as u32 > 12 && strings.value(a) == strings.value(b);
        (views[a] == views[b] || is_long_twin()) && strings.is_null(a) == strings.is_null(b)
    };
    let mut firsts = Vec::<u32>::new();
    let mut choices = Vec::with_capacity(strings.len());
    let mut hot = 0;
    for row in 0..strings.len() {
        let is_known = |choice: &usize| firsts.get(*choice).is_some_and(|first| same(*first as usize, row));
        match [hot, firsts.len().wrapping_sub(1)].into_iter().find(is_known) {
            Some(known) => {
                hot = known;
                choices.push(known as u32);
            }
            None => {
                choices.push(firsts.len() as u32);
                firsts.push(row as u32);
            }
        }
    }
    (4 * firsts.len() < 3 * strings.len()).then_some(())?;
    let choices = SmallNumbers::new(choices.iter().copied(), firsts.len() as u32 - 1);
    let values = compact(take(strings, &UInt32Array::from(firsts), None).ok()?);
    Some(Column::Repeated { values, choices })
}

#[cfg(test)]
mod tests {
    use arrow::array::{Decimal128Array, Int64Array};

    use super::*;

    #[test]
    fn every_width_gives_back_the_same_rows() {
        let spans = [(0, 0), (0xff, 1), (0x100, 2), (0xffff, 2), (0x1_0000, 3), (0xff_ffff, 3), (0xffff_ffff, 4)];
        for (span, width) in spans {
            let numbers = || (0..600).map(|row| -5 + span * row / 599);
            let names = (0..600).map(|row| (row > 2).then(|| format!("a rather long name {}", row / 2 % (span + 1))));
            let columns: [(_, ArrayRef); 3] = [
                ("whole", Arc::new(Int64Array::from_iter_values(numbers()))),
                ("decimal", Arc::new(Decimal128Array::from_iter_values(numbers().map(i128::from)))),
                ("name", Arc::new(StringViewArray::from_iter(names))),
            ];
            let chunk = RecordBatch::try_from_iter(columns).unwrap();
            assert_eq!(Packed::new(&chunk.project(&[0, 1]).unwrap()).bytes(), 2 * 600 * width);
            assert_eq!(Packed::new(&chunk).slice(1, 599).unwrap(), chunk.slice(1, 599));
            let decoded = Packed::decode(Packed::new(&chunk.slice(1, 599)).encode().unwrap().into()).unwrap();
            assert_eq!(decoded.slice(1, 598).unwrap().columns(), chunk.slice(2, 598).columns());
        }
    }
}
