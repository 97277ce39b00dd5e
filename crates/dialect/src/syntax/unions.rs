//! Marks every table that a query reads, so that `planning` first gives a set operation's columns their common types
//! and drops the table's functional dependencies.
//!
//! DataFusion takes the first branch's types until it analyses the whole plan. By then `x + 1` over
//! `SELECT 1 AS x UNION SELECT 2.5` would have been built for whole numbers.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::*;
use datafusion::sql::sqlparser::parser::Parser;

use super::tokens::Spark;

/// The name of the UNPIVOT that wraps a marked table.
pub const TYPED: &str = "#typed";

pub fn mark(query: &mut Query) {
    let _ = query.visit(&mut Marker);
}

struct Marker;

impl VisitorMut for Marker {
    type Break = ();

    /// A subquery in an expression has no table to mark, so it is given one.
    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
        if let Expr::Subquery(inner) | Expr::InSubquery { subquery: inner, .. } = expr
            && !matches!(*inner.body, SetExpr::Select(_))
            && let Ok(mut outer) =
                Parser::new(&Spark).try_with_sql("SELECT * FROM (SELECT 1)").and_then(|mut parser| parser.parse_query())
            && let SetExpr::Select(select) = &mut *outer.body
            && let TableFactor::Derived { subquery, .. } = &mut select.from[0].relation
        {
            std::mem::swap(subquery, inner);
            *inner = outer;
        }
        ControlFlow::Continue(())
    }

    fn post_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<()> {
        if matches!(factor, TableFactor::Table { args: None, .. } | TableFactor::Derived { lateral: false, .. }) {
            let blank = TableFactor::TableFunction { expr: Expr::value(Value::Null), alias: None };
            let table = Box::new(std::mem::replace(factor, blank));
            let (value, name) = (Expr::value(Value::Null), Ident::new(TYPED));
            *factor =
                TableFactor::Unpivot { table, value, name, columns: Vec::new(), null_inclusion: None, alias: None };
        }
        ControlFlow::Continue(())
    }
}
