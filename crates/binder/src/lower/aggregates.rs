//! Aggregates and windows. Their operands are computed beneath them, so that DataFusion's nodes read only columns.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{DataType, TimeUnit};
use datafusion_common::DFSchema;
use datafusion_expr::expr::{AggregateFunction, NullTreatment, WindowFunction, WindowFunctionParams};
use datafusion_expr::type_coercion::functions::fields_with_udf;
use datafusion_expr::{self as df, ExprSchemable, LogicalPlan, LogicalPlanBuilder, ident};
use itertools::Itertools;
use unskew_functions::{Aggregate, Aggregator, Expr, Op};
use unskew_plan::python::Callee;
use unskew_plan::{Error, Result};

use super::lowering::{Lowered, Lowering, Needed, projection, with_reads};
use crate::tree::{Definition, Plan};

/// The operands of some calls, each as a column or a literal.
#[derive(Default)]
pub(super) struct Operands {
    pub definitions: Vec<Definition>,
    known: HashMap<Expr, Expr>,
}

impl Operands {
    pub fn add(&mut self, value: &Expr) -> Expr {
        let known = self.known.entry(value.clone()).or_insert_with(|| {
            let column = value.as_column().cloned();
            let definition = column
                .map_or_else(|| Definition::of(value.clone()), |column| Definition { column, value: value.clone() });
            self.definitions.push(definition);
            self.definitions[self.definitions.len() - 1].reference()
        });
        known.clone()
    }

    /// A constant that fails is left to fail on the first row, if there is one.
    fn of_call(&mut self, definition: &Definition) -> Result<Aggregate> {
        let Op::Aggregate(call) = definition.value.op() else { return Err(Error::internal("an aggregate is no call")) };
        let mut call = Aggregate::clone(call);
        for (index, argument) in call.arguments.iter_mut().enumerate() {
            // Distinct values are found by grouping, which needs a column.
            let is_key = call.is_distinct && index == 0;
            let constant = (argument.is_constant() && !is_key).then(|| argument.evaluate().ok()).flatten();
            *argument =
                constant.map_or_else(|| self.add(argument), |value| Expr::scalar(value, argument.data_type().clone()));
        }
        let mut others = call.filter.iter_mut().chain(call.order.iter_mut().map(|key| &mut key.value)).collect_vec();
        if let Some(window) = &mut call.window {
            window.partition.retain(|key| !key.is_constant());
            others.extend(window.partition.iter_mut().chain(window.order.iter_mut().map(|key| &mut key.value)));
        }
        for operand in others {
            *operand = self.add(operand);
        }
        Ok(call)
    }
}

fn not_built_in() -> Error {
    Error::internal("a Python function was taken for one of DataFusion's")
}

impl Lowering<'_> {
    pub(super) fn aggregate(
        &mut self,
        input: &Plan,
        keys: &[Definition],
        aggregates: &[&Definition],
    ) -> Result<Lowered> {
        if keys.is_empty() && aggregates.is_empty() {
            return Ok(Lowered { plan: LogicalPlanBuilder::empty(true).build()?, columns: Vec::new() });
        }
        if aggregates.iter().any(|aggregate| python_aggregate(aggregate).is_some()) {
            return self.python_aggregates(input, keys, aggregates);
        }
        let mut operands = Operands::default();
        let key_columns = keys.iter().map(|key| operands.add(&key.value)).collect_vec();
        let calls: Vec<_> = aggregates.iter().map(|aggregate| operands.of_call(aggregate)).try_collect()?;
        let input = self.select(input, &operands.definitions.iter().collect_vec())?.plan;

        let key_columns: Vec<_> = key_columns.iter().map(|key| self.expr(key, None)).try_collect()?;
        let calls: Vec<_> = calls.iter().map(|call| self.call(call, input.schema())).try_collect()?;
        let distinct = |exprs: &[df::Expr]| exprs.iter().unique().cloned().collect_vec();
        let aggregate = df::Aggregate::try_new(Arc::new(input), distinct(&key_columns), distinct(&calls))?;
        let plan = LogicalPlan::Aggregate(aggregate);

        let results = keys.iter().chain(aggregates.iter().copied()).zip(key_columns.iter().chain(&calls));
        let values =
            results.map(|(definition, computed)| self.result(definition, computed, plan.schema())).try_collect()?;
        let columns =
            keys.iter().chain(aggregates.iter().copied()).map(|definition| definition.column.clone()).collect();
        Ok(Lowered { plan: projection(plan, values)?, columns })
    }

    pub(super) fn window(&mut self, input: &Plan, functions: &[&Definition], kept: &Needed) -> Result<Lowered> {
        if let Some(window) = functions.iter().find_map(|function| python_aggregate(function)?.1.window.as_ref()) {
            return self.python_window(input, functions, window, kept);
        }
        let mut operands = Operands::default();
        let calls: Vec<_> = functions.iter().map(|function| operands.of_call(function)).try_collect()?;
        let values = operands.definitions.iter().map(|operand| &operand.value);
        let (input, row_id) =
            self.numbered(input, with_reads(kept, values.clone()), values.clone().any(Expr::has_row_id))?;
        if functions.is_empty() {
            return Ok(input);
        }
        let computed = operands.definitions.iter().filter(|operand| !kept.contains(&operand.column)).collect_vec();
        let input = self.project(input, row_id, kept, &computed)?;

        let calls: Vec<_> = calls.iter().map(|call| self.call(call, input.plan.schema())).try_collect()?;
        let plan = LogicalPlanBuilder::window_plan(input.plan, calls.iter().unique().cloned())?;
        let mut columns = input.columns.into_iter().filter(|column| kept.contains(column)).collect_vec();
        let mut values = columns.iter().map(|column| ident(self.name(column))).collect_vec();
        for (function, call) in functions.iter().zip(&calls) {
            values.push(self.result(function, call, plan.schema())?);
            columns.push(function.column.clone());
        }
        Ok(Lowered { plan: projection(plan, values)?, columns })
    }

    /// DataFusion's column for a key or a call, under our name and in our layout.
    fn result(&mut self, definition: &Definition, computed: &df::Expr, schema: &DFSchema) -> Result<df::Expr> {
        let column = ident(computed.schema_name().to_string());
        let layout = column.get_type(schema)?;
        Ok(definition.value.in_layout(column, &layout).alias(self.name(&definition.column)))
    }

    fn call(&mut self, call: &Aggregate, input: &DFSchema) -> Result<df::Expr> {
        let args = self.arguments(call, input)?;
        let filter = call.filter.as_ref().map(|filter| self.expr(filter, None).map(Box::new)).transpose()?;
        let null_treatment = call.ignores_nulls.then_some(NullTreatment::IgnoreNulls);
        let Some(window) = &call.window else {
            let Aggregator::Group(function) = &call.function else {
                return Err(Error::internal("a window function has no window"));
            };
            let order = self.sort_keys(&call.order)?;
            let call =
                AggregateFunction::new_udf(Arc::clone(function), args, call.is_distinct, filter, order, null_treatment);
            return Ok(df::Expr::AggregateFunction(call));
        };
        let partition_by = window.partition.iter().map(|key| self.expr(key, None)).try_collect()?;
        let mut order_by = self.sort_keys(&window.order)?;
        if let (Some(zone), [key]) = (&window.frame.zone, &mut order_by[..]) {
            key.expr = df::cast(key.expr.clone(), DataType::Timestamp(TimeUnit::Microsecond, Some(Arc::clone(zone))));
        }
        let window_frame = window.frame.bounds.clone();
        let params = WindowFunctionParams {
            args,
            partition_by,
            order_by,
            window_frame,
            filter,
            null_treatment,
            distinct: call.is_distinct,
        };
        let fun = match &call.function {
            Aggregator::Group(function) => Arc::clone(function).into(),
            Aggregator::Window(function) => Arc::clone(function).into(),
            Aggregator::Python(_) => return Err(not_built_in()),
        };
        Ok(WindowFunction { fun, params }.into())
    }

    /// In the layouts that the function's signature asks for.
    fn arguments(&mut self, call: &Aggregate, input: &DFSchema) -> Result<Vec<df::Expr>> {
        let arguments: Vec<df::Expr> = call.arguments.iter().map(|argument| self.expr(argument, None)).try_collect()?;
        let given: Vec<_> =
            arguments.iter().map(|argument| argument.to_field(input).map(|(_, field)| field)).try_collect()?;
        let wanted = match &call.function {
            Aggregator::Group(function) => fields_with_udf(&given, function.as_ref())?,
            Aggregator::Window(function) => fields_with_udf(&given, function.as_ref())?,
            Aggregator::Python(_) => return Err(not_built_in()),
        };
        let converted = |(argument, field): (df::Expr, arrow::datatypes::FieldRef)| match argument {
            df::Expr::Literal(value, _) => Ok(df::lit(value.cast_to(field.data_type())?)),
            column => Ok(column.cast_to(field.data_type(), input)?),
        };
        arguments.into_iter().zip(wanted).map(converted).collect()
    }
}

pub(super) fn python_aggregate(definition: &Definition) -> Option<(&Arc<Callee>, &Aggregate)> {
    let Op::Aggregate(call) = definition.value.op() else { return None };
    if let Aggregator::Python(callee) = &call.function { Some((callee, call)) } else { None }
}
