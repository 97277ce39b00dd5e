//! The right to change a warehouse, which one process has at a time.
//!
//! On disk it is a lock file, which the system frees when its process dies. In an object store it is a journal's lease,
//! and since a lease can be lost unawares, a file is put only on condition that it is as its writer read it.

use std::collections::HashMap;
use std::fs::{self, File};
use std::sync::Arc;
use std::time::Duration;

use object_store::{ObjectStoreExt, PutMode, UpdateVersion};
use serde::Serialize;
use serde::de::DeserializeOwned;
use unskew_plan::{Result, fail};
use unskew_stores::{Location, Stores};

use super::conditions::{FAILED, plain};
use super::entry::encode;
use super::warehouse::Warehouse;
use crate::background::{self, blocking, pause_up_to};
use crate::journal::{Owner, State, WriteId, replace_file, try_lock};

const LOCK_POLL: Duration = Duration::from_millis(20);

/// Dropping it frees the warehouse.
pub struct Locked {
    pub(super) warehouse: Warehouse,
    _file: Option<File>,
    lease: Option<Owner>,
    /// Of the files that were read or put under this lock.
    versions: HashMap<Location, UpdateVersion>,
}

impl Warehouse {
    /// Waits for whoever else is changing the warehouse.
    pub async fn lock(&self) -> Result<Locked> {
        let catalog = self.catalog();
        let mut locked = Locked { warehouse: self.clone(), _file: None, lease: None, versions: HashMap::new() };
        let Some(local) = catalog.local() else {
            let claimed = Owner::claim(&self.stores, &catalog, &WriteId::random(), &|| false).await;
            locked.lease = Some(claimed.map_err(plain)?);
            return Ok(locked);
        };
        loop {
            let local = local.clone();
            match blocking(move || try_lock(&local)).await {
                Ok(None) => pause_up_to(LOCK_POLL).await,
                Ok(file) => {
                    locked._file = file;
                    return Ok(locked);
                }
                Err(error) => return fail!(FAILED, "cannot write to the warehouse {}: {error}", self.root),
            }
        }
    }
}

impl Locked {
    pub(super) async fn read<T: DeserializeOwned>(&mut self, file: &Location) -> Result<Option<T>> {
        let Some((contents, version)) = self.warehouse.read(file).await? else { return Ok(None) };
        self.versions.insert(file.clone(), version);
        Ok(Some(contents))
    }

    /// Replaces a file that was read under this lock, or else creates one.
    pub(super) async fn put(&mut self, file: &Location, contents: &(impl Serialize + Sync)) -> Result<()> {
        let bytes = encode(contents)?;
        let Some(path) = file.local() else { return self.put_in_store(file, bytes).await };
        let write = move || {
            path.parent().map(fs::create_dir_all).transpose()?;
            replace_file(&path, &bytes)
        };
        blocking(write).await.map_err(|error| FAILED.error(format!("cannot write {file}: {error}")))
    }

    async fn put_in_store(&mut self, file: &Location, bytes: Vec<u8>) -> Result<()> {
        self.confirm().await?;
        let store = file.store(&self.warehouse.stores).map_err(plain)?;
        let mode = self.versions.get(file).cloned().map_or(PutMode::Create, PutMode::Update);
        let version = match store.put_opts(&file.path().map_err(plain)?, bytes.clone().into(), mode.into()).await {
            Ok(put) => put.into(),
            // A put whose answer was lost has still happened, and then refuses its own repetition.
            Err(error) => match self.warehouse.read::<serde_json::Value>(file).await? {
                Some((stored, version)) if encode(&stored)? == bytes => version,
                _ => return fail!(FAILED, "cannot write {file}: {error}"),
            },
        };
        self.versions.insert(file.clone(), version);
        Ok(())
    }

    pub(super) async fn delete(&mut self, file: &Location) -> Result<()> {
        self.confirm().await?;
        self.versions.remove(file);
        match file.store(&self.warehouse.stores).map_err(plain)?.delete(&file.path().map_err(plain)?).await {
            Ok(()) | Err(object_store::Error::NotFound { .. }) => Ok(()),
            Err(error) => fail!(FAILED, "cannot delete {file}: {error}"),
        }
    }

    /// Fails if the lease has been lost.
    pub(super) async fn confirm(&self) -> Result<()> {
        match &self.lease {
            Some(lease) => lease.confirm().await.map_err(plain),
            None => Ok(()),
        }
    }

    pub(super) fn stores(&self) -> &Arc<Stores> {
        &self.warehouse.stores
    }
}

impl Drop for Locked {
    fn drop(&mut self) {
        if let Some(lease) = self.lease.take() {
            // If this fails, the next writer waits for the lease to lapse.
            background::spawn_if_possible(async move { drop(lease.advance(State::Done).await) });
        }
    }
}

/// Runs steps that belong together to their end, even if the caller stops waiting.
pub(super) async fn to_the_end<T: Send + 'static>(
    steps: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    background::spawn(steps).await?
}
