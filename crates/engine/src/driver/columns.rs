//! Which columns an expression reads, and the same expression on others.

use std::sync::Arc;

use arrow::datatypes::Schema;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Result, internal_datafusion_err};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::{CastExpr, Column};
use datafusion::physical_expr::utils::collect_columns;
use itertools::Itertools;

pub type Named = (PhysicalExprRef, String);

pub fn named_column(schema: &Schema, column: usize) -> Named {
    let name = schema.field(column).name();
    (Arc::new(Column::new(name, column)), name.clone())
}

pub fn bare_column(expr: &PhysicalExprRef) -> Option<usize> {
    expr.downcast_ref::<Column>().map(Column::index)
}

/// The column that an expression is, also where an integer is widened.
pub fn column_of(expr: &PhysicalExprRef, input: &Schema) -> Option<usize> {
    let Some(cast) = expr.downcast_ref::<CastExpr>() else { return bare_column(expr) };
    let column = column_of(cast.expr(), input)?;
    (cast.cast_type().is_signed_integer() && input.field(column).data_type().is_signed_integer()).then_some(column)
}

pub fn columns_in<'a>(exprs: impl IntoIterator<Item = &'a PhysicalExprRef>) -> Vec<usize> {
    exprs.into_iter().flat_map(collect_columns).map(|column| column.index()).sorted().dedup().collect()
}

/// Reads other columns: each is replaced by the one that `renumber` gives.
pub fn renumbered(expr: &PhysicalExprRef, renumber: impl Fn(usize) -> Result<Column>) -> Result<PhysicalExprRef> {
    let replace = |part: PhysicalExprRef| match bare_column(&part) {
        Some(column) => Ok(Transformed::yes(Arc::new(renumber(column)?) as PhysicalExprRef)),
        None => Ok(Transformed::no(part)),
    };
    Ok(Arc::clone(expr).transform_up(replace)?.data)
}

pub fn position_of(column: usize, columns: &[usize]) -> Result<usize> {
    columns.iter().position(|own| *own == column).ok_or_else(|| internal_datafusion_err!("a join has lost a column"))
}
