//! Functions on JSON text.

pub mod documents;
pub mod inference;
mod layout;
pub mod lookups;
mod path;
pub mod reading;
pub mod writing;
