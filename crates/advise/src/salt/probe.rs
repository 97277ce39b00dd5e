//! Questions about a query's parts, answered by planning or running them on our own engine.

use datafusion::arrow::array::{Array, AsArray};
use datafusion::arrow::datatypes::{DataType, Float64Type};
use datafusion::sql::sqlparser::ast::{Query, TableFactor};
use futures::TryStreamExt;
use itertools::Itertools;
use unskew_dialect::{type_name, written};

use super::{Salter, tree};
use crate::Result;
use crate::census::{Census, Side};

/// Some of a query's FROM clause.
#[derive(Clone)]
pub struct Rows {
    pub from: String,
    pub relations: Vec<TableFactor>,
    /// Conditions that Spark applies before it shuffles. They sharpen what is measured, and never reach the rewrite.
    pub filters: Vec<String>,
}

impl Rows {
    pub fn filtered(&self, more: Option<&str>) -> String {
        let filters =
            self.filters.iter().map(String::as_str).chain(more).map(|filter| format!("({filter})")).join(" AND ");
        if filters.is_empty() { self.from.clone() } else { format!("{} WHERE {filters}", self.from) }
    }
}

impl Salter<'_> {
    pub(super) fn with(&self) -> String {
        if self.ctes.is_empty() { String::new() } else { format!("WITH {}", self.ctes.join(", ")) }
    }

    pub(super) async fn columns(&mut self, sql: &str) -> Result<Vec<(String, DataType)>> {
        let schema = self.session.sql(&format!("{} {sql}", self.with())).await?.schema();
        Ok(schema.fields().iter().map(|field| (field.name().clone(), field.data_type().clone())).collect())
    }

    pub(super) async fn signature(&mut self, query: &Query) -> Result<Vec<(String, String)>> {
        let columns = self.columns(&query.to_string()).await?;
        Ok(columns.into_iter().map(|(name, data_type)| (name.to_lowercase(), type_name(&data_type))).collect())
    }

    /// `None` if the expression reads columns that the rows do not have.
    pub(super) async fn type_over(&mut self, expr: impl std::fmt::Display, from: &str) -> Option<DataType> {
        Some(self.columns(&format!("SELECT {expr} FROM {from}")).await.ok()?.pop()?.1)
    }

    /// The columns that can be seen: as SQL, by their own name, and with their type.
    pub(super) async fn visible(&mut self, relations: &[TableFactor], from: &str) -> Vec<(String, String, DataType)> {
        let mut all = Vec::new();
        for owner in relations.iter().filter_map(tree::name_of) {
            // The right side of a semi join has none.
            let columns = self.columns(&format!("SELECT {owner}.* FROM {from}")).await.unwrap_or_default();
            all.extend(
                columns
                    .into_iter()
                    .map(|(name, data_type)| (format!("{owner}.{}", written::name(&name)), name, data_type)),
            );
        }
        all
    }

    pub(super) async fn census(&mut self, sides: &[(&Rows, &[String])]) -> Result<Census> {
        let sides =
            sides.iter().map(|(rows, keys)| Side { from: rows.filtered(None), keys: keys.to_vec() }).collect_vec();
        let with = self.with();
        Census::take(self.session, &with, &sides).await
    }

    /// Aggregates over some rows. NULL counts as zero.
    pub(super) async fn figures<const N: usize>(&mut self, aggregates: [&str; N], from: &str) -> Result<[f64; N]> {
        let list = aggregates.iter().map(|aggregate| format!("CAST({aggregate} AS DOUBLE)")).join(", ");
        let query = self.session.sql(&format!("{} SELECT {list} FROM {from}", self.with())).await?;
        let batches: Vec<_> = query.rows().try_collect().await?;
        let row = batches.iter().find(|batch| batch.num_rows() > 0);
        let figure = |column: &dyn Array| column.as_primitive::<Float64Type>().iter().next().flatten();
        Ok(std::array::from_fn(|index| row.and_then(|row| figure(row.column(index))).unwrap_or(0.0)))
    }
}
