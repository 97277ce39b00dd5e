//! Aggregation in two stages. Each mapper sends one row for a group, however many it read, so a hot group is spread
//! over the mappers as if they were its salt.

use std::sync::Arc;

use datafusion::common::{Result, internal_err};
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use unskew_core::profile::Decision;

use super::Fragment;
use super::distribution::Distribution;
use super::early::Beneath;
use super::holistic::{is_holistic, over};
use super::state::Driver;
use super::window::keeps_values;
use crate::Plan;
use crate::explain::label;
use crate::shuffle::Nulls;

impl Driver {
    pub(super) async fn aggregate(&self, node: &Plan, aggregate: &AggregateExec) -> Result<Fragment> {
        let first_half = aggregate.input();
        let is_second_half = *aggregate.mode() != AggregateMode::Partial;
        let partial = first_half.downcast_ref::<AggregateExec>().filter(|it| *it.mode() == AggregateMode::Partial);
        let Some(partial) = partial.filter(|_| is_second_half) else {
            return self.aggregate_step(self.distribute(first_half).await?, node).await;
        };
        if partial.aggr_expr().iter().any(|call| is_holistic(call)) {
            return self.holistic_aggregate(partial).await;
        }
        if let Some(row) = self.answer_from_footers(aggregate).await? {
            return Ok(row);
        }
        let keys = partial.group_expr().input_exprs();
        let states = match self.beneath(partial).await? {
            Beneath::States(states) => states,
            Beneath::Rows(rows) if partial.group_expr().is_single() && rows.can_keep_groups(&keys, &self.tuning)? => {
                let whole = |rows| over(node, over(first_half, rows)?);
                let groups = rows.map_groups(&keys, &self.tuning, label(node), whole)?.step("aggregate");
                return Ok(groups.distributed(by_own_keys(aggregate)).decided(whole_groups(aggregate)?));
            }
            Beneath::Rows(rows) => self.aggregate_step(rows, first_half).await?,
        };
        self.aggregate_step(states, node).await
    }

    /// Runs either half of an aggregate over the given rows.
    pub(super) async fn aggregate_step(&self, input: Fragment, node: &Plan) -> Result<Fragment> {
        let Some(aggregate) = node.downcast_ref::<AggregateExec>() else {
            return internal_err!("{} is no aggregate", node.name());
        };
        let half = Arc::clone(node);
        let operator = move |input| over(&half, input);
        let keys = aggregate.group_expr().input_exprs();
        if *aggregate.mode() == AggregateMode::Partial {
            return Ok(input.map(label(node), operator)?.step("partial aggregate"));
        }
        let whole_groups = whole_groups(aggregate)?;
        let input = input.narrowed(&self.tuning)?;
        if keys.is_empty() || (input.is_single() && self.tuning.balance) {
            let states = self.gather(input).await?;
            return Ok(states.map_all(&self.tuning, label(node), operator)?.step("aggregate").decided(whole_groups));
        }
        let states = self.exchange(input, self.hashed(keys, Nulls::Hashed)).await?;
        let groups = self.by_bucket(states, label(node), node.schema(), operator)?.step("aggregate");
        Ok(groups.distributed(by_own_keys(aggregate)).decided(whole_groups))
    }
}

fn by_own_keys(aggregate: &AggregateExec) -> Distribution {
    Distribution::Grouped { by: vec![(0..aggregate.group_expr().num_group_exprs()).collect()], fits_memory: false }
}

/// Names a call that no number of tasks can share a group for.
fn whole_groups(aggregate: &AggregateExec) -> Result<Option<Decision>> {
    for call in aggregate.aggr_expr() {
        if keeps_values(call)? {
            let reason =
                format!("{} must hold all values of its group, so one task finishes each group", call.fun().name());
            return Ok(Some(Decision::new("split_group", false, reason)));
        }
    }
    Ok(None)
}
