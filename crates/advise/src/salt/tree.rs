//! Reading and building pieces of a syntax tree.

use std::ops::ControlFlow::{self, Break, Continue};

use itertools::Itertools;
use sqlparser::ast::*;
use sqlparser::parser::Parser;
use unskew_sql::written;

use crate::{Result, refusal};

/// In a SELECT list, these change the number of rows.
pub const GENERATORS: [&str; 8] =
    ["explode", "explode_outer", "posexplode", "posexplode_outer", "inline", "inline_outer", "stack", "json_tuple"];

pub fn expr(sql: &str) -> Result<Expr> {
    written::parse(sql, Parser::parse_expr)
}

pub fn relation(sql: &str) -> Result<TableFactor> {
    written::parse(sql, Parser::parse_table_factor)
}

pub fn items(sql: &str) -> Result<Vec<SelectItem>> {
    written::parse(sql, Parser::parse_projection)
}

pub fn tables(sql: &str) -> Result<TableWithJoins> {
    written::parse(sql, Parser::parse_table_and_joins)
}

pub fn query_of(body: SetExpr) -> Query {
    Query {
        with: None,
        body: Box::new(body),
        order_by: None,
        limit_clause: None,
        fetch: None,
        locks: Vec::new(),
        for_clause: None,
        settings: None,
        format_clause: None,
        pipe_operators: Vec::new(),
    }
}

pub fn select_mut(query: &mut Query) -> Option<&mut Select> {
    if let SetExpr::Select(select) = &mut *query.body { Some(select) } else { None }
}

pub fn select(query: &mut Query) -> Result<&mut Select> {
    select_mut(query).map_or_else(|| refusal("it is not a plain SELECT"), Ok)
}

pub fn relations(tables: &TableWithJoins) -> impl Iterator<Item = &TableFactor> {
    [&tables.relation].into_iter().chain(tables.joins.iter().map(|join| &join.relation))
}

pub fn relations_mut(select: &mut Select) -> impl Iterator<Item = &mut TableFactor> {
    select.from.iter_mut().flat_map(|tables| {
        [&mut tables.relation].into_iter().chain(tables.joins.iter_mut().map(|join| &mut join.relation))
    })
}

/// The name that qualifies a relation's columns.
pub fn name_of(relation: &TableFactor) -> Option<&Ident> {
    match relation {
        TableFactor::Table { alias: None, name, .. } => name.0.last()?.as_ident(),
        TableFactor::Table { alias, .. } | TableFactor::Derived { alias, .. } => Some(&alias.as_ref()?.name),
        _ => None,
    }
}

/// What follows FROM, without WHERE.
pub fn from_clause(select: &Select) -> String {
    itertools::join(&select.from, ", ")
        + &itertools::join(select.lateral_views.iter().map(|view| format!(" {view}")), "")
}

pub fn conjuncts(condition: &Expr) -> Vec<&Expr> {
    match condition {
        Expr::Nested(inner) => conjuncts(inner),
        Expr::BinaryOp { left, op: BinaryOperator::And, right } => [conjuncts(left), conjuncts(right)].concat(),
        other => vec![other],
    }
}

/// As an operand of any operator.
pub fn operand(expr: &Expr) -> String {
    match expr {
        Expr::Identifier(_) | Expr::CompoundIdentifier(_) | Expr::Function(_) | Expr::Nested(_) | Expr::Cast { .. } => {
            expr.to_string()
        }
        _ => format!("({expr})"),
    }
}

pub fn same(a: &Ident, b: &Ident) -> bool {
    a.value.to_lowercase() == b.value.to_lowercase()
}

/// The parts of a column's name.
pub fn path(expr: &Expr) -> Option<&[Ident]> {
    match expr {
        Expr::Identifier(name) => Some(std::slice::from_ref(name)),
        Expr::CompoundIdentifier(parts) => Some(parts),
        _ => None,
    }
}

pub fn function_name(function: &Function) -> String {
    function.name.to_string().to_lowercase()
}

pub fn any(node: &impl Visit, test: impl Fn(&Expr) -> bool) -> bool {
    // The walk over all of SQL's syntax is compiled anew for each type of visitor, so there is only one.
    let visitor: &dyn Fn(&Expr) -> ControlFlow<()> = &|expr| if test(expr) { Break(()) } else { Continue(()) };
    visit_expressions(node, visitor).is_break()
}

pub fn calls(node: &impl Visit, names: &[&str]) -> bool {
    any(node, |expr| matches!(expr, Expr::Function(function) if names.contains(&function_name(function).as_str())))
}

pub fn is_subquery(expr: &Expr) -> bool {
    matches!(expr, Expr::Subquery(_) | Expr::InSubquery { .. } | Expr::Exists { .. })
}

/// Whether some expression brings names of its own into scope.
pub fn has_inner_scope(node: &impl Visit) -> bool {
    any(node, |expr| is_subquery(expr) || matches!(expr, Expr::Lambda(_)))
}

/// The expressions that pass a test, but not those within them.
pub fn outermost<T: VisitMut + Clone>(node: &T, test: impl Fn(&Expr) -> bool) -> Vec<Expr> {
    let mut found = Vec::new();
    replace(&mut node.clone(), |expr| {
        test(expr).then(|| {
            found.push(expr.clone());
            Expr::value(Value::Null)
        })
    });
    found
}

/// The names of columns and fields.
pub fn paths<T: VisitMut + Clone>(node: &T) -> Vec<Expr> {
    // In `t.a[0].b`, the parser takes `t` for a whole name and `a` and `b` for others.
    let is_chain = |expr: &Expr| matches!(expr, Expr::CompoundFieldAccess { .. });
    let mut found = Vec::new();
    for expr in outermost(node, |expr| path(expr).is_some() || is_chain(expr)) {
        let Expr::CompoundFieldAccess { root, access_chain } = &expr else {
            found.push(expr);
            continue;
        };
        let fields = access_chain.iter().map_while(|access| match access {
            AccessExpr::Dot(Expr::Identifier(field)) => Some(field),
            _ => None,
        });
        match path(root) {
            Some(start) => found.push(Expr::CompoundIdentifier(start.iter().chain(fields).cloned().collect())),
            None => found.extend(paths(&**root)),
        }
    }
    found.into_iter().unique().collect()
}

pub fn equates_columns(condition: &Expr) -> bool {
    matches!(condition, Expr::BinaryOp { left, op: BinaryOperator::Eq | BinaryOperator::Spaceship, right }
        if !paths(&**left).is_empty() && !paths(&**right).is_empty())
}

pub fn item_expr(item: &SelectItem) -> Option<&Expr> {
    if let SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } = item { Some(expr) } else { None }
}

/// Each call that has OVER, with its window. Those in subqueries are not the node's own.
pub fn window_calls<T: VisitMut + Clone>(node: &T) -> Vec<(Function, WindowType)> {
    let has_window = |expr: &Expr| matches!(expr, Expr::Function(call) if call.over.is_some());
    let with_window = |expr| match expr {
        Expr::Function(call) => call.over.clone().map(|over| (call, over)),
        _ => None,
    };
    outermost(node, |expr| has_window(expr) || is_subquery(expr)).into_iter().filter_map(with_window).collect()
}

pub fn is_grouped(select: &Select) -> bool {
    !matches!(&select.group_by, GroupByExpr::Expressions(keys, modifiers) if keys.is_empty() && modifiers.is_empty())
}

pub fn has_grouping_sets(select: &Select) -> bool {
    let is_sets = |key: &Expr| matches!(key, Expr::Rollup(_) | Expr::Cube(_) | Expr::GroupingSets(_));
    matches!(&select.group_by, GroupByExpr::Expressions(keys, modifiers) if !modifiers.is_empty() || keys.iter().any(is_sets))
}

/// What GROUP BY lists, with positions replaced and grouping sets taken apart.
pub fn grouping_keys(select: &Select) -> Vec<Expr> {
    let GroupByExpr::Expressions(keys, modifiers) = &select.group_by else { return Vec::new() };
    let sets = modifiers.iter().filter_map(|modifier| match modifier {
        GroupByWithModifier::GroupingSets(sets) => Some(sets),
        _ => None,
    });
    let item_at = |key: &Expr| select.projection.get(key.to_string().parse::<usize>().ok()?.checked_sub(1)?);
    let parts = |key: &Expr| match key {
        Expr::Rollup(sets) | Expr::Cube(sets) | Expr::GroupingSets(sets) => sets.concat(),
        key => vec![key.clone()],
    };
    let resolved = |key: Expr| item_at(&key).and_then(item_expr).cloned().unwrap_or(key);
    keys.iter().chain(sets).flat_map(parts).map(resolved).unique().collect()
}

/// Replaces expressions, outermost first.
pub fn replace(node: &mut impl VisitMut, mut replacement: impl FnMut(&Expr) -> Option<Expr>) {
    struct Replacer<'a>(&'a mut dyn FnMut(&Expr) -> Option<Expr>);
    impl VisitorMut for Replacer<'_> {
        type Break = ();

        fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
            if let Some(new) = self.0(expr) {
                *expr = new;
            }
            Continue(())
        }
    }
    let _ = node.visit(&mut Replacer(&mut replacement));
}

/// How a join treats its left and right sides.
#[derive(Clone, Copy)]
pub struct Kind {
    pub keeps_unmatched: [bool; 2],
    /// A semi or anti join, which gives each left row at most once.
    pub only_filters: bool,
}

pub fn kind(operator: &mut JoinOperator) -> Option<(Kind, &mut JoinConstraint)> {
    use JoinOperator::*;
    let (keeps_unmatched, only_filters, constraint) = match operator {
        Join(on) | Inner(on) | CrossJoin(on) => ([false, false], false, on),
        Left(on) | LeftOuter(on) => ([true, false], false, on),
        Right(on) | RightOuter(on) => ([false, true], false, on),
        FullOuter(on) => ([true, true], false, on),
        Semi(on) | LeftSemi(on) => ([false, false], true, on),
        Anti(on) | LeftAnti(on) => ([true, false], true, on),
        _ => return None,
    };
    Some((Kind { keeps_unmatched, only_filters }, constraint))
}

pub fn add_condition(join: &mut Join, condition: &str) -> Result<()> {
    if let JoinOperator::CrossJoin(on) = &join.join_operator {
        join.join_operator = JoinOperator::Join(on.clone());
    }
    if let Some((_, constraint)) = kind(&mut join.join_operator) {
        let is_loose = |on: &Expr| matches!(on, Expr::BinaryOp { op: BinaryOperator::Or | BinaryOperator::Xor, .. });
        *constraint = JoinConstraint::On(expr(&match constraint {
            JoinConstraint::On(on) if is_loose(on) => format!("({on}) AND {condition}"),
            JoinConstraint::On(on) => format!("{on} AND {condition}"),
            _ => condition.to_owned(),
        })?);
    }
    Ok(())
}
