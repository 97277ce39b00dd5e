//! What the names of a session stand for.
//!
//! A name is looked for among the temporary views, then among the tables that were given on the command line, then in the
//! warehouse, and last as a format and a path.

mod cache;
pub(crate) mod conditions;
mod given;
mod lookup;
mod names;
mod state;
mod views;

pub use self::lookup::scan_files;
pub(crate) use self::lookup::{Lookup, Reads};
pub(crate) use self::names::{Named, database_name};
pub use self::names::{TableInfo, TableKind};
pub(crate) use self::state::{Address, CATALOG, Catalog, GLOBAL_DATABASE, TemporaryView, Variable, ViewRows};
