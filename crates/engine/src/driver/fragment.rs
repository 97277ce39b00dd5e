//! The tasks of a stage while it is being put together, and the output of one that has run.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use unskew_core::profile::{Decision, HotKey};
use unskew_core::rules::Size;

use crate::Plan;
use crate::explain::{Outline, label};
use crate::operators::SequenceExec;
use crate::shuffle::Shuffle;

const MAX_HOT_KEYS: usize = 10;

/// Read one after another, the tasks give the rows of a plan node, in its order if it has one.
pub struct Fragment {
    pub schema: SchemaRef,
    /// Never empty, so that an aggregate over no rows still has somewhere to run.
    pub tasks: Vec<Plan>,
    /// A guess at the bytes that the tasks read.
    pub weight: u64,
    pub outline: Outline,
    pub steps: Vec<&'static str>,
    pub partition_rows: Vec<u64>,
    pub hot_keys: Vec<HotKey>,
    pub decisions: Vec<Decision>,
}

impl Fragment {
    /// Each task is a list of pieces, which run one after another.
    pub fn new(schema: SchemaRef, mut tasks: Vec<Vec<Plan>>, weight: u64, outline: Outline) -> Self {
        tasks.retain(|pieces| !pieces.is_empty());
        tasks.extend(tasks.is_empty().then(Vec::new));
        let tasks = tasks.into_iter().map(|pieces| SequenceExec::plan(Arc::clone(&schema), pieces)).collect();
        Self {
            schema,
            tasks,
            weight,
            outline,
            steps: Vec::new(),
            partition_rows: Vec::new(),
            hot_keys: Vec::new(),
            decisions: Vec::new(),
        }
    }

    /// Puts an operator on top of every task.
    pub fn map(mut self, label: String, operator: impl Fn(Plan) -> Result<Plan>) -> Result<Self> {
        self.tasks = self.tasks.into_iter().map(operator).collect::<Result<_>>()?;
        self.schema = self.tasks[0].schema();
        self.outline = Outline::new(label, vec![self.outline]);
        Ok(self)
    }

    /// Repeats a node that needs no rows but its own task's.
    pub fn apply(self, node: &Plan) -> Result<Self> {
        self.map(label(node), |input| replace_children_if_necessary(Arc::clone(node), vec![input]))
    }

    /// Names a main operator, for the stage's name.
    pub fn step(mut self, step: &'static str) -> Self {
        self.steps.push(step);
        self
    }

    pub fn decided(mut self, decisions: impl IntoIterator<Item = Decision>) -> Self {
        self.decisions.extend(decisions);
        self
    }

    /// Notes the partitions that the tasks were made from. The shuffles have the same layout.
    pub fn made_from(mut self, shuffles: &[&Shuffle]) -> Self {
        let buckets = shuffles.iter().map(|shuffle| shuffle.sizes.len()).max().unwrap_or(0);
        let rows =
            |bucket| shuffles.iter().filter_map(|shuffle| shuffle.sizes.get(bucket)).map(|size: &Size| size.rows).sum();
        self.partition_rows = (0..buckets).map(rows).collect();
        self
    }

    pub fn with_hot_keys(mut self, keys: Vec<HotKey>) -> Self {
        self.hot_keys.extend(keys);
        self.hot_keys.sort_by_key(|key| std::cmp::Reverse(key.rows));
        self.hot_keys.truncate(MAX_HOT_KEYS);
        self
    }

    pub fn union(schema: SchemaRef, parts: Vec<Fragment>) -> Self {
        let tasks = parts.iter().flat_map(|part| &part.tasks).map(|task| vec![Arc::clone(task)]).collect();
        let mut union =
            Self::new(schema, tasks, parts.iter().map(|part| part.weight).sum(), Outline::new("Union", Vec::new()));
        for part in parts {
            union.outline.inputs.push(part.outline);
            union.steps.extend(part.steps);
            union.partition_rows.extend(part.partition_rows);
            union = union.decided(part.decisions).with_hot_keys(part.hot_keys);
        }
        union
    }
}

pub struct Exchanged {
    pub stage: u32,
    pub shuffle: Shuffle,
    pub outline: Outline,
}

impl Exchanged {
    /// One task that reads everything.
    pub fn gathered(self) -> Fragment {
        let (all, shuffle) = (self.shuffle.buckets(), self.shuffle);
        Fragment::new(
            Arc::clone(&shuffle.schema),
            vec![vec![shuffle.read(all.clone())]],
            shuffle.size(all).bytes,
            self.outline,
        )
    }

    /// For a second reader, whose outline need not repeat the stage's whole plan.
    pub fn mention(&self) -> Outline {
        Outline::new(format!("ShuffleQueryStage {}", self.stage), Vec::new())
    }
}
