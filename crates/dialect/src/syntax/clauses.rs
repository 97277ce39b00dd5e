//! The clauses of a SELECT that Spark reads differently from DataFusion.

use std::collections::HashSet;

use datafusion::sql::sqlparser::ast::*;
use datafusion::sql::sqlparser::parser::Parser;

use super::own::Own;
use super::tokens::Spark;
use crate::planning::aggregate_name;

pub fn rewrite(select: &mut Select) {
    join_from_the_left(&mut select.from);
    expand_aliases_in_having(select);
    if has_grouping_sets(&select.group_by)
        && let Ok(has_rows) = Parser::new(&Spark).try_with_sql("count(*) > 0").and_then(|mut sql| sql.parse_expr())
    {
        // Spark gives no grand total for no rows.
        let and = |test| Expr::BinaryOp {
            left: Box::new(has_rows.clone()),
            op: BinaryOperator::And,
            right: Box::new(Expr::Nested(Box::new(test))),
        };
        select.having = select.having.take().map(and).or(Some(has_rows));
    }
}

/// A comma binds as tightly as JOIN, so `a, b RIGHT JOIN c` pads the columns of `a` too.
fn join_from_the_left(from: &mut Vec<TableWithJoins>) {
    let Some(last) = from.iter().rposition(|tables| !tables.joins.is_empty()) else { return };
    for TableWithJoins { relation, joins } in from.drain(1..last + 1).collect::<Vec<_>>() {
        let comma = Join { relation, global: false, join_operator: JoinOperator::CrossJoin(JoinConstraint::None) };
        from[0].joins.extend([comma].into_iter().chain(joins));
    }
}

fn has_grouping_sets(group_by: &GroupByExpr) -> bool {
    let GroupByExpr::Expressions(keys, modifiers) = group_by else { return false };
    let has_keys = |key: &Expr| match key {
        Expr::Rollup(sets) | Expr::Cube(sets) | Expr::GroupingSets(sets) => sets.iter().any(|set| !set.is_empty()),
        _ => false,
    };
    keys.iter().any(has_keys)
        || modifiers.iter().any(|modifier| match modifier {
            GroupByWithModifier::GroupingSets(sets) => has_keys(sets),
            _ => true,
        })
}

/// In `SELECT k, sum(x) AS x ... HAVING x > 0` the name is the alias, because the column is not grouped by.
fn expand_aliases_in_having(select: &mut Select) {
    let Some(having) = &mut select.having else { return };
    let mut maybe_grouped = HashSet::new();
    let mut note = |name: &str, _: &mut Expr| _ = maybe_grouped.insert(name.to_owned());
    visit_bare_names(&mut select.group_by, &mut note);
    visit_bare_names(&mut select.projection, &mut note);
    let expand = |name: &str, used: &mut Expr| {
        let mut meanings = select.projection.iter().filter_map(|item| match item {
            SelectItem::ExprWithAlias { expr, alias } if alias.value == name => Some(expr),
            _ => None,
        });
        if matches!(used, Expr::Identifier(_))
            && !maybe_grouped.contains(name)
            && let Some(meaning) = meanings.next()
        {
            *used = Expr::Nested(Box::new(meaning.clone()));
        }
    };
    visit_bare_names(having, expand);
}

/// Visits the columns that are outside aggregates, lambdas and subqueries.
fn visit_bare_names(node: &mut impl VisitMut, mut visit: impl FnMut(&str, &mut Expr)) {
    let encloses = |expr: &Expr| {
        matches!(expr, Expr::Lambda(_))
            || matches!(expr, Expr::Function(call) if aggregate_name(&call.name.to_string()).is_some())
    };
    let _ = node.visit(&mut Own::outside(encloses, &mut |expr| {
        let name = match &*expr {
            Expr::Identifier(name) => Some(name),
            Expr::CompoundIdentifier(parts) => parts.last(),
            _ => None,
        };
        if let Some(name) = name.cloned() {
            visit(&name.value, expr);
        }
    }));
}
