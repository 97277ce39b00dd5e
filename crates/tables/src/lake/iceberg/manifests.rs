//! A snapshot's manifests, which list its files.

use std::collections::HashMap;

use datafusion::common::Result;
use futures::{StreamExt, TryStreamExt, stream};
use iceberg::io::FileIO;
use iceberg::spec::{
    DataFile, FormatVersion, Manifest, ManifestContentType, ManifestEntry, ManifestFile, ManifestList,
    ManifestListWriter, ManifestWriter, ManifestWriterBuilder, PartitionSpec, SchemaRef, Snapshot, TableMetadata,
};
use itertools::Itertools;
use unskew_stores::{Location, REQUESTS_AT_ONCE, Stores, about};

use super::failure;
use super::widening::widened;
use crate::lake::objects;

/// With more manifests than this, the small ones are merged, as Iceberg's own writers do.
const MOST_MANIFESTS: usize = 100;
const SMALL_MANIFEST_BYTES: i64 = 1 << 20;

/// Finds the files of a table that may have been moved or copied since they were written.
#[derive(Clone)]
pub struct Places {
    pub root: Location,
    /// Where the metadata says that the table is.
    pub written_root: String,
}

impl Places {
    pub fn of(&self, path: &str) -> Result<Location> {
        let bare = |path: &str| path.trim_start_matches("file:").trim_start_matches("./").trim_matches('/').to_owned();
        let path_bare = bare(path);
        let root = bare(&self.root.to_string());
        let written_root = bare(&self.written_root);
        let within = |folder: &str| path_bare.strip_prefix(folder)?.strip_prefix('/');
        // If one of the two lies within the other, the longer says more.
        let relative =
            [within(&root), within(&written_root)].into_iter().flatten().min_by_key(|relative| relative.len());
        relative.map_or_else(|| Location::parse(path), |relative| self.root.resolve(relative))
    }

    /// How the path of a new file is noted.
    pub fn spelling(file: &Location) -> String {
        if file.local().is_some() { format!("file://{file}") } else { file.to_string() }
    }
}

pub struct Entry {
    /// Its position among the manifests.
    pub manifest: usize,
    pub snapshot_id: i64,
    pub sequence: i64,
    pub file_sequence: Option<i64>,
    pub file: DataFile,
}

#[derive(Default)]
pub struct Manifests {
    pub manifests: Vec<ManifestFile>,
    /// Of the files that count, whether they hold rows or delete them.
    pub entries: Vec<Entry>,
}

impl Manifests {
    pub async fn read(stores: &Stores, places: &Places, version: FormatVersion, snapshot: &Snapshot) -> Result<Self> {
        let manifests = match super::metadata::unlisted_manifests(snapshot) {
            Some(paths) => {
                let each = paths.into_iter().map(|path| unlisted(stores, places, path, snapshot)).collect_vec();
                stream::iter(each).buffered(REQUESTS_AT_ONCE).try_collect().await?
            }
            None => listed(stores, &places.of(snapshot.manifest_list())?, version).await?,
        };
        let reads = manifests
            .iter()
            .enumerate()
            .map(|(position, manifest)| entries(stores, places, position, manifest))
            .collect_vec();
        let entries = stream::iter(reads).buffered(REQUESTS_AT_ONCE).try_concat().await?;
        Ok(Self { manifests, entries })
    }

    pub fn spec_of(&self, entry: &Entry) -> i32 {
        self.manifests[entry.manifest].partition_spec_id
    }
}

async fn listed(stores: &Stores, list: &Location, version: FormatVersion) -> Result<Vec<ManifestFile>> {
    let bytes = objects::get(stores, list).await?;
    // A table that has been upgraded keeps its old lists, whose schema lacks this field.
    let is_first_version = memchr::memmem::find(&bytes, b"min_sequence_number").is_none();
    let parsed = ManifestList::parse_with_version(&bytes, if is_first_version { FormatVersion::V1 } else { version });
    Ok(parsed.map_err(|error| about(list, failure(error)))?.consume_entries().into_iter().collect())
}

/// What a list would say of a manifest.
async fn unlisted(stores: &Stores, places: &Places, path: String, snapshot: &Snapshot) -> Result<ManifestFile> {
    Ok(ManifestFile {
        partition_spec_id: manifest_at(stores, &places.of(&path)?).await?.metadata().partition_spec().spec_id(),
        manifest_path: path,
        manifest_length: 0,
        content: ManifestContentType::Data,
        sequence_number: 0,
        min_sequence_number: 0,
        added_snapshot_id: snapshot.snapshot_id(),
        added_files_count: None,
        existing_files_count: None,
        deleted_files_count: None,
        added_rows_count: None,
        existing_rows_count: None,
        deleted_rows_count: None,
        partitions: None,
        key_metadata: None,
        first_row_id: None,
    })
}

async fn manifest_at(stores: &Stores, file: &Location) -> Result<Manifest> {
    let bytes = objects::get(stores, file).await?;
    let parsed = tokio::task::spawn_blocking(move || Manifest::parse_avro(&bytes)).await;
    parsed.map_err(|error| about(file, error))?.map_err(|error| about(file, failure(error)))
}

async fn entries(stores: &Stores, places: &Places, position: usize, manifest: &ManifestFile) -> Result<Vec<Entry>> {
    let (entries, _) = manifest_at(stores, &places.of(&manifest.manifest_path)?).await?.into_parts();
    // What an entry leaves open, it inherits.
    let entry = |entry: ManifestEntry| Entry {
        manifest: position,
        snapshot_id: entry.snapshot_id.unwrap_or(manifest.added_snapshot_id),
        sequence: entry.sequence_number.unwrap_or(manifest.sequence_number),
        file_sequence: entry.file_sequence_number.or(Some(manifest.sequence_number)),
        file: entry.data_file,
    };
    Ok(entries.into_iter().map(std::sync::Arc::unwrap_or_clone).filter(ManifestEntry::is_alive).map(entry).collect())
}

/// Writes the manifests of a new snapshot.
pub struct Writer<'a> {
    stores: &'a Stores,
    root: &'a Location,
    metadata: &'a TableMetadata,
    pub snapshot_id: i64,
    /// The library writes to a store of its own kind.
    memory: FileIO,
    pub written: Vec<Location>,
}

impl<'a> Writer<'a> {
    pub fn new(stores: &'a Stores, root: &'a Location, metadata: &'a TableMetadata, snapshot_id: i64) -> Self {
        Self { stores, root, metadata, snapshot_id, memory: FileIO::new_with_memory(), written: Vec::new() }
    }

    /// Gives the new list's place, and how many row ids it has used. `is_removed` goes by the position of an entry.
    pub async fn write(
        &mut self,
        old: &Manifests,
        added: Vec<DataFile>,
        is_removed: impl Fn(usize) -> bool,
    ) -> Result<(Location, Option<u64>)> {
        let mut manifests = Vec::new();
        if !added.is_empty() {
            let mut writer =
                self.manifest_writer(self.metadata.default_partition_spec_id(), ManifestContentType::Data)?;
            added.into_iter().try_for_each(|file| writer.add_file(file, -1)).map_err(failure)?;
            manifests.push(self.finish(writer).await?);
        }
        let mut by_manifest: HashMap<usize, Vec<(usize, &Entry)>> =
            old.entries.iter().enumerate().into_group_map_by(|(_, entry)| entry.manifest);
        // Rewriting a manifest of version 3 would lose the ids of its rows.
        let merges = old.manifests.len() >= MOST_MANIFESTS && self.metadata.format_version() < FormatVersion::V3;
        let mut rewritten: Vec<(_, Vec<(usize, &Entry)>)> = Vec::new();
        for (position, manifest) in old.manifests.iter().enumerate() {
            let Some(entries) = by_manifest.remove(&position) else { continue };
            let kind = (manifest.partition_spec_id, manifest.content);
            let is_merged = merges
                && manifest.manifest_length < SMALL_MANIFEST_BYTES
                && kind.0 == self.metadata.default_partition_spec_id();
            match rewritten.iter_mut().find(|(other, _)| *other == kind) {
                _ if !is_merged && !entries.iter().any(|(entry, _)| is_removed(*entry)) => {
                    manifests.push(manifest.clone())
                }
                Some((_, others)) => others.extend(entries),
                None => rewritten.push((kind, entries)),
            }
        }
        for ((spec, content), entries) in rewritten {
            let mut writer = self.manifest_writer(spec, content)?;
            let (spec, schema) = self.spec_and_schema(spec)?;
            let types = spec.partition_type(schema).map_err(failure)?;
            for (position, Entry { snapshot_id, sequence, file_sequence, file, .. }) in entries {
                let file = widened(file, spec.spec_id(), &types)?;
                match is_removed(position) {
                    true => writer.add_delete_file(file, *sequence, *file_sequence),
                    false => writer.add_existing_file(file, *snapshot_id, *sequence, *file_sequence),
                }
                .map_err(failure)?;
            }
            manifests.push(self.finish(writer).await?);
        }
        self.write_list(manifests).await
    }

    fn spec_and_schema(&self, spec: i32) -> Result<(&'a PartitionSpec, &'a SchemaRef)> {
        let spec = self
            .metadata
            .partition_spec_by_id(spec)
            .ok_or_else(|| about(self.root, format!("there is no partition spec {spec}")))?;
        // The column of an old spec may have been dropped.
        let mut schemas = [self.metadata.current_schema()].into_iter().chain(self.metadata.schemas_iter());
        let schema =
            schemas.find(|schema| spec.fields().iter().all(|field| schema.field_by_id(field.source_id).is_some()));
        Ok((spec, schema.unwrap_or(self.metadata.current_schema())))
    }

    fn manifest_writer(&self, spec: i32, content: ManifestContentType) -> Result<ManifestWriter> {
        let (spec, schema) = self.spec_and_schema(spec)?;
        let output = self.memory.new_output(format!("{}-m0.avro", uuid::Uuid::new_v4())).map_err(failure)?;
        let builder = ManifestWriterBuilder::new(output, Some(self.snapshot_id), schema.clone(), spec.clone());
        Ok(match (self.metadata.format_version(), content) {
            (FormatVersion::V1, _) => builder.build_v1(),
            (FormatVersion::V2, ManifestContentType::Data) => builder.build_v2_data(),
            (FormatVersion::V2, ManifestContentType::Deletes) => builder.build_v2_deletes(),
            (FormatVersion::V3, ManifestContentType::Data) => builder.build_v3_data(),
            (FormatVersion::V3, ManifestContentType::Deletes) => builder.build_v3_deletes(),
        })
    }

    async fn finish(&mut self, writer: ManifestWriter) -> Result<ManifestFile> {
        let manifest = writer.write_manifest_file().await.map_err(failure)?;
        Ok(ManifestFile { manifest_path: Places::spelling(&self.store(&manifest.manifest_path).await?), ..manifest })
    }

    async fn write_list(&mut self, manifests: Vec<ManifestFile>) -> Result<(Location, Option<u64>)> {
        let Self { metadata, snapshot_id, .. } = *self;
        let name = format!("snap-{snapshot_id}-1-{}.avro", uuid::Uuid::new_v4());
        let output = self.memory.new_output(&name).map_err(failure)?.writer().await.map_err(failure)?;
        let (parent, sequence) = (metadata.current_snapshot_id(), metadata.next_sequence_number());
        let mut writer = match metadata.format_version() {
            FormatVersion::V1 => ManifestListWriter::v1(output, snapshot_id, parent),
            FormatVersion::V2 => ManifestListWriter::v2(output, snapshot_id, parent, sequence),
            FormatVersion::V3 => {
                ManifestListWriter::v3(output, snapshot_id, parent, sequence, Some(metadata.next_row_id()))
            }
        };
        writer.add_manifests(manifests.into_iter()).map_err(failure)?;
        let used_ids = writer.next_row_id().map(|next| next - metadata.next_row_id());
        writer.close().await.map_err(failure)?;
        Ok((self.store(&name).await?, used_ids))
    }

    async fn store(&mut self, name: &str) -> Result<Location> {
        let contents = self.memory.new_input(name).map_err(failure)?.read().await.map_err(failure)?;
        let file = self.root.join(&format!("metadata/{name}"));
        self.written.push(file.clone());
        objects::put(self.stores, &file, contents).await?;
        Ok(file)
    }
}
