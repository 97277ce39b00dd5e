//! Joins: on a condition, on names, and lateral ones.

use datafusion_common::JoinType;
use datafusion_expr::Operator;
use itertools::Itertools;
use unskew_functions::{Column, Expr};
use unskew_plan::python::Mode;
use unskew_plan::relation::{Join, JoinCriteria, JoinKind};
use unskew_plan::{Result, fail};

use crate::binder::Binder;
use crate::conditions::*;
use crate::expressions::Clause;
use crate::names::Names;
use crate::scope::{Attribute, Rows, Scope, Sight};
use crate::subqueries::{Enclosing, Subquery, as_existence_in_join, is_one_row, limits, needs_join};
use crate::tree::{Definition, Node, Plan};

/// A key of `USING`, as each side has it.
struct KeyPair {
    left: Attribute,
    right: Attribute,
}

impl Binder<'_> {
    pub(super) fn join(&self, join: &Join) -> Result<Rows> {
        let Join { left, right, kind, criteria, is_lateral } = join;
        let left_rows = self.relation(left)?;
        self.note_join_input(left);
        let (right_rows, parameters) = match is_lateral {
            true => self.correlated(right, &Names::of(&left_rows.scope))?,
            false => (self.relation(right)?, Vec::new()),
        };
        self.note_join_input(right);
        if *is_lateral && right_rows.plan.traits.is_volatile && !is_one_row(&left_rows.plan) {
            return fail!(NON_DETERMINISTIC_LATERAL_SUBQUERIES, "a lateral subquery cannot be random");
        }
        let [left, right] =
            [left_rows, right_rows].map(|rows| Rows { plan: rows.plan, scope: rows.scope.closed(Sight::Qualified) });

        let keys = self.key_pairs(criteria, &left.scope, &right.scope)?;
        let tests = match criteria {
            JoinCriteria::On(written) => {
                let both = Scope([&left.scope.0[..], &right.scope.0].concat());
                let test = self.condition(written, Clause::On, &Names::of(&both))?;
                Clause::On.refuse_aggregates(&test)?;
                vec![test]
            }
            _ => keys
                .iter()
                .map(|key| {
                    let [left, right] =
                        self.padded_pair([&key.left, &key.right].map(|it| (it.width(), it.value.clone())))?;
                    self.builder().compare(left, Operator::Eq, right)
                })
                .try_collect()?,
        };
        let kind_of_rows = if is_bare_generator_join(join, &right.plan) { JoinKind::Inner } else { *kind };
        let plan = match parameters.is_empty() {
            true => self.join_plans(&left, kind_of_rows, &right, tests)?,
            false => self.join_laterally(left.plan, parameters, kind_of_rows, &right.plan, tests)?,
        };
        self.joined_scope(plan, *kind, &left.scope, &right.scope, &keys)
    }

    fn key_pairs(&self, criteria: &JoinCriteria, left: &Scope, right: &Scope) -> Result<Vec<KeyPair>> {
        let semantics = self.semantics();
        let names = match criteria {
            JoinCriteria::Using(names) => names.clone(),
            JoinCriteria::Natural => {
                let shared = left.shown().filter(|column| right.named(&column.name, semantics).next().is_some());
                shared.map(|column| column.name.to_string()).unique().collect()
            }
            JoinCriteria::None | JoinCriteria::On(_) => Vec::new(),
        };
        let find = |scope: &Scope, side: &str, name: &str| match scope.named(name, semantics).next() {
            Some(column) => Ok(column.clone()),
            None => {
                let known = scope.shown().take(40).map(|column| format!("`{}`", column.name)).join(", ");
                fail!(
                    UNRESOLVED_USING_COLUMN_FOR_JOIN,
                    "the {side} side of the join has no column `{name}`; it has {known}"
                )
            }
        };
        names
            .iter()
            .map(|name| Ok(KeyPair { left: find(left, "left", name)?, right: find(right, "right", name)? }))
            .collect()
    }

    pub(super) fn join_plans(&self, left: &Rows, kind: JoinKind, right: &Rows, tests: Vec<Expr>) -> Result<Plan> {
        limits::check_sides(&left.plan, kind, &right.plan)?;
        // A subquery in the condition is joined to the side that it reads.
        let mut plans = [left.plan.clone(), right.plan.clone()];
        let has =
            |rows: &Rows, column: &Column| rows.scope.0.iter().any(|known| known.value.as_column() == Some(column));
        let mut attach = |part: &Expr| {
            if Subquery::of(part).is_none_or(|(subquery, _)| subquery.runs_first()) {
                return Ok(None);
            }
            let Some(side) =
                [left, right].iter().position(|rows| part.columns().into_iter().all(|column| has(rows, column)))
            else {
                return fail!(
                    UNSUPPORTED_CORRELATED_EXPRESSION_IN_JOIN_CONDITION,
                    "a subquery in the condition of this join cannot read both of its sides"
                );
            };
            let (plan, mut values) = self.prepare(plans[side].clone(), vec![part.clone()])?;
            plans[side] = plan;
            Ok(values.pop())
        };
        let is_constant = |column: &Column| left.plan.is_constant(column) || right.plan.is_constant(column);
        let tests =
            tests.iter().map(|test| as_existence_in_join(test, &is_constant)?.replace(&mut attach)).try_collect()?;
        let [left, right] = plans;
        Ok(left.join(join_type(kind), right, tests))
    }

    fn join_laterally(
        &self,
        left: Plan,
        parameters: Vec<Definition>,
        kind: JoinKind,
        right: &Plan,
        tests: Vec<Expr>,
    ) -> Result<Plan> {
        let builder = self.builder();
        let (left, values) =
            self.prepare(left, parameters.iter().map(|parameter| parameter.value.clone()).collect())?;
        let parameters = parameters.into_iter().zip(values).map(|(parameter, value)| Definition { value, ..parameter });
        let mut enclosing = Enclosing::new(&builder, left, parameters.collect());
        match kind {
            JoinKind::Inner => self.filter(enclosing.pair(right)?, &Expr::all(tests)),
            JoinKind::Left if !tests.iter().any(needs_join) => enclosing.join(JoinType::Left, right, tests),
            JoinKind::Left => fail!(
                UNSUPPORTED_CORRELATED_EXPRESSION_IN_JOIN_CONDITION,
                "the condition of a LEFT JOIN LATERAL cannot hold this subquery"
            ),
            _ => fail!(INVALID_LATERAL_JOIN_TYPE, "a lateral join must be an inner or a left join"),
        }
    }

    /// The keys of `USING` come first, once each. A side's own key is still found through that side's name.
    fn joined_scope(&self, plan: Plan, kind: JoinKind, left: &Scope, right: &Scope, keys: &[KeyPair]) -> Result<Rows> {
        let left = if matches!(kind, JoinKind::Right | JoinKind::Full) { left.padded() } else { left.clone() };
        let right = match kind {
            JoinKind::Semi | JoinKind::Anti => Scope::default(),
            JoinKind::Left | JoinKind::Full => right.padded(),
            JoinKind::Inner | JoinKind::Right => right.clone(),
        };
        let mut attributes = Vec::new();
        let mut merged = Vec::new();
        for KeyPair { left, right } in keys {
            attributes.push(match kind {
                JoinKind::Right => right.clone(),
                JoinKind::Full => {
                    let either = self
                        .builder()
                        .call("coalesce", [left.value.with_nullable(true), right.value.with_nullable(true)])?;
                    merged.push(Definition::new(&left.name, either));
                    Attribute::of(&merged[merged.len() - 1])
                }
                _ => left.clone(),
            });
        }
        for column in left.0.into_iter().chain(right.0) {
            if !keys.iter().any(|key| [&key.left.identity, &key.right.identity].contains(&&column.identity)) {
                attributes.push(column);
            } else if !attributes[..keys.len()].iter().any(|shown| shown.identity == column.identity) {
                attributes.push(column.with_sight(Sight::Qualified));
            }
        }
        Ok(Rows { plan: plan.compute(merged), scope: Scope(attributes) })
    }
}

fn join_type(kind: JoinKind) -> JoinType {
    match kind {
        JoinKind::Inner => JoinType::Inner,
        JoinKind::Left => JoinType::Left,
        JoinKind::Right => JoinType::Right,
        JoinKind::Full => JoinType::Full,
        JoinKind::Semi => JoinType::LeftSemi,
        JoinKind::Anti => JoinType::LeftAnti,
    }
}

/// Spark runs `LEFT JOIN LATERAL explode(a)` as a `LATERAL VIEW`, which drops a row whose `a` is empty. With any
/// condition, even `ON true`, it keeps that row.
fn is_bare_generator_join(join: &Join, right: &Plan) -> bool {
    if !join.is_lateral || join.kind != JoinKind::Left || !matches!(join.criteria, JoinCriteria::None) {
        return false;
    }
    let input = match beneath_projections(right) {
        Node::Generate(input, _) => input,
        Node::Python(step) if matches!(step.mode, Mode::Table { table_argument: None }) => &step.input,
        _ => return false,
    };
    matches!(beneath_projections(input), Node::OneRow)
}

fn beneath_projections(mut plan: &Plan) -> &Node {
    while let Node::Compute(input, _) | Node::Select(input, _) = plan.node() {
        plan = input;
    }
    plan.node()
}
