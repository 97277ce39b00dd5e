//! The rows of `DESCRIBE HISTORY`, in Delta's columns for both formats.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::json::ReaderBuilder;
use datafusion::common::Result;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use unskew_plan::{Field, Type};
use unskew_values::arrow_schema;

/// Delta's `commitInfo` has the same names.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Commit {
    #[serde(skip_deserializing)]
    pub version: i64,
    /// In microseconds since 1970.
    #[serde(skip_deserializing)]
    pub timestamp: i64,
    #[serde(skip_serializing)]
    pub in_commit_timestamp: Option<i64>,
    pub user_id: Option<String>,
    pub user_name: Option<String>,
    pub operation: Option<String>,
    #[serde(deserialize_with = "as_texts")]
    pub operation_parameters: Option<BTreeMap<String, String>>,
    pub read_version: Option<i64>,
    pub isolation_level: Option<String>,
    pub is_blind_append: Option<bool>,
    #[serde(deserialize_with = "as_texts")]
    pub operation_metrics: Option<BTreeMap<String, String>>,
    pub user_metadata: Option<String>,
    pub engine_info: Option<String>,
}

fn as_texts<'de, D: Deserializer<'de>>(json: D) -> Result<Option<BTreeMap<String, String>>, D::Error> {
    let text = |(key, value): (String, Value)| (key, value.as_str().map_or_else(|| value.to_string(), str::to_owned));
    Ok(Option::<BTreeMap<String, Value>>::deserialize(json)?.map(|values| values.into_iter().map(text).collect()))
}

pub fn rows(commits: &[Commit]) -> Result<(Vec<Field>, Vec<RecordBatch>)> {
    let texts = Type::map(Type::String, Type::String, true);
    let columns = [
        ("version", Type::BigInt),
        ("timestamp", Type::Timestamp),
        ("userId", Type::String),
        ("userName", Type::String),
        ("operation", Type::String),
        ("operationParameters", texts.clone()),
        ("readVersion", Type::BigInt),
        ("isolationLevel", Type::String),
        ("isBlindAppend", Type::Boolean),
        ("operationMetrics", texts),
        ("userMetadata", Type::String),
        ("engineInfo", Type::String),
    ];
    let fields = Vec::from(columns.map(|(name, data_type)| Field::new(name, data_type, true)));
    let mut decoder = ReaderBuilder::new(Arc::new(arrow_schema(&fields))).build_decoder()?;
    decoder.serialize(commits)?;
    Ok((fields, decoder.flush()?.into_iter().collect()))
}
