//! Turns the values on a tape into columns, by Spark's rules.
//!
//! A value of the wrong kind fails. A struct makes such a field NULL and keeps its others, where an array or a map
//! fails as a whole. Either way the record is malformed.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, BinaryViewBuilder, BooleanArray, ListArray, MapArray, StringViewBuilder, StructArray, new_null_array,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::filter;
use arrow::datatypes::*;
use base64::Engine;
use datafusion_common::{Result, internal_err};
use unskew_plan::Type;
use unskew_values::to_arrow;

use super::escapes::Escapes;
use super::tape::{Id, Kind, Tape, non_finite};
use crate::columns::{Converted, booleans, primitives, primitives_or_error};
use crate::conditions::{UNSUPPORTED_DATA_TYPE_FOR_DATASOURCE, refuse};
use crate::times::TimeOptions;
use crate::types::type_name;
use crate::values::{decimal, intervals};

/// A value to convert, and the record that it is part of.
#[derive(Clone, Copy)]
pub struct Slot {
    pub value: Option<Id>,
    pub record: u32,
}

pub struct Converter<'a> {
    pub tape: &'a Tape<'a>,
    pub times: &'a TimeOptions,
    pub allows_non_finite: bool,
    /// Whether a string column is given any other value as it is written, and not written anew.
    pub keeps_spelling: bool,
    /// The records in which a value has failed.
    pub malformed_records: Vec<u32>,
}

impl Converter<'_> {
    /// For each field, its value in each of the objects. Of two members with one key, the later counts.
    pub fn fields(&self, objects: &[Slot], fields: &[&FieldRef]) -> Vec<Vec<Slot>> {
        let absent: Vec<Slot> = objects.iter().map(|object| Slot { value: None, record: object.record }).collect();
        let mut columns = vec![absent; fields.len()];
        let positions: HashMap<&str, usize> = fields.iter().map(|field| field.name().as_str()).zip(0..).collect();
        // Objects mostly repeat their keys in order, which saves looking them up.
        let mut last_keys: Vec<(&str, Option<usize>)> = Vec::new();
        let mut scratch = String::new();
        for (index, object) in objects.iter().enumerate() {
            let Some(object) = self.of_kind(object, Kind::Object) else { continue };
            for (nth, (key, value)) in self.tape.members(object).enumerate() {
                let written = self.tape.written(key);
                if last_keys.get(nth).is_none_or(|(last, _)| *last != written) {
                    let position = self.tape.string(key, &mut scratch).and_then(|name| positions.get(name)).copied();
                    last_keys.truncate(nth);
                    last_keys.push((written, position));
                }
                if let Some(position) = last_keys[nth].1 {
                    columns[position][index].value = Some(value);
                }
            }
        }
        columns
    }

    pub fn column(&mut self, slots: &[Slot], to: &Type) -> Result<Converted> {
        let converted = match (to, to_arrow(to)) {
            (Type::Struct(members), DataType::Struct(fields)) => self.structs(slots, members, &fields)?,
            (Type::Array { element, .. }, DataType::List(item)) => self.arrays(slots, element, &item)?,
            (Type::Map { key, value, .. }, DataType::Map(entries, _)) if key.is_string() => {
                self.maps(slots, value, &entries)?
            }
            (Type::YearMonth(units) | Type::DayTime(units), _) => {
                let text = |value| self.tape.string(value, &mut String::new()).map(str::to_owned);
                intervals(slots.iter().map(|slot| self.present(slot).map(text)), to, *units)
            }
            (Type::Variant, _) => self.variants(slots)?,
            (_, layout) => self.scalars(slots, &layout)?,
        };
        self.malformed_records.extend(converted.failed.iter().map(|position| slots[*position].record));
        Ok(converted)
    }

    /// JSON's `null` is a variant too, and only a missing value is NULL.
    fn variants(&self, slots: &[Slot]) -> Result<Converted> {
        let trees = slots.iter().map(|slot| Ok(slot.value.and_then(|value| super::variant::tree(self.tape, value))));
        let values = unskew_values::variant::column(trees).map_err(crate::conditions::raised)?;
        let failed = (0..slots.len()).filter(|index| slots[*index].value.is_some() && values.is_null(*index)).collect();
        Ok(Converted { values, failed })
    }

    fn present(&self, slot: &Slot) -> Option<Id> {
        slot.value.filter(|value| self.tape.kind(*value) != Kind::Null)
    }

    fn of_kind(&self, slot: &Slot, kind: Kind) -> Option<Id> {
        slot.value.filter(|value| self.tape.kind(*value) == kind)
    }

    /// The positions that have a value, and are not valid.
    fn failures(&self, slots: &[Slot], valid: &NullBuffer) -> Vec<usize> {
        (0..slots.len()).filter(|index| valid.is_null(*index) && self.present(&slots[*index]).is_some()).collect()
    }

    fn structs(&mut self, slots: &[Slot], members: &[unskew_plan::Field], fields: &Fields) -> Result<Converted> {
        let mut columns = Vec::new();
        for (values, member) in self.fields(slots, &fields.iter().collect::<Vec<_>>()).into_iter().zip(members) {
            columns.push(self.column(&values, &member.data_type)?.values);
        }
        let valid: NullBuffer = slots.iter().map(|slot| self.of_kind(slot, Kind::Object).is_some()).collect();
        let failed = self.failures(slots, &valid);
        let values = StructArray::try_new_with_length(fields.clone(), columns, Some(valid), slots.len())?;
        Ok(Converted { values: Arc::new(values), failed })
    }

    fn arrays(&mut self, slots: &[Slot], element: &Type, item: &FieldRef) -> Result<Converted> {
        let mut lists = self.lists(slots, Kind::Array);
        let elements = self.column(&lists.elements, element)?;
        let elements = filter(&elements.values, &lists.without(&elements.failed))?;
        let (offsets, valid) = lists.bounds();
        let failed = self.failures(slots, &valid);
        let values = ListArray::try_new(Arc::clone(item), offsets, elements, Some(valid))?;
        Ok(Converted { values: Arc::new(values), failed })
    }

    fn maps(&mut self, slots: &[Slot], value: &Type, entries: &FieldRef) -> Result<Converted> {
        let DataType::Struct(pair) = entries.data_type() else {
            return internal_err!("a map's entries are no structs");
        };
        let mut lists = self.lists(slots, Kind::Object);
        let key = |value: &Slot| Slot { value: value.value.map(|value| value - 1), record: value.record };
        let keys = self.column(&lists.elements.iter().map(key).collect::<Vec<_>>(), &Type::String)?;
        let values = self.column(&lists.elements, value)?;
        let kept = lists.without(&values.failed);
        let pairs = StructArray::try_new(
            pair.clone(),
            vec![filter(&keys.values, &kept)?, filter(&values.values, &kept)?],
            None,
        )?;
        let (offsets, valid) = lists.bounds();
        let failed = self.failures(slots, &valid);
        let values = MapArray::try_new(Arc::clone(entries), offsets, pairs, Some(valid), false)?;
        Ok(Converted { values: Arc::new(values), failed })
    }

    /// The elements of the arrays, or the members' values of the objects.
    fn lists(&self, slots: &[Slot], kind: Kind) -> Lists {
        let mut lists = Lists { elements: Vec::new(), lengths: Vec::with_capacity(slots.len()) };
        for slot in slots {
            let before = lists.elements.len();
            let element = |value| Slot { value: Some(value), record: slot.record };
            let list = self.of_kind(slot, kind);
            match list {
                Some(list) if kind == Kind::Array => lists.elements.extend(self.tape.elements(list).map(element)),
                Some(list) => lists.elements.extend(self.tape.members(list).map(|(_, value)| element(value))),
                None => {}
            }
            lists.lengths.push(list.map(|_| lists.elements.len() - before));
        }
        lists
    }

    fn scalars(&self, slots: &[Slot], to: &DataType) -> Result<Converted> {
        let tape = self.tape;
        let values = slots.iter().map(|slot| self.present(slot));
        let scratch = &mut String::new();
        Ok(match to {
            DataType::Null => new_null_array(to, slots.len()).into(),
            DataType::Boolean => booleans(values, |value| match tape.kind(value) {
                Kind::True => Some(true),
                Kind::False => Some(false),
                _ => None,
            }),
            // Spark also takes an unsigned byte.
            DataType::Int8 => primitives::<Int8Type, _>(values, to, |value| {
                self.whole::<i16>(value).filter(|byte| (-128..256).contains(byte)).map(|byte| byte as i8)
            }),
            DataType::Int16 => primitives::<Int16Type, _>(values, to, |value| self.whole(value)),
            DataType::Int32 => primitives::<Int32Type, _>(values, to, |value| self.whole(value)),
            DataType::Int64 => primitives::<Int64Type, _>(values, to, |value| self.whole(value)),
            DataType::Float32 => primitives::<Float32Type, _>(values, to, |value| self.float(value)),
            DataType::Float64 => primitives::<Float64Type, _>(values, to, |value| self.float(value)),
            DataType::Decimal128(precision, scale) => primitives::<Decimal128Type, _>(values, to, |value| {
                decimal(tape.written(value), *precision, *scale, scratch)
            }),
            DataType::Date32 => {
                let reader = self.times.reader_of(to)?;
                primitives_or_error::<Date32Type, _>(values, to, |value| {
                    tape.string(value, scratch).map_or(Ok(None), |text| reader.date_or_day_number(text))
                })?
            }
            DataType::Timestamp(TimeUnit::Microsecond, zone) => {
                let reader = self.times.reader_of(to)?;
                primitives_or_error::<TimestampMicrosecondType, _>(values, to, |value| {
                    match (tape.string(value, scratch), zone) {
                        (text, None) => Ok(text.and_then(|text| reader.clock(text))),
                        (Some(text), Some(_)) => reader.instant(text),
                        (None, Some(_)) => Ok(self.whole::<i64>(value).map(|seconds| seconds.wrapping_mul(1_000_000))),
                    }
                })?
            }
            _ if to.is_string() => self.strings(values).into(),
            _ if to.is_binary() => self.binaries(values),
            _ => {
                return refuse(
                    UNSUPPORTED_DATA_TYPE_FOR_DATASOURCE,
                    format!("a column of type {} cannot be read from JSON", type_name(to)),
                );
            }
        })
    }

    fn whole<N: std::str::FromStr>(&self, value: Id) -> Option<N> {
        (self.tape.kind(value) == Kind::Whole).then(|| self.tape.written(value).parse().ok())?
    }

    fn float<F: std::str::FromStr + From<f32>>(&self, value: Id) -> Option<F> {
        match (self.tape.kind(value), self.tape.written(value)) {
            (Kind::Whole, "-0") => Some(F::from(0.0)),
            (Kind::Whole | Kind::Fraction, number) => number.parse().ok(),
            (_, word) => non_finite(word).filter(|_| self.allows_non_finite).map(F::from),
        }
    }

    fn strings(&self, values: impl ExactSizeIterator<Item = Option<Id>>) -> ArrayRef {
        let mut strings = StringViewBuilder::with_capacity(values.len());
        let mut scratch = String::new();
        for value in values {
            strings.append_option(match value.map(|value| (value, self.tape.kind(value))) {
                None => None,
                Some((value, Kind::Text | Kind::EscapedText)) => self.tape.string(value, &mut scratch),
                Some((value, _)) if self.keeps_spelling => Some(self.tape.written(value)),
                Some((value, _)) => {
                    scratch.clear();
                    self.tape.rewrite(value, Escapes::UpperAndPairs, &mut scratch);
                    Some(&scratch)
                }
            });
        }
        Arc::new(strings.finish())
    }

    fn binaries(&self, values: impl Iterator<Item = Option<Id>>) -> Converted {
        let mut builder = BinaryViewBuilder::new();
        let mut failed = Vec::new();
        let mut scratch = String::new();
        let mut bytes = Vec::new();
        for (position, value) in values.enumerate() {
            bytes.clear();
            let text = value.and_then(|value| self.tape.string(value, &mut scratch));
            let decoded = text.and_then(|text| base64::prelude::BASE64_STANDARD.decode_vec(text, &mut bytes).ok());
            builder.append_option(decoded.map(|()| &bytes));
            if value.is_some() && decoded.is_none() {
                failed.push(position);
            }
        }
        Converted { values: Arc::new(builder.finish()), failed }
    }
}

struct Lists {
    elements: Vec<Slot>,
    /// `None` where there is no list.
    lengths: Vec<Option<usize>>,
}

impl Lists {
    /// Gives up the lists that hold a failed element, and says which elements are left.
    fn without(&mut self, failed: &[usize]) -> BooleanArray {
        let mut kept = arrow::array::BooleanBufferBuilder::new(self.elements.len());
        let mut failed = failed;
        for length in &mut self.lengths {
            let count = length.unwrap_or(0);
            let failures = failed.iter().take_while(|position| **position < kept.len() + count).count();
            failed = &failed[failures..];
            kept.append_n(count, failures == 0);
            *length = length.filter(|_| failures == 0);
        }
        kept.finish().into()
    }

    fn bounds(&self) -> (OffsetBuffer<i32>, NullBuffer) {
        let offsets = OffsetBuffer::from_lengths(self.lengths.iter().map(|length| length.unwrap_or(0)));
        (offsets, self.lengths.iter().map(Option::is_some).collect())
    }
}
