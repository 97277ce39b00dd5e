//! The steps that choose, order and group rows.

use itertools::Itertools;

use super::scope::is_named;
use super::{Column, Frame, Planner, Sight};
use crate::error::{Result, given, invalid, unsupported};
use crate::proto::{self, aggregate::GroupType};

impl Planner<'_> {
    /// The same columns, under a clause such as `WHERE ...`.
    pub(super) async fn under(&mut self, input: Frame, clause: &str) -> Result<Frame> {
        let frame = self.select(input.columns, &format!("FROM {} {clause}", input.view)).await?;
        Ok(Frame { is_one_file: input.is_one_file, ..frame })
    }

    pub(super) async fn filter(&mut self, step: &proto::Filter) -> Result<Frame> {
        let input = self.input(&step.input).await?;
        let condition = self.scope(&input.columns, Sight::Dropped).sql(given(&step.condition)?)?;
        self.under(input, &format!("WHERE {condition}")).await
    }

    /// Rows that are sorted as a whole are also sorted within each partition.
    pub(super) async fn sort(&mut self, step: &proto::Sort) -> Result<Frame> {
        let input = self.input(&step.input).await?;
        let order = self.scope(&input.columns, Sight::Dropped).order(&step.order)?;
        self.under(input, &order).await
    }

    pub(super) async fn slice(&mut self, input: &Option<Box<proto::Relation>>, clause: String) -> Result<Frame> {
        let input = self.input(input).await?;
        self.under(input, &clause).await
    }

    pub(super) async fn sample(&mut self, step: &proto::Sample) -> Result<Frame> {
        if step.with_replacement() || step.deterministic_order || step.lower_bound != 0.0 {
            return unsupported("randomSplit, or sampling with replacement");
        }
        if !(0.0..=1.0).contains(&step.upper_bound) {
            return invalid("a sample's fraction must be from 0 to 1");
        }
        self.slice(&step.input, format!("WHERE rand({}L) < {:?}D", step.seed().unsigned_abs() >> 1, step.upper_bound))
            .await
    }

    /// The engine divides work by what it measures, so only a wish for one file has an effect.
    pub(super) async fn repartition(
        &mut self,
        input: &Option<Box<proto::Relation>>,
        count: Option<i32>,
        keys: &[proto::Expression],
    ) -> Result<Frame> {
        let input = self.input(input).await?;
        for key in keys {
            let scope = self.scope(&input.columns, Sight::Dropped);
            match &key.expr_type {
                Some(proto::expression::ExprType::SortOrder(order)) => scope.sql(given(&order.child)?)?,
                _ => scope.sql(key)?,
            };
        }
        Ok(Frame { is_one_file: count == Some(1), ..input })
    }

    pub(super) async fn aggregate(&mut self, step: &proto::Aggregate) -> Result<Frame> {
        let input = self.input(&step.input).await?;
        let scope = self.scope(&input.columns, Sight::Merged);
        let items = |expressions: &[proto::Expression]| {
            expressions.iter().map(|item| scope.items(item)).flatten_ok().collect::<Result<Vec<_>>>()
        };
        let (keys, results) = (items(&step.grouping_expressions)?, items(&step.aggregate_expressions)?);
        let listed = keys.iter().map(|key| format!("({})", key.sql)).unique().join(", ");
        let grouping = match step.group_type() {
            GroupType::Groupby if keys.is_empty() => String::new(),
            GroupType::Groupby => format!("GROUP BY {listed}"),
            GroupType::Rollup => format!("GROUP BY ROLLUP ({listed})"),
            GroupType::Cube => format!("GROUP BY CUBE ({listed})"),
            _ => return unsupported("pivot or groupingSets"),
        };
        self.select([keys, results].concat(), &format!("FROM {} {grouping}", input.view)).await
    }

    pub(super) async fn deduplicate(&mut self, step: &proto::Deduplicate) -> Result<Frame> {
        if step.within_watermark() {
            return unsupported("streaming");
        }
        let input = self.input(&step.input).await?;
        if let Some(unknown) =
            step.column_names.iter().find(|name| !input.shown().any(|column| is_named(&column.name, name)))
        {
            return invalid(format!("there is no column {unknown} to find duplicates by"));
        }
        let is_key = |column: &Column| {
            step.all_columns_as_keys() || step.column_names.iter().any(|name| is_named(&column.name, name))
        };
        let keys = input.shown().filter(|column| is_key(column)).map(|column| &column.sql).join(", ");
        if keys.is_empty() {
            return self.under(input, "LIMIT 1").await;
        }
        let kept = |column: &Column| {
            if is_key(column) {
                column.clone()
            } else {
                Column { sql: format!("first({})", column.sql), ..column.clone() }
            }
        };
        self.select(input.shown().map(kept).collect(), &format!("FROM {} GROUP BY {keys}", input.view)).await
    }
}
