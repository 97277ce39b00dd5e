//! Settings, the profile, and the arithmetic that decides how work is divided. Nothing here knows DataFusion.

pub mod privacy;
pub mod profile;
pub mod progress;
pub mod rules;
pub mod settings;
pub mod units;
pub mod variables;
