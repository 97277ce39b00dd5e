//! The adaptive engine: it runs a DataFusion plan stage by stage, and cuts each stage by what the last one measured.
//!
//! It knows no SQL and no function.

pub mod backend;
mod bounded;
mod counters;
mod driver;
mod embedded;
mod error;
mod explain;
mod join_kind;
pub mod operators;
mod pool;
mod record;
pub mod resources;
pub mod shuffle;
pub mod slice;
mod state;
pub mod task;

pub use driver::{Driver, Fragment, StoredRows};
pub use embedded::Embedded;
pub use error::{BAD_SETTING, FAILURE, error_of, raised};
pub use explain::{bare_outline, stage_table};
pub use record::{Event, Listener, Record};
pub use state::base_state;

pub type Plan = std::sync::Arc<dyn datafusion::physical_plan::ExecutionPlan>;
