//! Diagnosis: what went wrong in a Spark application, how runs are moving, and a page that shows a run.
//! Nothing here knows DataFusion.

mod baseline;
mod distribution;
mod doctor;
mod findings;
pub mod history;
mod log;
#[cfg(test)]
mod made_up;
pub mod report;
pub mod text;
mod times;

pub use doctor::Diagnosis;
pub use findings::Finding;
pub use log::{Application, LogError, QueryUsage};
