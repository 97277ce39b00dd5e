//! One version of a Delta log.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use chrono::DateTime;
use datafusion::common::Result;
use delta_kernel::SnapshotRef;
use delta_kernel::table_features::ColumnMappingMode;
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use percent_encoding::percent_decode_str;
use roaring::RoaringTreemap;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use unskew_plan::{CastMode, Field};
use unskew_stores::{Location, REQUESTS_AT_ONCE, about};

use super::actions::{LiveFile, Metadata, Protocol};
use super::features;
use super::kernel::Kernel;
use super::schema::TYPE_CHANGES;
use super::statistics::{self, Statistics};
use crate::conditions::within;
use crate::context::Context;
use crate::data_file::DataFile;
use crate::lake::definition::note;
use crate::lake::history::Commit;
use crate::lake::outcome::Outcome;
use crate::lake::travel::Travel;
use crate::lake::version::{Bounds, Change, LakeFile, Log, Partition, Version, by_partition};
use crate::lake::{Address, Definition, objects};
use crate::listing::LoggedTable;
use crate::parquet::Mapping;

#[derive(Clone)]
pub struct DeltaLog {
    pub root: Location,
    pub kernel: Kernel,
    /// `None` before the first commit.
    pub snapshot: Option<SnapshotRef>,
    pub metadata: Metadata,
    pub protocol: Protocol,
    /// Whether the next commit must store these two.
    pub is_redefined: bool,
    pub mapping: Mapping,
    pub files: Arc<[LiveFile]>,
}

pub async fn load(context: &Context, root: &Location, travel: &Travel) -> Result<Option<Version>> {
    if !LoggedTable::Delta.has_log_in(&context.stores, root).await? {
        return Ok(None);
    }
    let kernel = Kernel::new(&context.stores, root)?;
    let snapshot = kernel.snapshot(travel).await?;
    let configuration = snapshot.table_configuration();
    let metadata: Metadata = converted(root, configuration.metadata())?;
    let log = DeltaLog {
        root: root.clone(),
        protocol: converted(root, configuration.protocol())?,
        mapping: metadata
            .mapping(configuration.column_mapping_mode() != ColumnMappingMode::None)
            .map_err(|error| within(root, error))?,
        metadata,
        is_redefined: false,
        files: kernel.files(Arc::clone(&snapshot)).await?.into(),
        snapshot: Some(snapshot),
        kernel,
    };
    let files = log.lake_files(&context.zone).map_err(|error| within(root, error))?;
    log.into_version(files).map(Some)
}

pub fn draft(context: &Context, root: &Location, definition: &Definition) -> Result<Version> {
    features::check_properties(None, definition)?;
    let blank = Metadata {
        id: uuid::Uuid::new_v4().to_string(),
        format: json!({"provider": "parquet", "options": {}}),
        created_time: Some(chrono::Utc::now().timestamp_millis()),
        ..Metadata::default()
    };
    let metadata = blank.redefined(definition)?;
    let log = DeltaLog {
        root: root.clone(),
        kernel: Kernel::new(&context.stores, root)?,
        snapshot: None,
        protocol: Protocol::basic().allowing(definition),
        is_redefined: true,
        mapping: metadata.mapping(true)?,
        metadata,
        files: Arc::default(),
    };
    log.into_version(Arc::default())
}

fn converted<T: DeserializeOwned>(root: &Location, action: &impl Serialize) -> Result<T> {
    serde_json::to_value(action).and_then(serde_json::from_value).map_err(|error| about(root, error))
}

impl DeltaLog {
    fn into_version(self, files: Arc<[LakeFile]>) -> Result<Version> {
        let definition = self.metadata.definition()?;
        Ok(Version {
            address: Address::Delta(self.root.clone()),
            root: self.root.clone(),
            specs: HashMap::from([(
                0,
                definition.partition_by.iter().map(|field| Some(field.column.clone())).collect(),
            )]),
            spec: 0,
            definition,
            mapping: self.mapping.clone(),
            files,
            defaults: HashMap::new(),
            equality_deletes: Arc::default(),
            log: Arc::new(self),
        })
    }

    pub fn stored_name<'a>(&'a self, column: &'a str) -> &'a str {
        self.mapping.columns.iter().find(|mapped| mapped.name == column).map_or(column, |mapped| &mapped.stored_name)
    }

    fn lake_files(&self, zone: &str) -> Result<Arc<[LakeFile]>> {
        let definition = self.metadata.definition()?;
        let mut columns = Vec::new();
        for column in definition
            .partition_by
            .iter()
            .filter_map(|field| definition.columns.iter().find(|column| column.name == field.column))
        {
            let name = self.stored_name(&column.name).to_lowercase();
            let texts = self.files.iter().map(|file| {
                let (_, value) =
                    file.file_constant_values.partition_values.iter().find(|(key, _)| key.to_lowercase() == name)?;
                value.as_deref().filter(|value| !value.is_empty())
            });
            columns.push(statistics::values_of(texts.collect(), &column.data_type, zone, CastMode::Ansi)?);
        }
        let file = |(entry, file): (usize, &LiveFile)| {
            let location = self.root.resolve(&percent_decode_str(&file.path).decode_utf8_lossy())?;
            let modified = DateTime::from_timestamp_millis(file.modification_time).unwrap_or_default();
            Ok(LakeFile {
                identity: format!("{location} {}", file.deletion_vector.as_ref().unwrap_or(&Value::Null)),
                file: DataFile { location, size: file.size, version: None, modified },
                rows: Statistics::parse(file.stats.as_deref()).num_records,
                partition: Arc::new(Partition {
                    spec: 0,
                    values: columns.iter().map(|values| values[entry].clone()).collect(),
                }),
                sequence: 0,
                entry,
            })
        };
        self.files.iter().enumerate().map(file).collect::<Result<_>>().map(by_partition)
    }

    pub fn next_version(&self) -> u64 {
        self.snapshot.as_ref().map_or(0, |snapshot| snapshot.version() + 1)
    }

    pub fn commit_file(&self, version: u64) -> Location {
        self.root.join(&format!("_delta_log/{version:020}.json"))
    }

    /// With their versions, the newest first.
    async fn commits(&self, context: &Context) -> Result<Vec<(u64, DataFile)>> {
        let numbered = |file: DataFile| Some((file.location.name().strip_suffix(".json")?.parse().ok()?, file));
        let files = objects::list(&context.stores, &self.root.join("_delta_log")).await?;
        Ok(files.into_iter().filter_map(numbered).sorted_by_key(|(version, _)| std::cmp::Reverse(*version)).collect())
    }
}

#[async_trait]
impl Log for DeltaLog {
    fn exists(&self) -> bool {
        self.snapshot.is_some()
    }

    fn fingerprint(&self) -> String {
        json!([self.metadata, self.protocol]).to_string()
    }

    async fn is_latest(&self, context: &Context) -> Result<bool> {
        // A table that was deleted and made again may have the same number.
        let read =
            self.snapshot.as_ref().and_then(|snapshot| snapshot.log_segment().listed.latest_commit_file.as_ref());
        let read = read.map(|commit| (commit.version, commit.location.last_modified, commit.location.size));
        let newest = self.commits(context).await?.into_iter().next();
        Ok(read.is_some()
            && read == newest.map(|(version, file)| (version, file.modified.timestamp_millis(), file.size)))
    }

    fn bounds(&self, files: &[&LakeFile], columns: &[&Field]) -> Vec<Vec<Bounds>> {
        let parsed = files.iter().map(|file| Statistics::parse(self.files[file.entry].stats.as_deref())).collect_vec();
        let noted = self.metadata.fields().unwrap_or_default();
        // The digits of a float are not those of the double that it has become.
        let was_float = |column: &Field| {
            column.data_type.is_floating()
                && noted.iter().any(|it| it.name == column.name && note(it, TYPE_CHANGES).is_some())
        };
        let bounds = |column: &&Field| match was_float(column) {
            true => vec![Bounds::default(); files.len()],
            false => statistics::bounds(&parsed, self.stored_name(&column.name), &column.data_type),
        };
        columns.iter().map(bounds).collect()
    }

    async fn deleted_rows(&self, _: &Context, files: &[&LakeFile]) -> Result<Vec<RoaringTreemap>> {
        let reads = files
            .iter()
            .map(|file| self.kernel.deleted_rows(self.files[file.entry].deletion_vector.clone()))
            .collect_vec();
        stream::iter(reads).buffered(REQUESTS_AT_ONCE).try_collect().await
    }

    async fn history(&self, context: &Context, limit: usize) -> Result<Vec<Commit>> {
        let read = async |(version, file): (u64, DataFile)| {
            let actions = objects::get(&context.stores, &file.location).await?;
            let mut actions = serde_json::Deserializer::from_slice(&actions).into_iter::<Value>().map_while(Result::ok);
            let commit: Commit = actions
                .find_map(|mut action| serde_json::from_value(action["commitInfo"].take()).ok())
                .unwrap_or_default();
            let timestamp = commit.in_commit_timestamp.unwrap_or(file.modified.timestamp_millis()) * 1000;
            Ok(Commit { version: version.cast_signed(), timestamp, ..commit })
        };
        let reads = self.commits(context).await?.into_iter().take(limit).map(read).collect_vec();
        stream::iter(reads).buffered(REQUESTS_AT_ONCE).try_collect().await
    }

    fn redefined(&self, version: &Version, definition: &Definition) -> Result<Version> {
        features::check_properties(Some(&version.definition), definition)?;
        let metadata = self.metadata.redefined(definition)?;
        let log = Self {
            protocol: self.protocol.allowing(definition),
            is_redefined: true,
            mapping: metadata.mapping(true)?,
            metadata,
            ..self.clone()
        };
        let mut redefined = log.into_version(Arc::clone(&version.files))?;
        // Files that are partitioned otherwise are about to be replaced.
        let partitioning = |definition: &Definition| {
            let columns = definition
                .partition_by
                .iter()
                .filter_map(|field| definition.columns.iter().find(|column| column.name == field.column));
            columns.map(|column| column.data_type.clone()).collect_vec()
        };
        if partitioning(definition) != partitioning(&version.definition) {
            redefined.specs.clear();
        }
        Ok(redefined)
    }

    fn check_writable(&self, version: &Version, removes_rows: bool) -> Result<()> {
        self.protocol.check_writable(&version.definition, removes_rows).map_err(|error| within(&self.root, error))
    }

    async fn commit(&self, context: &Context, version: &Version, change: &Change) -> Result<Outcome> {
        self.append(context, &version.definition, change).await
    }
}
