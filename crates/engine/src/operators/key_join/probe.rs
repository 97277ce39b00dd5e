//! Streams one side of a join past the other's table. Its rows keep their order, and each one's partners theirs.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch, UInt32Array, new_null_array};
use arrow::compute::take;
use arrow::datatypes::SchemaRef;
use datafusion::common::{JoinSide, Result};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr_common::utils::evaluate_expressions_to_arrays;
use datafusion::physical_plan::joins::utils::ColumnIndex;
use itertools::Itertools;

use super::slots::NO_ROW;
use super::spec::KeyJoin;
use super::table::Table;
use crate::join_kind::{JoinKind, Status};
use crate::operators::batch_of;

/// Rows of the table and of the streamed batch, side by side.
#[derive(Default)]
struct Pairs {
    held: Vec<u32>,
    streamed: Vec<u32>,
}

impl Pairs {
    fn push(&mut self, held: u32, streamed: usize) {
        self.held.push(held);
        self.streamed.push(streamed as u32);
    }
}

/// A streamed batch, and how far its pairs have been listed.
struct Streamed {
    batch: RecordBatch,
    /// For each row, its first partner by key.
    firsts: Vec<u32>,
    row: usize,
    /// How many of that row's partners.
    listed: usize,
    is_matched: Vec<bool>,
}

pub struct Probe {
    join: Arc<KeyJoin>,
    kind: JoinKind,
    keys: Vec<PhysicalExprRef>,
    table: Table,
    has_repeats: bool,
    schema: SchemaRef,
    columns: Arc<[ColumnIndex]>,
    batch_rows: usize,
    streamed: Option<Streamed>,
    /// For each row of the table, if it matters.
    is_held_matched: Vec<bool>,
    /// How many of those have been looked at once the stream has ended.
    settled: usize,
}

impl Probe {
    pub fn new(
        join: Arc<KeyJoin>,
        table: Table,
        schema: SchemaRef,
        columns: Arc<[ColumnIndex]>,
        batch_rows: usize,
    ) -> Self {
        let kind = JoinKind::of(join.join_type);
        Self {
            keys: join.keys(1),
            is_held_matched: vec![false; if kind.status[0].is_some() { table.rows() } else { 0 }],
            has_repeats: table.has_repeats(),
            join,
            kind,
            table,
            schema,
            columns,
            batch_rows,
            streamed: None,
            settled: 0,
        }
    }

    pub fn begin(&mut self, batch: RecordBatch) -> Result<()> {
        if batch.num_rows() > 0 {
            let firsts =
                self.table.find(&evaluate_expressions_to_arrays(&self.keys, &batch)?, self.join.nulls_match)?;
            self.streamed = Some(Streamed { is_matched: vec![false; firsts.len()], batch, firsts, row: 0, listed: 0 });
        }
        Ok(())
    }

    /// The next rows for the batch that was begun, which may be none. `None` once it is done.
    pub fn step(&mut self) -> Result<Option<RecordBatch>> {
        let Some(mut streamed) = self.streamed.take() else { return Ok(None) };
        let start = streamed.row;
        let mut pairs = Pairs::default();
        if self.kind.has_pairs || self.join.filter.is_some() {
            pairs = self.list_pairs(&mut streamed);
            pairs = self.filtered(pairs, &streamed.batch)?;
            self.note_matches(&pairs, &mut streamed);
        } else {
            self.match_by_key(&mut streamed);
        }
        let finished = start..streamed.row;
        let output = match self.kind.status[1] {
            None if self.kind.has_pairs => pairs,
            None => Pairs::default(),
            Some(_) if self.kind.has_pairs => with_unmatched(pairs, finished.clone(), &streamed.is_matched),
            Some(status) => {
                let rows = finished.clone().filter(|row| is_emitted(status, streamed.is_matched[*row]));
                Pairs { held: Vec::new(), streamed: rows.map(|row| row as u32).collect() }
            }
        };
        let rows = match output.streamed.len() {
            0 => RecordBatch::new_empty(Arc::clone(&self.schema)),
            count => {
                let columns = self.gather(&self.columns, &output, &streamed.batch, &streamed.is_matched[finished])?;
                batch_of(&self.schema, columns, count)?
            }
        };
        self.streamed = Some(streamed).filter(|streamed| streamed.row < streamed.firsts.len());
        Ok(Some(rows))
    }

    /// What the join owes the table's rows once the stream has ended. `None` once that is done.
    pub fn settle(&mut self) -> Result<Option<RecordBatch>> {
        let rows = self.settled..self.is_held_matched.len().min(self.settled + self.batch_rows);
        let Some(status) = self.kind.status[0].filter(|_| !rows.is_empty()) else { return Ok(None) };
        self.settled = rows.end;
        let ids = rows
            .clone()
            .filter(|row| is_emitted(status, self.is_held_matched[*row]))
            .map(|row| row as u32)
            .collect_vec();
        let held = self.table.picker(&ids);
        let column = |(column, field): (&ColumnIndex, &arrow::datatypes::FieldRef)| match column.side {
            JoinSide::Left => held.column(column.index),
            JoinSide::Right => Ok(new_null_array(field.data_type(), ids.len())),
            JoinSide::None => Ok(Arc::new(BooleanArray::from(self.is_held_matched[rows.clone()].to_vec())) as ArrayRef),
        };
        batch_of(&self.schema, self.columns.iter().zip(self.schema.fields()).map(column).try_collect()?, ids.len())
            .map(Some)
    }

    /// Where only the existence of a key counts, no pair is listed.
    fn match_by_key(&mut self, streamed: &mut Streamed) {
        streamed.row = streamed.firsts.len();
        streamed.is_matched = streamed.firsts.iter().map(|first| *first != NO_ROW).collect();
        for first in streamed.firsts.iter().filter(|_| self.kind.status[0].is_some()) {
            if *first != NO_ROW && !self.is_held_matched[*first as usize] {
                self.table.group(first).iter().for_each(|id| self.is_held_matched[*id as usize] = true);
            }
        }
    }

    fn list_pairs(&self, streamed: &mut Streamed) -> Pairs {
        let end = streamed.firsts.len().min(streamed.row + self.batch_rows);
        if !self.has_repeats {
            let rows = std::mem::replace(&mut streamed.row, end)..end;
            let pairs = Pairs {
                held: streamed.firsts[rows.clone()].to_vec(),
                streamed: (rows.start as u32..end as u32).collect(),
            };
            return if pairs.held.contains(&NO_ROW) { retained(pairs, |_, held| held != NO_ROW) } else { pairs };
        }
        let one_match_will_do = !self.kind.has_pairs && self.kind.status[0].is_none();
        let mut pairs =
            Pairs { held: Vec::with_capacity(self.batch_rows), streamed: Vec::with_capacity(self.batch_rows) };
        while streamed.row < end && pairs.held.len() < self.batch_rows {
            let first = &streamed.firsts[streamed.row];
            let is_decided = *first == NO_ROW || (one_match_will_do && streamed.is_matched[streamed.row]);
            let rest = if is_decided { &[] } else { &self.table.group(first)[streamed.listed..] };
            let count = rest.len().min(self.batch_rows - pairs.held.len());
            match rest[..count] {
                [only] => pairs.push(only, streamed.row),
                _ => {
                    pairs.held.extend_from_slice(&rest[..count]);
                    pairs.streamed.resize(pairs.held.len(), streamed.row as u32);
                }
            }
            streamed.listed += count;
            if count == rest.len() {
                streamed.row += 1;
                streamed.listed = 0;
            }
        }
        pairs
    }

    fn filtered(&self, pairs: Pairs, batch: &RecordBatch) -> Result<Pairs> {
        let Some(filter) = self.join.filter.as_ref().filter(|_| !pairs.held.is_empty()) else { return Ok(pairs) };
        let rows =
            batch_of(filter.schema(), self.gather(filter.column_indices(), &pairs, batch, &[])?, pairs.held.len())?;
        let answers = filter.expression().evaluate(&rows)?.into_array(rows.num_rows())?;
        let Some(answers) = answers.as_boolean_opt() else { return Ok(Pairs::default()) };
        let passes = answers.nulls().map_or_else(|| answers.values().clone(), |nulls| answers.values() & nulls.inner());
        Ok(if passes.count_set_bits() == passes.len() { pairs } else { retained(pairs, |at, _| passes.value(at)) })
    }

    fn note_matches(&mut self, pairs: &Pairs, streamed: &mut Streamed) {
        if self.kind.status[0].is_some() {
            pairs.held.iter().for_each(|id| self.is_held_matched[*id as usize] = true);
        }
        if self.kind.status[1].is_some() {
            pairs.streamed.iter().for_each(|row| streamed.is_matched[*row as usize] = true);
        }
    }

    /// There is at least one pair.
    fn gather(
        &self,
        columns: &[ColumnIndex],
        pairs: &Pairs,
        batch: &RecordBatch,
        marks: &[bool],
    ) -> Result<Vec<ArrayRef>> {
        let held = std::cell::LazyCell::new(|| self.table.picker(&pairs.held));
        let first = pairs.streamed[0];
        let count = pairs.streamed.len();
        let is_run = pairs.streamed[count - 1] - first == count as u32 - 1 && pairs.streamed.is_sorted_by(|a, b| a < b);
        let rows = std::cell::LazyCell::new(|| UInt32Array::from(pairs.streamed.clone()));
        let column = |column: &ColumnIndex| match column.side {
            JoinSide::Left => held.column(column.index),
            JoinSide::Right if is_run => Ok(batch.column(column.index).slice(first as usize, count)),
            JoinSide::Right => Ok(take(batch.column(column.index), &*rows, None)?),
            JoinSide::None => Ok(Arc::new(BooleanArray::from(marks.to_vec())) as ArrayRef),
        };
        columns.iter().map(column).collect()
    }
}

fn is_emitted(status: Status, is_matched: bool) -> bool {
    status == Status::Mark || (status == Status::Matched) == is_matched
}

/// The pairs that pass a test of their position and their held row. It has no branch to mispredict.
fn retained(mut pairs: Pairs, passes: impl Fn(usize, u32) -> bool) -> Pairs {
    let mut count = 0;
    for at in 0..pairs.held.len() {
        let held = pairs.held[at];
        pairs.held[count] = held;
        pairs.streamed[count] = pairs.streamed[at];
        count += usize::from(passes(at, held));
    }
    pairs.held.truncate(count);
    pairs.streamed.truncate(count);
    pairs
}

/// Puts each of the `finished` rows that has matched nothing in its place among the pairs.
fn with_unmatched(pairs: Pairs, finished: Range<usize>, is_matched: &[bool]) -> Pairs {
    let unmatched = is_matched[finished.clone()].iter().filter(|is_matched| !**is_matched).count();
    if unmatched == 0 {
        return pairs;
    }
    let is_one_each = pairs.held.len() + unmatched == finished.len()
        && pairs.streamed.is_sorted_by(|a, b| a < b)
        && pairs.streamed.last().is_none_or(|last| (*last as usize) < finished.end);
    if is_one_each {
        let mut held = vec![NO_ROW; finished.len()];
        pairs.streamed.iter().zip(pairs.held).for_each(|(row, id)| held[*row as usize - finished.start] = id);
        return Pairs { held, streamed: (finished.start as u32..finished.end as u32).collect() };
    }
    let padded = finished.filter(|row| !is_matched[*row]).map(|row| (row as u32, NO_ROW));
    let (streamed, held) = pairs.streamed.into_iter().zip(pairs.held).merge_by(padded, |a, b| a.0 <= b.0).unzip();
    Pairs { held, streamed }
}
