//! What the page shows, and to whom.

use std::sync::Arc;

use futures::future::BoxFuture;
use unskew_activity::Activity;

pub struct Executor {
    pub address: String,
    pub slots: usize,
    pub version: String,
}

/// Asks a cluster's scheduler for the executors that are in service.
pub type Executors = Arc<dyn Fn() -> BoxFuture<'static, unskew_plan::Result<Vec<Executor>>> + Send + Sync>;

pub struct Site {
    pub activity: Arc<Activity>,
    /// Without one, the page answers only under an address or `localhost`.
    pub token: Option<String>,
    pub executors: Option<Executors>,
}
