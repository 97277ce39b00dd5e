//! Groups one side of a join that is about to explode, where an aggregate reads only that side's values.

use std::sync::Arc;

use arrow::datatypes::Schema;
use datafusion::common::{JoinSide, JoinType, Result};
use datafusion::physical_plan::empty::EmptyExec;
use itertools::Itertools;
use unskew_core::profile::Decision;
use unskew_core::units;

use super::Join;
use super::broadcast::Candidate;
use super::graph::Graph;
use super::order::{Node, State, Step, hot_pairs};
use super::spec::SIDE_NAMES;
use crate::driver::Fragment;
use crate::driver::columns::{columns_in, position_of};
use crate::driver::early::{Early, can_group_by, continued, in_layout, stand_in};
use crate::driver::fragment::Exchanged;
use crate::driver::state::Driver;

/// Grouping and shuffling a row costs about as much as so many pairs.
const PAIRS_PER_ROW: f64 = 16.0;
/// Fewer pairs than so many least tasks are not worth a further stage.
const LEAST_TASKS: f64 = 64.0;

impl Driver {
    /// The first half of the aggregate, unless grouping a side of the graph's last join would not pay.
    pub(super) async fn shrink(&self, early: &Early<'_>, graph: &Graph, root: &Node) -> Result<Option<Fragment>> {
        let State::Planned(step) = &root.state else { return Ok(None) };
        let [Some(left), Some(right)] = step.sides.each_ref().map(Node::measured) else { return Ok(None) };
        let pairs = hot_pairs(step.sides.each_ref(), &step.link);
        let rows = step.sides.each_ref().map(|side| side.estimate.rows);
        let explodes = step.link.join_type == JoinType::Inner
            && step.then_keep.is_none()
            && self.broadcast_side(graph, step).is_none()
            && pairs > (PAIRS_PER_ROW * (rows[0] + rows[1])).max(LEAST_TASKS * self.tuning.min_task_rows as f64);
        let in_graph = |columns: Vec<usize>| columns.into_iter().map(|column| graph.output[column]).collect_vec();
        let (arguments, keys) = (in_graph(early.argument_columns()), in_graph(early.key_columns()));
        let kept = [0, 1].map(|side| kept_columns(step, side, &keys));
        let can_shrink = |side: &usize| {
            arguments.iter().all(|column| step.sides[*side].columns.contains(column))
                && can_group_by(&kept[*side], &step.join.inputs[*side].schema())
        };
        let best = (0..2).filter(can_shrink).min_by_key(|side| (kept[*side].len(), -rows[*side] as i64));
        let Some(side) = best.filter(|_| explodes) else { return Ok(None) };

        let mut sides = [left.rows.clone(), right.rows.clone()];
        let place = |column: usize| position_of(graph.output[column], &step.sides[side].columns);
        let reread = self.evened(sides[side].clone());
        let grouping = Arc::new(early.grouping(stand_in(&reread), place, &kept[side])?);
        let laid_out = in_layout(grouping, &reread.schema, &kept[side])?;
        let groups = continued(reread, &laid_out)?.step("partial aggregate");
        // An argument may fail on a row that has no partner. Then only the join as it was written can tell.
        let Ok(groups) = self.exchange(groups, self.routing(&step.join, side)).await else { return Ok(None) };
        let reason = format!(
            "hot keys would give about {} pairs, so the {} side's {} rows were grouped into {} first",
            units::count(pairs as u64),
            SIDE_NAMES[side],
            units::count(rows[side] as u64),
            units::count(groups.shuffle.size(groups.shuffle.buckets()).rows),
        );
        sides[side] = groups;
        let join = with_states(step, &sides, side, &keys)?;
        let small = Candidate::routed(side, &sides[side]);
        let joined = match self.broadcastable(&join, small) {
            Ok(reason) => self.broadcast(&join, small, self.evened(sides[1 - side].clone()), reason).await?,
            Err(_) => self.join_shuffled(join, sides).await?,
        };
        let states = early.merge(joined, |column| position_of(graph.output[column], &keys))?;
        Ok(Some(states.decided([Decision::new("aggregate_early", true, reason)])))
    }
}

/// A side's columns that the join or the aggregate's keys read.
fn kept_columns(step: &Step, side: usize, keys: &[usize]) -> Vec<usize> {
    let tested = step.join.filter.iter().flat_map(|filter| filter.column_indices());
    let tested = tested.filter(|column| column.side == [JoinSide::Left, JoinSide::Right][side]).map(|it| it.index);
    let grouping = keys.iter().filter_map(|column| step.sides[side].position(*column));
    columns_in(&step.join.keys(side)).into_iter().chain(tested).chain(grouping).sorted().dedup().collect()
}

/// The step's join, giving the aggregate's keys and then the states that one side has gained.
fn with_states(step: &Step, sides: &[Exchanged; 2], side: usize, keys: &[usize]) -> Result<Join> {
    let schemas = sides.each_ref().map(|side| Arc::clone(&side.shuffle.schema));
    let starts = [0, schemas[0].fields().len()];
    let place = |column: &usize| match step.sides[0].position(*column) {
        Some(position) => Ok(position),
        None => position_of(*column, &step.sides[1].columns).map(|position| starts[1] + position),
    };
    let mut projection: Vec<usize> = keys.iter().map(place).try_collect()?;
    projection.extend((step.sides[side].columns.len()..schemas[side].fields().len()).map(|state| starts[side] + state));
    let both = Schema::new(schemas.iter().flat_map(|schema| schema.fields()).cloned().collect_vec());
    let schema = Arc::new(both.project(&projection)?);
    Ok(Join {
        inputs: schemas.map(|schema| Arc::new(EmptyExec::new(schema)) as _),
        projection,
        schema,
        ..step.join.clone()
    })
}
