//! A join apart from its inputs, so that each piece can have its own type, build side and algorithm.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::common::{JoinType, NullEquality, Result, ScalarValue};
use datafusion::physical_expr::expressions::{Column, Literal};
use datafusion::physical_expr::{PhysicalExprRef, conjunction_opt, split_conjunction};
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode, PhysicalGroupBy};
use datafusion::physical_plan::joins::utils::{JoinFilter, build_join_schema};
use datafusion::physical_plan::joins::{CrossJoinExec, HashJoinExec, NestedLoopJoinExec};
use datafusion::physical_plan::projection::ProjectionExec;
use itertools::Itertools;

use super::ranges::bound;
use crate::Plan;
use crate::driver::columns::bare_column;
use crate::driver::distribution::Distribution;
use crate::explain::shorten;
use crate::join_kind::JoinKind;
use crate::operators::{Bound, KeyJoin, KeyJoinExec, RangeCondition, RangeJoin, RangeJoinExec};

pub const SIDE_NAMES: [&str; 2] = ["left", "right"];

#[derive(Clone, Debug)]
pub struct Join {
    pub inputs: [Plan; 2],
    pub on: Vec<[PhysicalExprRef; 2]>,
    pub filter: Option<JoinFilter>,
    pub join_type: JoinType,
    pub null_equality: NullEquality,
    /// Which of the join type's columns are kept.
    pub projection: Vec<usize>,
    pub schema: SchemaRef,
    /// Whether pieces index the filter's inequalities.
    pub uses_ranges: bool,
}

impl Join {
    /// A NULL-aware join needs all rows in one task, so it is not taken apart.
    pub fn of(node: &Plan) -> Option<Join> {
        let mut on = Vec::new();
        let mut null_equality = NullEquality::NullEqualsNothing;
        let (join_type, filter, projection) =
            if let Some(join) = node.downcast_ref::<HashJoinExec>().filter(|j| !j.null_aware) {
                (on, null_equality) = (join.on.iter().cloned().map(<[_; 2]>::from).collect(), join.null_equality);
                (join.join_type, join.filter.clone(), join.projection.as_deref())
            } else if let Some(join) = node.downcast_ref::<NestedLoopJoinExec>() {
                (*join.join_type(), join.filter().cloned(), join.projection().as_deref())
            } else {
                node.downcast_ref::<CrossJoinExec>().map(|_| (JoinType::Inner, None, None))?
            };
        let inputs = node.children().into_iter().cloned().collect_array()?;
        let schema = node.schema();
        let projection = projection.map_or_else(|| (0..schema.fields().len()).collect(), <[usize]>::to_vec);
        Some(Join { inputs, on, filter, join_type, null_equality, projection, schema, uses_ranges: false })
    }

    pub fn kind(&self) -> JoinKind {
        JoinKind::of(self.join_type)
    }

    pub fn keys(&self, side: usize) -> Vec<PhysicalExprRef> {
        self.on.iter().map(|pair| Arc::clone(&pair[side])).collect()
    }

    /// The columns of its output, each as a side and a column of that side's. A mark is none.
    pub fn origins(&self) -> Vec<Option<(usize, usize)>> {
        let kind = self.kind();
        let shown = (0..2).filter(|side| kind.has_pairs || kind.status[*side].is_some());
        let columns = |side: usize| (0..self.inputs[side].schema().fields().len()).map(move |column| (side, column));
        let all = shown.flat_map(columns).collect_vec();
        self.projection.iter().map(|index| all.get(*index).copied()).collect()
    }

    /// How its output is grouped if no bucket is cut. A side's keys do not count where it may be padded with NULL.
    pub fn by_keys(&self) -> Distribution {
        let origins = self.origins();
        let place = |side, key| bare_column(key).and_then(|key| origins.iter().position(|it| *it == Some((side, key))));
        let unpadded = (0..2).filter(|side| !self.kind().keeps_unmatched(1 - side));
        let by = unpadded.filter_map(|side| self.on.iter().map(|pair| place(side, &pair[side])).collect()).collect();
        Distribution::Grouped { by, fits_memory: false }
    }

    pub fn label(&self, algorithm: &str) -> String {
        let keys = [0, 1].map(|side| self.keys(side).iter().join(", "));
        let filter = self.filter.as_ref().map_or(String::new(), |filter| format!(", {}", filter.expression()));
        shorten(format!("{algorithm} [{}], [{}], {}{filter}", keys[0], keys[1], self.join_type))
    }

    /// The same join with its sides exchanged, and the same output.
    pub fn swapped(&self, inputs: [&Plan; 2]) -> Join {
        let [left, right] = inputs.map(|input| input.schema().fields().len());
        let moved = |index: &usize| if self.kind().has_pairs { (index + right) % (left + right) } else { *index };
        Join {
            inputs: [Arc::clone(&self.inputs[1]), Arc::clone(&self.inputs[0])],
            on: self.on.iter().map(|[left, right]| [Arc::clone(right), Arc::clone(left)]).collect(),
            filter: self.filter.as_ref().map(JoinFilter::swap),
            join_type: self.join_type.swap(),
            projection: self.projection.iter().map(moved).collect(),
            ..self.clone()
        }
    }

    /// One piece, which holds the `build` side in memory. A range join may prefer the other side if `either_fits`.
    pub fn piece(&self, [left, right]: [Plan; 2], build: usize, either_fits: bool) -> Result<Plan> {
        let swapped = self.swapped([&left, &right]);
        let mut ways = [(self, [Arc::clone(&left), Arc::clone(&right)]), (&swapped, [right, left])];
        ways.rotate_left(build);
        if self.uses_ranges {
            let found = ways
                .iter()
                .take(1 + usize::from(either_fits))
                .filter_map(|(join, inputs)| Some((range_join(join)?, inputs)));
            if let Some((join, [left, right])) = found.min_by_key(|(join, _)| !join.condition.is_band()) {
                return Ok(Arc::new(RangeJoinExec::try_new(Arc::clone(left), Arc::clone(right), join)?));
            }
        }
        let [(join, [left, right]), _] = ways;
        let (filter, projection) = (join.filter.clone(), join.projection.clone());
        if join.on.is_empty() {
            return Ok(Arc::new(NestedLoopJoinExec::try_new(left, right, filter, &join.join_type, Some(projection))?));
        }
        let nulls_match = join.null_equality == NullEquality::NullEqualsNull;
        Ok(Arc::new(KeyJoinExec::try_new(
            left,
            right,
            KeyJoin { on: join.on.clone(), nulls_match, filter, join_type: join.join_type, projection },
        )?))
    }

    /// A semi, anti or mark join without a residual asks only whether a key exists, so each task sends a key once.
    pub fn with_distinct_keys(mut self) -> Result<Self> {
        let kind = self.kind();
        if kind.has_pairs || self.filter.is_some() || self.on.is_empty() {
            return Ok(self);
        }
        let side = usize::from(kind.status[0].is_some());
        let name = |index: usize| format!("key{index}");
        let keys = PhysicalGroupBy::new_single(self.keys(side).into_iter().zip((0..).map(name)).collect());
        for (index, pair) in self.on.iter_mut().enumerate() {
            pair[side] = Arc::new(Column::new(&name(index), index));
        }
        let rows = Arc::clone(&self.inputs[side]);
        let schema = rows.schema();
        self.inputs[side] =
            Arc::new(AggregateExec::try_new(AggregateMode::Partial, keys, Vec::new(), Vec::new(), rows, schema)?);
        Ok(self)
    }

    /// This join's output for rows of one side that are known to match nothing.
    pub fn padded(&self, side: usize, rows: Plan, other: &SchemaRef) -> Result<Plan> {
        let mut schemas = [rows.schema(), Arc::clone(other)];
        schemas.rotate_left(side);
        let (schema, origins) = build_join_schema(&schemas[0], &schemas[1], &self.join_type);
        let column = |index: &usize| -> Result<(PhysicalExprRef, String)> {
            use datafusion::common::JoinSide::{Left, None, Right};
            let field = schema.field(*index);
            let origin = &origins[*index];
            let value: PhysicalExprRef = match (origin.side, side) {
                (Left, 0) | (Right, 1) => Arc::new(Column::new(field.name(), origin.index)),
                (None, _) => Arc::new(Literal::new(false.into())),
                _ => Arc::new(Literal::new(ScalarValue::try_from(field.data_type())?)),
            };
            Ok((value, field.name().clone()))
        };
        Ok(Arc::new(ProjectionExec::try_new(self.projection.iter().map(column).collect::<Result<Vec<_>>>()?, rows)?))
    }
}

/// The join as one that indexes its left side, if its filter allows.
pub fn range_join(join: &Join) -> Option<RangeJoin> {
    let filter = join.filter.as_ref()?;
    let conjuncts = split_conjunction(filter.expression());
    let bounds = conjuncts.iter().enumerate().filter_map(|(at, test)| Some((at, bound(test, filter)?))).collect_vec();
    let is_band =
        |(a, b): &(&(usize, Bound), &(usize, Bound))| a.1.indexed.eq(&b.1.indexed) && a.1.is_lower != b.1.is_lower;
    let (first, second) = match bounds.iter().cartesian_product(&bounds).find(is_band) {
        Some((first, second)) => (first, Some(second)),
        None => (bounds.first()?, bounds.get(1)),
    };
    let rest =
        conjuncts.iter().enumerate().filter(|(at, _)| *at != first.0 && second.is_none_or(|second| *at != second.0));
    let residual = conjunction_opt(rest.map(|(_, test)| Arc::clone(test)));
    Some(RangeJoin {
        condition: RangeCondition {
            keys: join.on.clone(),
            nulls_match: join.null_equality == NullEquality::NullEqualsNull,
            first: first.1.clone(),
            second: second.map(|(_, bound)| bound.clone()),
        },
        filter: filter.clone(),
        residual,
        join_type: join.join_type,
        projection: join.projection.clone(),
    })
}
