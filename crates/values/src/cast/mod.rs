//! `CAST` and `TRY_CAST`.
//!
//! Each conversion gives NULL for a value that it cannot convert. Then `failure` says whether that is an error.

mod conversion;
mod decimals;
mod failure;
mod from_text;
mod nested;
mod numbers;
mod rules;
mod times;
mod to_text;

use std::sync::Arc;

use crate::variant;
use arrow::array::{Array, ArrayRef, AsArray, new_null_array};
pub use rules::{can_be_in_variant, can_cast, can_store, can_widen, check, is_native, makes_nulls};
pub use to_text::to_pretty_text;
use unskew_plan::{CastMode, Error, Result, Semantics, Type};

use self::conversion::{Cast, in_layout};
use crate::spelling::Zone;
use crate::to_arrow;

pub fn cast(values: &ArrayRef, from: &Type, to: &Type, mode: CastMode, semantics: &Semantics) -> Result<ArrayRef> {
    Cast { from, to, mode, semantics }.apply(&in_layout(values, from)?)
}

impl Cast<'_> {
    fn apply(self, values: &ArrayRef) -> Result<ArrayRef> {
        if *self.from == Type::Null {
            return Ok(new_null_array(&to_arrow(self.to), values.len()));
        }
        if self.from == self.to || (self.from.is_string() && self.to.is_string()) {
            return Ok(Arc::clone(values));
        }
        if *self.from == Type::Variant {
            return variant::extract(&variant::all(values)?, self.to, self.mode != CastMode::Try, self.semantics);
        }
        if *self.to == Type::Variant {
            return variant::pack(values, self.from);
        }
        if self.to.is_nested() {
            return nested::cast(self, values);
        }
        let converted = self.convert(values)?;
        if converted.null_count() > values.null_count() {
            failure::raise(self, values, &converted)?;
        }
        Ok(converted)
    }

    fn convert(self, values: &ArrayRef) -> Result<ArrayRef> {
        match (self.from, self.to) {
            (_, to) if to.is_string() => to_text::cast(self, values),
            (from, _) if from.is_string() => from_text::cast(self, values.as_string_view()),
            (time, _) | (_, time) if time.is_datetime() => times::cast(self, values),
            (interval, _) | (_, interval) if interval.is_ansi_interval() => times::cast_interval(self, values),
            _ => numbers::cast(self, values),
        }
    }

    /// The same cast for a step on the way, whose failures the whole cast reports.
    fn step(self, values: &ArrayRef, from: &Type, to: &Type) -> Result<ArrayRef> {
        Cast { from, to, ..self }.convert(values)
    }

    fn zone(self) -> Result<Zone> {
        Zone::parse(&self.semantics.zone)
    }

    fn unknown(self) -> Error {
        Error::internal(format!("there is no cast from {} to {}", self.from, self.to))
    }
}

#[cfg(test)]
mod tests {
    use arrow::array::{ListArray, StringViewArray};
    use arrow::buffer::{NullBuffer, OffsetBuffer};
    use arrow::datatypes::{DataType, Field};

    use super::*;

    /// Casts a text to each type in turn, and gives the last value's text or the error's condition.
    fn through(text: &str, types: &[Type], mode: CastMode) -> String {
        let semantics = Semantics::default();
        let mut values: ArrayRef = Arc::new(StringViewArray::from(vec![text]));
        let mut from = &Type::String;
        for to in types {
            match cast(&values, from, to, mode, &semantics) {
                Ok(converted) => values = converted,
                Err(error) => return error.condition().name.to_string(),
            }
            assert_eq!(*values.data_type(), to_arrow(to));
            from = to;
        }
        to_pretty_text(&values, from, &semantics).unwrap().value(0).to_owned()
    }

    #[test]
    fn the_modes_differ_only_where_a_value_does_not_fit() {
        let modes = [CastMode::Ansi, CastMode::Legacy, CastMode::Try];
        let answers = |text, types: &[Type]| modes.map(|mode| through(text, types, mode));
        assert_eq!(answers(" 1.9 ", &[Type::Int]), ["CAST_INVALID_INPUT", "1", "NULL"]);
        assert_eq!(answers("300", &[Type::Int, Type::TinyInt]), ["CAST_OVERFLOW", "44", "NULL"]);
        assert_eq!(answers("1.005", &[Type::Double, Type::decimal(3, 2)]), ["1.01"; 3]);
        assert_eq!(answers("NaN", &[Type::Double, Type::decimal(3, 2)]), ["NULL"; 3]);
        assert_eq!(answers("2147483647", &[Type::Int, Type::YEAR_MONTH, Type::TinyInt])[1], "CAST_OVERFLOW");
    }

    #[test]
    fn every_cast_that_exists_takes_extreme_values() {
        let numbers = [Type::TinyInt, Type::Int, Type::BigInt, Type::Float, Type::Double];
        let decimals = [Type::decimal(38, 0), Type::decimal(38, 38), Type::decimal(5, 2)];
        let times = [Type::Date, Type::Timestamp, Type::TimestampNtz, Type::YEAR_MONTH, Type::DAY_TIME];
        let others = [Type::Boolean, Type::String, Type::Binary, Type::CalendarInterval];
        let types = [&numbers[..], &decimals, &times, &others].concat();
        let nines = "9".repeat(38);
        let texts =
            ["1", "-9223372036854775808", &nines, &format!("-.{nines}"), "5881580-07-11", "294247-01-10 04:00:54"];
        for (from, to) in itertools::iproduct!(&types, &types) {
            for (text, mode) in itertools::iproduct!(texts, [CastMode::Ansi, CastMode::Legacy, CastMode::Try]) {
                if can_cast(from, to, mode) {
                    assert_ne!(through(text, &[from.clone(), to.clone()], mode), "INTERNAL_ERROR", "{from} to {to}");
                }
            }
        }
    }

    #[test]
    fn an_element_that_no_row_shows_cannot_fail() {
        let item = Arc::new(Field::new_list_field(DataType::Utf8View, true));
        let items = Arc::new(StringViewArray::from(vec!["cut off", "hidden", "7"]));
        let nulls = NullBuffer::from(vec![true, false, true]);
        let lists = ListArray::new(item, OffsetBuffer::from_lengths([1, 1, 1]), items, Some(nulls));
        let lists: ArrayRef = Arc::new(lists.slice(1, 2));
        let to = Type::array(Type::Int, true);
        let semantics = Semantics::default();
        let numbers = cast(&lists, &Type::array(Type::String, true), &to, CastMode::Ansi, &semantics).unwrap();
        assert_eq!(to_pretty_text(&numbers, &to, &semantics).unwrap(), StringViewArray::from(vec!["NULL", "[7]"]));
    }
}
