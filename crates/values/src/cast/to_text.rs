//! Values as text, for a cast and for `show()`.

use std::fmt::{Display, Write};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StringViewArray, StringViewBuilder};
use arrow::datatypes::Time64MicrosecondType;
use arrow::datatypes::{
    ArrowPrimitiveType, Date32Type, Decimal128Type, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type,
    Int64Type, IntervalMonthDayNanoType, TimestampMicrosecondType,
};
use itertools::Itertools;
use unskew_plan::{CastMode, Result, Semantics, Type, UNSUPPORTED_FEATURE, fail};

use super::conversion::{Cast, in_layout};
use super::times;
use crate::spelling::{
    Amounts, Zone, write_clock, write_date, write_decimal, write_float, write_interval, write_shifted_clock,
    write_short_decimal,
};
use crate::variant;

/// Appends a row's value.
type Writer<'a> = Box<dyn FnMut(&mut String, usize) + 'a>;

#[derive(Clone, Copy)]
struct Style {
    zone: Zone,
    is_pretty: bool,
    /// Whether a tiny decimal is `1E-8`.
    shortens_decimals: bool,
}

/// Values as `show()` prints them: `NULL` at every depth, and bytes as `[41 42]`. No text is itself NULL.
pub fn to_pretty_text(values: &ArrayRef, data_type: &Type, semantics: &Semantics) -> Result<StringViewArray> {
    let style = Style { zone: Zone::parse(&semantics.zone)?, is_pretty: true, shortens_decimals: false };
    style.texts(&in_layout(values, data_type)?, data_type)
}

pub fn cast(cast: Cast, values: &ArrayRef) -> Result<ArrayRef> {
    if let Some(Ok(texts)) = values.as_binary_view_opt().map(|bytes| bytes.clone().to_string_view()) {
        return Ok(Arc::new(texts));
    }
    let style = Style { zone: cast.zone()?, is_pretty: false, shortens_decimals: cast.mode == CastMode::Legacy };
    Ok(Arc::new(style.texts(values, cast.from)?))
}

impl Style {
    fn texts(self, values: &ArrayRef, data_type: &Type) -> Result<StringViewArray> {
        let mut write = if self.is_pretty { self.writer(values, data_type) } else { self.of_values(values, data_type) };
        let nulls = values.nulls().filter(|_| !self.is_pretty);
        let mut texts = StringViewBuilder::with_capacity(values.len());
        let mut text = String::new();
        for row in 0..values.len() {
            if nulls.is_some_and(|nulls| nulls.is_null(row)) {
                texts.append_null();
                continue;
            }
            text.clear();
            write(&mut text, row);
            if i32::try_from(text.len()).is_err() {
                return fail!(UNSUPPORTED_FEATURE, "the text of a value of {} is longer than 2 GiB", data_type.sql());
            }
            texts.append_value(&text);
        }
        Ok(texts.finish())
    }

    fn writer<'a>(self, values: &'a ArrayRef, data_type: &'a Type) -> Writer<'a> {
        let mut write = self.of_values(values, data_type);
        let null = if self.is_pretty { "NULL" } else { "null" };
        let nulls = values.logical_nulls();
        Box::new(move |out, row| match &nulls {
            Some(nulls) if nulls.is_null(row) => out.push_str(null),
            _ => write(out, row),
        })
    }

    /// For the rows that are not NULL.
    fn of_values<'a>(self, values: &'a ArrayRef, data_type: &'a Type) -> Writer<'a> {
        match data_type {
            Type::Null => Box::new(|_, _| ()),
            Type::Boolean => Box::new(|out, row| display(out, values.as_boolean().value(row))),
            Type::TinyInt => each::<Int8Type>(values, display),
            Type::SmallInt => each::<Int16Type>(values, display),
            Type::Int => each::<Int32Type>(values, display),
            Type::BigInt => each::<Int64Type>(values, display),
            Type::Float => each::<Float32Type>(values, write_float),
            Type::Double => each::<Float64Type>(values, write_float),
            Type::Decimal(decimal) => {
                let write = if self.shortens_decimals { write_short_decimal } else { write_decimal };
                each::<Decimal128Type>(values, move |out, digits| write(out, digits, decimal.scale))
            }
            Type::String | Type::Char(_) | Type::Varchar(_) => {
                Box::new(|out, row| out.push_str(values.as_string_view().value(row)))
            }
            Type::Binary if self.is_pretty => Box::new(|out, row| {
                let _ = write!(out, "[{:02X}]", values.as_binary_view().value(row).iter().format(" "));
            }),
            Type::Binary => {
                Box::new(|out, row| out.push_str(&String::from_utf8_lossy(values.as_binary_view().value(row))))
            }
            Type::Date => each::<Date32Type>(values, write_date),
            Type::Timestamp => {
                let mut zone = self.zone.converter();
                each::<TimestampMicrosecondType>(values, move |out, instant| {
                    write_shifted_clock(out, instant, zone.offset_at(instant));
                })
            }
            Type::TimestampNtz => each::<TimestampMicrosecondType>(values, write_clock),
            Type::Time => each::<Time64MicrosecondType>(values, |out, micros| {
                let start = out.len();
                write_clock(out, micros);
                out.replace_range(start..start + "1970-01-01 ".len(), "");
            }),
            Type::YearMonth(units) | Type::DayTime(units) => {
                let sizes = times::sizes(values);
                Box::new(move |out, row| write_interval(out, sizes.value(row), *units))
            }
            Type::CalendarInterval => each::<IntervalMonthDayNanoType>(values, |out, value| {
                Amounts { months: value.months, days: value.days, micros: value.nanoseconds / 1000 }.write(out);
            }),
            Type::Variant => Box::new(move |out, row| match variant::at(values, row) {
                Ok(value) => value.iter().for_each(|value| variant::write_json(out, value, self.zone)),
                Err(error) => out.push_str(error.message()),
            }),
            Type::Array { element, .. } => {
                let lists = values.as_list::<i32>();
                listed(lists.value_offsets(), ['[', ']'], self.writer(lists.values(), element))
            }
            Type::Map { key, value, .. } => {
                let maps = values.as_map();
                let entry = joined(" -> ", vec![self.writer(maps.keys(), key), self.writer(maps.values(), value)]);
                listed(maps.value_offsets(), ['{', '}'], entry)
            }
            Type::Struct(fields) => {
                let members = values.as_struct().columns().iter().zip(fields.iter());
                let mut write =
                    joined(", ", members.map(|(member, field)| self.writer(member, &field.data_type)).collect());
                Box::new(move |out, row| {
                    out.push('{');
                    write(out, row);
                    out.push('}');
                })
            }
        }
    }
}

fn each<'a, T: ArrowPrimitiveType>(
    values: &'a ArrayRef,
    mut write: impl FnMut(&mut String, T::Native) + 'a,
) -> Writer<'a> {
    let values = values.as_primitive::<T>();
    Box::new(move |out, row| write(out, values.value(row)))
}

fn display(out: &mut String, value: impl Display) {
    let _ = write!(out, "{value}");
}

fn listed<'a>(offsets: &'a [i32], [opening, closing]: [char; 2], mut write: Writer<'a>) -> Writer<'a> {
    Box::new(move |out, row| {
        out.push(opening);
        for item in offsets[row]..offsets[row + 1] {
            if item > offsets[row] {
                out.push_str(", ");
            }
            write(out, item as usize);
        }
        out.push(closing);
    })
}

fn joined<'a>(separator: &'a str, mut writers: Vec<Writer<'a>>) -> Writer<'a> {
    Box::new(move |out, row| {
        for (position, write) in writers.iter_mut().enumerate() {
            if position > 0 {
                out.push_str(separator);
            }
            write(out, row);
        }
    })
}
