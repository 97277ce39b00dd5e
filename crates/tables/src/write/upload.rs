//! A file on its way into an object store, as a multipart upload under its final name.
//!
//! Nobody sees an upload until it is completed. So a commit publishes files of any size without copying them.

use std::sync::Arc;

use bytes::Bytes;
use datafusion::common::{DataFusionError, Result};
use futures::TryStreamExt;
use futures::stream::FuturesOrdered;
use object_store::multipart::{MultipartStore, PartId};
use object_store::{ObjectStore, ObjectStoreExt};
use serde::{Deserialize, Serialize};
use tokio_util::task::AbortOnDropHandle;
use tokio_util::task::task_tracker::TaskTrackerToken;
use unskew_stores::{Location, Store, Stores, about};

use crate::background;

const FIRST_PART_BYTES: usize = 8 << 20;
/// S3 takes 10,000 parts. Doubling their size this often allows for its largest object.
const PARTS_PER_DOUBLING: usize = 1000;
const PARTS_IN_FLIGHT: usize = 2;

/// What it takes to complete or abort an upload.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ticket {
    file: Location,
    id: String,
    parts: Vec<String>,
}

impl Ticket {
    pub async fn complete(&self, stores: &Stores) -> Result<()> {
        let bucket = Bucket::of(stores, &self.file)?;
        let path = self.file.path()?;
        let parts = self.parts.iter().map(|part| PartId { content_id: part.clone() }).collect();
        let completed = bucket.uploads.complete_multipart(&path, &self.id, parts).await;
        completed.map(drop).map_err(|error| about(&self.file, error))
    }

    /// An upload that is gone already is no error.
    pub async fn abort(&self, stores: &Stores) -> Result<()> {
        match Bucket::of(stores, &self.file)?.uploads.abort_multipart(&self.file.path()?, &self.id).await {
            Ok(()) | Err(object_store::Error::NotFound { .. }) => Ok(()),
            Err(error) => Err(about(&self.file, error)),
        }
    }
}

#[derive(Clone)]
struct Bucket {
    objects: Arc<dyn ObjectStore>,
    uploads: Arc<dyn MultipartStore>,
}

impl Bucket {
    fn of(stores: &Stores, file: &Location) -> Result<Self> {
        let Store { objects, uploads } = stores.get(file)?;
        Ok(Self { objects, uploads: uploads.ok_or_else(|| about(file, "this store takes no uploads"))? })
    }
}

/// An upload that has begun. Dropping it aborts it, unless it was kept.
pub struct Begun {
    stores: Arc<Stores>,
    ticket: Ticket,
    note: Option<Location>,
    is_kept: bool,
    _cleanup: TaskTrackerToken,
}

impl Begun {
    /// With a `note`, the ticket is stored there, so that another process can abort the upload if this one is killed.
    async fn new(stores: Arc<Stores>, file: Location, note: Option<Location>) -> Result<Self> {
        let bucket = Bucket::of(&stores, &file)?;
        let id = bucket.uploads.create_multipart(&file.path()?).await.map_err(|error| about(&file, error))?;
        let ticket = Ticket { file, id, parts: Vec::new() };
        let begun = Self { stores, ticket, note, is_kept: false, _cleanup: background::promise() };
        if let Some(note) = &begun.note {
            let bytes = serde_json::to_vec(&begun.ticket).map_err(|error| about(note, error))?;
            bucket.objects.put(&note.path()?, bytes.into()).await.map_err(|error| about(note, error))?;
        }
        Ok(begun)
    }

    pub fn ticket(&self) -> &Ticket {
        &self.ticket
    }

    /// From here on, the upload is the caller's to complete or abort.
    pub fn keep(mut self) -> Ticket {
        self.is_kept = true;
        self.ticket.clone()
    }
}

impl Drop for Begun {
    fn drop(&mut self) {
        if self.is_kept {
            return;
        }
        let stores = Arc::clone(&self.stores);
        let ticket = self.ticket.clone();
        let note = self.note.take();
        let abort = async move {
            ticket.abort(&stores).await?;
            if let Some(note) = note {
                note.store(&stores)?.delete(&note.path()?).await?;
            }
            Ok::<_, DataFusionError>(())
        };
        // What this fails to abort still has its note.
        background::spawn_if_possible(async move { drop(abort.await) });
    }
}

pub struct Upload {
    stores: Arc<Stores>,
    file: Location,
    note: Option<Location>,
    buffer: Vec<u8>,
    parts_begun: usize,
    sending: FuturesOrdered<AbortOnDropHandle<Result<PartId>>>,
    /// `None` until there is a part to send.
    begun: Option<Begun>,
}

impl Upload {
    pub fn new(stores: Arc<Stores>, file: Location, note: Option<Location>) -> Self {
        Self { stores, file, note, buffer: Vec::new(), parts_begun: 0, sending: FuturesOrdered::new(), begun: None }
    }

    pub async fn write(&mut self, mut bytes: &[u8]) -> Result<()> {
        while !bytes.is_empty() {
            // Some stores want parts of equal size.
            let part_bytes = FIRST_PART_BYTES << (self.parts_begun / PARTS_PER_DOUBLING);
            let (taken, rest) = bytes.split_at(bytes.len().min(part_bytes - self.buffer.len()));
            self.buffer.extend_from_slice(taken);
            bytes = rest;
            if self.buffer.len() == part_bytes {
                self.send_part().await?;
            }
        }
        Ok(())
    }

    /// The whole file, if it is too small to have begun an upload.
    pub fn take_if_small(&mut self) -> Option<Bytes> {
        self.begun.is_none().then(|| std::mem::take(&mut self.buffer).into())
    }

    /// Sends all parts, and leaves the upload to be completed.
    pub async fn finish(mut self) -> Result<Begun> {
        // Azure refuses an empty part, so an empty file is an upload without any.
        self.id().await?;
        if !self.buffer.is_empty() {
            self.send_part().await?;
        }
        self.await_parts(0).await?;
        self.begun.ok_or_else(|| about(&self.file, "the upload did not begin"))
    }

    async fn send_part(&mut self) -> Result<()> {
        self.await_parts(PARTS_IN_FLIGHT - 1).await?;
        let id = self.id().await?;
        let uploads = Bucket::of(&self.stores, &self.file)?.uploads;
        let file = self.file.clone();
        let number = self.parts_begun;
        let part = std::mem::take(&mut self.buffer);
        let send = async move {
            uploads.put_part(&file.path()?, &id, number, part.into()).await.map_err(|error| about(&file, error))
        };
        self.sending.push_back(AbortOnDropHandle::new(tokio::spawn(send)));
        self.parts_begun += 1;
        Ok(())
    }

    async fn id(&mut self) -> Result<String> {
        if let Some(begun) = &self.begun {
            return Ok(begun.ticket.id.clone());
        }
        // This runs to its end even if we are dropped, or the upload's id would be lost with the answer.
        let beginning = background::spawn(Begun::new(Arc::clone(&self.stores), self.file.clone(), self.note.clone()));
        let begun = beginning.await.map_err(|error| about(&self.file, error))??;
        Ok(self.begun.insert(begun).ticket.id.clone())
    }

    async fn await_parts(&mut self, left_in_flight: usize) -> Result<()> {
        while self.sending.len() > left_in_flight {
            let sent = self.sending.try_next().await.map_err(|error| about(&self.file, error))?;
            if let (Some(part), Some(begun)) = (sent, &mut self.begun) {
                begun.ticket.parts.push(part?.content_id);
            }
        }
        Ok(())
    }
}
