//! Finds the rows that satisfy inequalities, in time that follows their number.
//!
//! The indexed side is sorted by its equality keys and one expression, so bounds on that expression select a run of
//! rows by binary search. A bound on a second expression, such as an interval's end, prunes the run with a tree of maxima.

use std::ops::Range;

use arrow::array::{ArrayRef, BooleanArray, RecordBatch, UInt32Array};
use arrow::buffer::NullBuffer;
use arrow::compute::{SortOptions, take_record_batch};
use arrow::row::Rows;
use datafusion::common::Result;
use datafusion::physical_expr::expressions::lit;
use datafusion::physical_expr::{PhysicalExprRef, PhysicalSortExpr};
use datafusion::physical_expr_common::utils::evaluate_expressions_to_arrays;

use crate::shuffle::encode_order;

/// A limit that a probing row sets on an expression of the indexed side.
#[derive(Clone, Debug)]
pub struct Bound {
    pub indexed: PhysicalExprRef,
    pub probing: PhysicalExprRef,
    pub is_lower: bool,
    pub is_strict: bool,
}

#[derive(Clone, Debug)]
pub struct RangeCondition {
    /// Indexed, then probing.
    pub keys: Vec<[PhysicalExprRef; 2]>,
    pub nulls_match: bool,
    /// The indexed side is sorted by this bound's expression.
    pub first: Bound,
    pub second: Option<Bound>,
}

pub struct RangeIndex {
    /// The rows that can match, in order, and then those with a NULL that cannot.
    pub batch: RecordBatch,
    sorted: Rows,
    /// The [`head`] of each sorted row.
    heads: Vec<u128>,
    /// The rows before any with a NULL.
    usable: usize,
    /// The second bound's values, and for each node of a binary tree over them, the row with the greatest.
    maxima: Option<(Rows, Vec<u32>)>,
}

/// What one batch of probing rows asks for.
pub struct Probes {
    usable: Option<NullBuffer>,
    keys: Option<Rows>,
    /// `None` if they ask for all rows with their keys.
    first: Option<Rows>,
    second: Option<Rows>,
}

impl Probes {
    pub fn has_bounds(&self) -> bool {
        self.first.is_some()
    }
}

impl RangeCondition {
    /// Whether the second bound closes the same run as the first, and so needs no tree.
    pub fn is_band(&self) -> bool {
        self.second.as_ref().is_some_and(|b| b.indexed.eq(&self.first.indexed) && b.is_lower != self.first.is_lower)
    }

    fn keys(&self, side: usize) -> impl Iterator<Item = &PhysicalExprRef> {
        self.keys.iter().map(move |pair| &pair[side])
    }

    fn keyed(&self, side: usize, last: Option<&PhysicalExprRef>, batch: &RecordBatch) -> Result<Rows> {
        let order: Vec<_> = self.keys(side).chain(last).cloned().map(PhysicalSortExpr::new_default).collect();
        encode_order(&order, batch)
    }

    fn usable(&self, side: usize, batch: &RecordBatch) -> Result<Option<NullBuffer>> {
        let bounds = self.second.iter().chain([&self.first]).map(|bound| [&bound.indexed, &bound.probing][side]);
        let values =
            evaluate_expressions_to_arrays(self.keys(side).filter(|_| !self.nulls_match).chain(bounds), batch)?;
        let union = |all: Option<NullBuffer>, v: &ArrayRef| NullBuffer::union(all.as_ref(), v.logical_nulls().as_ref());
        Ok(values.iter().fold(None, union))
    }

    pub fn probes(&self, batch: &RecordBatch) -> Result<Probes> {
        let second = |bound: &Bound| match self.is_band() {
            true => self.keyed(1, Some(&bound.probing), batch),
            false => oriented(bound, &bound.probing, batch),
        };
        Ok(Probes {
            usable: self.usable(1, batch)?,
            keys: (!self.keys.is_empty()).then(|| self.keyed(1, None, batch)).transpose()?,
            first: Some(self.keyed(1, Some(&self.first.probing), batch)?),
            second: self.second.as_ref().map(second).transpose()?,
        })
    }

    /// The same keys, under a bound that every pair meets.
    pub fn unbounded(&self) -> Self {
        let first = Bound { indexed: lit(0), probing: lit(0), is_lower: true, is_strict: false };
        Self { first, second: None, ..self.clone() }
    }

    pub fn probes_by_key(&self, batch: &RecordBatch) -> Result<Probes> {
        Ok(Probes { first: None, ..self.unbounded().probes(batch)? })
    }
}

/// The first bytes of an encoded row as a number, which settles most comparisons.
fn head(bytes: &[u8]) -> u128 {
    let (mut padded, length) = ([0; 16], bytes.len().min(16));
    padded[..length].copy_from_slice(&bytes[..length]);
    u128::from_be_bytes(padded)
}

/// Encodes values so that the bound always asks for the greater.
fn oriented(bound: &Bound, expr: &PhysicalExprRef, batch: &RecordBatch) -> Result<Rows> {
    encode_order(&[PhysicalSortExpr::new(expr.clone(), SortOptions::new(!bound.is_lower, true))], batch)
}

impl RangeIndex {
    pub fn new(condition: &RangeCondition, batch: &RecordBatch) -> Result<Self> {
        let valid = condition.usable(0, batch)?.map(|valid| BooleanArray::new(valid.into_inner(), None));
        let rows = 0..batch.num_rows() as u32;
        let (order, rest): (Vec<u32>, Vec<u32>) =
            rows.partition(|row| valid.as_ref().is_none_or(|v| v.value(*row as usize)));
        let unsorted = condition.keyed(0, Some(&condition.first.indexed), batch)?;
        let mut keyed: Vec<(u128, u32)> =
            order.iter().map(|row| (head(unsorted.row(*row as usize).data()), *row)).collect();
        keyed.sort_unstable();
        for ties in keyed.chunk_by_mut(|a, b| a.0 == b.0) {
            ties.sort_by_key(|(_, row)| unsorted.row(*row as usize));
        }
        let (heads, order): (Vec<u128>, Vec<u32>) = keyed.into_iter().unzip();
        let usable = order.len();
        let batch = match batch.num_columns() {
            0 => batch.clone(),
            _ => take_record_batch(batch, &UInt32Array::from([order, rest].concat()))?,
        };
        let tree = |bound: &Bound| {
            let values = oriented(bound, &bound.indexed, &batch)?;
            let mut nodes: Vec<u32> = std::iter::repeat_n(0, usable).chain(0..usable as u32).collect();
            for node in (1..usable).rev() {
                nodes[node] =
                    std::cmp::max_by_key(nodes[2 * node], nodes[2 * node + 1], |row| values.row(*row as usize));
            }
            Result::<_>::Ok((values, nodes))
        };
        let maxima = condition.second.as_ref().filter(|_| !condition.is_band()).map(tree).transpose()?;
        Ok(Self { sorted: condition.keyed(0, Some(&condition.first.indexed), &batch)?, heads, usable, maxima, batch })
    }

    pub fn memory_bytes(&self) -> usize {
        self.sorted.size()
            + 16 * self.heads.len()
            + self.maxima.as_ref().map_or(0, |(values, nodes)| values.size() + 4 * nodes.len())
    }

    /// Appends the rows that match one probing row.
    pub fn find(&self, condition: &RangeCondition, probes: &Probes, row: usize, found: &mut Vec<u32>) {
        if probes.usable.as_ref().is_some_and(|usable| usable.is_null(row)) {
            return;
        }
        let mut run = 0..self.usable;
        if let Some(key) = probes.keys.as_ref().map(|keys| keys.row(row).data()) {
            run.start = self.search(run.clone(), |row| self.sorted.row(row).data() < key);
            run.end = self.search(run.clone(), |row| self.sorted.row(row).data().starts_with(key));
        }
        if let Some(limits) = &probes.first {
            run = self.narrow(run, &condition.first, limits.row(row).data());
        }
        let second = condition.second.as_ref().zip(probes.second.as_ref().map(|limits| limits.row(row).data()));
        match (second, &self.maxima) {
            (Some((bound, limit)), Some((values, nodes))) => {
                let passes = |node: usize| {
                    let value = values.row(nodes[node] as usize).data();
                    value > limit || (!bound.is_strict && value == limit)
                };
                self.descend(run, passes, found);
            }
            (second, _) => {
                let run = second.map_or(run.clone(), |(bound, limit)| self.narrow(run, bound, limit));
                found.extend(run.start as u32..run.end as u32);
            }
        }
    }

    fn narrow(&self, run: Range<usize>, bound: &Bound, limit: &[u8]) -> Range<usize> {
        let equal_is_before = bound.is_lower == bound.is_strict;
        let limit_head = head(limit);
        let order = |row: usize| self.heads[row].cmp(&limit_head).then_with(|| self.sorted.row(row).data().cmp(limit));
        let edge = self.search(run.clone(), |row| order(row).is_lt() || (equal_is_before && order(row).is_eq()));
        if bound.is_lower { edge..run.end } else { run.start..edge }
    }

    fn search(&self, run: Range<usize>, is_before: impl Fn(usize) -> bool) -> usize {
        let mut first = run.start;
        let mut count = run.len();
        while count > 0 {
            let half = count / 2;
            first = std::hint::select_unpredictable(is_before(first + half), first + count - half, first);
            count = half;
        }
        first
    }

    /// Visits the subtrees that cover a run, and enters only those whose greatest value passes.
    fn descend(&self, run: Range<usize>, passes: impl Fn(usize) -> bool, found: &mut Vec<u32>) {
        let mut low = run.start + self.usable;
        let mut high = run.end + self.usable;
        let mut pending = Vec::new();
        while low < high {
            if low % 2 == 1 {
                pending.push(low);
            }
            if high % 2 == 1 {
                pending.push(high - 1);
            }
            (low, high) = (low.div_ceil(2), high / 2);
        }
        while let Some(node) = pending.pop() {
            match node.checked_sub(self.usable) {
                _ if !passes(node) => {}
                Some(row) => found.push(row as u32),
                None => pending.extend([2 * node, 2 * node + 1]),
            }
        }
    }
}
