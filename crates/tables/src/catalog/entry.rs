//! What the catalog's files hold. These types are its format: what an older release would misread needs a new version.

use std::collections::BTreeMap;
use std::fmt;

use arrow::datatypes::DataType;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use unskew_plan::{Field, Result, UNSUPPORTED_FEATURE, fail};
use unskew_stores::Location;
use unskew_values::to_arrow;

use super::conditions::{DATA_SOURCE_NOT_FOUND, FAILED};
use crate::format::Format;
use crate::partitions::Selector;

const FORMAT_VERSION: u64 = 1;
const OTHER_FORMATS: [&str; 9] =
    ["binaryfile", "hive", "hudi", "image", "jdbc", "rcfile", "sequencefile", "textfile", "xml"];

pub type Properties = BTreeMap<String, String>;

/// In lower case, as in Hive's metastore.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TableName {
    pub database: String,
    pub table: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Database {
    /// Where its managed tables go, if not to the usual folder.
    pub location: Option<String>,
    pub comment: Option<String>,
    pub properties: Properties,
}

/// A table or a view.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    /// Tells it from an earlier one of the same name.
    id: String,
    /// In seconds since 1970.
    pub created: i64,
    /// Partition columns come last. Comments and defaults are in their metadata.
    #[serde(with = "spark_schema")]
    pub columns: Vec<Field>,
    pub comment: Option<String>,
    pub properties: Properties,
    #[serde(flatten)]
    pub body: Body,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Body {
    Table(Table),
    View(View),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Table {
    pub format: String,
    pub options: Properties,
    /// Relative to the warehouse if it lies within, so that the warehouse can be moved.
    pub location: String,
    /// Whether its folder goes with it.
    pub is_managed: bool,
    pub partition_by: Vec<String>,
    /// The partitions that count, by their folders, such as `year=2024/month=1`. One that lies elsewhere has a location.
    pub partitions: BTreeMap<String, Option<String>>,
    /// While this is set, the files may already be those of the table that takes this one's place.
    pub is_being_replaced: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct View {
    pub text: String,
    /// The current database, the time zone and the settings that the text was written under.
    pub database: String,
    pub zone: String,
    pub settings: Properties,
    /// What the query called each of the view's columns.
    pub query_columns: Vec<String>,
}

impl Table {
    /// The format of a Delta or Iceberg table. Its log has the columns, and the entry only those that it began with.
    pub fn logged_format(&self) -> Option<Format> {
        Format::of_provider(&self.format).ok().filter(|format| format.has_log())
    }
}

impl TableName {
    pub fn new(database: &str, table: &str) -> Self {
        Self { database: database.to_lowercase(), table: table.to_lowercase() }
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}.{}", self.database, self.table)
    }
}

impl Entry {
    pub fn new(columns: Vec<Field>, comment: Option<String>, properties: Properties, body: Body) -> Self {
        let id = uuid::Uuid::new_v4().simple().to_string();
        Self { id, created: chrono::Utc::now().timestamp(), columns, comment, properties, body }
    }

    pub(super) fn id(&self) -> &str {
        &self.id
    }

    pub fn table(&self) -> Option<&Table> {
        match &self.body {
            Body::Table(table) => Some(table),
            Body::View(_) => None,
        }
    }

    /// The columns that the files hold, and the partition columns.
    pub fn split_columns(&self) -> (&[Field], &[Field]) {
        let partition_columns = self.table().map_or(0, |table| table.partition_by.len());
        self.columns.split_at(self.columns.len().saturating_sub(partition_columns))
    }

    /// Selects every partition, until it is given values.
    pub fn selector(&self) -> Selector {
        let column = |field: &Field| -> (String, DataType) { (field.name.clone(), to_arrow(&field.data_type)) };
        Selector::new(self.split_columns().1.iter().map(column))
    }
}

impl Format {
    /// The format that `USING` names.
    pub fn of_provider(provider: &str) -> Result<Format> {
        let name = provider.to_lowercase();
        let name = ["org.apache.spark.sql.", "com.databricks.spark."]
            .iter()
            .find_map(|package| name.strip_prefix(package))
            .unwrap_or(&name);
        match name {
            "parquet" => Ok(Format::Parquet),
            "orc" => Ok(Format::Orc),
            "avro" => Ok(Format::Avro),
            "csv" => Ok(Format::Csv),
            "json" => Ok(Format::Json),
            "text" => Ok(Format::Text),
            "delta" => Ok(Format::Delta),
            "iceberg" => Ok(Format::Iceberg),
            _ if OTHER_FORMATS.contains(&name) => {
                fail!(
                    UNSUPPORTED_FEATURE,
                    "the format {provider} is not supported; there are parquet, orc, avro, csv, json, text, delta and iceberg"
                )
            }
            _ => fail!(
                DATA_SOURCE_NOT_FOUND,
                "there is no format {provider}; there are parquet, orc, avro, csv, json, text, delta and iceberg"
            ),
        }
    }
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    format_version: u64,
    #[serde(flatten)]
    contents: T,
}

pub(super) fn encode(contents: &impl Serialize) -> Result<Vec<u8>> {
    let text = serde_json::to_string_pretty(&Versioned { format_version: FORMAT_VERSION, contents })?;
    Ok((text + "\n").into_bytes())
}

pub(super) fn decode<T: DeserializeOwned>(file: &Location, bytes: &[u8]) -> Result<T> {
    let damaged = |cause: serde_json::Error| FAILED.error(format!("{file}: the catalog's file is damaged: {cause}"));
    let Versioned { format_version, contents } = serde_json::from_slice(bytes).map_err(damaged)?;
    if format_version > FORMAT_VERSION {
        let remedy = format!("this release reads up to version {FORMAT_VERSION}, so upgrade unskew");
        return fail!(FAILED, "{file} has the format version {format_version}; {remedy}");
    }
    serde_json::from_value(contents).map_err(damaged)
}

/// Columns in Spark's own JSON, which other programs know.
mod spark_schema {
    use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};
    use serde_json::Value;
    use unskew_plan::Field;
    use unskew_values::json_schema::{self, Fidelity};

    pub fn serialize<S: Serializer>(columns: &[Field], serializer: S) -> Result<S::Ok, S::Error> {
        let schema: Value = serde_json::from_str(&json_schema::text(columns)).map_err(ser::Error::custom)?;
        schema["fields"].serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Field>, D::Error> {
        let column = |json| json_schema::field(json, Fidelity::Exact).map_err(de::Error::custom);
        Vec::<Value>::deserialize(deserializer)?.iter().map(column).collect()
    }
}

#[cfg(test)]
mod tests {
    use unskew_plan::Type;

    use super::*;

    #[test]
    fn an_entry_survives_and_a_newer_one_is_refused() {
        let file = Location::parse("s3://lake/t.json").unwrap();
        let columns = vec![Field::new("code", Type::array(Type::Char(2), true), true)];
        let entry = Entry::new(columns, None, Properties::new(), Body::Table(Table::default()));
        assert_eq!(decode::<Entry>(&file, &encode(&entry).unwrap()).unwrap(), entry);
        let newer = decode::<Entry>(&file, br#"{"format_version": 2, "anything": []}"#).unwrap_err();
        assert!(newer.message().contains("format version 2"));
    }
}
