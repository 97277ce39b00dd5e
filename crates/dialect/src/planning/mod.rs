//! Builds typed expressions for the constructs that `syntax` routes here.

mod aggregates;
mod correlation;
mod functions;
mod guards;
mod lateral;
mod library;
mod operators;
mod optimizer;
mod relations;
mod subqueries;

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, TimeUnit};
use datafusion::common::{DFSchema, Result, ScalarValue, plan_err};
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult, RawBinaryExpr, RawFieldAccessExpr, TypePlanner};
use datafusion::logical_expr::{Expr, ExprSchemable, GetFieldAccess, lit};
use datafusion::sql::sqlparser::ast::{self, BinaryOperator, ExactNumberInfo, TimezoneInfo};

pub use self::aggregates::aggregate_name;
pub use self::lateral::LateralViews;
pub use self::library::{aggregate_functions, higher_order_name, scalar_functions};
use self::library::{function, kernel};
pub use self::optimizer::{rewrite_expressions, rules as optimizer_rules};
pub use self::relations::{physical_plan, plan, table_view};
use crate::kernels;
use crate::types::{CLOCK_TIME, common, type_name};

#[derive(Debug)]
pub struct Planner {
    pub zone: Arc<str>,
}

/// What an expression is planned against.
struct Scope<'a> {
    schema: &'a DFSchema,
    zone: &'a Arc<str>,
}

impl Scope<'_> {
    fn type_of(&self, expr: &Expr) -> Result<DataType> {
        expr.get_type(self.schema)
    }

    fn timestamp(&self) -> DataType {
        DataType::Timestamp(TimeUnit::Microsecond, Some(Arc::clone(self.zone)))
    }

    fn cast(&self, expr: Expr, to: &DataType) -> Result<Expr> {
        self.convert(expr, to, false)
    }

    fn convert(&self, expr: Expr, to: &DataType, lenient: bool) -> Result<Expr> {
        let from = self.type_of(&expr)?;
        if from == *to {
            return Ok(expr);
        }
        if !kernels::can_cast(&from, to) {
            return plan_err!("{} cannot be cast to {}", type_name(&from), type_name(to));
        }
        // Some functions insist on literals. A cast that fails is left for run time, where CASE may pass over it.
        if let Expr::Literal(value, _) = &expr
            && let Ok(converted) = kernels::cast(&value.to_array()?, to, lenient)
        {
            return Ok(lit(ScalarValue::try_from_array(&converted, 0)?));
        }
        kernel(if lenient { "ansi_try_cast" } else { "ansi_cast" }, vec![expr], to)
    }

    /// Casts values to their common type. Nested types are left to DataFusion.
    fn unify(&self, exprs: Vec<Expr>) -> Result<Vec<Expr>> {
        let mut types = exprs.iter().map(|expr| self.type_of(expr)).collect::<Result<Vec<_>>>()?;
        if types.iter().all(|data_type| data_type.is_string() || data_type.is_null())
            || types.iter().any(|data_type| data_type.is_nested() || is_interval(data_type))
        {
            return Ok(exprs);
        }
        types.sort_by_key(DataType::is_string);
        let target = types.iter().try_fold(DataType::Null, |a, b| match common(&a, b) {
            Some(common) => Ok(common),
            None => plan_err!("{} and {} have no common type; cast one of them", type_name(&a), type_name(b)),
        })?;
        exprs.into_iter().map(|expr| self.cast(expr, &target)).collect()
    }

    fn routed(&self, name: &str, operand: Expr) -> Result<Expr> {
        match (name, operand) {
            ("#number", Expr::Literal(digits, _)) => operators::number(&digits.to_string()).map(lit),
            ("#unify", planned) => self.unify_branches(planned),
            // A subquery without rows gives NULL, even for a column that never holds one.
            ("#subquery", value) if !value.nullable(self.schema)? => {
                let data_type = self.type_of(&value)?;
                kernel("ansi_try_cast", vec![value], &data_type)
            }
            ("#subquery", value) => Ok(value),
            (_, planned) if let Some(name) = name.strip_prefix("#aggregate ") => self.aggregate(name, planned),
            (_, Expr::ScalarFunction(carrier)) => self.call(name, carrier.args),
            _ => plan_err!("the operator {name} is not supported"),
        }
    }
}

fn is_interval(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Interval(_) | DataType::Duration(_))
}

impl ExprPlanner for Planner {
    fn plan_binary_op(&self, expr: RawBinaryExpr, schema: &DFSchema) -> Result<PlannerResult<RawBinaryExpr>> {
        let scope = Scope { schema, zone: &self.zone };
        Ok(match &expr.op {
            BinaryOperator::Custom(name) => PlannerResult::Planned(scope.routed(name, expr.left)?),
            BinaryOperator::And | BinaryOperator::Or => PlannerResult::Original(expr),
            operator => PlannerResult::Planned(scope.binary(expr.left, &operator.to_string(), expr.right)?),
        })
    }

    fn plan_field_access(
        &self,
        access: RawFieldAccessExpr,
        schema: &DFSchema,
    ) -> Result<PlannerResult<RawFieldAccessExpr>> {
        let scope = Scope { schema, zone: &self.zone };
        let planned = match (scope.type_of(&access.expr)?, access.field_access.clone()) {
            (DataType::Struct(fields), GetFieldAccess::NamedStructField { name }) => {
                function("get_field", vec![access.expr, lit(stored_name(&fields, &name.to_string()).0)])
            }
            (DataType::Map(..), GetFieldAccess::ListIndex { key }) => scope.call("element_at", vec![access.expr, *key]),
            (_, GetFieldAccess::ListIndex { key }) => {
                // Brackets count from zero, and never from the end.
                let position = function("greatest", vec![scope.binary(*key.clone(), "+", lit(1i64))?, lit(0i64)])?;
                let position = datafusion::prelude::when(key.is_not_null(), position).end()?;
                scope.call("element_at", vec![access.expr, position])
            }
            (_, GetFieldAccess::ListRange { .. }) => plan_err!("arrays are sliced with slice(), not with brackets"),
            _ => return Ok(PlannerResult::Original(access)),
        };
        planned.map(PlannerResult::Planned)
    }

    fn plan_compound_identifier(
        &self,
        field: &Field,
        qualifier: Option<&datafusion::common::TableReference>,
        nested: &[String],
    ) -> Result<PlannerResult<Vec<Expr>>> {
        let mut expr = Expr::Column(datafusion::common::Column::new(qualifier.cloned(), field.name()));
        let mut data_type = field.data_type().clone();
        for name in nested {
            let mut name = name.clone();
            if let DataType::Struct(fields) = &data_type {
                (name, data_type) = stored_name(fields, &name);
            }
            expr = function("get_field", vec![expr, lit(name)])?;
        }
        Ok(PlannerResult::Planned(expr))
    }
}

fn stored_name(fields: &arrow::datatypes::Fields, name: &str) -> (String, DataType) {
    let found = fields.iter().find(|field| field.name().to_lowercase() == name.to_lowercase());
    found.map_or((name.to_owned(), DataType::Null), |field| (field.name().clone(), field.data_type().clone()))
}

impl TypePlanner for Planner {
    fn plan_type_field(&self, written: &ast::DataType) -> Result<Option<FieldRef>> {
        use ast::DataType as Sql;
        let timestamp = DataType::Timestamp(TimeUnit::Microsecond, Some(Arc::clone(&self.zone)));
        let data_type = match written {
            Sql::Timestamp(_, TimezoneInfo::WithoutTimeZone) | Sql::TimestampNtz(_) => CLOCK_TIME,
            Sql::Timestamp(..) => timestamp,
            Sql::Binary(_) => DataType::Binary,
            Sql::Decimal(digits) | Sql::Numeric(digits) | Sql::Dec(digits) => match *digits {
                ExactNumberInfo::None => DataType::Decimal128(10, 0),
                ExactNumberInfo::Precision(precision @ 1..=38) => DataType::Decimal128(precision as u8, 0),
                ExactNumberInfo::PrecisionAndScale(precision @ 1..=38, scale) if scale as u64 <= precision => {
                    DataType::Decimal128(precision as u8, scale as i8)
                }
                _ => {
                    return plan_err!(
                        "{written} is not a type: a decimal has up to 38 digits, its decimals among them"
                    );
                }
            },
            Sql::Custom(name, _) => match name.to_string().as_str() {
                "byte" => DataType::Int8,
                "short" => DataType::Int16,
                "timestamp_ltz" => timestamp,
                _ => return plan_err!("{written} is not a type"),
            },
            _ => return Ok(None),
        };
        Ok(Some(Arc::new(Field::new("", data_type, true))))
    }
}
