//! Where a table's log is found.

use std::sync::Arc;

use unskew_stores::Location;

use super::iceberg::Rest;

#[derive(Clone)]
pub enum Address {
    Delta(Location),
    /// A table's folder, or one of its metadata files.
    Iceberg(Location),
    Rest(Arc<Rest>, Vec<String>),
}

impl std::fmt::Display for Address {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Delta(location) | Self::Iceberg(location) => location.fmt(f),
            Self::Rest(catalog, name) => write!(f, "{}.{}", catalog.name, name.join(".")),
        }
    }
}
