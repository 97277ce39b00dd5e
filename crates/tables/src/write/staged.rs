//! One file of a folder, from its first row until a commit publishes it.

use std::fs::{self, File};
use std::io::Write;
use std::sync::Arc;

use arrow::array::RecordBatch;
use bytes::Bytes;
use datafusion::common::Result;
use object_store::ObjectStoreExt;
use serde::{Deserialize, Serialize};
use unskew_stores::{Location, Stores, about};

use super::summary::Summary;
use super::upload::{Ticket, Upload};
use crate::background::blocking;
use crate::encoder::Encoder;

/// A whole file that no reader can see yet.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StagedFile {
    /// Where it is to appear.
    pub file: Location,
    /// On disk, the file itself. In an object store, the note of its upload.
    pub staged: Option<Location>,
    upload: Option<Ticket>,
    pub summary: Option<Summary>,
}

impl StagedFile {
    /// `is_only_copy` says that old rows are about to be deleted, so the new ones must outlast a power cut.
    pub async fn publish(&self, stores: &Stores, is_only_copy: bool) -> Result<()> {
        if let Some(upload) = &self.upload {
            let Err(error) = upload.complete(stores).await else { return Ok(()) };
            // A request whose answer was lost has still happened, and then refuses its own repetition.
            return self.file.store(stores)?.head(&self.file.path()?).await.map(drop).or(Err(error));
        }
        let (Some(from), Some(to)) = (self.staged.as_ref().and_then(Location::local), self.file.local()) else {
            return Err(about(&self.file, "the file was not uploaded"));
        };
        let rename = move || {
            if is_only_copy {
                File::open(&from)?.sync_data()?;
            }
            if let Some(folder) = to.parent() {
                fs::create_dir_all(folder)?;
            }
            fs::rename(from, to)
        };
        blocking(rename).await.map_err(|error| about(&self.file, error))
    }
}

enum Sink {
    Disk(File),
    Store(Box<Upload>),
}

impl Sink {
    async fn write(&mut self, file: &Location, bytes: &[u8]) -> Result<()> {
        match self {
            Sink::Disk(staged) => staged.write_all(bytes).map_err(|error| about(file, error)),
            Sink::Store(upload) => upload.write(bytes).await,
        }
    }
}

pub struct FileWriter {
    file: Location,
    staged: Option<Location>,
    encoder: Box<dyn Encoder>,
    sink: Sink,
    /// Is kept up to date, if there is one.
    pub summary: Option<Summary>,
}

impl FileWriter {
    pub fn create(
        stores: &Arc<Stores>,
        staging: Option<&Location>,
        file: Location,
        encoder: Box<dyn Encoder>,
    ) -> Result<Self> {
        // The name is hidden and has no extension, so that no engine's glob takes it for data.
        let staged = staging.map(|folder| folder.join(&format!("_{}", uuid::Uuid::new_v4().simple())));
        let sink = match staged.as_ref().and_then(Location::local) {
            Some(path) => Sink::Disk(File::create_new(path).map_err(|error| about(&file, error))?),
            None => Sink::Store(Box::new(Upload::new(Arc::clone(stores), file.clone(), staged.clone()))),
        };
        Ok(Self { file, staged, encoder, sink, summary: None })
    }

    pub async fn write(&mut self, rows: &RecordBatch) -> Result<()> {
        let bytes = self.encoder.encode(rows)?;
        if let Some(summary) = &mut self.summary {
            summary.add(rows, bytes.len());
        }
        self.sink.write(&self.file, &bytes).await
    }

    pub async fn finish(self) -> Result<StagedFile> {
        let Self { file, staged, encoder, mut sink, summary } = self;
        let tail = Bytes::from(encoder.finish()?);
        sink.write(&file, &tail).await?;
        let summary = summary.map(|summary| summary.finish(&tail)).transpose()?;
        let upload = match sink {
            Sink::Disk(_) => None,
            Sink::Store(upload) => Some(upload.finish().await?.keep()),
        };
        Ok(StagedFile { file, staged, upload, summary })
    }
}
