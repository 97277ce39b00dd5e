//! Finds the inequalities in a join's filter that an index can serve.
//!
//! In `c.ts >= p.starts AND c.ts <= p.ends AND c.cost > 0` with `c` indexed, the first two bound `c.ts`, and the
//! third is left to check on each pair.

use std::sync::Arc;

use datafusion::common::JoinSide;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::{BinaryExpr, Column};
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_plan::joins::utils::JoinFilter;
use itertools::Itertools;

use crate::operators::Bound;

pub fn bound(test: &PhysicalExprRef, filter: &JoinFilter) -> Option<Bound> {
    let test = test.downcast_ref::<BinaryExpr>()?;
    let (is_greater, is_strict) = match test.op() {
        Operator::Gt => (true, true),
        Operator::GtEq => (true, false),
        Operator::Lt => (false, true),
        Operator::LtEq => (false, false),
        _ => return None,
    };
    let data_type = test.left().data_type(filter.schema()).ok().filter(|data_type| !data_type.is_nested())?;
    test.right().data_type(filter.schema()).ok().filter(|other| *other == data_type)?;
    match (of_one_side(test.left(), filter)?, of_one_side(test.right(), filter)?) {
        ((JoinSide::Left, indexed), (JoinSide::Right, probing)) => {
            Some(Bound { indexed, probing, is_lower: is_greater, is_strict })
        }
        ((JoinSide::Right, probing), (JoinSide::Left, indexed)) => {
            Some(Bound { indexed, probing, is_lower: !is_greater, is_strict })
        }
        _ => None,
    }
}

/// An expression in terms of its own input's columns, if it uses only one input.
fn of_one_side(expr: &PhysicalExprRef, filter: &JoinFilter) -> Option<(JoinSide, PhysicalExprRef)> {
    let origin = |column: &Column| &filter.column_indices()[column.index()];
    let side = collect_columns(expr).iter().map(|column| origin(column).side).all_equal_value().ok()?;
    let rebound = Arc::clone(expr).transform(|expr| {
        let column = expr.downcast_ref::<Column>().map(|column| Column::new(column.name(), origin(column).index));
        Ok(column.map_or(Transformed::no(expr), |column| Transformed::yes(Arc::new(column))))
    });
    Some((side, rebound.ok()?.data))
}
