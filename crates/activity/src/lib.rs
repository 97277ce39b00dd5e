//! The queries of a process, as its log, its metrics and its live page know them.
//!
//! A query here is what a user asked for: a statement of a script, or an action of a DataFrame. [`Activity::watch`] wraps
//! all its work, from parsing to the commit. Each plan that the engine runs on its behalf says so with [`note_run`].

mod current;
mod entry;
mod metrics;
mod registry;
#[cfg(test)]
mod tests;

pub use self::current::{carrying_current, list_current, note_run};
pub use self::entry::{Description, Ending, Entry, Outcome, Subject};
pub use self::registry::{Activity, OPERATION_CANCELED};
