//! Runs each uncorrelated scalar subquery first, and puts its value in the plan. No task then has to wait for
//! another, and the value can prune files.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Result, ScalarValue, exec_err};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, Subquery, lit};
use futures::TryStreamExt;

use crate::driver::Driver;

pub async fn resolve(mut plan: LogicalPlan, state: &SessionState, driver: &Driver) -> Result<LogicalPlan> {
    while let Some(subquery) = innermost(&plan)? {
        let two_rows = LogicalPlanBuilder::from(Arc::clone(&subquery.subquery)).limit(0, Some(2))?.build()?;
        let physical = unskew_dialect::physical_plan(state, &two_rows).await?;
        let mut rows: Vec<RecordBatch> = driver.stream(driver.distribute(&physical).await?).try_collect().await?;
        rows.retain(|batch| batch.num_rows() > 0);
        let value = match &rows[..] {
            _ if physical.schema().fields().len() != 1 => {
                return exec_err!("a subquery used as a value must have one column");
            }
            [] => ScalarValue::try_from(physical.schema().field(0).data_type())?,
            [only] if only.num_rows() == 1 => ScalarValue::try_from_array(only.column(0), 0)?,
            _ => return exec_err!("a subquery used as a value returned more than one row"),
        };
        plan = substitute(plan, &subquery, &value)?;
    }
    Ok(plan)
}

fn innermost(plan: &LogicalPlan) -> Result<Option<Subquery>> {
    let mut found = None;
    plan.apply_with_subqueries(|node| {
        node.apply_expressions(|expr| {
            expr.apply(|expr| {
                if let Expr::ScalarSubquery(subquery) = expr
                    && subquery.outer_ref_columns.is_empty()
                {
                    found = Some(subquery.clone());
                }
                Ok(TreeNodeRecursion::Continue)
            })
        })
    })?;
    Ok(found)
}

fn substitute(plan: LogicalPlan, subquery: &Subquery, value: &ScalarValue) -> Result<LogicalPlan> {
    let substituted = plan.transform_down_with_subqueries(|node| {
        unskew_dialect::rewrite_expressions(node, |expr| match &expr {
            Expr::ScalarSubquery(found) if found.subquery == subquery.subquery => {
                Ok(Transformed::yes(lit(value.clone())))
            }
            _ => Ok(Transformed::no(expr)),
        })
    });
    Ok(substituted?.data)
}
