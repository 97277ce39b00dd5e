//! Python table functions: on constants, on a table, or on the row of a lateral join.

use std::sync::Arc;

use itertools::Itertools;
use unskew_functions::{Argument, Expr, Generated, Modifiers, Op};
use unskew_plan::python::{Callee, Form, Function, Mode, Shape, TableArgument, TableLayout};
use unskew_plan::{self as plan, Call, ExprKind, Result, Type, UNSUPPORTED_FEATURE, fail};

use super::python::{python_step, result_fields};
use crate::binder::Binder;
use crate::conditions::*;
use crate::context::Analyzed;
use crate::expressions::{Clause, check_keywords};
use crate::names::Names;
use crate::scope::{Rows, Scope};
use crate::tree::{Node, PythonGroups};

impl Binder<'_> {
    pub(super) fn python_table(&self, function: Arc<Function>, call: &Call) -> Result<Rows> {
        if function.shape != Shape::Table {
            return fail!(UNRESOLVABLE_TABLE_VALUED_FUNCTION, "`{}` is no table function", call.name);
        }
        check_keywords(&call.name, &call.arguments)?;
        let table = table_argument(call)?;
        let table_argument = table.map(|(place, _)| place);
        let rows = self.relation(table.map_or(&plan::RelationKind::OneRow.into(), |(_, table)| &table.rows))?;
        let mut arguments = self.table_arguments(call, &rows.scope)?;
        let keywords = call.arguments.iter().map(|argument| argument.name.clone()).collect();
        let mut callee = Callee { function, keywords, occurrence: None };
        let mut layout = table.map(|(_, table)| table.layout.clone()).unwrap_or_default();
        if callee.function.result.is_none() {
            let Analyzed { function, layout: asked, select } =
                self.context.catalog.analyze(callee.clone(), &arguments, table_argument)?;
            layout = merged(layout, asked, table.is_some(), &call.name)?;
            callee.function = Arc::new(function);
            if let Some(place) = table_argument.filter(|_| !select.is_empty()) {
                let list = self.select_list(&select, &rows.scope, false)?;
                arguments[place] = list.with_sources(&self.row_of(&list.scope)?)?;
                Clause::Other.check(&arguments[place])?;
                Clause::Other.refuse_aggregates(&arguments[place])?;
            }
        }
        if arguments.iter().any(Expr::has_outer) && table.is_none() {
            return self.lateral_table(callee, arguments);
        }
        let groups = self.table_groups(&layout, &Names::of(&rows.scope))?;
        let (plan, arguments) = self.prepare(rows.plan, arguments)?;
        // A lateral subquery must not be random. One that reads nothing of its row runs once, so this does no harm.
        if self.outer.is_some() {
            Arc::make_mut(&mut callee.function).is_deterministic = true;
        }
        let arguments = arguments.into_iter().enumerate().map(|(at, value)| (format!("_{at}"), value)).collect();
        python_step(plan, callee, Mode::Table { table_argument }, arguments, groups)
    }

    /// A table stands for its row, as a struct. The other arguments cannot read that.
    fn table_arguments(&self, call: &Call, table: &Scope) -> Result<Vec<Expr>> {
        let bind = |argument: &plan::Argument| match &argument.value.kind {
            ExprKind::Table(_) => self.row_of(table),
            _ => self.plain(&argument.value, Clause::Other, &Names::of(&Scope::default())),
        };
        call.arguments.iter().map(bind).collect()
    }

    fn row_of(&self, table: &Scope) -> Result<Expr> {
        let members = table.shown().map(|column| Argument {
            value: column.value.clone(),
            name: None,
            label: Some(column.name.to_string()),
        });
        let builder = self.builder();
        builder.apply(builder.registry.find("struct")?, members.collect(), Modifiers::default(), None)
    }

    fn table_groups(&self, layout: &TableLayout, names: &Names) -> Result<Option<PythonGroups>> {
        let Some(partition) = &layout.partition else { return Ok(None) };
        let keys = partition.iter().map(|key| self.group_key(key, names)).try_collect()?;
        let order = layout.order.iter().map(|key| self.sort_key(key, names)).try_collect()?;
        Ok(Some(PythonGroups { keys, order }))
    }

    /// The function gives an array for each row, which is then exploded.
    fn lateral_table(&self, mut callee: Callee, arguments: Vec<Expr>) -> Result<Rows> {
        if callee.function.form == Form::Arrow {
            return fail!(UNSUPPORTED_FEATURE, "an arrow_udtf cannot read the row of a lateral join; pass it a table");
        }
        let row = Type::Struct(Arc::clone(result_fields(&callee.function)?));
        // A lateral subquery must not be random, and a table function is taken for that unless it says otherwise.
        Arc::make_mut(&mut callee.function).is_deterministic = true;
        callee.occurrence = Some(fastrand::usize(..));
        let array = Op::Python { callee: Arc::new(callee), arguments };
        let array = Expr::new(array, Type::array(row.clone(), true), true);
        let generator = Expr::new(Op::Generate(array, Generated::Members, false), row, true);
        self.generate(&Rows { plan: Node::OneRow.into(), scope: Scope::default() }, generator, &[])
    }
}

fn table_argument(call: &Call) -> Result<Option<(usize, &TableArgument)>> {
    let tables = call.arguments.iter().enumerate().filter_map(|(place, argument)| match &argument.value.kind {
        ExprKind::Table(table) => Some((place, &**table)),
        _ => None,
    });
    let too_many =
        |_| TABLE_VALUED_FUNCTION_TOO_MANY_TABLE_ARGUMENTS.error(format!("`{}` can take one table", call.name));
    tables.at_most_one().map_err(too_many)
}

/// Either the call or the function's `analyze` may say how the table is divided.
fn merged(written: TableLayout, asked: TableLayout, has_table: bool, function: &str) -> Result<TableLayout> {
    if asked == TableLayout::default() {
        return Ok(written);
    }
    if asked.partition.is_none() || !has_table {
        return fail!(
            TABLE_VALUED_FUNCTION_REQUIRED_METADATA_INVALID,
            "`{function}` asks for an order without partitions, or for partitions without a table"
        );
    }
    if written != TableLayout::default() {
        return fail!(
            TABLE_VALUED_FUNCTION_REQUIRED_METADATA_INCOMPATIBLE_WITH_CALL,
            "`{function}` divides its table itself, so the call cannot"
        );
    }
    Ok(asked)
}
