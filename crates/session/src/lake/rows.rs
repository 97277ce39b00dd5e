//! From a query's rows to those that a table's writers take.

use std::sync::Arc;

use itertools::Itertools;
use unskew_binder::Bound;
use unskew_functions::{Builder, Expr};
use unskew_plan::relation::{DataFrameStep, Step};
use unskew_plan::{self as plan, Field, PartitionField, Result, Semantics, Transform, Type, fail};
use unskew_tables::Format;
use unskew_tables::lake::{Definition, LakeTable};

use crate::catalog::conditions::EXTRA_COLUMNS;
use crate::commands::{check_distinct, position_of, unresolved};
use crate::session::Session;

const MICROSECONDS_AN_HOUR: i64 = 3_600_000_000;

impl Session {
    /// The table's columns, found among the rows' by name.
    pub(super) async fn in_columns_of(&self, definition: &Definition, rows: Bound) -> Result<Bound> {
        let given = rows.fields();
        check_distinct(given.iter().map(|field| &field.name))?;
        let wider = definition.including(&given).map_err(unskew_engine::error_of)?;
        let is_new = |(position, column): &(usize, &Field)| definition.columns.get(*position) != Some(column);
        if let Some((_, column)) = wider.columns.iter().enumerate().find(is_new) {
            let remedy = "set the option mergeSchema to add it, or overwriteSchema with an overwrite";
            return fail!(EXTRA_COLUMNS, "the table's schema lacks `{}`, or a member of it; {remedy}", column.name);
        }
        let semantics = Semantics { is_case_sensitive: false, ..self.semantics()? };
        let values = rows.columns();
        let mut columns = Vec::new();
        for column in &definition.columns {
            let value = match position_of(&given, &column.name, &semantics) {
                Some(position) => self.builder()?.assign_filling(values[position].clone(), &column.as_nullable())?,
                None => self.default_of(&column.as_nullable()).await?,
            };
            columns.push((column.name.clone(), value));
        }
        Ok(rows.project(columns))
    }

    /// Computes the generated columns where they are NULL, and has a row that breaks a rule fail the write.
    pub(super) async fn checked(&self, definition: &Definition, mut rows: Bound) -> Result<Bound> {
        let semantics = self.semantics()?;
        let mut generated = Vec::new();
        for (column, text) in
            definition.columns.iter().filter_map(|column| Some((column, Definition::generation(column)?)))
        {
            let value = unskew_sql::parse_expression(&text, &semantics)?.cast(column.data_type.as_nullable());
            generated.push(plan::Expr::call("coalesce", [plan::Expr::column(&column.name), value]).alias(&column.name));
        }
        if !generated.is_empty() {
            rows = self
                .bind_owned(rows.into_relation().then(Step::DataFrame(DataFrameStep::WithColumns(generated))))
                .await?;
        }
        for rule in definition.rules() {
            let complaint = format!("a row breaks the constraint {} ({})", rule.name, rule.condition);
            rows = self.demanding(rows, unskew_sql::parse_expression(&rule.condition, &semantics)?, complaint).await?;
        }
        Ok(rows)
    }

    pub(super) async fn demanding(&self, rows: Bound, condition: plan::Expr, complaint: String) -> Result<Bound> {
        let test =
            plan::Expr::call("isnull", [plan::Expr::call("assert_true", [condition, plan::Expr::literal(complaint)])]);
        self.bind_owned(rows.into_relation().then(Step::Filter(test))).await
    }

    /// Adds the values by which the rows are partitioned, where those are not columns.
    pub(super) fn with_partitions(&self, table: &LakeTable, rows: &Bound) -> Result<Bound> {
        let builder = Builder { semantics: Arc::new(Semantics::default()), ..self.builder()? };
        let fields = rows.fields();
        let mut columns = fields.iter().map(|field| field.name.clone()).zip(rows.columns()).collect_vec();
        for PartitionField { column, transform } in &table.definition().partition_by {
            let position =
                fields.iter().position(|field| field.name == *column).ok_or_else(|| unresolved(&fields, column))?;
            let value = columns[position].1.clone();
            if table.version.address.format() == Format::Delta && value.data_type().is_string() {
                // Its log cannot tell the two apart.
                columns[position].1 = builder.call("nullif", [value, "".into()])?;
            } else if let Some((suffix, value)) = transformed(&builder, *transform, value)? {
                columns.push((format!("{column}_{suffix}"), value));
            }
        }
        Ok(rows.project(columns))
    }
}

/// `builder` is in UTC.
fn transformed(builder: &Builder, transform: Transform, value: Expr) -> Result<Option<(&'static str, Expr)>> {
    let years = |value: &Expr| builder.call("-", [builder.call("year", [value.clone()])?, 1970.into()]);
    let rounded_down =
        |value: Expr, step: Expr| builder.call("-", [value.clone(), builder.call("pmod", [value, step])?]);
    let data_type = value.data_type().clone();
    Ok(Some(match transform {
        Transform::Identity => return Ok(None),
        Transform::Void => ("null", Expr::null(&data_type)?),
        Transform::Year => ("year", years(&value)?),
        Transform::Month => {
            let months = builder
                .call("+", [builder.call("*", [years(&value)?, 12.into()])?, builder.call("month", [value])?])?;
            ("month", builder.call("-", [months, 1.into()])?)
        }
        Transform::Day => ("day", builder.cast(value, &Type::Date)?),
        Transform::Hour => {
            let micros = builder.call("unix_micros", [builder.cast(value, &Type::Timestamp)?])?;
            let hours = builder
                .call("div", [rounded_down(micros, MICROSECONDS_AN_HOUR.into())?, MICROSECONDS_AN_HOUR.into()])?;
            ("hour", builder.cast(hours, &Type::Int)?)
        }
        Transform::Bucket(count) => ("bucket", builder.call("iceberg_bucket", [count.cast_signed().into(), value])?),
        Transform::Truncate(width) => {
            let truncated = match data_type {
                Type::Decimal(decimal) => {
                    rounded_down(value, Expr::literal(&plan::Literal::Decimal(width.into(), decimal))?)?
                }
                _ if data_type.is_integral() => rounded_down(value, width.cast_signed().into())?,
                _ => builder.call("substring", [value, 1.into(), width.cast_signed().into()])?,
            };
            ("trunc", builder.cast(truncated, &data_type)?)
        }
    }))
}
