//! How a task stops early, without anyone talking to it.
//!
//! A gate stands at the inlet of each of its pieces. When the slice is up the gate ends its stream, the operators above
//! finish as if there were no more rows, and the report says where that was. The driver makes tasks of the rest.

mod gate;
mod inlet;
mod slicer;
mod slicing;
mod steps;

use serde::{Deserialize, Serialize};
use unskew_core::rules::Size;

pub use self::gate::gated;
pub(crate) use self::inlet::{inlet, length, part, with_inlet};
pub(crate) use self::slicer::Slicer;
pub(crate) use self::slicing::{Slicing, guess_rows};
pub(crate) use self::steps::has_uneven_rows;

/// How far a task may go.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Slice {
    Whole,
    Milliseconds(f64),
    /// It stops at the first row at or after this place.
    Until(Position),
}

/// A place in a task's input.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Position {
    pub piece: usize,
    /// Among the rows of the piece's inlet. At 0 the piece has not begun.
    pub row: u64,
}

impl Position {
    pub const END: Position = Position { piece: usize::MAX, row: 0 };
}

/// Where a task stopped, and what it had measured by then.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Stop {
    pub at: Position,
    /// The recent time for a row.
    pub row_ms: f64,
    /// The time that any task which goes on from here must spend again.
    pub setup_ms: f64,
    pub held: Option<Held>,
}

/// The rest of an inlet that cannot be read in part. Another run might give its rows in another order, so the task
/// has stored them, in chunks after those of its output.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Held {
    pub chunk_rows: Vec<u64>,
    pub size: Size,
}
