//! Runs a graph of joins in rounds. Each orders the joins anew, and measures the sides that the order needs first.
//!
//! Sales, a month of the calendar and all customers: the month runs first, and filters the sales. Those are now fewer than
//! the customers, so they run next and filter them in turn. The last stage streams the customers past the sales.

use std::sync::Arc;

use datafusion::common::{Result, internal_err};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::projection::ProjectionExec;
use futures::FutureExt;
use futures::future::BoxFuture;
use itertools::Itertools;
use unskew_core::profile::Decision;
use unskew_core::rules::cardinality::Values;
use unskew_core::units;

use super::broadcast::{Candidate, INDEX_BYTES};
use super::graph::{Graph, Leaf, Members, is_within};
use super::order::{Measured, Node, State, Step};
use crate::Plan;
use crate::driver::Fragment;
use crate::driver::columns::{column_of, position_of};
use crate::driver::estimate::Estimate;
use crate::driver::state::Driver;
use crate::explain::shorten;
use crate::operators::least_row_bytes;
use crate::shuffle::{Nulls, Placement, Routing};

/// A relation that reads this many times fewer rows than the largest is measured before any order is trusted.
const SMALL_SHARE: f64 = 8.0;
/// One that reads no more than so many least tasks does not wait for a filter.
const CHEAP_TASKS: f64 = 4.0;
/// More keys would fill a filter.
const MAX_WATCHED_ROWS: f64 = 4e6;
/// Where no scan is left to filter, keys only improve estimates.
const MAX_COUNTED_ROWS: f64 = 1e5;

/// A side that must be measured before its join can be chosen.
#[derive(Clone)]
struct Wanted {
    node: Node,
    routing: Routing,
    /// The routing's keys in the graph's terms.
    keys: Vec<PhysicalExprRef>,
}

fn nulls_of(routing: &Routing) -> Option<Nulls> {
    if let Placement::Hash { nulls, .. } = routing.placement { Some(nulls) } else { None }
}

impl Driver {
    /// Runs rounds until the rest of the order can stream.
    pub(super) async fn settle_order(&self, graph: &Graph, leaves: Vec<Leaf>) -> Result<Node> {
        let pending = |Leaf { plan, members, columns }| Node {
            members,
            columns,
            estimate: Estimate::of(&plan),
            state: State::Pending(plan),
        };
        let mut nodes = leaves.into_iter().map(pending).collect_vec();
        loop {
            let root = graph.order(nodes.clone())?;
            let round = self.next_round(graph, &root, &nodes);
            if round.is_empty() {
                return Ok(root);
            }
            drop(root);
            nodes.retain(|node| round.iter().all(|wanted| node.members & wanted.node.members == 0));
            let has_scans = nodes.iter().any(|node| matches!(node.state, State::Pending(_)));
            let most_watched = if has_scans { MAX_WATCHED_ROWS } else { MAX_COUNTED_ROWS };
            let measure =
                |driver: Driver, wanted| async move { driver.measure(graph, wanted, most_watched).await }.boxed();
            let mut measured = self.together(round, measure).await?;
            measured.sort_by(|a, b| a.estimate.rows.total_cmp(&b.estimate.rows));
            measured.iter().try_for_each(|source| graph.spread_keys(source, &mut nodes))?;
            nodes.extend(measured);
            nodes.sort_by_key(|node| node.members.trailing_zeros());
        }
    }

    pub(super) async fn assemble_output(&self, graph: &Graph, root: &Node) -> Result<Fragment> {
        let positions = graph.output.iter().map(|column| position_of(*column, &root.columns)).try_collect()?;
        self.assemble(graph, root).await?.select(positions, Arc::clone(&graph.output_schema))
    }

    /// The sides to measure together. None, if the whole order can run.
    fn next_round(&self, graph: &Graph, root: &Node, nodes: &[Node]) -> Vec<Wanted> {
        let largest = nodes.iter().map(|node| node.estimate.reads).fold(0.0, f64::max);
        let cheap = CHEAP_TASKS * self.tuning.min_task_rows as f64;
        let is_small = |node: &Node| {
            let Estimate { rows, reads, .. } = node.estimate;
            let is_filtered = rows < reads;
            matches!(node.state, State::Pending(_))
                && reads * SMALL_SHARE <= largest
                && (is_filtered || reads <= cheap / CHEAP_TASKS)
        };
        let mut round = Vec::new();
        if nodes.len() > 2 {
            self.want_leaves(root, &is_small, &mut round);
        }
        if nodes.len() > 2 && round.is_empty() {
            self.want_leaves(
                root,
                &|node| matches!(&node.state, State::Pending(plan) if tests_groups(plan)),
                &mut round,
            );
        }
        if round.is_empty() {
            self.want_within(graph, root, &mut round);
        }
        round.sort_by(|a, b| a.node.estimate.rows.total_cmp(&b.node.estimate.rows));
        // A side waits for a smaller one whose keys may spare it reading.
        let filters = |source: &Node, members: Members| {
            let targets = nodes.iter().filter(|node| is_within(node.members, members) && node.estimate.reads > cheap);
            let targets = targets.filter(|node| matches!(node.state, State::Pending(_))).collect_vec();
            let mut bound = source.columns.iter().flat_map(|column| graph.columns_bound_by(*column));
            !targets.is_empty() && bound.any(|column| targets.iter().any(|node| node.columns.contains(&column)))
        };
        let must_wait = |at: usize| round[..at].iter().any(|earlier| filters(&earlier.node, round[at].node.members));
        (0..round.len()).filter(|at| !must_wait(*at)).map(|at| round[at].clone()).collect()
    }

    fn wanted(&self, step: &Step, side: usize) -> Wanted {
        Wanted { node: step.sides[side].clone(), routing: self.routing(&step.join, side), keys: step.link.keys(side) }
    }

    fn want_leaves(&self, node: &Node, is_chosen: &dyn Fn(&Node) -> bool, round: &mut Vec<Wanted>) {
        let State::Planned(step) = &node.state else { return };
        for side in 0..2 {
            if is_chosen(&step.sides[side]) {
                round.push(self.wanted(step, side));
            }
            self.want_leaves(&step.sides[side], is_chosen, round);
        }
    }

    /// Adds what must be measured before a node's rows can stream.
    fn want_within(&self, graph: &Graph, node: &Node, round: &mut Vec<Wanted>) {
        let State::Planned(step) = &node.state else { return };
        if let Some((small, _)) = self.broadcast_side(graph, step) {
            return self.want_within(graph, &step.sides[1 - small.side], round);
        }
        let first = match [0, 1].map(|side| self.is_routed(step, side)) {
            [true, true] => return,
            [true, false] => 1,
            [false, true] => 0,
            [false, false] => {
                let first = first_side(graph, step);
                self.want_within(graph, &step.sides[1 - first], round);
                first
            }
        };
        let before = round.len();
        self.want_within(graph, &step.sides[first], round);
        if round.len() == before {
            round.push(self.wanted(step, first));
        }
    }

    fn is_routed(&self, step: &Step, side: usize) -> bool {
        let routing = || self.routing(&step.join, side);
        step.sides[side]
            .measured()
            .is_some_and(|it| it.keys == step.link.keys(side) && it.nulls == nulls_of(&routing()))
    }

    /// The smaller of the sides that can be broadcast, and the reason.
    pub(super) fn broadcast_side<'a>(&self, graph: &Graph, step: &'a Step) -> Option<(Candidate<'a>, String)> {
        let candidate = |side: usize| {
            let node = &step.sides[side];
            let measured = node.measured()?;
            let counted =
                step.link.on.iter().filter(|key| {
                    column_of(&key[side], &graph.schema).is_some_and(|it| measured.watched.contains(&it))
                });
            let distinct = counted.filter_map(|key| node.values(&key[side], graph).distinct).fold(1.0, f64::max);
            let most_repeats = (!self.is_routed(step, side)).then_some((node.estimate.rows - distinct + 1.0) as u64);
            let spared_rows = if self.is_routed(step, 1 - side) { 0.0 } else { step.sides[1 - side].estimate.rows };
            let spared_row_bytes = least_row_bytes(&step.join.inputs[1 - side].schema());
            let candidate = Candidate { side, rows: &measured.rows, most_repeats, spared_rows, spared_row_bytes };
            Some((candidate, self.broadcastable(&step.join, candidate).ok()?))
        };
        [1, 0].into_iter().filter_map(candidate).min_by_key(|(it, _)| step.sides[it.side].estimate.rows as u64)
    }

    async fn measure(
        &self,
        graph: &Graph,
        Wanted { node, mut routing, keys }: Wanted,
        most_watched: f64,
    ) -> Result<Node> {
        let is_key = |column: &usize| {
            graph.columns_bound_by(*column).iter().any(|it| !is_within(graph.owners[*it], node.members))
        };
        let mut watched = node.columns.iter().copied().filter(is_key).collect_vec();
        watched.retain(|_| node.estimate.rows <= most_watched);
        routing.watched = watched.iter().filter_map(|column| node.position(*column)).collect();
        let nulls = nulls_of(&routing);
        let rows = self.exchange(self.assemble(graph, &node).await?, routing.clone()).await?;

        let count = rows.shuffle.size(rows.shuffle.buckets()).rows as f64;
        let mut columns = node.estimate.columns.iter().map(|values| values.among(count)).collect_vec();
        for (position, keys) in routing.watched.iter().zip(&rows.shuffle.key_sets) {
            let table_rows = columns[*position].table_rows.max(count);
            columns[*position] =
                Values { table_rows, ..Values::in_table(count, keys.range(), Some(keys.distinct()), 0.0) };
        }
        let estimate = Estimate { rows: count, columns, reads: count };
        let mut samples = node.measured().map(|before| before.samples.clone()).unwrap_or_default();
        samples.push((keys.clone(), Arc::clone(rows.shuffle.repeated_keys())));
        Ok(Node {
            estimate,
            state: State::Measured(Arc::new(Measured { rows, keys, nulls, watched, samples })),
            ..node
        })
    }

    /// The tasks that give a node's rows. All that they wait for has been measured.
    fn assemble<'a>(&'a self, graph: &'a Graph, node: &'a Node) -> BoxFuture<'a, Result<Fragment>> {
        match &node.state {
            State::Pending(plan) => self.distribute(plan),
            State::Measured(measured) => async move { Ok(self.evened(measured.rows.clone())) }.boxed(),
            State::Planned(step) => self.assemble_join(graph, step, node.estimate.rows).boxed(),
        }
    }

    async fn assemble_join(&self, graph: &Graph, step: &Step, rows: f64) -> Result<Fragment> {
        let mut joined = match (self.broadcast_side(graph, step), step.sides.each_ref().map(Node::measured)) {
            (Some((small, reason)), _) => {
                let other = self.assemble(graph, &step.sides[1 - small.side]).await?;
                self.broadcast(&step.join, small, other, reason).await?
            }
            (None, [Some(left), Some(right)]) => {
                self.join_shuffled(step.join.clone(), [left.rows.clone(), right.rows.clone()]).await?
            }
            _ => return internal_err!("a side of a join has not been measured"),
        };
        if step.choices > 1 {
            let keys = shorten(
                step.link.on.iter().map(|[left, right]| format!("{} = {}", name(left), name(right))).join(", "),
            );
            let reason = format!(
                "the join on [{keys}] should give about {} rows, the fewest of {} that could run next",
                units::count(rows as u64),
                step.choices
            );
            joined = joined.decided([Decision::new("order_joins", true, reason)]);
        }
        let Some(test) = &step.then_keep else { return Ok(joined) };
        let nothing = Arc::new(EmptyExec::new(Arc::clone(&joined.schema)));
        joined.apply(&(Arc::new(FilterExec::try_new(Arc::clone(test), nothing)?) as Plan))
    }
}

/// Whether a relation ends in a `HAVING`. No footer tells how many groups pass it, so it is measured early.
fn tests_groups(plan: &Plan) -> bool {
    let is_step = |node: &&Plan| node.is::<ProjectionExec>() || node.is::<FilterExec>() || node.is::<AggregateExec>();
    let steps = std::iter::successors(Some(plan), |node| node.children().first().copied()).take_while(is_step);
    steps.skip_while(|node| !node.is::<FilterExec>()).any(|node| node.is::<AggregateExec>())
}

/// Names no constant, which a profile may have to hide.
fn name(key: &PhysicalExprRef) -> String {
    datafusion::physical_expr::utils::collect_columns(key).iter().map(Column::name).sorted().join(" and ")
}

/// Which of two sides to measure first: the one that makes the better table, or the better filter.
fn first_side(graph: &Graph, step: &Step) -> usize {
    let [left, right] = &step.sides;
    if step.join.kind().status[0].is_some() {
        // The left side cannot be broadcast, so it goes first only for its keys.
        let passing =
            step.link.on.iter().map(|key| right.values(&key[1], graph).share_among(&left.values(&key[0], graph)));
        let is_selective = passing.fold(1.0, f64::min) < 0.5 && CHEAP_TASKS * left.estimate.rows < right.estimate.reads;
        return usize::from(!is_selective && left.estimate.rows >= right.estimate.rows);
    }
    let bytes = |side: usize| {
        let node = &step.sides[side];
        let width = (2 * INDEX_BYTES + least_row_bytes(&step.join.inputs[side].schema())) as f64;
        // A side whose keys repeat may turn out to have a hot one, and then cannot be broadcast.
        let repeats = matches!(&step.link.on[..], [key] if node.values(&key[side], graph).distinct.is_some_and(|it| 1.5 * it < node.estimate.rows));
        node.estimate.rows * width * if repeats { 2.0 } else { 1.0 }
    };
    usize::from(bytes(1) <= bytes(0))
}
