//! Folders that are not one table: a folder of tables, of saved runs, or of an event log's parts.

use std::io::Write;
use std::path::{Path, PathBuf};

use datafusion::common::Result;
use futures::TryStreamExt;
use object_store::{ListResult, ObjectStoreExt};
use unskew_stores::{Location, Stores, about};

use super::names::is_hidden;
use crate::conditions::{PATH_NOT_FOUND, blame};
use crate::format::Format;
use crate::journal::list_all;

async fn entries(stores: &Stores, folder: &Location) -> Result<ListResult> {
    folder.store(stores)?.list_with_delimiter(Some(&folder.path()?)).await.map_err(|error| about(folder, error))
}

/// The name and path of each table in a folder.
pub async fn list_tables(stores: &Stores, folder: &str) -> Result<Vec<(String, String)>> {
    let root = Location::parse(folder)?;
    if root.local().is_some_and(|path| !path.is_dir()) {
        return Err(about(folder, "no such folder"));
    }
    let found = entries(stores, &root).await?;
    let files = found.objects.iter().map(|file| &file.location).filter(|path| Format::of_file(path.as_ref()).is_some());
    let names = files.chain(&found.common_prefixes).filter_map(|path| path.filename()).filter(|name| !is_hidden(name));
    let table = |name: &str| (name.split('.').next().unwrap_or(name).to_owned(), root.join(name).to_string());
    Ok(names.map(table).collect())
}

/// The files directly in a folder.
pub async fn list_folder(stores: &Stores, folder: &str) -> Result<Vec<String>> {
    let root = Location::parse(folder)?;
    Ok(entries(stores, &root).await?.objects.into_iter().map(|file| root.at(file.location).to_string()).collect())
}

/// The path of a local file or folder, or of a copy in `scratch` of a remote one.
pub async fn local_copy(stores: &Stores, source: &str, scratch: &Path) -> Result<PathBuf> {
    let location = Location::parse(source)?;
    if location.local().is_some() {
        return Ok(source.trim_start_matches("file://").into());
    }
    let copy = scratch.join(if location.name().is_empty() { "bucket" } else { location.name() });
    // Whoever may read one object need not be allowed to list.
    let files = list_all(stores, &location).await.unwrap_or_default();
    if files.is_empty() {
        download(stores, &location, &copy).await?;
    }
    for listed in files {
        let name = listed.location.below(&location).unwrap_or_default();
        if listed.size > 0 && !name.split('/').any(is_hidden) {
            download(stores, &listed.location, &copy.join(name)).await?;
        }
    }
    Ok(copy)
}

async fn download(stores: &Stores, file: &Location, to: &Path) -> Result<()> {
    let mut chunks = match file.store(stores)?.get(&file.path()?).await {
        Ok(found) => found.into_stream(),
        Err(object_store::Error::NotFound { .. }) => return Err(blame(PATH_NOT_FOUND, file, "no such file or folder")),
        Err(error) => return Err(about(file, error)),
    };
    if let Some(folder) = to.parent() {
        std::fs::create_dir_all(folder)?;
    }
    let mut copy = std::fs::File::create(to)?;
    while let Some(chunk) = chunks.try_next().await.map_err(|error| about(file, error))? {
        copy.write_all(&chunk)?;
    }
    Ok(())
}
