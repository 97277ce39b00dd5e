//! A node that keeps DataFusion from merging the projections above it with those beneath.
//!
//! It merges a chain one link at a time, and types the whole merged expression at each. That is quadratic.

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use datafusion_common::tree_node::Transformed;
use datafusion_common::{DFSchemaRef, Result, internal_datafusion_err};
use datafusion_expr::{Expr, Extension, LogicalPlan, UserDefinedLogicalNodeCore};

pub type Rewritten<T = LogicalPlan> = Result<Transformed<T>>;

const MAX_MERGED_PROJECTIONS: usize = 24;

#[derive(Debug, PartialEq, Eq, PartialOrd, Hash)]
struct Barrier(LogicalPlan);

/// The input for one more projection.
pub fn bounding_merges(input: LogicalPlan) -> LogicalPlan {
    let chain = std::iter::successors(Some(&input), |plan| match plan {
        LogicalPlan::Projection(projection) => Some(&projection.input),
        _ => None,
    });
    if chain.take(MAX_MERGED_PROJECTIONS).count() < MAX_MERGED_PROJECTIONS {
        return input;
    }
    LogicalPlan::Extension(Extension { node: Arc::new(Barrier(input)) })
}

pub fn remove_barrier(plan: LogicalPlan) -> Rewritten {
    if let LogicalPlan::Extension(Extension { node }) = &plan
        && let Some(Barrier(input)) = node.as_any().downcast_ref()
    {
        return Ok(Transformed::yes(input.clone()));
    }
    Ok(Transformed::no(plan))
}

impl UserDefinedLogicalNodeCore for Barrier {
    fn name(&self) -> &str {
        "Barrier"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        vec![&self.0]
    }

    fn schema(&self) -> &DFSchemaRef {
        self.0.schema()
    }

    fn expressions(&self) -> Vec<Expr> {
        Vec::new()
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("Barrier")
    }

    fn with_exprs_and_inputs(&self, _: Vec<Expr>, mut inputs: Vec<LogicalPlan>) -> Result<Self> {
        inputs.pop().map(Self).ok_or_else(|| internal_datafusion_err!("a barrier has no input"))
    }

    // Filters, limits and the pruning of columns pass it.

    fn prevent_predicate_push_down_columns(&self) -> HashSet<String> {
        HashSet::new()
    }

    fn supports_limit_pushdown(&self) -> bool {
        true
    }

    fn necessary_children_exprs(&self, columns: &[usize]) -> Option<Vec<Vec<usize>>> {
        Some(vec![columns.to_vec()])
    }
}
