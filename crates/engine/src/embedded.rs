//! The backend that runs tasks in this process, and keeps blocks in memory until the limit sends them to disk.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::RecordBatch;
use async_trait::async_trait;
use datafusion::common::{Result, exec_datafusion_err, internal_err};
use datafusion::execution::SessionState;
use datafusion::execution::memory_pool::{GreedyMemoryPool, MemoryConsumer, MemoryPool, MemoryReservation};
use futures::StreamExt;
use futures::stream::{self, BoxStream};
use tempfile::{NamedTempFile, TempPath};

use crate::backend::{Backend, Finished, Runner};
use crate::record::Record;
use crate::resources::Resources;
use crate::shuffle::{BlockFile, BlockIndex, Blocks, ChunkSink, Packed, TaskOutput};
use crate::task::Task;

const PIECE_ROWS: u64 = 64 << 10;

#[derive(Clone)]
pub struct Embedded {
    resources: Arc<Resources>,
    block_pool: Arc<dyn MemoryPool>,
}

impl Embedded {
    pub fn new(resources: Arc<Resources>) -> Self {
        Self { block_pool: Arc::new(GreedyMemoryPool::new(resources.block_memory() as usize)), resources }
    }
}

#[async_trait]
impl Backend for Embedded {
    async fn begin(&self, state: Arc<SessionState>, _: Arc<Record>) -> Result<Arc<dyn Runner>> {
        Ok(Arc::new(EmbeddedRunner { backend: self.clone(), state }))
    }
}

#[derive(Clone)]
struct EmbeddedRunner {
    backend: Embedded,
    state: Arc<SessionState>,
}

impl EmbeddedRunner {
    async fn run_task(self, index: usize, task: Task) -> Result<Finished> {
        let Embedded { resources, block_pool } = &self.backend;
        let memory = MemoryConsumer::new("shuffle blocks").register(block_pool);
        let folder = resources.scratch.path().to_owned();
        let mut sink = Sink { folder, chunks: Vec::new(), rows: 0, memory, file: None };
        let task_memory = resources.task_memory();
        let state = self.state;
        let work = async move {
            let mut report = task.run(&state, task_memory, &mut sink).await?;
            let blocks = sink.finish()?;
            report.measured.spill_bytes += blocks.file.as_ref().map_or(0, |(_, index)| index.end().1);
            Ok(Finished { index, output: TaskOutput { report, blocks: Arc::new(blocks) } })
        };
        resources.on_thread(work).await
    }
}

impl Runner for EmbeddedRunner {
    fn slots(&self) -> usize {
        self.backend.resources.threads
    }

    fn executors(&self) -> Option<usize> {
        None
    }

    fn task_memory(&self) -> u64 {
        self.backend.resources.task_memory()
    }

    fn piece_rows(&self) -> u64 {
        PIECE_ROWS
    }

    fn run(&self, tasks: Vec<Task>) -> BoxStream<'static, Result<Finished>> {
        let runner = self.clone();
        let running = stream::iter(tasks).enumerate().map(move |(index, task)| runner.clone().run_task(index, task));
        running.buffer_unordered(self.slots()).boxed()
    }
}

struct Sink {
    folder: PathBuf,
    chunks: Vec<(u64, Packed)>,
    /// The rows in memory. All later rows are in the file.
    rows: u64,
    memory: MemoryReservation,
    file: Option<BlockFile<NamedTempFile>>,
}

impl ChunkSink for Sink {
    fn push(&mut self, chunk: RecordBatch, starts: &[u32]) -> Result<()> {
        if let Some(packed) = self.file.is_none().then(|| Packed::new(&chunk))
            && self.memory.try_grow(packed.bytes()).is_ok()
        {
            self.rows += packed.rows as u64;
            self.chunks.push((self.rows, packed));
            return Ok(());
        }
        let file = self.file.take().map_or_else(|| NamedTempFile::new_in(&self.folder).map(BlockFile::new), Ok);
        let written = file.map_err(Into::into).and_then(|file| self.file.insert(file).push(chunk, starts));
        written.map_err(|error| exec_datafusion_err!("cannot spill to {}: {}", self.folder.display(), error.message()))
    }
}

impl Sink {
    fn finish(self) -> Result<LocalBlocks> {
        // The file is closed between reads, or thousands of tasks would use up the process's handles.
        let file = self.file.map(BlockFile::finish).transpose()?.map(|(file, index)| (file.into_temp_path(), index));
        Ok(LocalBlocks { chunks: self.chunks, rows: self.rows, file, _memory: self.memory })
    }
}

#[derive(Debug)]
struct LocalBlocks {
    /// Each with the row at which it ends.
    chunks: Vec<(u64, Packed)>,
    rows: u64,
    file: Option<(TempPath, BlockIndex)>,
    _memory: MemoryReservation,
}

#[async_trait]
impl Blocks for LocalBlocks {
    async fn read(&self, rows: Range<u64>) -> Result<Vec<RecordBatch>> {
        if let Some((end, chunk)) = self.chunks.get(self.chunks.partition_point(|(end, _)| *end <= rows.start)) {
            return Ok(vec![chunk.slice(chunk.rows - (end - rows.start) as usize, (rows.end - rows.start) as usize)?]);
        }
        let Some((path, index)) = &self.file else { return internal_err!("rows {rows:?} were never written") };
        let extent = index.locate(rows.start - self.rows..rows.end - self.rows);
        let mut bytes = vec![0; (extent.bytes.end - extent.bytes.start) as usize];
        File::open(path)?.read_exact_at(&mut bytes, extent.bytes.start)?;
        extent.decode(bytes.into())
    }
}
