//! Questions about a query's parts, answered by planning or running them on our own engine.

use arrow::array::{Array, AsArray};
use arrow::datatypes::Float64Type;
use futures::TryStreamExt;
use itertools::Itertools;
use sqlparser::ast::{Query, TableFactor};
use unskew_diagnose::text::brief;
use unskew_plan::Type;
use unskew_sql::written;

use super::notes::Note;
use super::salter::Salter;
use super::tree;
use super::unknown::is_unknown;
use crate::census::{Census, Side};
use crate::{Result, probe, refusal};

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
        let keywords = if self.is_recursive { "WITH RECURSIVE" } else { "WITH" };
        if self.ctes.is_empty() { String::new() } else { format!("{keywords} {}", self.ctes.join(", ")) }
    }

    /// The names and types of a query's columns, once it is masked.
    pub(super) async fn columns(&mut self, sql: &str) -> Result<Vec<(String, Type)>> {
        // Nothing is measured here, so what the mask leaves out casts no doubt.
        let doubts = self.doubts.len();
        let masked = self.masked(sql).await;
        self.doubts.truncate(doubts);
        self.planned(&masked?).await
    }

    pub(super) async fn planned(&mut self, sql: &str) -> Result<Vec<(String, Type)>> {
        let fields = self.probe(sql).await?.fields();
        Ok(fields.into_iter().map(|field| (field.name, field.data_type.without_lengths())).collect())
    }

    async fn probe(&mut self, sql: &str) -> Result<unskew_session::Query> {
        let sql = format!("{} {sql}", self.with());
        probe(self.session, &sql).await
    }

    pub(super) async fn signature(&mut self, query: &Query) -> Result<Vec<(String, String)>> {
        let columns = self.columns(&query.to_string()).await?;
        Ok(columns.into_iter().map(|(name, data_type)| (name.to_lowercase(), data_type.to_string())).collect())
    }

    /// `None` if the expression reads columns that the rows do not have.
    pub(super) async fn type_over(&mut self, expr: impl std::fmt::Display, from: &str) -> Option<Type> {
        Some(self.columns(&format!("SELECT {expr} FROM {from}")).await.ok()?.pop()?.1)
    }

    pub(super) async fn is_unknown_over(&mut self, expr: impl std::fmt::Display, from: &str) -> bool {
        self.needs_masks && self.type_over(expr, from).await.is_some_and(|data_type| is_unknown(&data_type))
    }

    /// The columns that can be seen: as SQL, by their own name, and with their type.
    pub(super) async fn visible(&mut self, relations: &[TableFactor], from: &str) -> Vec<(String, String, Type)> {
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
        let mut counted = Vec::new();
        for (rows, keys) in sides {
            counted.push(self.side(rows, keys).await?);
        }
        let with = self.with();
        let census = Census::take(self.session, &with, &counted).await?;
        self.has_measured = true;
        for ((rows, _), tally) in sides.iter().zip(&census.sides) {
            if tally.rows == 0 {
                let message = "there are no such rows here, so their keys were not measured";
                self.doubts.push(Note::unsalted(brief(&rows.filtered(None), 80), message));
            }
        }
        Ok(census)
    }

    async fn side(&mut self, rows: &Rows, keys: &[String]) -> Result<Side> {
        let names = (0..keys.len()).map(|index| format!("__part{index}")).collect_vec();
        let items = keys.iter().zip(&names).map(|(key, name)| format!("{key} AS {name}")).join(", ");
        let sql = self.masked(&format!("SELECT {items} FROM {}", rows.filtered(None))).await?;
        if self.planned(&sql).await?.iter().any(|(_, data_type)| is_unknown(data_type)) {
            return refusal("its key was not measured, since it depends on something that unskew cannot run");
        }
        Ok(Side { from: format!("({sql}) __keys"), keys: names })
    }

    /// Aggregates over some rows. NULL counts as zero.
    pub(super) async fn figures<const N: usize>(&mut self, aggregates: [&str; N], from: &str) -> Result<[f64; N]> {
        let list = aggregates.iter().map(|aggregate| format!("CAST({aggregate} AS DOUBLE)")).join(", ");
        let sql = self.masked(&format!("SELECT {list} FROM {from}")).await?;
        let query = self.probe(&sql).await?;
        if query.fields().iter().any(|field| is_unknown(&field.data_type)) {
            return refusal("its rows were not measured, since they depend on something that unskew cannot run");
        }
        self.has_measured = true;
        let batches: Vec<_> = crate::rows(&query).try_collect().await?;
        let row = batches.iter().find(|batch| batch.num_rows() > 0);
        let figure = |column: &dyn Array| column.as_primitive::<Float64Type>().iter().next().flatten();
        Ok(std::array::from_fn(|index| row.and_then(|row| figure(row.column(index))).unwrap_or(0.0)))
    }
}
