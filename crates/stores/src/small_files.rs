//! Scripts, reports and other files that are read or written whole.

use bytes::Bytes;
use datafusion::common::Result;
use object_store::ObjectStoreExt;

use crate::location::{LOCAL, Location, about};
use crate::stores::Stores;

/// Reads a small file whole.
pub async fn read_file(stores: &Stores, path: &str) -> Result<Bytes> {
    let location = Location::parse(path)?;
    if location.local().is_some() {
        // Unlike a store, this also reads pipes such as `<(...)`.
        return std::fs::read(path.trim_start_matches(LOCAL)).map(Bytes::from).map_err(|error| about(path, error));
    }
    let found = location.store(stores)?.get(&location.path()?).await.map_err(|error| about(path, error))?;
    found.bytes().await.map_err(|error| about(path, error))
}

/// Replaces a small file in one step.
pub async fn write_file(stores: &Stores, path: &str, contents: Vec<u8>) -> Result<()> {
    let location = Location::parse(path)?;
    if let Some(device) = location.local().filter(|local| local.exists() && !local.is_file()) {
        return std::fs::write(device, contents).map_err(|error| about(path, error));
    }
    location.store(stores)?.put(&location.path()?, contents.into()).await.map_err(|error| about(path, error))?;
    Ok(())
}
