//! Casts among numbers and booleans.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BinaryViewArray, BooleanArray, PrimitiveArray};
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Decimal128Type, Float64Type, Int8Type, Int16Type, Int32Type, Int64Type,
};
use unskew_plan::{CastMode, Result, Type};

use super::conversion::Cast;
use super::decimals;
use crate::to_arrow;

pub fn cast(cast: Cast, values: &ArrayRef) -> Result<ArrayRef> {
    let natively = |to: &DataType| arrow::compute::cast(values, to);
    match (cast.from, cast.to) {
        (Type::Decimal(_), Type::Boolean) => {
            Ok(Arc::new(BooleanArray::from_unary(values.as_primitive::<Decimal128Type>(), |digits| digits != 0)))
        }
        (Type::Decimal(from), Type::Decimal(to)) => Ok(decimals::rescale(values.as_primitive(), *from, *to)),
        (Type::Decimal(from), Type::Float) => Ok(decimals::to_floats(values.as_primitive(), from.scale)),
        (Type::Decimal(from), Type::Double) => Ok(decimals::to_doubles(values.as_primitive(), from.scale)),
        (Type::Decimal(from), _) => {
            let one = decimals::power_of_ten(from.scale);
            let whole = values.as_primitive::<Decimal128Type>().unary::<_, Decimal128Type>(|digits| digits / one);
            narrow(cast, &whole)
        }
        (Type::Float | Type::Double, Type::Decimal(to)) => {
            Ok(decimals::from_doubles(natively(&DataType::Float64)?.as_primitive(), *to))
        }
        (_, Type::Decimal(to)) => Ok(decimals::from_integers(natively(&DataType::Int64)?.as_primitive(), *to)),
        (Type::Float | Type::Double, to) if to.is_integral() => {
            truncate(cast, natively(&DataType::Float64)?.as_primitive())
        }
        (from, to) if from.is_integral() && to.is_integral() => {
            narrow(cast, natively(&DataType::Int64)?.as_primitive::<Int64Type>())
        }
        (_, Type::Binary) => {
            let unused = size_of::<i64>() - values.data_type().primitive_width().ok_or_else(|| cast.unknown())?;
            let numbers = natively(&DataType::Int64)?;
            let bytes = |number: i64| number.to_be_bytes()[unused..].to_vec();
            Ok(Arc::new(numbers.as_primitive::<Int64Type>().iter().map(|x| x.map(bytes)).collect::<BinaryViewArray>()))
        }
        _ => Ok(natively(&to_arrow(cast.to))?),
    }
}

/// To an integer type. Outside ANSI mode, a number that is too large keeps its low bits.
fn narrow<T: ArrowPrimitiveType<Native: Into<i128>>>(cast: Cast, values: &PrimitiveArray<T>) -> Result<ArrayRef> {
    macro_rules! narrowed {
        ($arrow:ty, $native:ty) => {{
            let fitting = |value: T::Native| <$native>::try_from(value.into()).ok();
            // Without an early exit, both loops are vectorised.
            let all_fit = || values.values().iter().fold(true, |all, value| all & fitting(*value).is_some());
            if cast.mode == CastMode::Legacy || all_fit() {
                Arc::new(values.unary::<_, $arrow>(|value| value.into() as $native))
            } else {
                Arc::new(values.unary_opt::<_, $arrow>(fitting))
            }
        }};
    }
    Ok(match cast.to {
        Type::TinyInt => narrowed!(Int8Type, i8),
        Type::SmallInt => narrowed!(Int16Type, i16),
        Type::Int => narrowed!(Int32Type, i32),
        Type::BigInt => narrowed!(Int64Type, i64),
        _ => return Err(cast.unknown()),
    })
}

fn truncate(cast: Cast, values: &PrimitiveArray<Float64Type>) -> Result<ArrayRef> {
    let whole: PrimitiveArray<Int64Type> = match (cast.mode, cast.to) {
        (CastMode::Legacy, Type::BigInt) => values.unary(|value| value as i64),
        // The JVM stops at the ends of an int, and only then drops bits.
        (CastMode::Legacy, _) => values.unary(|value| i64::from(value as i32)),
        _ => values.unary_opt(whole_part),
    };
    if *cast.to == Type::BigInt { Ok(Arc::new(whole)) } else { narrow(cast, &whole) }
}

/// Spark compares as doubles, so 2 to the 63rd passes for the largest bigint.
pub fn whole_part(value: f64) -> Option<i64> {
    (value.abs() <= i64::MAX as f64).then_some(value as i64)
}
