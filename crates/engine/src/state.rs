//! DataFusion, set up to plan for one partition. The driver does all the dividing.

use std::sync::Arc;

use datafusion::execution::SessionStateBuilder;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::physical_optimizer::projection_pushdown::ProjectionPushdown;
use datafusion::prelude::SessionConfig;
use unskew_stores::Stores;
use unskew_tables::NarrowStructs;

/// It knows no function and no logical rule: a plan arrives optimized, and holds the functions that it calls.
pub fn base_state(runtime: Arc<RuntimeEnv>, stores: Arc<Stores>) -> SessionStateBuilder {
    let mut config = SessionConfig::new().with_target_partitions(1).with_extension(stores);
    let options = config.options_mut();
    // These share state among the partitions of one plan, or loop over a plan, which tasks cannot.
    options.optimizer.enable_dynamic_filter_pushdown = false;
    options.optimizer.enable_physical_uncorrelated_scalar_subquery = false;
    options.execution.enable_recursive_ctes = false;
    // Moving struct accesses towards the scan fails on renamed columns. `NarrowStructs` does that work.
    options.optimizer.enable_leaf_expression_pushdown = false;
    SessionStateBuilder::new()
        .with_config(config)
        .with_runtime_env(runtime)
        .with_analyzer_rules(Vec::new())
        .with_optimizer_rules(Vec::new())
        // DataFusion's other physical rules rely on one task seeing all rows in order: they drop sorts and limits.
        .with_physical_optimizer_rules(vec![Arc::new(ProjectionPushdown::new()), Arc::new(NarrowStructs)])
}
