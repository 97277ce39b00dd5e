//! Drops rows while their columns are being read.
//!
//! With `day` in a month's keys and `store = 3`, `day` is read for all rows, `store` for the 2% that are left, and `amount`
//! for a tenth of those. The filter or the join above the scan still decides, so a test that drops little is left out.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch, RecordBatchOptions};
use arrow::buffer::BooleanBuffer;
use arrow::compute::FilterBuilder;
use arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{
    BinaryExpr, CastExpr, Column, InListExpr, IsNotNullExpr, IsNullExpr, Literal, NotExpr,
};
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::{PhysicalExprRef, conjunction, split_conjunction};
use itertools::Itertools;

use super::keys::KeySet;

/// A test that passes more than this share of its rows costs more than it saves.
const USELESS_SHARE: f64 = 0.8;
/// It is tried again after so many batches, because sorted rows change.
const BATCHES_OF_REST: u32 = 15;

/// Only rows whose value in a column is among some keys are wanted.
#[derive(Clone, Debug)]
pub struct KeyFilter {
    pub column: usize,
    pub keys: Arc<KeySet>,
}

/// Whether an expression only compares columns and constants. It then costs little, and cannot fail.
pub fn only_compares(expr: &PhysicalExprRef) -> bool {
    use Operator::{And, Eq, Gt, GtEq, IsDistinctFrom, IsNotDistinctFrom, Lt, LtEq, NotEq, Or};
    let is_comparison = expr.downcast_ref::<BinaryExpr>().is_some_and(|binary| {
        matches!(binary.op(), Eq | NotEq | Lt | LtEq | Gt | GtEq | And | Or | IsDistinctFrom | IsNotDistinctFrom)
    });
    let is_test = expr.is::<InListExpr>() || expr.is::<IsNullExpr>() || expr.is::<IsNotNullExpr>();
    // A cast that can fail is a function.
    let is_value = expr.is::<Column>() || expr.is::<Literal>() || expr.is::<CastExpr>();
    (is_comparison || is_test || is_value || expr.is::<NotExpr>()) && expr.children().into_iter().all(only_compares)
}

#[derive(Clone)]
enum Question {
    Keys(Arc<KeySet>),
    /// On just the test's columns, which have this schema.
    Condition(PhysicalExprRef, SchemaRef),
}

#[derive(Clone)]
struct Test {
    columns: Vec<usize>,
    question: Question,
    /// The share of its rows that it last passed.
    share: f64,
    /// How many batches it is still left out for.
    rest: u32,
}

impl Test {
    fn passing(&self, columns: Vec<ArrayRef>) -> Result<BooleanBuffer> {
        let (condition, schema) = match &self.question {
            Question::Keys(keys) => return keys.test(&columns[0]),
            Question::Condition(condition, schema) => (condition, schema),
        };
        let rows = RecordBatch::try_new(Arc::clone(schema), columns)?;
        let answers = condition.evaluate(&rows)?.into_array(rows.num_rows())?;
        let answers = answers.as_boolean();
        Ok(answers.nulls().map_or_else(|| answers.values().clone(), |nulls| answers.values() & nulls.inner()))
    }
}

/// It learns by counting rows, never by time, so a task that runs again gives the same batches.
#[derive(Clone)]
pub struct Sieve {
    schema: SchemaRef,
    tests: Vec<Test>,
}

impl Sieve {
    pub fn new(schema: &SchemaRef, filter: Option<&PhysicalExprRef>, key_filters: &[KeyFilter]) -> Result<Self> {
        let test = |columns, question| Test { columns, question, share: 0.0, rest: 0 };
        let mut by_columns: BTreeMap<Vec<usize>, Vec<PhysicalExprRef>> = BTreeMap::new();
        for term in filter.into_iter().flat_map(split_conjunction).filter(|term| only_compares(term)) {
            let columns = collect_columns(term).iter().map(Column::index).sorted().dedup().collect();
            by_columns.entry(columns).or_default().push(Arc::clone(term));
        }
        let keys = key_filters.iter().map(|filter| test(vec![filter.column], Question::Keys(Arc::clone(&filter.keys))));
        let mut tests = keys.collect_vec();
        for (columns, terms) in by_columns.into_iter().filter(|(columns, _)| !columns.is_empty()) {
            let condition = conjunction(terms.into_iter().unique()).transform(|part| {
                let Some(column) = part.downcast_ref::<Column>() else { return Ok(Transformed::no(part)) };
                let position = columns.partition_point(|other| *other < column.index());
                Ok(Transformed::yes(Arc::new(Column::new(column.name(), position))))
            })?;
            let question = Question::Condition(condition.data, Arc::new(schema.project(&columns)?));
            tests.push(test(columns, question));
        }
        Ok(Self { schema: Arc::clone(schema), tests })
    }

    pub fn is_empty(&self) -> bool {
        self.tests.is_empty()
    }

    /// Gives the rows that pass, and their positions unless all do. `read` gives a column's values at some positions, or
    /// at all. It is asked once for each column at most.
    pub fn sift(
        &mut self,
        rows: usize,
        mut read: impl FnMut(usize, Option<&[u32]>) -> Result<ArrayRef>,
    ) -> Result<(RecordBatch, Option<Vec<u32>>)> {
        let mut columns: Vec<Option<ArrayRef>> = vec![None; self.schema.fields().len()];
        let mut positions: Option<Vec<u32>> = None;
        self.tests.sort_by(|a, b| a.share.total_cmp(&b.share));
        for test in &mut self.tests {
            if test.rest > 0 {
                test.rest -= 1;
                continue;
            }
            for column in &test.columns {
                if columns[*column].is_none() {
                    columns[*column] = Some(read(*column, positions.as_deref())?);
                }
            }
            let passing = test.passing(test.columns.iter().filter_map(|column| columns[*column].clone()).collect())?;
            let count = passing.count_set_bits();
            test.share = count as f64 / passing.len() as f64;
            if count == 0 {
                return Ok((RecordBatch::new_empty(Arc::clone(&self.schema)), Some(Vec::new())));
            }
            if test.share > USELESS_SHARE {
                test.rest = BATCHES_OF_REST;
                continue;
            }
            let mut left = Vec::with_capacity(count);
            match &positions {
                Some(before) => left.extend(passing.set_indices().map(|row| before[row])),
                None => left.extend(passing.set_indices_u32()),
            }
            positions = Some(left);
            let filter = FilterBuilder::new(&BooleanArray::new(passing, None)).optimize().build();
            for column in columns.iter_mut().flatten() {
                *column = filter.filter(column)?;
            }
        }
        let complete =
            |(index, column): (usize, Option<ArrayRef>)| column.map_or_else(|| read(index, positions.as_deref()), Ok);
        let columns = columns.into_iter().enumerate().map(complete).collect::<Result<_>>()?;
        let options = RecordBatchOptions::new().with_row_count(Some(positions.as_ref().map_or(rows, Vec::len)));
        Ok((RecordBatch::try_new_with_options(Arc::clone(&self.schema), columns, &options)?, positions))
    }
}

/// Some rows of a column that was read whole.
pub fn pick(column: &ArrayRef, positions: Option<&[u32]>) -> Result<ArrayRef> {
    let Some(positions) = positions else { return Ok(Arc::clone(column)) };
    Ok(arrow::compute::take(column, &arrow::array::UInt32Array::from(positions.to_vec()), None)?)
}
