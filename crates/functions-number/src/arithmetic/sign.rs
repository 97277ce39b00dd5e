//! The operators that change a number's sign.

use arrow::array::ArrayRef;
use arrow::datatypes::{Decimal128Type, Float32Type, Float64Type};
use unskew_functions::{Accepts, Call, Expr, Function, Inputs, param};
use unskew_plan::{Result, Type, fail};

use super::operands::is_temporal;
use crate::columns::{map_column, with_integer};
use crate::conditions::ARITHMETIC_OVERFLOW;

pub fn functions() -> Vec<Function> {
    let any_interval =
        || [Accepts::Numeric, Type::CalendarInterval.into(), Type::DAY_TIME.into(), Type::YEAR_MONTH.into()];
    vec![
        Function::scalar("negative", "The value with the opposite sign.")
            .takes([param("expr", any_interval())])
            .kernel(|inputs| negate::<false>(inputs))
            .build(|call| build(call, "time_negative")),
        Function::scalar("positive", "The value itself.")
            .takes([param("expr", any_interval())])
            .build(|call| Ok(call.argument(0)))
            .named(|call| format!("(+ {})", call.arguments.join(", "))),
        Function::scalar("abs", "The absolute value.")
            .takes([param("expr", [Accepts::Numeric, Type::DAY_TIME.into(), Type::YEAR_MONTH.into()])])
            .kernel(|inputs| negate::<true>(inputs))
            .build(|call| build(call, "time_abs")),
    ]
}

fn build(call: &mut Call, on_intervals: &str) -> Result<Expr> {
    if is_temporal(call.type_of(0)) {
        return call.call(on_intervals, [call.argument(0)]);
    }
    call.run(call.type_of(0).clone())
}

fn negate<const ONLY_NEGATIVES: bool>(inputs: &Inputs) -> Result<ArrayRef> {
    match inputs.result_type() {
        Type::Float => map_column::<Float32Type, Float32Type>(inputs, |x| if ONLY_NEGATIVES { x.abs() } else { -x }),
        Type::Double => map_column::<Float64Type, Float64Type>(inputs, |x| if ONLY_NEGATIVES { x.abs() } else { -x }),
        Type::Decimal(_) => map_column::<Decimal128Type, Decimal128Type>(inputs, |digits| {
            if ONLY_NEGATIVES { digits.wrapping_abs() } else { digits.wrapping_neg() }
        }),
        whole => with_integer!(whole, T => {
            type Native = <T as arrow::array::ArrowPrimitiveType>::Native;
            let mut has_least = false;
            let result = map_column::<T, T>(inputs, |number| {
                has_least |= number == Native::MIN;
                if ONLY_NEGATIVES { number.wrapping_abs() } else { number.wrapping_neg() }
            })?;
            let numbers = inputs.values::<Native>(0)?;
            let is_least = |row| numbers.get(row) == Some(Native::MIN);
            if has_least && inputs.semantics().is_ansi && (0..inputs.rows()).any(is_least) {
                return fail!(ARITHMETIC_OVERFLOW, "the opposite of {} overflows {}", Native::MIN, whole.sql());
            }
            Ok(result)
        }),
    }
}
