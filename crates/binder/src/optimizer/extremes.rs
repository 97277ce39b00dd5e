//! Makes `EXISTS` and `NOT EXISTS` with one inequality linear.
//!
//! An order has another supplier than this line's if its least or its greatest is another. So the subquery's side becomes
//! one row for each key, where an order of 300,000 lines would make 90 billion pairs.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion_common::tree_node::{Transformed, TreeNode};
use datafusion_common::{JoinType, Result};
use datafusion_expr::utils::{conjunction, split_conjunction};
use datafusion_expr::{Aggregate, BinaryExpr, Expr, ExprSchemable, Join, LogicalPlan, Operator, binary_expr, ident};
use datafusion_functions_aggregate::expr_fn::{max, min};
use itertools::Itertools;

pub fn compare_with_extremes(plan: LogicalPlan) -> Result<LogicalPlan> {
    let rewrite = |node: LogicalPlan| match &node {
        LogicalPlan::Join(join) if let Some(join) = with_extremes(join)? => {
            Ok(Transformed::yes(LogicalPlan::Join(join)))
        }
        _ => Ok(Transformed::no(node)),
    };
    Ok(plan.transform_up(rewrite)?.data)
}

/// `min` and `max` must order values as the comparison does, which they do not for NaN.
fn is_plainly_ordered(data_type: &DataType) -> bool {
    use DataType::{Date32, Decimal128, Timestamp, Utf8View};
    data_type.is_integer() || matches!(data_type, Date32 | Decimal128(..) | Timestamp(..) | Utf8View)
}

fn with_extremes(join: &Join) -> Result<Option<Join>> {
    let asks_existence = matches!(join.join_type, JoinType::LeftSemi | JoinType::LeftAnti | JoinType::LeftMark);
    let Some(filter) = join.filter.as_ref().filter(|_| asks_existence && !join.on.is_empty()) else { return Ok(None) };
    let inner = join.right.schema();
    let reads_inner = |expr: &Expr| expr.column_refs().iter().any(|column| inner.has_column(column));
    let (tests, outer_tests): (Vec<_>, Vec<_>) =
        split_conjunction(filter).into_iter().partition(|test| reads_inner(test));
    let (value, op, outer) = match tests[..] {
        [Expr::BinaryExpr(BinaryExpr { left, op, right })] if !reads_inner(right) => (&**left, Some(*op), &**right),
        [Expr::BinaryExpr(BinaryExpr { left, op, right })] if !reads_inner(left) => (&**right, op.swap(), &**left),
        _ => return Ok(None),
    };
    // A function could fail on a row that no key would have led to.
    let is_column = |expr: &Expr| {
        matches!(expr, Expr::Column(_)) || matches!(expr, Expr::Cast(cast) if matches!(*cast.expr, Expr::Column(_)))
    };
    if !is_column(value)
        || !join.on.iter().all(|(_, key)| is_column(key))
        || !is_plainly_ordered(&value.get_type(inner)?)
    {
        return Ok(None);
    }
    let (op, extremes) = match op {
        Some(op @ (Operator::Lt | Operator::LtEq)) => (op, vec![min(value.clone())]),
        Some(op @ (Operator::Gt | Operator::GtEq)) => (op, vec![max(value.clone())]),
        Some(op @ Operator::NotEq) => (op, vec![min(value.clone()), max(value.clone())]),
        _ => return Ok(None),
    };
    let tests = extremes.iter().map(|extreme| binary_expr(ident(extreme.schema_name().to_string()), op, outer.clone()));
    let filter = conjunction(outer_tests.into_iter().cloned().chain(tests.reduce(Expr::or)));
    let keys = join.on.iter().flat_map(|(_, key)| key.column_refs()).unique().cloned().map(Expr::Column).collect();
    let right = Arc::new(LogicalPlan::Aggregate(Aggregate::try_new(Arc::clone(&join.right), keys, extremes)?));
    Ok(Some(Join { right, filter, ..join.clone() }))
}
