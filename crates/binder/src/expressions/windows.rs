//! A window's keys and frame.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::datatypes::IntervalMonthDayNano;
use datafusion_common::ScalarValue;
use datafusion_expr::{WindowFrame, WindowFrameBound, WindowFrameUnits};
use itertools::Itertools;
use unskew_functions::{Expr, SortKey, Window};
use unskew_plan::{self as plan, Bound, Frame, FrameUnits, Result, Type, Unit, WindowDefinition, fail};
use unskew_values::cast;

use crate::binder::Binder;
use crate::conditions::*;
use crate::names::Names;

const MICROS_PER_DAY: i64 = 86_400_000_000;

/// With an order, the rows up to the current one and its peers. Without one, all rows.
pub fn default_frame(window: &WindowDefinition) -> Frame {
    if window.order_by.is_empty() {
        return Frame { units: FrameUnits::Rows, start: Bound::UnboundedPreceding, end: Bound::UnboundedFollowing };
    }
    Frame { units: FrameUnits::Range, start: Bound::UnboundedPreceding, end: Bound::CurrentRow }
}

impl Binder<'_> {
    pub fn window(&self, window: &plan::Window, names: &Names) -> Result<Window> {
        let definition = self.definition(window)?;
        let key = |key: &plan::Expr| {
            let value = self.expr(key, names)?;
            self.builder().check_orderable(value.data_type())?;
            self.builder().key(value)
        };
        let partition = definition.partition_by.iter().map(key).try_collect()?;
        let order: Vec<_> = definition.order_by.iter().map(|key| self.sort_key(key, names)).try_collect()?;
        let written = definition.frame.clone().unwrap_or_else(|| default_frame(definition));
        let bounds = self.frame(&written, &order, names)?;
        let counts_days = written.units == FrameUnits::Range
            && offsets(&written).next().is_some()
            && order.iter().any(|key| *key.value.data_type() == Type::Timestamp);
        let zone = counts_days.then(|| Arc::clone(&self.semantics().zone));
        Ok(Window {
            partition,
            order,
            frame: unskew_functions::Frame { bounds, is_written: definition.frame.is_some(), zone },
        })
    }

    pub(super) fn definition<'w>(&'w self, mut window: &'w plan::Window) -> Result<&'w WindowDefinition> {
        for _ in 0..=self.windows.len() {
            let name = match window {
                plan::Window::Defined(definition) => return Ok(definition),
                plan::Window::Named(name) => name,
            };
            match self.windows.iter().rev().find(|(known, _)| self.semantics().same_name(known, name)) {
                Some((_, named)) => window = named,
                None => return fail!(MISSING_WINDOW_SPECIFICATION, "no WINDOW clause defines `{name}`"),
            }
        }
        fail!(MISSING_WINDOW_SPECIFICATION, "a named window is defined as itself")
    }

    fn frame(&self, frame: &Frame, order: &[SortKey], names: &Names) -> Result<WindowFrame> {
        if frame.start == Bound::UnboundedFollowing || frame.end == Bound::UnboundedPreceding {
            return fail!(SPECIFIED_WINDOW_FRAME_INVALID_BOUND, "the window's frame starts after it ends");
        }
        let is_whole = (&frame.start, &frame.end) == (&Bound::UnboundedPreceding, &Bound::UnboundedFollowing);
        let units = if is_whole { FrameUnits::Rows } else { frame.units };
        let start = self.offset(&frame.start, units, order, names)?;
        let end = self.offset(&frame.end, units, order, names)?;
        if let (Some(start), Some(end)) = (&start, &end) {
            if start.data_type() != end.data_type() {
                return fail!(
                    SPECIFIED_WINDOW_FRAME_DIFF_TYPES,
                    "the two ends of the window's frame have different types"
                );
            }
            if start > end {
                return fail!(SPECIFIED_WINDOW_FRAME_WRONG_COMPARISON, "the window's frame starts after it ends");
            }
        }
        if units == FrameUnits::Range && order.is_empty() {
            return fail!(RANGE_FRAME_WITHOUT_ORDER, "a RANGE frame needs an ORDER BY");
        }
        let key = order.first().map(|key| key.value.data_type());
        let lowered = |bound: &Bound, offset: Option<ScalarValue>| match (bound, offset) {
            (_, Some(offset)) => directed(offset, units, key),
            (Bound::UnboundedPreceding, _) => Ok(WindowFrameBound::Preceding(ScalarValue::UInt64(None))),
            (Bound::UnboundedFollowing, _) => Ok(WindowFrameBound::Following(ScalarValue::UInt64(None))),
            _ => Ok(WindowFrameBound::CurrentRow),
        };
        let units = if units == FrameUnits::Rows { WindowFrameUnits::Rows } else { WindowFrameUnits::Range };
        Ok(WindowFrame::new_bounds(units, lowered(&frame.start, start)?, lowered(&frame.end, end)?))
    }

    /// How far a bound lies after the current row. It is negative for one before it.
    fn offset(
        &self,
        bound: &Bound,
        units: FrameUnits,
        order: &[SortKey],
        names: &Names,
    ) -> Result<Option<ScalarValue>> {
        let (Bound::Preceding(written) | Bound::Following(written)) = bound else { return Ok(None) };
        let offset = self.expr(written, names)?;
        if !offset.is_constant() {
            return fail!(SPECIFIED_WINDOW_FRAME_WITHOUT_FOLDABLE, "the bound of a window's frame must be a constant");
        }
        let offset = match units {
            FrameUnits::Rows if offset.data_type().is_integral() => self.builder().cast(offset, &Type::BigInt)?,
            FrameUnits::Rows => return unaccepted(&offset),
            FrameUnits::Range => self.range_offset(offset, order)?,
        };
        let offset = offset.evaluate()?;
        if units == FrameUnits::Rows && matches!(offset, ScalarValue::Int64(Some(rows)) if i32::try_from(rows).is_err())
        {
            return fail!(SPECIFIED_WINDOW_FRAME_UNACCEPTED_TYPE, "the bound of a ROWS frame must fit an INT");
        }
        if offset.is_null() {
            return fail!(SPECIFIED_WINDOW_FRAME_UNACCEPTED_TYPE, "the bound of a window's frame cannot be NULL");
        }
        Ok(Some(if matches!(bound, Bound::Preceding(_)) { negated(&offset)? } else { offset }))
    }

    fn range_offset(&self, offset: Expr, order: &[SortKey]) -> Result<Expr> {
        let key = match order {
            [] => return fail!(RANGE_FRAME_WITHOUT_ORDER, "a RANGE frame needs an ORDER BY"),
            [key] => key.value.data_type(),
            _ => return fail!(RANGE_FRAME_MULTI_ORDER, "a RANGE frame with an offset can be ordered by one key only"),
        };
        let is_castable = cast::check(offset.data_type(), key, self.semantics().cast_mode()).is_ok();
        let offset = if is_castable && !key.is_datetime() { self.builder().cast(offset, key)? } else { offset };
        let given = offset.data_type();
        if !given.is_numeric() && !given.is_ansi_interval() && *given != Type::CalendarInterval {
            return unaccepted(&offset);
        }
        let suits_key = match (key, given) {
            (Type::Date, Type::Int | Type::YearMonth(_)) => true,
            (Type::Date, Type::DayTime(units)) => units.last == Unit::Day,
            (Type::Timestamp | Type::TimestampNtz, _) => !given.is_numeric(),
            _ => key == given,
        };
        if !suits_key {
            return fail!(
                RANGE_FRAME_INVALID_TYPE,
                "a RANGE over {} cannot have an offset of {}",
                key.sql(),
                given.sql()
            );
        }
        Ok(offset)
    }
}

fn offsets(frame: &Frame) -> impl Iterator<Item = &Bound> {
    [&frame.start, &frame.end].into_iter().filter(|bound| matches!(bound, Bound::Preceding(_) | Bound::Following(_)))
}

fn unaccepted<T>(offset: &Expr) -> Result<T> {
    fail!(
        SPECIFIED_WINDOW_FRAME_UNACCEPTED_TYPE,
        "the bound of a window's frame cannot be {}",
        offset.data_type().sql()
    )
}

fn negated(offset: &ScalarValue) -> Result<ScalarValue> {
    Ok(match offset {
        ScalarValue::DurationMicrosecond(micros) => ScalarValue::DurationMicrosecond(micros.map(i64::saturating_neg)),
        other => other.arithmetic_negate()?,
    })
}

/// DataFusion's form of a bound: a direction, and an offset that is not negative.
fn directed(offset: ScalarValue, units: FrameUnits, key: Option<&Type>) -> Result<WindowFrameBound> {
    let opposite = negated(&offset)?;
    let is_before = offset.partial_cmp(&opposite) == Some(Ordering::Less);
    let distance = match if is_before { opposite } else { offset } {
        ScalarValue::Int64(Some(rows)) if units == FrameUnits::Rows => ScalarValue::UInt64(Some(rows.unsigned_abs())),
        distance if key.is_some_and(Type::is_datetime) => on_calendar(distance),
        distance => distance,
    };
    Ok(if is_before { WindowFrameBound::Preceding(distance) } else { WindowFrameBound::Following(distance) })
}

/// Spark takes each 24 hours for a day on the calendar, which is longer or shorter where the clocks change.
fn on_calendar(distance: ScalarValue) -> ScalarValue {
    let (months, days, nanos) = match distance {
        ScalarValue::Int32(Some(days)) => (0, days, 0),
        ScalarValue::IntervalYearMonth(Some(months)) => (months, 0, 0),
        ScalarValue::DurationMicrosecond(Some(micros)) => {
            (0, (micros / MICROS_PER_DAY) as i32, micros % MICROS_PER_DAY * 1000)
        }
        calendar_interval => return calendar_interval,
    };
    ScalarValue::IntervalMonthDayNano(Some(IntervalMonthDayNano::new(months, days, nanos)))
}
