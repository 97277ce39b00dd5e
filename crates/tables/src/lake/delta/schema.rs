//! A Delta schema is Spark's, with notes that say where files have each column.

use std::sync::Arc;

use datafusion::common::{Result, plan_err};
use itertools::Itertools;
use serde_json::{Map, Value};
use unskew_plan::{Field, Transform, Type};
use unskew_values::json_schema::{self, Fidelity};

use super::actions::Metadata;
use crate::conditions::{UNSUPPORTED_DATA_TYPE_FOR_DATASOURCE, raised, refuse};
use crate::lake::Definition;
use crate::lake::conditions::UNSUPPORTED_FEATURE;
use crate::lake::definition::{is_same_name, note};
use crate::parquet::{Mapped, Mapping, Matching};

pub const MAPPING_MODE: &str = "delta.columnMapping.mode";
pub const MAX_COLUMN_ID: &str = "delta.columnMapping.maxColumnId";
pub const TYPE_CHANGES: &str = "delta.typeChanges";
const ID: &str = "delta.columnMapping.id";
const STORED_NAME: &str = "delta.columnMapping.physicalName";

/// Other engines refuse these in the names of a table without column mapping.
const AWKWARD_CHARACTERS: &str = " ,;{}()\n\t=";

impl Metadata {
    /// With all their notes.
    pub fn fields(&self) -> Result<Vec<Field>> {
        let Some(columns) = json_schema::columns(&self.schema_string, Fidelity::SameValues) else {
            return plan_err!("the table's schema is damaged");
        };
        columns.into_iter().map(|column| column.field.map_err(raised)).collect()
    }

    fn mode(&self) -> &str {
        self.configuration.get(MAPPING_MODE).map_or("none", String::as_str)
    }

    /// `is_mapped` says whether the protocol lets the mode count.
    pub fn mapping(&self, is_mapped: bool) -> Result<Mapping> {
        let mode = if is_mapped { self.mode().to_lowercase() } else { "none".to_owned() };
        let columns = self.fields()?.iter().map(|field| mapped(field, mode != "none")).collect();
        Ok(Mapping { columns, matching: if mode == "id" { Matching::Ids } else { Matching::Names } })
    }

    pub fn definition(&self) -> Result<Definition> {
        let columns = self.fields()?.iter().map(visible).collect_vec();
        let spelling = |name: &String| {
            columns.iter().map(|column| &column.name).find(|column| is_same_name(column, name)).unwrap_or(name).clone()
        };
        let partition_by =
            self.partition_columns.iter().map(spelling).map(unskew_plan::PartitionField::plain).collect();
        Ok(Definition {
            columns,
            partition_by,
            properties: self.configuration.clone(),
            comment: self.description.clone(),
            renamed: None,
        })
    }

    /// The columns that stay keep their places in the files.
    pub fn redefined(&self, definition: &Definition) -> Result<Self> {
        check(definition)?;
        let mut new = Self {
            description: definition.comment.clone(),
            partition_columns: definition.partition_by.iter().map(|field| field.column.clone()).collect(),
            configuration: definition.properties.clone(),
            ..self.clone()
        };
        new.configuration.retain(|key, _| !key.starts_with("delta.min") && !key.starts_with("delta.feature."));
        let is_new = self.schema_string.is_empty();
        let mut old = if is_new { Vec::new() } else { self.fields()? };
        match (self.mode(), new.mode()) {
            (old, new) if old == new => {}
            ("none", "name") => {}
            (_, "id") if is_new => {}
            (old, new) => return plan_err!("{MAPPING_MODE} cannot change from `{old}` to `{new}`"),
        }
        let is_mapped = new.mode() != "none";
        if let Some((from, to)) = &definition.renamed {
            if self.mode() == "none" {
                return plan_err!("a column can be renamed only once the table has {MAPPING_MODE}=name");
            }
            old.iter_mut().filter(|field| field.name == *from).for_each(|field| field.name.clone_from(to));
        }
        let last_id = self.configuration.get(MAX_COLUMN_ID).and_then(|id| id.parse().ok()).unwrap_or(0);
        let mut notes = Notes { table: &self.id, last_id, is_mapped };
        new.schema_string = json_schema::text(&notes.fields(&old, &definition.columns)?);
        if is_mapped {
            new.configuration.insert(MAX_COLUMN_ID.to_owned(), notes.last_id.to_string());
        }
        Ok(new)
    }
}

fn check(definition: &Definition) -> Result<()> {
    if let Some(field) = definition.partition_by.iter().find(|field| field.transform != Transform::Identity) {
        return refuse(UNSUPPORTED_FEATURE, format!("a Delta table is partitioned by columns, and not by {field}"));
    }
    if definition.partition_by.len() == definition.columns.len() {
        return plan_err!("every column is a partition column, so the files would hold nothing");
    }
    let is_foreign =
        |part: &Type| part.is_ansi_interval() || matches!(part, Type::CalendarInterval | Type::Null | Type::Time);
    match definition.columns.iter().find(|column| column.data_type.contains(&is_foreign)) {
        Some(Field { name, data_type, .. }) => {
            refuse(UNSUPPORTED_DATA_TYPE_FOR_DATASOURCE, format!("Delta cannot hold `{name}`, which is {data_type}"))
        }
        None => Ok(()),
    }
}

fn mapped(field: &Field, is_mapped: bool) -> Mapped {
    let noted = |key| note(field, key).filter(|_| is_mapped);
    let stored_name =
        noted(STORED_NAME).and_then(|name| name.as_str().map(str::to_owned)).unwrap_or_else(|| field.name.clone());
    let part =
        |name, data_type: &Arc<Type>, nullable| mapped(&Field::new(name, Type::clone(data_type), nullable), is_mapped);
    Mapped {
        name: field.name.clone(),
        id: noted(ID).and_then(|id| id.as_i64()?.try_into().ok()),
        known_as: vec![stored_name.clone()],
        stored_name,
        is_required: !field.nullable,
        is_uuid: false,
        parts: match &field.data_type {
            Type::Struct(members) => members.iter().map(|member| mapped(member, is_mapped)).collect(),
            Type::Array { element, contains_null } => vec![part("element", element, *contains_null)],
            Type::Map { key, value, value_contains_null } => {
                vec![part("key", key, true), part("value", value, *value_contains_null)]
            }
            _ => Vec::new(),
        },
    }
}

fn is_internal(key: &str) -> bool {
    key.starts_with("delta.columnMapping.") || key.starts_with("parquet.field.") || key == TYPE_CHANGES
}

fn notes_of(field: &Field) -> Map<String, Value> {
    field.metadata.as_deref().and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
}

fn noted(field: &Field, data_type: Type, notes: Map<String, Value>) -> Field {
    Field { data_type, metadata: (!notes.is_empty()).then(|| Value::Object(notes).to_string().into()), ..field.clone() }
}

fn visible(field: &Field) -> Field {
    let mut notes = notes_of(field);
    notes.retain(|key, _| !is_internal(key));
    noted(field, visible_type(&field.data_type), notes)
}

fn visible_type(data_type: &Type) -> Type {
    match data_type {
        Type::Struct(members) => Type::structure(members.iter().map(visible)),
        Type::Array { element, contains_null } => Type::array(visible_type(element), *contains_null),
        Type::Map { key, value, value_contains_null } => {
            Type::map(visible_type(key), visible_type(value), *value_contains_null)
        }
        leaf => leaf.clone(),
    }
}

/// Gives the fields of a definition the notes that they had, or new ones.
struct Notes<'a> {
    table: &'a str,
    last_id: i64,
    is_mapped: bool,
}

impl Notes<'_> {
    fn fields(&mut self, old: &[Field], new: &[Field]) -> Result<Vec<Field>> {
        new.iter().map(|field| self.field(old.iter().find(|old| is_same_name(&old.name, &field.name)), field)).collect()
    }

    fn field(&mut self, old: Option<&Field>, new: &Field) -> Result<Field> {
        let mut notes = notes_of(&visible(new));
        notes.extend(old.map(notes_of).into_iter().flatten().filter(|(key, _)| is_internal(key)));
        if self.is_mapped && !notes.contains_key(ID) {
            self.last_id += 1;
            // A commit that is tried again must come to the same name.
            let name = old.map_or_else(|| format!("col-{}-{}", self.last_id, self.table), |old| old.name.clone());
            notes.extend([(ID.to_owned(), self.last_id.into()), (STORED_NAME.to_owned(), name.into())]);
        }
        if !self.is_mapped && old.is_none() && new.name.contains(|letter| AWKWARD_CHARACTERS.contains(letter)) {
            return plan_err!("the name `{}` needs the table property {MAPPING_MODE}=name", new.name);
        }
        Ok(noted(new, self.data_type(old.map(|old| &old.data_type), &new.data_type)?, notes))
    }

    fn data_type(&mut self, old: Option<&Type>, new: &Type) -> Result<Type> {
        let (members, items) = match old {
            Some(Type::Struct(members)) => (&members[..], [None, None]),
            Some(Type::Array { element, .. }) => (&[][..], [Some(&**element), None]),
            Some(Type::Map { key, value, .. }) => (&[][..], [Some(&**key), Some(&**value)]),
            _ => (&[][..], [None, None]),
        };
        Ok(match new {
            Type::Struct(new) => Type::structure(self.fields(members, new)?),
            Type::Array { element, contains_null } => Type::array(self.data_type(items[0], element)?, *contains_null),
            Type::Map { key, value, value_contains_null } => {
                Type::map(self.data_type(items[0], key)?, self.data_type(items[1], value)?, *value_contains_null)
            }
            leaf => leaf.clone(),
        })
    }
}
