//! Sorted rows in which a whole run of rows may stand as one entry.
//!
//! A piece of a cut partition sums itself up in a few entries: its first and last rows, and the runs between the
//! places where its first and last partition and peer group end. With the other pieces' summaries before and after
//! its own rows, a piece sees the whole partition, and finishes alone.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, UInt8Array, UInt32Array, UInt64Array, make_comparator};
use arrow::compute::{SortOptions, concat, partition};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef, UInt8Type, UInt32Type, UInt64Type};
use datafusion::common::Result;
use datafusion::common::utils::normalize_float_zero;
use datafusion::physical_expr_common::utils::evaluate_expressions_to_arrays;
use itertools::Itertools;

use super::accumulate::Aggregate;
use super::reduce::{Span, reduce};
use super::spec::{Reducer, Shape, WindowSpec};

/// What begins at an entry.
pub const NOTHING: u8 = 0;
pub const PEERS: u8 = 1;
pub const PARTITION: u8 = 2;

#[derive(Clone, Default)]
pub struct Runs {
    pub columns: Vec<ArrayRef>,
    pub begins: Vec<u8>,
    /// How many rows each entry stands for.
    pub rows: Vec<u64>,
    /// How many peer groups begin within each entry, after its first row.
    pub inner_groups: Vec<u64>,
}

impl Runs {
    /// `known` gives the rows at which partitions start, where the caller has them.
    pub fn of_rows(spec: &WindowSpec, sorted: &RecordBatch, known: Option<&[u32]>) -> Result<Self> {
        let columns = evaluate_expressions_to_arrays(&spec.exprs, sorted)?;
        let count = sorted.num_rows();
        let mut begins = vec![NOTHING; count];
        for (level, keys) in levels(&spec.shape) {
            let keys = keys.iter().map(|key| normalize_float_zero(&columns[*key])).collect_vec();
            let starts = match (level, known) {
                (PARTITION, Some(starts)) => starts.iter().map(|start| *start as usize).collect(),
                (PARTITION, None) => partition_starts(&keys, count)?,
                _ if keys.is_empty() || !spec.uses_peers() => Vec::new(),
                _ => partition(&keys)?.ranges().into_iter().map(|run| run.start).collect(),
            };
            starts.into_iter().filter(|start| *start < count).for_each(|start| begins[start] = level);
        }
        begins.iter_mut().take(1).for_each(|first| *first = PARTITION);
        Ok(Self { columns, begins, rows: vec![1; count], inner_groups: vec![0; count] })
    }

    pub fn len(&self) -> usize {
        self.begins.len()
    }

    pub fn is_one_partition(&self, entries: Range<usize>) -> bool {
        entries.skip(1).all(|entry| self.begins[entry] < PARTITION)
    }

    /// Condenses plain rows, but for `edge` rows at each end.
    pub fn summary(&self, spec: &WindowSpec, edge: usize, piece: u32, schema: &SchemaRef) -> Result<RecordBatch> {
        let count = self.len();
        let outermost = |level: u8| {
            let mut changes = (1..count).filter(|row| self.begins[*row] >= level);
            [changes.next(), changes.next_back()]
        };
        let inner = [PEERS, PARTITION].into_iter().flat_map(outermost).flatten();
        let cuts = (0..=edge.min(count)).chain(count.saturating_sub(edge)..=count).chain(inner).sorted().dedup();
        let runs: Vec<Span> = cuts.map(|row| row as u32).tuple_windows().map(|(start, end)| start..end).collect();
        let reduced = (0..self.columns.len()).map(|column| match spec.shape.reducers[column] {
            Reducer::State { call } => {
                Aggregate::new(spec, call, Some(column), &self.columns, &self.rows)?.states(&runs)
            }
            _ => reduce(&spec.shape, &self.columns, column, &runs),
        });
        let inner_groups =
            |run: &Span| run.clone().skip(1).filter(|row| self.begins[*row as usize] > NOTHING).count() as u64;
        let facts: [ArrayRef; 4] = [
            Arc::new(UInt32Array::from_value(piece, runs.len())),
            Arc::new(UInt8Array::from_iter_values(runs.iter().map(|run| self.begins[run.start as usize]))),
            Arc::new(UInt64Array::from_iter_values(runs.iter().map(|run| run.len() as u64))),
            Arc::new(UInt64Array::from_iter_values(runs.iter().map(inner_groups))),
        ];
        Ok(RecordBatch::try_new(Arc::clone(schema), facts.into_iter().map(Ok).chain(reduced).collect::<Result<_>>()?)?)
    }

    pub fn summary_schema(spec: &WindowSpec, input: &Schema) -> Result<Schema> {
        let facts = [DataType::UInt32, DataType::UInt8, DataType::UInt64, DataType::UInt64].map(Ok);
        let types = facts.into_iter().chain(spec.exprs.iter().map(|expr| expr.data_type(input)));
        let fields = types.enumerate().map(|(index, data_type)| Ok(Field::new(format!("c{index}"), data_type?, true)));
        Ok(Schema::new(fields.collect::<Result<Vec<_>>>()?))
    }

    /// All pieces in order: those that are `loaded` by their rows, and the others by their summaries.
    /// Also gives the piece of each entry.
    pub fn assemble(shape: &Shape, summaries: &RecordBatch, loaded: &[(u32, Runs)]) -> Result<(Runs, Vec<u32>)> {
        let owners = summaries.column(0).as_primitive::<UInt32Type>().values();
        let between = |from: usize, to: usize| {
            let counts =
                |index: usize| summaries.column(index).as_primitive::<UInt64Type>().values()[from..to].to_vec();
            let begins = summaries.column(1).as_primitive::<UInt8Type>().values()[from..to].to_vec();
            let columns = summaries.columns()[4..].iter().map(|column| column.slice(from, to - from)).collect();
            Runs { columns, begins, rows: counts(2), inner_groups: counts(3) }
        };
        let mut parts = Vec::new();
        let mut pieces = Vec::new();
        let mut next = 0;
        for (piece, rows) in loaded.iter().sorted_by_key(|(piece, _)| *piece) {
            let first = owners.partition_point(|owner| owner < piece);
            parts.extend([between(next, first), rows.clone()]);
            pieces.extend(owners[next..first].iter().chain(std::iter::repeat_n(piece, rows.len())));
            next = owners.partition_point(|owner| owner <= piece);
        }
        parts.push(between(next, owners.len()));
        pieces.extend(&owners[next..]);
        let column = |index: usize| concat(&parts.iter().map(|part| part.columns[index].as_ref()).collect_vec());
        let mut all = Runs { columns: (0..shape.reducers.len()).map(column).try_collect()?, ..Runs::default() };
        for part in parts {
            all.begins.extend(part.begins);
            all.rows.extend(part.rows);
            all.inner_groups.extend(part.inner_groups);
        }
        all.join_pieces(shape, &pieces)?;
        Ok((all, pieces))
    }

    /// Each piece took its first row to begin a partition. The row before it, which is never condensed, tells.
    fn join_pieces(&mut self, shape: &Shape, pieces: &[u32]) -> Result<()> {
        let joints = (1..pieces.len()).filter(|entry| pieces[*entry] != pieces[entry - 1]).collect_vec();
        joints.iter().for_each(|joint| self.begins[*joint] = NOTHING);
        for (level, keys) in levels(shape) {
            for key in keys.iter().map(|key| normalize_float_zero(&self.columns[*key])) {
                let compare = make_comparator(&key, &key, SortOptions::default())?;
                joints
                    .iter()
                    .filter(|joint| compare(**joint - 1, **joint).is_ne())
                    .for_each(|joint| self.begins[*joint] = level);
            }
        }
        Ok(())
    }
}

/// A piece of a hot partition mostly holds nothing else, which its first and last row show.
fn partition_starts(keys: &[ArrayRef], count: usize) -> Result<Vec<usize>> {
    for key in keys {
        if make_comparator(key, key, SortOptions::default())?(0, count - 1).is_ne() {
            return Ok(partition(keys)?.ranges().into_iter().map(|run| run.start).collect());
        }
    }
    Ok(Vec::new())
}

/// The weaker level comes first, so that the stronger overwrites it.
fn levels(shape: &Shape) -> [(u8, Vec<usize>); 2] {
    let shared_by_peers = &shape.order[..shape.order.len() - usize::from(shape.breaks_ties)];
    [(PEERS, shared_by_peers.iter().map(|key| key.column).collect()), (PARTITION, shape.keys.clone())]
}
