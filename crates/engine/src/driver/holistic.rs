//! Aggregates whose state would hold a group's every value: `DISTINCT` ones, and exact percentiles.
//!
//! Each becomes a window, which is cut where it is hot, under an aggregate that decomposes. `count(DISTINCT x)` counts
//! the rows that come first among those with their group and `x`. A median is the one value that its window leaves.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::Result;
use datafusion::functions_aggregate::sum::sum_udaf;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::aggregate::{AggregateExprBuilder, AggregateFunctionExpr};
use datafusion::physical_expr::expressions::{BinaryExpr, case, lit};
use datafusion::physical_expr::{LexOrdering, OrderingRequirements, PhysicalExprRef};
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use itertools::Itertools;
use unskew_core::profile::Decision;

use super::Fragment;
use super::window::Chain;
use crate::Plan;

use super::sort::sorted;
use super::state::Driver;
use crate::explain::{Outline, label};
use crate::operators::window::Percentiles;
use crate::shuffle::Nulls;

pub fn is_holistic(call: &AggregateFunctionExpr) -> bool {
    call.is_distinct() || is_percentile(call)
}

/// A percentile at one fraction, of rows that each count once. Its third argument says whether the order descends.
fn is_percentile(call: &AggregateFunctionExpr) -> bool {
    matches!(call.fun().name(), "percentile_cont" | "percentile_disc")
        && call.expressions().len() == 3
        && *call.field().data_type() == DataType::Float64
}

impl Driver {
    /// Gives the rows of the whole aggregate, whose first half is `partial`.
    pub(super) async fn holistic_aggregate(&self, partial: &AggregateExec) -> Result<Fragment> {
        let rows = self.distribute(partial.input()).await?;
        let recipe = Recipe::new(Arc::clone(&rows.schema), partial)?;
        let decision = Decision::new(
            "spread_by_value",
            true,
            "DISTINCT and percentiles are found by windows, which cut a hot group",
        );
        if recipe.keys.is_empty() || recipe.chain.windows() == 1 {
            return self.window_by_window(rows.decided([decision]), &recipe).await;
        }
        // One shuffle serves all the windows of an ordinary group. Only heavy groups need one for each.
        let groups = self.exchange(rows, self.hashed(recipe.keys.clone(), Nulls::Hashed)).await?;
        let (heavy, share) = self.heavy_buckets(&groups.shuffle);
        let tasks = self.bucket_tasks(&groups.shuffle, &heavy, |rows| recipe.in_one_piece(rows))?;
        let weight = groups.shuffle.size(groups.shuffle.buckets()).bytes;
        let outline = Outline::new(label(&recipe.last), vec![groups.outline.clone()]);
        let ordinary =
            Fragment::new(recipe.last.schema(), tasks, weight, outline).made_from(&[&groups.shuffle]).step("aggregate");
        let ordinary = ordinary.with_hot_keys(groups.shuffle.hot_keys());
        if heavy.is_empty() {
            return Ok(ordinary);
        }
        let spread = self.window_by_window(self.reread(&groups, &heavy, share).decided([decision]), &recipe).await?;
        Ok(Fragment::union(recipe.last.schema(), vec![ordinary, spread]))
    }

    async fn window_by_window(&self, rows: Fragment, recipe: &Recipe) -> Result<Fragment> {
        let rows = self.cut_chain(rows, &recipe.chain).await?;
        self.aggregate_step(self.aggregate_step(rows, &recipe.partial).await?, &recipe.last).await
    }
}

/// The windows, and then the two halves of the aggregate that reads them.
struct Recipe {
    keys: Vec<PhysicalExprRef>,
    chain: Chain,
    partial: Plan,
    last: Plan,
}

impl Recipe {
    fn new(input: SchemaRef, original: &AggregateExec) -> Result<Self> {
        let groups = original.group_expr();
        let keys = groups.input_exprs();
        let mut chain = Chain::new(input);
        let mut calls = Vec::new();
        let mut filters = Vec::new();
        let mut numbers = HashMap::new();
        for (call, filter) in original.aggr_expr().iter().zip(original.filter_expr()) {
            let mut function = Arc::new(call.fun().clone());
            let mut arguments = call.expressions();
            let mut order = call.order_bys().to_vec();
            let mut filter = filter.clone();
            if call.is_distinct() {
                let number = numbers
                    .entry(keys.iter().chain(&arguments).chain(&filter).cloned().collect_vec())
                    .or_insert_with_key(|identity| chain.row_number(identity, &[], "number equal values"));
                let is_first: PhysicalExprRef = Arc::new(BinaryExpr::new(Arc::clone(number), Operator::Eq, lit(1u64)));
                filter = Some(filter.into_iter().fold(is_first, |a, b| Arc::new(BinaryExpr::new(a, Operator::And, b))));
            }
            if is_percentile(call) {
                let asked = Percentiles::of(&arguments, call.fun().name() == "percentile_disc")?;
                let value = match filter.take() {
                    Some(filter) => case(None, vec![(filter, Arc::clone(&arguments[0]))], None)?,
                    None => Arc::clone(&arguments[0]),
                };
                let found = chain.percentiles(&keys, value, &asked, original.aggr_expr().len() == 1)?;
                (function, arguments, order) = (sum_udaf(), found, Vec::new());
            }
            let call = AggregateExprBuilder::new(function, arguments)
                .alias(call.name())
                .with_ignore_nulls(call.ignore_nulls());
            calls.push(Arc::new(call.order_by(order).schema(chain.schema()).build()?));
            filters.push(filter);
        }
        let (rows, unfiltered) = (Arc::new(EmptyExec::new(chain.schema())), vec![None; calls.len()]);
        let partial: Plan = Arc::new(AggregateExec::try_new(
            AggregateMode::Partial,
            groups.clone(),
            calls.clone(),
            filters,
            rows,
            chain.schema(),
        )?);
        let last = AggregateExec::try_new(
            AggregateMode::Final,
            groups.as_final(),
            calls,
            unfiltered,
            Arc::clone(&partial),
            chain.schema(),
        )?;
        Ok(Self { keys, chain, partial, last: Arc::new(last) })
    }

    fn in_one_piece(&self, rows: Plan) -> Result<Plan> {
        over(&self.last, over(&self.partial, self.chain.in_one_piece(rows))?)
    }
}

/// The same aggregate over other rows, sorted first if one of its functions needs that.
pub fn over(node: &Plan, rows: Plan) -> Result<Plan> {
    let order = match node.required_input_ordering().pop().flatten() {
        Some(hard @ OrderingRequirements::Hard(_)) => LexOrdering::from(hard.into_single()).to_vec(),
        _ => Vec::new(),
    };
    replace_children_if_necessary(Arc::clone(node), vec![sorted(&order, rows)])
}
