//! What the catalog does to a table's folder as a whole.

use std::{fs, io};

use futures::{StreamExt, TryStreamExt, stream};
use object_store::ObjectStoreExt;
use unskew_plan::{Result, fail};
use unskew_stores::{Location, REQUESTS_AT_ONCE, Stores};

use super::conditions::{FAILED, LOCATION_ALREADY_EXISTS, plain};
use crate::background::blocking;
use crate::journal::{Snapshot, list_all};
use crate::write::remove;

/// The files that count, hidden ones included, but not the journal or what a write has staged.
pub async fn files_in(stores: &Stores, folder: &Location) -> Result<Vec<Location>> {
    let snapshot = Snapshot::of_folder(stores, folder).await.map_err(plain)?;
    Ok(snapshot.files.into_iter().map(|listed| listed.location).collect())
}

/// A managed table would take the files in its folder for rows, and delete them when it is dropped.
pub async fn check_vacant(stores: &Stores, folder: &Location) -> Result<()> {
    if folder.local().is_some_and(|path| path.is_file()) || !files_in(stores, folder).await?.is_empty() {
        return fail!(LOCATION_ALREADY_EXISTS, "{folder} holds files already; remove them, or choose another name");
    }
    Ok(())
}

/// On disk, a link is removed and not followed.
pub async fn delete(stores: &Stores, folder: &Location) -> Result<()> {
    let Some(path) = folder.local() else {
        let files = list_all(stores, folder).await.map_err(plain)?;
        let files = files.into_iter().map(|listed| listed.location).collect();
        return remove(stores, folder, files).await.map_err(plain);
    };
    match blocking(move || fs::remove_dir_all(path)).await {
        Err(error) if error.kind() != io::ErrorKind::NotFound => fail!(FAILED, "cannot remove {folder}: {error}"),
        _ => Ok(()),
    }
}

/// Gives a vacant folder the files of another. A move is a copy first, so that wherever it stops, one folder is whole.
pub async fn copy(stores: &Stores, from: &Location, to: &Location) -> Result<()> {
    check_vacant(stores, to).await?;
    let files = files_in(stores, from).await?;
    let copies = files.iter().filter_map(|file| Some(copy_file(stores, file, to.join(file.below(from)?))));
    let outcome: Result<()> =
        stream::iter(copies.collect::<Vec<_>>()).buffer_unordered(REQUESTS_AT_ONCE).try_collect().await;
    if outcome.is_err() {
        // The first error is the one to tell.
        let _ = delete(stores, to).await;
    }
    outcome
}

async fn copy_file(stores: &Stores, from: &Location, to: Location) -> Result<()> {
    let failure = |cause: String| FAILED.error(format!("cannot copy {from} to {to}: {cause}"));
    if from.bucket() != to.bucket() {
        return Err(failure("they are in different stores".to_owned()));
    }
    let (Some(source), Some(target)) = (from.local(), to.local()) else {
        let store = from.store(stores).map_err(plain)?;
        let copied = store.copy(&from.path().map_err(plain)?, &to.path().map_err(plain)?).await;
        return copied.map_err(|error| failure(error.to_string()));
    };
    let link = move || {
        target.parent().map(fs::create_dir_all).transpose()?;
        fs::hard_link(fs::canonicalize(&source)?, &target).or_else(|_| fs::copy(&source, &target).map(drop))
    };
    blocking(link).await.map_err(|error| failure(error.to_string()))
}
