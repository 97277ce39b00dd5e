//! Threads for parsing, binding and optimizing.
//!
//! That work recurses as deeply as a query is nested, and does not yield. On a thread of its own it cannot overflow a
//! caller's stack, or hold up another session.

use std::thread::Builder;

use tokio::runtime::Handle;
use tokio::sync::oneshot;
use unskew_engine::FAILURE;
use unskew_plan::{Error, Result};

/// Only the pages that are touched take memory.
const STACK_BYTES: usize = 256 << 20;

/// The work may wait for a future with `Handle::current().block_on`.
pub async fn on_large_stack<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    let runtime = Handle::current();
    let (sender, outcome) = oneshot::channel();
    let work = unskew_activity::carrying_current(work);
    let work = move || {
        let _context = runtime.enter();
        let _ = sender.send(work());
    };
    thread().spawn(work).map_err(no_thread)?;
    outcome.await.map_err(|_| crashed())?
}

/// Dropping the result stops the work where it next waits.
pub(crate) async fn poll_on_large_stack<T: Send + 'static>(
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    let (_interest, abandoned) = oneshot::channel::<()>();
    let work = async {
        tokio::select! {
            outcome = work => outcome,
            _ = abandoned => Err(FAILURE.error("the query was stopped")),
        }
    };
    on_large_stack(|| Handle::current().block_on(work)).await
}

/// For a caller that is not asynchronous.
pub(crate) fn wait_for_large_stack<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    std::thread::scope(|scope| thread().spawn_scoped(scope, work).map_err(no_thread)?.join().map_err(|_| crashed())?)
}

fn thread() -> Builder {
    Builder::new().name("planner".to_owned()).stack_size(STACK_BYTES)
}

fn no_thread(cause: std::io::Error) -> Error {
    FAILURE.error(format!("cannot start a thread to plan on: {cause}"))
}

fn crashed() -> Error {
    Error::internal("planning ended unexpectedly; please report the statement")
}
