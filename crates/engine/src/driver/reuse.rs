//! Computes an aggregate or a window once, however often the plan holds it.
//!
//! A common table, or a DataFrame, is written out for each use, so that each use's filters reach its scans. Where two
//! uses have come out the same, their rows are stored once and read twice.

use std::collections::HashMap;
use std::fmt::Write;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Result, internal_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::AggregateUDF;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::union::UnionExec;
use datafusion::physical_plan::{ExecutionPlan, PlanProperties};
use itertools::Itertools;
use tokio::sync::OnceCell;
use unskew_core::profile::Decision;
use unskew_tables::{ScanExec, operator_basics, single_partition};

use super::join::Join;
use super::state::Driver;
use super::window::Window;
use super::{Fragment, StoredRows};
use crate::Plan;
use crate::operators::{GenerateExec, NumberRowsExec, SequenceExec, display_name};

#[derive(Debug)]
struct Original {
    plan: Plan,
    uses: usize,
    rows: OnceCell<StoredRows>,
}

/// Stands in a plan until the driver divides it.
#[derive(Clone, Debug)]
pub(super) struct ReusedExec {
    original: Arc<Original>,
    properties: Arc<PlanProperties>,
}

impl ReusedExec {
    pub fn plan(&self) -> &Plan {
        &self.original.plan
    }
}

display_name!(ReusedExec);

impl ExecutionPlan for ReusedExec {
    operator_basics!("ReusedExec");

    fn execute(&self, _: usize, _: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        internal_err!("reused rows are read through the driver")
    }
}

impl Driver {
    pub(super) async fn reuse(&self, reused: &ReusedExec) -> Result<Fragment> {
        let Original { plan, uses, rows } = &*reused.original;
        let compute = || async {
            let decision = Decision::new("compute_once", true, format!("the plan reads these rows {uses} times"));
            self.store(self.distribute(plan).await?.decided([decision])).await
        };
        let stored = rows.get_or_try_init(compute).await?;
        self.waits.add([stored.stage]);
        let schema = reused.schema();
        let renamed = move |rows| Ok(SequenceExec::plan(Arc::clone(&schema), vec![rows]));
        self.read_stored(stored).map("ReusedExchange".to_owned(), renamed)
    }
}

/// All that decides a node's rows. The names of columns do not.
#[derive(Default, PartialEq, Eq, Hash)]
struct Signature {
    details: String,
    exprs: Vec<PhysicalExprRef>,
    functions: Vec<AggregateUDF>,
    inputs: Vec<usize>,
}

impl Signature {
    fn add(&mut self, details: impl std::fmt::Debug, exprs: impl IntoIterator<Item = PhysicalExprRef>) -> Option<()> {
        let nameless = |part: PhysicalExprRef| {
            let column = part.downcast_ref::<Column>().map(|column| Column::new("", column.index()));
            Ok(column.map_or(Transformed::no(part), |column| Transformed::yes(Arc::new(column))))
        };
        for expr in exprs {
            self.exprs.push(expr.transform(nameless).ok()?.data);
        }
        write!(self.details, "{details:?} {};", self.exprs.len()).ok()
    }

    /// `None` for a node that is never taken for another.
    fn of(node: &Plan, inputs: Vec<usize>) -> Option<Self> {
        let mut signature = Self { inputs, ..Self::default() };
        signature.add((node.name(), node.fetch()), [])?;
        if let Some(projection) = node.downcast_ref::<ProjectionExec>() {
            signature.add((), projection.expr().iter().map(|column| Arc::clone(&column.expr)))?;
        } else if let Some(filter) = node.downcast_ref::<FilterExec>() {
            signature.add(filter.projection(), [Arc::clone(filter.predicate())])?;
        } else if let Some(join) = Join::of(node) {
            signature.add((join.join_type, join.null_equality, &join.projection), join.on.iter().flatten().cloned())?;
            let filter = join.filter.as_ref();
            signature.add(filter.map(|it| it.column_indices()), filter.map(|it| Arc::clone(it.expression())))?;
        } else if let Some(aggregate) = node.downcast_ref::<AggregateExec>() {
            let keys = aggregate.group_expr();
            signature.add((aggregate.mode(), keys.groups()), keys.input_exprs())?;
            for (call, filter) in aggregate.aggr_expr().iter().zip(aggregate.filter_expr()) {
                signature.functions.push(call.fun().clone());
                signature.add((call.is_distinct(), call.ignore_nulls()), call.expressions())?;
                signature.add((), filter.clone())?;
                call.order_bys().iter().try_for_each(|key| signature.add(key.options, [Arc::clone(&key.expr)]))?;
            }
        } else if let Some(exec) = node.downcast_ref::<GenerateExec>() {
            signature.add(exec.generator, [])?;
        } else if let Some(spec) = Window::spec_of(node) {
            signature.add(&spec.shape, spec.exprs)?;
            signature.functions.extend(spec.aggregators.iter().map(|function| AggregateUDF::clone(function)));
        } else if !node.is::<UnionExec>() {
            return None;
        }
        Some(signature)
    }
}

/// Nodes that give the same rows.
struct Class {
    first: Plan,
    inputs: Vec<usize>,
    /// Whether an aggregate or a window gives its rows. A join above that runs for each use, with each use's filters.
    is_costly: bool,
    uses: usize,
    original: Option<Arc<Original>>,
}

#[derive(Default)]
struct Classes {
    all: Vec<Class>,
    by_signature: HashMap<Signature, usize>,
    scans: Vec<(ScanExec, usize)>,
}

fn is_costly(node: &Plan) -> bool {
    node.downcast_ref::<AggregateExec>().is_some_and(|it| *it.mode() != AggregateMode::Partial) || Window::is(node)
}

impl Classes {
    fn classify(&mut self, node: &Plan) -> usize {
        // A row's id depends on how all stages beneath it were cut, so nothing there is shared.
        let children = if node.is::<NumberRowsExec>() { Vec::new() } else { node.children() };
        let inputs = children.into_iter().map(|input| self.classify(input)).collect_vec();
        let new = self.all.len();
        let class = match node.downcast_ref::<ScanExec>() {
            Some(scan) if let Some((_, class)) = self.scans.iter().find(|(known, _)| known.is_same(scan)) => *class,
            Some(scan) => {
                self.scans.push((scan.clone(), new));
                new
            }
            None => Signature::of(node, inputs.clone()).map_or(new, |it| *self.by_signature.entry(it).or_insert(new)),
        };
        if class == new {
            let only_passes_on = node.is::<ProjectionExec>() || node.is::<FilterExec>() || node.is::<UnionExec>();
            let is_costly =
                is_costly(node) || (only_passes_on && inputs.iter().all(|input| self.all[*input].is_costly));
            self.all.push(Class { first: Arc::clone(node), inputs, is_costly, uses: 0, original: None });
        }
        class
    }

    /// What lies beneath stored rows is computed only for their first use.
    fn count_use(&mut self, class: usize) {
        self.all[class].uses += 1;
        if self.all[class].uses == 1 || !self.all[class].is_costly {
            for input in self.all[class].inputs.clone() {
                self.count_use(input);
            }
        }
    }

    fn rewrite(&mut self, node: &Plan, class: usize) -> Result<Plan> {
        let Class { first, is_costly, uses, original, .. } = &self.all[class];
        if !is_costly || *uses < 2 {
            return self.rewrite_inputs(node, class);
        }
        let first = Arc::clone(first);
        let uses = *uses;
        let original = match original.clone() {
            Some(original) => original,
            None => Arc::new(Original { plan: self.rewrite_inputs(&first, class)?, uses, rows: OnceCell::new() }),
        };
        self.all[class].original = Some(Arc::clone(&original));
        Ok(Arc::new(ReusedExec { original, properties: single_partition(node.schema()) }))
    }

    fn rewrite_inputs(&mut self, node: &Plan, class: usize) -> Result<Plan> {
        let classes = self.all[class].inputs.clone();
        if classes.is_empty() {
            return Ok(Arc::clone(node));
        }
        let inputs = node.children().into_iter().zip(classes).map(|(input, class)| self.rewrite(input, class));
        replace_children_if_necessary(Arc::clone(node), inputs.try_collect()?)
    }
}

pub(super) fn computing_once(plan: Plan) -> Result<Plan> {
    let mut costly = 0;
    plan.apply(|node| {
        costly += usize::from(is_costly(node));
        Ok(TreeNodeRecursion::Continue)
    })?;
    if costly < 2 {
        return Ok(plan);
    }
    let mut classes = Classes::default();
    let root = classes.classify(&plan);
    classes.count_use(root);
    classes.rewrite(&plan, root)
}
