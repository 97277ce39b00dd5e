//! Sort orders, and `over`.

use unskew_plan::{Bound, Expr, ExprKind, Frame, FrameUnits, Result, SortKey, Window, WindowDefinition, fail};

use super::translator::Translator;
use crate::conditions::{INVALID, UNSUPPORTED_EXPR_FOR_WINDOW, given, known};
use crate::proto::expression::sort_order::{NullOrdering, SortDirection};
use crate::proto::expression::window::WindowFrame;
use crate::proto::expression::window::window_frame::{FrameBoundary, FrameType, frame_boundary::Boundary};
use crate::proto::expression::{self as wire, SortOrder};

impl Translator {
    pub(super) fn sort_keys(&mut self, messages: &[SortOrder]) -> Result<Vec<SortKey>> {
        messages.iter().map(|message| self.sort_key(message)).collect()
    }

    fn sort_key(&mut self, message: &SortOrder) -> Result<SortKey> {
        let is_descending = known::<SortDirection>(message.direction)? == SortDirection::Descending;
        let nulls_first = match known(message.null_ordering)? {
            NullOrdering::SortNullsFirst => true,
            NullOrdering::SortNullsLast => false,
            NullOrdering::SortNullsUnspecified => !is_descending,
        };
        Ok(SortKey { value: self.operand(&message.child)?, is_descending, nulls_first })
    }

    pub(super) fn window(&mut self, message: &wire::Window) -> Result<Expr> {
        let definition = WindowDefinition {
            partition_by: self.expressions(&message.partition_spec)?,
            order_by: self.sort_keys(&message.order_spec)?,
            frame: message.frame_spec.as_ref().map(|frame| self.frame(frame)).transpose()?,
        };
        let mut function = self.operand(&message.window_function)?;
        match &mut function.kind {
            ExprKind::Call(call) if call.over.is_none() => call.over = Some(Window::Defined(definition)),
            _ => return fail!(UNSUPPORTED_EXPR_FOR_WINDOW, "only an aggregate or a window function can take over()"),
        }
        Ok(function)
    }

    fn frame(&mut self, message: &WindowFrame) -> Result<Frame> {
        let units = match known(message.frame_type)? {
            FrameType::Row => FrameUnits::Rows,
            FrameType::Range => FrameUnits::Range,
            FrameType::Undefined => return fail!(INVALID, "a window's frame is of rows or a range"),
        };
        let start = self.bound(&message.lower, Bound::UnboundedPreceding)?;
        let end = self.bound(&message.upper, Bound::UnboundedFollowing)?;
        Ok(Frame { units, start, end })
    }

    fn bound(&mut self, message: &Option<Box<FrameBoundary>>, unbounded: Bound) -> Result<Bound> {
        Ok(match given(&given(message)?.boundary)? {
            Boundary::CurrentRow(_) => Bound::CurrentRow,
            Boundary::Unbounded(_) => unbounded,
            Boundary::Value(offset) => Bound::Following(self.expression(offset)?),
        })
    }
}
