//! A set of files as a table: given columns and filters, it says which splits must be read.

use std::any::Any;
use std::sync::{Arc, PoisonError, RwLock};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaBuilder;
use arrow::datatypes::{FieldRef, Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{DataFusionError, Result, ScalarValue};
use datafusion::logical_expr::Expr;
use datafusion::physical_plan::ExecutionPlan;
use itertools::Itertools;
use unskew_plan::Field;
use unskew_plan::FileFact;
use unskew_stores::{Location, about};
use unskew_values::field_of;

use crate::blocks::BlockTable;
use crate::context::{Context, Manner};
use crate::data_file::DataFile;
use crate::file_facts;
use crate::format::{Format, KNOWN};
use crate::lake::LakeTable;
use crate::listing::{Listing, Registration, Sighting, list};
use crate::parquet::ParquetTable;
use crate::partitions::Partitions;
use crate::provider::{Provider, Scannable, filter_on};
use crate::scan::{Decoder, Part, Reader, ScanExec, Split};
use crate::source::Source;
use crate::text::TextTable;
use crate::types::table_column;

pub async fn open_table(context: &Context, source: Source) -> Result<Arc<FileTable>> {
    open_registered(context, source, None).await
}

pub(crate) async fn open_registered(
    context: &Context,
    source: Source,
    registration: Option<Arc<Registration>>,
) -> Result<Arc<FileTable>> {
    if let Some(table) = LakeTable::of_source(context, &source).await? {
        return Ok(FileTable::of_lake(table));
    }
    let origin = Arc::new(Origin { context: context.clone(), source: source.clone(), registration });
    let Source { paths, format, schema, mut options } = source;
    let schema = schema.map(|given| table_columns(&given)).transpose()?;
    let listing = match &origin.registration {
        Some(registration) => registration.list(context, &paths, schema.as_deref(), &mut options).await?,
        None => list(context, &paths, schema.as_deref(), &mut options).await?,
    };
    let format = format.map_or_else(|| common_format(&listing.files), Ok)?;
    let given = schema.map(|schema| Arc::new(Schema::new(stored_columns(&schema, &listing))));
    let contents = match format {
        Format::Parquet => {
            let is_partitioned = !listing.partitions.fields().is_empty();
            Contents::Parquet(ParquetTable::open(context, &listing.files, is_partitioned, given, &mut options).await?)
        }
        Format::Orc | Format::Avro => {
            Contents::Blocks(BlockTable::open(context, format, &listing.files, given, &mut options).await?)
        }
        _ => Contents::Text(TextTable::open(context, format, &listing.files, given, &mut options).await?.into()),
    };
    options.finish()?;
    Ok(Arc::new(FileTable::new(origin, Arc::new(listing), contents)))
}

fn table_columns(given: &Schema) -> Result<SchemaRef> {
    Ok(Arc::new(Schema::new(given.fields().iter().map(|column| table_column(column)).collect::<Result<Vec<_>>>()?)))
}

/// DuckDB also stores a partition column inside the files. As in Spark, the folder's value counts.
fn stored_columns(schema: &Schema, listing: &Listing) -> Vec<FieldRef> {
    let is_stored = |name: &str| !listing.partitions.has_column(name) && FileFact::of_column(name).is_none();
    schema.fields().iter().filter(|field| is_stored(field.name())).cloned().collect()
}

fn common_format(files: &[DataFile]) -> Result<Format> {
    let mut common = None;
    for DataFile { location, .. } in files {
        let Some(format) = Format::of_file(location.as_str()) else {
            let settle = "add ?format=parquet, orc, avro, csv or json to the table's path";
            return Err(about(location, format!("the name does not end in {KNOWN}; {settle}")));
        };
        if *common.get_or_insert(format) != format {
            return Err(about(location, "the table's other files have another format; choose among them with a glob"));
        }
    }
    Ok(common.unwrap_or(Format::Parquet))
}

#[derive(Clone)]
enum Contents {
    Parquet(ParquetTable),
    Blocks(BlockTable),
    Text(Arc<TextTable>),
    Lake(Arc<LakeTable>),
}

impl Contents {
    fn schema(&self) -> SchemaRef {
        match self {
            Contents::Parquet(table) => table.schema(),
            Contents::Lake(table) => table.schema(),
            Contents::Blocks(table) => Arc::clone(&table.schema),
            Contents::Text(table) => Arc::clone(&table.schema),
        }
    }
}

/// What it takes to open a table again.
struct Origin {
    context: Context,
    source: Source,
    registration: Option<Arc<Registration>>,
}

pub struct FileTable {
    origin: Arc<Origin>,
    listing: Arc<Listing>,
    contents: Contents,
    schema: SchemaRef,
    /// Is read in place of this one after a refresh.
    successor: RwLock<Option<Arc<FileTable>>>,
}

impl FileTable {
    /// Partition columns come last, but Spark leaves one that the files also hold in its place there.
    fn new(origin: Arc<Origin>, listing: Arc<Listing>, contents: Contents) -> Self {
        let stored = contents.schema();
        let mut columns = match origin.context.manner {
            Manner::Spark => stored.fields().to_vec(),
            Manner::Detect => stored_columns(&stored, &listing),
        };
        for partition in listing.partitions.fields() {
            match columns.iter_mut().find(|column| column.name().to_lowercase() == partition.name().to_lowercase()) {
                Some(column) => *column = Arc::clone(partition),
                None => columns.push(Arc::clone(partition)),
            }
        }
        Self { origin, listing, contents, schema: Arc::new(Schema::new(columns)), successor: RwLock::default() }
    }

    pub fn of_lake(table: Arc<LakeTable>) -> Arc<Self> {
        let source = Source { paths: vec![table.version.root.to_string()], ..Source::default() };
        let origin = Origin { context: table.context.clone(), source, registration: None };
        let partitions = Partitions::of_values(RecordBatch::new_empty(Arc::new(Schema::empty())));
        let listing = Listing { files: Vec::new(), partitions, sightings: Vec::new() };
        Arc::new(Self::new(Arc::new(origin), Arc::new(listing), Contents::Lake(table)))
    }

    /// The version that it reads now, if it is a Delta or an Iceberg table.
    pub fn lake(&self) -> Option<Arc<LakeTable>> {
        match &self.successor().as_deref().unwrap_or(self).contents {
            Contents::Lake(table) => Some(Arc::clone(table)),
            _ => None,
        }
    }

    /// The columns with Spark's types. One that [`check_readable`](crate::check_readable) refuses may be `void`.
    pub fn fields(&self) -> Vec<Field> {
        self.schema.fields().iter().filter_map(|column| field_of(column).ok()).collect()
    }

    pub fn paths(&self) -> &[String] {
        &self.origin.source.paths
    }

    /// The URLs of its files.
    pub fn files(&self) -> Result<Vec<String>> {
        let files = match self.lake() {
            Some(table) => table.version.files.iter().map(|listed| listed.file.clone()).collect(),
            None => self.successor().as_deref().unwrap_or(self).listing.files.clone(),
        };
        files.iter().map(|file| Ok(file.location.url()?.into())).collect()
    }

    /// Whether one of the table's paths is this folder, or beneath it.
    pub fn lies_within(&self, folder: &str) -> bool {
        let Ok(folder) = Location::parse(folder) else { return false };
        let mut paths = self.paths().iter().filter_map(|path| Location::parse(path).ok());
        paths.any(|path| path == folder || path.below(&folder).is_some())
    }

    /// Whether a write to this folder may change the table's rows.
    pub fn overlaps(&self, folder: &str) -> bool {
        let Ok(written) = Location::parse(folder) else { return false };
        let fixed_part = |path: &String| Location::parse(path.split(['*', '?', '[', '{']).next()?).ok();
        self.lies_within(folder)
            || self.paths().iter().filter_map(fixed_part).any(|start| written.as_str().starts_with(start.as_str()))
    }

    /// The columns that come from the names of folders, outermost first.
    pub fn partition_columns(&self) -> Vec<String> {
        self.listing.partitions.fields().iter().map(|field| field.name().clone()).collect()
    }

    /// Lists the files again, for every plan that holds this table. Its columns stay as they are.
    pub async fn refresh(&self) -> Result<()> {
        if let Some(table) = self.lake() {
            return self.continue_as(Self::of_lake(table.refreshed().await?));
        }
        let latest = self.successor();
        let Origin { context, source, registration } = &*latest.as_deref().unwrap_or(self).origin;
        let is_detected = context.manner == Manner::Detect && matches!(self.contents, Contents::Text(_));
        let schema = (!is_detected).then(|| self.schema());
        let newer = open_registered(context, Source { schema, ..source.clone() }, registration.clone()).await?;
        if newer.schema.fields().len() != self.schema.fields().len() {
            return Err(self.changed_columns());
        }
        self.continue_as(newer)
    }

    /// Has every plan that holds this table read another, which must have its columns.
    pub(crate) fn continue_as(&self, newer: Arc<Self>) -> Result<()> {
        let is_kept = |column: &FieldRef| {
            newer.schema.field_with_name(column.name()).is_ok_and(|kept| kept.data_type() == column.data_type())
        };
        if !self.schema.fields().iter().all(is_kept) {
            return Err(self.changed_columns());
        }
        *self.successor.write().unwrap_or_else(PoisonError::into_inner) = Some(newer);
        Ok(())
    }

    fn changed_columns(&self) -> DataFusionError {
        about(self.paths().join(", "), "the table's columns have changed; read it again")
    }

    /// How a catalog describes the table, if one does.
    pub(crate) fn registration(&self) -> Option<(&Context, &Registration)> {
        Some((&self.origin.context, self.origin.registration.as_deref()?))
    }

    fn successor(&self) -> Option<Arc<Self>> {
        self.successor.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Whether files that no query has needed yet could change the schema.
    pub fn is_provisional(&self) -> bool {
        matches!(&self.contents, Contents::Parquet(table) if table.is_provisional())
    }

    /// This table, with the columns of each file that one of some scans would read. A scan is given by its filters.
    pub async fn covering(&self, state: &dyn Session, scans: &[&[Expr]]) -> Result<Self> {
        let mut contents = self.contents.clone();
        if let Contents::Parquet(table) = &mut contents {
            let mut chosen = Vec::new();
            for filters in scans {
                chosen.extend(self.listing.partitions.prune(state, filters)?);
            }
            *table = table.covering(&self.listing.files, chosen).await?;
        }
        Ok(Self::new(Arc::clone(&self.origin), Arc::clone(&self.listing), contents))
    }

    pub fn provider(self: &Arc<Self>) -> Arc<dyn TableProvider> {
        Arc::new(Provider { table: self.clone(), schema: self.schema() })
    }

    /// The table that a provider of ours reads.
    pub fn of_provider(provider: Arc<dyn TableProvider>) -> Option<Arc<Self>> {
        let provider = (provider as Arc<dyn Any + Send + Sync>).downcast::<Provider>().ok()?;
        (Arc::clone(&provider.table) as Arc<dyn Any + Send + Sync>).downcast().ok()
    }

    pub fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    /// This table, with a further column for each fact about a row's file.
    pub fn with_facts(self: &Arc<Self>) -> Arc<dyn TableProvider> {
        let is_known = |fact: &FileFact| {
            *fact != FileFact::RowIndex || matches!(self.contents, Contents::Parquet(_) | Contents::Lake(_))
        };
        let mut schema = SchemaBuilder::from(self.schema.fields());
        schema.extend(FileFact::ALL.into_iter().filter(is_known).map(file_facts::field));
        Arc::new(Provider { table: self.clone(), schema: Arc::new(schema.finish()) })
    }

    /// What the folders held when they were last listed.
    pub fn sightings(&self) -> Vec<Arc<Sighting>> {
        self.successor().as_deref().unwrap_or(self).listing.sightings.clone()
    }

    async fn scan_files(
        &self,
        state: &dyn Session,
        schema: SchemaRef,
        filters: &[Expr],
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let decoder = match &self.contents {
            Contents::Lake(table) => return table.scan_columns(state, schema, filters).await,
            Contents::Parquet(table) => Decoder::Parquet(table.decoder()),
            Contents::Blocks(table) => Decoder::Blocks(table.decoder.clone()),
            Contents::Text(table) => Decoder::Text(table.decoder.clone()),
        };
        let stored = Arc::new(Schema::new(stored_columns(&schema, &self.listing)));
        let filter = filter_on(state, filters, &stored)?;
        let table = Arc::as_ptr(&self.listing).addr();
        let reader = Reader { table, decoder, schema, stored, filter, key_filters: Vec::new() };

        let partitions = &self.listing.partitions;
        let chosen = partitions.prune(state, filters)?;
        let partition_columns = reader.schema.fields().iter().filter_map(|field| partitions.column(field.name()));
        let partition_columns = partition_columns.collect_vec();
        let facts = reader.schema.fields().iter().filter_map(|field| FileFact::of_column(field.name())).collect_vec();
        let mut splits = Vec::new();
        for (index, parts) in chosen.iter().zip(self.parts(&chosen, &reader).await?) {
            let values = partition_columns.iter().map(|column| ScalarValue::try_from_array(column, *index));
            let file = &self.listing.files[*index];
            let facts = facts.iter().filter_map(|fact| file_facts::value(*fact, file).transpose());
            let values = values.chain(facts).collect::<Result<Vec<_>>>()?;
            splits.extend(parts.into_iter().map(|part| Split {
                file: file.clone(),
                part,
                partition_values: values.clone(),
                amendments: None,
            }));
        }
        Ok(Arc::new(ScanExec::new(reader, splits)))
    }

    /// The parts to read of each chosen file.
    async fn parts(&self, chosen: &[usize], reader: &Reader) -> Result<Vec<Vec<Part>>> {
        match &self.contents {
            Contents::Lake(_) => datafusion::common::internal_err!("a log chooses its own files"),
            Contents::Text(table) => {
                Ok(chosen.iter().map(|file| vec![Part::Records(table.layouts[*file].clone())]).collect())
            }
            Contents::Blocks(table) => {
                let files = chosen.iter().map(|file| self.listing.files[*file].clone()).collect();
                let blocks = table.blocks(files, &reader.stored).await?;
                Ok(blocks.into_iter().map(|blocks| blocks.into_iter().map(Part::Block).collect()).collect())
            }
            Contents::Parquet(table) => {
                let files = chosen.iter().map(|file| &self.listing.files[*file]).collect_vec();
                let groups = table.row_groups(&files, reader.filter.as_ref(), &reader.stored).await?;
                Ok(groups.into_iter().map(|groups| groups.into_iter().map(Part::RowGroup).collect()).collect())
            }
        }
    }
}

impl std::fmt::Debug for FileTable {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&self.paths().join(", "))
    }
}

#[async_trait]
impl Scannable for FileTable {
    async fn scan_columns(
        &self,
        state: &dyn Session,
        schema: SchemaRef,
        filters: &[Expr],
    ) -> Result<Arc<dyn ExecutionPlan>> {
        self.successor().as_deref().unwrap_or(self).scan_files(state, schema, filters).await
    }
}
