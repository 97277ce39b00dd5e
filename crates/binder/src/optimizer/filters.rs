//! DataFusion's rule that moves filters towards the scans, stopped where that is wrong or costly.

use std::sync::Arc;

use datafusion_common::Result;
use datafusion_common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion_expr::utils::{conjunction, split_conjunction_owned};
use datafusion_expr::{BinaryExpr, Expr, Filter, LogicalPlan, Projection, binary_expr};
use datafusion_optimizer::eliminate_outer_join::EliminateOuterJoin;
use datafusion_optimizer::push_down_filter::PushDownFilter;
use datafusion_optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

use super::barrier::Rewritten;
use super::fences::rewrite_expressions;

/// A test stays above a projection that would make it larger than this.
const MAX_COPIED_SIZE: usize = 64;

#[derive(Debug, Default)]
pub struct PushFilters(PushDownFilter);

impl OptimizerRule for PushFilters {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        self.0.apply_order()
    }

    fn rewrite(&self, plan: LogicalPlan, config: &dyn OptimizerConfig) -> Rewritten {
        let LogicalPlan::Filter(filter) = plan else {
            return put_literals_right(plan)?.transform_data(|plan| self.0.rewrite(plan, config));
        };
        // DataFusion would merge filters itself, and then take the next step unseen.
        let mut tests = split_conjunction_owned(filter.predicate);
        let mut input = filter.input;
        while let LogicalPlan::Filter(inner) = &*input {
            tests.splice(0..0, split_conjunction_owned(inner.predicate.clone()));
            input = Arc::clone(&inner.input);
        }
        let (moving, staying): (Vec<_>, Vec<_>) = tests.into_iter().partition(|test| may_pass(test, &input));
        let beneath = match conjunction(moving) {
            Some(test) => {
                let is_above_join = matches!(*input, LogicalPlan::Join(_));
                let mut filter = put_literals_right(LogicalPlan::Filter(Filter::try_new(test, input)?))?.data;
                // Anywhere else, this rule would copy the test through all projections beneath, however it grew.
                if is_above_join {
                    filter = EliminateOuterJoin::new().rewrite(filter, config)?.data;
                }
                self.0.rewrite(filter, config)?.data
            }
            None => Arc::unwrap_or_clone(input),
        };
        Ok(Transformed::yes(match conjunction(staying) {
            Some(test) => LogicalPlan::Filter(Filter::try_new(test, Arc::new(beneath))?),
            None => beneath,
        }))
    }
}

fn may_pass(test: &Expr, node: &LogicalPlan) -> bool {
    match node {
        // An aggregate without keys gives a row even if a filter on a constant has left it none.
        LogicalPlan::Aggregate(aggregate) => !aggregate.group_expr.is_empty(),
        LogicalPlan::Projection(projection) => !grows_much(test, projection),
        _ => true,
    }
}

/// Beneath a projection, a test has a copy of a column's expression for each use of the column. Fifteen steps of
/// `id = when(id = 1, id + 1).otherwise(id)` would make fourteen million.
fn grows_much(test: &Expr, projection: &Projection) -> bool {
    let mut own = 0;
    let mut gained = 0;
    for_each_part(test, |part| {
        own += 1;
        if let Expr::Column(column) = part
            && let Some(index) = projection.schema.maybe_index_of_column(column)
        {
            for_each_part(&projection.expr[index], |part| {
                gained += usize::from(!matches!(part, Expr::Alias(_) | Expr::Column(_) | Expr::Literal(..)));
            });
        }
    });
    gained > 0 && own + gained > MAX_COPIED_SIZE
}

fn for_each_part(expr: &Expr, mut visit: impl FnMut(&Expr)) {
    let _: Result<_> = expr.apply(|part| {
        visit(part);
        Ok(TreeNodeRecursion::Continue)
    });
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
