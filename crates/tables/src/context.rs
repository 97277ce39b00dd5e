//! What a session brings to each read and write.

use std::sync::Arc;

use unskew_core::settings::Settings;
use unskew_plan::Semantics;
use unskew_stores::Stores;

#[derive(Clone)]
pub struct Context {
    pub stores: Arc<Stores>,
    pub settings: Settings,
    /// The session's time zone.
    pub zone: String,
    pub manner: Manner,
}

impl Context {
    pub fn semantics(&self) -> Semantics {
        self.settings.semantics(&self.zone)
    }
}

/// Whose rules apply where the options are silent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Manner {
    /// Spark's defaults, as for `spark.read` and `df.write`.
    Spark,
    /// The command line's: the files show what they are, and what they leave ambiguous is refused.
    Detect,
}
