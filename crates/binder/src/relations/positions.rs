//! `ORDER BY 2` and `GROUP BY ALL`: keys that point at the `SELECT` list.

use unskew_plan as plan;
use unskew_plan::{ExprKind, Literal};

/// The number that stands for a position, from 1.
pub(super) fn position(expr: &plan::Expr) -> Option<i32> {
    if let ExprKind::Literal(Literal::Int(position)) = expr.kind { Some(position) } else { None }
}

pub(super) fn nth<T>(mut items: impl Iterator<Item = T>, position: i32) -> Option<T> {
    items.nth(usize::try_from(position).ok()?.checked_sub(1)?)
}

pub(super) fn is_keyword_all(expr: &plan::Expr) -> bool {
    matches!(&expr.kind, ExprKind::Name { parts, origin: None } if parts.len() == 1 && parts[0].eq_ignore_ascii_case("all"))
}
