//! `window` and `session_window`. Each is a generator of the spans of time that a row belongs to, which for NULL are none.
//!
//! The binder lets them stand where a column may, and joins the sessions of a group that touch.

use std::sync::Arc;

use arrow::array::{ArrayRef, ListArray, StructArray, TimestampMicrosecondArray};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{self, DataType, IntervalMonthDayNano};
use datafusion_common::ScalarValue;
use unskew_functions::conditions::VALUE_OUT_OF_RANGE;
use unskew_functions::{Accepts, Call, Expr, Function, Generated, Inputs, Kernel, Nulls, param};
use unskew_plan::{CastMode, Class, Condition, Field, Result, Type, UNSUPPORTED_FEATURE, fail};
use unskew_values::calendar::MICROS_PER_DAY;
use unskew_values::spelling::Amounts;
use unskew_values::to_arrow;

use crate::conditions::{CANNOT_PARSE_INTERVAL, PARAMETER_CONSTRAINT_VIOLATION, timestamp_overflow};
use crate::timeline::{Step, zone_for};

const MISUSE: Condition = Condition::unnamed(Class::Analysis);
/// Each is another copy of the row.
const MAX_OVERLAP: i64 = 100_000;

const JUST_BEFORE: Kernel = Kernel {
    name: "just_before",
    run: |inputs| inputs.map1(|end: i64| end.checked_sub(1).ok_or_else(timestamp_overflow)),
};

pub fn functions() -> Vec<Function> {
    vec![
        Function::generator(
            "window",
            "Each span of a fixed length that holds a time, as a struct of `start` and `end`.",
        )
        .takes([
            param("time_column", Accepts::Any),
            param("window_duration", Accepts::Any),
            param("slide_duration", Accepts::Any).optional(),
            param("start_time", Accepts::Any).optional(),
        ])
        .nulls(Nulls::Never)
        .named(|_| "window".to_owned())
        .build(build_window)
        .kernel(fixed_windows),
        Function::generator(
            "session_window",
            "In GROUP BY, the span in which a group's times follow each other within a gap.",
        )
        .takes([param("time_column", Accepts::Any), param("gap_duration", Accepts::Any)])
        .nulls(Nulls::Never)
        .named(|_| "session_window".to_owned())
        .build(build_session)
        .kernel(sessions),
        Function::scalar("window_time", "The last microsecond of a window.")
            .takes([param("window_column", Accepts::Any)])
            .build(|call| last_moment(call))
            .uses_kernels([JUST_BEFORE]),
    ]
}

fn span_type(time: &Type) -> Type {
    Type::structure(["start", "end"].map(|name| Field::new(name, time.clone(), true)))
}

fn last_moment(call: &Call) -> Result<Expr> {
    let mut times = [Type::Timestamp, Type::TimestampNtz].into_iter();
    let Some(time) = times.find(|time| span_type(time).is_same(call.type_of(0))) else {
        return Err(call.wrong_type(0, &"a window"));
    };
    if call.arguments[0].as_column().is_none() {
        return fail!(MISUSE, "`{}` needs a column that `window` or `session_window` gave", call.function.name);
    }
    call.kernel(JUST_BEFORE, vec![call.member(call.argument(0), 1)?], time, true)
}

/// The first argument as a timestamp. An earlier window counts as its last moment.
fn time(call: &mut Call) -> Result<Expr> {
    if matches!(call.type_of(0), Type::Struct(_)) {
        return last_moment(call);
    }
    call.convert(0, Accepts::Timestamp)?;
    Ok(call.argument(0))
}

fn generate(call: &Call) -> Result<Expr> {
    let spans = call.run(Type::array(span_type(call.type_of(0)), false))?;
    call.generate(spans, Generated::Element(call.function.name), false)
}

fn build_window(call: &mut Call) -> Result<Expr> {
    let durations = call.arguments[1..].iter().map(micros).collect::<Result<Vec<_>>>()?;
    let length = durations[0];
    let slide = durations.get(1).copied().unwrap_or(length);
    let offset = durations.get(2).copied().unwrap_or(0);
    let time = time(call)?;
    if length <= 0 || slide <= 0 {
        return fail!(VALUE_OUT_OF_RANGE, "a window's duration and its slide must be more than zero");
    }
    if slide > length {
        return fail!(PARAMETER_CONSTRAINT_VIOLATION, "a window cannot slide by more than its duration");
    }
    if offset.unsigned_abs() >= slide.unsigned_abs() {
        return fail!(PARAMETER_CONSTRAINT_VIOLATION, "a window's start time must be less than its slide");
    }
    if length / slide > MAX_OVERLAP {
        return fail!(UNSUPPORTED_FEATURE, "a row would be in more than {MAX_OVERLAP} windows");
    }
    call.arguments = vec![time, length.into(), slide.into(), offset.into()];
    generate(call)
}

/// A duration is a text such as `'5 minutes'`, or a number of microseconds.
fn micros(duration: &Expr) -> Result<i64> {
    let text = match duration.as_literal() {
        Some(ScalarValue::Int32(Some(micros))) => return Ok((*micros).into()),
        Some(ScalarValue::Int64(Some(micros))) => return Ok(*micros),
        Some(ScalarValue::Utf8View(Some(text))) => text,
        _ => return fail!(MISUSE, "a window's durations are literals such as '5 minutes'"),
    };
    let Ok((Amounts { months, days, micros }, _)) = Amounts::parse(text) else {
        return fail!(CANNOT_PARSE_INTERVAL, "`{text}` is no duration such as '5 minutes'");
    };
    if months != 0 {
        return fail!(MISUSE, "a window cannot be measured in months, as `{text}` is");
    }
    i64::from(days).checked_mul(MICROS_PER_DAY).and_then(|days| days.checked_add(micros)).ok_or_else(timestamp_overflow)
}

/// Windows start at multiples of the slide since 1970 in UTC, plus the offset. The latest comes first.
fn fixed_windows(inputs: &Inputs) -> Result<ArrayRef> {
    let times = inputs.values::<i64>(0)?;
    let constant = |index| inputs.values::<i64>(index).map(|value| value.get(0).unwrap_or(1));
    let (length, slide, offset) = (constant(1)?, constant(2)?, constant(3)?);
    let mut spans = Spans::default();
    for row in 0..inputs.rows() {
        if let Some(time) = times.get(row) {
            let since_latest = time.checked_sub(offset).ok_or_else(timestamp_overflow)?.rem_euclid(slide);
            for since_start in (since_latest..length).step_by(slide as usize) {
                let start = time.checked_sub(since_start).ok_or_else(timestamp_overflow)?;
                spans.push(start, start.checked_add(length).ok_or_else(timestamp_overflow)?);
            }
        }
        spans.end_row()?;
    }
    spans.finish(inputs.type_of(0))
}

fn build_session(call: &mut Call) -> Result<Expr> {
    call.arguments[0] = time(call)?;
    call.arguments[1] = match call.type_of(1) {
        Type::String => call.cast_in(CastMode::Try, call.argument(1), &Type::CalendarInterval)?,
        Type::CalendarInterval => call.argument(1),
        other => return fail!(MISUSE, "a session's gap is a string such as '5 minutes', not {}", other.sql()),
    };
    generate(call)
}

/// Each row alone, from its time until the gap has passed. With a gap that is not positive, a row is in no session.
fn sessions(inputs: &Inputs) -> Result<ArrayRef> {
    let times = inputs.values::<i64>(0)?;
    let gaps = inputs.values::<IntervalMonthDayNano>(1)?;
    let mut zone = zone_for(inputs, inputs.type_of(0))?;
    let mut spans = Spans::default();
    for row in 0..inputs.rows() {
        if let Some((start, gap)) = times.get(row).zip(gaps.get(row)) {
            let end = Step::from(gap).after(start, &mut zone).ok_or_else(timestamp_overflow)?;
            if end > start {
                spans.push(start, end);
            }
        }
        spans.end_row()?;
    }
    spans.finish(inputs.type_of(0))
}

/// The spans of a batch's rows.
#[derive(Default)]
struct Spans {
    starts: Vec<i64>,
    ends: Vec<i64>,
    /// How many spans there were after each row.
    row_ends: Vec<i32>,
}

impl Spans {
    fn push(&mut self, start: i64, end: i64) {
        self.starts.push(start);
        self.ends.push(end);
    }

    fn end_row(&mut self) -> Result<()> {
        self.row_ends.push(self.starts.len().try_into()?);
        Ok(())
    }

    fn finish(self, time: &Type) -> Result<ArrayRef> {
        let member = |name, times: Vec<i64>| -> (datatypes::FieldRef, ArrayRef) {
            let times = TimestampMicrosecondArray::from(times).with_data_type(to_arrow(time));
            (Arc::new(datatypes::Field::new(name, to_arrow(time), true)), Arc::new(times))
        };
        let spans = StructArray::from(vec![member("start", self.starts), member("end", self.ends)]);
        let item = Arc::new(datatypes::Field::new_list_field(DataType::Struct(spans.fields().clone()), true));
        let offsets = OffsetBuffer::new([0].into_iter().chain(self.row_ends).collect());
        Ok(Arc::new(ListArray::try_new(item, offsets, Arc::new(spans), None)?))
    }
}
