//! DataFusion's optimizer, kept away from the rewrites that change a result.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, FunctionalDependencies, NullEquality, Result};
use datafusion::execution::SessionState;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{BinaryExpr, Expr, LogicalPlan, Operator, binary_expr};
use datafusion::optimizer::extract_equijoin_predicate::ExtractEquijoinPredicate;
use datafusion::optimizer::{ApplyOrder, Optimizer, OptimizerConfig, OptimizerRule};

type Rule = Arc<dyn OptimizerRule + Send + Sync>;
type Rewritten<T = LogicalPlan> = Result<Transformed<T>>;

/// The aliases that hide an operator's two operands from the simplifier.
const VEILS: [&str; 2] = ["#left", "#right"];

pub fn rules() -> Vec<Rule> {
    let step = |name, rewrite| Arc::new(Step { name, rewrite }) as Rule;
    let fenced = |rule: Rule| match rule.name() {
        "simplify_expressions" => vec![step("veil_operands", veil_operands), rule, step("unveil", unveil)],
        "extract_equijoin_predicate" => vec![rule, step("defer_null_safe_keys", defer_null_safe_keys)],
        "replace_distinct_aggregate" | "eliminate_join" | "eliminate_duplicated_expr" | "optimize_projections" => {
            vec![step("forget_dependencies", forget_dependencies), rule]
        }
        "push_down_filter" => vec![step("put_literals_right", put_literals_right), Arc::new(PushFilters(rule))],
        _ => vec![rule],
    };
    Optimizer::new().rules.into_iter().flat_map(fenced).collect()
}

pub fn optimize(state: &SessionState, plan: &LogicalPlan) -> Result<LogicalPlan> {
    let take_deferred_keys = Optimizer::with_rules(vec![Arc::new(ExtractEquijoinPredicate::new())]);
    take_deferred_keys.optimize(state.optimize(plan)?, state, |_, _| {})
}

#[derive(Debug)]
struct Step {
    name: &'static str,
    rewrite: fn(LogicalPlan) -> Rewritten,
}

impl OptimizerRule for Step {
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

/// On its way down through `1 AS c`, the filter `c = x` gets a literal on its left, so it is mended at every node.
#[derive(Debug)]
struct PushFilters(Rule);

impl OptimizerRule for PushFilters {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        self.0.apply_order()
    }

    fn rewrite(&self, plan: LogicalPlan, config: &dyn OptimizerConfig) -> Rewritten {
        put_literals_right(plan)?.transform_data(|plan| self.0.rewrite(plan, config))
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

/// DataFusion believes that a group's key still identifies a row after `explode` has repeated it, or an outer join has
/// added a second NULL. It would drop a DISTINCT, a join, or keys of GROUP BY and ORDER BY.
pub fn forget_dependencies(mut plan: LogicalPlan) -> Rewritten {
    if plan.schema().functional_dependencies().is_empty() {
        return Ok(Transformed::no(plan));
    }
    let schema = match &mut plan {
        LogicalPlan::Aggregate(node) => &mut node.schema,
        LogicalPlan::Join(node) => &mut node.schema,
        LogicalPlan::Projection(node) => &mut node.schema,
        LogicalPlan::SubqueryAlias(node) => &mut node.schema,
        LogicalPlan::Unnest(node) => &mut node.schema,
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

fn unveil(plan: LogicalPlan) -> Rewritten {
    rewrite_expressions(plan, |expr| match expr {
        Expr::Alias(veil) if VEILS.contains(&veil.name.as_str()) => Ok(Transformed::yes(*veil.expr)),
        other => Ok(Transformed::no(other)),
    })
}

/// Merging comparisons, DataFusion takes `x = 1 AND 1 = x` for a contradiction, and `1 < x` for weaker than `x >= 1`.
fn put_literals_right(plan: LogicalPlan) -> Rewritten {
    if !matches!(plan, LogicalPlan::Filter(_) | LogicalPlan::Join(_)) {
        return Ok(Transformed::no(plan));
    }
    rewrite_expressions(plan, |expr| match expr {
        Expr::BinaryExpr(BinaryExpr { left, op, right })
            if let (Expr::Literal(..), Expr::Column(_), Some(mirrored)) = (&*left, &*right, op.swap()) =>
        {
            Ok(Transformed::yes(binary_expr(*right, mirrored, *left)))
        }
        other => Ok(Transformed::no(other)),
    })
}

/// Rewrites every part of a node's expressions. Its columns keep their names.
pub fn rewrite_expressions(plan: LogicalPlan, rewrite: impl Fn(Expr) -> Rewritten<Expr>) -> Rewritten {
    let names = NamePreserver::new(&plan);
    let named = |expr: Expr| {
        let name = names.save(&expr);
        Ok(expr.transform_up(&rewrite)?.update_data(|expr| name.restore(expr)))
    };
    plan.map_expressions(|expr| if let Expr::GroupingSet(_) = expr { expr.map_children(named) } else { named(expr) })
}
