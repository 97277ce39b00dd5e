//! Chooses a version's files by what its log says of them, and has our own scan read them.

use std::sync::Arc;

use arrow::array::{ArrayRef, UInt64Array};
use arrow::datatypes::{DataType, Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::Expr;
use datafusion::physical_plan::ExecutionPlan;
use itertools::Itertools;
use roaring::RoaringTreemap;
use unskew_plan::FileFact;

use super::LakeTable;
use super::table::FILE_NUMBER;
use super::version::{Bounds, LakeFile};
use crate::data_file::DataFile;
use crate::file_facts;
use crate::parquet::{Known, Pruner};
use crate::provider::{Scannable, filter_on};
use crate::scalar::Scalar;
use crate::scalar::array_of;
use crate::scan::{Amendments, Decoder, Part, Reader, ScanExec, Split};

/// A file that is to be read.
pub struct Chosen<'a> {
    pub file: &'a LakeFile,
    pub deleted: RoaringTreemap,
    /// Columns that neither the file nor the table has.
    pub labels: Vec<(&'static str, ScalarValue)>,
}

#[async_trait]
impl Scannable for LakeTable {
    async fn scan_columns(
        &self,
        state: &dyn Session,
        schema: SchemaRef,
        filters: &[Expr],
    ) -> Result<Arc<dyn ExecutionPlan>> {
        if let Some(scans) = &self.scans {
            scans.lock().push(filters.to_vec());
        }
        let mut numbers = self.surviving(state, filters)?;
        numbers.retain(|number| self.only.as_ref().is_none_or(|only| only.contains_key(number)));
        let files = numbers.iter().map(|number| &self.version.files[*number]).collect_vec();
        let deleted = self.version.log.deleted_rows(&self.context, &files).await?;
        let choose = |(number, mut deleted): (usize, RoaringTreemap)| {
            if let Some(gone) = self.only.as_ref().and_then(|only| only.get(&number)) {
                deleted |= gone;
            }
            Chosen { file: &self.version.files[number], deleted, labels: vec![(FILE_NUMBER, (number as i64).into())] }
        };
        self.scan_without_equal_rows(state, schema, filters, numbers.into_iter().zip(deleted).map(choose).collect())
            .await
    }
}

impl LakeTable {
    /// The positions of the files that may hold a row which passes the filters.
    pub(super) fn surviving(&self, state: &dyn Session, filters: &[Expr]) -> Result<Vec<usize>> {
        let numbers = self.constants.prune(state, filters)?;
        let schema = self.stored_among(&self.schema());
        let Some(pruner) = filter_on(state, filters, &schema)?.and_then(|filter| Pruner::new(&filter, &schema)) else {
            return Ok(numbers);
        };
        let files = numbers.iter().map(|number| &self.version.files[*number]).collect_vec();
        let declared =
            |column: &usize| self.definition().columns.iter().find(|field| field.name == *schema.field(*column).name());
        let columns = pruner.columns();
        let bounds = self.version.log.bounds(&files, &columns.iter().filter_map(declared).collect_vec());
        let known: Vec<Known> = columns
            .iter()
            .zip(bounds)
            .map(|(column, bounds)| known(bounds, schema.field(*column).data_type()))
            .collect();
        let rows: ArrayRef = Arc::new(files.iter().map(|file| file.rows).collect::<UInt64Array>());
        let known_of =
            |column| columns.iter().position(|it| *it == column).map(|at| known[at].clone()).unwrap_or_default();
        Ok(numbers
            .into_iter()
            .zip(pruner.stretches(&rows, known_of))
            .filter_map(|(number, is_kept)| is_kept.then_some(number))
            .collect())
    }

    /// Those of some columns that are read from the files.
    fn stored_among(&self, columns: &Schema) -> SchemaRef {
        let own = self.schema();
        let is_stored = |name: &str| own.index_of(name).is_ok() && self.constants.column(name).is_none();
        Arc::new(Schema::new(columns.fields().iter().filter(|field| is_stored(field.name())).cloned().collect_vec()))
    }

    pub(super) async fn scan_data(
        &self,
        state: &dyn Session,
        schema: SchemaRef,
        filters: &[Expr],
        files: Vec<Chosen<'_>>,
    ) -> Result<ScanExec> {
        let stored = self.stored_among(&schema);
        let filter = filter_on(state, filters, &stored)?;
        self.scan_files(Reader { filter, ..self.reader(schema, stored) }, files).await
    }

    pub(super) fn reader(&self, schema: SchemaRef, stored: SchemaRef) -> Reader {
        let decoder = Decoder::Parquet(self.parquet.decoder());
        Reader {
            table: std::ptr::from_ref(self).addr(),
            decoder,
            schema,
            stored,
            filter: None,
            key_filters: Vec::new(),
        }
    }

    pub(super) async fn scan_files(&self, reader: Reader, files: Vec<Chosen<'_>>) -> Result<ScanExec> {
        let measured = files.iter().map(|chosen| measured(&chosen.file.file)).collect_vec();
        let defaults = self.defaults(&reader.stored, &files, &measured).await?;
        // A footer would take a column that its file lacks for NULL.
        let filter = reader.filter.as_ref().filter(|_| defaults.iter().all(Vec::is_empty));
        let row_groups = self.parquet.row_groups(&measured.iter().collect_vec(), filter, &reader.stored).await?;
        let others =
            reader.schema.fields().iter().filter(|field| reader.stored.index_of(field.name()).is_err()).collect_vec();
        let mut splits = Vec::new();
        for (chosen, file, defaults, row_groups) in itertools::izip!(files, measured, defaults, row_groups) {
            let value = |name: &str| match FileFact::of_column(name) {
                Some(fact) => file_facts::value(fact, &file).transpose(),
                None => {
                    let label = chosen.labels.iter().find(|(label, _)| *label == name).map(|(_, value)| value);
                    label.or_else(|| self.version.constant(chosen.file, name)).cloned().map(Ok)
                }
            };
            let partition_values: Vec<_> = others.iter().filter_map(|field| value(field.name())).try_collect()?;
            let is_amended = !chosen.deleted.is_empty() || !defaults.is_empty();
            let amendments = is_amended.then(|| Arc::new(Amendments { deleted: chosen.deleted, defaults }));
            splits.extend(row_groups.into_iter().map(|group| Split {
                file: file.clone(),
                part: Part::RowGroup(group),
                partition_values: partition_values.clone(),
                amendments: amendments.clone(),
            }));
        }
        Ok(ScanExec::new(reader, splits))
    }

    /// For each file, the values of those columns that it lacks, from its partition or the column's default.
    async fn defaults(
        &self,
        stored: &Schema,
        files: &[Chosen<'_>],
        measured: &[DataFile],
    ) -> Result<Vec<Vec<(String, Scalar)>>> {
        let value = |file, name: &String| self.version.constant(file, name).or(self.version.defaults.get(name));
        let names = stored.fields().iter().map(|field| field.name());
        let names = names.filter(|name| files.iter().any(|chosen| value(chosen.file, name).is_some())).collect_vec();
        if names.is_empty() {
            return Ok(vec![Vec::new(); files.len()]);
        }
        let lacking = self.parquet.lacking(measured.to_vec(), &names).await?;
        let values = files.iter().zip(lacking).map(|(chosen, names)| {
            names
                .into_iter()
                .filter_map(|name| Some((name.clone(), Scalar(value(chosen.file, &name)?.clone()))))
                .collect()
        });
        Ok(values.collect())
    }
}

/// Tools that rewrite a copied table's files leave the old sizes in its log. On disk, asking costs next to nothing.
fn measured(file: &DataFile) -> DataFile {
    let found = file.location.local().and_then(|path| std::fs::metadata(path).ok());
    DataFile { size: found.map_or(file.size, |found| found.len()), ..file.clone() }
}

fn known(bounds: Vec<Bounds>, data_type: &DataType) -> Known {
    Known {
        nulls: Some(Arc::new(bounds.iter().map(|file| file.nulls).collect::<UInt64Array>())),
        least: array_of(bounds.iter().map(|file| file.least.clone()).collect(), data_type).ok(),
        greatest: array_of(bounds.into_iter().map(|file| file.greatest).collect(), data_type).ok(),
    }
}
