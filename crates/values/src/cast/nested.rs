//! Casts of arrays, maps and structs, part by part.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, ListArray, MapArray, StructArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::{filter, is_null, nullif};
use arrow::datatypes::DataType;
use unskew_plan::{Result, Type};

use super::conversion::Cast;
use crate::to_arrow;

pub fn cast(cast: Cast, values: &ArrayRef) -> Result<ArrayRef> {
    let part = |values: &ArrayRef, from: &Type, to: &Type| Cast { from, to, ..cast }.apply(values);
    let nulls = values.nulls().cloned();
    match (cast.from, cast.to, to_arrow(cast.to)) {
        (Type::Array { element: from, .. }, Type::Array { element: to, .. }, DataType::List(item)) => {
            let lists = values.as_list::<i32>();
            let (offsets, items) = visible(lists.offsets(), nulls.as_ref(), lists.values())?;
            Ok(Arc::new(ListArray::try_new(item, offsets, part(&items, from, to)?, nulls)?))
        }
        (Type::Struct(from), Type::Struct(to), DataType::Struct(fields)) => {
            let is_hidden = is_null(values)?;
            let mut members = Vec::new();
            for (member, (from, to)) in values.as_struct().columns().iter().zip(from.iter().zip(to.iter())) {
                let member = if values.null_count() > 0 { nullif(member, &is_hidden)? } else { Arc::clone(member) };
                members.push(part(&member, &from.data_type, &to.data_type)?);
            }
            Ok(Arc::new(StructArray::try_new_with_length(fields, members, nulls, values.len())?))
        }
        (Type::Map { key, value, .. }, Type::Map { key: to_key, value: to_value, .. }, DataType::Map(ref entry, _))
            if let DataType::Struct(pair) = entry.data_type() =>
        {
            let maps = values.as_map();
            let (offsets, keys) = visible(maps.offsets(), nulls.as_ref(), maps.keys())?;
            let (_, items) = visible(maps.offsets(), nulls.as_ref(), maps.values())?;
            let keys = part(&keys, key, to_key)?;
            let items = part(&items, value, to_value)?;
            let nulls = NullBuffer::union(nulls.as_ref(), with_all_keys(&offsets, &keys).as_ref());
            let (_, items) = visible(&offsets, nulls.as_ref(), &items)?;
            let (offsets, keys) = visible(&offsets, nulls.as_ref(), &keys)?;
            let entries = StructArray::try_new(pair.clone(), vec![keys, items], None)?;
            Ok(Arc::new(MapArray::try_new(Arc::clone(entry), offsets, entries, nulls, false)?))
        }
        _ => Err(cast.unknown()),
    }
}

/// A key cannot be NULL, so a map whose key `try_cast` could not convert is NULL itself.
fn with_all_keys(offsets: &OffsetBuffer<i32>, keys: &ArrayRef) -> Option<NullBuffer> {
    let keys = keys.nulls()?;
    Some(offsets.windows(2).map(|ends| (ends[0]..ends[1]).all(|key| keys.is_valid(key as usize))).collect())
}

/// The items of the rows that are not NULL. The others may hold anything, and must not make a cast fail.
fn visible(
    offsets: &OffsetBuffer<i32>,
    nulls: Option<&NullBuffer>,
    items: &ArrayRef,
) -> Result<(OffsetBuffer<i32>, ArrayRef)> {
    let items = items.slice(offsets[0] as usize, offsets.lengths().sum());
    let is_valid = |row: usize| nulls.is_none_or(|nulls| nulls.is_valid(row));
    let rows = || offsets.lengths().enumerate();
    let kept = OffsetBuffer::from_lengths(rows().map(|(row, length)| if is_valid(row) { length } else { 0 }));
    if kept.lengths().sum::<usize>() == items.len() {
        return Ok((kept, items));
    }
    let is_kept: Vec<bool> = rows().flat_map(|(row, length)| std::iter::repeat_n(is_valid(row), length)).collect();
    Ok((kept, filter(&items, &BooleanArray::from(is_kept))?))
}
