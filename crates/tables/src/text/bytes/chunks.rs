//! Cuts text files into chunks of whole records, which any task can then parse.
//!
//! A compressed file can only be inflated from its start, and only a reader that has seen every earlier quote knows
//! which line ends lie between records. So this part is sequential, and it does as little as it can.

use std::io::{self, Cursor, Read};
use std::sync::Arc;

use bytes::Bytes;
use datafusion::common::{DataFusionError, Result};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use object_store::{GetOptions, GetResultPayload};
use tokio_util::io::{StreamReader, SyncIoBridge};
use unskew_records::csv::split::last_record_start;
use unskew_records::csv::syntax::Syntax;
use unskew_records::lines::LineEnd;
use unskew_stores::{Stores, about};

use super::charset::Charset;
use super::codec::Codec;
use crate::conditions::{UNREADABLE_FILE, blame};
use crate::data_file::DataFile;
use crate::text::json::cuts;

const CHUNK_BYTES: usize = 1 << 20;
const MAX_RECORD_BYTES: usize = 256 << 20;
const MAX_DOCUMENT_BYTES: usize = 1 << 30;
/// Enough for a title, a header and some rows.
const HEAD_BYTES: usize = 256 << 10;

pub type Chunks = BoxStream<'static, Result<Chunk>>;

pub struct Chunk {
    pub bytes: Bytes,
    /// Where the same bytes lie in the stored file, unless they were inflated or transcoded.
    pub offset: Option<u64>,
}

impl Chunk {
    pub fn after(self, count: usize) -> Chunk {
        Chunk { bytes: self.bytes.slice(count..), offset: self.offset.map(|offset| offset + count as u64) }
    }
}

/// What a record is.
pub enum Framing {
    Line(LineEnd),
    /// A line, or several if quotes hold line ends.
    Quoted(Syntax),
    /// A JSON value, or an element of an array.
    JsonValue,
    File,
}

/// The beginning of a file.
pub struct Head {
    /// Whole lines.
    pub bytes: Vec<u8>,
    pub is_whole_file: bool,
    pub has_byte_order_mark: bool,
}

pub async fn head(stores: &Stores, file: &DataFile, charset: &Charset) -> Result<Head> {
    let read = |text: &mut Text| {
        let has_more = text.fill(HEAD_BYTES)?;
        let mut bytes = std::mem::take(&mut text.buffer);
        if has_more {
            bytes.truncate(LineEnd::Any.last_line_start(&bytes));
        }
        Ok(Head { bytes, is_whole_file: !has_more, has_byte_order_mark: text.has_byte_order_mark })
    };
    Ok(Text::open(stores, file, charset).await?.step(read).await?.1)
}

/// The records that follow the first `skipped` bytes of text.
pub fn chunks(stores: Arc<Stores>, file: DataFile, charset: Charset, skipped: usize, framing: Framing) -> Chunks {
    let framing = Arc::new(framing);
    let next = move |text: Text| {
        let framing = Arc::clone(&framing);
        async move {
            let (text, chunk) = text.step(move |text| text.next_chunk(&framing)).await?;
            Ok((!chunk.bytes.is_empty()).then_some((chunk, text)))
        }
    };
    let opened = async move {
        let text = Text::open(&stores, &file, &charset).await?;
        let (text, _) = text.step(move |text| text.fill(skipped).map(|_| text.cut(skipped))).await?;
        Ok::<_, DataFusionError>(stream::try_unfold(text, next))
    };
    stream::once(opened).try_flatten().boxed()
}

/// A file as UTF-8, without its byte-order mark.
struct Text {
    file: DataFile,
    source: Box<dyn Read + Send>,
    is_remote: bool,
    has_byte_order_mark: bool,
    buffer: Vec<u8>,
    /// Where the buffer's bytes lie in the stored file, if they do.
    offset: Option<u64>,
}

impl Text {
    async fn open(stores: &Stores, file: &DataFile, charset: &Charset) -> Result<Text> {
        let payload = file.get(stores, GetOptions::new()).await?.payload;
        let is_remote = matches!(payload, GetResultPayload::Stream(_));
        let source: Box<dyn Read + Send> = match payload {
            GetResultPayload::File(local, _) => Box::new(local),
            GetResultPayload::Stream(bytes) => {
                Box::new(SyncIoBridge::new(StreamReader::new(bytes.map_err(io::Error::other))))
            }
        };
        let codec = Codec::of_file(file.location.as_str());
        let text = Text {
            file: file.clone(),
            source,
            is_remote,
            has_byte_order_mark: false,
            buffer: Vec::new(),
            offset: codec.is_none().then_some(0),
        };
        let charset = charset.clone();
        let start = move |text: &mut Text| {
            // A decoder may read its header as soon as it is made.
            if let Some(codec) = codec {
                text.source = codec.reader(std::mem::replace(&mut text.source, Box::new(io::empty())))?;
            }
            text.decode_as(charset)
        };
        Ok(text.step(start).await?.0)
    }

    /// Reading from a store waits for the network, which the thread that drives the connection must not do.
    async fn step<T: Send + 'static>(
        mut self,
        work: impl FnOnce(&mut Text) -> Result<T> + Send + 'static,
    ) -> Result<(Text, T)> {
        let is_remote = self.is_remote;
        let step = move || work(&mut self).map(|outcome| (self, outcome));
        if !is_remote {
            return step();
        }
        tokio::task::spawn_blocking(step).await.map_err(|error| DataFusionError::ExecutionJoin(Box::new(error)))?
    }

    /// A byte-order mark overrules the charset.
    fn decode_as(&mut self, mut charset: Charset) -> Result<()> {
        self.fill(3)?;
        let mark = encoding_rs::Encoding::for_bom(&self.buffer);
        self.has_byte_order_mark = mark.is_some();
        match mark {
            Some((_, length @ 3)) if charset == Charset::Utf8 => drop(self.cut(length)),
            Some(_) if charset == Charset::Utf8 => charset = Charset::Utf16,
            _ => {}
        }
        if charset != Charset::Utf8 {
            let rest = std::mem::replace(&mut self.source, Box::new(io::empty()));
            self.source = charset.reader(Box::new(Cursor::new(std::mem::take(&mut self.buffer)).chain(rest)));
            self.offset = None;
        }
        Ok(())
    }

    /// Reads until the buffer holds `wanted` bytes. `false` means that the file ended first.
    fn fill(&mut self, wanted: usize) -> Result<bool> {
        let missing = wanted.saturating_sub(self.buffer.len());
        self.buffer.reserve(missing.min(self.file.size as usize));
        match self.source.by_ref().take(missing as u64).read_to_end(&mut self.buffer) {
            Ok(count) => Ok(count == missing),
            Err(error) => Err(match error.downcast::<object_store::Error>() {
                Ok(error) => self.file.unreadable(error),
                Err(error) => {
                    blame(UNREADABLE_FILE, &self.file.location, format!("the file is damaged or cut short ({error})"))
                }
            }),
        }
    }

    fn cut(&mut self, length: usize) -> Chunk {
        let rest = self.buffer.split_off(length.min(self.buffer.len()));
        let chunk = Chunk { bytes: std::mem::replace(&mut self.buffer, rest).into(), offset: self.offset };
        self.offset = self.offset.map(|offset| offset + chunk.bytes.len() as u64);
        chunk
    }

    /// Empty at the end of the file.
    fn next_chunk(&mut self, framing: &Framing) -> Result<Chunk> {
        let (limit, refusal) = match framing {
            Framing::Line(_) => (MAX_RECORD_BYTES, "a line is longer than 256 MiB"),
            Framing::Quoted(_) => (MAX_RECORD_BYTES, "a record is longer than 256 MiB; is a quote left open?"),
            Framing::JsonValue => (MAX_RECORD_BYTES, "a record is longer than 256 MiB"),
            Framing::File => (MAX_DOCUMENT_BYTES, "a file that is read as one record must be shorter than 1 GiB"),
        };
        let mut wanted = CHUNK_BYTES;
        while self.fill(wanted)? {
            let end = match framing {
                Framing::Line(line_end) => line_end.last_line_start(&self.buffer),
                Framing::Quoted(syntax) => last_record_start(syntax, &self.buffer),
                Framing::JsonValue => cuts::find(&self.buffer).last,
                Framing::File => 0,
            };
            if end > 0 {
                return Ok(self.cut(end));
            }
            if wanted >= limit {
                return Err(about(&self.file.location, refusal));
            }
            wanted *= 2;
        }
        if matches!(framing, Framing::JsonValue) && !cuts::find(&self.buffer).is_closed {
            return Err(about(&self.file.location, "the JSON is broken or cut short: a bracket is left open"));
        }
        Ok(self.cut(usize::MAX))
    }
}
