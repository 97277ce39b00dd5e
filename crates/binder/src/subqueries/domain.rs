//! Computes a subquery for each distinct value that it reads from the enclosing rows, all at once.
//!
//! This is the unnesting of Neumann and Kemper (2015). The distinct values, the domain, are joined in at the subquery's
//! leaves, and every operator above keeps the rows of different values apart:
//!
//! | Operator | Becomes |
//! |---|---|
//! | Aggregate | Grouped by the values too |
//! | Window | Partitioned by them too |
//! | Limit | A row number within each value's rows |
//! | Join | Also on equal values |

use datafusion_common::JoinType;
use datafusion_expr::Operator;
use itertools::Itertools;
use unskew_functions::{Column, Expr, Op, SortKey};
use unskew_plan::{Result, fail};

use super::lift::{Lifted, with_empty_groups};
use crate::conditions::ACCESSING_OUTER_QUERY_COLUMN_IS_NOT_ALLOWED;
use crate::idioms::{all_equal, row_number};
use crate::tree::{Definition, Node, Output, Plan};

pub struct Domain {
    parameters: Vec<Expr>,
    distinct: Output,
}

impl Domain {
    /// The parameters are columns of the enclosing rows.
    pub fn of(enclosing: &Plan, parameters: Vec<Expr>) -> Self {
        let keys = parameters.iter().cloned().map(Definition::of).collect_vec();
        let values = keys.iter().map(Definition::reference).collect();
        Self {
            parameters,
            distinct: Output { plan: enclosing.clone().aggregate(keys, Vec::new()), values }.shared(true),
        }
    }

    pub fn join(&self, subquery: &Plan) -> Result<Lifted> {
        let Output { plan, values } = self.push(subquery)?;
        let outer = |parameter: &Expr| {
            let column = parameter.as_column()?.clone();
            Some(Expr::new(Op::Outer(column), parameter.data_type().clone(), parameter.nullable()))
        };
        Ok(Lifted { plan, tests: all_equal(&values, &self.parameters.iter().filter_map(outer).collect_vec()) })
    }

    /// The plan's rows for every value of the domain, and the columns that say which value a row is for.
    #[recursive::recursive]
    fn push(&self, plan: &Plan) -> Result<Output> {
        if !plan.traits.is_correlated {
            let domain = self.distinct.renamed();
            if matches!(plan.node(), Node::OneRow) {
                return Ok(domain);
            }
            return Ok(Output { plan: domain.plan.join(JoinType::Inner, plan.clone(), Vec::new()), ..domain });
        }
        match plan.node() {
            Node::Compute(input, definitions) => {
                let rows = self.push(input)?;
                Ok(Output { plan: rows.plan.compute(self.define_all(definitions, &rows.values)?), ..rows })
            }
            Node::Select(input, selected) => {
                let rows = self.push(input)?;
                let (mut carried, values) = carry(&rows.values);
                carried.extend(self.define_all(selected, &rows.values)?);
                Ok(Output { plan: Node::Select(rows.plan, carried).into(), values })
            }
            Node::Filter(input, test) => {
                let rows = self.push(input)?;
                Ok(Output { plan: rows.plan.filter(vec![self.substitute(test, &rows.values)?]), ..rows })
            }
            Node::Generate(input, element) => {
                let rows = self.push(input)?;
                Ok(Output { plan: Node::Generate(rows.plan, self.define(element, &rows.values)?).into(), ..rows })
            }
            Node::Sort(input, keys) => {
                let rows = self.push(input)?;
                Ok(Output { plan: Node::Sort(rows.plan, self.order(keys, &rows.values)?).into(), ..rows })
            }
            Node::Shared(shared) => self.push(&shared.rows.plan),
            Node::Window(input, functions) => self.window(input, functions),
            Node::Limit { input, skip, fetch } => self.limit(input, *skip, *fetch),
            Node::Aggregate { input, keys, aggregates } => self.aggregate(input, keys, aggregates),
            Node::Join { left, right, kind, condition, mark } => self.push_join([left, right], *kind, condition, mark),
            Node::Union { branches, columns } => self.union(branches, columns),
            Node::Python(step) => fail!(
                ACCESSING_OUTER_QUERY_COLUMN_IS_NOT_ALLOWED,
                "the input of the Python function `{}` cannot read the enclosing query's row",
                step.callee.function.name
            ),
            Node::Recursion(_) | Node::OneRow | Node::Scan { .. } | Node::PreviousRound { .. } => {
                fail!(
                    ACCESSING_OUTER_QUERY_COLUMN_IS_NOT_ALLOWED,
                    "a recursive table cannot read the enclosing query's row"
                )
            }
        }
    }

    fn window(&self, input: &Plan, functions: &[Definition]) -> Result<Output> {
        let rows = self.push(input)?;
        let mut functions = self.define_all(functions, &rows.values)?;
        for function in &mut functions {
            let mut op = function.value.op().clone();
            if let Op::Aggregate(call) = &mut op
                && let Some(window) = &mut call.window
            {
                window.partition.extend(rows.values.iter().cloned());
            }
            function.value = Expr::new(op, function.value.data_type().clone(), function.value.nullable());
        }
        Ok(Output { plan: Node::Window(rows.plan, functions).into(), ..rows })
    }

    fn limit(&self, mut input: &Plan, skip: usize, fetch: Option<usize>) -> Result<Output> {
        let (mut skip, mut end) = (skip, fetch.map(|fetch| skip.saturating_add(fetch)));
        if let Node::Limit { input: inner, skip: offset, fetch: None } = input.node() {
            (input, skip, end) = (inner, skip + offset, end.map(|end| end + offset));
        }
        let (rows, order) = match sort_of(input).or_else(|| numbered(input)) {
            Some((unsorted, keys)) => {
                let rows = self.push(&unsorted)?;
                let order = self.order(&keys, &rows.values)?;
                (rows, order)
            }
            None => (self.push(input)?, Vec::new()),
        };
        let number = row_number(rows.values.clone(), order);
        let mut tests = vec![number.reference().test(Operator::Gt, (skip as i64).into())];
        tests.extend(end.map(|end| number.reference().test(Operator::LtEq, (end as i64).into())));
        Ok(Output { plan: Plan::from(Node::Window(rows.plan, vec![number])).filter(tests), ..rows })
    }

    fn aggregate(&self, input: &Plan, keys: &[Definition], aggregates: &[Definition]) -> Result<Output> {
        let rows = self.push(input)?;
        let aggregates = self.define_all(aggregates, &rows.values)?;
        let (mut all_keys, values) = carry(&rows.values);
        all_keys.extend(self.define_all(keys, &rows.values)?);
        if !keys.is_empty() {
            return Ok(Output { plan: rows.plan.aggregate(all_keys, aggregates), values });
        }
        let domain = self.distinct.renamed();
        let tests = all_equal(&domain.values, &values);
        let join = |aggregates| Ok(domain.plan.join(JoinType::Left, rows.plan.aggregate(all_keys, aggregates), tests));
        Ok(Output { plan: with_empty_groups(&aggregates, join)?, values: domain.values })
    }

    fn push_join(
        &self,
        [left, right]: [&Plan; 2],
        kind: JoinType,
        condition: &Option<Expr>,
        mark: &Option<Column>,
    ) -> Result<Output> {
        // A side needs the domain if it reads it, or if its rows may come out without a partner.
        let in_right = right.traits.is_correlated || matches!(kind, JoinType::Right | JoinType::Full);
        let in_left = left.traits.is_correlated || !in_right || !matches!(kind, JoinType::Inner | JoinType::Right);
        let side = |plan: &Plan, has_domain| {
            if has_domain { self.push(plan) } else { Ok(Output { plan: plan.clone(), values: Vec::new() }) }
        };
        let left = side(left, in_left)?;
        let right = side(right, in_right)?;
        let mut tests = all_equal(&left.values, &right.values);
        let values = if in_left && kind != JoinType::Right { &left.values } else { &right.values };
        tests.extend(condition.as_ref().map(|condition| self.substitute(condition, values)).transpose()?);
        let condition = (!tests.is_empty()).then(|| Expr::all(tests));
        let plan = Plan::from(Node::Join { left: left.plan, right: right.plan, kind, condition, mark: mark.clone() });
        if kind != JoinType::Full {
            return Ok(Output { plan, values: values.clone() });
        }
        let either = |(left, right): (&Expr, &Expr)| {
            let left = left.with_nullable(true);
            Definition::of(Expr::case(vec![(left.clone().null_test(), right.clone())], left))
        };
        let merged = left.values.iter().zip(&right.values).map(either).collect_vec();
        Ok(Output { values: merged.iter().map(Definition::reference).collect(), plan: plan.compute(merged) })
    }

    fn union(&self, branches: &[Output], columns: &[Expr]) -> Result<Output> {
        let mut pushed = Vec::new();
        for branch in branches {
            let Output { plan, mut values } = self.push(&branch.plan)?;
            let own: Vec<_> = branch.values.iter().map(|value| self.substitute(value, &values)).try_collect()?;
            values.extend(own);
            pushed.push(Output { plan, values });
        }
        let (_, values) = carry(&self.parameters);
        Ok(Output { plan: Node::Union { branches: pushed, columns: [&values, columns].concat() }.into(), values })
    }

    /// Puts the domain's columns in the places of the parameters.
    fn substitute(&self, expr: &Expr, values: &[Expr]) -> Result<Expr> {
        expr.replace(&mut |part| {
            Ok(match part.op() {
                Op::Outer(column) => {
                    let position = self.parameters.iter().position(|parameter| parameter.as_column() == Some(column));
                    position.map(|position| values[position].clone())
                }
                _ => (!part.has_outer()).then(|| part.clone()),
            })
        })
    }

    fn define(&self, definition: &Definition, values: &[Expr]) -> Result<Definition> {
        Ok(Definition { column: definition.column.clone(), value: self.substitute(&definition.value, values)? })
    }

    fn define_all(&self, definitions: &[Definition], values: &[Expr]) -> Result<Vec<Definition>> {
        definitions.iter().map(|definition| self.define(definition, values)).collect()
    }

    fn order(&self, keys: &[SortKey], values: &[Expr]) -> Result<Vec<SortKey>> {
        keys.iter().map(|key| Ok(SortKey { value: self.substitute(&key.value, values)?, ..key.clone() })).collect()
    }
}

/// New columns that take the values through a node which gives only its own.
fn carry(values: &[Expr]) -> (Vec<Definition>, Vec<Expr>) {
    let definitions = values.iter().cloned().map(Definition::of).collect_vec();
    let references = definitions.iter().map(Definition::reference).collect();
    (definitions, references)
}

/// The same rows without their sort, and its keys, if the plan has an order.
fn sort_of(plan: &Plan) -> Option<Ordered> {
    order_beneath(plan, &|plan| match plan.node() {
        Node::Sort(input, keys) => Some((input.clone(), keys.clone())),
        _ => None,
    })
}

/// Without a sort, a limit takes the rows that come first. The join with the domain would forget which those are.
fn numbered(plan: &Plan) -> Option<Ordered> {
    order_beneath(plan, &|plan| {
        (!plan.traits.is_correlated).then(|| {
            let place = Definition::new("place", Expr::row_id());
            let key = SortKey { value: place.reference(), is_descending: false, nulls_first: true };
            (plan.clone().compute(vec![place]), vec![key])
        })
    })
}

/// Rows, and the keys that put them in order.
type Ordered = (Plan, Vec<SortKey>);

/// Looks for an order through the nodes that keep it.
#[recursive::recursive]
fn order_beneath(plan: &Plan, order_of: &dyn Fn(&Plan) -> Option<Ordered>) -> Option<Ordered> {
    if let Some(ordered) = order_of(plan) {
        return Some(ordered);
    }
    let beneath = |input| order_beneath(input, order_of);
    match plan.node() {
        Node::Compute(input, definitions) => {
            beneath(input).map(|(input, keys)| (input.compute(definitions.clone()), keys))
        }
        Node::Filter(input, test) => beneath(input).map(|(input, keys)| (input.filter(vec![test.clone()]), keys)),
        Node::Limit { input, .. } => sort_of(input).map(|(_, keys)| (plan.clone(), keys)),
        Node::Shared(shared) => beneath(&shared.rows.plan),
        Node::Select(input, selected) => {
            let (input, mut keys) = beneath(input)?;
            let mut selected = selected.clone();
            for key in &mut keys {
                let carried = Definition::of(key.value.clone());
                key.value = carried.reference();
                selected.push(carried);
            }
            Some((Node::Select(input, selected).into(), keys))
        }
        _ => None,
    }
}
