//! Orders a graph's joins: of those that could run next, the one that gives the fewest rows does.
//!
//! Clicks and impressions share a bot's session, which no user has. By their footers the two give 4 million pairs, and by
//! their samples 200 million. Either with the users gives 2 million, so that join comes first and drops the bot.

use std::sync::Arc;

use datafusion::common::{JoinSide, JoinType, NullEquality, Result, internal_datafusion_err};
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{BinaryExpr, Column};
use datafusion::physical_expr::{PhysicalExprRef, conjunction_opt};
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::joins::utils::{ColumnIndex, JoinFilter};
use itertools::{Itertools, iproduct};
use unskew_core::rules::cardinality::Values;

use super::Join;
use super::graph::{Condition, Graph, Members, is_within};
use crate::Plan;
use crate::driver::columns::{column_of, columns_in, position_of, renumbered};
use crate::driver::estimate::{Estimate, UNKNOWN_SHARE, joined_rows};
use crate::driver::fragment::Exchanged;
use crate::join_kind::JoinKind;
use crate::shuffle::{Nulls, RepeatedKeys};

/// Some of a graph's relations, joined.
#[derive(Clone)]
pub struct Node {
    pub members: Members,
    pub columns: Vec<usize>,
    pub estimate: Estimate,
    pub state: State,
}

#[derive(Clone)]
pub enum State {
    /// One relation, which has not run.
    Pending(Plan),
    Measured(Arc<Measured>),
    Planned(Arc<Step>),
}

pub struct Measured {
    pub rows: Exchanged,
    /// What the rows were routed by, and whether those with a NULL there were hashed, dropped or set apart.
    pub keys: Vec<PhysicalExprRef>,
    pub nulls: Option<Nulls>,
    /// The columns of the shuffle's key sets.
    pub watched: Vec<usize>,
    /// The keys that repeat, for each routing that these rows have had. Forgetting one could undo an order, again and again.
    pub samples: Vec<(Vec<PhysicalExprRef>, Arc<RepeatedKeys>)>,
}

/// A join that is to run.
pub struct Step {
    pub sides: [Node; 2],
    pub link: Link,
    pub join: Join,
    /// On the join's output.
    pub then_keep: Option<PhysicalExprRef>,
    /// How many joins could have run in its place, itself included.
    pub choices: usize,
}

/// All that joins two nodes.
pub struct Link {
    pub join_type: JoinType,
    pub null_equality: NullEquality,
    pub on: Vec<[PhysicalExprRef; 2]>,
    /// How many of the keys follow from the others. They come last.
    implied: usize,
    filter: Option<PhysicalExprRef>,
    then_keep: Option<PhysicalExprRef>,
    mark: Option<usize>,
}

impl Link {
    pub fn keys(&self, side: usize) -> Vec<PhysicalExprRef> {
        self.on.iter().map(|key| Arc::clone(&key[side])).collect()
    }
}

impl Node {
    pub fn position(&self, column: usize) -> Option<usize> {
        self.columns.iter().position(|own| *own == column)
    }

    pub fn values(&self, key: &PhysicalExprRef, graph: &Graph) -> Values {
        let position = column_of(key, &graph.schema).and_then(|column| self.position(column));
        position.map_or(Values::unknown(self.estimate.rows), |position| self.estimate.columns[position])
    }

    pub fn measured(&self) -> Option<&Measured> {
        if let State::Measured(measured) = &self.state { Some(measured) } else { None }
    }

    /// Whether a condition has been tested within it.
    fn has_met(&self, condition: &Condition) -> bool {
        is_within(condition.members, self.members) && self.members.count_ones() > 1
    }
}

/// An expression of the graph's, on some of its columns.
pub fn localized(expr: &PhysicalExprRef, columns: &[usize], graph: &Graph) -> Result<PhysicalExprRef> {
    renumbered(expr, |column| Ok(Column::new(graph.schema.field(column).name(), position_of(column, columns)?)))
}

impl Graph {
    /// Joins all nodes into one.
    pub fn order(&self, mut nodes: Vec<Node>) -> Result<Node> {
        while nodes.len() > 1 {
            let pairs = iproduct!(0..nodes.len(), 0..nodes.len()).filter(|(left, right)| left != right);
            let mut links = pairs
                .filter_map(|(left, right)| Some(([left, right], self.link([&nodes[left], &nodes[right]])?)))
                .collect_vec();
            // A product is made only where nothing else is left.
            let is_product =
                |link: &Link| link.on.is_empty() && link.filter.is_none() && link.join_type == JoinType::Inner;
            if !links.iter().all(|(_, link)| is_product(link)) {
                links.retain(|(_, link)| !is_product(link));
            }
            let choices = links.len();
            let costed = links.into_iter().map(|(pair, link)| {
                let sides = pair.map(|index| &nodes[index]);
                let rows = self.rows(sides, &link);
                // Between joins that give as many rows, the one with the smaller table goes first.
                (rows + sides[0].estimate.rows.min(sides[1].estimate.rows) / 2.0, rows, pair, link)
            });
            let (_, rows, pair, link) =
                costed.min_by(|a, b| a.0.total_cmp(&b.0)).ok_or_else(|| internal_datafusion_err!("no join can run"))?;
            nodes[pair[0]] = self.joined(pair.map(|index| nodes[index].clone()), link, rows, choices)?;
            nodes.remove(pair[1]);
        }
        nodes.pop().ok_or_else(|| internal_datafusion_err!("a join has no relation"))
    }

    /// `None` if the two cannot be joined yet, or only the other way round.
    fn link(&self, [left, right]: [&Node; 2]) -> Option<Link> {
        let attachment = self.attachment_of(right.members);
        let is_in_order = match attachment {
            Some(attachment) => is_within(attachment.needs, left.members),
            None => left.members.trailing_zeros() < right.members.trailing_zeros(),
        };
        if !is_in_order || self.attachment_of(left.members).is_some() {
            return None;
        }
        let is_due = |it: &&Condition| {
            is_within(it.members, left.members | right.members) && !left.has_met(it) && !right.has_met(it)
        };
        let mut due = self.conditions.iter().filter(is_due).map(|condition| Arc::clone(&condition.test)).collect_vec();
        let (on, implied) = self.equal_keys([left, right], attachment.is_none());
        let Some(attachment) = attachment else {
            let null_equality = NullEquality::NullEqualsNothing;
            return Some(Link {
                join_type: JoinType::Inner,
                null_equality,
                on,
                implied,
                filter: conjunction_opt(due),
                then_keep: None,
                mark: None,
            });
        };
        due.extend(on.into_iter().map(|[a, b]| Arc::new(BinaryExpr::new(a, Operator::Eq, b)) as PhysicalExprRef));
        Some(Link {
            join_type: attachment.join_type,
            null_equality: attachment.null_equality,
            on: attachment.on.clone(),
            implied: 0,
            filter: attachment.filter.clone(),
            then_keep: conjunction_opt(due),
            mark: attachment.mark,
        })
    }

    /// The equalities between two nodes, and how many of them follow from the others. With `a = b` and `b = c`, `a` and `c`
    /// can be joined as well, if `infers`.
    fn equal_keys(&self, sides: [&Node; 2], infers: bool) -> (Vec<[PhysicalExprRef; 2]>, usize) {
        let holds = |side: usize, column: usize| is_within(self.owners[column], sides[side].members);
        let mut classes = Vec::new();
        let mut on = Vec::new();
        let mut implied = Vec::new();
        for equality in &self.equalities {
            let Some(first) =
                (0..2).find(|first| holds(0, equality.columns[*first]) && holds(1, equality.columns[1 - first]))
            else {
                continue;
            };
            let keys = [first, 1 - first].map(|index| Arc::clone(&equality.keys[index]));
            if classes.contains(&equality.class) {
                implied.push(keys)
            } else {
                on.push(keys)
            }
            classes.push(equality.class);
        }
        let key_in = |side: usize, class: usize| {
            let keys =
                self.equalities.iter().filter(|it| it.class == class).flat_map(|it| it.keys.iter().zip(it.columns));
            keys.into_iter()
                .find(|(_, column)| holds(side, *column) && sides[side].columns.contains(column))
                .map(|(key, _)| key)
        };
        // A class is named after the last of its equalities.
        for class in (0..self.equalities.len()).filter(|class| infers && self.equalities[*class].class == *class) {
            if !classes.contains(&class)
                && let Some(left) = key_in(0, class)
                && let Some(right) = key_in(1, class)
            {
                on.push([Arc::clone(left), Arc::clone(right)]);
            }
        }
        let count = implied.len();
        on.extend(implied);
        (on, count)
    }

    fn rows(&self, sides: [&Node; 2], link: &Link) -> f64 {
        let values = |key: &[PhysicalExprRef; 2]| [0, 1].map(|side| sides[side].values(&key[side], self));
        let keys = link.on[..link.on.len() - link.implied].iter().map(values).collect_vec();
        let rows = joined_rows(link.join_type, sides.map(|side| side.estimate.rows), &keys, link.filter.is_some());
        (rows + hot_pairs(sides, link)) * if link.then_keep.is_some() { UNKNOWN_SHARE } else { 1.0 }
    }

    fn joined(&self, sides: [Node; 2], link: Link, rows: f64, choices: usize) -> Result<Node> {
        let members = sides[0].members | sides[1].members;
        let kind = JoinKind::of(link.join_type);
        let right = sides[1].columns.iter().filter(|_| kind.has_pairs);
        let shown = sides[0].columns.iter().chain(right).chain(&link.mark).copied().collect_vec();
        let tested = columns_in(&link.then_keep);
        let is_kept = |column: usize| tested.contains(&column) || self.is_needed(column, members);
        let projection = shown.iter().copied().positions(is_kept).collect_vec();
        let columns = projection.iter().map(|index| shown[*index]).collect_vec();

        let values = |column: &usize| {
            let Some((side, position)) = (0..2).find_map(|side| Some((side, sides[side].position(*column)?))) else {
                return Values::unknown(rows);
            };
            let own = sides[side].estimate.columns[position];
            let key = link.on.iter().find(|key| column_of(&key[side], &self.schema) == Some(*column));
            let key = key.filter(|_| !kind.keeps_unmatched(side));
            key.map_or(own, |key| own.matching(&sides[1 - side].values(&key[1 - side], self))).among(rows)
        };
        let reads = sides[0].estimate.reads + sides[1].estimate.reads;
        let estimate = Estimate { rows, columns: columns.iter().map(values).collect(), reads };

        let join = self.join(&sides, &link, projection, &columns)?;
        let then_keep = link.then_keep.as_ref().map(|test| localized(test, &columns, self)).transpose()?;
        Ok(Node {
            members,
            columns,
            estimate,
            state: State::Planned(Arc::new(Step { sides, link, join, then_keep, choices })),
        })
    }

    /// A link in terms of its two sides' own columns.
    fn join(&self, sides: &[Node; 2], link: &Link, projection: Vec<usize>, output: &[usize]) -> Result<Join> {
        let key = |key: &[PhysicalExprRef; 2]| {
            Ok([localized(&key[0], &sides[0].columns, self)?, localized(&key[1], &sides[1].columns, self)?])
        };
        let filter = |test: &PhysicalExprRef| {
            let origin = |column: &usize| match sides[0].position(*column) {
                Some(index) => Ok(ColumnIndex { index, side: JoinSide::Left }),
                None => {
                    position_of(*column, &sides[1].columns).map(|index| ColumnIndex { index, side: JoinSide::Right })
                }
            };
            // DataFusion expects the left side's columns first.
            let read = columns_in([test])
                .into_iter()
                .sorted_by_key(|column| sides[0].position(*column).is_none())
                .collect_vec();
            let origins = read.iter().map(origin).try_collect()?;
            Result::<_>::Ok(JoinFilter::new(localized(test, &read, self)?, origins, self.schema_of(&read)?))
        };
        let input = |side: &Node| Result::<_>::Ok(Arc::new(EmptyExec::new(self.schema_of(&side.columns)?)) as Plan);
        let mut join = Join {
            inputs: [input(&sides[0])?, input(&sides[1])?],
            on: link.on.iter().map(key).collect::<Result<_>>()?,
            filter: link.filter.as_ref().map(filter).transpose()?,
            join_type: link.join_type,
            null_equality: link.null_equality,
            projection,
            schema: self.schema_of(output)?,
            uses_ranges: false,
        };
        join.uses_ranges = join.on.is_empty() && super::spec::range_join(&join).is_some();
        Ok(join)
    }
}

/// The pairs of the keys that repeat on both sides, if both have been sampled by them.
pub fn hot_pairs(sides: [&Node; 2], link: &Link) -> f64 {
    let sampled = |side: usize| {
        let samples = &sides[side].measured()?.samples;
        samples.iter().find(|(keys, _)| *keys == link.keys(side)).map(|(_, repeated)| repeated)
    };
    let Some((left, right)) = sampled(0).zip(sampled(1)).filter(|_| JoinKind::of(link.join_type).has_pairs) else {
        return 0.0;
    };
    left.iter().filter_map(|(hash, rows)| Some(*rows as f64 * *right.get(hash)? as f64)).sum()
}
