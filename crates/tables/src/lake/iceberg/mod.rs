//! Iceberg. The library parses and writes metadata and manifests.
//!
//! Choosing files and committing are our own, because the library's transactions only append, and its scans have another
//! Arrow's types.

mod catalog;
mod commit;
mod deletes;
mod folder;
mod log;
mod manifests;
mod metadata;
mod rest;
mod schema;
mod values;
mod widening;

pub use self::catalog::Catalog;
pub use self::folder::is_metadata_file;
pub use self::log::{draft, load};
pub use self::rest::Rest;

fn failure(error: iceberg::Error) -> datafusion::common::DataFusionError {
    let cause = std::error::Error::source(&error).map(|cause| format!(": {cause}")).unwrap_or_default();
    datafusion::common::exec_datafusion_err!("{}{cause}", error.message())
}
