//! Values as text, in Spark's notation or in Arrow's.

use std::fmt::Write;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, RecordBatchOptions};
use arrow::datatypes::*;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion_common::{Result, exec_datafusion_err, not_impl_err};
use serde::{Deserialize, Serialize};
use unskew_plan::{CastMode, Semantics, Type};
use unskew_values::cast::cast;
use unskew_values::spelling::{Pattern, Zone, write_date, write_float, write_shifted_clock, write_short_decimal};
use unskew_values::variant;

use crate::conditions::raised;
use crate::times::TimeOptions;
use crate::types::{spark_type, type_name};

/// Appends the value in a row, which is not NULL.
pub type Print<'a> = Box<dyn FnMut(usize, &mut String) -> Result<()> + 'a>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Notation {
    /// Arrow's, except where that would not be read back as the same value.
    Exact {
        /// Without one, an instant is spelt in the zone of its array.
        zone: Option<String>,
    },
    Spark(TimeOptions),
}

impl Notation {
    pub fn printer<'a>(&'a self, array: &'a dyn Array) -> Result<Print<'a>> {
        match (self, array.data_type()) {
            (_, DataType::Utf8View) => Ok(simple(|row, out| out.push_str(array.as_string_view().value(row)))),
            (_, layout) if variant::is_layout(layout) => {
                let zone = match self {
                    Notation::Spark(times) => times.zone()?,
                    Notation::Exact { zone } => Zone::parse(zone.as_deref().unwrap_or("UTC")).map_err(raised)?,
                };
                Ok(Box::new(move |row, out| {
                    if let Some(value) = variant::at(array, row).map_err(raised)? {
                        variant::write_json(out, &value, zone);
                    }
                    Ok(())
                }))
            }
            (Notation::Spark(times), _) => in_spark(array, times),
            (_, DataType::Float32 | DataType::Float64) => with_point(array),
            (_, DataType::Date32) => {
                Ok(simple(|row, out| write_date(out, array.as_primitive::<Date32Type>().value(row))))
            }
            (Notation::Exact { zone }, DataType::Timestamp(TimeUnit::Microsecond, label)) => {
                let name = label.as_deref().map(|label| zone.as_deref().unwrap_or(label));
                Ok(exact_times(array, name.map(Zone::parse).transpose().map_err(raised)?))
            }
            _ => in_arrow(array),
        }
    }
}

/// An interval's text depends on its fields, which only the notes in `schema` know.
pub fn with_intervals_as_text(rows: &RecordBatch, schema: &Schema) -> Result<RecordBatch> {
    let mut fields = rows.schema_ref().fields().to_vec();
    let mut columns = rows.columns().to_vec();
    for ((field, values), noted) in fields.iter_mut().zip(&mut columns).zip(schema.fields()) {
        let Some(from) = spark_type(noted).ok().filter(|from| from.contains(&is_interval)) else { continue };
        *values = intervals_as_text(values, &from)?;
        *field = Arc::new(Field::new(field.name(), values.data_type().clone(), true));
    }
    let options = RecordBatchOptions::new().with_row_count(Some(rows.num_rows()));
    Ok(RecordBatch::try_new_with_options(Arc::new(Schema::new(fields)), columns, &options)?)
}

pub fn intervals_as_text(values: &ArrayRef, from: &Type) -> Result<ArrayRef> {
    if !from.contains(&is_interval) {
        return Ok(Arc::clone(values));
    }
    let to = from.map_leaves(&|leaf| if is_interval(leaf) { Type::String } else { leaf.clone() });
    cast(values, from, &to, CastMode::Ansi, &Semantics::default()).map_err(raised)
}

pub fn is_interval(data_type: &Type) -> bool {
    data_type.is_ansi_interval() || *data_type == Type::CalendarInterval
}

fn simple<'a>(print: impl Fn(usize, &mut String) + 'a) -> Print<'a> {
    Box::new(move |row, out| {
        print(row, out);
        Ok(())
    })
}

fn in_arrow(array: &dyn Array) -> Result<Print<'_>> {
    const OPTIONS: FormatOptions = FormatOptions::new().with_null("null");
    let formatter = ArrayFormatter::try_new(array, &OPTIONS)?;
    Ok(Box::new(move |row, out| Ok(formatter.value(row).write(out)?)))
}

/// `1e16` could be a code, and `1.0e16` cannot.
fn with_point(array: &dyn Array) -> Result<Print<'_>> {
    let mut print = in_arrow(array)?;
    Ok(Box::new(move |row, out| {
        let start = out.len();
        print(row, out)?;
        if let Some(exponent) = out[start..].find('e').filter(|_| !out[start..].contains('.')) {
            out.insert_str(start + exponent, ".0");
        }
        Ok(())
    }))
}

fn exact_times(array: &dyn Array, zone: Option<Zone>) -> Print<'_> {
    let times = array.as_primitive::<TimestampMicrosecondType>();
    simple(move |row, out| {
        let micros = times.value(row);
        // Before standard time, offsets had seconds, which ISO 8601 cannot say. Such an instant is written in UTC.
        let offset = zone.map(|zone| zone.offset_at(micros)).map(|offset| if offset % 60 == 0 { offset } else { 0 });
        let start = out.len();
        write_shifted_clock(out, micros, offset.unwrap_or(0));
        if let Some(space) = out[start..].find(' ') {
            out.replace_range(start + space..=start + space, "T");
        }
        // Decimals come in threes.
        if let Some(point) = out[start..].find('.') {
            let decimals = out.len() - start - point - 1;
            out.extend(std::iter::repeat_n('0', decimals.next_multiple_of(3) - decimals));
        }
        match offset {
            None => {}
            Some(0) => out.push('Z'),
            Some(seconds) => out.extend(Zone::east(seconds).map(Zone::name)),
        }
    })
}

fn in_spark<'a>(array: &'a dyn Array, times: &'a TimeOptions) -> Result<Print<'a>> {
    let micros = |row| array.as_primitive::<TimestampMicrosecondType>().value(row);
    Ok(match array.data_type() {
        DataType::Float32 => simple(|row, out| write_float(out, array.as_primitive::<Float32Type>().value(row))),
        DataType::Float64 => simple(|row, out| write_float(out, array.as_primitive::<Float64Type>().value(row))),
        DataType::Decimal128(_, scale) => simple(|row, out| {
            write_short_decimal(out, array.as_primitive::<Decimal128Type>().value(row), scale.unsigned_abs());
        }),
        DataType::Date32 => {
            let dates = array.as_primitive::<Date32Type>();
            by_pattern(array, times, |pattern, out, row| pattern.write_date(out, dates.value(row)))?
        }
        DataType::Timestamp(TimeUnit::Microsecond, None) => {
            by_pattern(array, times, move |pattern, out, row| pattern.write_clock(out, micros(row)))?
        }
        DataType::Timestamp(TimeUnit::Microsecond, Some(_)) => {
            let zone = times.zone()?;
            by_pattern(array, times, move |pattern, out, row| {
                pattern.write_instant(out, micros(row), zone, &times.zone)
            })?
        }
        bytes if bytes.is_binary() => {
            let mut hex = in_arrow(array)?;
            let mut digits = String::new();
            Box::new(move |row, out| {
                digits.clear();
                hex(row, &mut digits)?;
                digits.make_ascii_uppercase();
                let pairs = (0..digits.len()).step_by(2).map(|start| &digits[start..start + 2]);
                Ok(write!(out, "[{}]", itertools::Itertools::format(pairs, " "))?)
            })
        }
        plain if plain.is_string() || plain.is_integer() || matches!(plain, DataType::Boolean | DataType::Null) => {
            in_arrow(array)?
        }
        other => return not_impl_err!("writing a column of type {} as text", type_name(other)),
    })
}

fn by_pattern<'a>(
    array: &dyn Array,
    times: &'a TimeOptions,
    write: impl Fn(&Pattern, &mut String, usize) -> Option<()> + 'a,
) -> Result<Print<'a>> {
    let (pattern, written) = times.writer_of(array.data_type())?;
    Ok(Box::new(move |row, out| {
        write(&pattern, out, row).ok_or_else(|| {
            let early = if times.is_legacy() { ", or a later year under the LEGACY timeParserPolicy" } else { "" };
            exec_datafusion_err!("the date pattern `{written}` needs a time or zone that the column lacks{early}")
        })
    }))
}
