//! One version of a Delta or Iceberg table, as queries read it.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::{Schema, SchemaRef};
use datafusion::catalog::TableProvider;
use datafusion::common::{Result, plan_err};
use datafusion::logical_expr::Expr;
use parking_lot::Mutex;
use roaring::RoaringTreemap;
use unskew_plan::{Field, FileFact, Type};
use unskew_records::options::Options;
use unskew_stores::about;

use super::travel::Travel;
use super::{Address, Definition, Version, history};
use crate::conditions::{PATH_NOT_FOUND, blame};
use crate::context::Context;
use crate::parquet::ParquetTable;
use crate::partitions::Partitions;
use crate::provider::Provider;
use crate::scalar::array_of;
use crate::source::Source;
use crate::types::noted_column;

pub const FILE_NUMBER: &str = "_metadata/file_number";

/// Options that jobs give for every format, or that only size Spark's tasks.
const INERT_OPTIONS: [&str; 9] = [
    "header",
    "inferSchema",
    "mergeSchema",
    "overwriteSchema",
    "split-size",
    "lookback",
    "file-open-cost",
    "vectorization-enabled",
    "batch-size",
];

pub struct LakeTable {
    pub version: Version,
    pub(crate) context: Context,
    pub(super) parquet: ParquetTable,
    /// The columns that are constant within every file.
    pub(super) constants: Partitions,
    /// Whether it was asked for as of some version.
    pub(super) is_pinned: bool,
    /// If only some files are read: for each, by its position, the further rows that are left out.
    pub(super) only: Option<BTreeMap<usize, RoaringTreemap>>,
    /// The filters of each scan so far, if they are noted.
    pub(super) scans: Option<Mutex<Vec<Vec<Expr>>>>,
}

impl LakeTable {
    /// The latest version, or `None` if there is no such table.
    pub async fn find(context: &Context, address: &Address) -> Result<Option<Arc<Self>>> {
        address
            .load(context, &Travel::Latest)
            .await?
            .map(|version| Self::new(context, version).map(Arc::new))
            .transpose()
    }

    pub async fn open(context: &Context, address: &Address, mut options: Options) -> Result<Option<Arc<Self>>> {
        let travel = Travel::take(context, &mut options)?;
        options.pass_over(&INERT_OPTIONS);
        options.finish()?;
        let Some(version) = address.load(context, &travel).await? else { return Ok(None) };
        Ok(Some(Arc::new(Self { is_pinned: travel != Travel::Latest, ..Self::new(context, version)? })))
    }

    /// `None` if the source is plain files.
    pub(crate) async fn of_source(context: &Context, source: &Source) -> Result<Option<Arc<Self>>> {
        let address = match (source.format, &source.paths[..]) {
            (Some(format), [path]) => Address::of(format, path)?,
            (Some(format), _) if format.has_log() => return plan_err!("a table in the format {format:?} has one path"),
            (None, [path]) => Address::detect(context, path).await?,
            _ => None,
        };
        let Some(address) = address else { return Ok(None) };
        if source.schema.is_some() {
            return Err(about(&address, "the table's log has its columns, so no schema can be given"));
        }
        let missing = || blame(PATH_NOT_FOUND, &address, format!("there is no {:?} table here", address.format()));
        Self::open(context, &address, source.options.clone()).await?.ok_or_else(missing).map(Some)
    }

    /// A table without rows, which exists once a transaction on it has committed.
    pub async fn draft(context: &Context, address: &Address, definition: &Definition) -> Result<Arc<Self>> {
        Self::new(context, address.draft(context, definition).await?).map(Arc::new)
    }

    pub(super) fn new(context: &Context, version: Version) -> Result<Self> {
        let schema = Arc::new(Schema::new(version.definition.columns.iter().map(noted_column).collect::<Vec<_>>()));
        let mut fields = Vec::new();
        let mut columns = Vec::new();
        for field in schema.fields() {
            let values: Option<Vec<_>> =
                version.files.iter().map(|file| version.constant(file, field.name()).cloned()).collect();
            if let Some(values) = values.filter(|values| !values.is_empty()) {
                columns.push(array_of(values.into_iter().map(Some).collect(), field.data_type())?);
                fields.push(Arc::clone(field));
            }
        }
        let length = RecordBatchOptions::new().with_row_count(Some(version.files.len()));
        let constants =
            Partitions::of_values(RecordBatch::try_new_with_options(Arc::new(Schema::new(fields)), columns, &length)?);
        let parquet = ParquetTable::mapped(context, schema, version.mapping.clone())?;
        Ok(Self { version, context: context.clone(), parquet, constants, is_pinned: false, only: None, scans: None })
    }

    pub fn schema(&self) -> SchemaRef {
        self.parquet.schema()
    }

    pub fn definition(&self) -> &Definition {
        &self.version.definition
    }

    pub fn exists(&self) -> bool {
        self.version.log.exists()
    }

    pub fn is_pinned(&self) -> bool {
        self.is_pinned
    }

    /// The latest version, unless another was asked for.
    pub async fn refreshed(self: &Arc<Self>) -> Result<Arc<Self>> {
        if self.is_pinned || self.version.log.is_latest(&self.context).await? {
            return Ok(Arc::clone(self));
        }
        let address = &self.version.address;
        Self::find(&self.context, address).await?.ok_or_else(|| blame(PATH_NOT_FOUND, address, "the table is gone"))
    }

    pub async fn history(&self, limit: Option<usize>) -> Result<(Vec<Field>, Vec<RecordBatch>)> {
        history::rows(&self.version.log.history(&self.context, limit.unwrap_or(usize::MAX)).await?)
    }

    /// The table's columns, then the number of each row's file and its position there.
    pub fn with_positions(self: &Arc<Self>) -> (Arc<dyn TableProvider>, Vec<Field>) {
        let places =
            [Field::new(FILE_NUMBER, Type::BigInt, true), Field::new(FileFact::RowIndex.column(), Type::BigInt, true)];
        let fields: Vec<Field> = self.definition().columns.iter().map(Field::as_nullable).chain(places).collect();
        let schema = Arc::new(Schema::new(fields.iter().map(noted_column).collect::<Vec<_>>()));
        (Arc::new(Provider { table: self.clone(), schema }), fields)
    }

    /// The rows that some files, given by their numbers, have beside some others.
    pub fn remainder(&self, mut gone: BTreeMap<usize, RoaringTreemap>) -> Result<Arc<Self>> {
        gone.retain(|file, rows| self.version.files[*file].rows != Some(rows.len()));
        Ok(Arc::new(Self {
            only: Some(gone),
            parquet: self.parquet.clone(),
            ..Self::new(&self.context, self.version.clone())?
        }))
    }

    /// Whether a scan gives the rows of each partition together, as new files would be partitioned.
    pub fn is_grouped(&self) -> bool {
        self.version.equality_deletes.is_empty()
            && self.version.files.iter().all(|file| file.partition.spec == self.version.spec)
    }
}

impl std::fmt::Debug for LakeTable {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{}", self.version.address)
    }
}
