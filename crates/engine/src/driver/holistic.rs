//! Aggregates whose state would hold a group's every value: `DISTINCT` ones, and exact percentiles.
//!
//! Each becomes a window, which is cut where it is hot, under an aggregate that decomposes. `count(DISTINCT x)` counts
//! the rows that come first among those with their group and `x`. A median is the one value that its window leaves.

use std::sync::Arc;

use arrow::compute::SortOptions;
use arrow::datatypes::{DataType, Field, SchemaBuilder};
use datafusion::common::{Result, ScalarValue, not_impl_err, plan_err};
use datafusion::functions_aggregate::sum::sum_udaf;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::aggregate::{AggregateExprBuilder, AggregateFunctionExpr};
use datafusion::physical_expr::expressions::{BinaryExpr, CaseExpr, Column, lit};
use datafusion::physical_expr::{PhysicalExprRef, PhysicalSortExpr};
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode, PhysicalGroupBy};
use datafusion::physical_plan::empty::EmptyExec;
use itertools::Itertools;
use unskew_core::profile::Decision;

use super::window::{counter, literal};
use super::{Driver, Fragment};
use crate::Plan;

use crate::operators::window::{Function, Reducer, WindowSpec};
use crate::shuffle::Routing;

pub fn is_holistic(call: &AggregateFunctionExpr) -> bool {
    call.is_distinct() || is_percentile(call)
}

fn is_percentile(call: &AggregateFunctionExpr) -> bool {
    matches!(call.fun().name(), "median" | "percentile_cont") && *call.field().data_type() == DataType::Float64
}

impl Driver {
    /// Gives the rows of the whole aggregate, whose first half is `partial`.
    pub(super) async fn holistic_aggregate(&self, node: &Plan, partial: &AggregateExec) -> Result<Fragment> {
        let (groups, input) = (partial.group_expr(), self.distribute(partial.input()).await?);
        if !groups.groups().iter().all_unique() {
            return not_impl_err!("the same grouping set twice, beside DISTINCT or a percentile");
        }
        let mut sets = Vec::new();
        if groups.groups().len() <= 1 {
            sets.push(self.one_grouping(input, partial, groups.clone()).await?);
        } else {
            let rows = self.exchange(input, Routing::whole()).await?;
            for set in groups.groups() {
                let mut input = self.reread(&rows, &[0], u64::MAX);
                input.outline = if sets.is_empty() { rows.outline.clone() } else { rows.mention() };
                let one =
                    PhysicalGroupBy::new(groups.expr().to_vec(), groups.null_expr().to_vec(), vec![set.clone()], true);
                sets.push(self.one_grouping(input, partial, one).await?);
            }
        }
        let mut all = Fragment::union(node.schema(), sets);
        if let [only] = &mut all.outline.inputs[..] {
            all.outline = std::mem::take(only);
        }
        Ok(all)
    }

    async fn one_grouping(
        &self,
        mut rows: Fragment,
        partial: &AggregateExec,
        groups: PhysicalGroupBy,
    ) -> Result<Fragment> {
        let is_grouped = |index: &usize| groups.groups().first().is_none_or(|is_null| !is_null[*index]);
        let keys =
            (0..groups.expr().len()).filter(is_grouped).map(|index| Arc::clone(&groups.expr()[index].0)).collect_vec();
        let (mut calls, mut filters, mut numbered) =
            (Vec::new(), Vec::new(), Vec::<(Vec<PhysicalExprRef>, PhysicalExprRef)>::new());
        for (call, filter) in partial.aggr_expr().iter().zip(partial.filter_expr()) {
            let (mut function, mut arguments, mut filter) =
                (Arc::new(call.fun().clone()), call.expressions(), filter.clone());
            let mut order = call.order_bys().to_vec();
            if call.is_distinct() {
                let identity = keys.iter().chain(&arguments).chain(&filter).cloned().collect_vec();
                let known = numbered.iter().find(|(other, _)| *other == identity).map(|(_, number)| Arc::clone(number));
                let number = match known {
                    Some(number) => number,
                    None => {
                        let mut spec = WindowSpec::new(&identity, &[]);
                        spec.shape.functions.push(Function::RowNumber);
                        let number;
                        (rows, number) = self.with_window(rows, spec, DataType::UInt64, "number equal values").await?;
                        numbered.push((identity, Arc::clone(&number)));
                        number
                    }
                };
                let is_first: PhysicalExprRef = Arc::new(BinaryExpr::new(number, Operator::Eq, lit(1u64)));
                filter = Some(filter.into_iter().fold(is_first, |a, b| Arc::new(BinaryExpr::new(a, Operator::And, b))));
            }
            if is_percentile(call) {
                let (spec, value) = (percentile(&keys, call, filter.take())?, &mut arguments[0]);
                (rows, *value) = self.with_window(rows, spec, DataType::Float64, "find the percentile").await?;
                (function, order) = (sum_udaf(), Vec::new());
                arguments.truncate(1);
            }
            let call = AggregateExprBuilder::new(function, arguments)
                .alias(call.name())
                .order_by(order)
                .with_ignore_nulls(call.ignore_nulls());
            calls.push(Arc::new(call.schema(Arc::clone(&rows.schema)).build()?));
            filters.push(filter);
        }
        let (schema, count) = (Arc::clone(&rows.schema), calls.len());
        let input = Arc::new(EmptyExec::new(Arc::clone(&schema)));
        let partial = AggregateExec::try_new(
            AggregateMode::Partial,
            groups.clone(),
            calls.clone(),
            filters,
            input,
            Arc::clone(&schema),
        )?;
        let partial: Plan = Arc::new(partial);
        let last = AggregateExec::try_new(
            AggregateMode::Final,
            groups.as_final(),
            calls,
            vec![None; count],
            Arc::clone(&partial),
            schema,
        )?;
        let decision = Decision::new(
            "spread_by_value",
            true,
            "DISTINCT and percentiles are found by windows, which cut a hot group",
        );
        let states = self.aggregate_step(rows.decided([decision]), &partial).await?;
        self.aggregate_step(states, &(Arc::new(last) as Plan)).await
    }

    /// Appends one window function's column.
    async fn with_window(
        &self,
        rows: Fragment,
        spec: WindowSpec,
        result: DataType,
        step: &'static str,
    ) -> Result<(Fragment, PhysicalExprRef)> {
        let (mut schema, index) = (SchemaBuilder::from(rows.schema.fields()), rows.schema.fields().len());
        let name = format!("__window{index}");
        schema.push(Field::new(&name, result, true));
        let rows = self.cut_window(rows, &Arc::new(spec), Arc::new(schema.finish()), format!("Window: {step}")).await?;
        Ok((rows.step(step), Arc::new(Column::new(&name, index))))
    }
}

fn percentile(
    keys: &[PhysicalExprRef],
    call: &AggregateFunctionExpr,
    filter: Option<PhysicalExprRef>,
) -> Result<WindowSpec> {
    let arguments = call.expressions();
    let fraction = match arguments.get(1).map(literal) {
        None => 0.5,
        Some(Some(ScalarValue::Float64(Some(fraction)))) if (0.0..=1.0).contains(fraction) => *fraction,
        Some(_) => return plan_err!("a percentile must be a literal from 0 to 1"),
    };
    let value = match filter {
        Some(filter) => Arc::new(CaseExpr::try_new(None, vec![(filter, Arc::clone(&arguments[0]))], None)?),
        None => Arc::clone(&arguments[0]),
    };
    let descending = call.order_bys().first().is_some_and(|order| order.options.descending);
    let mut spec = WindowSpec::new(
        keys,
        &[PhysicalSortExpr::new(Arc::clone(&value), SortOptions { descending, nulls_first: false })],
    );
    let (count, value) = (spec.column(counter(Arc::clone(&value)), Reducer::Sum), spec.column(value, Reducer::First));
    spec.shape.functions.push(Function::Percentile { value, count, fraction_bits: fraction.to_bits() });
    Ok(spec)
}
