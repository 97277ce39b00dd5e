//! Spark's aggregate and window functions, with its result types.

use arrow::datatypes::DataType::*;
use datafusion::common::{Result, ScalarValue, plan_err};
use datafusion::logical_expr::expr::{AggregateFunction, NullTreatment, WindowFunctionParams};
use datafusion::logical_expr::{Expr, WindowFrameBound, WindowFrameUnits, WindowFunctionDefinition, lit, when};

use super::Scope;
use super::functions::constant;
use super::library::{aggregate, function, kernel};
use crate::types::{MAX_PRECISION, decimal};

/// The name under which DataFusion plans one of Spark's aggregate or window functions.
pub fn aggregate_name(spark_name: &str) -> Option<&str> {
    Some(match spark_name {
        "count" | "sum" | "avg" | "min" | "max" | "median" | "percentile_cont" | "corr" | "covar_pop"
        | "covar_samp" | "stddev" | "stddev_pop" | "var_pop" | "bool_and" | "bool_or" | "bit_and" | "bit_or"
        | "bit_xor" | "collect_list" | "collect_set" | "grouping" | "first_value" | "last_value" | "nth_value"
        | "row_number" | "rank" | "dense_rank" | "percent_rank" | "cume_dist" | "ntile" | "lag" | "lead" => spark_name,
        "mean" => "avg",
        "count_if" => "count",
        "percentile" => "percentile_cont",
        "std" | "stddev_samp" => "stddev",
        "variance" | "var_samp" => "var",
        "every" => "bool_and",
        "any" | "some" => "bool_or",
        "array_agg" => "collect_list",
        "first" | "any_value" | "max_by" | "min_by" => "first_value",
        "last" => "last_value",
        _ => return None,
    })
}

/// A planned call, as an aggregate or over a window.
#[derive(Clone)]
struct Call(Expr);

impl Call {
    fn arguments(&mut self) -> Result<&mut Vec<Expr>> {
        match &mut self.0 {
            Expr::AggregateFunction(call) => Ok(&mut call.params.args),
            Expr::WindowFunction(call) => Ok(&mut call.params.args),
            other => plan_err!("{other} is not an aggregate or window function"),
        }
    }

    /// The same call, with its window, filter and DISTINCT, over other arguments.
    fn with(&self, arguments: Vec<Expr>) -> Result<Expr> {
        let mut call = self.clone();
        *call.arguments()? = arguments;
        Ok(call.0)
    }

    fn renamed(mut self, name: &str) -> Result<Call> {
        match &mut self.0 {
            Expr::WindowFunction(call) => call.fun = WindowFunctionDefinition::AggregateUDF(aggregate(name)?),
            Expr::AggregateFunction(call) => call.func = aggregate(name)?,
            _ => {}
        }
        Ok(self)
    }

    /// Over a window this picks the aggregate of the same name, because encoded window functions lose the flag.
    fn ignoring_nulls(mut self) -> Result<Call> {
        if let Expr::WindowFunction(call) = &self.0 {
            self = match call.fun.name().to_owned().as_str() {
                name @ ("first_value" | "last_value") => self.renamed(name)?,
                name => return plan_err!("IGNORE NULLS is not supported in {name}"),
            };
        }
        match &mut self.0 {
            Expr::WindowFunction(call) => call.params.null_treatment = Some(NullTreatment::IgnoreNulls),
            Expr::AggregateFunction(call) => call.params.null_treatment = Some(NullTreatment::IgnoreNulls),
            _ => {}
        }
        Ok(self)
    }
}

impl Scope<'_> {
    pub fn aggregate(&self, name: &str, planned: Expr) -> Result<Expr> {
        let mut call = Call(planned.unalias());
        if let Expr::WindowFunction(window) = &mut call.0 {
            // DataFusion's own percentile interpolates to six digits.
            if name.starts_with("percentile") {
                return plan_err!("{name} is not supported over a window; join with a GROUP BY");
            }
            self.give_offsets_units(&mut window.params)?;
            if window.params.distinct || window.params.filter.is_some() {
                return plan_err!("DISTINCT and FILTER are not supported over a window");
            }
            if window.params.null_treatment == Some(NullTreatment::IgnoreNulls) {
                call = call.ignoring_nulls()?;
            }
        }
        let arguments = call.arguments()?.clone();
        let first = arguments.first().map_or(Ok(Null), |first| self.type_of(first))?;
        let all_as = |to| arguments.iter().map(|argument| self.cast(argument.clone(), to)).collect::<Result<Vec<_>>>();
        let int = |expr| Ok(datafusion::prelude::cast(expr, Int32));
        match (name, &arguments[..], first) {
            ("row_number" | "rank" | "dense_rank" | "ntile", ..) => int(call.0),
            ("grouping", ..) => self.cast(call.0, &Int8),
            // DataFusion's sums wrap around, so they are taken in a type that cannot, and checked afterwards.
            ("sum", [_], Int64) => self.cast(call.with(all_as(&Decimal128(20, 0))?)?, &Int64),
            ("sum", [_], Decimal128(29.., scale)) => kernel("ansi_add", vec![call.0, lit(0)], &Decimal128(38, scale)),
            ("sum", [_], Decimal128(..) | Int8 | Int16 | Int32) => Ok(call.0),
            ("avg" | "mean", [_], Decimal128(precision, scale)) => {
                let (precision, scale) = (i32::from(precision) + 4, (i32::from(scale) + 4).min(MAX_PRECISION));
                let parts = vec![call.clone().renamed("sum")?.0, call.renamed("count")?.0];
                kernel("ansi_divide", parts, &decimal(precision, scale, scale))
            }
            // Within groups DataFusion's comparison goes wrong on NaN.
            ("min" | "max", [_], floating @ (Float32 | Float64)) => {
                let best = call.with(vec![kernel("ansi_ordinal", all_as(&Float64)?, &Int64)?])?;
                self.cast(kernel("ansi_ordinal", vec![best], &Float64)?, &floating)
            }
            ("min" | "max", [value], nested) if nested.is_nested() => {
                kernel("ansi_from_sortable", vec![call.with(vec![self.sortable(value)?])?], &nested)
            }
            // DataFusion's own keeps all groups in one table, where Spark's two have an object for each.
            ("collect_list" | "array_agg" | "collect_set", [_], of)
                if of != Null
                    && let Expr::AggregateFunction(grouped) = &mut call.0 =>
            {
                grouped.params.distinct |= name == "collect_set";
                let none = ScalarValue::List(ScalarValue::new_list_nullable(&[], &of));
                function("coalesce", vec![call.renamed("array_agg")?.ignoring_nulls()?.0, lit(none)])
            }
            ("count_if", [test], _) => call.with(vec![when(test.clone(), lit(1)).end()?]),
            ("count", [_, _, ..], _) => {
                let is_whole =
                    arguments.iter().fold(lit(true), |all, argument| all.and(argument.clone().is_not_null()));
                call.with(vec![when(is_whole, function("struct", arguments.clone())?).end()?])
            }
            ("first" | "first_value" | "last" | "last_value" | "any_value", [value, ignore], _) => {
                if constant(name, ignore)? == "true" { call.ignoring_nulls()? } else { call }.with(vec![value.clone()])
            }
            ("max_by" | "min_by", [value, key], _) => {
                let Expr::AggregateFunction(AggregateFunction { func, mut params }) = call.0 else {
                    return plan_err!("{name} is not supported over a window");
                };
                let is_known =
                    params.filter.into_iter().fold(key.clone().is_not_null(), |all, filter| all.and(*filter));
                (params.args, params.filter) = (vec![value.clone()], Some(Box::new(is_known)));
                params.order_by = vec![self.sortable(key)?.sort(name == "min_by", false)];
                Ok(Expr::AggregateFunction(AggregateFunction { func, params }))
            }
            ("lag" | "lead", [value, offset, default], of) => match default {
                Expr::Literal(..) => call.with(vec![value.clone(), offset.clone(), self.cast(default.clone(), &of)?]),
                _ => plan_err!("the default of {name} must be a literal"),
            },
            ("percentile", [_, _, frequency], _) if constant(name, frequency)? == "1" => {
                call.with(all_as(&Float64)?[..2].to_vec())
            }
            ("nth_value", [value, position, ignore], _) if constant(name, ignore)? == "false" => {
                call.with(vec![value.clone(), position.clone()])
            }
            ("sum" | "avg" | "mean" | "median" | "percentile" | "percentile_cont" | "corr", ..) => {
                call.with(all_as(&Float64)?)
            }
            _ if ["std", "var", "covar"].iter().any(|prefix| name.starts_with(prefix)) => call.with(all_as(&Float64)?),
            _ => Ok(call.0),
        }
    }

    /// A bare number in a RANGE over dates counts days. DataFusion would read it as months.
    fn give_offsets_units(&self, window: &mut WindowFunctionParams) -> Result<()> {
        let (WindowFrameUnits::Range, [order]) = (window.window_frame.units, &window.order_by[..]) else {
            return Ok(());
        };
        for bound in [&mut window.window_frame.start_bound, &mut window.window_frame.end_bound] {
            if let WindowFrameBound::Preceding(offset) | WindowFrameBound::Following(offset) = bound
                && let ScalarValue::Utf8(Some(offset)) = offset
                && offset.parse::<f64>().is_ok()
            {
                match self.type_of(&order.expr)? {
                    Date32 => offset.push_str(" days"),
                    Timestamp(..) => return plan_err!("a RANGE over timestamps needs an INTERVAL, not {offset}"),
                    _ => {}
                }
            }
        }
        Ok(())
    }

    /// DataFusion's aggregates pass over the NULLs within a struct or array, which in Spark are least.
    fn sortable(&self, value: &Expr) -> Result<Expr> {
        match self.type_of(value)?.is_nested() {
            true => kernel("ansi_to_sortable", vec![value.clone()], &Binary),
            false => Ok(value.clone()),
        }
    }
}
