//! Looks at many files at once, to find their layouts and columns.

use std::sync::Arc;

use datafusion::common::{DataFusionError, Result};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use unskew_stores::{Stores, about};

use super::bytes::charset::Charset;
use super::bytes::chunks::{Chunks, Head, head};
use crate::conditions::within;
use crate::data_file::DataFile;

const FILES_AT_ONCE: usize = 16;
const MAX_THREADS: usize = 8;

/// What `examine` finds at the beginning of each file.
pub async fn heads<T: Send>(
    stores: &Stores,
    files: &[DataFile],
    charset: &Charset,
    examine: &(dyn Fn(&DataFile, Head) -> Result<T, String> + Sync),
) -> Result<Vec<T>> {
    let examined = |index: usize| async move {
        let file = &files[index];
        examine(file, head(stores, file, charset).await?).map_err(|cause| about(&file.location, cause))
    };
    stream::iter(0..files.len()).map(examined).buffered(FILES_AT_ONCE).try_collect().await
}

/// What `examine` finds in each chunk, in the order of the files. It is given the file's position, and runs on several
/// threads.
pub fn all_chunks<T: Send + 'static>(
    files: Vec<(DataFile, Chunks)>,
    examine: impl Fn(usize, &[u8]) -> Result<T> + Send + Sync + 'static,
) -> BoxStream<'static, Result<T>> {
    let examine = Arc::new(examine);
    let mut opened = Vec::new();
    for (index, (file, chunks)) in files.into_iter().enumerate() {
        let examine = Arc::clone(&examine);
        let jobs = chunks.map_ok(move |chunk| {
            let examine = Arc::clone(&examine);
            let location = file.location.clone();
            move || examine(index, &chunk.bytes).map_err(|error| within(&location, error))
        });
        opened.push(jobs.into_future());
    }
    let jobs = stream::iter(opened).buffered(FILES_AT_ONCE).flat_map(|(first, rest)| stream::iter(first).chain(rest));
    let running = jobs.map_ok(|job| async {
        tokio::task::spawn_blocking(job).await.map_err(|error| DataFusionError::ExecutionJoin(Box::new(error)))?
    });
    let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
    running.try_buffered(threads).boxed()
}
