//! A commit is a list of updates to the metadata, which a catalog makes, or else the table's next metadata file.

use std::collections::HashSet;

use datafusion::common::{Result, plan_err};
use iceberg::spec::{
    self, DataContentType, DataFile, DataFileBuilder, DataFileFormat, FormatVersion, MAIN_BRANCH, PrimitiveType,
    Snapshot, SnapshotReference, SnapshotRetention, Summary, TableMetadata,
};
use iceberg::{TableRequirement, TableUpdate};
use itertools::Itertools;
use unskew_stores::about;

use super::log::{IcebergLog, Stored};
use super::manifests::{Places, Writer};
use super::schema::{FORMAT_VERSION, properties_of};
use super::{failure, folder, schema, values};
use crate::conditions::refuse;
use crate::context::Context;
use crate::lake::conditions::UNSUPPORTED_FEATURE;
use crate::lake::outcome::Outcome;
use crate::lake::version::Change;
use crate::lake::{Address, Definition};
use crate::write::{NewFile, remove};

/// In updates, the schema or spec that the same commit has added.
const JUST_ADDED: i32 = -1;

impl IcebergLog {
    pub(super) fn updated(&self, old: &Definition, new: &Definition) -> Result<(TableMetadata, Vec<TableUpdate>)> {
        let schema = schema::schema_for(new, Some(self.metadata.current_schema()), self.metadata.last_column_id())?;
        let mut properties = properties_of(new);
        if properties
            .remove(FORMAT_VERSION)
            .is_some_and(|version| version != (self.metadata.format_version() as u8).to_string())
        {
            return refuse(UNSUPPORTED_FEATURE, format!("changing a table's {FORMAT_VERSION} is not supported"));
        }
        let removed =
            self.metadata.properties().keys().filter(|key| !properties.contains_key(*key)).cloned().collect_vec();
        properties.retain(|key, value| self.metadata.properties().get(key) != Some(value));
        let sources_stay = self
            .metadata
            .default_partition_spec()
            .fields()
            .iter()
            .all(|field| schema.field_by_id(field.source_id).is_some());
        let keeps_spec = sources_stay && (new.renamed.is_some() || new.partition_by == old.partition_by);
        let spec = (!keeps_spec).then(|| schema::spec_for(new, &schema)).transpose()?;
        let build = || {
            let mut builder = TableMetadata::clone(&self.metadata).into_builder(None).add_current_schema(schema)?;
            if let Some(spec) = spec {
                builder = builder.add_default_partition_spec(spec)?;
            }
            builder.set_properties(properties)?.remove_properties(&removed)?.build()
        };
        build().map(|built| (built.metadata, built.changes)).map_err(failure)
    }

    pub(super) fn check_known(&self, removes_rows: bool) -> Result<()> {
        if let Some(Stored { file: Some(folder::Latest { number: None, .. }), .. }) = &self.stored {
            return plan_err!(
                "a catalog or a single metadata file gives this table's state, and would miss the commit; write through its catalog"
            );
        }
        let schema = self.metadata.current_schema();
        let is_foreign = |field: &&spec::NestedFieldRef| {
            field.write_default.is_some()
                || field.initial_default.is_some()
                || matches!(
                    *field.field_type,
                    spec::Type::Primitive(PrimitiveType::Uuid | PrimitiveType::Fixed(_)) | spec::Type::Variant(_)
                )
        };
        let is_derivable = |field: &spec::PartitionField| {
            field.transform != spec::Transform::Unknown && schema.as_struct().field_by_id(field.source_id).is_some()
        };
        let unknown = if let Some(field) =
            self.metadata.schemas_iter().flat_map(|schema| schema.field_id_to_fields().values()).find(is_foreign)
        {
            format!("a column that has a default or is a uuid, fixed or variant, as `{}`,", field.name)
        } else if let Some(field) =
            self.metadata.default_partition_spec().fields().iter().find(|field| !is_derivable(field))
        {
            format!("the partition field {}, of an unknown transform or a struct's member,", field.name)
        } else if self.metadata.properties().contains_key("encryption.key-id") {
            "encryption".to_owned()
        } else if let Some((key, value)) =
            self.metadata.properties().iter().find(|(key, value)| !self.obeys(key, value))
        {
            format!("the property {key}={value}")
        } else if self.metadata.snapshots().any(|snapshot| super::metadata::unlisted_manifests(snapshot).is_some()) {
            "a snapshot that has no manifest list".to_owned()
        } else if removes_rows && self.metadata.format_version() == FormatVersion::V3 {
            "row lineage, which format version 3 has, other than by appending,".to_owned()
        } else {
            return Ok(());
        };
        refuse(UNSUPPORTED_FEATURE, format!("writing an Iceberg table with {unknown} is not supported"))
    }

    /// We write Parquet, beneath the table's folders `data` and `metadata`.
    fn obeys(&self, property: &str, value: &str) -> bool {
        let is_folder = |name| self.places.of(value).is_ok_and(|folder| folder == self.places.root.join(name));
        match property {
            "write.format.default" => value.trim().eq_ignore_ascii_case("parquet"),
            "write.data.path" | "write.folder-storage.path" | "write.object-storage.path" => is_folder("data"),
            "write.metadata.path" => is_folder("metadata"),
            "write.location-provider.impl" => false,
            _ => true,
        }
    }

    pub(super) async fn add_snapshot(&self, context: &Context, change: &Change<'_>) -> Result<Outcome> {
        if change.added.is_empty() && change.removed.is_empty() {
            return self.make_updates(context, Vec::new()).await;
        }
        let mut writer = Writer::new(&context.stores, &self.places.root, &self.metadata, fastrand::i64(1..));
        let outcome =
            async { self.make_updates(context, self.snapshot_updates(&mut writer, change).await?).await }.await;
        if matches!(outcome, Err(_) | Ok(Outcome::Overtaken)) {
            // Manifests that no snapshot names only take room.
            let _ = remove(&context.stores, &self.places.root, writer.written).await;
        }
        outcome
    }

    async fn snapshot_updates(&self, writer: &mut Writer<'_>, change: &Change<'_>) -> Result<Vec<TableUpdate>> {
        let mut removed: HashSet<usize> = change.removed.iter().map(|file| file.entry).collect();
        let entries = || self.manifests.entries.iter().enumerate();
        // Deletes only concern older rows, so they go with the last of those.
        let has_older_rows =
            entries().any(|(at, entry)| entry.file.content_type() == DataContentType::Data && !removed.contains(&at));
        if !has_older_rows && !removed.is_empty() {
            removed.extend(entries().map(|(at, _)| at));
        }
        let added: Vec<DataFile> = change.added.iter().map(|file| self.data_file(file)).try_collect()?;
        let summary = self.summary(&added, &removed);
        let (list, used_ids) = writer.write(&self.manifests, added, |entry| removed.contains(&entry)).await?;
        let snapshot = Snapshot::builder()
            .with_snapshot_id(writer.snapshot_id)
            .with_parent_snapshot_id(self.metadata.current_snapshot_id())
            .with_sequence_number(self.metadata.next_sequence_number())
            .with_timestamp_ms(chrono::Utc::now().timestamp_millis().max(self.metadata.last_updated_ms()))
            .with_manifest_list(Places::spelling(&list))
            .with_summary(summary)
            .with_schema_id(self.metadata.current_schema_id());
        let snapshot = match used_ids {
            Some(count) => snapshot.with_row_range(self.metadata.next_row_id(), count).build(),
            None => snapshot.build(),
        };
        // The library shows a branch's rules for keeping snapshots only in its JSON.
        let main = serde_json::to_value(&*self.metadata)
            .and_then(|mut json| serde_json::from_value::<SnapshotReference>(json["refs"][MAIN_BRANCH].take()));
        let retention = main.map_or(SnapshotRetention::branch(None, None, None), |main| main.retention);
        let reference = SnapshotReference::new(writer.snapshot_id, retention);
        Ok(vec![
            TableUpdate::AddSnapshot { snapshot },
            TableUpdate::SetSnapshotRef { ref_name: MAIN_BRANCH.to_owned(), reference },
        ])
    }

    fn data_file(&self, NewFile { location, summary }: &NewFile) -> Result<DataFile> {
        let schema = self.metadata.current_schema().as_struct();
        let columns =
            || summary.columns.iter().filter_map(|column| Some((schema.field_by_name(&column.name)?, column)));
        let bounds = |end: fn(&crate::write::ColumnSummary) -> &Option<crate::scalar::Scalar>| {
            columns()
                .filter_map(|(field, column)| {
                    Some((field.id, values::datum(&end(column).as_ref()?.0, field.field_type.as_primitive_type()?)?))
                })
                .collect()
        };
        DataFileBuilder::default()
            .content(DataContentType::Data)
            .file_path(Places::spelling(location))
            .file_format(DataFileFormat::Parquet)
            .partition(summary.partition.iter().map(|value| values::literal(&value.0)).collect())
            .partition_spec_id(self.metadata.default_partition_spec_id())
            .record_count(summary.rows)
            .file_size_in_bytes(summary.bytes)
            .value_counts(columns().map(|(field, _)| (field.id, summary.rows)).collect())
            .null_value_counts(columns().map(|(field, column)| (field.id, column.nulls)).collect())
            .nan_value_counts(
                columns()
                    .filter(|(field, _)| field.field_type.is_floating_type())
                    .map(|(field, column)| (field.id, column.nans))
                    .collect(),
            )
            .lower_bounds(bounds(|column| &column.least))
            .upper_bounds(bounds(|column| &column.greatest))
            .build()
            .map_err(|error| about(location, error))
    }

    fn summary(&self, added: &[DataFile], removed: &HashSet<usize>) -> Summary {
        let old = |is_removed: bool| {
            self.manifests
                .entries
                .iter()
                .enumerate()
                .filter(move |(at, _)| removed.contains(at) == is_removed)
                .map(|(_, entry)| &entry.file)
        };
        let gone = old(true).collect_vec();
        let all = old(false).chain(added).collect_vec();
        let added = added.iter().collect_vec();
        let count =
            |files: &[&DataFile], content| files.iter().filter(|file| file.content_type() == content).count() as u64;
        let rows = |files: &[&DataFile], content| {
            files.iter().filter(|file| file.content_type() == content).map(|file| file.record_count()).sum()
        };
        let bytes = |files: &[&DataFile]| files.iter().map(|file| file.file_size_in_bytes()).sum();
        let figures = [
            ("added-data-files", added.len() as u64),
            ("added-records", rows(&added, DataContentType::Data)),
            ("added-files-size", bytes(&added)),
            ("deleted-data-files", count(&gone, DataContentType::Data)),
            ("deleted-records", rows(&gone, DataContentType::Data)),
            ("removed-files-size", bytes(&gone)),
            ("total-data-files", count(&all, DataContentType::Data)),
            ("total-delete-files", all.len() as u64 - count(&all, DataContentType::Data)),
            ("total-records", rows(&all, DataContentType::Data)),
            ("total-files-size", bytes(&all)),
            ("total-position-deletes", rows(&all, DataContentType::PositionDeletes)),
            ("total-equality-deletes", rows(&all, DataContentType::EqualityDeletes)),
        ];
        let figures = figures.into_iter().map(|(name, figure)| (name.to_owned(), figure.to_string()));
        let operation = match (added.is_empty(), gone.is_empty()) {
            (_, true) => spec::Operation::Append,
            (true, false) => spec::Operation::Delete,
            (false, false) => spec::Operation::Overwrite,
        };
        Summary {
            operation,
            additional_properties: figures.chain([("engine-name".to_owned(), "unskew".to_owned())]).collect(),
        }
    }

    async fn make_updates(&self, context: &Context, for_rows: Vec<TableUpdate>) -> Result<Outcome> {
        let updates = self.updates.iter().cloned().chain(for_rows);
        match (&self.address, &self.stored) {
            (Address::Rest(catalog, name), None) => {
                catalog
                    .commit(name, vec![TableRequirement::NotExist], creation(&self.metadata).chain(updates).collect())
                    .await
            }
            (Address::Rest(catalog, name), Some(stored)) => {
                catalog.commit(name, requirements(&stored.metadata), updates.collect()).await
            }
            (_, stored) => {
                let file = stored.as_ref().and_then(|stored| stored.file.as_ref());
                let base = TableMetadata::clone(stored.as_ref().map_or(&self.metadata, |stored| &stored.metadata));
                let builder = base.into_builder(file.map(|latest| Places::spelling(&latest.file)));
                let built = updates
                    .into_iter()
                    .try_fold(builder, |builder, update| update.apply(builder))
                    .and_then(|builder| builder.build());
                let number = file.and_then(|latest| latest.number).unwrap_or(0) + 1;
                folder::commit(&context.stores, &self.places.root, number, &built.map_err(failure)?.metadata).await
            }
        }
    }
}

fn requirements(read: &TableMetadata) -> Vec<TableRequirement> {
    vec![
        TableRequirement::UuidMatch { uuid: read.uuid() },
        TableRequirement::RefSnapshotIdMatch { r#ref: MAIN_BRANCH.to_owned(), snapshot_id: read.current_snapshot_id() },
        TableRequirement::CurrentSchemaIdMatch { current_schema_id: read.current_schema_id() },
        TableRequirement::LastAssignedFieldIdMatch { last_assigned_field_id: read.last_column_id() },
        TableRequirement::DefaultSpecIdMatch { default_spec_id: read.default_partition_spec_id() },
    ]
}

/// The updates that make a staged table.
fn creation(staged: &TableMetadata) -> impl Iterator<Item = TableUpdate> + use<> {
    [
        TableUpdate::AssignUuid { uuid: staged.uuid() },
        TableUpdate::UpgradeFormatVersion { format_version: staged.format_version() },
        TableUpdate::AddSchema { schema: staged.current_schema().as_ref().clone() },
        TableUpdate::SetCurrentSchema { schema_id: JUST_ADDED },
        TableUpdate::AddSpec { spec: staged.default_partition_spec().as_ref().clone().into_unbound() },
        TableUpdate::SetDefaultSpec { spec_id: JUST_ADDED },
        TableUpdate::AddSortOrder { sort_order: staged.default_sort_order().as_ref().clone() },
        TableUpdate::SetDefaultSortOrder { sort_order_id: JUST_ADDED.into() },
        TableUpdate::SetLocation { location: staged.location().to_owned() },
        TableUpdate::SetProperties { updates: staged.properties().clone() },
    ]
    .into_iter()
}
