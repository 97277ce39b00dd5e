//! The requests that an operator makes of workers.
//!
//! A worker goes back to the pool only when a request has had its last reply. One that is dropped before that is ended,
//! which is how an interrupt stops a function.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use arrow::array::ArrayRef;
use itertools::Itertools;
use tokio::net::UnixStream;
use unskew_plan::python::{Blob, Form};
use unskew_plan::{Error, Result, Type};
use unskew_values::json_schema;

use crate::call::Call;
use crate::folder::Folder;
use crate::message::{self, Analysis, ArgumentKind, Load, LoadedFunction, Reply, Request, TaskName};
use crate::process::Process;
use crate::{PYTHON_EXCEPTION, columns, pool};

/// A worker keeps the functions of so many queries, which may be running side by side.
const KEPT_QUERIES: usize = 4;
/// A function whose results are no longer needed has this long to ask for input, and so to be stopped gently.
const GRACE: Duration = Duration::from_millis(200);

#[derive(Clone)]
pub struct Caller {
    call: Arc<Call>,
    task: TaskName,
    temp_folder: PathBuf,
}

/// A worker that is out of the pool. Its channel belongs to the runtime of the task that took it.
struct Worker {
    process: Process,
    channel: UnixStream,
    call: Arc<Call>,
}

impl Caller {
    /// A new worker's files go into one of the folders.
    pub fn new(call: Arc<Call>, task: TaskName, mut temp_folders: Vec<PathBuf>) -> Self {
        Self { call, task, temp_folder: temp_folders.pop().unwrap_or_else(std::env::temp_dir) }
    }

    /// Has a worker ready, so that its start is not taken for the cost of the first rows.
    pub async fn prepare(&self) -> Result<()> {
        self.worker().await?.release();
        Ok(())
    }

    /// The results for one batch. No worker is held between batches, so a chain of functions needs only one.
    pub async fn apply(&self, inputs: &[ArrayRef], rows: usize) -> Result<Vec<ArrayRef>> {
        let body = columns::encode(&self.call.work.inputs, inputs, rows)?;
        let (_, body) = self.ask(&Request::Apply { call: &self.call.id, task: self.task }, &body).await?;
        columns::decode(&self.call.work.results, body)
    }

    /// Runs a table function's `analyze` on one row of constants. Also gives the pickle of its result.
    pub async fn analyze(&self, constants: &[ArrayRef], arguments: &[ArgumentKind]) -> Result<(Analysis, Blob)> {
        let body = columns::encode(&self.call.work.inputs, constants, 1)?;
        match self.ask(&Request::Analyze { call: &self.call.id, arguments }, &body).await? {
            (Reply::Analyzed { analysis }, pickle) => Ok((analysis, Blob(pickle.into()))),
            _ => Err(out_of_turn()),
        }
    }

    pub async fn converse(&self) -> Result<Conversation> {
        let mut worker = self.worker().await?;
        worker.send(&Request::Stream { call: &self.call.id, task: self.task }, &[]).await?;
        Ok(Conversation { worker: Some(worker), owes_input: false })
    }

    async fn ask(&self, request: &Request<'_>, body: &[u8]) -> Result<(Reply, Vec<u8>)> {
        let mut worker = self.worker().await?;
        worker.send(request, body).await?;
        let (worker, reply, body) = worker.receive().await?;
        worker.release();
        Ok((reply, body))
    }

    /// One that has loaded the call.
    async fn worker(&self) -> Result<Worker> {
        let environment = &self.call.environment;
        let (process, channel) = match pool::take(environment) {
            Some(idle) => idle,
            None => Process::start(Folder::of(environment, &self.temp_folder)?)?,
        };
        let worker = Worker { process, channel: UnixStream::from_std(channel)?, call: Arc::clone(&self.call) };
        if worker.process.loaded.iter().any(|loaded| loaded.id == self.call.id) {
            return Ok(worker);
        }
        worker.load().await
    }
}

impl Worker {
    async fn load(mut self) -> Result<Self> {
        let call = Arc::clone(&self.call);
        let Call { id, work, environment } = &*call;
        let layouts = [columns::encode_layouts(&work.inputs)?, columns::encode_layouts(&work.results)?];
        let mut parts = layouts.iter().map(Vec::as_slice).collect_vec();
        let mut functions = Vec::new();
        for invocation in &work.invocations {
            let function = &invocation.callee.function;
            parts.extend([&*function.pickle.0, &*function.analysis.0]);
            functions.push(LoadedFunction {
                name: &function.name,
                shape: function.shape,
                form: function.form,
                arguments: &invocation.arguments,
                keywords: &invocation.callee.keywords,
            });
        }
        let load = Load {
            call: id,
            forget: self.forget_old_queries(),
            python_versions: work.functions().map(|function| &*function.python_version).collect(),
            needs_pandas: work.functions().any(|function| function.form == Form::Pandas),
            mode: &work.mode,
            options: &environment.options,
            inputs: json_schema::to_json(&Type::structure(work.inputs.clone())),
            results: json_schema::to_json(&Type::structure(work.results.clone())),
            functions,
            lengths: parts.iter().map(|part| part.len()).collect(),
        };
        self.send(&Request::Load(Box::new(load)), &parts.concat()).await?;
        let (mut worker, ..) = self.receive().await?;
        worker.process.loaded.push(call);
        Ok(worker)
    }

    fn forget_old_queries(&mut self) -> Vec<String> {
        let loaded = &mut self.process.loaded;
        let queries = [&self.call].into_iter().chain(loaded.iter().rev()).map(|call| &call.environment.query);
        let kept = queries.unique().take(KEPT_QUERIES).cloned().collect_vec();
        loaded.extract_if(.., |call| !kept.contains(&call.environment.query)).map(|call| call.id.clone()).collect()
    }

    async fn send(&mut self, request: &Request<'_>, body: &[u8]) -> Result<()> {
        message::send(&mut self.channel, request, body).await.map_err(|_| self.process.crash(&self.call.work.names()))
    }

    /// An exception leaves the worker fit for other requests.
    async fn receive(mut self) -> Result<(Self, Reply, Vec<u8>)> {
        match message::receive(&mut self.channel).await {
            Ok((Reply::Failed { message }, _)) => {
                self.release();
                Err(PYTHON_EXCEPTION.error(message))
            }
            Ok((reply, body)) => Ok((self, reply, body)),
            Err(_) => Err(self.process.crash(&self.call.work.names())),
        }
    }

    fn release(self) {
        if let Ok(channel) = self.channel.into_std() {
            pool::put(self.process, channel);
        }
    }

    async fn stop(mut self, mut owes_input: bool) -> Result<()> {
        loop {
            if owes_input {
                self.send(&Request::Stop, &[]).await?;
            }
            let (worker, reply, _) = self.receive().await?;
            if matches!(reply, Reply::Done) {
                worker.release();
                return Ok(());
            }
            self = worker;
            owes_input = matches!(reply, Reply::More);
        }
    }
}

/// A function that reads its input as it needs it.
pub struct Conversation {
    /// Taken out while a message travels, so that one which is cut short takes the worker with it.
    worker: Option<Worker>,
    owes_input: bool,
}

pub enum Said {
    /// To be answered with [`Conversation::give`] or [`Conversation::end`].
    More,
    Results(Vec<ArrayRef>),
    Done,
}

impl Conversation {
    pub async fn listen(&mut self) -> Result<Said> {
        let (worker, reply, body) = self.worker.take().ok_or_else(out_of_turn)?.receive().await?;
        self.owes_input = matches!(reply, Reply::More);
        match reply {
            Reply::More => {
                self.worker = Some(worker);
                Ok(Said::More)
            }
            Reply::Rows => Ok(Said::Results(columns::decode(&self.worker.insert(worker).call.work.results, body)?)),
            Reply::Done => {
                worker.release();
                Ok(Said::Done)
            }
            Reply::Analyzed { .. } | Reply::Failed { .. } => Err(out_of_turn()),
        }
    }

    pub async fn give(&mut self, inputs: &[ArrayRef], rows: usize, group_starts: &[u32]) -> Result<()> {
        let fields = &self.worker.as_ref().ok_or_else(out_of_turn)?.call.work.inputs;
        let body = columns::encode(fields, inputs, rows)?;
        self.answer(&Request::Rows { group_starts }, &body).await
    }

    pub async fn end(&mut self) -> Result<()> {
        self.answer(&Request::End, &[]).await
    }

    async fn answer(&mut self, request: &Request<'_>, body: &[u8]) -> Result<()> {
        let mut worker = self.worker.take().ok_or_else(out_of_turn)?;
        worker.send(request, body).await?;
        self.worker = Some(worker);
        self.owes_input = false;
        Ok(())
    }
}

/// Otherwise every `show()` would cost a worker.
impl Drop for Conversation {
    fn drop(&mut self) {
        if let (Some(worker), Ok(runtime)) = (self.worker.take(), tokio::runtime::Handle::try_current()) {
            runtime.spawn(tokio::time::timeout(GRACE, worker.stop(self.owes_input)));
        }
    }
}

fn out_of_turn() -> Error {
    Error::internal("a Python worker spoke out of turn")
}
