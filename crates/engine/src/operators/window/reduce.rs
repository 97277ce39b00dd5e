//! Reduces a column over many frames, in time that does not depend on their length.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, PrimitiveArray, UInt32Array, make_comparator};
use arrow::compute::{SortOptions, take};
use arrow::datatypes::{ArrowNativeTypeOp, ArrowPrimitiveType, DataType, Decimal128Type, Float64Type, Int64Type};
use datafusion::common::{Result, internal_err};

use super::spec::Reducer;

pub type Span = Range<u32>;

pub fn reduce(reducer: Reducer, values: &ArrayRef, frames: &[Span]) -> Result<ArrayRef> {
    let valid = values.logical_nulls();
    let known = |row: u32| valid.as_ref().is_none_or(|valid| valid.is_valid(row as usize)).then_some(row);
    let chosen: UInt32Array = match reducer {
        Reducer::First => frames.iter().map(|frame| frame.clone().next()).collect(),
        Reducer::Last => frames.iter().map(|frame| frame.clone().next_back()).collect(),
        Reducer::FirstKnown => slide(frames, known, |first, _| first).collect(),
        Reducer::LastKnown => slide(frames, known, |_, last| last).collect(),
        Reducer::Min | Reducer::Max => {
            let compare = make_comparator(values, values, SortOptions::new(reducer == Reducer::Max, false))?;
            slide(frames, known, |a, b| if compare(a as usize, b as usize).is_le() { a } else { b }).collect()
        }
        Reducer::Sum => {
            return match values.data_type() {
                DataType::Int64 => Ok(sum::<Int64Type>(values, frames)),
                DataType::Float64 => Ok(sum::<Float64Type>(values, frames)),
                DataType::Decimal128(..) => Ok(sum::<Decimal128Type>(values, frames)),
                other => internal_err!("a window sum of {other}"),
            };
        }
    };
    Ok(take(values, &chosen, None)?)
}

fn sum<T: ArrowPrimitiveType>(values: &ArrayRef, frames: &[Span]) -> ArrayRef {
    let numbers = values.as_primitive::<T>();
    let item = |row: u32| numbers.is_valid(row as usize).then(|| numbers.value(row as usize));
    let sums: PrimitiveArray<T> = slide(frames, item, ArrowNativeTypeOp::add_wrapping).collect();
    Arc::new(sums.with_data_type(values.data_type().clone()))
}

/// Frames mostly move forward. Each is split at `middle`: the part after it is extended row by row, and the part before
/// it is looked up among suffixes that were combined once. Nothing is subtracted, so a large or infinite value leaves
/// no trace once it has left the frame.
fn slide<T: Copy>(
    frames: &[Span],
    item: impl Fn(u32) -> Option<T>,
    combine: impl Fn(T, T) -> T,
) -> impl Iterator<Item = Option<T>> {
    let merge = move |a: Option<T>, b: Option<T>| a.zip(b).map(|(a, b)| combine(a, b)).or(a).or(b);
    let (mut suffixes, mut middle, mut end, mut tail) = (Vec::<Option<T>>::new(), 0, 0, None);
    frames.iter().map(move |frame| {
        if frame.is_empty() {
            return None;
        }
        if frame.start > middle || (middle - frame.start) as usize > suffixes.len() || frame.end < end {
            suffixes.clear();
            frame.clone().rev().for_each(|row| suffixes.push(merge(item(row), suffixes.last().copied().flatten())));
            (middle, end, tail) = (frame.end, frame.end, None);
        }
        tail = (end..frame.end).fold(tail, |tail, row| merge(tail, item(row)));
        end = frame.end;
        merge(((middle - frame.start) as usize).checked_sub(1).and_then(|at| suffixes[at]), tail)
    })
}
