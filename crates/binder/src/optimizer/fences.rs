//! Small rewrites that keep a plan away from a rule of DataFusion's that would change its result.

use std::sync::Arc;

use datafusion_common::tree_node::{Transformed, TreeNode};
use datafusion_common::{DFSchema, FunctionalDependencies, NullEquality};
use datafusion_expr::expr_rewriter::NamePreserver;
use datafusion_expr::utils::conjunction;
use datafusion_expr::{BinaryExpr, Expr, LogicalPlan, Operator, binary_expr};
use datafusion_optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

use super::barrier::Rewritten;

pub const DEFER_NULL_SAFE_KEYS: Fence = Fence { name: "defer_null_safe_keys", rewrite: defer_null_safe_keys };
pub const FORGET_DEPENDENCIES: Fence = Fence { name: "forget_dependencies", rewrite: forget_dependencies };
pub const REMOVE_BARRIERS: Fence = Fence { name: "remove_barriers", rewrite: super::barrier::remove_barrier };
pub const VEIL_OPERANDS: Fence = Fence { name: "veil_operands", rewrite: veil_operands };
pub const UNVEIL_OPERANDS: Fence = Fence { name: "unveil_operands", rewrite: unveil_operands };

/// The aliases that hide an operator's two operands from the simplifier.
const VEILS: [&str; 2] = ["#left", "#right"];

#[derive(Debug)]
pub struct Fence {
    name: &'static str,
    rewrite: fn(LogicalPlan) -> Rewritten,
}

impl OptimizerRule for Fence {
    fn name(&self) -> &str {
        self.name
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::BottomUp)
    }

    fn rewrite(&self, plan: LogicalPlan, _: &dyn OptimizerConfig) -> Rewritten {
        (self.rewrite)(plan)
    }
}

/// A join has one NULL rule for all its keys, and DataFusion moves keys between joins without regard to it. So `<=>`
/// stays a plain condition until the joins are settled.
fn defer_null_safe_keys(plan: LogicalPlan) -> Rewritten {
    match plan {
        LogicalPlan::Join(mut join) if join.null_equality == NullEquality::NullEqualsNull => {
            let keys = join.on.drain(..).map(|(left, right)| binary_expr(left, Operator::IsNotDistinctFrom, right));
            join.filter = conjunction(keys.chain(join.filter.take()));
            join.null_equality = NullEquality::NullEqualsNothing;
            Ok(Transformed::yes(LogicalPlan::Join(join)))
        }
        other => Ok(Transformed::no(other)),
    }
}

/// DataFusion believes that a group's key still identifies a row after an outer join has added a second NULL. It would
/// drop a DISTINCT, a join, or keys of GROUP BY and ORDER BY.
fn forget_dependencies(mut plan: LogicalPlan) -> Rewritten {
    if plan.schema().functional_dependencies().is_empty() {
        return Ok(Transformed::no(plan));
    }
    let schema = match &mut plan {
        LogicalPlan::Aggregate(node) => &mut node.schema,
        LogicalPlan::Join(node) => &mut node.schema,
        LogicalPlan::Projection(node) => &mut node.schema,
        LogicalPlan::Window(node) => &mut node.schema,
        _ => return Ok(Transformed::no(plan)),
    };
    *schema = Arc::new(DFSchema::clone(schema).with_functional_dependencies(FunctionalDependencies::empty())?);
    Ok(Transformed::yes(plan))
}

/// The simplifier intersects `x IN (a, b) AND x IN (c, d)` as written, to false, though `a` may equal `c` or be NULL.
/// It makes such lists from `x = a OR x = b` too, and takes `x ^ x` for zero.
fn veil_operands(plan: LogicalPlan) -> Rewritten {
    let is_at_risk = |op: Operator, operand: &Expr| match (op, operand) {
        (Operator::And | Operator::Or, Expr::InList(_) | Expr::Not(_)) | (Operator::BitwiseXor, _) => true,
        (Operator::And, Expr::BinaryExpr(inner)) => inner.op == Operator::Or,
        _ => false,
    };
    rewrite_expressions(plan, |expr| match expr {
        Expr::BinaryExpr(BinaryExpr { left, op, right }) if is_at_risk(op, &left) || is_at_risk(op, &right) => {
            let veiled = |operand: Expr, name| if is_at_risk(op, &operand) { operand.alias(name) } else { operand };
            Ok(Transformed::yes(binary_expr(veiled(*left, VEILS[0]), op, veiled(*right, VEILS[1]))))
        }
        other => Ok(Transformed::no(other)),
    })
}

fn unveil_operands(plan: LogicalPlan) -> Rewritten {
    rewrite_expressions(plan, |expr| match expr {
        Expr::Alias(veil) if VEILS.contains(&veil.name.as_str()) => Ok(Transformed::yes(*veil.expr)),
        other => Ok(Transformed::no(other)),
    })
}

/// Rewrites every part of a node's expressions. Its columns keep their names.
pub fn rewrite_expressions(plan: LogicalPlan, rewrite: impl Fn(Expr) -> Rewritten<Expr>) -> Rewritten {
    let names = NamePreserver::new(&plan);
    plan.map_expressions(|expr| {
        let name = names.save(&expr);
        Ok(expr.transform_up(&rewrite)?.update_data(|expr| name.restore(expr)))
    })
}
