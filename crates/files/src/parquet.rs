//! Parquet tables, which DataFusion reads.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::catalog::Session;
use datafusion::common::Result;
use datafusion::datasource::file_format::FileFormat;
use datafusion::datasource::file_format::parquet::ParquetFormat;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::parquet::metadata::DFParquetMetadata;
use datafusion::datasource::physical_plan::{FileGroup, FileScanConfigBuilder};
use datafusion::datasource::table_schema::TableSchema;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::parquet::file::metadata::RowGroupMetaData;
use datafusion::physical_plan::ExecutionPlan;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::{GetOptions, ObjectMeta};
use serde::{Deserialize, Serialize};

use crate::listing::Listing;
use crate::location::{Location, about, unreadable};
use crate::partitions::Partitions;

pub const FILES_AT_ONCE: usize = 32;

/// The least part of a file that a task can read. Each file of a scan carries a `Vec` of these as an extension.
#[derive(Clone, Copy, Debug)]
pub struct RowGroup {
    pub start: i64,
    pub rows: u64,
    pub bytes: u64,
}

/// A file as it was listed. Each file of a scan carries one as an extension.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Listed {
    pub location: Location,
    e_tag: Option<String>,
}

impl Listed {
    fn new(listing: &Listing, file: &ObjectMeta) -> Self {
        Self { location: listing.root.at(file.location.clone()), e_tag: file.e_tag.clone() }
    }

    /// A footer describes one version of a file, and would find other rows in another without noticing.
    pub async fn check(&self, runtime: &RuntimeEnv) -> Result<()> {
        let options = GetOptions { if_match: self.e_tag.clone(), head: true, ..GetOptions::default() };
        let found = self.location.store(runtime)?.get_opts(&self.location.path()?, options).await;
        found.map(drop).map_err(|error| unreadable(&self.location, error))
    }
}

fn format() -> ParquetFormat {
    let mut options = ParquetFormat::new().options().clone();
    // Spark's INT96 timestamps are instants, and may lie outside the years that nanoseconds can hold.
    options.global.coerce_int96 = Some("us".to_owned());
    options.global.coerce_int96_tz = Some("UTC".to_owned());
    ParquetFormat::new().with_options(options)
}

/// The columns of all files together, so that one added over time is NULL in the older files.
pub async fn schema(state: &dyn Session, listing: &Listing) -> Result<SchemaRef> {
    let store = &listing.root.store(state.runtime_env())?;
    let schemas = stream::iter(listing.files.clone()).map(|file| async move {
        let name = listing.root.at(file.location.clone());
        match format().infer_schema(state, store, &[file]).await {
            Ok(schema) => Ok((name, schema)),
            Err(error) => Err(about(name, format!("not a whole Parquet file ({})", error.find_root()))),
        }
    });
    let schemas: Vec<_> = schemas.buffered(FILES_AT_ONCE).try_collect().await?;
    let mut fields: Vec<Field> = Vec::new();
    for (name, schema) in schemas {
        for field in schema.fields() {
            match fields.iter_mut().find(|known| known.name() == field.name()) {
                Some(known) if let Some(wider) = widened(known.data_type(), field.data_type()) => {
                    known.set_data_type(wider);
                }
                Some(known) => known.try_merge(field).map_err(|_| {
                    let (column, here, earlier) = (field.name(), field.data_type(), known.data_type());
                    about(&name, format!("column {column} is {here} here, but {earlier} in the table's other files"))
                })?,
                None => fields.push(field.as_ref().clone().with_nullable(true)),
            }
        }
    }
    Ok(Arc::new(Schema::new(fields)))
}

/// The type that holds a column of two files without loss, where they only store it differently.
fn widened(a: &DataType, b: &DataType) -> Option<DataType> {
    use DataType::*;
    match (a, b) {
        _ if a == b => Some(a.clone()),
        (Dictionary(_, values), other) | (other, Dictionary(_, values)) => widened(values, other),
        _ if a.is_string() && b.is_string() => Some(Utf8View),
        _ if (a.is_signed_integer() && b.is_signed_integer()) || (a.is_floating() && b.is_floating()) => {
            [a, b].into_iter().max_by_key(|each| each.primitive_width()).cloned()
        }
        _ => None,
    }
}

/// A scan of the chosen files as one partition. The engine divides it.
pub async fn scan(
    state: &dyn Session,
    listing: &Listing,
    partitions: &Partitions,
    schema: TableSchema,
    chosen: Vec<usize>,
    projection: Vec<usize>,
) -> Result<Arc<dyn ExecutionPlan>> {
    let store = &listing.root.store(state.runtime_env())?;
    let files = stream::iter(chosen).map(|index| async move {
        let file = &listing.files[index];
        let cache = state.runtime_env().cache_manager.get_file_metadata_cache();
        let footer = DFParquetMetadata::new(store, file).with_file_metadata_cache(Some(cache)).fetch_metadata().await;
        let listed = Listed::new(listing, file);
        if footer.is_err() {
            listed.check(state.runtime_env()).await?;
        }
        let footer = footer.map_err(|error| about(&listed.location, error))?;
        let group = |group: &RowGroupMetaData| {
            let start =
                group.columns().first().map_or(0, |c| c.dictionary_page_offset().unwrap_or(c.data_page_offset()));
            RowGroup { start, rows: group.num_rows() as u64, bytes: group.compressed_size() as u64 }
        };
        let groups: Vec<RowGroup> = footer.row_groups().iter().map(group).collect();
        let file = PartitionedFile::from(file.clone()).with_partition_values(partitions.values(index)?);
        Result::<PartitionedFile>::Ok(file.with_extension(groups).with_extension(listed))
    });
    let config = FileScanConfigBuilder::new(listing.root.store_url()?, format().file_source(schema))
        .with_file_group(FileGroup::new(files.buffered(FILES_AT_ONCE).try_collect().await?))
        .with_projection_indices(Some(projection))?;
    format().create_physical_plan(state, config.build()).await
}
