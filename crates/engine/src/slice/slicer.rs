//! What the gates of one running task share: how far it has come, and whether it has stopped.

use std::fmt;
use std::sync::Arc;
use std::time::Instant;

use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use parking_lot::Mutex;
use unskew_core::rules::Size;
use unskew_core::rules::time_slice::Watch;

use super::steps::Steps;
use super::{Position, Stop};

/// What becomes of the inlet at which a task has stopped.
pub enum Rest {
    /// Other tasks read it. This much of it was `counted` as this task's input.
    Unread {
        counted: Size,
    },
    ToHold(SendableRecordBatchStream),
}

pub struct Slicer {
    pub(super) until: Position,
    pub(super) piece_rows: Vec<u64>,
    pub(super) steps: Steps,
    pub(super) usual_batch: usize,
    pub(super) started: Instant,
    pub(super) progress: Mutex<Progress>,
}

pub struct Progress {
    pub(super) watch: Watch,
    /// The rows of the next step.
    pub(super) step: usize,
    /// The time before the first piece began, in which a broadcast side is built.
    pub(super) pipeline_setup_ms: f64,
    pub(super) piece: Piece,
    pub(super) stop: Option<Stop>,
    pub(super) rest: Option<Rest>,
}

/// The piece that is running.
#[derive(Default)]
pub struct Piece {
    index: usize,
    /// The rows of the pieces before it.
    rows_before: u64,
    has_length: bool,
    began_ms: f64,
    /// The time until its first rows passed.
    setup_ms: f64,
    /// When its latest rows passed.
    passed_ms: Option<f64>,
    /// The time that the operators above the gate have spent on its rows.
    taking_ms: f64,
}

impl Slicer {
    pub fn of(context: &TaskContext) -> Option<Arc<Self>> {
        context.session_config().get_extension()
    }

    fn now_ms(&self) -> f64 {
        self.started.elapsed().as_secs_f64() * 1000.0
    }

    /// Whether the task goes on to this piece. The first piece always begins.
    pub(super) fn begin_piece(&self, index: usize, has_length: bool) -> bool {
        let now_ms = self.now_ms();
        let progress = &mut *self.progress.lock();
        if progress.stop.is_some() {
            return false;
        }
        if index == 0 {
            progress.pipeline_setup_ms = now_ms;
        }
        let at = Position { piece: index, row: 0 };
        let rows_before = self.piece_rows.iter().take(index).copied().fold(0, u64::saturating_add);
        let setup_ms = progress.pipeline_setup_ms;
        // Another task would be no faster with the one piece that is left.
        let is_last = index + 1 == self.piece_rows.len();
        let by_time = progress.watch.stop_before(rows_before, now_ms, setup_ms).filter(|_| !is_last);
        if index > 0 && (by_time.is_some() || at >= self.until) {
            progress.stop = Some(Stop { at, row_ms: by_time.unwrap_or(0.0), setup_ms, held: None });
            return false;
        }
        progress.piece = Piece { index, rows_before, has_length, began_ms: now_ms, ..Piece::default() };
        true
    }

    /// The operators above the gate are done with the last step.
    pub(super) fn note_asked(&self) {
        let piece = &mut self.progress.lock().piece;
        piece.taking_ms += piece.passed_ms.map_or(0.0, |passed_ms| self.now_ms() - passed_ms);
    }

    /// How many rows from `row` on may pass. None, if the task stops there. A piece's first row always passes.
    pub(super) fn admit(&self, row: u64) -> usize {
        let now_ms = self.now_ms();
        let Progress { watch, step, pipeline_setup_ms, piece, stop, .. } = &mut *self.progress.lock();
        let is_first = piece.passed_ms.replace(now_ms).is_none();
        if is_first && piece.has_length {
            piece.setup_ms = now_ms - piece.began_ms;
        }
        let setup_ms = *pipeline_setup_ms + piece.setup_ms;
        let by_time = match piece.has_length {
            true => watch.stop_before(piece.rows_before.saturating_add(row), now_ms, setup_ms),
            false => watch.stop_taking(row, piece.taking_ms, now_ms - piece.began_ms, now_ms),
        };
        let at = Position { piece: piece.index, row };
        if !is_first && (by_time.is_some() || at >= self.until) {
            *stop = Some(Stop { at, row_ms: by_time.unwrap_or(0.0), setup_ms, held: None });
            return 0;
        }
        let mut rows = *step;
        *step = step.saturating_mul(2).min(self.steps.most);
        if self.until.piece == at.piece && self.until.row > row {
            rows = rows.min(usize::try_from(self.until.row - row).unwrap_or(usize::MAX));
        }
        rows
    }

    pub(super) fn leave(&self, rest: Rest) {
        self.progress.lock().rest = Some(rest);
    }

    /// Small batches are for the joins above a gate, and would only slow what is beneath it.
    pub(super) fn with_usual_batches(&self, context: Arc<TaskContext>) -> Arc<TaskContext> {
        if self.steps.join_batch.is_none() {
            return context;
        }
        let config = context.session_config().clone().with_batch_size(self.usual_batch);
        Arc::new(TaskContext::default().with_session_config(config).with_runtime(context.runtime_env()))
    }
}

impl fmt::Debug for Slicer {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "the slicer of {} piece(s)", self.piece_rows.len())
    }
}
