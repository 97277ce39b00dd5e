//! `mapInPandas`, `applyInPandas` and their like: Python functions from rows to rows.

use std::sync::Arc;

use itertools::Itertools;
use unskew_functions::{Column, Expr, SortKey};
use unskew_plan::python::{Apply, Callee, Function, Mode, Shape};
use unskew_plan::{self as plan, Field, Parts, Result, Type, UNSUPPORTED_FEATURE, fail};

use super::select::Clauses;
use crate::binder::Binder;
use crate::expressions::Clause;
use crate::names::Names;
use crate::scope::{Attribute, Rows, Scope};
use crate::tree::{Definition, Node, Output, Plan, PythonGroups, PythonStep};

/// A function's input, with a column for each of its keys.
struct Keyed {
    plan: Plan,
    keys: Vec<Expr>,
    columns: Vec<(String, Expr)>,
}

impl Binder<'_> {
    pub(super) fn apply_python(&self, mut rows: Rows, apply: &Apply) -> Result<Rows> {
        let Apply { function, keys, other, is_barrier } = apply;
        if *is_barrier {
            rows.plan = in_one_part(rows.plan)?;
        }
        let input = self.keyed(rows, keys)?;
        let (input, mode, order) = match (function.shape, other) {
            (Shape::Map, None) => (input, Mode::Map { is_barrier: *is_barrier }, None),
            (Shape::GroupMap | Shape::GroupMapIterator, None) => {
                let mode = Mode::GroupMap { keys: input.keys.len() };
                (input, mode, Some(Vec::new()))
            }
            (Shape::CogroupMap, Some((right, keys))) => {
                let mode = Mode::Cogroup { keys: input.keys.len(), left_columns: input.columns.len() };
                let both = self.cogrouped(input, self.keyed(self.relation(right)?, keys)?)?;
                let side = SortKey { value: both.columns[0].1.clone(), is_descending: false, nulls_first: true };
                (both, mode, Some(vec![side]))
            }
            _ => return fail!(UNSUPPORTED_FEATURE, "`{}` is of another kind than this step takes", function.name),
        };
        let arguments = input.keys.iter().map(|key| ("key".to_owned(), key.clone())).chain(input.columns).collect_vec();
        let callee = Callee { function: Arc::clone(function), keywords: vec![None; arguments.len()], occurrence: None };
        let groups = order.map(|order| PythonGroups { keys: input.keys, order });
        python_step(input.plan, callee, mode, arguments, groups)
    }

    fn keyed(&self, rows: Rows, written: &[plan::Expr]) -> Result<Keyed> {
        let columns = rows.scope.shown().map(|column| (column.name.to_string(), column.value.clone())).collect();
        self.with_time_window(rows, &Clauses::new(written, None), |binder, rows| {
            let names = Names::of(&rows.scope);
            let keys: Vec<_> = written.iter().map(|key| binder.group_key(key, &names)).try_collect()?;
            let keys = keys.into_iter().map(Definition::of).collect_vec();
            Ok(Keyed {
                keys: keys.iter().map(Definition::reference).collect(),
                plan: binder.compute(rows.plan, keys)?,
                columns,
            })
        })
    }

    pub(super) fn group_key(&self, written: &plan::Expr, names: &Names) -> Result<Expr> {
        let key = self.plain(written, Clause::GroupBy, names)?;
        self.builder().check_orderable(key.data_type())?;
        self.builder().key(key)
    }

    /// The rows of both sides, each with NULL in the other's columns. The first column says whether a row is a right one.
    fn cogrouped(&self, left: Keyed, right: Keyed) -> Result<Keyed> {
        if left.keys.len() != right.keys.len() {
            let counts = format!("{} key(s), and the right {}", left.keys.len(), right.keys.len());
            return fail!(
                plan::Condition::unnamed(plan::Class::IllegalArgument),
                "the left side of a cogroup has {counts}"
            );
        }
        let builder = self.builder();
        let mut of_left = Vec::new();
        let mut of_right = Vec::new();
        for (left, right) in left.keys.iter().zip(&right.keys) {
            let keys = builder.unify(vec![left.clone(), right.clone()], "the keys of a cogroup")?;
            of_left.push(keys[0].clone());
            of_right.push(keys[1].clone());
        }
        of_left.push(false.into());
        of_right.push(true.into());
        for (_, value) in &left.columns {
            of_left.push(value.clone());
            of_right.push(Expr::null(value.data_type())?);
        }
        for (_, value) in &right.columns {
            of_left.push(Expr::null(value.data_type())?);
            of_right.push(value.clone());
        }
        let columns = of_left.iter().map(|value| Definition::of(value.with_nullable(true)).reference()).collect_vec();
        let (keys, values) = columns.split_at(left.keys.len());
        let names = left.columns.into_iter().chain(right.columns).map(|(name, _)| name);
        let branches = vec![Output { plan: left.plan, values: of_left }, Output { plan: right.plan, values: of_right }];
        Ok(Keyed {
            keys: keys.to_vec(),
            columns: ["is_right".to_owned()].into_iter().chain(names).zip(values.iter().cloned()).collect(),
            plan: Node::Union { branches, columns }.into(),
        })
    }
}

/// No two tasks are sure to run at once, so only a barrier stage of one partition can be honoured.
fn in_one_part(plan: Plan) -> Result<Plan> {
    if let Some(Parts::Even(count @ 2..) | Parts::Numbered(count @ 2.., _)) = plan.parts {
        return fail!(UNSUPPORTED_FEATURE, "barrier mode runs one partition, and the job asks for {count}");
    }
    Ok(plan.in_parts(Some(Parts::AtMost(1))))
}

/// The columns of a function that gives rows.
pub(super) fn result_fields(function: &Function) -> Result<&Arc<[Field]>> {
    match &function.result {
        Some(Type::Struct(fields)) => Ok(fields),
        _ => fail!(UNSUPPORTED_FEATURE, "`{}` gives rows, so its type must be a struct", function.name),
    }
}

pub(super) fn python_step(
    input: Plan,
    callee: Callee,
    mode: Mode,
    arguments: Vec<(String, Expr)>,
    groups: Option<PythonGroups>,
) -> Result<Rows> {
    let attribute = |field: &Field| {
        let value = Expr::column(Column::new(&field.name), field.data_type.clone(), field.nullable);
        Attribute { metadata: field.metadata.clone(), ..Attribute::new(&field.name, value) }
    };
    let scope = Scope(result_fields(&callee.function)?.iter().map(attribute).collect());
    let step = PythonStep { input, callee: Arc::new(callee), mode, arguments, groups, columns: scope.values() };
    Ok(Rows { plan: Node::Python(step).into(), scope })
}
