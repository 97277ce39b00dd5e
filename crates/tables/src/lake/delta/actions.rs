//! The parts of a Delta log that we look into, as its JSON has them.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::catalog::Properties;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Metadata {
    pub id: String,
    pub name: Option<String>,
    pub description: Option<String>,
    pub format: Value,
    pub schema_string: String,
    pub partition_columns: Vec<String>,
    pub created_time: Option<i64>,
    pub configuration: Properties,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Protocol {
    pub min_reader_version: i32,
    pub min_writer_version: i32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reader_features: Option<BTreeSet<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub writer_features: Option<BTreeSet<String>>,
}

/// A row of the kernel's list of files.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LiveFile {
    pub path: String,
    pub size: u64,
    pub modification_time: i64,
    pub stats: Option<String>,
    pub deletion_vector: Option<Value>,
    pub file_constant_values: Constants,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Constants {
    /// By stored name.
    pub partition_values: BTreeMap<String, Option<String>>,
}
