//! Runs several plans one after another, so that one task can hold many pieces that each fit the cache.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::execution_plan::{replace_children_if_necessary, reset_plan_states};
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{ExecutionPlan, PlanProperties};
use futures::{StreamExt, TryStreamExt, stream};
use unskew_tables::{operator_basics, single_partition};

use super::{CompactExec, PacedExec, batch_of, display_name};
use crate::Plan;
use crate::counters::Counters;
use crate::slice::{Slicer, gated};

#[derive(Clone, Debug)]
pub struct SequenceExec {
    pieces: Vec<Plan>,
    /// Whether these are the task's own pieces, at which a time slice may stop it.
    pub is_source: bool,
    properties: Arc<PlanProperties>,
}

impl SequenceExec {
    /// The pieces may differ from `schema` in their columns' names and nullability.
    pub fn plan(schema: SchemaRef, pieces: Vec<Plan>) -> Plan {
        Self::with_role(schema, pieces, false)
    }

    /// A task has at most one source.
    pub fn with_role(schema: SchemaRef, pieces: Vec<Plan>, is_source: bool) -> Plan {
        Arc::new(Self { pieces, is_source, properties: single_partition(schema) })
    }
}

display_name!(SequenceExec);

impl ExecutionPlan for SequenceExec {
    operator_basics!("SequenceExec", [pieces]);

    fn execute(&self, _: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let schema = self.schema();
        let slicer = Slicer::of(&context).filter(|_| self.is_source);
        let begun = self.pieces.clone().into_iter().enumerate().map_while(move |(index, piece)| match &slicer {
            Some(slicer) => gated(slicer, index, &piece),
            None => Some(Ok(piece)),
        });
        let pieces = stream::iter(begun.fuse()).map(move |piece| run_plan(piece?, Arc::clone(&context)));
        let batches = pieces.try_flatten().map(move |batch| {
            let (_, columns, rows) = batch?.into_parts();
            batch_of(&schema, columns, rows)
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }
}

/// Runs a fresh copy of a plan, because a join keeps its hash table for as long as its node lives.
pub fn run_plan(plan: Plan, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
    let plan = paced(reset_plan_states(plan)?)?;
    let counters = Counters::of(&context);
    let schema = plan.schema();
    let rows = plan.execute(0, context)?;
    let count_spills = async move {
        let counted = plan.apply(|node| {
            let spilled = node.metrics().and_then(|metrics| metrics.spilled_bytes());
            counters.spill_bytes.fetch_add(spilled.unwrap_or(0) as u64, Relaxed);
            Ok(TreeNodeRecursion::Continue)
        });
        counted.err().map(Err)
    };
    let rows = rows.chain(stream::once(count_spills).filter_map(std::future::ready));
    Ok(Box::pin(RecordBatchStreamAdapter::new(schema, rows)))
}

/// Paces the projections and filters of one piece. The pieces within it are paced when they begin.
fn paced(plan: Plan) -> Result<Plan> {
    let pace = |node: Plan| {
        if node.is::<SequenceExec>() {
            return Ok(Transformed::new(node, false, TreeNodeRecursion::Jump));
        }
        if node.is::<SortExec>() && node.fetch().is_some() {
            let gathering = Arc::new(CompactExec::new(Arc::clone(node.children()[0])));
            return Ok(Transformed::yes(replace_children_if_necessary(node, vec![gathering])?));
        }
        Ok(PacedExec::replacing(&node)?.map_or(Transformed::no(node), Transformed::yes))
    };
    Ok(plan.transform_down(pace)?.data)
}
