//! Rows as JSON, one object a line.

use std::fmt::Write;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::{DataType, Fields, Int64Type};
use base64::Engine;
use datafusion_common::Result;
use serde::{Deserialize, Serialize};
use unskew_values::variant;

use super::escapes::{Escapes, write_string};
use crate::lines::LineEnd;
use crate::notation::{Notation, Print};
use crate::options::Options;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JsonWriter {
    omits_nulls: bool,
    escapes: Escapes,
    line_end: LineEnd,
}

impl JsonWriter {
    pub fn standard() -> Self {
        Self { omits_nulls: false, escapes: Escapes::Lower, line_end: LineEnd::Any }
    }

    pub fn as_spark(options: &mut Options, omits_nulls_by_default: bool) -> Result<Self> {
        let is_ascii = options.flag("writeNonAsciiCharacterAsCodePoint")?.unwrap_or(false);
        Ok(Self {
            omits_nulls: options.flag("ignoreNullFields")?.unwrap_or(omits_nulls_by_default),
            escapes: if is_ascii { Escapes::UpperAndNonAscii } else { Escapes::Upper },
            line_end: LineEnd::take(options)?,
        })
    }

    pub fn rows(&self, batch: &RecordBatch, notation: &Notation, out: &mut String) -> Result<()> {
        let mut print = self.object(batch.schema_ref().fields(), batch.columns(), notation)?;
        for row in 0..batch.num_rows() {
            print(row, out)?;
            out.push_str(self.line_end.written());
        }
        Ok(())
    }

    fn object<'a>(&'a self, fields: &Fields, columns: &'a [ArrayRef], notation: &'a Notation) -> Result<Print<'a>> {
        let mut members = Vec::new();
        for (field, column) in fields.iter().zip(columns) {
            let mut key = String::new();
            write_string(&mut key, field.name(), self.escapes);
            let omitted = column.logical_nulls().filter(|_| self.omits_nulls);
            members.push((key + ":", omitted, self.value(column, notation)?));
        }
        Ok(Box::new(move |row, out| {
            out.push('{');
            let written =
                members.iter_mut().filter(|(_, omitted, _)| omitted.as_ref().is_none_or(|nulls| nulls.is_valid(row)));
            for (index, (key, _, print)) in written.enumerate() {
                if index > 0 {
                    out.push(',');
                }
                out.push_str(key);
                print(row, out)?;
            }
            out.push('}');
            Ok(())
        }))
    }

    /// Unlike other printers, this one takes NULL too.
    pub fn value<'a>(&'a self, array: &'a dyn Array, notation: &'a Notation) -> Result<Print<'a>> {
        let mut print = match array.data_type() {
            layout if variant::is_layout(layout) => notation.printer(array)?,
            DataType::Struct(fields) => self.object(fields, array.as_struct().columns(), notation)?,
            DataType::List(_) => {
                let lists = array.as_list::<i32>();
                sequence(['[', ']'], offsets(lists.value_offsets()), self.value(lists.values(), notation)?)
            }
            DataType::LargeList(_) => {
                let lists = array.as_list::<i64>();
                sequence(['[', ']'], offsets(lists.value_offsets()), self.value(lists.values(), notation)?)
            }
            DataType::FixedSizeList(_, length) => {
                let start = |row| row * *length as usize;
                sequence(['[', ']'], start, self.value(array.as_fixed_size_list().values(), notation)?)
            }
            DataType::Map(..) => {
                let maps = array.as_map();
                let mut key = self.string(key_printer(maps.keys(), notation)?);
                let mut value = self.value(maps.values(), notation)?;
                let entry = Box::new(move |entry, out: &mut String| {
                    key(entry, out)?;
                    out.push(':');
                    value(entry, out)
                });
                sequence(['{', '}'], offsets(maps.value_offsets()), entry)
            }
            DataType::Dictionary(..) if !array.as_any_dictionary().values().is_empty() => {
                let keys = array.as_any_dictionary().normalized_keys();
                let mut value = self.value(array.as_any_dictionary().values(), notation)?;
                Box::new(move |row, out: &mut String| value(keys[row], out))
            }
            _ => self.scalar(array, notation)?,
        };
        let nulls = array.logical_nulls();
        Ok(Box::new(move |row, out| {
            if nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)) {
                return print(row, out);
            }
            out.push_str("null");
            Ok(())
        }))
    }

    fn scalar<'a>(&'a self, array: &'a dyn Array, notation: &'a Notation) -> Result<Print<'a>> {
        let data_type = array.data_type();
        if data_type.is_binary() && matches!(notation, Notation::Spark(_)) {
            let bytes = arrow::compute::cast(array, &DataType::LargeBinary)?;
            return Ok(self.string(Box::new(move |row, out| {
                base64::prelude::BASE64_STANDARD.encode_string(bytes.as_binary::<i64>().value(row), out);
                Ok(())
            })));
        }
        let print = notation.printer(array)?;
        Ok(match data_type {
            _ if data_type.is_floating() => non_finite_as_strings(print),
            _ if data_type.is_numeric() || *data_type == DataType::Boolean => print,
            _ => self.string(print),
        })
    }

    fn string<'a>(&'a self, mut print: Print<'a>) -> Print<'a> {
        let mut text = String::new();
        Box::new(move |row, out| {
            text.clear();
            print(row, &mut text)?;
            write_string(out, &text, self.escapes);
            Ok(())
        })
    }
}

/// Spark writes a map's key as it holds it: a date in days, and a timestamp in microseconds.
fn key_printer<'a>(keys: &'a dyn Array, notation: &'a Notation) -> Result<Print<'a>> {
    if !matches!((notation, keys.data_type()), (Notation::Spark(_), DataType::Date32 | DataType::Timestamp(..))) {
        return notation.printer(keys);
    }
    let numbers = arrow::compute::cast(keys, &DataType::Int64)?;
    Ok(Box::new(move |entry, out| Ok(write!(out, "{}", numbers.as_primitive::<Int64Type>().value(entry))?)))
}

fn offsets<O: arrow::array::OffsetSizeTrait>(offsets: &[O]) -> impl Fn(usize) -> usize {
    |row| offsets[row].as_usize()
}

/// `start` gives the first element of a row.
fn sequence<'a>(brackets: [char; 2], start: impl Fn(usize) -> usize + 'a, mut element: Print<'a>) -> Print<'a> {
    Box::new(move |row, out| {
        out.push(brackets[0]);
        for index in start(row)..start(row + 1) {
            if index > start(row) {
                out.push(',');
            }
            element(index, out)?;
        }
        out.push(brackets[1]);
        Ok(())
    })
}

/// JSON has no NaN or infinity, so Spark writes them as strings.
fn non_finite_as_strings(mut print: Print) -> Print {
    Box::new(move |row, out| {
        let start = out.len();
        print(row, out)?;
        let word = match &out[start..] {
            "NaN" => "\"NaN\"",
            "inf" | "Infinity" => "\"Infinity\"",
            "-inf" | "-Infinity" => "\"-Infinity\"",
            _ => return Ok(()),
        };
        out.replace_range(start.., word);
        Ok(())
    })
}
