//! A remote store whose downloads resume, and whose conditional writes survive a lost answer.

use std::ops::Range;
use std::sync::{Arc, LazyLock};

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::path::Path;
use object_store::{
    Attribute, CopyOptions, Error, GetOptions, GetResult, GetResultPayload, ListResult, MultipartUpload, ObjectMeta,
    ObjectStore, PutMode, PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
};
use regex::Regex;
use uuid::Uuid;

use super::http::{Streamed, pattern, root_cause};
use super::patience::{Attempts, Patience, Setback};

/// The metadata by which a conditional write knows its own object. Azure allows no dash in the name.
const WRITE_ID: Attribute = Attribute::Metadata(std::borrow::Cow::Borrowed("unskewwrite"));

#[derive(Clone)]
pub struct Steady {
    store: Arc<dyn ObjectStore>,
    patience: Patience,
}

impl Steady {
    pub fn new(store: Arc<dyn ObjectStore>, patience: Patience) -> Self {
        Self { store, patience }
    }

    /// When the first attempt succeeds and its answer is lost, the second fails on the condition.
    async fn put_once(&self, path: &Path, payload: PutPayload, mut options: PutOptions) -> Result<PutResult> {
        let write_id = Uuid::new_v4().to_string();
        let is_create = options.mode == PutMode::Create;
        options.attributes.insert(WRITE_ID, write_id.clone().into());

        // The stores differ in the status by which they refuse.
        let source = match self.store.put_opts(path, payload, options).await {
            Err(Error::AlreadyExists { source, .. } | Error::Precondition { source, .. }) => source,
            Err(Error::NotFound { source, .. }) if !is_create => source,
            outcome => return outcome,
        };
        if let Some(written) = self.written_by(path, &write_id).await? {
            return Ok(written);
        }
        let path = path.to_string();
        Err(if is_create { Error::AlreadyExists { path, source } } else { Error::Precondition { path, source } })
    }

    async fn written_by(&self, path: &Path, write_id: &str) -> Result<Option<PutResult>> {
        let found = match self.store.get_opts(path, GetOptions::new().with_head(true)).await {
            // S3 denies the question about a missing object to whoever may not list it.
            Err(Error::NotFound { .. } | Error::PermissionDenied { .. }) => return Ok(None),
            found => found?,
        };
        let is_ours = found.attributes.get(&WRITE_ID).is_some_and(|id| id.as_ref() == write_id);
        Ok(is_ours.then_some(PutResult { e_tag: found.meta.e_tag, version: found.meta.version }))
    }
}

#[async_trait]
impl ObjectStore for Steady {
    async fn get_opts(&self, path: &Path, mut options: GetOptions) -> Result<GetResult> {
        if options.head {
            return self.store.get_opts(path, options).await;
        }
        options.extensions.insert(Streamed);
        let mut found = self.store.get_opts(path, options.clone()).await?;
        let GetResultPayload::Stream(chunks) = found.payload else { return Ok(found) };
        let download = Download {
            steady: self.clone(),
            path: path.clone(),
            options: options.with_if_match(found.meta.e_tag.clone()),
            remaining: found.range.clone(),
            chunks,
        };
        found.payload = GetResultPayload::Stream(stream::try_unfold(download, Download::next).boxed());
        Ok(found)
    }

    async fn put_opts(&self, path: &Path, payload: PutPayload, options: PutOptions) -> Result<PutResult> {
        match options.mode {
            PutMode::Overwrite => self.store.put_opts(path, payload, options).await,
            PutMode::Create | PutMode::Update(_) => self.put_once(path, payload, options).await,
        }
    }

    async fn put_multipart_opts(&self, path: &Path, options: PutMultipartOptions) -> Result<Box<dyn MultipartUpload>> {
        self.store.put_multipart_opts(path, options).await
    }

    fn delete_stream(&self, paths: BoxStream<'static, Result<Path>>) -> BoxStream<'static, Result<Path>> {
        self.store.delete_stream(paths).map_err(without_signature).boxed()
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.store.list(prefix)
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.store.list_with_delimiter(prefix).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        self.store.copy_opts(from, to, options).await
    }
}

/// The error of a failed batch of deletes in Azure shows the URL, with its SAS token.
fn without_signature(error: Error) -> Error {
    static SIGNATURE: LazyLock<Regex> = LazyLock::new(|| pattern(r"\bsig=[^&\s]+"));
    match error {
        Error::Generic { store, source } => {
            Error::Generic { store, source: SIGNATURE.replace_all(&source.to_string(), "sig=REDACTED").into() }
        }
        other => other,
    }
}

impl std::fmt::Display for Steady {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{}", self.store)
    }
}

/// That of the store itself would show its keys.
impl std::fmt::Debug for Steady {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{self}")
    }
}

/// The rest of one version of an object.
struct Download {
    steady: Steady,
    path: Path,
    /// They name the version, so that a replaced object gives `Precondition` and never a mixture.
    options: GetOptions,
    remaining: Range<u64>,
    chunks: BoxStream<'static, Result<Bytes>>,
}

impl Download {
    /// Each chunk starts with fresh patience, so a long download outlasts any number of breaks.
    async fn next(mut self) -> Result<Option<(Bytes, Self)>> {
        let mut attempts = Attempts::new(self.steady.patience);
        loop {
            let (setback, cause) = match tokio::time::timeout(attempts.silence(), self.chunks.try_next()).await {
                Ok(Ok(Some(chunk))) => {
                    self.remaining.start += chunk.len() as u64;
                    return Ok(Some((chunk, self)));
                }
                _ if self.remaining.is_empty() => return Ok(None),
                Ok(Ok(None)) => (Setback::Failed, "the answer ended early".to_owned()),
                Ok(Err(error)) => (Setback::Failed, format!("the connection broke ({})", root_cause(&error))),
                Err(_) => (Setback::Stalled, "the server sent nothing in time".to_owned()),
            };
            let can_resume = self.options.if_match.is_some();
            let Some(pause) = attempts.after(setback).filter(|_| can_resume) else {
                let offset = self.remaining.start;
                let count = attempts.setbacks();
                let message = format!("gave up at byte {offset} after {count} attempt(s): {cause}");
                return Err(Error::Generic { store: "download", source: message.into() });
            };
            if attempts.setbacks() > 1 {
                tokio::time::sleep(pause).await;
            }
            self.resume().await?;
        }
    }

    async fn resume(&mut self) -> Result<()> {
        let options = self.options.clone().with_range(Some(self.remaining.clone()));
        let found = self.steady.store.get_opts(&self.path, options).await?;
        // Some servers ignore the condition.
        if found.meta.e_tag != self.options.if_match {
            return Err(Error::Precondition { path: self.path.to_string(), source: "the object was replaced".into() });
        }
        self.chunks = found.into_stream();
        Ok(())
    }
}
