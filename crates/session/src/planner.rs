//! From the binder's draft to a plan of operators, for one partition.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::Result as PlannerResult;
use datafusion::execution::SessionState;
use datafusion::execution::context::QueryPlanner;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::{LogicalPlan, UserDefinedLogicalNode};
use datafusion::physical_planner::{DefaultPhysicalPlanner, ExtensionPlanner, PhysicalPlanner};
use unskew_binder::{Draft, Generate, NumberRows};
use unskew_engine::operators::{GenerateExec, Generator, GeneratorStep, NumberRowsExec};
use unskew_engine::{Plan, base_state, error_of};
use unskew_plan::Result;
use unskew_tables::Stores;

use crate::stack::poll_on_large_stack;

pub fn state(runtime: Arc<RuntimeEnv>, stores: Arc<Stores>) -> Arc<SessionState> {
    Arc::new(base_state(runtime, stores).with_query_planner(Arc::new(Planner)).build())
}

/// This reads the footers that the plan's scans need.
pub async fn physical_plan(state: &Arc<SessionState>, draft: Draft) -> Result<Plan> {
    let state = Arc::clone(state);
    poll_on_large_stack(async move {
        let optimized = draft.optimized(&*state)?;
        Planner.create_physical_plan(&optimized, &*state).await.map_err(error_of)
    })
    .await
}

/// DataFusion's planner, which also knows the binder's own nodes.
#[derive(Debug)]
struct Planner;

#[async_trait]
impl QueryPlanner for Planner {
    async fn create_physical_plan(&self, plan: &LogicalPlan, state: &dyn Session) -> PlannerResult<Plan> {
        DefaultPhysicalPlanner::with_extension_planners(vec![Arc::new(Planner)]).create_physical_plan(plan, state).await
    }
}

#[async_trait]
impl ExtensionPlanner for Planner {
    async fn plan_extension(
        &self,
        _: &dyn PhysicalPlanner,
        node: &dyn UserDefinedLogicalNode,
        _: &[&LogicalPlan],
        inputs: &[Plan],
        _: &dyn Session,
        _: &PhysicalPlanningContext,
    ) -> PlannerResult<Option<Plan>> {
        Ok(match (inputs, node.schema().fields().last()) {
            ([input], Some(id)) if let Some(NumberRows { parts, .. }) = node.as_any().downcast_ref() => {
                let mut exec = NumberRowsExec::starting_at(Arc::clone(input), id.name(), 0);
                exec.parts = parts.as_ref().map(|parts| parts.renamed(|name| input.schema().index_of(name).ok()));
                Some(Arc::new(exec))
            }
            ([input], _)
                if let Some(&Generate { column, is_outer, may_be_uneven, .. }) = node.as_any().downcast_ref() =>
            {
                let generator = Generator { column, is_outer, may_be_uneven, step: GeneratorStep::Elements };
                Some(GenerateExec::plan(Arc::clone(input), generator, Arc::clone(node.schema().inner())))
            }
            _ => None,
        })
    }
}
