//! Cuts text files into chunks of whole records, which any task can then parse.
//!
//! A compressed file can only be inflated from its start, and only a reader that has seen every earlier quote knows
//! which line ends lie between records. So this part is sequential, and it does as little as it can.

use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryArray, RecordBatch, UInt64Array};
use arrow::datatypes::{DataType, Field, Schema};
use bytes::{Buf, Bytes, BytesMut};
use datafusion::common::{DataFusionError, Result};
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use object_store::{GetOptions, GetResultPayload};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio_util::io::StreamReader;

use super::TextFile;
use super::layout::last_line_start;
use crate::format::compression;
use crate::location::about;

pub const CHUNK_BYTES: usize = 1 << 20;
const MAX_RECORD_BYTES: usize = 256 << 20;

/// The inflated bytes of a file.
pub struct Inflated {
    source: Source,
    pub buffer: BytesMut,
}

enum Source {
    Local(Box<dyn std::io::Read + Send>),
    Remote(Box<dyn AsyncRead + Send + Unpin>),
}

impl Inflated {
    pub async fn open(runtime: &RuntimeEnv, file: &TextFile) -> Result<Self> {
        let options = GetOptions::new().with_if_match(file.version.clone());
        let found = file.location.store(runtime)?.get_opts(&file.location.path()?, options).await;
        let codec = compression(file.location.as_str());
        let source = match found.map_err(|error| file.unreadable(error))?.payload {
            GetResultPayload::File(local, _) => Source::Local(codec.convert_read(local)?),
            GetResultPayload::Stream(bytes) => {
                let bytes = codec.convert_stream(bytes.map_err(DataFusionError::from).boxed())?;
                Source::Remote(Box::new(StreamReader::new(bytes.map_err(std::io::Error::from))))
            }
        };
        Ok(Self { source, buffer: BytesMut::new() })
    }

    /// Reads until the buffer holds `wanted` bytes. `false` means that the file ended first.
    pub async fn fill(&mut self, wanted: usize) -> std::io::Result<bool> {
        let mut filled = self.buffer.len();
        self.buffer.resize(wanted.max(filled), 0);
        while filled < wanted {
            let count = match &mut self.source {
                Source::Local(reader) => reader.read(&mut self.buffer[filled..])?,
                Source::Remote(reader) => reader.read(&mut self.buffer[filled..]).await?,
            };
            if count == 0 {
                break;
            }
            filled += count;
        }
        self.buffer.truncate(filled);
        Ok(filled >= wanted)
    }

    async fn next_chunk(&mut self, file: &TextFile) -> Result<Bytes> {
        let mut wanted = CHUNK_BYTES;
        while self.fill(wanted).await.map_err(|error| file.damaged(error))? {
            let end = match &file.layout {
                Some(layout) => layout.last_record_start(&self.buffer),
                None => last_line_start(&self.buffer),
            };
            if end > 0 {
                return Ok(self.buffer.split_to(end).freeze());
            }
            if wanted >= MAX_RECORD_BYTES {
                return Err(about(&file.location, "a record is longer than 256 MiB; is a quote left open?"));
            }
            wanted *= 2;
        }
        Ok(self.buffer.split().freeze())
    }
}

/// The rows of a file in chunks, each with its offset.
pub fn chunks(runtime: Arc<RuntimeEnv>, file: TextFile) -> BoxStream<'static, Result<(u64, Bytes)>> {
    let opened = async move {
        let mut inflated = Inflated::open(&runtime, &file).await?;
        inflated.fill(file.data_start).await.map_err(|error| file.damaged(error))?;
        inflated.buffer.advance(file.data_start.min(inflated.buffer.len()));
        let state = (inflated, file.data_start as u64, file);
        Ok::<_, DataFusionError>(stream::try_unfold(state, |(mut inflated, offset, file)| async move {
            let chunk = inflated.next_chunk(&file).await?;
            let next = offset + chunk.len() as u64;
            Ok((!chunk.is_empty()).then_some(((offset, chunk), (inflated, next, file))))
        }))
    };
    stream::once(opened).try_flatten().boxed()
}

/// Yields one row for each chunk: the file's index, the chunk's offset and length, and its bytes.
#[derive(Clone, Debug)]
pub struct RecordsExec {
    pub files: Vec<TextFile>,
    /// Whether the chunks go to other tasks. Those read an uncompressed file themselves, so its bytes are left out.
    pub shared: bool,
    properties: Arc<PlanProperties>,
}

impl RecordsExec {
    pub fn new(files: Vec<TextFile>, shared: bool) -> Self {
        let numbers = ["file", "offset", "length"].map(|name| Field::new(name, DataType::UInt64, false));
        let fields: Vec<_> = numbers.into_iter().chain([Field::new("bytes", DataType::Binary, true)]).collect();
        Self { files, shared, properties: crate::single_partition(Arc::new(Schema::new(fields))) }
    }
}

impl DisplayAs for RecordsExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "RecordsExec: files={}", self.files.len())
    }
}

impl ExecutionPlan for RecordsExec {
    crate::operator_basics!("RecordsExec");

    fn execute(&self, _: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let (schema, shared) = (self.schema(), self.shared);
        let batches = stream::iter(self.files.clone()).enumerate().flat_map(move |(index, file)| {
            let (schema, by_reference) = (Arc::clone(&schema), shared && !file.is_compressed());
            chunks(context.runtime_env(), file).map(move |chunk| {
                let (offset, bytes) = chunk?;
                let number = |value: u64| Arc::new(UInt64Array::from(vec![value])) as ArrayRef;
                let contents = BinaryArray::from(vec![Some(&bytes[..]).filter(|_| !by_reference)]);
                let columns =
                    vec![number(index as u64), number(offset), number(bytes.len() as u64), Arc::new(contents)];
                Ok(RecordBatch::try_new(Arc::clone(&schema), columns)?)
            })
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }
}
