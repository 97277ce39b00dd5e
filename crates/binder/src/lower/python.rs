//! Gives each Python function a node of its own, with its arguments computed beneath it.
//!
//! `f(a + 1) * 2` becomes a projection of `a + 1`, a node that appends `f`'s result, and a projection that doubles it.

use std::ops::ControlFlow;
use std::sync::Arc;

use arrow::datatypes;
use datafusion_common::JoinType;
use datafusion_expr::{Extension, LogicalPlan, WindowFrameUnits};
use datafusion_functions_aggregate::min_max::{max_udaf, min_udaf};
use itertools::Itertools;
use unskew_functions::{Aggregate, Column, Expr, Op, SortKey, Window};
use unskew_plan::python::{Callee, Division, Invocation, Mode, Ordered, Shape, Work};
use unskew_plan::{Error, Field, Parts, Result, Type, fail};
use unskew_values::to_arrow;

use super::CallPython;
use super::aggregates::{Operands, python_aggregate};
use super::lowering::{Lowered, Lowering, Needed, with_reads};
use crate::conditions::PYTHON_UDF_IN_ON_CLAUSE;
use crate::idioms::row_number;
use crate::python_aggregates::check_python_aggregates;
use crate::tree::{Definition, Node, Plan, PythonGroups, PythonStep, Together};

/// A node that is being put together.
#[derive(Default)]
struct Draft {
    operands: Operands,
    sent: Vec<Column>,
    inputs: Vec<Field>,
    invocations: Vec<Invocation>,
    results: Vec<Field>,
    /// What the node adds.
    columns: Vec<Expr>,
}

impl Draft {
    fn column(&mut self, value: &Expr) -> Result<Column> {
        column_of(&self.operands.add(value))
    }

    fn send(&mut self, name: String, value: &Expr) -> Result<usize> {
        let column = self.column(value)?;
        self.sent.push(column);
        self.inputs.push(Field::new(name, value.data_type().clone(), value.nullable()));
        Ok(self.sent.len() - 1)
    }

    /// Adds a function whose result is a column.
    fn invoke(&mut self, callee: &Arc<Callee>, arguments: &[Expr], result: Expr) -> Result<()> {
        let arguments =
            arguments.iter().map(|value| self.send(format!("_{}", self.sent.len()), value)).try_collect()?;
        self.invocations.push(Invocation { callee: Arc::clone(callee), arguments });
        self.results.push(Field::new(&callee.function.name, result.data_type().clone(), true));
        self.columns.push(result);
        Ok(())
    }

    fn groups(&mut self, keys: &[Expr], order: &[SortKey]) -> Result<Division<Column>> {
        let keys = keys.iter().map(|key| self.column(key)).try_collect()?;
        let ordered = |&SortKey { ref value, is_descending, nulls_first }| {
            Ok(Ordered { column: self.column(value)?, is_descending, nulls_first })
        };
        Ok(Division::Groups { keys, order: order.iter().map(ordered).collect::<Result<_>>()? })
    }
}

impl Lowering<'_> {
    /// Appends the results of the functions that read only these rows, and puts them in the places of their calls.
    pub(super) fn with_python(
        &mut self,
        mut rows: Lowered,
        row_id: &Option<Column>,
        mut exprs: Vec<&mut Expr>,
    ) -> Result<Lowered> {
        loop {
            let mut calls = innermost_calls(exprs.iter().map(|expr| &**expr));
            calls.retain(|call| call.columns().iter().all(|column| rows.columns.contains(column)));
            if calls.is_empty() {
                return Ok(rows);
            }
            // A function that reads its input at its own pace cannot share it.
            if let Some(streaming) = calls.iter().find(|call| shape_of(call) != Some(Shape::Scalar)) {
                calls = vec![streaming.clone()];
            }
            let mut draft = Draft::default();
            for call in &calls {
                let Op::Python { callee, arguments } = call.op() else { continue };
                draft.invoke(callee, arguments, Definition::new(&callee.function.name, call.clone()).reference())?;
            }
            let result_of =
                |part: &Expr| calls.iter().position(|call| call == part).map(|at| draft.columns[at].clone());
            for expr in &mut exprs {
                **expr =
                    expr.replace(&mut |part| Ok(if part.has_python() { result_of(part) } else { Some(part.clone()) }))?;
            }
            let mode = if shape_of(&calls[0]) == Some(Shape::Table) { Mode::Lateral } else { Mode::Rows };
            let kept = rows.columns.iter().cloned().collect();
            rows = self.python_node(rows, row_id.clone(), &kept, draft, mode, Division::Any)?;
        }
    }

    pub(super) fn python_step(&mut self, step: &PythonStep) -> Result<Lowered> {
        let PythonStep { input, callee, mode, arguments, groups, columns } = step;
        let mut draft = Draft { columns: columns.clone(), ..Draft::default() };
        let arguments = arguments.iter().map(|(name, value)| draft.send(name.clone(), value)).try_collect()?;
        draft.invocations.push(Invocation { callee: Arc::clone(callee), arguments });
        let rows = callee.function.result.clone().ok_or_else(|| Error::internal("a function was not analyzed"))?;
        draft.results.push(Field::new(&callee.function.name, rows, true));
        let division = match (groups, &input.together, &input.parts) {
            (Some(PythonGroups { keys, order }), ..) => draft.groups(keys, order)?,
            (None, _, Some(parts)) if parts.count() == 1 || input.together.is_none() => Division::Parts(parts.clone()),
            (None, Some(Together::By(hash)), _) => Division::Together(hash.clone()),
            (None, Some(Together::InTasks), _) => Division::Parts(Parts::AtMost(u32::MAX)),
            (None, None, _) => Division::Any,
        };
        let kept = if groups.is_some() { Needed::new() } else { division.columns().into_iter().cloned().collect() };
        self.python_over(input, &kept, draft, *mode, division)
    }

    pub(super) fn python_aggregates(
        &mut self,
        input: &Plan,
        keys: &[Definition],
        aggregates: &[&Definition],
    ) -> Result<Lowered> {
        check_python_aggregates(aggregates.iter().copied())?;
        let mut draft = Draft::default();
        draft.operands.definitions.extend(keys.iter().cloned());
        for aggregate in aggregates {
            let Some((callee, call)) = python_aggregate(aggregate) else { continue };
            draft.invoke(callee, &call.arguments, aggregate.reference())?;
        }
        let keys = keys.iter().map(|key| key.column.clone()).collect();
        self.python_over(input, &Needed::new(), draft, Mode::Aggregate, Division::Groups { keys, order: Vec::new() })
    }

    /// Computes the Python functions over one window, above the other functions.
    pub(super) fn python_window(
        &mut self,
        input: &Plan,
        functions: &[&Definition],
        window: &Window,
        kept: &Needed,
    ) -> Result<Lowered> {
        let is_own = |function: &Definition| {
            python_aggregate(function).is_some_and(|(_, call)| call.window.as_ref() == Some(window))
        };
        let (own, others): (Vec<_>, Vec<_>) = functions.iter().copied().cloned().partition(is_own);
        let mut kept = kept.clone();
        kept.extend(others.iter().map(|function| function.column.clone()));
        let (mut rows, mut window) = with_keys(Node::Window(input.clone(), others).into(), window);

        let mut draft = Draft::default();
        let bounds = &window.frame.bounds;
        let has_frame = !(bounds.start_bound.is_unbounded() && bounds.end_bound.is_unbounded());
        if has_frame {
            let number = row_number(window.partition.clone(), window.order.clone());
            let by_number = vec![SortKey { value: number.reference(), is_descending: false, nulls_first: true }];
            let ends = frame_ends(&window, &by_number);
            for end in &ends {
                draft.send("end".to_owned(), &end.reference())?;
            }
            rows = Node::Window(Node::Window(rows, vec![number]).into(), ends).into();
            window.order = by_number;
        }
        for function in &own {
            let Some((callee, call)) = python_aggregate(function) else { continue };
            draft.invoke(callee, &call.arguments, function.reference())?;
        }
        let division = draft.groups(&window.partition, &window.order)?;
        self.python_over(&rows, &kept, draft, Mode::Window { has_frame }, division)
    }

    fn python_over(
        &mut self,
        input: &Plan,
        kept: &Needed,
        draft: Draft,
        mode: Mode,
        division: Division<Column>,
    ) -> Result<Lowered> {
        let values = draft.operands.definitions.iter().map(|operand| &operand.value);
        let (rows, row_id) =
            self.numbered(input, with_reads(kept, values.clone()), values.clone().any(Expr::has_row_id))?;
        self.python_node(rows, row_id, kept, draft, mode, division)
    }

    fn python_node(
        &mut self,
        rows: Lowered,
        row_id: Option<Column>,
        kept: &Needed,
        draft: Draft,
        mode: Mode,
        division: Division<Column>,
    ) -> Result<Lowered> {
        let Draft { operands, sent, inputs, invocations, results, columns: added } = draft;
        let computed = operands.definitions.iter().filter(|operand| !kept.contains(&operand.column)).collect_vec();
        let rows = self.project(rows, row_id, kept, &computed)?;
        let mut columns = match mode {
            Mode::Aggregate => division.keys().unwrap_or_default().to_vec(),
            _ if mode.keeps_rows() => rows.columns,
            _ => Vec::new(),
        };
        let mut fields = Vec::new();
        for value in &added {
            let column = column_of(value)?;
            fields.push(datatypes::Field::new(self.name(&column), to_arrow(value.data_type()), true));
            columns.push(column);
        }
        let sent = sent.iter().map(|column| self.name(column)).collect();
        let division = division.try_map(|column| Result::<_>::Ok(self.name(column)))?;
        let work = Arc::new(Work { mode, invocations, inputs, results });
        let node = Arc::new(CallPython::new(rows.plan, work, sent, division, fields)?);
        Ok(Lowered { plan: LogicalPlan::Extension(Extension { node }), columns })
    }
}

/// An inner join's condition without its Python tests of one side, and those, which are to follow the join.
///
/// In `a.k = b.k AND f(a.k)`, Spark drops NULL keys before it calls `f`, and jobs rely on that.
pub(super) fn tests_of_one_side(condition: Option<Expr>, kind: JoinType, left: &[Column]) -> (Option<Expr>, Vec<Expr>) {
    let is_of_one_side = |test: &Expr| test.columns().iter().map(|column| left.contains(column)).all_equal();
    split(condition, |test| kind == JoinType::Inner && test.has_python() && is_of_one_side(test))
}

/// The same for the tests whose functions read both sides, once all others have been computed beneath the join.
pub(super) fn tests_of_both_sides(condition: Option<Expr>, kind: JoinType) -> Result<(Option<Expr>, Vec<Expr>)> {
    if kind != JoinType::Inner && condition.as_ref().is_some_and(Expr::has_python) {
        return fail!(PYTHON_UDF_IN_ON_CLAUSE, "a Python function can read both sides only of an inner join");
    }
    Ok(split(condition, Expr::has_python))
}

fn split(condition: Option<Expr>, is_later: impl Fn(&Expr) -> bool) -> (Option<Expr>, Vec<Expr>) {
    let (later, own): (Vec<_>, Vec<_>) = condition.iter().flat_map(Expr::conjuncts).partition(is_later);
    if later.is_empty() { (condition, later) } else { ((!own.is_empty()).then(|| Expr::all(own)), later) }
}

fn innermost_calls<'a>(exprs: impl Iterator<Item = &'a Expr>) -> Vec<Expr> {
    let mut calls = Vec::new();
    for expr in exprs {
        expr.visit(&mut |part| match part.op() {
            Op::Python { arguments, .. } if !arguments.iter().any(Expr::has_python) => {
                calls.push(part.clone());
                ControlFlow::Break(())
            }
            _ if part.has_python() => ControlFlow::Continue(()),
            _ => ControlFlow::Break(()),
        });
    }
    calls.into_iter().unique().collect()
}

fn shape_of(call: &Expr) -> Option<Shape> {
    if let Op::Python { callee, .. } = call.op() { Some(callee.function.shape) } else { None }
}

fn column_of(value: &Expr) -> Result<Column> {
    value.as_column().cloned().ok_or_else(|| Error::internal("a Python function's operand is no column"))
}

/// Several nodes read the window's keys, which must be computed only once.
fn with_keys(rows: Plan, window: &Window) -> (Plan, Window) {
    let mut window = window.clone();
    let mut definitions = Vec::new();
    for key in window.partition.iter_mut().chain(window.order.iter_mut().map(|key| &mut key.value)) {
        let definition = Definition::of(key.clone());
        *key = definition.reference();
        definitions.push(definition);
    }
    (rows.compute(definitions), window)
}

/// The least and the greatest number in each row's frame. A frame of rows follows the numbers, which have settled ties.
fn frame_ends(window: &Window, by_number: &[SortKey]) -> Vec<Definition> {
    let mut window = window.clone();
    if window.frame.bounds.units == WindowFrameUnits::Rows {
        window.order = by_number.to_vec();
    }
    let numbers = by_number.iter().map(|key| key.value.clone()).collect_vec();
    let end = |function| {
        let call = Aggregate { window: Some(window.clone()), ..Aggregate::new(function, numbers.clone()) };
        Definition::new("frame_end", call.typed(Type::BigInt, true))
    };
    vec![end(min_udaf()), end(max_udaf())]
}
