//! The small files of a log.

use bytes::Bytes;
use datafusion::common::Result;
use futures::TryStreamExt;
use object_store::{ObjectStoreExt, PutMode};
use unskew_stores::{Location, Stores, about};

use super::outcome::Outcome;
use crate::background::blocking;
use crate::data_file::DataFile;

pub async fn get_if_any(stores: &Stores, file: &Location) -> Result<Option<Bytes>> {
    match file.store(stores)?.get(&file.path()?).await {
        Ok(found) => found.bytes().await.map(Some).map_err(|error| about(file, error)),
        Err(object_store::Error::NotFound { .. }) => Ok(None),
        Err(error) => Err(about(file, error)),
    }
}

pub async fn get(stores: &Stores, file: &Location) -> Result<Bytes> {
    get_if_any(stores, file).await?.ok_or_else(|| about(file, "the table's log names this file, and it is missing"))
}

pub async fn put(stores: &Stores, file: &Location, contents: Bytes) -> Result<()> {
    match file.local() {
        Some(_) => on_disk(file, contents, true).await.map_err(|error| about(file, error)),
        None => {
            file.store(stores)?.put(&file.path()?, contents.into()).await.map(drop).map_err(|error| about(file, error))
        }
    }
}

/// The step that commits: of all who try to make this file, one succeeds. No two may have the same contents.
pub async fn put_first(stores: &Stores, file: &Location, contents: Bytes) -> Result<Outcome> {
    if file.local().is_some() {
        return match on_disk(file, contents, false).await {
            Ok(()) => Ok(Outcome::Committed),
            Err(error) if error.kind() == std::io::ErrorKind::AlreadyExists => Ok(Outcome::Overtaken),
            Err(error) => Err(about(file, error)),
        };
    }
    let Err(error) = file.store(stores)?.put_opts(&file.path()?, contents.clone().into(), PutMode::Create.into()).await
    else {
        return Ok(Outcome::Committed);
    };
    // A put whose answer was lost has still happened, and then refuses its own repetition.
    Ok(match (get_if_any(stores, file).await, error) {
        (Ok(Some(stored)), _) if stored == contents => Outcome::Committed,
        (Ok(Some(_)), _) | (Ok(None), object_store::Error::AlreadyExists { .. }) => Outcome::Overtaken,
        (Ok(None), error @ object_store::Error::PermissionDenied { .. }) => return Err(about(file, error)),
        (_, error) => Outcome::Unknown(error.to_string()),
    })
}

/// Unlike the store for the disk, this has the file outlast a power cut before anyone can see it.
async fn on_disk(file: &Location, contents: Bytes, may_replace: bool) -> std::io::Result<()> {
    let path = file.local().unwrap_or_default();
    blocking(move || {
        let folder = path.parent().unwrap_or(&path);
        std::fs::create_dir_all(folder)?;
        let permissions = std::os::unix::fs::PermissionsExt::from_mode(0o666);
        let mut staged = tempfile::Builder::new().prefix(".").permissions(permissions).tempfile_in(folder)?;
        std::io::Write::write_all(&mut staged, &contents)?;
        staged.as_file().sync_data()?;
        if may_replace { staged.persist(&path) } else { staged.persist_noclobber(&path) }?;
        Ok(())
    })
    .await
}

/// The files directly in a folder, which need not exist.
pub async fn list(stores: &Stores, folder: &Location) -> Result<Vec<DataFile>> {
    let listed: Vec<_> =
        folder.store(stores)?.list(Some(&folder.path()?)).try_collect().await.map_err(|error| about(folder, error))?;
    let files = listed.into_iter().map(|found| DataFile::listed(folder, found));
    Ok(files.filter(|file| file.location.parent().as_ref() == Some(folder)).collect())
}
