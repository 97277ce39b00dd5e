//! A commit is the next file of the log, made only if no other writer has made it.

use datafusion::common::Result;
use itertools::Itertools;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use unskew_stores::unescaped;

use super::log::DeltaLog;
use super::statistics::{Statistics, partition_values};
use crate::context::Context;
use crate::lake::outcome::Outcome;
use crate::lake::version::Change;
use crate::lake::{Definition, objects};
use crate::write::NewFile;

pub const CHANGE_FOLDER: &str = "_change_data";

const CHECKPOINT_INTERVAL: u64 = 10;

/// What the path of a URI must escape.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'_').remove(b'.').remove(b'=');

impl DeltaLog {
    pub(super) async fn append(
        &self,
        context: &Context,
        definition: &Definition,
        change: &Change<'_>,
    ) -> Result<Outcome> {
        let now = chrono::Utc::now().timestamp_millis();
        let mut actions = vec![json!({"commitInfo": self.commit_info(change, now).await?})];
        if self.is_redefined {
            actions.extend([json!({"protocol": self.protocol}), json!({"metaData": self.metadata})]);
        }
        actions.extend(change.removed.iter().map(|file| json!({"remove": self.removal(file.entry, now)})));
        let partition_by =
            definition.partition_by.iter().map(|field| self.stored_name(&field.column).to_owned()).collect_vec();
        for file in change.added {
            let mut add = self.file_action(file, &partition_by, true)?;
            add["modificationTime"] = now.into();
            add["stats"] = Statistics::of(file, &self.mapping)?.into();
            actions.push(json!({"add": add}));
        }
        for file in change.feed {
            actions.push(json!({"cdc": self.file_action(file, &partition_by, false)?}));
        }

        let version = self.next_version();
        let lines = actions.iter().map(|action| format!("{action}\n")).join("");
        let outcome = objects::put_first(&context.stores, &self.commit_file(version), lines.into()).await?;
        let interval = definition.property("delta.checkpointInterval").and_then(|interval| interval.parse().ok());
        if matches!(outcome, Outcome::Committed)
            && version > 0
            && version.is_multiple_of(interval.unwrap_or(CHECKPOINT_INTERVAL))
        {
            // The commit counts without it, and a later checkpoint serves as well.
            let _ = self.kernel.checkpoint(version).await;
        }
        Ok(outcome)
    }

    async fn commit_info(&self, change: &Change<'_>, now: i64) -> Result<Value> {
        let operation = change.operation;
        let totals = [
            ("numOutputRows", change.added.iter().map(|file| file.summary.rows).sum()),
            ("numOutputBytes", change.added.iter().map(|file| file.summary.bytes).sum()),
            ("numFiles", change.added.len() as u64),
            ("numRemovedFiles", change.removed.len() as u64),
        ];
        let metrics = operation
            .metrics
            .clone()
            .into_iter()
            .chain(totals)
            .map(|(name, count)| (name.to_owned(), count.to_string().into()));
        let mut info = json!({
            "timestamp": now,
            "operation": operation.name,
            "operationParameters": operation.parameters,
            "isolationLevel": "Serializable",
            "isBlindAppend": change.is_blind,
            "operationMetrics": Value::Object(metrics.collect()),
            "engineInfo": concat!("unskew/", env!("CARGO_PKG_VERSION")),
            "txnId": uuid::Uuid::new_v4().to_string(),
        });
        if let Some(note) = &operation.user_metadata {
            info["userMetadata"] = note.as_str().into();
        }
        if let Some(snapshot) = &self.snapshot {
            info["readVersion"] = snapshot.version().into();
            if let Some(previous) = self.kernel.commit_time(snapshot.clone()).await? {
                info["inCommitTimestamp"] = now.max(previous + 1).into();
            }
        }
        Ok(info)
    }

    fn file_action(&self, file: &NewFile, partition_by: &[String], changes_data: bool) -> Result<Value> {
        let path = unescaped(file.location.below(&self.root).unwrap_or_default());
        Ok(json!({
            "path": utf8_percent_encode(&path, ESCAPED).to_string(),
            "partitionValues": partition_values(partition_by, file)?,
            "size": file.summary.bytes,
            "dataChange": changes_data,
        }))
    }

    fn removal(&self, entry: usize, now: i64) -> Value {
        let file = &self.files[entry];
        let mut removal = json!({
            "path": file.path,
            "deletionTimestamp": now,
            "dataChange": true,
            "extendedFileMetadata": true,
            "partitionValues": file.file_constant_values.partition_values,
            "size": file.size,
        });
        if let Some(vector) = &file.deletion_vector {
            let given = vector.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
            removal["deletionVector"] = Value::Object(given.map(|(key, value)| (key.clone(), value.clone())).collect());
        }
        removal
    }
}
