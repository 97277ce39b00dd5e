//! A piece's inlet: the lowest node whose rows may be divided among several copies of the piece.
//!
//! In `Projection(HashJoin(users, events))`, which builds on the users, it is the read of the events. In
//! `Projection(Sort(events))` it is the sort.

use std::ops::Range;
use std::sync::Arc;

use datafusion::common::Result;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::projection::ProjectionExec;
use unskew_tables::ScanExec;

use crate::Plan;
use crate::join_kind::JoinKind;
use crate::operators::{PythonExec, SeriesExec, as_join};
use crate::shuffle::ShuffleReadExec;

/// The input of which a node handles each row by itself.
///
/// That is the side which a join streams, unless the fate of the other side's rows depends on all their matches. With
/// the user `a` and the events `a` and `b`, a copy of a left join that saw only `b` would pad `a`.
fn streamed_input(node: &Plan) -> Option<usize> {
    if node.fetch().is_some() {
        return None;
    }
    if node.is::<ProjectionExec>() || node.is::<FilterExec>() || PythonExec::is_divisible(node) {
        return Some(0);
    }
    let (join_type, _) = as_join(node)?;
    JoinKind::of(join_type).status[0].is_none().then_some(1)
}

pub fn inlet(piece: &Plan) -> &Plan {
    streamed_input(piece).map_or(piece, |input| inlet(piece.children()[input]))
}

/// The same piece over other rows.
pub fn with_inlet(piece: &Plan, rows: Plan) -> Result<Plan> {
    let Some(input) = streamed_input(piece) else { return Ok(rows) };
    let mut inputs: Vec<Plan> = piece.children().into_iter().cloned().collect();
    inputs[input] = with_inlet(&inputs[input], rows)?;
    replace_children_if_necessary(Arc::clone(piece), inputs)
}

/// The rows of an inlet of which any range can be read without the others.
pub fn length(inlet: &Plan) -> Option<u64> {
    if let Some(read) = inlet.downcast_ref::<ShuffleReadExec>() {
        Some(read.size.rows)
    } else if let Some(numbers) = inlet.downcast_ref::<SeriesExec>() {
        Some(numbers.series.rows)
    } else {
        inlet.downcast_ref::<ScanExec>()?.length()
    }
}

/// A range of the rows of an inlet that has a [`length`].
pub fn part(inlet: &Plan, rows: Range<u64>) -> Option<Plan> {
    if let Some(read) = inlet.downcast_ref::<ShuffleReadExec>() {
        Some(Arc::new(read.part(rows)))
    } else if let Some(numbers) = inlet.downcast_ref::<SeriesExec>() {
        Some(Arc::new(SeriesExec::new(inlet.schema(), numbers.series.part(rows))))
    } else {
        Some(Arc::new(inlet.downcast_ref::<ScanExec>()?.part(rows)?))
    }
}
