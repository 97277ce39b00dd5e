//! The Arrow layout that PySpark reads, in a client or a worker: no views, and no name twice within a struct.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{self, DataType, Schema, SchemaRef};
use itertools::Itertools;
use unskew_plan::{Field, Type};

/// Nullability is told by the schema's own message.
pub fn client_schema(fields: &[Field]) -> SchemaRef {
    Arc::new(Schema::new(fields.iter().map(|field| nullable(&field.name, &field.data_type)).collect_vec()))
}

fn nullable(name: &str, data_type: &Type) -> datatypes::Field {
    datatypes::Field::new(name, layout(data_type), true)
}

fn layout(data_type: &Type) -> DataType {
    match data_type {
        Type::String | Type::Char(_) | Type::Varchar(_) => DataType::Utf8,
        Type::Binary => DataType::Binary,
        Type::Variant => {
            let member = |name| datatypes::Field::new(name, DataType::Binary, false);
            let mark = HashMap::from([("variant".to_owned(), "true".to_owned())]);
            DataType::Struct(vec![member("value"), member("metadata").with_metadata(mark)].into())
        }
        Type::Array { element, .. } => DataType::List(Arc::new(nullable("element", element))),
        Type::Map { key, value, .. } => {
            let pair = vec![nullable("key", key).with_nullable(false), nullable("value", value)];
            DataType::Map(Arc::new(datatypes::Field::new_struct("entries", pair, false)), false)
        }
        Type::Struct(fields) => {
            let members = distinct_names(fields).into_iter().zip(fields.iter());
            DataType::Struct(members.map(|(name, field)| nullable(&name, &field.data_type)).collect())
        }
        other => crate::to_arrow(other),
    }
}

/// PySpark looks for the members `a, b, a` under `a_0, b, a_1`.
fn distinct_names(fields: &[Field]) -> Vec<String> {
    let totals = fields.iter().counts_by(|field| &field.name);
    let mut seen = HashMap::new();
    let mut names = Vec::new();
    for Field { name, .. } in fields {
        let earlier = seen.entry(name).or_insert(0);
        names.push(if totals.get(name) == Some(&1) { name.clone() } else { format!("{name}_{earlier}") });
        *earlier += 1;
    }
    names
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_repeated_members_are_numbered() {
        let fields = ["a", "b", "a"].map(|name| Field::new(name, Type::Int, true));
        assert_eq!(distinct_names(&fields), ["a_0", "b", "a_1"]);
    }
}
