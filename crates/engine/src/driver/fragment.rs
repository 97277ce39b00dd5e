//! A stage while it is being put together, and the output of one that has run.
//!
//! `SELECT k, sum(v) FROM t WHERE v > 0 GROUP BY k` begins with a fragment whose source is the splits of `t`, and whose
//! pipeline is the filter and the first half of the aggregate. It is cut into tasks only when it reaches its exchange.

use std::ops::Range;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::common::{Result, internal_err};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::projection::ProjectionExec;
use itertools::Itertools;
use unskew_core::profile::{Decision, HotKey};
use unskew_core::rules::Size;
use unskew_core::settings::{TimeSlices, Tuning};
use unskew_tables::ScanExec;

use super::columns::named_column;
use super::distribution::Distribution;
use super::packing::{cutting, packed};
use super::pipeline::{Assignment, Operator, Pipeline, Place};
use crate::Plan;
use crate::explain::{Outline, label};
use crate::operators::SequenceExec;
use crate::shuffle::Shuffle;
use crate::slice::has_uneven_rows;

const MAX_HOT_KEYS: usize = 10;

/// Where a fragment's rows come from.
enum Source {
    /// The splits of a table, which are still to be packed.
    Splits(ScanExec),
    /// For each task, the pieces that a rule has given it.
    Pieces(Vec<Vec<Plan>>),
}

impl Source {
    /// There is at least one task, so that an aggregate over no rows still has somewhere to run.
    fn tasks(&self, tuning: &Tuning) -> Vec<Vec<Plan>> {
        let mut tasks = match self {
            Source::Splits(scan) => packed(scan, tuning),
            Source::Pieces(tasks) => tasks.clone(),
        };
        tasks.retain(|pieces| !pieces.is_empty());
        if tasks.is_empty() {
            tasks.push(Vec::new());
        }
        tasks
    }
}

struct Branch {
    source: Source,
    pipeline: Pipeline,
}

/// Read one after another, its tasks give the rows of a plan node, in its order if it has one.
pub struct Fragment {
    pub schema: SchemaRef,
    /// Only a union has several.
    branches: Vec<Branch>,
    distribution: Distribution,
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
    pub fn new(schema: SchemaRef, tasks: Vec<Vec<Plan>>, weight: u64, outline: Outline) -> Self {
        Self::reading(Source::Pieces(tasks), schema, weight, outline)
    }

    pub(super) fn of_splits(scan: &ScanExec, weight: u64, outline: Outline) -> Self {
        Self::reading(Source::Splits(scan.clone()), scan.schema(), weight, outline)
    }

    fn reading(source: Source, schema: SchemaRef, weight: u64, outline: Outline) -> Self {
        Self {
            branches: vec![Branch { source, pipeline: Pipeline::new(Arc::clone(&schema)) }],
            distribution: Distribution::Any,
            schema,
            weight,
            outline,
            steps: Vec::new(),
            partition_rows: Vec::new(),
            hot_keys: Vec::new(),
            decisions: Vec::new(),
        }
    }

    /// Cuts the fragment into tasks.
    pub(super) fn assignments(&self, tuning: &Tuning) -> Vec<Assignment> {
        let of_branch = |branch: &Branch| {
            let pipeline = Arc::new(branch.pipeline.clone());
            let tasks = branch.source.tasks(tuning).into_iter();
            tasks.map(move |pieces| Assignment { pieces, pipeline: Arc::clone(&pipeline) })
        };
        self.branches.iter().flat_map(of_branch).collect()
    }

    /// What is decided by cutting it into tasks.
    pub(super) fn late_decisions(&self, tuning: &Tuning) -> Vec<Decision> {
        let of_branch = |branch: &Branch| match &branch.source {
            Source::Splits(scan) => cutting(scan, tuning),
            Source::Pieces(_) => None,
        };
        self.branches.iter().filter_map(of_branch).collect()
    }

    /// Finds out whether the rows should stay in one task. However few, they do not if they may turn out costly, because
    /// no time slice can cut beneath an operator that needs them all.
    pub(super) fn narrowed(mut self, tuning: &Tuning) -> Result<Self> {
        let is_single = match &self.assignments(tuning)[..] {
            [only] if tuning.time_slices == TimeSlices::Off || only.rows() <= 1 => true,
            [only] => !has_uneven_rows(&only.as_piece(0)?)?,
            _ => false,
        };
        self.distribution = if is_single { Distribution::Single } else { Distribution::Any };
        Ok(self)
    }

    pub(super) fn is_single(&self) -> bool {
        self.distribution == Distribution::Single
    }

    /// Appends an operator to the pipeline. It must be right however the rows are divided among tasks.
    pub fn map(self, label: String, operator: impl Fn(Plan) -> Result<Plan> + Send + Sync + 'static) -> Result<Self> {
        self.map_by_task(label, Arc::new(move |rows, _| operator(rows)))
    }

    /// Appends an operator that only renames or reorders columns, and so is not shown.
    pub(super) fn unlisted(self, operator: impl Fn(Plan) -> Result<Plan> + Send + Sync + 'static) -> Result<Self> {
        let mut mapped = self.map(String::new(), operator)?;
        mapped.outline = mapped.outline.inputs.remove(0);
        Ok(mapped)
    }

    pub(super) fn map_by_task(mut self, label: String, operator: Operator) -> Result<Self> {
        self.schema = operator(Arc::new(EmptyExec::new(self.schema)), &Place::of(0))?.schema();
        for branch in &mut self.branches {
            branch.pipeline.push(Arc::clone(&operator));
        }
        self.outline = Outline::new(label, vec![self.outline]);
        self.distribution = self.distribution.forgotten();
        Ok(self)
    }

    /// Repeats a node that needs no rows but its own task's.
    pub fn apply(self, node: &Plan) -> Result<Self> {
        let distribution = self.distribution.after(node);
        let node = Arc::clone(node);
        let applied =
            self.map(label(&node), move |input| replace_children_if_necessary(Arc::clone(&node), vec![input]));
        Ok(applied?.distributed(distribution))
    }

    /// Keeps some columns, under the names of a schema.
    pub(super) fn select(self, columns: Vec<usize>, schema: SchemaRef) -> Result<Self> {
        let distribution = self.distribution.projected(&columns.iter().copied().map(Some).collect_vec());
        let values = columns.iter().map(|column| named_column(&self.schema, *column)).collect_vec();
        let selected = self.unlisted(move |rows| {
            Ok(SequenceExec::plan(Arc::clone(&schema), vec![Arc::new(ProjectionExec::try_new(values.clone(), rows)?)]))
        });
        Ok(selected?.distributed(distribution))
    }

    pub(super) fn distributed(self, distribution: Distribution) -> Self {
        Self { distribution, ..self }
    }

    pub(super) fn distribution(&self) -> &Distribution {
        &self.distribution
    }

    /// Whether an operator on whole groups can do without a shuffle. It does not where rows may turn out costly, because
    /// no time slice can cut beneath it.
    pub(super) fn can_keep_groups(&self, keys: &[PhysicalExprRef], tuning: &Tuning) -> Result<bool> {
        Ok(tuning.balance
            && self.distribution.groups(keys)
            && !has_uneven_rows(&self.assignments(tuning)[0].as_piece(0)?)?)
    }

    /// Puts an operator that must see whole groups into each piece, where no time slice can part them.
    pub(super) fn map_groups(
        mut self,
        keys: &[PhysicalExprRef],
        tuning: &Tuning,
        label: String,
        operator: impl Fn(Plan) -> Result<Plan>,
    ) -> Result<Self> {
        if !self.distribution.groups(keys) {
            return internal_err!("{label} needs rows that are grouped by its keys");
        }
        let mut tasks = Vec::new();
        for (task, Assignment { pieces, pipeline }) in self.assignments(tuning).into_iter().enumerate() {
            let alone = |piece| Assignment { pieces: vec![piece], pipeline: Arc::clone(&pipeline) }.as_piece(task);
            tasks.push(pieces.into_iter().map(|piece| operator(alone(piece)?)).collect::<Result<_>>()?);
        }
        self.schema = operator(Arc::new(EmptyExec::new(Arc::clone(&self.schema))))?.schema();
        Ok(self.with_source(tasks, label).decided([Decision::new(
            "skip_shuffle",
            true,
            "the rows are already grouped by the key",
        )]))
    }

    fn with_source(mut self, tasks: Vec<Vec<Plan>>, label: String) -> Self {
        let pipeline = Pipeline::new(Arc::clone(&self.schema));
        self.branches = vec![Branch { source: Source::Pieces(tasks), pipeline }];
        self.outline = Outline::new(label, vec![self.outline]);
        self.distribution = self.distribution.forgotten();
        self
    }

    /// Adds an operator that must see all rows.
    pub(super) fn map_all(
        self,
        tuning: &Tuning,
        label: String,
        operator: impl Fn(Plan) -> Result<Plan>,
    ) -> Result<Self> {
        if !self.is_single() {
            return internal_err!("{label} needs all rows in one task");
        }
        self.fix_tasks(tuning, label, |rows, _| operator(rows))
    }

    /// Adds an operator whose result depends on where tasks begin and end. So they are cut now, and each becomes one
    /// piece of a new source.
    pub(super) fn fix_tasks(
        mut self,
        tuning: &Tuning,
        label: String,
        operator: impl Fn(Plan, usize) -> Result<Plan>,
    ) -> Result<Self> {
        let assignments = self.assignments(tuning);
        let piece = |(task, assignment): (usize, &Assignment)| Ok(vec![operator(assignment.as_piece(task)?, task)?]);
        let tasks: Vec<Vec<Plan>> = assignments.iter().enumerate().map(piece).collect::<Result<_>>()?;
        self.decisions.extend(self.late_decisions(tuning));
        self.schema = tasks[0][0].schema();
        Ok(self.with_source(tasks, label))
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
        let weight = parts.iter().map(|part| part.weight).sum();
        let mut union = Self::new(Arc::clone(&schema), Vec::new(), weight, Outline::new("Union", Vec::new()));
        let relabel: Operator = Arc::new(move |rows, _| Ok(SequenceExec::plan(Arc::clone(&schema), vec![rows])));
        union.branches.clear();
        for part in parts {
            union
                .branches
                .extend(part.branches.into_iter().update(|branch| branch.pipeline.push(Arc::clone(&relabel))));
            union.outline.inputs.push(part.outline);
            union.steps.extend(part.steps);
            union.partition_rows.extend(part.partition_rows);
            union = union.decided(part.decisions).with_hot_keys(part.hot_keys);
        }
        union
    }
}

#[derive(Clone)]
pub struct Exchanged {
    pub stage: u32,
    pub shuffle: Arc<Shuffle>,
    /// For each of the shuffle's outputs, the planned task that it comes of. Time slices make several of one.
    pub origins: Vec<usize>,
    pub outline: Outline,
}

impl Exchanged {
    /// The outputs that hold the rows of some planned tasks.
    pub fn outputs_of(&self, tasks: Range<usize>) -> Range<usize> {
        let first_of = |task| self.origins.partition_point(|origin| *origin < task);
        first_of(tasks.start)..first_of(tasks.end)
    }

    /// One task that reads everything.
    pub fn gathered(self) -> Fragment {
        let all = self.shuffle.buckets();
        let tasks = vec![vec![self.shuffle.read(all.clone())]];
        let rows = Fragment::new(Arc::clone(&self.shuffle.schema), tasks, self.shuffle.size(all).bytes, self.outline);
        Fragment { distribution: Distribution::Single, ..rows }
    }

    /// For a second reader, whose outline need not repeat the stage's whole plan.
    pub fn mention(&self) -> Outline {
        Outline { stage: Some(self.stage), ..Outline::new(format!("ShuffleQueryStage {}", self.stage), Vec::new()) }
    }
}
