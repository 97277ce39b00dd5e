//! Variants as values of another type.
//!
//! The scalars of a column are gathered by their own types, so that `[1, "2", 3]` takes two casts of whole arrays.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, BinaryViewArray, BooleanArray, Date32Array, Decimal128Array, Float32Array, Float64Array,
    Int64Array, ListArray, MapArray, StringViewArray, StructArray, TimestampMicrosecondArray, new_null_array,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::interleave;
use arrow::datatypes::DataType;
use itertools::Itertools;
use parquet_variant::Variant;
use unskew_plan::{CastMode, Decimal, Error, Result, Semantics, Type, fail};

use super::scalars::{days, decimal_digits, micros};
use super::{Tree, write_json};
use crate::cast::{can_cast, cast};
use crate::conditions::INVALID_VARIANT_CAST;
use crate::{Zone, to_arrow};

type Value<'a> = Option<Variant<'a, 'a>>;

/// A value that does not fit is an error, or else NULL in its own place: within an array, only that element is.
pub fn extract(values: &[Value], to: &Type, must_fit: bool, semantics: &Semantics) -> Result<ArrayRef> {
    Extraction { must_fit, semantics, zone: Zone::parse(&semantics.zone)? }.column(values, to)
}

struct Extraction<'a> {
    must_fit: bool,
    semantics: &'a Semantics,
    zone: Zone,
}

impl Extraction<'_> {
    fn column(&self, values: &[Value], to: &Type) -> Result<ArrayRef> {
        let extracted = match to {
            Type::Variant => super::column(values.iter().map(|value| Ok(value.clone().map(Tree::Whole))))?,
            _ if to.is_nested() => self.nested(values, to)?,
            _ => self.scalars(values, to)?,
        };
        let is_lost = |row: &usize| extracted.is_null(*row) && !matches!(values[*row], None | Some(Variant::Null));
        if let Some(lost) = (0..values.len()).find(is_lost).and_then(|row| values[row].as_ref())
            && self.must_fit
        {
            let text: String = self.json(lost).chars().take(200).collect();
            return fail!(
                INVALID_VARIANT_CAST,
                "the variant `{text}` is no {}; `try_variant_get` gives NULL",
                to.sql()
            );
        }
        Ok(extracted)
    }

    fn nested(&self, values: &[Value], to: &Type) -> Result<ArrayRef> {
        let lists = values.iter().map(|value| value.as_ref()?.as_list()).collect_vec();
        let objects = values.iter().map(|value| value.as_ref()?.as_object()).collect_vec();
        Ok(match (to, to_arrow(to)) {
            (Type::Array { element, .. }, DataType::List(item)) => {
                let offsets = OffsetBuffer::from_lengths(lists.iter().map(|list| list.map_or(0, |list| list.len())));
                let elements = lists.iter().flatten().flat_map(|list| list.iter()).map(Some).collect_vec();
                Arc::new(ListArray::try_new(item, offsets, self.column(&elements, element)?, present(&lists))?)
            }
            (Type::Map { value, .. }, DataType::Map(ref entry, _))
                if let DataType::Struct(pair) = entry.data_type() =>
            {
                let offsets = OffsetBuffer::from_lengths(objects.iter().map(|it| it.map_or(0, |it| it.len())));
                let members = objects.iter().flatten().flat_map(|object| object.iter());
                let (keys, members): (Vec<_>, Vec<_>) = members.map(|(key, member)| (key, Some(member))).unzip();
                let columns = vec![Arc::new(StringViewArray::from(keys)) as ArrayRef, self.column(&members, value)?];
                let entries = StructArray::try_new(pair.clone(), columns, None)?;
                Arc::new(MapArray::try_new(Arc::clone(entry), offsets, entries, present(&objects), false)?)
            }
            (Type::Struct(members), DataType::Struct(fields)) => {
                let mut columns = Vec::new();
                for member in members.iter() {
                    let found = objects.iter().map(|object| object.as_ref()?.get(&member.name)).collect_vec();
                    columns.push(self.column(&found, &member.data_type)?);
                }
                Arc::new(StructArray::try_new_with_length(fields, columns, present(&objects), values.len())?)
            }
            _ => return Err(Error::internal(format!("{to} is not nested"))),
        })
    }

    fn scalars(&self, values: &[Value], to: &Type) -> Result<ArrayRef> {
        let mut groups: Vec<(Type, Vec<&Variant>)> = Vec::new();
        let mut places = vec![(0, 0); values.len()];
        for (place, value) in places.iter_mut().zip(values) {
            let Some((value, own)) = value.as_ref().and_then(|value| Some((value, source_type(value, to)?))) else {
                continue;
            };
            let group = groups.iter().position(|(known, _)| *known == own).unwrap_or(groups.len());
            if group == groups.len() {
                groups.push((own, Vec::new()));
            }
            *place = (group + 1, groups[group].1.len());
            groups[group].1.push(value);
        }
        let mut parts = vec![new_null_array(&to_arrow(to), 1)];
        for (own, values) in groups {
            parts.push(cast(&self.gathered(&values, &own)?, &own, to, CastMode::Try, self.semantics)?);
        }
        Ok(interleave(&parts.iter().map(AsRef::as_ref).collect_vec(), &places)?)
    }

    fn gathered(&self, values: &[&Variant], own: &Type) -> Result<ArrayRef> {
        let values = values.iter().copied();
        Ok(match own {
            Type::Boolean => Arc::new(values.map(Variant::as_boolean).collect::<BooleanArray>()),
            Type::BigInt => Arc::new(values.map(Variant::as_int64).collect::<Int64Array>()),
            Type::Float => Arc::new(values.map(Variant::as_f32).collect::<Float32Array>()),
            Type::Double => Arc::new(values.map(Variant::as_f64).collect::<Float64Array>()),
            Type::Binary => Arc::new(values.map(Variant::as_u8_slice).collect::<BinaryViewArray>()),
            Type::Date => Arc::new(values.map(|value| value.as_naive_date().map(days)).collect::<Date32Array>()),
            Type::Timestamp | Type::TimestampNtz => {
                Arc::new(values.map(micros).collect::<TimestampMicrosecondArray>().with_data_type(to_arrow(own)))
            }
            Type::Decimal(_) => {
                let digits = values.map(|value| Some(decimal_digits(value)?.0));
                Arc::new(digits.collect::<Decimal128Array>().with_data_type(to_arrow(own)))
            }
            _ => Arc::new(StringViewArray::from_iter_values(values.map(|value| match value {
                _ if let Some(text) = value.as_string() => std::borrow::Cow::Borrowed(text),
                _ => self.json(value).trim_matches('"').to_owned().into(),
            }))),
        })
    }

    fn json(&self, value: &Variant) -> String {
        let mut text = String::new();
        write_json(&mut text, value, self.zone);
        text
    }
}

fn present<T>(values: &[Option<T>]) -> Option<NullBuffer> {
    Some(values.iter().map(Option::is_some).collect())
}

/// The type from which a value is cast, if it can be. Whatever has no type of Spark's can still be a string.
fn source_type(value: &Variant, to: &Type) -> Option<Type> {
    match scalar_type(value) {
        Some(Type::Null) => None,
        Some(Type::Decimal(own)) => Some(Type::decimal(Decimal::MAX_PRECISION, own.scale)),
        None => to.is_string().then_some(Type::String),
        own => own,
    }
    .filter(|own| can_cast(own, to, CastMode::Ansi))
}

pub fn scalar_type(value: &Variant) -> Option<Type> {
    Some(match value {
        Variant::Null => Type::Null,
        Variant::BooleanTrue | Variant::BooleanFalse => Type::Boolean,
        Variant::Int8(_) | Variant::Int16(_) | Variant::Int32(_) | Variant::Int64(_) => Type::BigInt,
        Variant::Decimal4(_) | Variant::Decimal8(_) | Variant::Decimal16(_) => {
            let (digits, scale) = decimal_digits(value)?;
            let precision = digits.unsigned_abs().checked_ilog10().unwrap_or(0) as u8 + 1;
            Type::decimal(precision.max(scale), scale)
        }
        Variant::Float(_) => Type::Float,
        Variant::Double(_) => Type::Double,
        Variant::String(_) | Variant::ShortString(_) => Type::String,
        Variant::Binary(_) => Type::Binary,
        Variant::Date(_) => Type::Date,
        Variant::TimestampMicros(_) | Variant::TimestampNanos(_) => Type::Timestamp,
        Variant::TimestampNtzMicros(_) | Variant::TimestampNtzNanos(_) => Type::TimestampNtz,
        Variant::Uuid(_) | Variant::Time(_) | Variant::Object(_) | Variant::List(_) => return None,
    })
}
