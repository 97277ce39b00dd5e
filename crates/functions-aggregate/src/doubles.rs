//! Numbers, times and intervals as the doubles that percentiles and histograms are computed on, and back.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, ListArray, StructArray};
use arrow::datatypes::{
    Date32Type, DurationMicrosecondType, Field, Float64Type, IntervalYearMonthType, TimestampMicrosecondType,
};
use unskew_functions::{Call, Expr, Kernel};
use unskew_plan::{CastMode, Result, Semantics, Type};
use unskew_values::cast::cast;
use unskew_values::{arrow_field, to_arrow};

/// The days, months or microseconds that a time or an interval is stored as.
pub const TO_DOUBLE: Kernel = Kernel {
    name: "units_to_double",
    run: |inputs| match inputs.type_of(0) {
        Type::Date | Type::YearMonth(_) => inputs.map1(|units: i32| f64::from(units)),
        _ => inputs.map1(|micros: i64| micros as f64),
    },
};

/// Doubles, also within arrays and structs, as the result's type. Units are cut to whole ones.
pub const FROM_DOUBLES: Kernel = Kernel {
    name: "from_doubles",
    run: |inputs| converted(&inputs.array(0)?, inputs.result_type(), inputs.semantics()),
};

pub fn to_double(call: &Call, value: Expr) -> Result<Expr> {
    if value.data_type().is_numeric() {
        return call.cast(value, &Type::Double);
    }
    call.kernel(TO_DOUBLE, vec![value], Type::Double, true)
}

pub fn from_doubles(call: &Call, doubles: Expr, to: Type) -> Result<Expr> {
    if *doubles.data_type() == to {
        return Ok(doubles);
    }
    call.kernel(FROM_DOUBLES, vec![doubles], to, true)
}

fn converted(values: &ArrayRef, to: &Type, semantics: &Semantics) -> Result<ArrayRef> {
    let doubles = || values.as_primitive::<Float64Type>();
    Ok(match to {
        Type::Array { element, .. } => {
            let (_, offsets, items, nulls) = values.as_list::<i32>().clone().into_parts();
            let items = converted(&items, element, semantics)?;
            let item = Arc::new(Field::new_list_field(items.data_type().clone(), true));
            Arc::new(ListArray::try_new(item, offsets, items, nulls)?)
        }
        Type::Struct(fields) => {
            let (_, members, nulls) = values.as_struct().clone().into_parts();
            let members =
                members.iter().zip(fields.iter()).map(|(member, field)| converted(member, &field.data_type, semantics));
            Arc::new(StructArray::try_new(
                fields.iter().map(arrow_field).collect(),
                members.collect::<Result<_>>()?,
                nulls,
            )?)
        }
        Type::Date => Arc::new(doubles().unary::<_, Date32Type>(|days| days as i32)),
        Type::YearMonth(_) => Arc::new(doubles().unary::<_, IntervalYearMonthType>(|months| months as i32)),
        Type::DayTime(_) => Arc::new(doubles().unary::<_, DurationMicrosecondType>(|micros| micros as i64)),
        Type::Timestamp | Type::TimestampNtz => {
            let times = doubles().unary::<_, TimestampMicrosecondType>(|micros| micros as i64);
            Arc::new(times.with_data_type(to_arrow(to)))
        }
        number => cast(values, &Type::Double, number, CastMode::Legacy, semantics)?,
    })
}
