//! Sets a task up for its time slice, and reports where it stopped.

use std::sync::Arc;
use std::time::Instant;

use datafusion::common::Result;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::prelude::SessionConfig;
use parking_lot::Mutex;
use unskew_core::rules::Size;
use unskew_core::rules::time_slice::Watch;
use unskew_tables::{ParseExec, ScanExec};

use super::inlet::{inlet, length};
use super::slicer::{Piece, Progress, Rest, Slicer};
use super::steps::Steps;
use super::{Held, Position, Slice};
use crate::operators::SequenceExec;
use crate::shuffle::{ChunkSink, Report, Routing, ShuffleReadExec};
use crate::{Plan, shuffle};

/// A guess, for text that has not been parsed.
const RECORD_BYTES: u64 = 64;

/// The task's own handle on its slicer.
pub struct Slicing(Arc<Slicer>);

impl Slicing {
    /// Gives the plan to run. `None` if the task is to run whole.
    pub fn begin(plan: Plan, slice: Slice, config: &mut SessionConfig) -> Result<(Plan, Option<Self>)> {
        if slice == Slice::Whole {
            return Ok((plan, None));
        }
        let piece_rows = piece_rows(&plan)?;
        let rows = piece_rows.iter().copied().fold(0, u64::saturating_add);
        let (plan, steps) = Steps::for_task(plan, rows)?;
        let slice_ms = if let Slice::Milliseconds(ms) = slice { ms } else { f64::INFINITY };
        let progress = Progress {
            watch: Watch::new(slice_ms, rows),
            step: steps.first,
            pipeline_setup_ms: 0.0,
            piece: Piece::default(),
            stop: None,
            rest: None,
        };
        let slicer = Arc::new(Slicer {
            until: if let Slice::Until(position) = slice { position } else { Position::END },
            piece_rows,
            steps,
            usual_batch: config.batch_size(),
            started: Instant::now(),
            progress: Mutex::new(progress),
        });
        config.set_extension(Arc::clone(&slicer));
        if let Some(rows) = steps.join_batch {
            *config = config.clone().with_batch_size(rows.min(slicer.usual_batch));
        }
        Ok((plan, Some(Self(slicer))))
    }

    /// Once the task's output is written: stores what has to be held, and puts the stop in the report. Gives what was
    /// counted as input, and is left to other tasks after all.
    pub async fn finish(self, report: &mut Report, chunk_bytes: usize, sink: &mut dyn ChunkSink) -> Result<Size> {
        let rest = self.0.progress.lock().rest.take();
        report.stop = self.0.progress.lock().stop.take();
        match (rest, &mut report.stop) {
            (Some(Rest::Unread { counted }), _) => return Ok(counted),
            (Some(Rest::ToHold(rows)), Some(stop)) => {
                let written = shuffle::write(rows, &Routing::whole(), chunk_bytes, sink).await?;
                let chunk_rows = written.chunks.iter().map(|starts| u64::from(starts[1])).collect();
                let size = Size { rows: written.measured.output_rows, bytes: written.measured.shuffle_write_bytes };
                report.measured.shuffle_write_bytes += size.bytes;
                stop.held = Some(Held { chunk_rows, size });
            }
            _ => {}
        }
        Ok(Size::default())
    }
}

/// The rows that wait to be held refer to the slicer, so a task that fails or is cancelled must let go of them.
impl Drop for Slicing {
    fn drop(&mut self) {
        let rest = self.0.progress.lock().rest.take();
        drop(rest);
    }
}

pub fn piece_rows(plan: &Plan) -> Result<Vec<u64>> {
    let mut rows = Vec::new();
    plan.apply(|node| {
        if !node.downcast_ref::<SequenceExec>().is_some_and(|pieces| pieces.is_source) {
            return Ok(TreeNodeRecursion::Continue);
        }
        rows = node.children().into_iter().map(guess_rows).collect();
        Ok(TreeNodeRecursion::Stop)
    })?;
    Ok(rows)
}

/// The length of a piece's inlet if it has one, and else about as many rows as it reads.
pub fn guess_rows(piece: &Plan) -> u64 {
    let inlet = inlet(piece);
    let inputs = inlet.children().into_iter().map(guess_rows);
    if let Some(scan) = inlet.downcast_ref::<ScanExec>() {
        scan.splits().iter().map(|split| split.size().rows).sum()
    } else if inlet.is::<ParseExec>()
        && let Some(chunks) = inlet.children()[0].downcast_ref::<ShuffleReadExec>()
    {
        chunks.size.bytes / RECORD_BYTES
    } else if inlet.is::<SequenceExec>() {
        inputs.fold(0, u64::saturating_add)
    } else {
        length(inlet).or(inputs.max()).unwrap_or(0)
    }
}
