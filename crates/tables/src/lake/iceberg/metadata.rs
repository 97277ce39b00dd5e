//! A table's metadata from its JSON, also in the older forms that the library does not take.

use iceberg::spec::{Snapshot, TableMetadata};
use serde_json::Value;

pub fn parse(mut json: Value) -> Result<TableMetadata, String> {
    check_known(&json)?;
    // Early snapshots name their manifests themselves. Such an array is kept where the path of a list would be.
    for snapshot in json.get_mut("snapshots").and_then(Value::as_array_mut).into_iter().flatten() {
        if let Some(snapshot) = snapshot.as_object_mut()
            && let Some(manifests) = snapshot.remove("manifests")
        {
            snapshot.entry("manifest-list").or_insert(manifests.to_string().into());
        }
    }
    // Java wrote defaults before version 3 had them. Such a table is never written here.
    if json["format-version"] == 2 && columns(&json).any(|column| !column["initial-default"].is_null()) {
        json["format-version"] = 3.into();
        json["next-row-id"] = 0.into();
    }
    serde_json::from_value(json).map_err(|error| format!("the table's metadata cannot be read: {error}"))
}

/// The paths of a snapshot's manifests, if it has no list of them.
pub fn unlisted_manifests(snapshot: &Snapshot) -> Option<Vec<String>> {
    serde_json::from_str(snapshot.manifest_list()).ok()
}

/// The library's own message would not say what it cannot read.
fn check_known(json: &Value) -> Result<(), String> {
    if json["format-version"].as_u64().is_some_and(|version| version > 3) {
        return Err(format!("Iceberg's format version {} is not supported", json["format-version"]));
    }
    match columns(json).find(|column| serde_json::from_value::<iceberg::spec::Type>(column["type"].clone()).is_err()) {
        Some(column) => Err(format!("the type {} of the column {} is not supported", column["type"], column["name"])),
        None => Ok(()),
    }
}

fn columns(json: &Value) -> impl Iterator<Item = &Value> {
    json["schemas"].as_array().into_iter().flatten().filter_map(|schema| schema["fields"].as_array()).flatten()
}
