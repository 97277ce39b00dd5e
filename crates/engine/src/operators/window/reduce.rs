//! Reduces a column over many frames, in time that does not depend on their length.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, PrimitiveArray, UInt32Array, make_comparator};
use arrow::compute::{SortOptions, take};
use arrow::datatypes::{ArrowPrimitiveType, DataType, Decimal128Type, Float64Type, Int64Type};
use datafusion::common::{Result, internal_err};
use unskew_values::total;

use super::spec::{Reducer, Shape};

pub type Span = Range<u32>;

pub fn reduce(shape: &Shape, columns: &[ArrayRef], column: usize, frames: &[Span]) -> Result<ArrayRef> {
    let reducer = shape.reducers[column];
    let values = &columns[column];
    let valid = values.logical_nulls();
    let known = |row: u32| valid.as_ref().is_none_or(|valid| valid.is_valid(row as usize)).then_some(row);
    let chosen: UInt32Array = match reducer {
        Reducer::First => frames.iter().map(|frame| frame.clone().next()).collect(),
        Reducer::Last => frames.iter().map(|frame| frame.clone().next_back()).collect(),
        Reducer::FirstKnown => slide(frames, known, |first, _| first).collect(),
        Reducer::LastKnown => slide(frames, known, |_, last| last).collect(),
        Reducer::Min | Reducer::Max => {
            let compare =
                make_comparator(values, values, SortOptions::new(reducer == Reducer::Max, reducer == Reducer::Min))?;
            slide(frames, known, |a, b| if compare(a as usize, b as usize).is_le() { a } else { b }).collect()
        }
        Reducer::AtExtreme { key, is_greatest } => {
            let keys = &columns[key];
            let valid = keys.logical_nulls();
            let has_key = |row: u32| valid.as_ref().is_none_or(|valid| valid.is_valid(row as usize)).then_some(row);
            let compare = make_comparator(keys, keys, SortOptions::new(is_greatest, !is_greatest))?;
            slide(frames, has_key, |a, b| if compare(a as usize, b as usize).is_lt() { a } else { b }).collect()
        }
        Reducer::Mean { count } => return Ok(moments([&columns[count], values, values], frames, |all| all.mean)),
        Reducer::Deviations { count, mean } => {
            return Ok(moments([&columns[count], &columns[mean], values], frames, |all| all.deviations));
        }
        Reducer::State { .. } => return internal_err!("only its aggregator can reduce a state"),
        Reducer::Sum => {
            return match values.data_type() {
                DataType::Int64 => Ok(sum::<Int64Type>(values, frames, i64::wrapping_add)),
                DataType::Float64 => Ok(sum::<Float64Type>(values, frames, |a, b| a + b)),
                DataType::Decimal128(..) => Ok(sum::<Decimal128Type>(values, frames, total::add)),
                other => internal_err!("a window sum of {other}"),
            };
        }
    };
    Ok(take(values, &chosen, None)?)
}

/// The entry that holds a row of each frame, among the rows that `counts` counts. A negative place counts from the end.
pub fn nth(counts: &ArrayRef, frames: &[Span], place: i64) -> UInt32Array {
    let mut total = 0;
    let mut counted_before = vec![0];
    for count in counts.as_primitive::<Int64Type>().values() {
        total += count;
        counted_before.push(total);
    }
    let entry = |frame: &Span| {
        let counted = counted_before[frame.start as usize]..counted_before[frame.end as usize];
        let row = if place > 0 { counted.start.saturating_add(place - 1) } else { counted.end.saturating_add(place) };
        counted.contains(&row).then(|| counted_before.partition_point(|before| *before <= row) as u32 - 1)
    };
    frames.iter().map(entry).collect()
}

fn sum<T: ArrowPrimitiveType>(
    values: &ArrayRef,
    frames: &[Span],
    add: impl Fn(T::Native, T::Native) -> T::Native,
) -> ArrayRef {
    let numbers = values.as_primitive::<T>();
    let item = |row: u32| numbers.is_valid(row as usize).then(|| numbers.value(row as usize));
    let sums: PrimitiveArray<T> = slide(frames, item, add).collect();
    Arc::new(sums.with_data_type(values.data_type().clone()))
}

#[derive(Clone, Copy)]
struct Moments {
    count: f64,
    mean: f64,
    deviations: f64,
}

/// Runs are merged by Chan's formula. A sum of squares would lose the variance of large values to rounding.
fn moments([counts, means, deviations]: [&ArrayRef; 3], frames: &[Span], part: fn(Moments) -> f64) -> ArrayRef {
    let counts = counts.as_primitive::<Int64Type>().values();
    let [means, deviations] = [means, deviations].map(|column| column.as_primitive::<Float64Type>().values());
    let item = |row: u32| {
        let row = row as usize;
        (counts[row] > 0).then(|| Moments { count: counts[row] as f64, mean: means[row], deviations: deviations[row] })
    };
    let merge = |a: Moments, b: Moments| {
        let count = a.count + b.count;
        let distance = b.mean - a.mean;
        let step = distance / count;
        // One more row is added as Spark adds it, which gives a running variance the same last digit.
        let between = if b.count == 1.0 { distance * (distance - step) } else { distance * step * a.count * b.count };
        Moments { count, mean: a.mean + step * b.count, deviations: a.deviations + b.deviations + between }
    };
    Arc::new(slide(frames, item, merge).map(|all| all.map(part)).collect::<PrimitiveArray<Float64Type>>())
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
    let mut suffixes = Vec::<Option<T>>::new();
    let mut middle = 0;
    let mut end = 0;
    let mut tail = None;
    frames.iter().map(move |frame| {
        if frame.is_empty() {
            return None;
        }
        if frame.start >= end {
            // Suffixes wait for a frame that overlaps this one, and often none does.
            suffixes.clear();
            (middle, end, tail) = (frame.start, frame.start, None);
        } else if frame.start > middle || (middle - frame.start) as usize > suffixes.len() || frame.end < end {
            suffixes.clear();
            frame.clone().rev().for_each(|row| suffixes.push(merge(item(row), suffixes.last().copied().flatten())));
            (middle, end, tail) = (frame.end, frame.end, None);
        }
        tail = (end..frame.end).fold(tail, |tail, row| merge(tail, item(row)));
        end = frame.end;
        merge(((middle - frame.start) as usize).checked_sub(1).and_then(|at| suffixes[at]), tail)
    })
}
