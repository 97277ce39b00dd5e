//! A set of files as a DataFusion table.

use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::Result;
use datafusion::datasource::table_schema::TableSchema;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;

use crate::format::{Format, KNOWN};
use crate::listing::{Listing, list_files};
use crate::location::about;
use crate::parquet;
use crate::partitions::Partitions;
use crate::text::{Options, TextTable};

/// Opens a file, folder or glob, which may end in options such as `?sep=;&header=false`.
pub async fn open_table(state: &dyn Session, source: &str) -> Result<Arc<dyn TableProvider>> {
    let (path, options) = Options::split(source).map_err(|cause| about(source, cause))?;
    open_with(state, path, &options).await
}

pub async fn open_with(state: &dyn Session, path: &str, options: &Options) -> Result<Arc<dyn TableProvider>> {
    let mut listing = list_files(state.runtime_env(), path).await?;
    if let Some(base) = &options.base_path {
        let base = crate::location::Location::parse(base)?;
        if !format!("{}/", listing.root).starts_with(&format!("{base}/")) {
            return Err(about(path, format!("it is not within the base path {base}")));
        }
        listing.root = base;
    }
    let format = options.format.map_or_else(|| common_format(&listing), Ok)?;
    let partitions = Partitions::discover(&listing.root, &listing.files)?;
    let (stored, text) = match format {
        Format::Parquet => (parquet::schema(state, &listing).await?, None),
        _ => {
            let table = TextTable::open(state.runtime_env(), &listing, format, options).await?;
            (table.schema(), Some(table))
        }
    };
    // DuckDB also stores a partition column inside the files. As in Spark, the folder's value counts.
    let folders = partitions.0.schema();
    let is_folder = |name: &str| folders.fields().iter().any(|field| field.name().eq_ignore_ascii_case(name));
    let stored: Vec<_> = stored.fields().iter().filter(|field| !is_folder(field.name())).cloned().collect();
    let schema =
        TableSchema::builder(Arc::new(Schema::new(stored))).with_table_partition_cols(folders.fields().clone());
    Ok(Arc::new(FileTable { source: path.to_owned(), listing, partitions, schema: schema.build(), text }))
}

fn common_format(listing: &Listing) -> Result<Format> {
    let first = Format::of_file(listing.files[0].location.as_ref());
    let odd =
        listing.files.iter().find(|file| Format::of_file(file.location.as_ref()).is_none_or(|f| Some(f) != first));
    let (Some(format), None) = (first, odd) else {
        let file = &odd.unwrap_or(&listing.files[0]).location;
        let cause = match Format::of_file(file.as_ref()) {
            None => format!("the name does not end in {KNOWN}; add ?format=parquet, csv or json to the table's path"),
            Some(_) => "the table's other files have another format; choose among them with a glob".to_owned(),
        };
        return Err(about(listing.root.at(file.clone()), cause));
    };
    Ok(format)
}

struct FileTable {
    source: String,
    listing: Listing,
    partitions: Partitions,
    schema: TableSchema,
    /// `None` for Parquet.
    text: Option<TextTable>,
}

impl std::fmt::Debug for FileTable {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&self.source)
    }
}

#[async_trait]
impl TableProvider for FileTable {
    fn schema(&self) -> SchemaRef {
        Arc::clone(self.schema.table_schema())
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> Result<Vec<TableProviderFilterPushDown>> {
        Ok(vec![TableProviderFilterPushDown::Inexact; filters.len()])
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        _limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let chosen = self.partitions.prune(state, filters)?;
        let projection = projection.cloned().unwrap_or_else(|| (0..self.schema().fields().len()).collect());
        match &self.text {
            Some(text) => text.scan(&self.partitions, Arc::new(self.schema().project(&projection)?), &chosen),
            None => {
                parquet::scan(state, &self.listing, &self.partitions, self.schema.clone(), chosen, projection).await
            }
        }
    }
}
