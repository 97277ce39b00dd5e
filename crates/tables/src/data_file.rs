//! One version of one file.

use chrono::{DateTime, Utc};
use std::fs::File;
use std::io::ErrorKind;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::time::UNIX_EPOCH;

use bytes::Bytes;
use datafusion::common::{DataFusionError, Result};
use object_store::{GetOptions, GetResult, ObjectMeta};
use serde::{Deserialize, Serialize};
use unskew_stores::{Location, Stores, about};

use crate::conditions::{FILE_NOT_EXIST, UNREADABLE_FILE, blame};

const CHANGED: &str = "the file changed after it was opened";
const REMOVED: &str = "the file was removed after it was opened";

/// A file as it was listed. Offsets found in one version would give other rows in the next, so every read names it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DataFile {
    pub location: Location,
    pub size: u64,
    /// The store's tag for the contents.
    pub version: Option<String>,
    /// Known only to the process that listed it.
    #[serde(skip)]
    pub modified: DateTime<Utc>,
}

impl DataFile {
    /// `near` is any place in the same store.
    pub fn listed(near: &Location, found: ObjectMeta) -> Self {
        Self {
            location: near.at(found.location),
            size: found.size,
            version: found.e_tag,
            modified: found.last_modified,
        }
    }

    pub async fn get(&self, stores: &Stores, options: GetOptions) -> Result<GetResult> {
        let options = options.with_if_match(self.version.clone());
        let found = self.location.store(stores)?.get_opts(&self.location.path()?, options).await;
        found.map_err(|error| self.unreadable(error))
    }

    pub async fn read(&self, stores: &Stores, range: Range<u64>) -> Result<Bytes> {
        let found = self.get(stores, GetOptions::new().with_range(Some(range))).await?;
        found.bytes().await.map_err(|error| self.unreadable(error))
    }

    /// For a local file that is read without its store, whose tag this works out.
    pub fn check_on_disk(&self, handle: &File) -> Result<()> {
        let found = handle.metadata().map_err(|error| self.unreadable_on_disk(error))?;
        let modified = found.modified().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok()).unwrap_or_default();
        let version = format!("{:x}-{:x}-{:x}", found.ino(), modified.as_micros(), found.len());
        if self.version.as_ref().is_some_and(|listed| *listed != version) {
            return Err(blame(UNREADABLE_FILE, &self.location, CHANGED));
        }
        Ok(())
    }

    pub fn unreadable_on_disk(&self, error: std::io::Error) -> DataFusionError {
        match error.kind() {
            ErrorKind::NotFound => blame(FILE_NOT_EXIST, &self.location, REMOVED),
            _ => about(&self.location, error),
        }
    }

    pub fn unreadable(&self, error: object_store::Error) -> DataFusionError {
        match error {
            object_store::Error::Precondition { .. } => blame(UNREADABLE_FILE, &self.location, CHANGED),
            object_store::Error::NotFound { .. } => blame(FILE_NOT_EXIST, &self.location, REMOVED),
            error => about(&self.location, error),
        }
    }
}
