//! In `n <> 0 AND x / n > 1` Spark divides only where `n` is not zero. DataFusion computes both sides for a whole batch.
//!
//! So the right side moves into a CASE. That happens after optimizing, which would undo it and needs the conjuncts apart.

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::utils::{conjunction, split_conjunction_owned};
use datafusion::logical_expr::{BinaryExpr, Expr, Filter, LogicalPlan, Operator, binary_expr, case, lit, when};

use super::optimizer::rewrite_expressions;

/// A guard names its right side twice, so nested ones must stop growing somewhere.
const MAX_GUARDED_NODES: usize = 500;

pub fn rewrite(plan: LogicalPlan) -> Result<LogicalPlan> {
    let rewritten = plan.transform_up(|node| match node {
        LogicalPlan::Filter(filter) if can_fail(&filter.predicate) => {
            // The harmless conjuncts stay in sight, because they prune files.
            let (risky, harmless): (Vec<_>, Vec<_>) = split_conjunction_owned(filter.predicate)
                .into_iter()
                .partition(|test| can_fail(test) || test.is_volatile());
            let mut predicate = conjunction(risky).unwrap_or(lit(true)).transform_up(guarded)?.data;
            if let Some(harmless) = conjunction(harmless) {
                predicate = harmless.clone().and(when(harmless, predicate).end()?);
            }
            Ok(Transformed::yes(LogicalPlan::Filter(Filter::try_new(predicate, filter.input)?)))
        }
        LogicalPlan::Projection(_) | LogicalPlan::Aggregate(_) => rewrite_expressions(node, guarded),
        other => Ok(Transformed::no(other)),
    });
    Ok(rewritten?.data)
}

fn guarded(expr: Expr) -> Result<Transformed<Expr>> {
    match expr {
        Expr::BinaryExpr(BinaryExpr { left, op: op @ (Operator::And | Operator::Or), right })
            if can_fail(&right) && nodes(&right) <= MAX_GUARDED_NODES =>
        {
            let settled = op == Operator::Or;
            let unknown = binary_expr(lit(ScalarValue::Boolean(None)), op, *right.clone());
            case(*left)
                .when(lit(settled), lit(settled))
                .when(lit(!settled), *right)
                .otherwise(unknown)
                .map(Transformed::yes)
        }
        Expr::AggregateFunction(mut call) if let Some(filter) = call.params.filter.clone() => {
            for argument in call.params.args.iter_mut().filter(|argument| can_fail(argument)) {
                *argument = when(*filter.clone(), argument.clone()).end()?;
            }
            Ok(Transformed::yes(Expr::AggregateFunction(call)))
        }
        other => Ok(Transformed::no(other)),
    }
}

/// The failures that people test for first. Overflow is not among them, or every sum would pay for a guard.
fn can_fail(expr: &Expr) -> bool {
    let fails = |part: &Expr| {
        let Expr::ScalarFunction(call) = part else { return Ok(false) };
        Ok(match call.name() {
            "ansi_divide" | "ansi_remainder" | "ansi_div" => call.args[1].as_literal().is_none(),
            name => matches!(name, "ansi_cast" | "ansi_parse_time" | "ansi_index"),
        })
    };
    expr.exists(fails).unwrap_or(false)
}

fn nodes(expr: &Expr) -> usize {
    let mut count = 0;
    let _ = expr.apply(|_| {
        count += 1;
        Ok(TreeNodeRecursion::Continue)
    });
    count
}
