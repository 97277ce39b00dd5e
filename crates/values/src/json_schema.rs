//! Spark's types in JSON, as PySpark sends them and as a Parquet footer holds them.

use std::sync::Arc;

use serde_json::{Value, json};
use unskew_plan::{Decimal, Field, Result, Type, UNSUPPORTED_FEATURE, Unit, Units, fail};

use crate::spelling::unit_named;

/// Spark stores `char(3)` as `string`, and the type as it was declared under this key of the field's metadata.
const DECLARED_TYPE: &str = "__CHAR_VARCHAR_TYPE_STRING";
const COLLATIONS: &str = "__COLLATIONS";

/// How closely our type must match Spark's.
#[derive(Clone, Copy, PartialEq)]
pub enum Fidelity {
    Exact,
    /// A user-defined type may be the type that stores it.
    SameValues,
}

pub struct Declared {
    pub name: String,
    /// An error names what we have no type for.
    pub field: Result<Field>,
}

/// Each column of a schema, or `None` if the text is not one.
pub fn columns(text: &str, fidelity: Fidelity) -> Option<Vec<Declared>> {
    let schema: Value = serde_json::from_str(text).ok()?;
    let column =
        |json: &Value| Some(Declared { name: json["name"].as_str()?.to_owned(), field: field(json, fidelity) });
    schema["fields"].as_array()?.iter().map(column).collect()
}

pub fn data_type(json: &Value, fidelity: Fidelity) -> Result<Type> {
    let part = |name: &str| data_type(&json[name], fidelity);
    let allows_null = |name: &str| json[name].as_bool().unwrap_or(true);
    match (json.as_str(), json["type"].as_str()) {
        (Some(name), _) => simple(name).map_or_else(|| unsupported("the type", name), Ok),
        (_, Some("array")) => Ok(Type::array(part("elementType")?, allows_null("containsNull"))),
        (_, Some("map")) => Ok(Type::map(part("keyType")?, part("valueType")?, allows_null("valueContainsNull"))),
        (_, Some("struct")) => {
            let members = json["fields"].as_array().into_iter().flatten();
            Ok(Type::Struct(members.map(|member| field(member, fidelity)).collect::<Result<_>>()?))
        }
        (_, Some("udt")) if fidelity == Fidelity::SameValues => part("sqlType"),
        (_, Some("udt")) => unsupported("the user-defined type", json["pyClass"].as_str().unwrap_or("of a JVM")),
        (_, kind) => unsupported("the type", kind.unwrap_or("without a name")),
    }
}

fn unsupported<T>(kind: &str, name: &str) -> Result<T> {
    fail!(UNSUPPORTED_FEATURE, "{kind} {name} is not supported")
}

pub fn field(json: &Value, fidelity: Fidelity) -> Result<Field> {
    let mut metadata = json["metadata"].as_object().cloned().unwrap_or_default();
    // A string with a collation is called `string`, and compares differently.
    if let Some(Value::Object(collations)) = metadata.shift_remove(COLLATIONS) {
        let mut names = collations.values().filter_map(|collation| collation.as_str()?.rsplit('.').next());
        if let Some(name) = names.find(|name| *name != "UTF8_BINARY") {
            return unsupported("the collation", name);
        }
    }
    let mut data_type = data_type(&json["type"], fidelity)?;
    if let Some(Value::String(declared)) = metadata.shift_remove(DECLARED_TYPE) {
        data_type = with_lengths(&data_type, &mut declared.as_str()).unwrap_or(data_type);
    }
    Ok(Field {
        name: json["name"].as_str().unwrap_or_default().to_owned(),
        data_type,
        nullable: json["nullable"].as_bool().unwrap_or(true),
        metadata: (!metadata.is_empty()).then(|| Value::Object(metadata).to_string().into()),
    })
}

/// Walks a type and its declaration together: `array<string>` and `array<char(3)>` give the latter.
fn with_lengths(stored: &Type, declared: &mut &str) -> Option<Type> {
    let inner = |opening: &str, part: &Type, declared: &mut &str| {
        *declared = declared.trim_start_matches(['>', ',']).strip_prefix(opening)?;
        with_lengths(part, declared)
    };
    Some(match stored {
        Type::Array { element, contains_null } => Type::array(inner("array<", element, declared)?, *contains_null),
        Type::Map { key, value, value_contains_null } => {
            Type::map(inner("map<", key, declared)?, inner("", value, declared)?, *value_contains_null)
        }
        Type::Struct(fields) => {
            *declared = declared.strip_prefix("struct<")?;
            let member = |field: &Field| {
                Some(Field {
                    data_type: inner(&format!("{}:", field.name), &field.data_type, declared)?,
                    ..field.clone()
                })
            };
            Type::Struct(fields.iter().map(member).collect::<Option<_>>()?)
        }
        Type::String => {
            let (name, rest) = declared.split_at(declared.find([',', '>']).unwrap_or(declared.len()));
            *declared = rest;
            simple(name).filter(Type::is_string)?
        }
        leaf => {
            *declared = declared.strip_prefix(&leaf.to_string())?;
            leaf.clone()
        }
    })
}

fn simple(name: &str) -> Option<Type> {
    if let Some(fields) = name.strip_prefix("interval ") {
        return interval(fields);
    }
    let Some((kind, arguments)) = name.strip_suffix(')').and_then(|name| name.split_once('(')) else {
        return named(name);
    };
    match kind {
        "char" => arguments.trim().parse().ok().map(Type::Char),
        "varchar" => arguments.trim().parse().ok().map(Type::Varchar),
        "time" if arguments.trim() == "6" => Some(Type::Time),
        "decimal" => {
            let (precision, scale) = arguments.split_once(',')?;
            let precision =
                precision.trim().parse().ok().filter(|digits| (1..=Decimal::MAX_PRECISION).contains(digits))?;
            let scale = scale.trim().parse().ok().filter(|scale| *scale <= precision)?;
            Some(Type::decimal(precision, scale))
        }
        _ => None,
    }
}

fn interval(fields: &str) -> Option<Type> {
    let (first, last) = fields.split_once(" to ").unwrap_or((fields, fields));
    let units = Units { first: unit_named(first)?, last: unit_named(last)? };
    match units {
        Units { first, last } if first > last => None,
        Units { last: Unit::Year | Unit::Month, .. } => Some(Type::YearMonth(units)),
        Units { first, .. } => (first >= Unit::Day).then_some(Type::DayTime(units)),
    }
}

/// A type without parameters, under any of its names in JSON, DDL and protobuf.
pub fn named(name: &str) -> Option<Type> {
    Some(match name.to_lowercase().replace('_', "").as_str() {
        "void" | "null" => Type::Null,
        "boolean" => Type::Boolean,
        "tinyint" | "byte" => Type::TinyInt,
        "smallint" | "short" => Type::SmallInt,
        "int" | "integer" => Type::Int,
        "bigint" | "long" => Type::BigInt,
        "float" | "real" => Type::Float,
        "double" => Type::Double,
        "decimal" | "dec" | "numeric" => Type::decimal(10, 0),
        "string" => Type::String,
        "binary" => Type::Binary,
        "date" => Type::Date,
        "variant" => Type::Variant,
        "timestamp" | "timestampltz" => Type::Timestamp,
        "timestampntz" => Type::TimestampNtz,
        "interval" | "calendarinterval" => Type::CalendarInterval,
        _ => return None,
    })
}

/// A schema as Spark stores it with a table or in a file.
pub fn text(columns: &[Field]) -> String {
    let stored = |column: &Field| {
        let data_type = column.data_type.without_lengths();
        if data_type == column.data_type {
            return column.clone();
        }
        let mut metadata = metadata_of(column);
        metadata[DECLARED_TYPE] = column.data_type.to_string().into();
        Field { data_type, metadata: Some(Arc::from(metadata.to_string())), ..column.clone() }
    };
    to_json(&Type::structure(columns.iter().map(stored))).to_string()
}

pub fn to_json(data_type: &Type) -> Value {
    match data_type {
        Type::TinyInt => "byte".into(),
        Type::SmallInt => "short".into(),
        Type::Int => "integer".into(),
        Type::BigInt => "long".into(),
        Type::Array { element, contains_null } => {
            json!({"type": "array", "elementType": to_json(element), "containsNull": contains_null})
        }
        Type::Map { key, value, value_contains_null } => json!({
            "type": "map", "keyType": to_json(key), "valueType": to_json(value), "valueContainsNull": value_contains_null
        }),
        Type::Struct(fields) => {
            json!({"type": "struct", "fields": fields.iter().map(field_to_json).collect::<Value>()})
        }
        leaf => leaf.to_string().into(),
    }
}

pub fn field_to_json(field: &Field) -> Value {
    let data_type = to_json(&field.data_type);
    json!({"name": field.name, "type": data_type, "nullable": field.nullable, "metadata": metadata_of(field)})
}

fn metadata_of(field: &Field) -> Value {
    Value::Object(field.metadata.as_deref().and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stored_schema_keeps_lengths_intervals_and_comments() {
        let member = Field::new("a,b", Type::array(Type::Char(3), false), false);
        let nested = Type::structure([member, Field::new("d", Type::decimal(5, 2), true)]);
        let hours = Field::new("h", Type::DayTime(Units::only(Unit::Hour)), true);
        let fields = [
            Field::new("m", Type::map(nested, Type::Varchar(7), true), true),
            Field { metadata: Some(r#"{"comment":"x"}"#.into()), ..hours },
        ];
        let read = columns(&text(&fields), Fidelity::Exact).unwrap();
        assert_eq!(read.into_iter().map(|column| column.field.unwrap()).collect::<Vec<_>>(), fields);
        assert_eq!(crate::fields_of(&crate::arrow_schema(&fields)).unwrap(), fields);
    }
}
