//! Refuses the correlated subqueries that DataFusion would turn into a join with other rows.
//!
//! It lifts a condition such as `c.k = o.k` out of the subquery, whatever it passes on the way. A window, a limit or an
//! aggregate above that condition would then see the rows of every `o` at once.

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{Result, plan_err};
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{BinaryExpr, Expr, LogicalPlan, Operator};

/// How a plan depends on the outer row.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Link {
    None,
    /// Only by columns that equal outer values, which an aggregate can group by.
    Equal,
    Other,
}

pub fn check(plan: &LogicalPlan) -> Result<()> {
    let check_exists = |expr: &Expr| match expr {
        Expr::Exists(exists) => subquery(&exists.subquery.subquery, false),
        _ => Ok(TreeNodeRecursion::Continue),
    };
    let checked = plan.apply_with_subqueries(|node| match node {
        LogicalPlan::Subquery(inner) => subquery(&inner.subquery, true),
        _ => node.apply_expressions(|expr| expr.apply(check_exists)),
    });
    checked.map(|_| ())
}

fn subquery(plan: &LogicalPlan, is_value: bool) -> Result<TreeNodeRecursion> {
    let plan = match plan {
        LogicalPlan::Limit(limit) if limit.skip.is_none() => &limit.input,
        other => other,
    };
    link(plan, is_value).map(|_| TreeNodeRecursion::Continue)
}

/// `is_value` says that the plan's one row becomes a value. Only there does DataFusion supply the aggregates of no rows.
fn link(plan: &LogicalPlan, is_value: bool) -> Result<Link> {
    use LogicalPlan::{Aggregate, Filter, Limit, Projection, Subquery, SubqueryAlias, Union, Window};
    let passes_value = is_value && matches!(plan, Projection(_) | Filter(_) | SubqueryAlias(_));
    let mut below = Link::None;
    for input in plan.inputs().into_iter().filter(|input| !matches!(input, Subquery(_))) {
        below = below.max(link(input, passes_value)?);
    }
    let obstacle = match plan {
        _ if below == Link::None => None,
        Window(_) => Some("a window function"),
        Limit(_) => Some("LIMIT or OFFSET"),
        Union(_) => Some("UNION"),
        Aggregate(_) if below == Link::Other => Some("an aggregate, unless by `column = outer value`"),
        Aggregate(total) if total.group_expr.is_empty() && !is_value => Some("an aggregate without GROUP BY"),
        _ => None,
    };
    if let Some(obstacle) = obstacle {
        return plan_err!("a subquery cannot refer to the outer query beneath {obstacle}; write it as a join");
    }
    Ok(below.max(match plan {
        _ if !plan.contains_outer_reference() => Link::None,
        Filter(filter) if split_conjunction(&filter.predicate).into_iter().all(can_be_grouped) => Link::Equal,
        _ => Link::Other,
    }))
}

fn can_be_grouped(test: &Expr) -> bool {
    let pins = |column: &Expr, value: &Expr| matches!(column, Expr::Column(_)) && !value.any_column_refs();
    match test {
        _ if !test.contains_outer() => true,
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) => pins(left, right) || pins(right, left),
        _ => false,
    }
}
