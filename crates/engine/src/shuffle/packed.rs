//! A chunk in less memory. Fresh memory costs more than the arithmetic that saves it, and less has to be spilled.
//!
//! Numbers are kept as their distance from the least, in as few bytes as that needs. A string that repeats in a
//! bucket, as a hot key does, is kept once.

use std::sync::Arc;

use arrow::array::{Array, ArrayData, ArrayRef, AsArray, RecordBatch, StringViewArray, UInt32Array, make_array};
use arrow::buffer::{Buffer, NullBuffer};
use arrow::compute::take;
use arrow::datatypes::{ArrowNativeType, DataType, SchemaRef};
use datafusion::common::Result;

use super::writer::compact;
use crate::operators::batch_of;

#[derive(Debug)]
pub struct Packed {
    schema: SchemaRef,
    pub rows: usize,
    columns: Vec<Column>,
}

#[derive(Debug)]
enum Column {
    Plain(ArrayRef),
    Narrow { least: i64, distances: Distances, nulls: Option<NullBuffer> },
    Repeated { values: ArrayRef, choices: UInt32Array },
}

#[derive(Debug)]
enum Distances {
    Two(Vec<u16>),
    Four(Vec<u32>),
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
            Column::Narrow { distances: Distances::Two(_), .. } => 2 * self.rows,
            Column::Narrow { distances: Distances::Four(_), .. } => 4 * self.rows,
            Column::Repeated { values, .. } => values.get_array_memory_size() + 4 * self.rows,
        };
        self.columns.iter().map(bytes).sum()
    }

    pub fn slice(&self, start: usize, rows: usize) -> Result<RecordBatch> {
        let column = |(column, field): (&Column, &arrow::datatypes::FieldRef)| match column {
            Column::Plain(values) => Ok(values.slice(start, rows)),
            Column::Repeated { values, choices } => take(values, &choices.slice(start, rows), None),
            Column::Narrow { least, distances, nulls } => {
                let values = match distances {
                    Distances::Two(distances) => widen(&distances[start..start + rows], *least, field.data_type()),
                    Distances::Four(distances) => widen(&distances[start..start + rows], *least, field.data_type()),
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
    let distances = match u32::try_from(most.abs_diff(least)).ok().filter(|_| least > i64::MIN && most < i64::MAX)? {
        0..=0xffff => Distances::Two(values().map(|value| (value - least) as u16).collect()),
        _ => Distances::Four(values().map(|value| (value - least) as u32).collect()),
    };
    Some(Column::Narrow { least, distances, nulls: column.nulls().cloned() })
}

fn widen<T: Copy + Into<i64>>(distances: &[T], least: i64, data_type: &DataType) -> Buffer {
    let values = distances.iter().map(|distance| least + (*distance).into());
    if data_type.is_decimal() {
        Buffer::from_vec(values.map(i128::from).collect())
    } else {
        Buffer::from_vec(values.collect())
    }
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
    let (mut firsts, mut choices, mut hot) = (Vec::<u32>::new(), Vec::with_capacity(strings.len()), 0);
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
    let values = compact(take(strings, &UInt32Array::from(firsts), None).ok()?);
    Some(Column::Repeated { values, choices: choices.into() })
}
