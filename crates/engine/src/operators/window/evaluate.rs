//! Computes window functions for some entries of [`Runs`], across all their partitions at once.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Float64Array, ListArray, NullArray, UInt64Array, make_comparator,
};
use arrow::compute::kernels::numeric::div;
use arrow::compute::kernels::zip::zip;
use arrow::compute::{cast, min, take};
use arrow::datatypes::{DataType, Float64Type, Int64Type};
use datafusion::common::Result;
use datafusion::common::utils::normalize_float_zero;
use datafusion::execution::memory_pool::MemoryReservation;

use super::accumulate::Aggregate;
use super::calendar::keys_and_limits;
use super::reduce::{Span, nth, reduce};
use super::runs::{NOTHING, PARTITION, PEERS, Runs};
use super::sliding;
use super::spec::{Edge, Fraction, Frame, Function, Holistic, Percentiles, WHOLE_PARTITION, WindowSpec, interpolate};

pub struct Evaluation<'a> {
    spec: &'a WindowSpec,
    runs: &'a Runs,
    /// The entries to compute for. A function needs each to be one row.
    own: Range<usize>,
    /// How many rows come before each entry, and then the total.
    positions: Vec<u64>,
    partitions: Vec<Span>,
    peers: OnceCell<Vec<Span>>,
    /// Entries that stand for several rows, and whose rows are needed. Results are void unless there are none.
    pub too_coarse: BTreeSet<usize>,
}

impl<'a> Evaluation<'a> {
    pub fn new(spec: &'a WindowSpec, runs: &'a Runs, own: Range<usize>) -> Self {
        let mut positions = Vec::with_capacity(runs.len() + 1);
        positions.push(0);
        runs.rows.iter().for_each(|rows| positions.push(positions[positions.len() - 1] + rows));
        let partitions = enclosing(runs, &own, PARTITION);
        Self { spec, runs, own, positions, partitions, peers: OnceCell::new(), too_coarse: BTreeSet::new() }
    }

    pub fn function(&mut self, function: Function, memory: &MemoryReservation) -> Result<ArrayRef> {
        let spec = self.spec;
        let runs = self.runs;
        let own = self.own.clone();
        let reduced = |column: usize, frames: &[Span]| reduce(&spec.shape, &runs.columns, column, frames);
        let whole = |numbers: Vec<u64>| Ok(Arc::new(UInt64Array::from(numbers)) as ArrayRef);
        let real = |numbers: Vec<f64>| Ok(Arc::new(Float64Array::from(numbers)) as ArrayRef);
        let peer = |at: usize| &self.peers()[at];
        match function {
            Function::RowNumber => whole(self.each(|at| self.rows_before(at, own.start + at) + 1)),
            Function::Rank => whole(self.each(|at| self.rows_before(at, peer(at).start as usize) + 1)),
            Function::PercentRank => {
                real(self.each(|at| {
                    self.rows_before(at, peer(at).start as usize) as f64 / (self.size(at) - 1).max(1) as f64
                }))
            }
            Function::CumeDist => {
                real(self.each(|at| self.rows_before(at, peer(at).end as usize) as f64 / self.size(at) as f64))
            }
            Function::Ntile(tiles) => {
                whole(self.each(|at| tile(self.rows_before(at, own.start + at), self.size(at), tiles)))
            }
            Function::DenseRank => whole(self.dense_ranks()),
            Function::Reduce { column, frame, default } => {
                let frames = self.frames(frame)?;
                let values = reduced(column, &frames)?;
                let Some(default) = default else { return Ok(values) };
                let is_empty = BooleanArray::from(frames.iter().map(Span::is_empty).collect::<Vec<_>>());
                Ok(zip(&is_empty, &runs.columns[default].slice(own.start, own.len()), &values)?)
            }
            Function::Average { sum, count, frame } => {
                let frames = self.frames(frame)?;
                let [sums, counts] = [sum, count].map(|column| reduced(column, &frames));
                Ok(div(&sums?, &cast(&counts?, &DataType::Float64)?)?)
            }
            Function::Variance { deviations, count, frame, is_sample, is_root } => {
                let frames = self.frames(frame)?;
                Ok(variances(&reduced(deviations, &frames)?, &reduced(count, &frames)?, is_sample, is_root))
            }
            Function::Nth { column, count, frame, place } => {
                let entries = nth(&runs.columns[count], &self.frames(frame)?, place);
                self.need_rows(entries.iter().flatten());
                Ok(take(&runs.columns[column], &entries, None)?)
            }
            Function::Accumulate { call, state, frame } => {
                let frames = self.frames(frame)?;
                if self.is_void() {
                    return Ok(Arc::new(NullArray::new(own.len())));
                }
                Aggregate::new(spec, call, Some(state), &runs.columns, &runs.rows)?.over(&frames, memory)
            }
            Function::Holistic { call, kind, frame } => self.holistic(call, kind, frame, memory),
            Function::Array { first, length } => self.arrays(first..first + length),
            Function::Percentile { value, count, fraction } => self.percentiles(value, count, fraction),
        }
    }

    fn dense_ranks(&self) -> Vec<u64> {
        let runs = self.runs;
        let ranks = (0..self.own.end).scan(0, |rank, entry| {
            let before = if runs.begins[entry] == PARTITION { 0 } else { *rank };
            *rank = before + u64::from(runs.begins[entry] > NOTHING) + runs.inner_groups[entry];
            Some(*rank)
        });
        ranks.skip(self.own.start).collect()
    }

    /// For each own entry, an array of what some columns come to over its partition.
    fn arrays(&self, columns: Range<usize>) -> Result<ArrayRef> {
        let columns = columns.map(|column| reduce(&self.spec.shape, &self.runs.columns, column, &self.partitions));
        let columns = columns.collect::<Result<Vec<_>>>()?;
        let values = |at| columns.iter().map(move |column| Some(column.as_primitive::<Float64Type>().value(at)));
        let arrays = (0..self.own.len()).map(|at| columns[0].is_valid(at).then(|| values(at)));
        Ok(Arc::new(ListArray::from_iter_primitive::<Float64Type, _, _>(arrays)))
    }

    /// The percentile at the entry on which it falls, and NULL at the others.
    fn percentiles(&self, value: usize, count: usize, fraction: Fraction) -> Result<ArrayRef> {
        let places = self.places(count, fraction)?;
        let values = self.runs.columns[value].as_primitive::<Float64Type>();
        let percentile = |at: usize| {
            let place = places(at)?;
            let entry = self.own.start + at;
            if self.rows_before(at, entry) != place as u64 || values.is_null(entry) {
                return None;
            }
            let low = values.value(entry);
            let high = if place.fract() == 0.0 { low } else { values.value(entry + 1) };
            Some(interpolate(place, low, high))
        };
        Ok(Arc::new((0..self.own.len()).map(percentile).collect::<Float64Array>()))
    }

    fn holistic(&mut self, call: usize, kind: Holistic, frame: Frame, memory: &MemoryReservation) -> Result<ArrayRef> {
        let frames = self.frames(frame)?;
        let covered = frames.iter().filter(|frame| !frame.is_empty()).cloned();
        self.need_rows(covered.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or_default());
        if self.is_void() {
            return Ok(Arc::new(NullArray::new(self.own.len())));
        }
        let columns = &self.runs.columns;
        let arguments = &self.spec.shape.calls[call].arguments;
        let values = &columns[arguments[0]];
        let weights = arguments.get(3).map(|column| &columns[*column]);
        let is_negative = |weights: &ArrayRef| min(weights.as_primitive::<Int64Type>()).is_some_and(i64::is_negative);
        let slides = frame != WHOLE_PARTITION;
        match kind {
            Holistic::DistinctCount => sliding::distinct_counts(values, &frames),
            Holistic::Mode { is_greatest } if slides => sliding::modes(values, &frames, is_greatest),
            // A negative weight is for the aggregator to refuse.
            Holistic::Percentile { is_discrete } if slides && !weights.is_some_and(is_negative) => {
                sliding::percentiles(
                    values,
                    weights,
                    &frames,
                    &Percentiles::of(&self.spec.arguments(call), is_discrete)?,
                )
            }
            _ => Aggregate::new(self.spec, call, None, columns, &self.runs.rows)?.over(&frames, memory),
        }
    }

    fn need_rows(&mut self, entries: impl Iterator<Item = u32>) {
        let rows = &self.runs.rows;
        self.too_coarse.extend(entries.map(|entry| entry as usize).filter(|entry| rows[*entry] > 1));
    }

    /// An aggregator is not given frames that are void, since it might fail on them.
    fn is_void(&self) -> bool {
        !self.too_coarse.is_empty()
    }

    /// Whether a percentile falls on one of the rows that the own entries stand for.
    pub fn holds_percentile(&self, count: usize, fraction: Fraction) -> Result<bool> {
        let places = self.places(count, fraction)?;
        let rows = |at: usize| self.rows_before(at, self.own.start + at)..self.rows_before(at, self.own.start + at + 1);
        Ok((0..self.own.len()).any(|at| places(at).is_some_and(|place| rows(at).contains(&(place as u64)))))
    }

    /// Where the percentile lies in an own entry's partition, if that has any values.
    fn places(&self, count: usize, fraction: Fraction) -> Result<impl Fn(usize) -> Option<f64>> {
        let counts = reduce(&self.spec.shape, &self.runs.columns, count, &self.partitions)?;
        let counts = counts.as_primitive::<Int64Type>().values().clone();
        Ok(move |at: usize| (counts[at] > 0).then(|| fraction.place_among(counts[at])))
    }

    fn each<T>(&self, value: impl Fn(usize) -> T) -> Vec<T> {
        (0..self.own.len()).map(value).collect()
    }

    fn peers(&self) -> &[Span] {
        self.peers.get_or_init(|| enclosing(self.runs, &self.own, PEERS))
    }

    /// How many rows of an own row's partition come before an entry.
    fn rows_before(&self, at: usize, entry: usize) -> u64 {
        self.positions[entry] - self.positions[self.partitions[at].start as usize]
    }

    fn size(&self, at: usize) -> u64 {
        self.rows_before(at, self.partitions[at].end as usize)
    }

    fn frames(&mut self, [start, end]: Frame) -> Result<Vec<Span>> {
        Ok(self.edges(start, false)?.into_iter().zip(self.edges(end, true)?).map(|(start, end)| start..end).collect())
    }

    /// For each own row, the first entry of its frame, or the first after it.
    fn edges(&mut self, edge: Edge, is_end: bool) -> Result<Vec<u32>> {
        let side = |span: &Span| if is_end { span.end } else { span.start };
        let runs = self.runs;
        let first = self.own.start;
        let mut edges = Vec::with_capacity(self.own.len());
        let mut cursor = 0;
        match edge {
            Edge::Partition => edges.extend(self.partitions.iter().map(side)),
            Edge::Peers => edges.extend(self.peers().iter().map(side)),
            Edge::Rows(offset) => {
                for (at, partition) in self.partitions.iter().enumerate() {
                    let [least, most] = [partition.start, partition.end].map(|entry| self.positions[entry as usize]);
                    let target = (self.positions[first + at] + u64::from(is_end))
                        .saturating_add_signed(offset)
                        .clamp(least, most);
                    cursor = seek(cursor, partition, |entry| self.positions[entry] < target);
                    if self.positions[cursor] != target {
                        self.too_coarse.insert(cursor - 1);
                    }
                    edges.push(cursor as u32);
                }
            }
            Edge::Range { key, limit } => {
                let [keys, limits] = [key, limit].map(|column| normalize_float_zero(&runs.columns[column]));
                return self.edges_at(&keys, &limits.slice(first, self.own.len()), is_end);
            }
            Edge::Later(period) => {
                let [keys, limits] =
                    keys_and_limits(&runs.columns[self.spec.shape.order[0].column], &self.own, period)?;
                return self.edges_at(&keys, &limits, is_end);
            }
        }
        Ok(edges)
    }

    /// The edges where the entries' keys reach each own row's limit.
    fn edges_at(&mut self, keys: &ArrayRef, limits: &ArrayRef, is_end: bool) -> Result<Vec<u32>> {
        let compare = make_comparator(keys, limits, self.spec.shape.order[0].options())?;
        let mut edges = Vec::with_capacity(self.own.len());
        let mut cursor = 0;
        for (at, partition) in self.partitions.iter().enumerate() {
            cursor =
                seek(cursor, partition, |entry| compare(entry, at).is_lt() || (is_end && compare(entry, at).is_eq()));
            // An entry has the key of its first row, so the edge may lie inside the one before.
            if cursor > partition.start as usize && self.runs.inner_groups[cursor - 1] > 0 {
                self.too_coarse.insert(cursor - 1);
            }
            edges.push(cursor as u32);
        }
        Ok(edges)
    }
}

/// From each frame's sum of squared deviations and its count.
fn variances(deviations: &ArrayRef, counts: &ArrayRef, is_sample: bool, is_root: bool) -> ArrayRef {
    let pairs = deviations.as_primitive::<Float64Type>().iter().zip(counts.as_primitive::<Int64Type>());
    let variance = |(deviations, count): (Option<f64>, Option<i64>)| {
        let freedom = Some(count? - i64::from(is_sample)).filter(|freedom| *freedom > 0)?;
        let variance = deviations? / freedom as f64;
        Some(if is_root { variance.sqrt() } else { variance })
    };
    Arc::new(pairs.map(variance).collect::<Float64Array>())
}

/// The first entry of a partition that is not before the edge, searched from where the last row's edge was.
fn seek(from: usize, partition: &Span, is_before: impl Fn(usize) -> bool) -> usize {
    let (start, end) = (partition.start as usize, partition.end as usize);
    let mut cursor = from.clamp(start, end);
    while cursor > start && !is_before(cursor - 1) {
        cursor -= 1;
    }
    while cursor < end && is_before(cursor) {
        cursor += 1;
    }
    cursor
}

/// The partition or peer group of each own entry.
fn enclosing(runs: &Runs, own: &Range<usize>, level: u8) -> Vec<Span> {
    let mut spans = Vec::with_capacity(own.len());
    let mut start = 0;
    for end in (1..=runs.len()).filter(|entry| runs.begins.get(*entry).is_none_or(|begins| *begins >= level)) {
        spans.resize(end.clamp(own.start, own.end) - own.start, start as u32..end as u32);
        start = end;
    }
    spans
}

/// The first tiles take one row more each, until the remainder is used up.
fn tile(row: u64, rows: u64, tiles: u64) -> u64 {
    let size = rows / tiles;
    let larger = rows % tiles;
    1 + if row < larger * (size + 1) { row / (size + 1) } else { larger + (row - larger * (size + 1)) / size }
}
