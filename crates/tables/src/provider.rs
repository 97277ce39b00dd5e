//! Our tables as DataFusion's planner sees them.

use std::any::Any;
use std::fmt::Debug;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::ExecutionPlan;

#[async_trait]
pub trait Scannable: Any + Debug + Send + Sync {
    /// The columns are found by name. Rows that fail a filter may be left out.
    async fn scan_columns(
        &self,
        state: &dyn Session,
        schema: SchemaRef,
        filters: &[Expr],
    ) -> Result<Arc<dyn ExecutionPlan>>;
}

/// Some of the columns that a table can give.
#[derive(Debug)]
pub struct Provider {
    pub table: Arc<dyn Scannable>,
    pub schema: SchemaRef,
}

#[async_trait]
impl TableProvider for Provider {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> Result<Vec<TableProviderFilterPushDown>> {
        Ok(vec![TableProviderFilterPushDown::Inexact; filters.len()])
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        _limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let schema = match projection {
            Some(columns) => Arc::new(self.schema.project(columns)?),
            None => self.schema(),
        };
        self.table.scan_columns(state, schema, filters).await
    }
}

/// Those filters together that need only the given columns.
pub fn filter_on(state: &dyn Session, filters: &[Expr], columns: &SchemaRef) -> Result<Option<PhysicalExprRef>> {
    let schema = DFSchema::try_from(Arc::clone(columns))?;
    let is_usable = |filter: &&Expr| {
        !filter.is_volatile()
            && filter.column_refs().iter().all(|column| schema.has_column_with_unqualified_name(&column.name))
    };
    let filter = conjunction(filters.iter().filter(is_usable).cloned().map(unnormalize_col));
    filter.map(|filter| state.create_physical_expr(filter, &schema)).transpose()
}
