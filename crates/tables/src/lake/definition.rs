//! What a table is apart from its rows, in Spark's terms.

use std::sync::Arc;

use datafusion::common::Result;
use serde_json::Value;
use unskew_plan::{Field, PartitionField, Type};

use super::conditions::DELTA_FAILED_TO_MERGE_FIELDS;
use crate::catalog::Properties;
use crate::conditions::refuse;

pub const CONSTRAINT_PREFIX: &str = "delta.constraints.";
pub const GENERATION_KEY: &str = "delta.generationExpression";
pub const INVARIANT_KEY: &str = "delta.invariants";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Definition {
    pub columns: Vec<Field>,
    pub partition_by: Vec<PartitionField>,
    pub properties: Properties,
    pub comment: Option<String>,
    /// In a changed definition, a column's old and new name. All others are recognised by theirs.
    pub renamed: Option<(String, String)>,
}

/// A condition in SQL that each written row must meet.
pub struct Rule {
    pub name: String,
    pub condition: String,
}

impl Definition {
    pub fn is_on(&self, property: &str) -> bool {
        self.property(property).is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }

    pub fn property(&self, name: &str) -> Option<&str> {
        self.properties.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value.trim())
    }

    /// Whether Iceberg lets a column of numbers change its type so.
    pub fn is_widening(from: &Type, to: &Type) -> bool {
        match (from, to) {
            (Type::Decimal(from), Type::Decimal(to)) => from.scale == to.scale && from.precision <= to.precision,
            _ => matches!((from, to), (Type::Int, Type::BigInt) | (Type::Float, Type::Double)),
        }
    }

    /// The SQL from which a column's values are computed.
    pub fn generation(column: &Field) -> Option<String> {
        note(column, GENERATION_KEY)?.as_str().map(str::to_owned)
    }

    pub fn rules(&self) -> Vec<Rule> {
        let constraint = |(key, condition): (&String, &String)| {
            Some(Rule { name: key.strip_prefix(CONSTRAINT_PREFIX)?.to_owned(), condition: condition.clone() })
        };
        let mut rules: Vec<Rule> = self.properties.iter().filter_map(constraint).collect();
        for column in with_members(&self.columns) {
            let invariant =
                note(&column, INVARIANT_KEY).and_then(|text| serde_json::from_str::<Value>(text.as_str()?).ok());
            let invariant = invariant.and_then(|json| json["expression"]["expression"].as_str().map(str::to_owned));
            let generated =
                Self::generation(&column).map(|value| format!("`{}` <=> ({value})", column.name.replace('`', "``")));
            rules.extend(
                invariant.into_iter().chain(generated).map(|condition| Rule { name: column.name.clone(), condition }),
            );
        }
        rules
    }

    /// With those of some columns, and of their members, that it lacks.
    pub fn including(&self, columns: &[Field]) -> Result<Self> {
        Ok(Self { columns: merged(&self.columns, columns)?, ..self.clone() })
    }
}

pub fn note(field: &Field, key: &str) -> Option<Value> {
    serde_json::from_str::<Value>(field.metadata.as_deref()?).ok()?.get(key).cloned()
}

pub fn is_same_name(a: &str, b: &str) -> bool {
    a.to_lowercase() == b.to_lowercase()
}

/// Some fields, and all that lie within them.
pub fn with_members(fields: &[Field]) -> Vec<Field> {
    let all = std::cell::RefCell::new(Vec::new());
    Type::Struct(fields.into()).contains(&|part| {
        if let Type::Struct(members) = part {
            all.borrow_mut().extend(members.iter().cloned());
        }
        false
    });
    all.into_inner()
}

fn merged(old: &[Field], new: &[Field]) -> Result<Vec<Field>> {
    let mut fields = old.to_vec();
    for field in new {
        match fields.iter_mut().find(|known| is_same_name(&known.name, &field.name)) {
            Some(known) => known.data_type = merged_type(&known.data_type, &field.data_type, &field.name)?,
            None => fields.push(field.as_nullable()),
        }
    }
    Ok(fields)
}

/// A value of another type is converted when it is stored, so only structs change.
fn merged_type(old: &Type, new: &Type, name: &str) -> Result<Type> {
    let part = |old: &Arc<Type>, new: &Arc<Type>| merged_type(old, new, name);
    Ok(match (old, new) {
        (Type::Struct(old), Type::Struct(new)) => Type::structure(merged(old, new)?),
        (Type::Array { element, contains_null }, Type::Array { element: new, .. }) => {
            Type::array(part(element, new)?, *contains_null)
        }
        (Type::Map { key, value, value_contains_null }, Type::Map { key: new_key, value: new_value, .. }) => {
            Type::map(part(key, new_key)?, part(value, new_value)?, *value_contains_null)
        }
        _ if (old.is_nested() || new.is_nested()) && *new != Type::Null => {
            return refuse(
                DELTA_FAILED_TO_MERGE_FIELDS,
                format!("`{name}` is {old} in the table, and {new} in the rows"),
            );
        }
        _ => old.clone(),
    })
}
