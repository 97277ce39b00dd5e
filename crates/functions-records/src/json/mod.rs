//! Functions on JSON text.

mod documents;
pub mod inference;
mod layout;
pub mod lookups;
mod path;
pub mod reading;
pub mod writing;
