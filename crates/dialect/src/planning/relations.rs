//! Whole queries, and tables as queries see them.

use std::sync::Arc;

use arrow::datatypes::DataType::{self, *};
use arrow::datatypes::TimeUnit;
use datafusion::catalog::TableProvider;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Column, Result, TableReference, plan_err};
use datafusion::datasource::{ViewTable, provider_as_source};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, cast};

use super::subqueries;
use crate::syntax::Query;
use crate::types::type_name;

pub async fn plan(state: &SessionState, query: &Query) -> Result<LogicalPlan> {
    let plan = state.statement_to_plan(query.statement()).await?;
    plan.apply_with_subqueries(check_union)?;
    subqueries::rewrite(plan, &zone(state))
}

/// Spark turns the strings into numbers or dates, and DataFusion the reverse.
fn check_union(node: &LogicalPlan) -> Result<TreeNodeRecursion> {
    let LogicalPlan::Union(union) = node else { return Ok(TreeNodeRecursion::Continue) };
    for index in 0..union.schema.fields().len() {
        let types = || union.inputs.iter().map(|input| input.schema().field(index).data_type());
        if let Some(other) = types().find(|other| !other.is_string() && !other.is_null())
            && types().any(DataType::is_string)
        {
            return plan_err!("column {} of a UNION mixes string and {}; cast one side", index + 1, type_name(other));
        }
    }
    Ok(TreeNodeRecursion::Continue)
}

fn zone(state: &SessionState) -> Arc<str> {
    state.config_options().execution.time_zone.as_deref().unwrap_or("UTC").into()
}

/// A table with lower-case column names, and the types that Spark would give its columns.
pub fn table_view(
    state: &SessionState,
    name: &TableReference,
    table: Arc<dyn TableProvider>,
) -> Result<Arc<dyn TableProvider>> {
    let schema = table.schema();
    let (mut names, mut columns) = (std::collections::HashSet::new(), Vec::new());
    for field in schema.fields() {
        let (column, lower) =
            (Expr::Column(Column::new(Some(name.clone()), field.name())), field.name().to_lowercase());
        if !names.insert(lower.clone()) {
            return plan_err!("{name} has two columns named {lower}, apart from letter case");
        }
        let spark_type = spark_type(field.data_type(), &zone(state));
        let column = if spark_type == *field.data_type() { column } else { cast(column, spark_type) };
        columns.push(column.alias(lower));
    }
    let plan = LogicalPlanBuilder::scan(name.clone(), provider_as_source(table), None)?.project(columns)?.build()?;
    Ok(Arc::new(ViewTable::new(plan, None)))
}

fn spark_type(stored: &DataType, zone: &Arc<str>) -> DataType {
    match stored {
        Dictionary(_, values) => spark_type(values, zone),
        Timestamp(_, stored_zone) => Timestamp(TimeUnit::Microsecond, stored_zone.as_ref().map(|_| Arc::clone(zone))),
        UInt8 => Int16,
        UInt16 => Int32,
        UInt32 => Int64,
        UInt64 => Decimal128(20, 0),
        Float16 => Float32,
        Date64 => Date32,
        Decimal32(precision, scale) | Decimal64(precision, scale) => Decimal128(*precision, *scale),
        LargeUtf8 => Utf8View,
        other => other.clone(),
    }
}
