//! What a server and a worker say. A message is two lengths, a header in JSON, and a body. Rows are an Arrow stream.
//!
//! | Request | Replies |
//! |---|---|
//! | `Load` | `Done` |
//! | `Apply`, with rows | `Rows` |
//! | `Stream` | `More` and `Rows` in any order, then `Done`. Each `More` is answered with `Rows`, `End` or `Stop` |
//! | `Analyze`, with one row | `Analyzed`, with a pickle |
//!
//! `Failed` may stand for the last reply to any request. The worker reads only after it has asked, so neither side can
//! block the other with a full socket.

use std::io;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use unskew_plan::python::{Form, Mode, Shape};

use crate::call::Options;

#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Request<'a> {
    Load(Box<Load<'a>>),
    Apply { call: &'a str, task: TaskName },
    Stream { call: &'a str, task: TaskName },
    Analyze { call: &'a str, arguments: &'a [ArgumentKind] },
    Rows { group_starts: &'a [u32] },
    End,
    Stop,
}

/// Its body is the layouts of the inputs and of the results, and then each function's pickle and analysis.
#[derive(Serialize)]
pub struct Load<'a> {
    pub call: &'a str,
    pub forget: Vec<String>,
    pub python_versions: Vec<&'a str>,
    pub needs_pandas: bool,
    pub mode: &'a Mode,
    pub options: &'a Options,
    pub inputs: Value,
    pub results: Value,
    pub functions: Vec<LoadedFunction<'a>>,
    /// Of the body's parts.
    pub lengths: Vec<usize>,
}

#[derive(Serialize)]
pub struct LoadedFunction<'a> {
    pub name: &'a str,
    pub shape: Shape,
    pub form: Form,
    pub arguments: &'a [usize],
    pub keywords: &'a [Option<String>],
}

/// What `TaskContext` tells a function.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct TaskName {
    pub stage: u32,
    pub partition: usize,
}

#[derive(Clone, Copy, Serialize)]
pub struct ArgumentKind {
    pub is_table: bool,
    pub is_constant: bool,
}

#[derive(Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Reply {
    More,
    Rows,
    Done,
    Analyzed { analysis: Analysis },
    Failed { message: String },
}

/// What a table function's `analyze` has returned. Its expressions are SQL.
#[derive(Deserialize)]
pub struct Analysis {
    pub schema: Value,
    pub is_single_partition: bool,
    pub partition: Vec<String>,
    pub order: Vec<OrderText>,
    /// Each with its alias, which may be empty.
    pub select: Vec<(String, String)>,
}

#[derive(Deserialize)]
pub struct OrderText {
    pub text: String,
    pub is_descending: bool,
    pub nulls_first: bool,
}

/// Smaller messages are read into memory that is reserved at once. A wrong length cannot reserve more.
const RESERVED_BYTES: u64 = 16 << 20;

pub async fn send(channel: &mut UnixStream, request: &Request<'_>, body: &[u8]) -> io::Result<()> {
    let header = serde_json::to_vec(request)?;
    let lengths = [header.len(), body.len()].map(|length| (length as u64).to_le_bytes());
    channel.write_all(&[lengths.as_flattened(), &header, body].concat()).await
}

pub async fn receive(channel: &mut UnixStream) -> io::Result<(Reply, Vec<u8>)> {
    let mut lengths = [[0; 8]; 2];
    channel.read_exact(lengths.as_flattened_mut()).await?;
    let [header_bytes, body_bytes] = lengths.map(u64::from_le_bytes);
    let header = read(channel, header_bytes).await?;
    Ok((serde_json::from_slice(&header)?, read(channel, body_bytes).await?))
}

async fn read(channel: &mut UnixStream, count: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(count.min(RESERVED_BYTES) as usize);
    let mut rest = channel.take(count);
    while rest.limit() > 0 {
        if rest.read_buf(&mut bytes).await? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    Ok(bytes)
}
