//! Guesses at the rows of a plan that has not run, from footers. They choose an order, and never decide a result.
//!
//! Sales have 1,800 days between the least and the greatest, so a join with 30 of them keeps one row in 60.

use arrow::datatypes::Schema;
use datafusion::common::{JoinType, ScalarValue};
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::{BinaryExpr, InListExpr, IsNotNullExpr, IsNullExpr, Literal};
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::union::UnionExec;
use itertools::Itertools;
use unskew_core::rules::cardinality::{self, Values};
use unskew_tables::{ScanExec, whole_numbers};

use super::columns::column_of;
use super::join::Join;
use super::numbers::series_of;
use super::reuse::ReusedExec;
use super::stored::StoredScanExec;
use crate::Plan;
use crate::join_kind::{JoinKind, Status};
use crate::operators::{GenerateExec, PythonExec};

/// The share of rows that pass a test of which nothing is known.
pub const UNKNOWN_SHARE: f64 = 0.5;
const EQUAL_SHARE: f64 = 0.1;
const ELEMENTS_PER_ROW: f64 = 4.0;
/// Nodes that lie deeper are not looked at, so that a long chain is planned in linear time.
const MAX_DEPTH: usize = 64;

#[derive(Clone, Debug)]
pub struct Estimate {
    pub rows: f64,
    pub columns: Vec<Values>,
    /// The rows that must be read to give them.
    pub reads: f64,
}

impl Estimate {
    pub fn of(plan: &Plan) -> Self {
        Self::within(plan, MAX_DEPTH)
    }

    fn unknown(plan: &Plan, rows: f64) -> Self {
        Self { rows, columns: vec![Values::unknown(rows); plan.schema().fields().len()], reads: rows }
    }

    fn within(plan: &Plan, depth: usize) -> Self {
        if let Some(scan) = plan.downcast_ref::<ScanExec>() {
            return Self::of_scan(scan, plan.schema().fields().len());
        } else if let Some(scan) = plan.downcast_ref::<StoredScanExec>() {
            return Self::unknown(plan, scan.stored.rows() as f64);
        } else if let Some(series) = series_of(plan) {
            return Self::unknown(plan, series.rows as f64);
        } else if depth == 0 || (plan.children().is_empty() && !plan.is::<ReusedExec>()) {
            return Self::unknown(plan, 1.0);
        } else if let Some(reused) = plan.downcast_ref::<ReusedExec>() {
            return Self::within(reused.plan(), depth / 2);
        }
        let mut inputs = plan.children().into_iter().map(|input| Self::within(input, depth - 1)).collect_vec();
        if plan.is::<UnionExec>() {
            return inputs.into_iter().reduce(Self::followed_by).unwrap_or_else(|| Self::unknown(plan, 0.0));
        }
        if let (Some(join), [left, right]) = (Join::of(plan), &inputs[..]) {
            return Self::of_join(&join, [left, right]);
        }
        let mut estimate = inputs.swap_remove(0).through(plan);
        estimate.rows = plan.fetch().map_or(estimate.rows, |most| estimate.rows.min(most as f64));
        estimate.columns.resize(plan.schema().fields().len(), Values::unknown(estimate.rows));
        estimate
    }

    fn of_scan(scan: &ScanExec, columns: usize) -> Self {
        let read = scan.splits().iter().map(|split| split.size().rows as f64).sum();
        let values = |column| {
            let guess = scan.guess(column);
            Values::in_table(read, guess.range, guess.distinct, guess.null_share)
        };
        let mut estimate = Self { rows: read, columns: (0..columns).map(values).collect(), reads: read };
        for narrowing in scan.narrowings() {
            let keys = Values { distinct: Some(narrowing.keys as f64), ..Values::unknown(narrowing.keys as f64) };
            estimate.keep_keys(narrowing.position, &keys);
        }
        estimate
    }

    fn of_join(join: &Join, sides: [&Self; 2]) -> Self {
        let values =
            |key: &[PhysicalExprRef; 2]| [0, 1].map(|side| sides[side].values(&key[side], &join.inputs[side].schema()));
        let keys = join.on.iter().map(values).collect_vec();
        let rows = joined_rows(join.join_type, sides.map(|side| side.rows), &keys, join.filter.is_some());
        let column = |origin: Option<(usize, usize)>| {
            origin.map_or(Values::unknown(rows), |(side, column)| sides[side].columns[column].among(rows))
        };
        Self { rows, columns: join.origins().into_iter().map(column).collect(), reads: sides[0].reads + sides[1].reads }
    }

    /// After a node with one input.
    fn through(mut self, node: &Plan) -> Self {
        let input = node.children()[0].schema();
        if let Some(projection) = node.downcast_ref::<ProjectionExec>() {
            self.columns = projection.expr().iter().map(|column| self.values(&column.expr, &input)).collect();
        } else if let Some(filter) = node.downcast_ref::<FilterExec>() {
            self.rows *= self.pass(filter.predicate(), &input);
            let kept =
                filter.projection().as_deref().map_or_else(|| (0..self.columns.len()).collect(), <[usize]>::to_vec);
            self.columns = kept.into_iter().map(|column| self.columns[column].among(self.rows)).collect();
        } else if let Some(aggregate) = node.downcast_ref::<AggregateExec>() {
            self.columns = aggregate.group_expr().input_exprs().iter().map(|key| self.values(key, &input)).collect();
            if *aggregate.mode() == AggregateMode::Partial {
                self.rows = cardinality::groups(self.rows, &self.columns);
            }
        } else if let Some(exec) = node.downcast_ref::<GenerateExec>() {
            self.rows *= ELEMENTS_PER_ROW;
            self.columns[exec.generator.column] = Values::unknown(self.rows);
        } else if node.downcast_ref::<PythonExec>().is_some_and(|exec| !exec.call.work.mode.keeps_rows()) {
            self.columns.clear();
        }
        self
    }

    fn followed_by(self, other: Self) -> Self {
        let columns = self.columns.iter().zip(&other.columns).map(|(a, b)| a.or(b)).collect();
        Self { rows: self.rows + other.rows, columns, reads: self.reads + other.reads }
    }

    fn values(&self, expr: &PhysicalExprRef, input: &Schema) -> Values {
        match column_of(expr, input) {
            Some(column) => self.columns[column],
            None if expr.is::<Literal>() => Values { distinct: Some(1.0), ..Values::unknown(self.rows) },
            None => Values::unknown(self.rows),
        }
    }

    /// Only the rows whose value in a column is among some keys are left.
    pub fn keep_keys(&mut self, column: usize, keys: &Values) {
        let share = self.columns[column].share_among(keys);
        self.rows *= share * self.columns[column].valued;
        self.columns[column] = self.columns[column].matching(keys);
        self.columns.iter_mut().for_each(|values| *values = values.among(self.rows));
    }

    /// The share of rows that pass a test. What it says of a column holds for the tests after it.
    fn pass(&mut self, test: &PhysicalExprRef, input: &Schema) -> f64 {
        if let Some(list) = test.downcast_ref::<InListExpr>().filter(|list| !list.negated()) {
            let distinct = self.values(list.expr(), input).distinct;
            return (list.list().len() as f64 * distinct.map_or(EQUAL_SHARE / 2.0, f64::recip)).min(1.0);
        } else if let Some(known) = test.downcast_ref::<IsNotNullExpr>() {
            return self.values(known.arg(), input).valued;
        } else if let Some(missing) = test.downcast_ref::<IsNullExpr>() {
            return Some(1.0 - self.values(missing.arg(), input).valued)
                .filter(|share| *share > 0.0)
                .unwrap_or(EQUAL_SHARE);
        }
        let Some(binary) = test.downcast_ref::<BinaryExpr>() else { return UNKNOWN_SHARE };
        let constant = binary.right().downcast_ref::<Literal>().map(Literal::value);
        match (binary.op(), column_of(binary.left(), input), constant) {
            (Operator::And, ..) => self.pass(binary.left(), input) * self.pass(binary.right(), input),
            (Operator::Or, ..) => {
                binary_sides(binary).map(|side| self.clone().pass(side, input)).iter().sum::<f64>().min(1.0)
            }
            (Operator::Eq, Some(column), Some(_)) => {
                self.columns[column].distinct.replace(1.0).map_or(EQUAL_SHARE, f64::recip)
            }
            (Operator::Eq, ..) => EQUAL_SHARE,
            (Operator::Lt | Operator::LtEq, Some(column), Some(bound)) if let Some(bound) = number(bound) => {
                self.columns[column].keep(f64::MIN, bound).unwrap_or(UNKNOWN_SHARE)
            }
            (Operator::Gt | Operator::GtEq, Some(column), Some(bound)) if let Some(bound) = number(bound) => {
                self.columns[column].keep(bound, f64::MAX).unwrap_or(UNKNOWN_SHARE)
            }
            _ => UNKNOWN_SHARE,
        }
    }
}

fn binary_sides(binary: &BinaryExpr) -> [&PhysicalExprRef; 2] {
    [binary.left(), binary.right()]
}

/// A constant on the scale of a footer's ranges.
fn number(constant: &ScalarValue) -> Option<f64> {
    match constant {
        ScalarValue::Decimal128(digits, ..) => digits.map(|digits| digits as f64),
        _ => whole_numbers(&constant.to_array().ok()?).filter(|_| !constant.is_null()).map(|numbers| numbers[0] as f64),
    }
}

pub fn joined_rows(join_type: JoinType, rows: [f64; 2], keys: &[[Values; 2]], has_filter: bool) -> f64 {
    let passing = if has_filter { UNKNOWN_SHARE } else { 1.0 };
    let kind = JoinKind::of(join_type);
    let own = |side: usize| {
        let matched = passing * keys.iter().map(|key| key[side].share_among(&key[1 - side])).fold(1.0, f64::min);
        match kind.status[side] {
            None => 0.0,
            Some(Status::Matched) => rows[side] * matched,
            Some(Status::Unmatched) if !kind.has_pairs => rows[side] * (1.0 - matched).max(UNKNOWN_SHARE),
            Some(Status::Unmatched | Status::Mark) => rows[side],
        }
    };
    let pairs = if kind.has_pairs { passing * cardinality::pairs(rows, keys) } else { 0.0 };
    pairs.max(own(0)).max(own(1))
}
