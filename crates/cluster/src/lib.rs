//! The backend that runs tasks on Apache Ballista.
//!
//! Each attempt of a task is a Ballista job. Ballista places it, and serves the file that it writes. The driver remembers
//! how each file was made, so that it can have a lost one made again. The scheduler's process takes the pulse of the
//! executors, and keeps work away from those that are slow or silent.

mod codec;
mod executor;
mod fetch;
mod gate;
mod jobs;
mod lineage;
mod members;
mod metrics;
mod network;
mod pulse;
mod read_ahead;
mod relay;
mod scheduler;
mod servers;
mod tables;
mod wire;

pub use codec::Functions;
pub use lineage::Cluster;
#[cfg(feature = "simulation")]
pub use lineage::simulated::Simulated;
pub use members::{Member, Members};
pub use network::{Network, SchedulerUrl};
pub use servers::{ExecutorOptions, run_executor, run_scheduler};
