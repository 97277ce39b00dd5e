//! Sends each construct whose meaning depends on types to our planner.
//!
//! DataFusion offers one hook that sees both the operands and their schema: binary operators. So `substr(a, 2)`
//! becomes `__arguments(a, 2) <substr> NULL`, with a custom operator that `planning` expands.

use std::ops::ControlFlow;

use datafusion::common::{DataFusionError, Result, plan_err};
use datafusion::sql::sqlparser::ast::*;

use crate::planning::{aggregate_name, higher_order_name};

pub const ARGUMENTS: &str = "__arguments";
/// Long chains such as `a OR b OR ...` are deep trees too.
const MAX_DEPTH: usize = 2000;

pub fn route(query: &mut Query) -> Result<()> {
    query.visit(&mut Router).break_value().map_or(Ok(()), Err)
}

pub fn check_depth(query: &Query) -> Result<()> {
    struct Depth(usize);
    impl Visitor for Depth {
        type Break = ();

        fn pre_visit_expr(&mut self, _: &Expr) -> ControlFlow<()> {
            self.0 += 1;
            if self.0 > MAX_DEPTH { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        }

        fn post_visit_expr(&mut self, _: &Expr) -> ControlFlow<()> {
            self.0 -= 1;
            ControlFlow::Continue(())
        }
    }
    match query.visit(&mut Depth(0)) {
        ControlFlow::Break(()) => plan_err!("an expression chains more operators than the limit of {MAX_DEPTH}"),
        ControlFlow::Continue(()) => Ok(()),
    }
}

struct Router;

impl VisitorMut for Router {
    type Break = DataFusionError;

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<DataFusionError> {
        // The sign is part of a number, or the least int would not be an int.
        if let Expr::UnaryOp { op: UnaryOperator::Minus, expr: operand } = expr
            && let Expr::Value(ValueWithSpan { value: Value::Number(digits, _), .. }) = &**operand
        {
            *expr = Expr::value(Value::Number(format!("-{digits}"), false));
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<DataFusionError> {
        flow(routed(std::mem::replace(expr, null())).map(|routed| *expr = routed))
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<DataFusionError> {
        super::clauses::rewrite(select);
        ControlFlow::Continue(())
    }

    fn post_visit_select(&mut self, select: &mut Select) -> ControlFlow<DataFusionError> {
        for window in &mut select.named_window {
            if let NamedWindowExpr::WindowSpec(spec) = &mut window.1 {
                restore_frame(spec);
            }
        }
        select.from.iter_mut().for_each(name_left_joins);
        // This only steers Spark's own partitioning.
        select.distribute_by.clear();
        if let GroupByExpr::Expressions(keys, modifiers) = &mut select.group_by {
            keys.iter_mut().for_each(restore_number);
            let sets = |keys: &mut Vec<Expr>| keys.drain(..).map(|key| vec![key]).collect();
            match modifiers.pop() {
                Some(GroupByWithModifier::Rollup) => *keys = vec![Expr::Rollup(sets(keys))],
                Some(GroupByWithModifier::Cube) => *keys = vec![Expr::Cube(sets(keys))],
                Some(GroupByWithModifier::GroupingSets(grouping)) => *keys = vec![grouping],
                Some(other) => return flow(plan_err!("GROUP BY ... {other} is not supported")),
                None => {}
            }
        }
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, query: &mut Query) -> ControlFlow<DataFusionError> {
        if let Some(OrderBy { kind: OrderByKind::Expressions(keys), .. }) = &mut query.order_by {
            keys.iter_mut().for_each(|key| restore_number(&mut key.expr));
        }
        flow(finish_body(&mut query.body, query.order_by.as_mut()))
    }

    fn post_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<DataFusionError> {
        match factor {
            TableFactor::Table { sample: Some(_), .. } | TableFactor::Derived { sample: Some(_), .. } => {
                return flow(plan_err!("TABLESAMPLE is not supported"));
            }
            TableFactor::Pivot { .. } => {
                return flow(plan_err!("PIVOT is not supported; aggregate with FILTER or CASE"));
            }
            TableFactor::Derived { subquery, alias, .. } if let SetExpr::Values(values) = &*subquery.body => {
                let width = values.rows.first().map_or(0, |row| row.len());
                name_columns(alias, "values", (1..=width).map(|number| format!("col{number}")));
            }
            TableFactor::NestedJoin { table_with_joins, .. } => name_left_joins(table_with_joins),
            TableFactor::Table { name, args: Some(call), alias, .. } if name.to_string() == "range" => {
                for argument in &mut call.args {
                    if let FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) = argument {
                        restore_number(expr);
                    }
                }
                name_columns(alias, "range", ["id".to_owned()]);
            }
            _ => {}
        }
        ControlFlow::Continue(())
    }
}

/// Gives a table Spark's names for its columns, unless the query has its own.
fn name_columns(alias: &mut Option<TableAlias>, table: &str, names: impl IntoIterator<Item = String>) {
    let alias = alias.get_or_insert(TableAlias { explicit: true, name: table.into(), columns: Vec::new(), at: None });
    if alias.columns.is_empty() {
        alias.columns.extend(names.into_iter().map(TableAliasColumnDef::from_name));
    }
}

fn name_left_joins(tables: &mut TableWithJoins) {
    for join in &mut tables.joins {
        match &join.join_operator {
            JoinOperator::Semi(on) => join.join_operator = JoinOperator::LeftSemi(on.clone()),
            JoinOperator::Anti(on) => join.join_operator = JoinOperator::LeftAnti(on.clone()),
            _ => {}
        }
    }
}

fn flow(result: Result<()>) -> ControlFlow<DataFusionError> {
    result.map_or_else(ControlFlow::Break, ControlFlow::Continue)
}

fn finish_body(body: &mut SetExpr, order: Option<&mut OrderBy>) -> Result<()> {
    match body {
        SetExpr::Select(select) => {
            super::using::rewrite(select, order)?;
            attach_lateral_views(select)
        }
        // DataFusion plans these as semi and anti joins, which do not count duplicates.
        SetExpr::SetOperation { op, set_quantifier: SetQuantifier::All, .. } if *op != SetOperator::Union => {
            plan_err!("{op} ALL is not supported")
        }
        SetExpr::SetOperation { left, right, .. } => finish_body(left, None).and(finish_body(right, None)),
        _ => Ok(()),
    }
}

fn attach_lateral_views(select: &mut Select) -> Result<()> {
    for view in std::mem::take(&mut select.lateral_views) {
        let (Some(last), [] | [_]) = (select.from.pop(), &view.lateral_col_alias[..]) else {
            return plan_err!("LATERAL VIEW needs a table before it, and gives one column");
        };
        let name = Ident::new(view.lateral_view_name.to_string());
        let relation = TableFactor::Unpivot {
            table: Box::new(TableFactor::NestedJoin { table_with_joins: Box::new(last), alias: None }),
            value: view.lateral_view,
            name: view.lateral_col_alias.into_iter().next().unwrap_or_else(|| "col".into()),
            columns: Vec::new(),
            null_inclusion: view.outer.then_some(NullInclusion::IncludeNulls),
            alias: Some(TableAlias { explicit: true, name, columns: Vec::new(), at: None }),
        };
        select.from.push(TableWithJoins { relation, joins: Vec::new() });
    }
    Ok(())
}

fn routed(expr: Expr) -> Result<Expr> {
    let text = |value: String| Expr::value(Value::SingleQuotedString(value));
    let cast = |name, value, data_type| {
        let target = Expr::Cast { kind: CastKind::Cast, expr: Box::new(null()), data_type, array: false, format: None };
        call(name, vec![value, target])
    };
    let not =
        |negated, expr| if negated { Expr::UnaryOp { op: UnaryOperator::Not, expr: Box::new(expr) } } else { expr };
    Ok(match expr {
        Expr::Value(ValueWithSpan { value: Value::Number(digits, _), .. }) => operator("#number", text(digits)),
        Expr::Cast { kind: CastKind::TryCast, expr, data_type, .. } => cast("#try_cast", *expr, data_type),
        Expr::Cast { expr, data_type, .. } => cast("#cast", *expr, data_type),
        Expr::TypedString(typed) => cast("#cast", Expr::Value(typed.value), typed.data_type),
        Expr::UnaryOp { op: UnaryOperator::Minus, expr } => call("negative", vec![*expr]),
        Expr::UnaryOp { op: UnaryOperator::BitwiseNot, expr } => call("bitwise_not", vec![*expr]),
        Expr::UnaryOp { op: UnaryOperator::BangNot, expr } => not(true, *expr),
        Expr::IsNotDistinctFrom(left, right) => Expr::BinaryOp { left, op: BinaryOperator::Spaceship, right },
        Expr::IsDistinctFrom(left, right) => not(true, Expr::BinaryOp { left, op: BinaryOperator::Spaceship, right }),
        Expr::Between { expr, negated, low, high } => not(negated, call("#between", vec![*expr, *low, *high])),
        Expr::RLike { negated, expr, pattern, .. } => not(negated, call("rlike", vec![*expr, *pattern])),
        Expr::Like { negated, any, expr, pattern, escape_char } => {
            Expr::Like { negated, any, expr: Box::new(call("string", vec![*expr])), pattern, escape_char }
        }
        Expr::AnyOp { .. } | Expr::AllOp { .. } => return plan_err!("comparing with ANY or ALL is not supported"),
        Expr::Extract { field, expr, .. } => call("date_part", vec![text(field.to_string()), *expr]),
        Expr::Position { expr, r#in } => call("position", vec![*expr, *r#in]),
        Expr::Ceil { expr, field: CeilFloorKind::DateTimeField(_) } => call("ceil", vec![*expr]),
        Expr::Floor { expr, field: CeilFloorKind::DateTimeField(_) } => call("floor", vec![*expr]),
        Expr::Substring { expr, substring_from: from, substring_for: length, .. } => {
            call("substring", [Some(expr), from, length].into_iter().flatten().map(|argument| *argument).collect())
        }
        Expr::Trim { trim_characters: Some(mut rest), expr, .. } if rest.len() == 1 => {
            call("btrim", vec![rest.remove(0), *expr])
        }
        Expr::Struct { values, .. } => {
            let field = |(index, value): (usize, Expr)| match value {
                Expr::Named { expr, name } => [text(name.value), *expr],
                Expr::Identifier(ref name) => [text(name.value.clone()), value],
                Expr::CompoundIdentifier(ref parts) => [text(parts[parts.len() - 1].value.clone()), value],
                value => [text(format!("col{}", index + 1)), value],
            };
            call("named_struct", values.into_iter().enumerate().flat_map(field).collect())
        }
        Expr::CompoundFieldAccess { root, mut access_chain } => {
            // Leading names may be a table and its column, which DataFusion sorts out.
            let is_name = matches!(*root, Expr::Identifier(_) | Expr::CompoundIdentifier(_));
            for access in access_chain.iter_mut().skip_while(|access| is_name && matches!(access, AccessExpr::Dot(_))) {
                if let AccessExpr::Dot(Expr::Identifier(name)) = access {
                    *access = AccessExpr::Dot(text(name.value.clone()));
                }
            }
            Expr::CompoundFieldAccess { root, access_chain }
        }
        Expr::Interval(mut interval) => {
            restore_number(&mut interval.value);
            Expr::Interval(interval)
        }
        planned @ (Expr::Case { .. } | Expr::InList { .. } | Expr::InSubquery { .. }) => operator("#unify", planned),
        planned @ Expr::Subquery(_) => operator("#subquery", planned),
        Expr::Function(function) => routed_function(function)?,
        other => other,
    })
}

fn routed_function(mut function: Function) -> Result<Expr> {
    let name = function.name.to_string();
    let rename = |mut function: Function, name: &str| {
        function.name = ObjectName::from(vec![Ident::new(name)]);
        Expr::Function(function)
    };
    if let Some(WindowType::WindowSpec(spec)) = &mut function.over {
        restore_frame(spec);
    }
    if let Some(native) = aggregate_name(&name) {
        return Ok(operator(&format!("#aggregate {name}"), rename(function, native)));
    }
    if let Some(native) = higher_order_name(&name) {
        return Ok(rename(function, native));
    }
    if function.over.is_some() || function.filter.is_some() || !function.within_group.is_empty() {
        return plan_err!("{name} is not a supported aggregate or window function");
    }
    let plain = |argument| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Ok(expr),
        other => plan_err!("{name} cannot take `{other}` as an argument"),
    };
    let arguments = match function.args {
        FunctionArguments::None => Vec::new(),
        FunctionArguments::List(list) if list.duplicate_treatment.is_none() && list.clauses.is_empty() => {
            list.args.into_iter().map(plain).collect::<Result<_>>()?
        }
        _ => return plan_err!("{name} takes a plain list of arguments"),
    };
    Ok(call(&name, arguments))
}

fn null() -> Expr {
    Expr::value(Value::Null)
}

fn operator(name: &str, operand: Expr) -> Expr {
    Expr::BinaryOp { left: Box::new(operand), op: BinaryOperator::Custom(name.to_owned()), right: Box::new(null()) }
}

pub fn call(name: &str, arguments: Vec<Expr>) -> Expr {
    let args = arguments.into_iter().map(|argument| FunctionArg::Unnamed(FunctionArgExpr::Expr(argument))).collect();
    let carrier = Function {
        name: ObjectName::from(vec![Ident::new(ARGUMENTS)]),
        uses_odbc_syntax: false,
        parameters: FunctionArguments::None,
        args: FunctionArguments::List(FunctionArgumentList { duplicate_treatment: None, args, clauses: Vec::new() }),
        filter: None,
        null_treatment: None,
        over: None,
        within_group: Vec::new(),
    };
    operator(name, Expr::Function(carrier))
}

/// Ordinals, frame bounds and interval lengths are syntax, which DataFusion wants as written.
fn restore_number(expr: &mut Expr) {
    if let Expr::BinaryOp { left, op: BinaryOperator::Custom(name), .. } = expr
        && name == "#number"
        && let Expr::Value(ValueWithSpan { value: Value::SingleQuotedString(digits), .. }) = &**left
    {
        *expr = Expr::value(Value::Number(digits.trim_end_matches('l').to_owned(), false));
    }
}

fn restore_frame(spec: &mut WindowSpec) {
    for bound in
        spec.window_frame.iter_mut().flat_map(|frame| frame.end_bound.iter_mut().chain([&mut frame.start_bound]))
    {
        if let WindowFrameBound::Preceding(Some(offset)) | WindowFrameBound::Following(Some(offset)) = bound {
            restore_number(offset);
            if let Expr::Interval(interval) = &mut **offset
                && let Expr::Value(ValueWithSpan { value: Value::Number(digits, _), .. }) = &*interval.value
            {
                *interval.value = Expr::value(Value::SingleQuotedString(digits.clone()));
            }
        }
    }
}
