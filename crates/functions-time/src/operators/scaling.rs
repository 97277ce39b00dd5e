//! An interval times a number, over a number, or over another interval. A half is rounded away from zero.

use arrow::array::ArrayRef;
use arrow::datatypes::{IntervalMonthDayNano, i256};
use unskew_functions::{Accepts, Builder, Expr, Inputs, Kernel, Outcome, Read, coercion};
use unskew_plan::{Result, Type, fail};
use unskew_values::calendar::MICROS_PER_DAY;

use super::operands::{apply, converted, is_interval, mismatch};
use super::sums::narrowed;
use crate::conditions::interval_overflow::WITH_SUGGESTION;
use crate::conditions::{ARITHMETIC_OVERFLOW, DIVIDE_BY_ZERO, INTERVAL_DIVIDED_BY_ZERO, UNNAMED_ARITHMETIC};
use crate::timeline::Step;

pub const KERNELS: [Kernel; 3] = [MULTIPLY, DIVIDE, QUOTIENT];

const MULTIPLY: Kernel = Kernel { name: "multiply_interval", run: |inputs| scale(inputs, Scaling::Times) };
const DIVIDE: Kernel = Kernel { name: "divide_interval", run: |inputs| scale(inputs, Scaling::Over) };
const QUOTIENT: Kernel = Kernel { name: "interval_quotient", run: quotients };

#[derive(Clone, Copy, PartialEq, Eq)]
enum Scaling {
    Times,
    Over,
}

pub fn multiply(builder: &Builder, left: Expr, right: Expr) -> Result<Expr> {
    match (is_interval(left.data_type()), is_interval(right.data_type())) {
        (true, _) => scaled(builder, MULTIPLY, left, right),
        (_, true) => scaled(builder, MULTIPLY, right, left),
        _ => Err(mismatch(builder, &left, "*", &right)),
    }
}

pub fn divide(builder: &Builder, left: Expr, right: Expr) -> Result<Expr> {
    if !is_interval(left.data_type()) {
        return Err(mismatch(builder, &left, "/", &right));
    }
    scaled(builder, DIVIDE, left, right)
}

/// `div`: how often one interval fits into another.
pub fn quotient(builder: &Builder, left: Expr, right: Expr) -> Result<Expr> {
    let common = coercion::tightest(left.data_type(), right.data_type(), &builder.semantics);
    let Some(common) = common.filter(Type::is_ansi_interval) else {
        return Err(mismatch(builder, &left, "div", &right));
    };
    builder.kernel(QUOTIENT, vec![builder.cast(left, &common)?, builder.cast(right, &common)?], Type::BigInt, true)
}

/// The result has all the fields of its kind.
fn scaled(builder: &Builder, kernel: Kernel, interval: Expr, number: Expr) -> Result<Expr> {
    let result = match interval.data_type() {
        Type::YearMonth(_) => Type::YEAR_MONTH,
        Type::DayTime(_) => Type::DAY_TIME,
        _ => {
            let operands = vec![interval, converted(builder, number, Type::Double)?];
            return builder.kernel(kernel, operands, Type::CalendarInterval, true);
        }
    };
    let number = converted(builder, number, Accepts::Numeric)?;
    let number = match number.data_type() {
        Type::Decimal(_) => number,
        Type::Float | Type::Double => builder.cast(number, &Type::Double)?,
        _ => builder.cast(number, &Type::BigInt)?,
    };
    apply(builder, kernel, [interval, number], result)
}

fn scale(inputs: &Inputs, scaling: Scaling) -> Result<ArrayRef> {
    match inputs.result_type() {
        Type::YearMonth(_) => scale_lengths::<i32>(inputs, scaling),
        Type::DayTime(_) => scale_lengths::<i64>(inputs, scaling),
        _ => inputs.map2(|interval, number| scale_parts(interval, number, scaling, inputs.semantics().is_ansi)),
    }
}

/// `L` holds an interval's months or its microseconds.
fn scale_lengths<'a, L>(inputs: &'a Inputs, scaling: Scaling) -> Result<ArrayRef>
where
    L: Read<'a> + Outcome + Into<i64> + TryFrom<i128>,
{
    match inputs.type_of(1) {
        Type::Double => inputs.map2(|length: L, number: f64| {
            check_divisor(scaling, number == 0.0)?;
            let exact = scaling.of(length.into() as f64, number);
            narrowed::<L>(if exact.is_nan() { i128::MAX } else { exact.round() as i128 }, &UNNAMED_ARITHMETIC)
        }),
        Type::Decimal(decimal) => {
            let one = 10i128.pow(decimal.scale.into());
            inputs.map2(|length: L, digits: i128| {
                narrowed::<L>(scale_exactly(length.into(), digits, one, scaling)?, &UNNAMED_ARITHMETIC)
            })
        }
        _ => {
            let overflow = if scaling == Scaling::Over { WITH_SUGGESTION } else { UNNAMED_ARITHMETIC };
            inputs.map2(|length: L, number: i64| {
                narrowed::<L>(scale_exactly(length.into(), number.into(), 1, scaling)?, &overflow)
            })
        }
    }
}

impl Scaling {
    fn of(self, length: f64, number: f64) -> f64 {
        if self == Scaling::Times { length * number } else { length / number }
    }
}

fn check_divisor(scaling: Scaling, is_zero: bool) -> Result<()> {
    if scaling == Scaling::Over && is_zero {
        return fail!(INTERVAL_DIVIDED_BY_ZERO, "an interval is divided by zero; `try_divide` gives NULL for that");
    }
    Ok(())
}

/// The number is `digits / one`. A result past 128 bits is given as the greatest.
fn scale_exactly(length: i64, digits: i128, one: i128, scaling: Scaling) -> Result<i128> {
    check_divisor(scaling, digits == 0)?;
    let (factor, divisor) = if scaling == Scaling::Times { (digits, one) } else { (one, digits) };
    let product = i256::from(length) * i256::from_i128(factor);
    let divisor = i256::from_i128(divisor);
    let half = divisor.wrapping_abs() / i256::from(2) * product.signum();
    Ok(((product + half) / divisor).to_i128().unwrap_or(i128::MAX))
}

/// A fraction of a month is dropped, and one of a day becomes time.
fn scale_parts(
    interval: IntervalMonthDayNano,
    number: f64,
    scaling: Scaling,
    is_ansi: bool,
) -> Result<Option<IntervalMonthDayNano>> {
    if let Err(error) = check_divisor(scaling, number == 0.0) {
        return if is_ansi { Err(error) } else { Ok(None) };
    }
    let step = Step::from(interval);
    let whole = |count: f64| if is_ansi { narrowed(count as i128, &ARITHMETIC_OVERFLOW) } else { Ok(count as i32) };
    let months = whole(scaling.of(step.months.into(), number))?;
    let exact_days = scaling.of(step.days.into(), number);
    let days = whole(exact_days)?;
    let micros = scaling.of(step.micros as f64, number) + MICROS_PER_DAY as f64 * (exact_days - f64::from(days));
    Step { months, days, micros: (micros + 0.5).floor() as i64 }.try_into().map(Some)
}

fn quotients(inputs: &Inputs) -> Result<ArrayRef> {
    let quotient = |dividend: i64, divisor: i64| match divisor {
        0 if inputs.semantics().is_ansi => fail!(DIVIDE_BY_ZERO, "an interval is divided by an empty one"),
        0 => Ok(None),
        _ => Ok(Some(dividend.wrapping_div(divisor))),
    };
    match inputs.type_of(0) {
        Type::YearMonth(_) => inputs.map2(|dividend: i32, divisor: i32| quotient(dividend.into(), divisor.into())),
        _ => inputs.map2(quotient),
    }
}
