//! Fetches the blocks that a task is about to read, with one request for each executor.
//!
//! A task's pieces read neighbouring buckets one after another, so their blocks lie side by side in each chunk and can be
//! asked for as one range.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::buffer::Buffer;
use datafusion::common::{DataFusionError, Result, SharedResult};
use futures::future::{BoxFuture, Shared};
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use parking_lot::Mutex;
use unskew_engine::shuffle::{Blocks, Extent};

use crate::fetch::{Fetcher, Wanted};
use crate::wire::Folder;

const EXECUTORS_AT_ONCE: usize = 8;

/// One task's reads from other executors, in the order of its plan, cut into loads of a bounded size.
#[derive(Debug)]
pub struct ReadAhead {
    fetcher: Arc<Fetcher>,
    load_bytes: u64,
    loads: Mutex<Vec<Load>>,
    /// The load of each range. A cut window names every piece as an input of every other, and reads few of them.
    places: Mutex<HashMap<(FileId, Range<u64>), usize>>,
    /// Only the furthest load is held. Any reader can drive it, so none waits for a stream that is not being polled.
    held: Mutex<Option<(usize, Loading)>>,
}

/// A file, by its folder's place in the task and its own number.
type FileId = (usize, u64);

#[derive(Debug, Default)]
struct Load {
    bytes: u64,
    files: HashMap<FileId, (Arc<Folder>, Vec<Range<u64>>)>,
}

/// For each file, where each fetched range starts, and its bytes.
type Loaded = HashMap<FileId, Vec<(u64, Buffer)>>;
type Loading = Shared<BoxFuture<'static, SharedResult<Arc<Loaded>>>>;

impl ReadAhead {
    /// Two loads are in memory while the task passes from one to the next.
    pub fn new(fetcher: Arc<Fetcher>, load_bytes: u64) -> Arc<Self> {
        Arc::new(Self {
            fetcher,
            load_bytes,
            loads: Mutex::default(),
            places: Mutex::default(),
            held: Mutex::default(),
        })
    }

    /// Notes the task's next read.
    pub fn expect(self: &Arc<Self>, folder: &Arc<Folder>, file: FileId, extent: Extent) -> Arc<dyn Blocks> {
        let add = || {
            let mut loads = self.loads.lock();
            let bytes = extent.bytes.end - extent.bytes.start;
            if loads.last().is_none_or(|last| last.bytes + bytes > self.load_bytes) {
                loads.push(Load::default());
            }
            let number = loads.len() - 1;
            let Load { bytes: total, files } = &mut loads[number];
            *total += bytes;
            files.entry(file).or_insert_with(|| (Arc::clone(folder), Vec::new())).1.push(extent.bytes.clone());
            number
        };
        let place = || *self.places.lock().entry((file, extent.bytes.clone())).or_insert_with(add);
        let load = self.fetcher.is_remote(folder).then(place);
        Arc::new(Expected { ahead: Arc::clone(self), load, folder: Arc::clone(folder), file, extent })
    }

    /// A read that the task is unlikely to make, and so is fetched only then.
    pub fn allow(self: &Arc<Self>, folder: &Arc<Folder>, file: FileId, extent: Extent) -> Arc<dyn Blocks> {
        Arc::new(Expected { ahead: Arc::clone(self), load: None, folder: Arc::clone(folder), file, extent })
    }

    /// The reads that follow are not fetched with those so far.
    pub fn end_load(&self) {
        self.loads.lock().push(Load::default());
    }

    /// Gives nothing once a later load has begun.
    async fn loaded(&self, number: usize) -> Result<Option<Arc<Loaded>>> {
        let loading = {
            let mut held = self.held.lock();
            if held.as_ref().is_none_or(|(latest, _)| *latest < number) {
                let load = std::mem::take(&mut self.loads.lock()[number]);
                *held = Some((number, load.fetch(Arc::clone(&self.fetcher)).boxed().shared()));
            }
            held.clone().filter(|(latest, _)| *latest == number)
        };
        let Some((_, loading)) = loading else { return Ok(None) };
        loading.await.map(Some).map_err(DataFusionError::Shared)
    }
}

impl Load {
    async fn fetch(self, fetcher: Arc<Fetcher>) -> SharedResult<Arc<Loaded>> {
        let files = self.files.into_iter().map(|(file, (folder, ranges))| (file, folder, joined(ranges)));
        let by_executor = files.into_group_map_by(|(_, folder, _)| folder.executor.clone());
        let fetches = stream::iter(by_executor.into_values()).map(|files| {
            let fetcher = Arc::clone(&fetcher);
            async move {
                let wanted = files
                    .iter()
                    .map(|(file, folder, ranges)| Wanted::new(folder, file.1, ranges.clone()))
                    .collect_vec();
                let mut rest = fetcher.bytes(&files[0].1, &wanted).await?;
                let mut cut = |range: Range<u64>| {
                    let own = rest.clone();
                    rest.advance((range.end - range.start) as usize);
                    (range.start, own)
                };
                let loaded =
                    files.into_iter().map(|(file, _, ranges)| (file, ranges.into_iter().map(&mut cut).collect()));
                Result::<Loaded>::Ok(loaded.collect())
            }
        });
        Ok(Arc::new(fetches.buffer_unordered(EXECUTORS_AT_ONCE).try_concat().await?))
    }
}

/// In order, with those that touch or overlap made one.
fn joined(ranges: Vec<Range<u64>>) -> Vec<Range<u64>> {
    let join =
        |a: Range<u64>, b: Range<u64>| if b.start <= a.end { Ok(a.start..a.end.max(b.end)) } else { Err((a, b)) };
    ranges.into_iter().sorted_by_key(|range| range.start).coalesce(join).collect()
}

#[derive(Debug)]
struct Expected {
    ahead: Arc<ReadAhead>,
    /// This executor's own files are read when they are needed.
    load: Option<usize>,
    folder: Arc<Folder>,
    file: FileId,
    extent: Extent,
}

#[async_trait]
impl Blocks for Expected {
    /// The driver chose the extent for the one range that is ever asked for.
    async fn read(&self, _: Range<u64>) -> Result<Vec<RecordBatch>> {
        let wanted = &self.extent.bytes;
        let loaded = match self.load {
            Some(number) => self.ahead.loaded(number).await?,
            None => None,
        };
        self.extent.decode(match loaded.as_ref().and_then(|loaded| loaded.get(&self.file)) {
            Some(ranges) => {
                let (start, bytes) = &ranges[ranges.partition_point(|(start, _)| *start <= wanted.start) - 1];
                // A copy, because rows that an operator keeps would hold the whole load, and be charged for it.
                Buffer::from(&bytes[(wanted.start - start) as usize..(wanted.end - start) as usize])
            }
            None => self.ahead.fetcher.range(&self.folder, self.file.1, wanted.clone()).await?,
        })
    }

    fn is_remote(&self) -> bool {
        self.load.is_some()
    }
}
