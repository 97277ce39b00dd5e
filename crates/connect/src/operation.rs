//! A request's work, which outlives any one stream of its responses.
//!
//! The work runs only a few responses ahead of its reader. Responses that were sent are kept until the client releases
//! them, so that after a dropped stream it can go on from the last one that it got.

use std::collections::VecDeque;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt};
use parking_lot::Mutex;
use prost::Message;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;
use tonic::Status;
use unskew_plan::Error;

use crate::conditions::{OPERATION_CANCELED, POSITION_NOT_AVAILABLE};
use crate::proto::ExecutePlanResponse;
use crate::proto::execute_plan_response::{ResponseType, ResultComplete};
use crate::status::status;

type Result<T> = std::result::Result<T, Status>;

const RESPONSES_AHEAD: usize = 4;
/// More than a connection can have in flight, so a client that never releases loses nothing that it could ask for.
const KEPT_BYTES: usize = 64 << 20;

pub struct Operation {
    pub tags: Vec<String>,
    /// The ids that every response carries.
    blank: ExecutePlanResponse,
    incoming: tokio::sync::Mutex<mpsc::Receiver<Result<ExecutePlanResponse>>>,
    sent: Mutex<Sent>,
    cancellation: CancellationToken,
    ended: CancellationToken,
    readers: Arc<()>,
    last_read: Mutex<Instant>,
}

#[derive(Default)]
struct Sent {
    /// The number of the first that is kept.
    first: usize,
    responses: VecDeque<Result<ExecutePlanResponse>>,
    bytes: usize,
}

impl Sent {
    fn drop_first(&mut self) {
        if let Some(response) = self.responses.pop_front() {
            self.first += 1;
            self.bytes -= response.map_or(0, |response| response.encoded_len());
        }
    }
}

/// Where work puts its responses.
pub struct Outbox(mpsc::Sender<Result<ExecutePlanResponse>>);

impl Outbox {
    pub async fn send(&self, response: ExecutePlanResponse) {
        // Nobody listens only once the work has been cancelled.
        let _ = self.0.send(Ok(response)).await;
    }

    pub async fn reply(&self, reply: ResponseType) {
        self.send(ExecutePlanResponse { response_type: Some(reply), ..Default::default() }).await;
    }
}

impl Operation {
    pub fn start<F>(blank: ExecutePlanResponse, tags: Vec<String>, work: impl FnOnce(Outbox) -> F) -> Arc<Self>
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        let (sender, receiver) = mpsc::channel(RESPONSES_AHEAD);
        let cancellation = CancellationToken::new();
        let ended = CancellationToken::new();
        let work = cancellation
            .clone()
            .run_until_cancelled_owned(AssertUnwindSafe(work(Outbox(sender.clone()))).catch_unwind());
        let has_ended = ended.clone();
        tokio::spawn(async move {
            let outcome = work.await;
            has_ended.cancel();
            let last = match outcome {
                Some(Ok(outcome)) => outcome,
                Some(Err(_)) => Err(status(&Error::internal("the query hit a bug; please report it"), None)),
                None => Err(status(&OPERATION_CANCELED.error("the query was interrupted"), None)),
            };
            let complete = ExecutePlanResponse {
                response_type: Some(ResponseType::ResultComplete(ResultComplete {})),
                ..Default::default()
            };
            let _ = sender.send(last.map(|()| complete)).await;
        });
        Arc::new(Self {
            tags,
            blank,
            incoming: receiver.into(),
            sent: Mutex::default(),
            cancellation,
            ended,
            readers: Arc::default(),
            last_read: Mutex::new(Instant::now()),
        })
    }

    pub fn cancel(&self) {
        self.cancellation.cancel();
    }

    pub fn is_running(&self) -> bool {
        !self.ended.is_cancelled()
    }

    pub fn is_attached(&self) -> bool {
        Arc::strong_count(&self.readers) > 1
    }

    /// As far as the calls of this method have seen.
    pub fn detached_for(&self) -> Duration {
        let mut last_read = self.last_read.lock();
        if self.is_attached() {
            *last_read = Instant::now();
        }
        last_read.elapsed()
    }

    /// Stops the work, and frees the responses that were kept for its client.
    pub fn abandon(&self) {
        self.cancel();
        let mut sent = self.sent.lock();
        while !sent.responses.is_empty() {
            sent.drop_first();
        }
    }

    pub fn release_until(&self, response_id: &str) {
        let mut sent = self.sent.lock();
        while response_id.parse().is_ok_and(|last: usize| sent.first <= last) && !sent.responses.is_empty() {
            sent.drop_first();
        }
    }

    /// The responses after the one named, or all.
    pub fn attach(self: Arc<Self>, after: Option<&str>) -> BoxStream<'static, Result<ExecutePlanResponse>> {
        let first = after.and_then(|id| id.parse::<usize>().ok()?.checked_add(1)).unwrap_or(0);
        let reader = Arc::clone(&self.readers);
        *self.last_read.lock() = Instant::now();
        let next = |(operation, reader, number): (Arc<Self>, Arc<()>, usize)| async move {
            let response = operation.response(number).await?;
            Some((response, (operation, reader, number + 1)))
        };
        stream::unfold((self, reader, first), next).boxed()
    }

    async fn response(&self, number: usize) -> Option<Result<ExecutePlanResponse>> {
        let mut incoming = self.incoming.lock().await;
        let kept = |sent: &Sent| sent.responses.get(number.checked_sub(sent.first)?).cloned();
        let (kept, next) = {
            let sent = self.sent.lock();
            (kept(&sent), sent.first + sent.responses.len())
        };
        if kept.is_some() {
            return kept;
        }
        if number != next {
            return Some(Err(status(&POSITION_NOT_AVAILABLE.error("that response is no longer kept"), None)));
        }
        let stamp = |ExecutePlanResponse { response_type, schema, observed_metrics, .. }| ExecutePlanResponse {
            observed_metrics,
            response_type,
            schema,
            response_id: number.to_string(),
            ..self.blank.clone()
        };
        let response = incoming.recv().await?.map(stamp);
        let mut sent = self.sent.lock();
        sent.bytes += response.as_ref().map_or(0, Message::encoded_len);
        sent.responses.push_back(response.clone());
        while sent.bytes > KEPT_BYTES && sent.responses.len() > 1 {
            sent.drop_first();
        }
        Some(response)
    }
}
