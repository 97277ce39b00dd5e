//! Aggregates rows before they are multiplied, by a join whose keys repeat or by grouping sets.
//!
//! A bot has 20,000 clicks and 10,000 impressions. For `sum(cost) GROUP BY campaign`, the clicks first become one row with
//! their sum. The join then gives 10,000 rows instead of 200 million, and their sums are merged as those of tasks are.

use std::sync::Arc;

use arrow::datatypes::Schema;
use datafusion::common::{Result, ScalarValue};
use datafusion::physical_expr::expressions::{Literal, lit};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode, PhysicalGroupBy};
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::projection::ProjectionExec;
use futures::FutureExt;
use futures::future::BoxFuture;
use itertools::Itertools;
use unskew_core::profile::Decision;

use super::Fragment;
use super::columns::{Named, columns_in, named_column};
use super::estimate::Estimate;
use super::state::Driver;
use crate::Plan;
use crate::operators::GenerateExec;

/// What lies beneath an aggregate's second half.
pub enum Beneath {
    /// The input of its first half.
    Rows(Fragment),
    States(Fragment),
}

/// The first half of an aggregate, in terms of the node that multiplies its rows.
pub struct Early<'a> {
    partial: &'a AggregateExec,
    pub source: &'a Plan,
    /// The projections from the source up to the aggregate.
    layers: Vec<&'a Plan>,
    /// Those of its input's columns that the calls read, and those that the keys do.
    arguments: Vec<usize>,
    keys: Vec<usize>,
}

impl<'a> Early<'a> {
    /// `None` unless the calls give the same in any order of the rows, and cannot fail.
    pub fn of(partial: &'a AggregateExec) -> Option<Self> {
        let calls = partial.aggr_expr();
        let is_plain = |name| matches!(name, "sum" | "exact_sum" | "count" | "avg" | "min" | "max");
        if !calls.iter().all(|call| is_plain(call.fun().name())) || !partial.group_expr().is_single() {
            return None;
        }
        let mut source = partial.input();
        let mut layers = Vec::new();
        while source.is::<ProjectionExec>() {
            layers.insert(0, source);
            source = source.children()[0];
        }
        let operands = calls.iter().flat_map(|call| call.expressions()).collect_vec();
        let arguments = columns_in(operands.iter().chain(partial.filter_expr().iter().flatten()));
        Some(Self { partial, source, layers, arguments, keys: columns_in(&partial.group_expr().input_exprs()) })
    }

    /// The aggregate's input, from the source's rows.
    pub fn input(&self, rows: Fragment) -> Result<Fragment> {
        self.layers.iter().copied().try_fold(rows, Fragment::apply)
    }

    /// The source's columns that the calls read.
    pub fn argument_columns(&self) -> Vec<usize> {
        self.needs(&self.arguments).swap_remove(0)
    }

    pub fn key_columns(&self) -> Vec<usize> {
        self.needs(&self.keys).swap_remove(0)
    }

    /// The columns of the source, and then of each layer, from which some of the last layer's are computed.
    fn needs(&self, wanted: &[usize]) -> Vec<Vec<usize>> {
        let mut needs = vec![wanted.to_vec()];
        for values in self.layers.iter().rev().map(|layer| values_of(layer)) {
            needs.insert(0, columns_in(needs[0].iter().map(|column| &values[*column].0)));
        }
        needs
    }

    /// The first half of an aggregate by the `kept` columns. `place` says where the rows have each of the source's.
    pub fn grouping(
        &self,
        rows: Plan,
        place: impl Fn(usize) -> Result<usize>,
        kept: &[usize],
    ) -> Result<AggregateExec> {
        let rows = self.input_from(rows, &self.arguments, place, kept.iter().copied())?;
        let keys = PhysicalGroupBy::new_single(last_columns(&rows, kept.len()));
        let (calls, filters) = (self.partial.aggr_expr().to_vec(), self.partial.filter_expr().to_vec());
        AggregateExec::try_new(AggregateMode::Partial, keys, calls, filters, Arc::clone(&rows), rows.schema())
    }

    /// Gives what the aggregate's first half would have, from rows whose last columns are the states.
    pub fn merge(&self, rows: Fragment, place: impl Fn(usize) -> Result<usize>) -> Result<Fragment> {
        let groups = self.partial.group_expr();
        let count = self.partial.schema().fields().len() - groups.expr().len();
        let width = rows.schema.fields().len();
        let input = self.input_from(stand_in(&rows), &self.keys, place, width - count..width)?;
        let states = project(Arc::clone(&input), [groups.expr().to_vec(), last_columns(&input, count)].concat())?;
        let calls = self.partial.aggr_expr().to_vec();
        let schema = self.partial.input_schema();
        let unfiltered = vec![None; calls.len()];
        let merging =
            AggregateExec::try_new(AggregateMode::PartialReduce, groups.as_final(), calls, unfiltered, states, schema)?;
        continued(rows, &(Arc::new(merging) as Plan))
    }

    /// The aggregate's input, with NULL in all columns but the wanted ones. Some of the rows' own follow it.
    fn input_from(
        &self,
        rows: Plan,
        wanted: &[usize],
        place: impl Fn(usize) -> Result<usize>,
        carried: impl Iterator<Item = usize>,
    ) -> Result<Plan> {
        let carried = carried.map(|column| named_column(&rows.schema(), column)).collect_vec();
        let count = carried.len();
        let needs = self.needs(wanted);
        let mut sources = only(all_columns(&self.source.schema()), &needs[0]);
        for column in &needs[0] {
            sources[*column].0 = named_column(&rows.schema(), place(*column)?).0;
        }
        let mut rows = project(rows, [sources, carried].concat())?;
        for (layer, wanted) in self.layers.iter().zip(&needs[1..]) {
            let values = [only(values_of(layer), wanted), last_columns(&rows, count)].concat();
            rows = project(rows, values)?;
        }
        Ok(rows)
    }
}

/// Grouping takes some floating-point values, and so some nested ones, for equal that a later step can tell apart.
pub fn can_group_by(columns: &[usize], schema: &Schema) -> bool {
    columns.iter().map(|column| schema.field(*column).data_type()).all(|it| !it.is_floating() && !it.is_nested())
}

fn values_of(projection: &Plan) -> Vec<Named> {
    let columns = projection.downcast_ref().map(ProjectionExec::expr).unwrap_or_default();
    columns.iter().map(|column| (Arc::clone(&column.expr), column.alias.clone())).collect()
}

fn only(values: Vec<Named>, wanted: &[usize]) -> Vec<Named> {
    let value = |(at, (value, name))| (if wanted.contains(&at) { value } else { lit(ScalarValue::Null) }, name);
    values.into_iter().enumerate().map(value).collect()
}

fn last_columns(rows: &Plan, count: usize) -> Vec<Named> {
    all_columns(&rows.schema()).split_off(rows.schema().fields().len() - count)
}

fn all_columns(schema: &Schema) -> Vec<Named> {
    (0..schema.fields().len()).map(|column| named_column(schema, column)).collect()
}

pub fn stand_in(rows: &Fragment) -> Plan {
    Arc::new(EmptyExec::new(Arc::clone(&rows.schema)))
}

/// Applies the nodes that a plan has above the rows' stand-in.
pub fn continued(rows: Fragment, plan: &Plan) -> Result<Fragment> {
    match plan.children().first() {
        Some(input) => continued(rows, input)?.apply(plan),
        None => Ok(rows),
    }
}

fn project(rows: Plan, values: Vec<Named>) -> Result<Plan> {
    Ok(Arc::new(ProjectionExec::try_new(values, rows)?))
}

/// Puts the `kept` columns of some groups back in their places, with NULL in the others. The states follow them.
pub fn in_layout(groups: Plan, layout: &Schema, kept: &[usize]) -> Result<Plan> {
    let column = |column: usize| match kept.iter().position(|known| *known == column) {
        Some(key) => named_column(&groups.schema(), key),
        None => (lit(ScalarValue::Null), layout.field(column).name().clone()),
    };
    let states = all_columns(&groups.schema()).split_off(kept.len());
    let values = (0..layout.fields().len()).map(column).chain(states).collect();
    project(groups, values)
}

impl Driver {
    pub(super) fn beneath<'a>(&'a self, partial: &'a AggregateExec) -> BoxFuture<'a, Result<Beneath>> {
        self.rows_or_states(partial).boxed()
    }

    async fn rows_or_states(&self, partial: &AggregateExec) -> Result<Beneath> {
        if let Some(early) = Early::of(partial).filter(|_| self.tuning.balance) {
            if let Some(states) = self.aggregate_before_repeats(&early).await? {
                return Ok(Beneath::States(states));
            }
            if let Some(beneath) = self.join_beneath(&early).await? {
                return Ok(beneath);
            }
        }
        Ok(Beneath::Rows(self.distribute(partial.input()).await?))
    }

    /// Where every row is repeated for each element of one constant array, as grouping sets do, the groups are instead.
    async fn aggregate_before_repeats(&self, early: &Early<'_>) -> Result<Option<Fragment>> {
        let Some(exec) = early.source.downcast_ref::<GenerateExec>() else { return Ok(None) };
        let Some(projection) = early.source.children()[0].downcast_ref::<ProjectionExec>() else { return Ok(None) };
        let generator = exec.generator;
        let mut values = values_of(early.source.children()[0]);
        let kept = early.key_columns().into_iter().filter(|column| *column != generator.column).collect_vec();
        let is_worthwhile = values[generator.column].0.is::<Literal>()
            && !generator.may_be_uneven
            && !early.argument_columns().contains(&generator.column)
            && !kept.is_empty()
            && can_group_by(&kept, &projection.schema())
            && Estimate::of(projection.input()).reads > self.tuning.min_task_rows as f64;
        if !is_worthwhile {
            return Ok(None);
        }
        let array = std::mem::replace(&mut values[generator.column].0, lit(ScalarValue::Null));
        let rows = project(Arc::clone(projection.input()), values)?;
        let grouping = early.grouping(Arc::clone(&rows), Ok, &kept)?;
        let groups = match self.beneath(&grouping).await? {
            Beneath::States(states) => states,
            Beneath::Rows(rows) => self.aggregate_step(rows, &(Arc::new(grouping) as Plan)).await?,
        };

        let laid_out = in_layout(stand_in(&groups), &rows.schema(), &kept)?;
        let mut values = all_columns(&laid_out.schema());
        let mut fields = laid_out.schema().fields().to_vec();
        values[generator.column].0 = array;
        fields[generator.column] = Arc::clone(&early.source.schema().fields()[generator.column]);
        let repeating = GenerateExec::plan(project(laid_out, values)?, generator, Arc::new(Schema::new(fields)));
        let decision = Decision::new("aggregate_early", true, "rows are grouped before they are repeated for each set");
        Ok(Some(early.merge(continued(groups, &repeating)?, Ok)?.decided([decision])))
    }
}
