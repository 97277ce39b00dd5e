//! Splits expressions over groups into what the aggregate computes, and what is computed from its result.
//!
//! With `GROUP BY k % 10`, the item `k % 10 + sum(x)` becomes `key + total`, above an aggregate that gives those two.
//!
//! For grouping sets, each row is repeated with the number of each set, and with NULL for the keys that the set leaves
//! out. The number is one more key, so the aggregate is an ordinary one, and its hot groups are divided as usual.

use std::collections::{HashMap, HashSet};

use arrow::array::Int32Array;
use datafusion_common::ScalarValue;
use datafusion_common::utils::SingleRowListArrayBuilder;
use itertools::Itertools;
use unskew_functions::{Column, Expr, Generated, Op, Registry};
use unskew_plan::{Result, Type, fail};

use crate::binder::Binder;
use crate::conditions::*;
use crate::python_aggregates::check_python_aggregates;
use crate::subqueries::limits;
use crate::tree::{Definition, Node, Plan};

pub struct Groups<'a> {
    registry: &'a Registry,
    keys: Vec<Definition>,
    sets: Option<Sets>,
    aggregates: Vec<Definition>,
    /// The column of each key and aggregate.
    results: HashMap<Expr, Expr>,
}

struct Sets {
    /// For each set, which keys it holds.
    members: Vec<Vec<bool>>,
    /// The set's number, in the repeated rows and in the result.
    number: Column,
}

/// Where a column was met that is neither a key nor within an aggregate.
#[derive(Clone, Copy)]
pub enum Ungrouped {
    InList,
    InLaterClause,
}

impl<'a> Groups<'a> {
    pub fn new(registry: &'a Registry, keys: Vec<Expr>) -> Self {
        let keys = keys.into_iter().map(Definition::of).collect_vec();
        let results = keys.iter().map(|key| (key.value.clone(), key.reference())).collect();
        Self { registry, keys, sets: None, aggregates: Vec::new(), results }
    }

    pub fn with_sets(registry: &'a Registry, keys: Vec<Expr>, members: Vec<Vec<bool>>) -> Self {
        let keys = keys.iter().map(|key| key.with_nullable(true)).collect();
        Self { sets: Some(Sets { members, number: Column::new("grouping_set") }), ..Self::new(registry, keys) }
    }

    pub fn has_sets(&self) -> bool {
        self.sets.is_some()
    }

    pub fn keys(&self) -> Vec<Expr> {
        self.keys.iter().map(|key| key.value.clone()).collect()
    }

    /// The expression over the aggregate's result. `aliases` are columns that will be computed from that result.
    pub fn regroup(&mut self, expr: &Expr, aliases: &HashSet<Column>, place: Ungrouped) -> Result<Expr> {
        expr.replace(&mut |part| {
            // A constant is its own value in every group, and some operators need it as it is written.
            let is_constant = part.is_constant() && (self.sets.is_none() || part != expr);
            if let Some(result) = self.result_for(part).filter(|_| !is_constant) {
                return Ok(Some(result));
            }
            match part.op() {
                Op::Aggregate(call) if call.window.is_none() => self.add_aggregate(part, aliases).map(Some),
                Op::GroupingId(keys) => self.grouping_id(keys).map(Some),
                Op::Subquery { .. } if matches!(place, Ungrouped::InList) && limits::is_correlated_value(part) => fail!(
                    SCALAR_SUBQUERY_IS_IN_GROUP_BY_OR_AGGREGATE_FUNCTION,
                    "a subquery whose value depends on the row must be a key of GROUP BY or within an aggregate"
                ),
                Op::Column(column) if !aliases.contains(column) => {
                    let name = column.name();
                    match place {
                        Ungrouped::InLaterClause => fail!(NO_SUCH_COLUMN, "`{name}` is neither a key of GROUP BY nor in the SELECT list"),
                        Ungrouped::InList if self.keys.is_empty() => fail!(MISSING_GROUP_BY, "`{name}` stands beside an aggregate; add GROUP BY, or use OVER"),
                        Ungrouped::InList => fail!(MISSING_AGGREGATION, "`{name}` is neither a key of GROUP BY nor within an aggregate; add it there, or use any_value"),
                    }
                }
                _ => Ok(None),
            }
        })
    }

    fn result_for(&self, value: &Expr) -> Option<Expr> {
        let respelt = || self.keys.iter().find(|key| self.registry.are_equivalent(&key.value, value));
        self.results.get(value).cloned().or_else(|| respelt().map(Definition::reference))
    }

    fn add_aggregate(&mut self, call: &Expr, aliases: &HashSet<Column>) -> Result<Expr> {
        for operand in call.op().children() {
            if operand.has_aggregate() {
                return fail!(
                    NESTED_AGGREGATE_FUNCTION,
                    "an aggregate cannot hold another; compute the inner one in a subquery"
                );
            }
            if operand.has_window() {
                return fail!(ANALYSIS, "an aggregate cannot hold a window function; compute that in a subquery");
            }
            if operand.has_generator() {
                return fail!(NESTED_IN_EXPRESSIONS, "an aggregate cannot hold a generator; use LATERAL VIEW");
            }
            if operand.is_volatile() {
                return fail!(
                    AGGREGATE_FUNCTION_WITH_NONDETERMINISTIC_EXPRESSION,
                    "an aggregate cannot hold a random value; compute that in a subquery"
                );
            }
            if let Some(alias) = operand.columns().into_iter().find(|column| aliases.contains(column)) {
                return fail!(
                    RESOLVED_ATTRIBUTE_MISSING_FROM_INPUT,
                    "an aggregate reads the input's rows, which have no `{}`",
                    alias.name()
                );
            }
        }
        let aggregate = Definition::of(call.clone());
        self.results.insert(call.clone(), aggregate.reference());
        self.aggregates.push(aggregate.clone());
        Ok(aggregate.reference())
    }

    fn grouping_id(&self, asked: &[Expr]) -> Result<Expr> {
        let Some(sets) = &self.sets else {
            return fail!(
                UNSUPPORTED_GROUPING_EXPRESSION,
                "grouping and grouping_id need ROLLUP, CUBE or GROUPING SETS"
            );
        };
        let keys = self.keys();
        let positions = match asked {
            [key] => match keys.iter().position(|known| known == key) {
                Some(position) => position..position + 1,
                None => return fail!(GROUPING_COLUMN_MISMATCH, "the argument of grouping is not a key of GROUP BY"),
            },
            _ if asked.is_empty() || asked == keys => 0..keys.len(),
            _ => {
                return fail!(
                    GROUPING_ID_COLUMN_MISMATCH,
                    "the arguments of grouping_id must be the keys of GROUP BY, in order"
                );
            }
        };
        let id =
            |set: &Vec<bool>| set[positions.clone()].iter().fold(0, |id: i64, is_held| id << 1 | i64::from(!is_held));
        let ids = sets.members.iter().map(id).collect_vec();
        let branch = |value: &i64| (sets.is_among(|set| ids[set] == *value), Expr::from(*value));
        Ok(Expr::case(ids.iter().unique().filter(|id| **id != 0).map(branch).collect(), 0i64.into()))
    }
}

impl Sets {
    fn number(&self) -> Expr {
        Expr::column(self.number.clone(), Type::Int, false)
    }

    /// Whether a row's set is one of some.
    fn is_among(&self, is_chosen: impl Fn(usize) -> bool) -> Expr {
        let chosen =
            (0..self.members.len()).filter(|set| is_chosen(*set)).map(|set| Expr::from(set as i32)).collect_vec();
        match chosen.len() {
            0 => false.into(),
            _ => Expr::new(Op::In(self.number(), chosen), Type::Boolean, false),
        }
    }

    /// Each row once for each set.
    fn repeat(&self, plan: Plan) -> Plan {
        let numbers = Int32Array::from_iter_values(0..self.members.len() as i32);
        let numbers: ScalarValue = SingleRowListArrayBuilder::new(std::sync::Arc::new(numbers)).build_list_scalar();
        let generator =
            Op::Generate(Expr::scalar(numbers, Type::array(Type::Int, false)), Generated::Element("set"), false);
        Node::Generate(plan, Definition { column: self.number.clone(), value: Expr::new(generator, Type::Int, false) })
            .into()
    }
}

impl Binder<'_> {
    pub(super) fn aggregate(&self, plan: Plan, groups: &Groups) -> Result<Plan> {
        check_python_aggregates(&groups.aggregates)?;
        let builder = self.builder();
        let mut operands = groups.keys();
        operands.extend(groups.aggregates.iter().flat_map(|aggregate| aggregate.value.op().children()).cloned());
        let (mut plan, prepared) = self.prepare(plan, operands)?;
        let mut prepared = prepared.into_iter();

        let mut keys = Vec::new();
        for (key, value) in groups.keys.iter().zip(prepared.by_ref()) {
            keys.push(Definition { column: key.column.clone(), value: builder.key(value)? });
        }
        let mut aggregates = groups.aggregates.clone();
        for aggregate in &mut aggregates {
            aggregate.value =
                aggregate.value.map_children(&mut |old| Ok(prepared.next().unwrap_or_else(|| old.clone())))?;
        }
        let Some(sets) = &groups.sets else { return Ok(plan.aggregate(keys, aggregates)) };
        if keys.is_empty() && sets.members.len() == 1 {
            // A lone empty set has its row even if there are none to aggregate.
            let number = Definition { column: sets.number.clone(), value: 0.into() };
            return Ok(plan.aggregate(keys, aggregates).compute(vec![number]));
        }
        limits::refuse_correlated(&plan, "the input of grouping sets")?;

        let computed = keys.iter().map(|key| Definition::new(key.column.name(), key.value.clone())).collect_vec();
        for (index, (key, computed)) in keys.iter_mut().zip(&computed).enumerate() {
            key.value = computed.reference().only_if(sets.is_among(|set| sets.members[set][index]))?;
        }
        plan = sets.repeat(plan.compute(computed));
        keys.push(Definition { column: sets.number.clone(), value: sets.number() });
        Ok(plan.aggregate(keys, aggregates))
    }
}
