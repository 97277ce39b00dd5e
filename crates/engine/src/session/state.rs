//! DataFusion, set up to plan for one partition. The driver does all the dividing.

use std::sync::Arc;

use datafusion::execution::SessionState;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::physical_optimizer::filter_pushdown::FilterPushdown;
use datafusion::physical_optimizer::projection_pushdown::ProjectionPushdown;
use datafusion::prelude::SessionConfig;

pub fn base_state(runtime: Arc<RuntimeEnv>, time_zone: &str) -> SessionState {
    let mut config = SessionConfig::new().with_target_partitions(1);
    let options = config.options_mut();
    // These share state among the partitions of one plan, or loop over a plan, which tasks cannot.
    options.optimizer.enable_dynamic_filter_pushdown = false;
    options.optimizer.enable_physical_uncorrelated_scalar_subquery = false;
    options.execution.enable_file_stream_work_stealing = false;
    options.execution.enable_recursive_ctes = false;
    unskew_dialect::session(config, time_zone)
        .with_runtime_env(runtime)
        // DataFusion's other physical rules rely on one task seeing all rows in order: they drop sorts and limits.
        .with_physical_optimizer_rules(vec![Arc::new(FilterPushdown::new()), Arc::new(ProjectionPushdown::new())])
        .build()
}
