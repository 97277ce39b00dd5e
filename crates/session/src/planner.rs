//! From the binder's draft to a plan of operators, for one partition.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::{Result as PlannerResult, internal_err};
use datafusion::execution::SessionState;
use datafusion::execution::context::QueryPlanner;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::{LogicalPlan, UserDefinedLogicalNode};
use datafusion::physical_planner::{DefaultPhysicalPlanner, ExtensionPlanner, PhysicalPlanner};
use unskew_binder::{CallPython, Draft, Generate, NumberRows};
use unskew_engine::operators::{GenerateExec, Generator, GeneratorStep, NumberRowsExec, PythonExec};
use unskew_engine::{Plan, base_state, error_of, raised};
use unskew_plan::Result;
use unskew_python::{Call, Environment};
use unskew_stores::Stores;

use crate::stack::poll_on_large_stack;

pub fn state(runtime: Arc<RuntimeEnv>, stores: Arc<Stores>, python: QueryEnvironment) -> Arc<SessionState> {
    let mut state = base_state(runtime, stores).with_query_planner(Arc::new(Planner)).build();
    state.config_mut().set_extension(Arc::new(python));
    Arc::new(state)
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
        state: &dyn Session,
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
            ([input], _) if let Some(call) = node.as_any().downcast_ref() => Some(python_exec(call, input, state)?),
            _ => None,
        })
    }
}

fn python_exec(node: &CallPython, input: &Plan, state: &dyn Session) -> PlannerResult<Plan> {
    let Some(python) = state.config().get_extension::<QueryEnvironment>() else {
        return internal_err!("a query has no session");
    };
    let call = Call::new(Arc::clone(&node.work), python.0.clone().map_err(raised)?);
    let place = |name: &String| input.schema().index_of(name);
    let sent = node.sent.iter().map(place).collect::<Result<_, _>>()?;
    let schema = Arc::clone(UserDefinedLogicalNode::schema(node).inner());
    Ok(Arc::new(PythonExec::new(Arc::clone(input), Arc::new(call), sent, node.division.try_map(place)?, schema)))
}

/// An error here matters only to a query that calls a Python function.
pub struct QueryEnvironment(pub Result<Arc<Environment>>);
