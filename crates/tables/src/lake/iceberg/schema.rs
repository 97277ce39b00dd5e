//! Schemas and partitioning, between Iceberg's terms and Spark's.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::{Result, ScalarValue, plan_datafusion_err};
use iceberg::spec::{
    self, ListType, MapType, MappedField, NameMapping, NestedField, NestedFieldRef, PrimitiveType, Schema, StructType,
    TableMetadata, UnboundPartitionSpec,
};
use serde_json::json;
use unskew_plan::{Field, PartitionField, Transform, Type};

use super::{failure, values};
use crate::conditions::{UNSUPPORTED_DATA_TYPE_FOR_DATASOURCE, refuse};
use crate::lake::Definition;
use crate::lake::conditions::UNSUPPORTED_FEATURE;
use crate::lake::definition::{is_same_name, note};
use crate::parquet::{Mapped, Mapping, Matching};

pub const FORMAT_VERSION: &str = "format-version";

pub const COMMENT: &str = "comment";
const NAME_MAPPING: &str = "schema.name-mapping.default";

pub fn definition(metadata: &TableMetadata, schema: &Schema) -> Result<Definition> {
    let mut properties: crate::catalog::Properties = metadata.properties().clone().into_iter().collect();
    let partition_field = |field: &spec::PartitionField| {
        let transform = match field.transform {
            spec::Transform::Identity => Transform::Identity,
            spec::Transform::Year => Transform::Year,
            spec::Transform::Month => Transform::Month,
            spec::Transform::Day => Transform::Day,
            spec::Transform::Hour => Transform::Hour,
            spec::Transform::Bucket(count) => Transform::Bucket(count),
            spec::Transform::Truncate(width) => Transform::Truncate(width),
            spec::Transform::Void | spec::Transform::Unknown => Transform::Void,
        };
        PartitionField { column: schema.name_by_field_id(field.source_id).unwrap_or(&field.name).to_owned(), transform }
    };
    Ok(Definition {
        columns: schema.as_struct().fields().iter().map(|column| field(column)).collect::<Result<_>>()?,
        partition_by: metadata.default_partition_spec().fields().iter().map(partition_field).collect(),
        comment: properties.remove(COMMENT),
        properties,
        renamed: None,
    })
}

fn field(field: &NestedField) -> Result<Field> {
    let metadata = field.doc.as_ref().map(|comment| json!({COMMENT: comment}).to_string().into());
    Ok(Field { metadata, ..Field::new(&field.name, spark_type(&field.field_type)?, !field.required) })
}

pub fn spark_type(data_type: &spec::Type) -> Result<Type> {
    let part = |part: &NestedFieldRef| spark_type(&part.field_type);
    Ok(match data_type {
        spec::Type::Struct(members) => {
            if let Some(member) = members.fields().iter().find(|member| member.initial_default.is_some()) {
                return refuse(
                    UNSUPPORTED_FEATURE,
                    format!("a default for a struct's member, as `{}` has, is not supported", member.name),
                );
            }
            Type::Struct(members.fields().iter().map(|member| field(member)).collect::<Result<_>>()?)
        }
        spec::Type::List(list) => Type::array(part(&list.element_field)?, !list.element_field.required),
        spec::Type::Map(map) => Type::map(part(&map.key_field)?, part(&map.value_field)?, !map.value_field.required),
        spec::Type::Variant(_) => Type::Variant,
        spec::Type::Primitive(leaf) => match leaf {
            PrimitiveType::Boolean => Type::Boolean,
            PrimitiveType::Int => Type::Int,
            PrimitiveType::Long => Type::BigInt,
            PrimitiveType::Float => Type::Float,
            PrimitiveType::Double => Type::Double,
            PrimitiveType::Decimal { precision, scale } => Type::decimal(*precision as u8, *scale as u8),
            PrimitiveType::Date => Type::Date,
            PrimitiveType::Time => Type::Time,
            PrimitiveType::Timestamp => Type::TimestampNtz,
            PrimitiveType::Timestamptz => Type::Timestamp,
            PrimitiveType::String | PrimitiveType::Uuid => Type::String,
            PrimitiveType::Binary | PrimitiveType::Fixed(_) => Type::Binary,
            PrimitiveType::TimestampNs | PrimitiveType::TimestamptzNs => {
                return refuse(UNSUPPORTED_FEATURE, format!("Iceberg's type {leaf} is not supported"));
            }
        },
    })
}

pub fn defaults(schema: &Schema) -> Result<HashMap<String, ScalarValue>> {
    let mut defaults = HashMap::new();
    for column in schema.as_struct().fields() {
        let Some(default) = &column.initial_default else { continue };
        let value = default.as_primitive_literal().zip(column.field_type.as_primitive_type());
        match value.and_then(|(value, data_type)| values::scalar(&value, data_type)) {
            Some(value) => defaults.insert(column.name.clone(), value),
            None => {
                return refuse(
                    UNSUPPORTED_FEATURE,
                    format!("a default of a nested type, as `{}` has, is not supported", column.name),
                );
            }
        };
    }
    Ok(defaults)
}

pub fn mapping(metadata: &TableMetadata, schema: &Schema) -> Result<Mapping> {
    let parse = |json: &String| {
        serde_json::from_str::<NameMapping>(json)
            .map_err(|error| plan_datafusion_err!("{NAME_MAPPING} is damaged: {error}"))
    };
    let names = metadata.properties().get(NAME_MAPPING).map(parse).transpose()?;
    let mut known_as = HashMap::new();
    let mut unseen: Vec<&MappedField> = names.iter().flat_map(NameMapping::fields).collect();
    while let Some(field) = unseen.pop() {
        known_as.extend(field.field_id().map(|id| (id, field.names())));
        unseen.extend(field.fields().iter().map(|member| &**member));
    }
    let columns = schema.as_struct().fields().iter().map(|column| mapped(column, &known_as)).collect();
    Ok(Mapping { columns, matching: if names.is_some() { Matching::IdsOrNames } else { Matching::Ids } })
}

fn mapped(field: &NestedField, known_as: &HashMap<i32, &[String]>) -> Mapped {
    Mapped {
        name: field.name.clone(),
        id: Some(field.id),
        stored_name: field.name.clone(),
        known_as: known_as.get(&field.id).map(|names| names.to_vec()).unwrap_or_default(),
        is_required: field.required,
        is_uuid: field.field_type.as_primitive_type() == Some(&PrimitiveType::Uuid),
        parts: parts(&field.field_type).iter().map(|part| mapped(part, known_as)).collect(),
    }
}

fn parts(data_type: &spec::Type) -> Vec<NestedFieldRef> {
    match data_type {
        spec::Type::Struct(members) => members.fields().to_vec(),
        spec::Type::List(list) => vec![Arc::clone(&list.element_field)],
        spec::Type::Map(map) => vec![Arc::clone(&map.key_field), Arc::clone(&map.value_field)],
        spec::Type::Primitive(_) | spec::Type::Variant(_) => Vec::new(),
    }
}

/// The fields that stay keep their ids, and new ones get those after `last_id`.
pub fn schema_for(definition: &Definition, old: Option<&Schema>, mut last_id: i32) -> Result<Schema> {
    let mut columns = old.map_or(Vec::new(), |old| old.as_struct().fields().to_vec());
    if let Some((from, to)) = &definition.renamed {
        columns
            .iter_mut()
            .filter(|column| column.name == *from)
            .for_each(|column| Arc::make_mut(column).name.clone_from(to));
    }
    let columns = nested_fields(&columns, &definition.columns, &mut last_id)?;
    let identifiers = old
        .into_iter()
        .flat_map(Schema::identifier_field_ids)
        .filter(|id| columns.iter().any(|column| column.id == *id && column.required));
    Schema::builder()
        .with_identifier_field_ids(identifiers.collect::<Vec<_>>())
        .with_fields(columns)
        .build()
        .map_err(failure)
}

fn nested_fields(old: &[NestedFieldRef], new: &[Field], last_id: &mut i32) -> Result<Vec<NestedFieldRef>> {
    new.iter()
        .map(|field| nested_field(old.iter().find(|old| is_same_name(&old.name, &field.name)), field, last_id))
        .collect()
}

fn nested_field(old: Option<&NestedFieldRef>, new: &Field, last_id: &mut i32) -> Result<NestedFieldRef> {
    if note(new, "CURRENT_DEFAULT").is_some() {
        return refuse(
            UNSUPPORTED_FEATURE,
            format!("a default, as `{}` has, is not supported in an Iceberg table", new.name),
        );
    }
    let old = old.filter(|old| spark_type(&old.field_type).is_ok_and(|old| is_promotable(&old, &new.data_type)));
    let id = old.map_or_else(
        || {
            *last_id += 1;
            *last_id
        },
        |old| old.id,
    );
    let old_parts = old.map_or(Vec::new(), |old| parts(&old.field_type));
    let mut part = |at: usize, name, data_type: &Arc<Type>, nullable| {
        nested_field(old_parts.get(at), &Field::new(name, Type::clone(data_type), nullable), last_id)
    };
    let data_type = match (&new.data_type, old) {
        (Type::Array { element, contains_null }, _) => {
            spec::Type::List(ListType::new(part(0, "element", element, *contains_null)?))
        }
        (Type::Map { key, value, value_contains_null }, _) => {
            spec::Type::Map(MapType::new(part(0, "key", key, false)?, part(1, "value", value, *value_contains_null)?))
        }
        (Type::Struct(members), _) => spec::Type::Struct(StructType::new(nested_fields(&old_parts, members, last_id)?)),
        (leaf, Some(old)) if spark_type(&old.field_type)? == *leaf => spec::Type::clone(&old.field_type),
        (leaf, _) => spec::Type::Primitive(primitive(leaf, &new.name)?),
    };
    Ok(Arc::new(NestedField {
        doc: note(new, COMMENT).and_then(|comment| comment.as_str().map(str::to_owned)),
        initial_default: old.and_then(|old| old.initial_default.clone()),
        write_default: old.and_then(|old| old.write_default.clone()),
        ..NestedField::new(id, &new.name, data_type, !new.nullable)
    }))
}

/// Whether a field of one type may go on as one of the other.
fn is_promotable(old: &Type, new: &Type) -> bool {
    let is_same_kind = std::mem::discriminant(old) == std::mem::discriminant(new) && !matches!(old, Type::Decimal(_));
    is_same_kind || Definition::is_widening(old, new)
}

fn primitive(leaf: &Type, name: &str) -> Result<PrimitiveType> {
    Ok(match leaf {
        Type::Boolean => PrimitiveType::Boolean,
        Type::TinyInt | Type::SmallInt | Type::Int => PrimitiveType::Int,
        Type::BigInt => PrimitiveType::Long,
        Type::Float => PrimitiveType::Float,
        Type::Double => PrimitiveType::Double,
        Type::Decimal(decimal) => {
            PrimitiveType::Decimal { precision: decimal.precision.into(), scale: decimal.scale.into() }
        }
        Type::String | Type::Char(_) | Type::Varchar(_) => PrimitiveType::String,
        Type::Binary => PrimitiveType::Binary,
        Type::Date => PrimitiveType::Date,
        Type::Time => PrimitiveType::Time,
        Type::Timestamp => PrimitiveType::Timestamptz,
        Type::TimestampNtz => PrimitiveType::Timestamp,
        _ => {
            return refuse(
                UNSUPPORTED_DATA_TYPE_FOR_DATASOURCE,
                format!("Iceberg cannot hold `{name}`, which is {leaf}"),
            );
        }
    })
}

pub fn spec_for(definition: &Definition, schema: &Schema) -> Result<UnboundPartitionSpec> {
    let mut spec = UnboundPartitionSpec::builder();
    for PartitionField { column, transform } in &definition.partition_by {
        let (transform, suffix) = match *transform {
            Transform::Identity => (spec::Transform::Identity, ""),
            Transform::Year => (spec::Transform::Year, "_year"),
            Transform::Month => (spec::Transform::Month, "_month"),
            Transform::Day => (spec::Transform::Day, "_day"),
            Transform::Hour => (spec::Transform::Hour, "_hour"),
            Transform::Bucket(count) => (spec::Transform::Bucket(count), "_bucket"),
            Transform::Truncate(width) => (spec::Transform::Truncate(width), "_trunc"),
            Transform::Void => (spec::Transform::Void, "_null"),
        };
        let source = schema
            .field_id_by_name(column)
            .ok_or_else(|| plan_datafusion_err!("there is no column `{column}` to partition by"))?;
        spec = spec.add_partition_field(source, format!("{column}{suffix}"), transform).map_err(failure)?;
    }
    Ok(spec.build())
}

pub fn properties_of(definition: &Definition) -> HashMap<String, String> {
    let comment = definition.comment.clone().map(|comment| (COMMENT.to_owned(), comment));
    definition.properties.clone().into_iter().chain(comment).collect()
}
