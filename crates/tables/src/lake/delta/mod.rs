//! Delta Lake. The kernel replays the log, decodes deletion vectors and writes checkpoints.
//!
//! A commit's JSON is our own, because the kernel's transactions cannot replace a schema, set a property, or write a
//! table that has constraints or a change feed.

mod actions;
mod commit;
mod features;
mod kernel;
mod log;
mod schema;
mod statistics;

pub use self::commit::CHANGE_FOLDER;
pub use self::features::CHANGE_FEED;
pub use self::log::{draft, load};
