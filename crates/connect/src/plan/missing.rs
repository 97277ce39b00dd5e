//! `fillna`, `dropna` and `replace`. As in Spark, NaN counts as missing.

use arrow::datatypes::DataType;
use itertools::Itertools;
use unskew_dialect::type_name;

use super::literal::literal;
use super::scope::parts;
use super::{Column, Frame, Planner, Sight};
use crate::error::{Result, given};
use crate::proto::expression::{Literal, literal::LiteralType};
use crate::proto::{self};

fn without_nan(column: &Column) -> String {
    if column.data_type.is_floating() {
        format!("CASE WHEN NOT isnan({0}) THEN {0} END", column.sql)
    } else {
        column.sql.clone()
    }
}

/// One value for many columns goes only into those of its own kind.
fn suits(value: &Literal, data_type: &DataType) -> bool {
    match value.literal_type {
        Some(LiteralType::String(_)) => data_type.is_string(),
        Some(LiteralType::Boolean(_)) => *data_type == DataType::Boolean,
        _ => data_type.is_numeric(),
    }
}

fn typed(value: &Literal, column: &Column) -> Result<String> {
    Ok(format!("CAST({} AS {})", literal(value)?, type_name(&column.data_type)))
}

impl Planner<'_> {
    /// No names mean all columns.
    fn chosen(&self, input: &Frame, names: &[String]) -> Result<Vec<Column>> {
        let scope = self.scope(&input.columns, Sight::Shown);
        if names.is_empty() {
            scope.star(&[], None)
        } else {
            names.iter().map(|name| scope.attribute(&parts(name), None)).collect()
        }
    }

    pub(super) async fn fill_missing(&mut self, step: &proto::NaFill) -> Result<Frame> {
        let input = self.input(&step.input).await?;
        let mut columns = input.shown().cloned().collect_vec();
        for (chosen, value) in self.chosen(&input, &step.cols)?.iter().zip(step.values.iter().cycle()) {
            for column in columns
                .iter_mut()
                .filter(|column| column.id == chosen.id && (step.values.len() > 1 || suits(value, &column.data_type)))
            {
                *column = Column::computed(
                    column.name.clone(),
                    format!("coalesce({}, {})", without_nan(column), typed(value, column)?),
                );
            }
        }
        self.reshape(input, columns).await
    }

    pub(super) async fn drop_missing(&mut self, step: &proto::NaDrop) -> Result<Frame> {
        let input = self.input(&step.input).await?;
        let present = self
            .chosen(&input, &step.cols)?
            .iter()
            .map(|column| format!("(({}) IS NOT NULL)", without_nan(column)))
            .collect_vec();
        let condition = match step.min_non_nulls {
            None => present.join(" AND "),
            Some(least) => {
                format!("{} >= {least}", present.iter().map(|test| format!("CAST({test} AS INT)")).join(" + "))
            }
        };
        self.under(input, &format!("WHERE {condition}")).await
    }

    pub(super) async fn replace(&mut self, step: &proto::NaReplace) -> Result<Frame> {
        let input = self.input(&step.input).await?;
        let (chosen, mut columns) = (self.chosen(&input, &step.cols)?, input.shown().cloned().collect_vec());
        for column in columns.iter_mut().filter(|column| chosen.iter().any(|chosen| chosen.id == column.id)) {
            let mut branches = String::new();
            for pair in &step.replacements {
                let (old, new) = (given(&pair.old_value)?, given(&pair.new_value)?);
                if suits(old, &column.data_type) {
                    branches += &format!("WHEN {} = {} THEN {} ", column.sql, literal(old)?, typed(new, column)?);
                }
            }
            if !branches.is_empty() {
                *column = Column::computed(column.name.clone(), format!("CASE {branches} ELSE {} END", column.sql));
            }
        }
        self.reshape(input, columns).await
    }
}
