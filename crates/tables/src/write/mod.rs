//! Output that appears whole or not at all. Earlier output is touched only after the query has succeeded.

mod commit;
mod destination;
mod exec;
mod existing;
mod folder;
mod format;
mod logged;
mod remove;
mod single;
mod staged;
mod staging;
mod summary;
mod upload;

use arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use futures::StreamExt;
use unskew_stores::{Location, Stores, about};

pub use self::destination::{Destination, Receipt, Replacing, SaveMode};
pub use self::exec::{WriteExec, Writers};
pub use self::folder::FolderWrite;
pub use self::logged::{LoggedFiles, NewFile};
pub use self::remove::remove;
use self::single::FileWrite;
pub use self::summary::ColumnSummary;
use crate::context::Context;
use crate::format::Format;

/// A destination that has been checked.
pub enum Output {
    File(Box<FileWrite>),
    Folder(Box<FolderWrite>),
}

impl Output {
    pub async fn prepare(context: &Context, destination: Destination, schema: SchemaRef) -> Result<Self> {
        let path = &destination.path;
        let named_format = Format::of_file(path.trim_end_matches('/')).filter(|_| destination.format.is_none());
        let is_folder = named_format.is_none()
            || path.ends_with('/')
            || !destination.partition_by.is_empty()
            || exists_as_folder(&context.stores, &Location::parse(path)?).await?;
        match named_format {
            Some(format) if !is_folder => {
                Ok(Self::File(Box::new(FileWrite::prepare(context, destination, format, schema).await?)))
            }
            None | Some(Format::Parquet) => {
                Ok(Self::Folder(Box::new(FolderWrite::prepare(context, destination, schema).await?)))
            }
            Some(_) => Err(about(path, "a folder is written as Parquet, so its name cannot end in another format")),
        }
    }
}

/// A store would take a file beside a folder of the same name, such as Spark's `out.parquet`, and readers would not see it.
async fn exists_as_folder(stores: &Stores, path: &Location) -> Result<bool> {
    if let Some(local) = path.local() {
        return Ok(local.is_dir());
    }
    // Whoever may write one object need not be allowed to list.
    Ok(matches!(path.store(stores)?.list(Some(&path.path()?)).next().await, Some(Ok(_))))
}
