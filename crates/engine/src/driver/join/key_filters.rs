//! Lets the keys of a side that has run filter the scans of those that have not.
//!
//! The calendar has 30 days in December. Every relation whose day must equal the calendar's then reads only those: the
//! sales, and also the sales beneath a `GROUP BY day`. The joins still decide, so a filter may let other rows through.

use std::sync::Arc;

use datafusion::common::{NullEquality, Result};
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::union::UnionExec;
use itertools::Itertools;
use unskew_core::rules::cardinality::Values;
use unskew_tables::{KeySet, ScanExec};

use super::Join;
use super::graph::Graph;
use super::order::{Node, State};
use crate::Plan;
use crate::driver::columns::column_of;
use crate::driver::window::Window;
use crate::join_kind::JoinKind;
use crate::operators::GenerateExec;

/// A filter that is expected to pass more of the rows is not worth its test.
const MOST_PASSING: f64 = 0.75;
/// It travels in every task of the scan.
const MAX_FILTERS_OF_SCAN: usize = 8;

impl Graph {
    /// The columns in which a value counts only if this column has it too.
    ///
    /// A side whose unmatched rows are kept is never among them: `a(1) LEFT JOIN b(2)` must read the 1.
    pub fn columns_bound_by(&self, column: usize) -> Vec<usize> {
        let mut edges =
            self.equalities.iter().flat_map(|it| [it.columns, [it.columns[1], it.columns[0]]]).collect_vec();
        for attachment in self.attachments.iter().filter(|it| it.null_equality == NullEquality::NullEqualsNothing) {
            let kind = JoinKind::of(attachment.join_type);
            for keys in &attachment.on {
                let [Some(left), Some(right)] = keys.each_ref().map(|key| column_of(key, &self.schema)) else {
                    continue;
                };
                let directions = [(1, [left, right]), (0, [right, left])].into_iter();
                edges.extend(directions.filter(|(filtered, _)| !kind.keeps_unmatched(*filtered)).map(|(_, edge)| edge));
            }
        }
        let mut reached = vec![column];
        while let Some([_, next]) = edges.iter().find(|[from, to]| reached.contains(from) && !reached.contains(to)) {
            reached.push(*next);
        }
        reached.split_off(1)
    }

    /// Filters the pending nodes by the keys of one that has just been measured.
    pub fn spread_keys(&self, source: &Node, nodes: &mut [Node]) -> Result<()> {
        let Some(measured) = source.measured() else { return Ok(()) };
        for (column, keys) in measured.watched.iter().zip(&measured.rows.shuffle.key_sets) {
            let Some(values) = source.position(*column).map(|position| source.estimate.columns[position]) else {
                continue;
            };
            for target in self.columns_bound_by(*column) {
                nodes.iter_mut().try_for_each(|node| node.filter_by(target, keys, &values))?;
            }
        }
        Ok(())
    }
}

impl Node {
    fn filter_by(&mut self, column: usize, keys: &Arc<KeySet>, values: &Values) -> Result<()> {
        let (Some(position), State::Pending(plan)) = (self.position(column), &self.state) else { return Ok(()) };
        let is_worthwhile = self.estimate.columns[position].share_among(values) + keys.leakage() <= MOST_PASSING;
        if (is_worthwhile || keys.distinct() == 0)
            && let Some(plan) = filtered(plan, position, keys)?
        {
            self.state = State::Pending(plan);
            self.estimate.keep_keys(position, values);
        }
        Ok(())
    }
}

/// The plan, free to leave out rows whose value in a column is not among the keys. `None` if no scan can be told.
fn filtered(plan: &Plan, column: usize, keys: &Arc<KeySet>) -> Result<Option<Plan>> {
    if let Some(scan) = plan.downcast_ref::<ScanExec>() {
        let has_room = scan.narrowings().len() < MAX_FILTERS_OF_SCAN;
        return has_room.then(|| Ok(Arc::new(scan.with_key_filter(column, keys)?) as Plan)).transpose();
    }
    let mut inputs = plan.children().into_iter().cloned().collect_vec();
    let mut has_reached = false;
    for (input, column) in origins(plan, column) {
        if let Some(narrower) = filtered(&inputs[input], column, keys)? {
            inputs[input] = narrower;
            has_reached = true;
        }
    }
    has_reached.then(|| replace_children_if_necessary(Arc::clone(plan), inputs)).transpose()
}

/// The inputs and their columns in which a row's value matters only to the node's rows with the same value in a column.
fn origins(node: &Plan, column: usize) -> Vec<(usize, usize)> {
    let inputs = node.children();
    let Some(input) = inputs.first().filter(|_| node.fetch().is_none()).map(|input| input.schema()) else {
        return Vec::new();
    };
    let only = if let Some(projection) = node.downcast_ref::<ProjectionExec>() {
        column_of(&projection.expr()[column].expr, &input)
    } else if let Some(filter) = node.downcast_ref::<FilterExec>() {
        Some(filter.projection().as_deref().map_or(column, |kept| kept[column]))
    } else if let Some(aggregate) = node.downcast_ref::<AggregateExec>().filter(|it| it.group_expr().is_single()) {
        aggregate.group_expr().expr().get(column).and_then(|(key, _)| column_of(key, &input))
    } else if let Some(exec) = node.downcast_ref::<GenerateExec>() {
        Some(column).filter(|column| *column != exec.generator.column)
    } else if let Some(join) = Join::of(node) {
        return join_origins(&join, column);
    } else if node.is::<UnionExec>() {
        return (0..inputs.len()).map(|input| (input, column)).collect();
    } else {
        Some(column).filter(|column| Window::is_partitioned_by(node, *column))
    };
    only.into_iter().map(|column| (0, column)).collect()
}

fn join_origins(join: &Join, column: usize) -> Vec<(usize, usize)> {
    let kind = join.kind();
    let schemas = join.inputs.each_ref().map(|input| input.schema());
    // A row that loses its partners would be padded, and could then meet a function that fails on it.
    let Some((side, own)) = join.origins()[column].filter(|(side, _)| !kind.keeps_unmatched(1 - side)) else {
        return Vec::new();
    };
    let equal = join.on.iter().filter(|key| column_of(&key[side], &schemas[side]) == Some(own));
    let others = equal.filter_map(|key| column_of(&key[1 - side], &schemas[1 - side])).map(|column| (1 - side, column));
    [(side, own)].into_iter().chain(others).collect()
}
