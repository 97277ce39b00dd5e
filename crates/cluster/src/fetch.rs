//! Reads ranges of tasks' files: from the disk if they are this executor's, and else with one request for all of them.
//!
//! Ballista's own transport takes a request for each file, and allocates 8 MiB for each range. Between 128 mappers and 128
//! readers that would cost more than the rows do.

use std::collections::HashMap;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use axum::Router;
use axum::body::{Body, Bytes, to_bytes};
use axum::extract::DefaultBodyLimit;
use axum::http::{Request, StatusCode};
use axum::routing::post;
use ballista_core::execution_plans::create_shuffle_path;
use datafusion::arrow::buffer::Buffer;
use datafusion::common::Result;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tonic::codegen::Service;
use tonic::transport::Channel;

use crate::members::Members;
use crate::network::PATIENCE;
use crate::wire::{Folder, Lost, external, is_plain_name};

const PATH: &str = "/blocks";
/// Several times what the largest task can name.
const MAX_REQUEST_BYTES: usize = 64 << 20;
/// More than a batch of Arrow's strings can hold.
const MAX_ANSWER_BYTES: u64 = 4 << 30;

pub fn file_path(work_dir: &Path, folder: &str, stage: usize, file: u64) -> Result<PathBuf> {
    create_shuffle_path(work_dir, &folder.to_owned().into(), stage, 0, Some(file), true)
}

/// Some ranges of one file.
#[derive(Debug, Serialize, Deserialize)]
pub struct Wanted {
    folder: String,
    stage: usize,
    file: u64,
    ranges: Vec<Range<u64>>,
}

impl Wanted {
    pub fn new(folder: &Folder, file: u64, ranges: Vec<Range<u64>>) -> Self {
        Self { folder: folder.name.clone(), stage: folder.stage, file, ranges }
    }
}

fn length_of(files: &[Wanted]) -> u64 {
    let ranges = files.iter().flat_map(|file| &file.ranges);
    ranges.map(|range| range.end.saturating_sub(range.start)).fold(0, u64::saturating_add)
}

#[derive(Debug)]
pub struct Fetcher {
    /// This executor's id and work folder.
    home: Option<(String, PathBuf)>,
    members: Arc<Members>,
    channels: Mutex<HashMap<String, Channel>>,
    /// Connections are driven here, so that no task's thread has to serve another's fetch.
    runtime: tokio::runtime::Handle,
}

impl Fetcher {
    pub fn new(home: Option<(String, PathBuf)>, members: Arc<Members>) -> Arc<Self> {
        Arc::new(Self { home, members, channels: Mutex::default(), runtime: tokio::runtime::Handle::current() })
    }

    fn work_dir(&self, folder: &Folder) -> Option<&Path> {
        self.home.as_ref().filter(|(id, _)| *id == folder.executor).map(|(_, work_dir)| work_dir.as_path())
    }

    pub fn is_remote(&self, folder: &Folder) -> bool {
        self.work_dir(folder).is_none()
    }

    pub async fn range(&self, folder: &Folder, file: u64, range: Range<u64>) -> Result<Buffer> {
        self.bytes(folder, &[Wanted::new(folder, file, vec![range])]).await
    }

    /// The ranges of files on one folder's executor, one after another. Every failure is a [`Lost`].
    pub async fn bytes(&self, folder: &Folder, files: &[Wanted]) -> Result<Buffer> {
        let read = match self.work_dir(folder) {
            Some(work_dir) => read_local(work_dir, files),
            None => tokio::select! {
                read = self.read_remote(folder, files) => read,
                () = self.members.absence_of(&folder.executor) => Err("it is out of service".into()),
            },
        };
        let is_whole = |bytes: &Vec<u8>| bytes.len() as u64 == length_of(files);
        let whole = read
            .and_then(|bytes| if is_whole(&bytes) { Ok(bytes.into()) } else { Err("the answer ends early".into()) });
        whole.map_err(|cause| external(Lost::new(folder, cause)))
    }

    async fn read_remote(&self, folder: &Folder, files: &[Wanted]) -> Result<Vec<u8>, Failure> {
        let known = self.channels.lock().get(&folder.executor).cloned();
        let connect = || {
            let _entered = self.runtime.enter();
            let channel = self.members.network().channel(&folder.address(), 2 * PATIENCE)?;
            Result::<_>::Ok(self.channels.lock().entry(folder.executor.clone()).or_insert(channel).clone())
        };
        let mut channel = known.map_or_else(connect, Ok)?;
        let request = Request::post(PATH).body(tonic::body::Body::new(Body::from(serde_json::to_vec(files)?)))?;
        std::future::poll_fn(|context| channel.poll_ready(context)).await?;
        let (head, body) = channel.call(request).await?.into_parts();
        let bytes = to_bytes(Body::new(body), usize::MAX).await?;
        if head.status.is_success() { Ok(bytes.into()) } else { Err(String::from_utf8_lossy(&bytes).into()) }
    }
}

type Failure = Box<dyn std::error::Error + Send + Sync>;

/// The executor's side.
pub fn route(work_dir: PathBuf) -> Router {
    let answer = async move |request: Bytes| {
        let read = move || read_local(&work_dir, &serde_json::from_slice::<Vec<Wanted>>(&request)?);
        let read = tokio::task::spawn_blocking(read).await.unwrap_or_else(|error| Err(error.into()));
        read.map_err(|cause| (StatusCode::NOT_FOUND, cause.to_string()))
    };
    Router::new().route(PATH, post(answer)).layer(DefaultBodyLimit::max(MAX_REQUEST_BYTES))
}

fn read_local(work_dir: &Path, files: &[Wanted]) -> Result<Vec<u8>, Failure> {
    let length = length_of(files);
    if length > MAX_ANSWER_BYTES || !files.iter().all(|file| is_plain_name(&file.folder)) {
        return Err("no task has written such blocks".into());
    }
    let mut bytes = vec![0; length as usize];
    let mut filled = 0;
    for Wanted { folder, stage, file, ranges } in files {
        let file = std::fs::File::open(file_path(work_dir, folder, *stage, *file)?)?;
        for range in ranges {
            let end = filled + range.end.saturating_sub(range.start) as usize;
            file.read_exact_at(&mut bytes[filled..end], range.start)?;
            filled = end;
        }
    }
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_ranges_within_a_folder_of_blocks_are_read() {
        let root = tempfile::tempdir().unwrap();
        let work_dir = root.path().join("blocks");
        for folder in ["wave-1", "../beside"] {
            let path = file_path(&work_dir, folder, 1, 7).unwrap();
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, "abcdef").unwrap();
        }
        let read = |folder: &str, last: Range<u64>| {
            read_local(&work_dir, &[Wanted { folder: folder.to_owned(), stage: 1, file: 7, ranges: vec![0..1, last] }])
                .ok()
        };
        assert_eq!(read("wave-1", 4..6).unwrap(), b"aef");
        assert_eq!([read("wave-1", 4..7), read("wave-1", 0..u64::MAX), read("../beside", 4..6)], [None, None, None]);
    }
}
