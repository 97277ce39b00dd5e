//! Runs Python functions in worker processes, which are fed Arrow batches.
//!
//! | Module | Job |
//! |---|---|
//! | `call` | What a worker must know to run an operator's functions |
//! | `caller` | The requests that an operator makes |
//! | `pool` | Keeps idle workers for their sessions |
//! | `process`, `folder` | Starts and ends a worker, and writes the files that it reads |
//! | `message`, `columns` | What travels between the two |
//!
//! The worker's own code is in `unskew_worker`, and is compiled into the binary as text.

mod call;
mod caller;
mod columns;
mod folder;
mod message;
mod pool;
mod process;

use unskew_plan::{Class, Condition};

pub use self::call::{Artifact, Call, Environment, Options, SessionId};
pub use self::caller::{Caller, Conversation, Said};
pub use self::message::{Analysis, ArgumentKind, OrderText, TaskName};

/// A function has raised an exception, or its worker has ended.
pub const PYTHON_EXCEPTION: Condition = Condition::unnamed(Class::Python);
