//! Python's aggregates run in a node of their own, so they cannot stand beside built-in ones.

use itertools::Itertools;
use unskew_functions::{Aggregator, Expr, Op};
use unskew_plan::{Result, fail};

use crate::conditions::*;
use crate::tree::Definition;

pub fn is_python_aggregate(value: &Expr) -> bool {
    matches!(value.op(), Op::Aggregate(call) if matches!(call.function, Aggregator::Python(_)))
}

/// A Python function must be given whole groups, and the others are computed in parts.
pub fn check_python_aggregates<'a>(aggregates: impl IntoIterator<Item = &'a Definition>) -> Result<()> {
    if aggregates.into_iter().map(|aggregate| is_python_aggregate(&aggregate.value)).all_equal() {
        return Ok(());
    }
    fail!(INVALID_PANDAS_UDF_PLACEMENT, "a Python aggregate cannot stand beside built-in ones; join two aggregations")
}
