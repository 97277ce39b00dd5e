//! Divides the rows of a Python function.
//!
//! A function of single rows joins the pipeline, where time slices spread the rows that turn out slow. A group cannot
//! be cut. With groups of 5, 900 and 40 rows, the one of 900 therefore starts first, in a task of its own.

use std::cmp::Reverse;
use std::ops::Range;
use std::sync::Arc;

use arrow::compute::SortOptions;
use datafusion::common::Result;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::physical_expr::PhysicalSortExpr;
use datafusion::physical_plan::ExecutionPlan;
use itertools::Itertools;
use unskew_core::profile::{Decision, HotKey};
use unskew_core::rules::{PIECES_PER_SLOT, fair_share};
use unskew_core::units;
use unskew_plan::Parts;
use unskew_plan::python::{Division, Ordered};

use super::Fragment;
use super::columns::named_column;
use super::fragment::Exchanged;
use super::sort::sorted;
use super::state::Driver;
use crate::Plan;
use crate::explain::{Outline, label};
use crate::operators::{NumberRowsExec, PythonExec, SequenceExec, stored_call};
use crate::shuffle::{Nulls, Placement, Routing, Shuffle};

const MAX_CARRIED_BYTES: usize = 256 << 10;

impl Driver {
    pub(super) async fn python(&self, node: &Plan, exec: &PythonExec) -> Result<Fragment> {
        let rows = self.distribute(node.children()[0]).await?;
        let exec = &self.with_stored_call(exec).await?;
        let rows = match &exec.division {
            Division::Any => {
                let exec = exec.clone();
                rows.map(label(node), move |rows| Ok(exec.over(rows, None)))?
            }
            Division::Parts(parts) => self.python_in_parts(rows, exec, *parts, label(node)).await?,
            Division::Together(hash) => self.python_by_hash(rows, exec, *hash, label(node)).await?,
            Division::Groups { keys, order } => self.python_on_groups(rows, exec, keys, order, label(node)).await?,
        };
        Ok(rows.step("python"))
    }

    /// On a cluster each task's plan would carry the pickles and artifacts. Large ones become blocks instead, which an
    /// executor fetches once.
    async fn with_stored_call(&self, exec: &PythonExec) -> Result<PythonExec> {
        if self.runner.executors().is_none() || exec.call.bytes() <= MAX_CARRIED_BYTES {
            return Ok(exec.clone());
        }
        let task =
            |part| Ok(vec![MemorySourceConfig::try_new_exec(&[vec![part]], stored_call::schema(), None)? as Plan]);
        let tasks = stored_call::parts(&exec.call)?.into_iter().map(task).collect::<Result<_>>()?;
        let reason =
            format!("{} of pickles and artifacts go to each executor once", units::bytes(exec.call.bytes() as u64));
        let parts = Fragment::new(stored_call::schema(), tasks, 0, Outline::new("Python functions", Vec::new()));
        let parts = parts.step("store functions").decided([Decision::new("store_functions", true, reason)]);
        let stored = self.exchange_until(parts, Routing::whole(), None).await?;
        Ok(exec.with_stored_call(stored.shuffle.read(0..1)))
    }

    /// The job has left the number of partitions open, and a function may load a model for each.
    async fn python_by_hash(&self, rows: Fragment, exec: &PythonExec, hash: usize, label: String) -> Result<Fragment> {
        let placement = Placement::Hash { buckets: self.tuning.slots * PIECES_PER_SLOT, nulls: Nulls::Hashed };
        let routing = Routing::by(vec![named_column(&rows.schema, hash).0], placement);
        let stored = self.exchange(rows, routing).await?;
        let task = |bucket| vec![exec.over(stored.shuffle.read(bucket..bucket + 1), Some(bucket))];
        let tasks = largest_first(&stored.shuffle).into_iter().map(task).collect();
        Ok(reading(&stored, tasks, exec, label).decided([whole_parts(exec)]))
    }

    /// The function may rely on seeing a whole part, such as all rows after `coalesce(1)`.
    async fn python_in_parts(
        &self,
        rows: Fragment,
        exec: &PythonExec,
        parts: Parts<usize>,
        label: String,
    ) -> Result<Fragment> {
        if self.is_in_parts(&rows, &parts) {
            let called = rows.fix_tasks(&self.tuning, label, |rows, task| Ok(exec.over(rows, Some(task))))?;
            return Ok(called.decided([whole_parts(exec)]));
        }
        let (stored, filled) = self.store_in_parts(rows, parts).await?;
        let mut inputs =
            vec![SequenceExec::plan(Arc::clone(&stored.shuffle.schema), Vec::new()); parts.count() as usize];
        for part in filled {
            inputs[part.number] = part.read(&stored.shuffle, 0..part.rows.end - part.rows.start);
        }
        let tasks = inputs.into_iter().enumerate().map(|(part, rows)| vec![exec.over(rows, Some(part))]);
        Ok(reading(&stored, tasks.collect(), exec, label).decided([whole_parts(exec)]))
    }

    async fn python_on_groups(
        &self,
        rows: Fragment,
        exec: &PythonExec,
        keys: &[usize],
        order: &[Ordered<usize>],
        label: String,
    ) -> Result<Fragment> {
        let stored = self.by_keys(rows, keys).await?;
        let piece = |rows| exec.over(sorted_in_groups(rows, keys, order), None);
        let tasks = self.bucket_packs(&stored.shuffle).into_iter().map(|reads| reads.into_iter().map(piece).collect());
        let name = exec.call.work.names();
        let reason = format!("{name} needs whole groups, so none is cut, and the largest start first");
        let groups = reading(&stored, tasks.collect(), exec, label).with_hot_keys(largest_groups(&stored.shuffle));
        Ok(groups.decided([Decision::new("split_group", false, reason)]))
    }

    async fn by_keys(&self, rows: Fragment, keys: &[usize]) -> Result<Exchanged> {
        let keys = keys.iter().map(|key| named_column(&rows.schema, *key).0).collect_vec();
        let routing = if keys.is_empty() { Routing::whole() } else { self.hashed(keys, Nulls::Hashed) };
        self.exchange(rows, routing).await
    }

    /// The buckets of each task, the largest first. However few the rows, all slots get some, because a group of ten
    /// rows may fit a model.
    fn bucket_packs(&self, shuffle: &Shuffle) -> Vec<Vec<Plan>> {
        let work = |bucket: &usize| shuffle.sizes[*bucket].work();
        let buckets = largest_first(shuffle);
        let share = shuffle.work().div_ceil((self.tuning.slots * PIECES_PER_SLOT) as u64).max(1);
        let reads = |task: Range<usize>| buckets[task].iter().map(|bucket| shuffle.read(*bucket..bucket + 1)).collect();
        fair_share::pack(buckets.iter().map(work), share).into_iter().map(reads).collect()
    }
}

fn reading(stored: &Exchanged, tasks: Vec<Vec<Plan>>, exec: &PythonExec, label: String) -> Fragment {
    let shuffle = &stored.shuffle;
    let outline = Outline::new(label, vec![stored.outline.clone()]);
    Fragment::new(exec.schema(), tasks, shuffle.size(shuffle.buckets()).bytes, outline).made_from(&[shuffle])
}

/// The buckets that have rows.
fn largest_first(shuffle: &Shuffle) -> Vec<usize> {
    let filled = shuffle.buckets().filter(|bucket| shuffle.sizes[*bucket].rows > 0);
    filled.sorted_by_key(|bucket| Reverse(shuffle.sizes[*bucket].work())).collect()
}

/// Rows that the order does not tell apart stay as they came, so `orderBy(...).groupBy(...)` gives sorted groups.
fn sorted_in_groups(rows: Plan, keys: &[usize], order: &[Ordered<usize>]) -> Plan {
    let place = rows.schema().fields().len();
    let rows: Plan = Arc::new(NumberRowsExec::new(rows));
    let by = |column, options| PhysicalSortExpr::new(named_column(&rows.schema(), column).0, options);
    let mut all = keys.iter().map(|key| by(*key, SortOptions::default())).collect_vec();
    all.extend(order.iter().map(|key| by(key.column, SortOptions::new(key.is_descending, key.nulls_first))));
    all.push(by(place, SortOptions::default()));
    sorted(&all, rows)
}

/// The hot ones, or else the largest whose key is known.
fn largest_groups(shuffle: &Shuffle) -> Vec<HotKey> {
    let hot = shuffle.hot_keys();
    if hot.is_empty() { shuffle.most_frequent_key().into_iter().collect() } else { hot }
}

fn whole_parts(exec: &PythonExec) -> Decision {
    let reason = format!("{} is given each partition that the job asked for whole", exec.call.work.names());
    Decision::new("split_partition", false, reason)
}
