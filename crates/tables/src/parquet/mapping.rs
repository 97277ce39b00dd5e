//! Where a Delta or Iceberg table's files have its columns, which may have been renamed, dropped or added again since.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::{filter, is_not_null};
use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{Result, exec_err};
use datafusion::parquet::arrow::PARQUET_FIELD_ID_META_KEY;
use serde::{Deserialize, Serialize};

use super::shape::Shape;
use crate::conditions::{NOT_NULL_ASSERT_VIOLATION, refuse};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Mapping {
    pub columns: Vec<Mapped>,
    pub matching: Matching,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Matching {
    Names,
    Ids,
    /// Names count only for the fields of a file that have no id.
    IdsOrNames,
}

/// A column, a struct's member, a list's element, or a map's key or value.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Mapped {
    pub name: String,
    pub id: Option<i32>,
    /// The name that it gets in new files.
    pub stored_name: String,
    /// Those under which it is looked for.
    pub known_as: Vec<String>,
    pub is_required: bool,
    pub is_uuid: bool,
    pub parts: Vec<Mapped>,
}

impl Mapping {
    /// Gives a file's column, and the members within it, the names that the table has for them.
    pub fn rename(&self, stored: &Field, shape: &mut Shape) -> Result<String> {
        self.rename_among(&self.columns, stored, shape)
    }

    fn rename_among(&self, known: &[Mapped], stored: &Field, shape: &mut Shape) -> Result<String> {
        let id = stored.metadata().get(PARQUET_FIELD_ID_META_KEY).and_then(|id| id.parse().ok());
        let name = stored.name().to_lowercase();
        let found = match (self.matching, id) {
            (Matching::Ids | Matching::IdsOrNames, Some(_)) => known.iter().find(|mapped| mapped.id == id),
            (Matching::Ids, None) if known.iter().any(|mapped| mapped.stored_name.to_lowercase() == name) => {
                return exec_err!("the table finds its columns by id, and `{}` has none here", stored.name());
            }
            (Matching::Ids, None) => None,
            _ => known.iter().find(|mapped| mapped.known_as.iter().any(|known| known.to_lowercase() == name)),
        };
        // No column of the table has such a name, not even one that was added under the old one.
        let Some(mapped) = found else { return Ok(format!("\0{}", stored.name())) };
        self.rename_within(mapped, stored.data_type(), shape)?;
        Ok(mapped.name.clone())
    }

    fn rename_within(&self, mapped: &Mapped, stored: &DataType, shape: &mut Shape) -> Result<()> {
        match (shape, &children(stored)[..], &mapped.parts[..]) {
            (Shape::Leaf(leaf), ..) if mapped.is_uuid => leaf.shown = DataType::Utf8View,
            (Shape::Struct(members), stored, known @ [_, ..]) => {
                for ((name, shape), stored) in members.iter_mut().zip(stored) {
                    *name = self.rename_among(known, stored, shape)?;
                }
            }
            (Shape::List(item), [stored], [known]) => self.rename_within(known, stored.data_type(), item)?,
            (Shape::Map(key, value), [stored_key, stored_value], [known_key, known_value]) => {
                self.rename_within(known_key, stored_key.data_type(), key)?;
                self.rename_within(known_value, stored_value.data_type(), value)?;
            }
            _ => {}
        }
        Ok(())
    }

    /// A column as a new file has it.
    pub fn stored(&self, column: &Field) -> Field {
        self.columns
            .iter()
            .find(|mapped| mapped.name == *column.name())
            .map_or_else(|| column.clone(), |mapped| mapped.stored(column))
    }
}

impl Mapped {
    fn stored(&self, field: &Field) -> Field {
        let mut parts = self.parts.iter();
        let mut inner = |field: &FieldRef| parts.next().map_or_else(|| field.clone(), |part| part.stored(field).into());
        let data_type = match field.data_type() {
            DataType::Struct(members) => DataType::Struct(members.iter().map(inner).collect()),
            DataType::List(item) => DataType::List(inner(item)),
            DataType::Map(entries, is_sorted) => {
                let pair = DataType::Struct(children(field.data_type()).iter().map(inner).collect());
                DataType::Map(entries.as_ref().clone().with_data_type(pair).into(), *is_sorted)
            }
            leaf => leaf.clone(),
        };
        let id = self.id.map(|id| (PARQUET_FIELD_ID_META_KEY.to_owned(), id.to_string()));
        Field::new(&self.stored_name, data_type, field.is_nullable()).with_metadata(id.into_iter().collect())
    }

    /// Fails if there is a NULL where the table forbids one.
    pub fn check_required(&self, values: &ArrayRef, column: &str) -> Result<()> {
        if self.is_required && values.null_count() > 0 {
            let place = if self.name == column { String::new() } else { format!("`{}` in ", self.name) };
            return refuse(
                NOT_NULL_ASSERT_VIOLATION,
                format!("{place}the column `{column}` is NOT NULL, and was given NULL"),
            );
        }
        if !self.parts.iter().any(Mapped::requires_anything) {
            return Ok(());
        }
        let present = filter(values, &is_not_null(values)?)?;
        let within = |offsets: &[i32], items: &ArrayRef| {
            items.slice(offsets[0] as usize, (offsets[offsets.len() - 1] - offsets[0]) as usize)
        };
        let parts = match (present.as_struct_opt(), present.as_list_opt::<i32>(), present.as_map_opt()) {
            (Some(structs), ..) => structs.columns().to_vec(),
            (_, Some(lists), _) => vec![within(lists.offsets(), lists.values())],
            (.., Some(maps)) => vec![within(maps.offsets(), maps.keys()), within(maps.offsets(), maps.values())],
            _ => Vec::new(),
        };
        self.parts.iter().zip(&parts).try_for_each(|(part, values)| part.check_required(values, column))
    }

    fn requires_anything(&self) -> bool {
        self.is_required || self.parts.iter().any(Mapped::requires_anything)
    }
}

fn children(data_type: &DataType) -> Vec<FieldRef> {
    match data_type {
        DataType::Struct(members) => members.to_vec(),
        DataType::List(item) | DataType::LargeList(item) => vec![item.clone()],
        DataType::Map(entries, _) => children(entries.data_type()),
        _ => Vec::new(),
    }
}
