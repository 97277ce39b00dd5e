//! Walks a single-partition DataFusion plan from its leaves, and turns each node into the tasks of a stage.
//!
//! Where a node needs rows from many tasks, the tasks so far are run, and what they report shapes the next stage.

mod aggregate;
mod columns;
mod distribution;
mod early;
mod estimate;
mod footers;
mod fragment;
mod generate;
mod holistic;
mod join;
mod literals;
mod numbers;
mod packing;
mod parts;
mod pipeline;
mod python;
mod remainder;
mod reuse;
mod scan;
mod slices;
mod sort;
mod stage_run;
mod stages;
mod state;
mod stored;
mod together;
mod window;
mod write;

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::limit::{GlobalLimitExec, LocalLimitExec};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::union::UnionExec;
use futures::FutureExt;
use futures::future::{BoxFuture, ready};
use unskew_core::profile::Decision;
use unskew_core::settings::Tuning;
use unskew_stores::Stores;
use unskew_tables::ScanExec;

pub use self::fragment::Fragment;
pub use self::state::Driver;
use self::state::Waits;
pub use self::stored::StoredRows;
use self::stored::StoredScanExec;
use crate::Plan;
use crate::backend::Runner;
use crate::explain::{Outline, label};
use crate::operators::{GenerateExec, NumberRowsExec, PythonExec};
use crate::record::Record;
use crate::shuffle::Routing;

impl Driver {
    pub fn new(runner: Arc<dyn Runner>, tuning: Tuning, record: Arc<Record>, stores: Arc<Stores>) -> Self {
        Self { runner, tuning, record, stores, waits: Waits::default() }
    }

    /// Runs every stage of a plan but the last, and returns that one's tasks.
    pub async fn prepare(&self, plan: Plan) -> Result<Fragment> {
        self.distribute(&reuse::computing_once(plan)?).await
    }

    fn distribute<'a>(&'a self, node: &'a Plan) -> BoxFuture<'a, Result<Fragment>> {
        if let Some(window) = window::Window::of(node) {
            self.window(window).boxed()
        } else if node.is::<ProjectionExec>() || node.is::<FilterExec>() || node.is::<LocalLimitExec>() {
            async move { self.distribute(node.children()[0]).await?.apply(node) }.boxed()
        } else if let Some(scan) = node.downcast_ref::<ScanExec>() {
            self.scan(scan).boxed()
        } else if let Some(scan) = node.downcast_ref::<StoredScanExec>() {
            ready(self.scan_stored(scan)).boxed()
        } else if let Some(reused) = node.downcast_ref::<reuse::ReusedExec>() {
            self.reuse(reused).boxed()
        } else if let Some(series) = numbers::series_of(node) {
            ready(Ok(self.series(node, series))).boxed()
        } else if let Some(rows) = self.many_literal_rows(node).transpose() {
            ready(rows).boxed()
        } else if let Some(numbered) = node.downcast_ref::<NumberRowsExec>() {
            self.row_ids(node.children()[0], numbered).boxed()
        } else if let Some(exec) = node.downcast_ref::<GenerateExec>() {
            self.generate(node, exec.generator).boxed()
        } else if let Some(exec) = node.downcast_ref::<PythonExec>() {
            self.python(node, exec).boxed()
        } else if let Some(join) = join::Join::of(node) {
            self.join(node, join).boxed()
        } else if let Some(aggregate) = node.downcast_ref::<AggregateExec>() {
            self.aggregate(node, aggregate).boxed()
        } else if let Some(sort) = node.downcast_ref::<SortExec>() {
            self.sort(node, sort).boxed()
        } else if let Some(limit) = node.downcast_ref::<GlobalLimitExec>() {
            self.limit(limit).boxed()
        } else if node.is::<UnionExec>() {
            async move { Ok(Fragment::union(node.schema(), self.distribute_inputs(node).await?)) }.boxed()
        } else {
            self.in_one_task(node).boxed()
        }
    }

    async fn distribute_inputs(&self, node: &Plan) -> Result<Vec<Fragment>> {
        self.distribute_all(node.children().into_iter().cloned().collect()).await
    }

    async fn distribute_all(&self, plans: Vec<Plan>) -> Result<Vec<Fragment>> {
        self.together(plans, |driver, plan| async move { driver.distribute(&plan).await }.boxed()).await
    }

    /// Literal rows, and any operator that no rule knows.
    async fn in_one_task(&self, node: &Plan) -> Result<Fragment> {
        let mut inputs = Vec::new();
        let mut outline = Outline::new(label(node), Vec::new());
        for input in self.distribute_inputs(node).await? {
            let gathered = self.exchange(input, Routing::whole()).await?.gathered();
            inputs.push(gathered.assignments(&self.tuning)[0].as_piece(0)?);
            outline.inputs.push(gathered.outline);
        }
        let task = replace_children_if_necessary(Arc::clone(node), inputs)?;
        let rows = Fragment::new(node.schema(), vec![vec![task]], 0, outline);
        if node.children().is_empty() {
            return Ok(rows);
        }
        Ok(rows.decided([Decision::new(
            "split_operator",
            false,
            format!("no rule can divide {}, so one task runs it", node.name()),
        )]))
    }

    /// The most that one hash table's rows may take. The table, and copies while it is built, take several times that.
    fn build_bytes(&self) -> u64 {
        (self.runner.task_memory() / 8).max(1)
    }
}
