//! One snapshot of an Iceberg table.

use std::collections::{BTreeMap, HashMap};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::common::{Result, ScalarValue, plan_err};
use futures::{StreamExt, TryStreamExt, stream};
use iceberg::TableUpdate;
use iceberg::spec::{
    self, DataFileFormat, Datum, FormatVersion, Schema, SchemaRef, SnapshotRef, SortOrder, TableMetadata,
    TableMetadataBuilder,
};
use itertools::Itertools;
use roaring::RoaringTreemap;
use serde_json::json;
use unskew_plan::Field;
use unskew_stores::{Location, REQUESTS_AT_ONCE};
use unskew_values::to_arrow;

use super::manifests::{Entry, Manifests, Places};
use super::schema::FORMAT_VERSION;
use super::{deletes, failure, folder, schema, values};
use crate::conditions::{refuse, within};
use crate::context::Context;
use crate::data_file::DataFile;
use crate::lake::conditions::UNSUPPORTED_FEATURE;
use crate::lake::history::Commit;
use crate::lake::outcome::Outcome;
use crate::lake::travel::{Travel, spelt};
use crate::lake::version::{Bounds, Change, EqualityDeletes, LakeFile, Log, Partition, Version, by_partition};
use crate::lake::{Address, Definition};

#[derive(Clone)]
pub struct IcebergLog {
    pub address: Address,
    pub places: Places,
    /// As it was read. `None` before the first commit.
    pub stored: Option<Stored>,
    /// With the updates that the next commit must make.
    pub metadata: Arc<TableMetadata>,
    pub updates: Vec<TableUpdate>,
    pub manifests: Arc<Manifests>,
    schema: SchemaRef,
    /// For a data file's entry, the entries that delete some of its positions.
    position_deletes: Arc<HashMap<usize, Vec<usize>>>,
}

#[derive(Clone)]
pub struct Stored {
    pub metadata: Arc<TableMetadata>,
    /// `None` in a catalog.
    pub file: Option<folder::Latest>,
}

async fn stored(context: &Context, address: &Address) -> Result<Option<Stored>> {
    let (metadata, file) = match address {
        Address::Rest(catalog, name) => (catalog.load(name).await?, None),
        Address::Iceberg(place) | Address::Delta(place) => match folder::latest(&context.stores, place).await? {
            Some(latest) => (folder::read(&context.stores, &latest.file).await?, Some(latest)),
            None => (None, None),
        },
    };
    Ok(metadata.map(|metadata| Stored { metadata: Arc::new(metadata), file }))
}

pub async fn load(context: &Context, address: &Address, travel: &Travel) -> Result<Option<Version>> {
    let Some(stored) = stored(context, address).await? else { return Ok(None) };
    let metadata = Arc::clone(&stored.metadata);
    let folder =
        stored.file.as_ref().and_then(|latest| latest.file.parent()).filter(|folder| folder.name() == "metadata");
    let root = folder.and_then(|folder| folder.parent()).map_or_else(|| Location::parse(metadata.location()), Ok)?;
    let mut log = IcebergLog::new(address, root, Arc::clone(&metadata));
    log.stored = Some(stored);
    if let Some(snapshot) = snapshot(&metadata, travel).map_err(|error| within(address, error))? {
        // A branch has the table's schema, and a snapshot or a tag the one of its time.
        let is_branch =
            |name: &str| serde_json::to_value(&*metadata).is_ok_and(|json| json["refs"][name]["type"] == "branch");
        if *travel != Travel::Latest && !matches!(travel, Travel::Version(name) if is_branch(name)) {
            log.schema = snapshot.schema(&metadata).map_err(failure)?;
        }
        log.manifests =
            Arc::new(Manifests::read(&context.stores, &log.places, metadata.format_version(), snapshot).await?);
    }
    log.into_version().map(Some).map_err(|error| within(address, error))
}

fn snapshot<'a>(metadata: &'a TableMetadata, travel: &Travel) -> Result<Option<&'a SnapshotRef>> {
    let (found, wanted) = match travel {
        Travel::Latest => return Ok(metadata.current_snapshot()),
        Travel::Version(name) => {
            let by_id = name.parse().ok().and_then(|id| metadata.snapshot_by_id(id));
            (by_id.or_else(|| metadata.snapshot_for_ref(name)), format!("with the id, tag or branch {name}"))
        }
        Travel::Instant(instant) => {
            let current_then = metadata.history().iter().rfind(|entry| entry.timestamp_ms <= *instant);
            (
                current_then.and_then(|entry| metadata.snapshot_by_id(entry.snapshot_id)),
                format!("as old as {}", spelt(*instant)),
            )
        }
    };
    found.map_or_else(|| plan_err!("there is no snapshot {wanted}"), |found| Ok(Some(found)))
}

pub async fn draft(address: &Address, definition: &Definition) -> Result<Version> {
    let schema = schema::schema_for(definition, None, 0)?;
    let spec = schema::spec_for(definition, &schema)?;
    let mut properties = schema::properties_of(definition);
    let version = match properties.remove(FORMAT_VERSION).as_deref() {
        Some("1") => FormatVersion::V1,
        None | Some("2") => FormatVersion::V2,
        Some(other) => {
            return refuse(
                UNSUPPORTED_FEATURE,
                format!("creating a table of {FORMAT_VERSION} {other} is not supported"),
            );
        }
    };
    let build = |location| {
        TableMetadataBuilder::new(schema, spec, SortOrder::unsorted_order(), location, version, properties)?.build()
    };
    let metadata = match address {
        Address::Rest(catalog, name) => catalog.stage(name, &build(String::new()).map_err(failure)?.metadata).await?,
        Address::Iceberg(root) | Address::Delta(root) => build(Places::spelling(root)).map_err(failure)?.metadata,
    };
    IcebergLog::new(address, Location::parse(metadata.location())?, Arc::new(metadata)).into_version()
}

impl IcebergLog {
    fn new(address: &Address, root: Location, metadata: Arc<TableMetadata>) -> Self {
        Self {
            address: address.clone(),
            places: Places { root, written_root: metadata.location().to_owned() },
            stored: None,
            schema: Arc::clone(metadata.current_schema()),
            metadata,
            updates: Vec::new(),
            manifests: Arc::default(),
            position_deletes: Arc::default(),
        }
    }

    fn into_version(mut self) -> Result<Version> {
        let mut by_content: [Vec<LakeFile>; 3] = Default::default();
        for (position, entry) in self.manifests.entries.iter().enumerate() {
            by_content[entry.file.content_type() as usize].push(self.lake_file(position, entry)?);
        }
        let [mut files, by_position, by_equality] = by_content;
        self.position_deletes = Arc::new(self.attach_deletes(&mut files, &by_position, &by_equality)?);
        let identities = |spec: &spec::PartitionSpec| {
            let column = |field: &spec::PartitionField| {
                self.schema.as_struct().field_by_id(field.source_id).map(|column| column.name.clone())
            };
            spec.fields()
                .iter()
                .map(|field| column(field).filter(|_| field.transform == spec::Transform::Identity))
                .collect()
        };
        Ok(Version {
            address: self.address.clone(),
            root: self.places.root.clone(),
            definition: schema::definition(&self.metadata, &self.schema)?,
            mapping: schema::mapping(&self.metadata, &self.schema)?,
            files: by_partition(files),
            specs: self.metadata.partition_specs_iter().map(|spec| (spec.spec_id(), identities(spec))).collect(),
            spec: self.metadata.default_partition_spec_id(),
            defaults: schema::defaults(&self.schema)?,
            equality_deletes: by_equality.into_iter().map(|file| self.equality_deletes(file)).collect::<Result<_>>()?,
            log: Arc::new(self),
        })
    }

    fn lake_file(&self, position: usize, entry: &Entry) -> Result<LakeFile> {
        let file = &entry.file;
        if !matches!(file.file_format(), DataFileFormat::Parquet | DataFileFormat::Puffin)
            || file.key_metadata().is_some_and(|key| !key.is_empty())
        {
            return refuse(
                UNSUPPORTED_FEATURE,
                format!("{} is in ORC or Avro or is encrypted, which is not supported", file.file_path()),
            );
        }
        let location = self.places.of(file.file_path())?;
        let modified = self
            .metadata
            .snapshot_by_id(entry.snapshot_id)
            .and_then(|added| added.timestamp().ok())
            .unwrap_or_default();
        Ok(LakeFile {
            identity: location.to_string(),
            file: DataFile { location, size: file.file_size_in_bytes(), version: None, modified },
            rows: Some(file.record_count()),
            partition: Arc::new(self.partition(entry)?),
            sequence: entry.sequence,
            entry: position,
        })
    }

    /// That of a spec whose fields have all been dropped has no values.
    fn partition(&self, entry: &Entry) -> Result<Partition> {
        let id = self.manifests.spec_of(entry);
        let Some(spec) = self.metadata.partition_spec_by_id(id) else {
            return plan_err!("there is no partition spec {id}");
        };
        let mut partition = Partition { spec: id, values: Vec::new() };
        for (field, value) in
            spec.fields().iter().zip(entry.file.partition().iter()).filter(|_| !spec.is_unpartitioned())
        {
            let mut schemas = [&self.schema].into_iter().chain(self.metadata.schemas_iter());
            let source = schemas.find_map(|schema| schema.field_by_id(field.source_id));
            let Some(data_type) = source.and_then(|source| field.transform.result_type(&source.field_type).ok()) else {
                return plan_err!("the partition field {} has no column", field.name);
            };
            let typed =
                |value: &spec::Literal| values::scalar(&value.as_primitive_literal()?, data_type.as_primitive_type()?);
            partition.values.push(match value.map(typed) {
                None => ScalarValue::try_new_null(&to_arrow(&schema::spark_type(&data_type)?))?,
                Some(Some(value)) => value,
                Some(None) => {
                    return plan_err!("a value of the partition field {} is not of its type, {data_type}", field.name);
                }
            });
        }
        Ok(partition)
    }

    /// Finds each data file's position deletes. All its deletes become part of its identity.
    fn attach_deletes(
        &self,
        files: &mut [LakeFile],
        by_position: &[LakeFile],
        by_equality: &[LakeFile],
    ) -> Result<HashMap<usize, Vec<usize>>> {
        let mut of_file: HashMap<Location, Vec<&LakeFile>> = HashMap::new();
        let mut of_partition: HashMap<&Partition, Vec<&LakeFile>> = HashMap::new();
        for deletes in by_position {
            match self.manifests.entries[deletes.entry].file.referenced_data_file() {
                Some(path) => of_file.entry(self.places.of(&path)?).or_default().push(deletes),
                None => of_partition.entry(&deletes.partition).or_default().push(deletes),
            }
        }
        let equal = by_equality
            .iter()
            .into_group_map_by(|deletes| Some(&*deletes.partition).filter(|partition| !partition.values.is_empty()));
        let mut attached = HashMap::new();
        for file in files {
            let candidates =
                of_file.get(&file.file.location).into_iter().chain(of_partition.get(&*file.partition)).flatten();
            let own = candidates.copied().filter(|deletes| deletes.sequence >= file.sequence).collect_vec();
            let later =
                [None, Some(&*file.partition)].into_iter().filter_map(|partition| equal.get(&partition)).flatten();
            let all = own.iter().chain(later.filter(|deletes| deletes.sequence > file.sequence));
            let mut hasher = DefaultHasher::new();
            all.map(|deletes| &deletes.identity).sorted().for_each(|identity| identity.hash(&mut hasher));
            file.identity += &format!(" {}", hasher.finish());
            if !own.is_empty() {
                attached.insert(file.entry, own.iter().map(|deletes| deletes.entry).collect());
            }
        }
        Ok(attached)
    }

    fn equality_deletes(&self, file: LakeFile) -> Result<EqualityDeletes> {
        let ids = self.manifests.entries[file.entry].file.equality_ids().unwrap_or_default();
        let names = ids.iter().sorted().map(|id| Some(self.schema.as_struct().field_by_id(*id)?.name.clone()));
        match names.collect::<Option<Vec<_>>>() {
            Some(columns) if !columns.is_empty() => Ok(EqualityDeletes { file, columns }),
            _ => refuse(
                UNSUPPORTED_FEATURE,
                "equality deletes on a struct's member or a dropped column are not supported",
            ),
        }
    }
}

#[async_trait]
impl Log for IcebergLog {
    fn exists(&self) -> bool {
        self.stored.is_some()
    }

    fn fingerprint(&self) -> String {
        let metadata = &self.metadata;
        json!([
            metadata.uuid().to_string(),
            metadata.format_version(),
            metadata.current_schema_id(),
            metadata.default_partition_spec_id()
        ])
        .to_string()
    }

    async fn is_latest(&self, context: &Context) -> Result<bool> {
        let now = stored(context, &self.address).await?;
        Ok(now.zip(self.stored.as_ref()).is_some_and(|(now, then)| now.metadata == then.metadata))
    }

    fn bounds(&self, files: &[&LakeFile], columns: &[&Field]) -> Vec<Vec<Bounds>> {
        let bounds = |schema: &Schema, column: &Field, file: &LakeFile| {
            let column = schema.as_struct().field_by_name(&column.name)?;
            let file = &self.manifests.entries[file.entry].file;
            // Early writers let NaN be a bound, and ordered UUIDs as signed numbers.
            let data_type =
                column.field_type.as_primitive_type().filter(|data_type| **data_type != spec::PrimitiveType::Uuid)?;
            let has_nan = [file.lower_bounds(), file.upper_bounds()]
                .iter()
                .any(|ends| ends.get(&column.id).is_some_and(Datum::is_nan));
            let end = |ends: &HashMap<i32, Datum>| {
                values::scalar(ends.get(&column.id).filter(|_| !has_nan)?.literal(), data_type)
            };
            Some(Bounds {
                least: end(file.lower_bounds()),
                greatest: end(file.upper_bounds()),
                nulls: file.null_value_counts().get(&column.id).copied(),
            })
        };
        columns
            .iter()
            .map(|column| files.iter().map(|file| bounds(&self.schema, column, file).unwrap_or_default()).collect())
            .collect()
    }

    async fn deleted_rows(&self, context: &Context, files: &[&LakeFile]) -> Result<Vec<RoaringTreemap>> {
        let of_file = |file: &LakeFile| self.position_deletes.get(&file.entry).into_iter().flatten().copied();
        let needed = files.iter().flat_map(|file| of_file(file)).unique().collect_vec();
        let reads = needed
            .iter()
            .map(|entry| deletes::read(&context.stores, &self.places, &self.manifests.entries[*entry].file))
            .collect_vec();
        let read: Vec<_> = stream::iter(reads).buffered(REQUESTS_AT_ONCE).try_collect().await?;
        let read: HashMap<_, _> = needed.into_iter().zip(read).collect();
        let deleted = |file: &&LakeFile| {
            of_file(file)
                .filter_map(|entry| read[&entry].get(&file.file.location))
                .fold(RoaringTreemap::new(), |all, rows| all | rows)
        };
        Ok(files.iter().map(deleted).collect())
    }

    async fn history(&self, _: &Context, limit: usize) -> Result<Vec<Commit>> {
        let commit = |entry: &spec::SnapshotLog| {
            let snapshot = self.metadata.snapshot_by_id(entry.snapshot_id)?;
            let summary: BTreeMap<_, _> = snapshot.summary().additional_properties.clone().into_iter().collect();
            Some(Commit {
                version: entry.snapshot_id,
                timestamp: entry.timestamp_ms * 1000,
                operation: Some(snapshot.summary().operation.as_str().to_owned()),
                read_version: snapshot.parent_snapshot_id(),
                engine_info: summary.get("engine-name").cloned(),
                operation_metrics: Some(summary),
                ..Commit::default()
            })
        };
        Ok(self.metadata.history().iter().rev().filter_map(commit).take(limit).collect())
    }

    fn redefined(&self, version: &Version, definition: &Definition) -> Result<Version> {
        let (metadata, updates) = self.updated(&version.definition, definition)?;
        Self { schema: Arc::clone(metadata.current_schema()), metadata: Arc::new(metadata), updates, ..self.clone() }
            .into_version()
    }

    fn check_writable(&self, _: &Version, removes_rows: bool) -> Result<()> {
        self.check_known(removes_rows).map_err(|error| within(&self.address, error))
    }

    async fn commit(&self, context: &Context, _: &Version, change: &Change) -> Result<Outcome> {
        self.add_snapshot(context, change).await
    }
}
