//! How many rows pass a gate at a time.
//!
//! Nothing can stop an operator within a batch, so a task overruns its slice by one. Where some rows may cost a thousand
//! times the others, batches are therefore a small part of the task. They depend on the plan alone, and never on time, so
//! a task that runs again has the same ones.

use std::sync::Arc;

use arrow::datatypes::{DataType, Schema};
use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::physical_expr::{PhysicalExprRef, ScalarFunctionExpr};
use datafusion::physical_plan::filter::FilterExec;

use crate::Plan;
use crate::operators::{BATCH_ROWS, GenerateExec, PythonExec, as_join};

/// Each step costs some microseconds in every operator, so a task has only about this many.
const STEPS_IN_TASK: u64 = 128;
const LEAST_FULL_STEP: u64 = 16;
/// A join may emit far more rows than the task reads, and would be slowed by smaller batches.
const LEAST_JOIN_BATCH: usize = 1024;

#[derive(Clone, Copy, Debug)]
pub struct Steps {
    /// The first step has this many rows, and each has twice those of the one before, up to `most`.
    pub first: usize,
    pub most: usize,
    /// The size of a join's batches, where the usual one is too large.
    pub join_batch: Option<usize>,
}

impl Steps {
    /// Also gives the plan with filters that do not gather the steps into large batches again.
    pub fn for_task(plan: Plan, rows: u64) -> Result<(Plan, Self)> {
        let most = (rows / STEPS_IN_TASK).clamp(LEAST_FULL_STEP, BATCH_ROWS as u64) as usize;
        let mut feeds_uneven = false;
        let mut join_batch = None;
        let shortened = plan.transform_down(|node| {
            let needs_small_batches = feeds_uneven;
            feeds_uneven = feeds_uneven || is_uneven(&node)?;
            if needs_small_batches && as_join(&node).is_some() {
                join_batch = Some(most.max(LEAST_JOIN_BATCH));
            }
            Ok(match node.downcast_ref::<FilterExec>().filter(|_| needs_small_batches) {
                Some(filter) => Transformed::yes(Arc::new(filter.with_batch_size(most)?) as Plan),
                None => Transformed::no(node),
            })
        })?;
        let steps = match feeds_uneven {
            true => Self { first: 1, most, join_batch },
            false => Self { first: usize::MAX, most: usize::MAX, join_batch },
        };
        Ok((shortened.data, steps))
    }
}

/// Whether one row may cost the plan far more than another.
pub fn has_uneven_rows(plan: &Plan) -> Result<bool> {
    plan.exists(is_uneven)
}

fn is_uneven(node: &Plan) -> Result<bool> {
    if node.is::<GenerateExec>() || PythonExec::is_divisible(node) {
        return Ok(true);
    }
    if let Some((_, filter)) = as_join(node) {
        return filter.map_or(Ok(false), |filter| has_uneven_call(filter.expression(), filter.schema()));
    }
    let Some(input) = node.children().first().map(|input| input.schema()) else { return Ok(false) };
    let searched = node.apply_expressions(&mut |expr| {
        Ok(if has_uneven_call(expr, &input)? { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
    })?;
    Ok(searched == TreeNodeRecursion::Stop)
}

/// A function that takes and gives only values of a fixed width costs about the same for every row.
fn has_uneven_call(expr: &PhysicalExprRef, input: &Schema) -> Result<bool> {
    let is_fixed = |value: &PhysicalExprRef| {
        value.data_type(input).is_ok_and(|data_type| data_type.is_primitive() || data_type == DataType::Boolean)
    };
    expr.exists(|expr| {
        let call = expr.downcast_ref::<ScalarFunctionExpr>();
        Ok(call.is_some_and(|call| !is_fixed(expr) || !call.args().iter().all(is_fixed)))
    })
}
