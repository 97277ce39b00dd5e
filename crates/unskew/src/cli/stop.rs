//! Why a command ends early.

use tokio::signal::unix::{SignalKind, signal};
use unskew::Error;

use crate::failure::Failure;

/// Why a command did not run to its end.
pub enum Stop {
    Failed(Failure),
    /// `check` or `--check` found what it looks for.
    Found(String),
    Signal(i32),
    /// Whoever read standard output has gone, as `head` does.
    PipeClosed,
}

impl<E: Into<Failure>> From<E> for Stop {
    fn from(error: E) -> Self {
        Stop::Failed(error.into())
    }
}

/// Drops the work on Ctrl-C or SIGTERM, which cancels its tasks and removes what it staged.
pub async fn interruptible<T>(work: impl Future<Output = Result<T, Stop>>) -> Result<T, Stop> {
    let listen = |kind| signal(kind).map_err(|error| failure("cannot listen for signals", error));
    let (mut interrupt, mut terminate) = (listen(SignalKind::interrupt())?, listen(SignalKind::terminate())?);
    tokio::select! {
        outcome = work => outcome,
        _ = interrupt.recv() => Err(Stop::Signal(SignalKind::interrupt().as_raw_value())),
        _ = terminate.recv() => Err(Stop::Signal(SignalKind::terminate().as_raw_value())),
    }
}

pub fn failure(action: &str, cause: impl std::fmt::Display) -> Stop {
    Error::Query(format!("{action}: {cause}")).into()
}
