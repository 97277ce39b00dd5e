//! The rules of DataFusion's optimizer that a bound plan needs, kept from the rewrites that change a result.
//!
//! On upgrading DataFusion, check which fences are still needed: `tests/connect/queries.txt` has a query for each.

mod barrier;
mod extremes;
mod fences;
mod filters;
mod guards;

use std::sync::Arc;

use datafusion_expr::LogicalPlan;
use datafusion_optimizer::common_subexpr_eliminate::CommonSubexprEliminate;
use datafusion_optimizer::eliminate_cross_join::EliminateCrossJoin;
use datafusion_optimizer::eliminate_filter::EliminateFilter;
use datafusion_optimizer::eliminate_limit::EliminateLimit;
use datafusion_optimizer::extract_equijoin_predicate::ExtractEquijoinPredicate;
use datafusion_optimizer::optimize_projections::OptimizeProjections;
use datafusion_optimizer::optimize_unions::OptimizeUnions;
use datafusion_optimizer::propagate_empty_relation::PropagateEmptyRelation;
use datafusion_optimizer::push_down_limit::PushDownLimit;
use datafusion_optimizer::simplify_expressions::SimplifyExpressions;
use datafusion_optimizer::single_distinct_to_groupby::SingleDistinctToGroupBy;
use datafusion_optimizer::{Optimizer, OptimizerConfig, OptimizerRule};
use unskew_plan::Result;

pub use self::barrier::bounding_merges;
use self::fences::{DEFER_NULL_SAFE_KEYS, FORGET_DEPENDENCIES, REMOVE_BARRIERS, UNVEIL_OPERANDS, VEIL_OPERANDS};
use self::filters::PushFilters;

type Rule = Arc<dyn OptimizerRule + Send + Sync>;

pub fn optimize(plan: LogicalPlan, config: &dyn OptimizerConfig) -> Result<LogicalPlan> {
    let plan = Optimizer::with_rules(rules()).optimize(plan, config, |_, _| {})?;
    // The joins are settled, so each can take its `<=>` as a key.
    let finish = Optimizer::with_rules(vec![Arc::new(REMOVE_BARRIERS), Arc::new(ExtractEquijoinPredicate::new())]);
    guards::guard(extremes::compare_with_extremes(finish.optimize(plan, config, |_, _| {})?)?)
}

fn rules() -> Vec<Rule> {
    vec![
        Arc::new(OptimizeUnions::new()),
        // Constants are folded first, so that the other rules see literals.
        Arc::new(VEIL_OPERANDS),
        Arc::new(SimplifyExpressions::new()),
        Arc::new(UNVEIL_OPERANDS),
        Arc::new(ExtractEquijoinPredicate::new()),
        Arc::new(DEFER_NULL_SAFE_KEYS),
        Arc::new(EliminateFilter::new()),
        // It needs a filter still above its joins.
        Arc::new(EliminateCrossJoin::new()),
        Arc::new(EliminateLimit::new()),
        Arc::new(PropagateEmptyRelation::new()),
        // A limit cannot pass a filter that has been pushed beneath it.
        Arc::new(PushDownLimit::new()),
        Arc::new(PushFilters::default()),
        Arc::new(SingleDistinctToGroupBy::new()),
        Arc::new(CommonSubexprEliminate::new()),
        // Last, to merge the projections that the others leave.
        Arc::new(FORGET_DEPENDENCIES),
        Arc::new(OptimizeProjections::new()),
    ]
}
