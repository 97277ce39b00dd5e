//! Sends a request until it is answered in full, or patience ends.
//!
//! `object_store`'s own retries would not do. They cannot tell a stalled transfer from a long one, give a whole download
//! one budget, and repeat neither a listing whose body breaks nor a conditional write whose answer is lost.
//!
//! Every request may be repeated. Reads, deletes and plain writes have the same effect the second time, and `steady`
//! recognises a conditional write that is refused by its own first attempt.

use std::error::Error;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use async_trait::async_trait;
use futures::TryStreamExt;
use http::{Method, StatusCode};
use object_store::client::{HttpClient, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService};
use tokio::time::timeout;

use super::xml::element;
use crate::patience::{Attempts, Patience, Setback};

/// The progress of an upload cannot be seen, so it is given the time that it takes at this rate.
const SLOWEST_UPLOAD_BYTES_PER_SECOND: u64 = 64 << 10;
const LONGEST_MESSAGE: usize = 300;

/// Marks a request whose sender reads the body as it arrives, and resumes it.
#[derive(Clone, Copy)]
pub struct Streamed;

/// A failure that another attempt would not mend.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Lasting(String);

impl Lasting {
    pub fn error(message: impl ToString) -> HttpError {
        HttpError::new(HttpErrorKind::Unknown, Self(message.to_string()))
    }
}

#[derive(Debug)]
pub struct Retrying {
    client: HttpClient,
    patience: Patience,
    has_answered: AtomicBool,
}

enum Outcome {
    Streaming(HttpResponse),
    Answered(http::Response<Vec<u8>>),
    Broken(HttpError),
    Stalled,
}

#[async_trait]
impl HttpService for Retrying {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let mut attempts = Attempts::new(self.patience);
        loop {
            let silence = attempts.silence();
            let outcome = self.attempt(request.clone(), silence).await;
            let setback = self.setback(&request, &outcome);
            let Some(pause) = setback.and_then(|setback| attempts.after(setback)) else {
                return conclude(&request, outcome, setback, attempts.setbacks());
            };
            tokio::time::sleep(pause).await;
        }
    }
}

impl Retrying {
    pub fn new(client: HttpClient, patience: Patience) -> Self {
        Self { client, patience, has_answered: AtomicBool::new(false) }
    }

    async fn attempt(&self, request: HttpRequest, silence: Duration) -> Outcome {
        let is_streamed = request.extensions().get::<Streamed>().is_some();
        let sending = Duration::from_secs(request.body().content_length() as u64 / SLOWEST_UPLOAD_BYTES_PER_SECOND);
        let response = match timeout(silence.saturating_add(sending), self.client.execute(request)).await {
            Ok(Ok(response)) => response,
            Ok(Err(error)) => return Outcome::Broken(error),
            Err(_) => return Outcome::Stalled,
        };
        self.has_answered.store(true, Relaxed);
        if is_streamed && response.status().is_success() {
            return Outcome::Streaming(response);
        }

        let (head, body) = response.into_parts();
        let mut chunks = body.bytes_stream();
        let mut body = Vec::new();
        loop {
            match timeout(silence, chunks.try_next()).await {
                Ok(Ok(Some(chunk))) => body.extend_from_slice(&chunk),
                Ok(Ok(None)) => return Outcome::Answered(http::Response::from_parts(head, body)),
                Ok(Err(error)) => return Outcome::Broken(error),
                Err(_) => return Outcome::Stalled,
            }
        }
    }

    fn setback(&self, request: &HttpRequest, outcome: &Outcome) -> Option<Setback> {
        match outcome {
            Outcome::Streaming(_) => None,
            Outcome::Answered(response) => setback_in_answer(request.method(), response),
            Outcome::Stalled => Some(Setback::Stalled),
            Outcome::Broken(error) if error.source().is_some_and(|cause| cause.is::<Lasting>()) => None,
            Outcome::Broken(error) => {
                let was_connected = matches!(error.kind(), HttpErrorKind::Request | HttpErrorKind::Interrupted);
                let is_known = was_connected || self.has_answered.load(Relaxed);
                Some(if is_known { Setback::Failed } else { Setback::NeverReached })
            }
        }
    }
}

fn setback_in_answer(method: &Method, response: &http::Response<Vec<u8>>) -> Option<Setback> {
    let status = response.status();
    // A POST that completes an upload or deletes a batch can fail within an answer that began with 200.
    let may_hold_error = !status.is_success() || method == Method::POST;
    let code = may_hold_error.then(|| element(&String::from_utf8_lossy(response.body()), "Code")).flatten();
    match (status.as_u16(), code.as_deref()) {
        (429 | 503, _) | (_, Some("SlowDown" | "ServerBusy")) => Some(Setback::Throttled),
        (408 | 500 | 502 | 504, _) => Some(Setback::Failed),
        (_, Some("InternalError" | "RequestTimeout" | "ConditionalRequestConflict" | "OperationAborted")) => {
            Some(Setback::Failed)
        }
        _ => None,
    }
}

/// The last attempt's outcome, as `object_store` is to see it.
fn conclude(
    request: &HttpRequest,
    outcome: Outcome,
    setback: Option<Setback>,
    attempts: u32,
) -> Result<HttpResponse, HttpError> {
    let server = request.uri().authority().map_or("the server", |authority| authority.as_str());
    let cause = match (outcome, setback) {
        (Outcome::Streaming(response), _) => return Ok(response),
        (Outcome::Broken(error), None) => return Err(error),
        (Outcome::Answered(response), None) if response.status().is_success() => return Ok(response.map(Into::into)),
        (Outcome::Answered(response), None) => return Ok(response.map(|body| summary(&body).into())),
        (Outcome::Answered(response), Some(_)) => refusal(response.status(), response.body()),
        (Outcome::Broken(error), Some(Setback::NeverReached)) => {
            let asks_for_identity = request.headers().keys().any(|name| name.as_str().starts_with("metadata"));
            let advice = if asks_for_identity { "no credentials were found" } else { "check the endpoint" };
            return Err(Lasting::error(format!("{server} cannot be reached ({}); {advice}", root_cause(&error))));
        }
        (Outcome::Broken(error), Some(_)) => format!("the connection broke ({})", root_cause(&error)),
        (Outcome::Stalled, _) => "it sent nothing in time".to_owned(),
    };
    Err(Lasting::error(format!("gave up on {server} after {attempts} attempt(s): {cause}")))
}

fn refusal(status: StatusCode, body: &[u8]) -> String {
    format!("it answered {status} {}", summary(body)).trim_end().to_owned()
}

/// The code and message of an error. The rest can repeat the request, with its token and encryption key.
fn summary(body: &[u8]) -> String {
    let body = String::from_utf8_lossy(body);
    let text = match (element(&body, "Code"), element(&body, "Message")) {
        (Some(code), Some(message)) => format!("{code}: {}", message.lines().next().unwrap_or_default()),
        (Some(code), None) => code,
        (None, _) => body.split_whitespace().collect::<Vec<_>>().join(" "),
    };
    text.chars().filter(|character| !character.is_control()).take(LONGEST_MESSAGE).collect()
}

/// The innermost cause, which is the one that says what happened.
pub fn root_cause(error: &(dyn Error + 'static)) -> String {
    let innermost = std::iter::successors(Some(error), |error| (*error).source()).last();
    innermost.unwrap_or(error).to_string()
}
