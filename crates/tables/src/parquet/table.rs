//! The schema of a set of Parquet files, and which of their row groups a query must read.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::{DataFusionError, Result};
use datafusion::physical_expr::PhysicalExprRef;
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use unskew_core::rules::proportion;
use unskew_stores::Stores;

use super::decoder::ParquetDecoder;
use super::footer::{Fault, Footer, Footers, RowGroup, Summary};
use super::input::{Input, Purpose, REQUESTS_AT_ONCE};
use super::layout::{Layout, check_readable};
use super::mapping::Mapping;
use super::merge::Merged;
use super::panics::caught;
use super::projection::Projection;
use super::pruning::Pruner;
use super::rules::{OTHER_FORMATS_OPTIONS, Rules, is_on};
use super::shape::Found;
use crate::conditions::{CANNOT_MERGE_SCHEMAS, UNABLE_TO_INFER_SCHEMA, blame, refuse, within};
use crate::context::{Context, Manner};
use crate::data_file::DataFile;
use crate::options::Options;
use crate::types::table_column;

/// A thread takes this many local files at a time, because one is done sooner than it is handed over.
const LOCAL_FILES_A_TURN: usize = 64;

#[derive(Clone)]
pub struct ParquetTable {
    reader: FooterReader,
    schema: SchemaRef,
    /// Where the schema is to be that of all files and is not yet: the files that it covers, by position. A damaged one
    /// has no layout.
    covered: Option<BTreeMap<usize, Option<Arc<Layout>>>>,
}

impl ParquetTable {
    /// Through PySpark the columns are those of the first file, as in Spark. On the command line they are those of all
    /// files, but where queries may pass over partitions, [`Self::covering`] adds a file's only once it is needed.
    pub async fn open(
        context: &Context,
        files: &[DataFile],
        is_partitioned: bool,
        given: Option<SchemaRef>,
        options: &mut Options,
    ) -> Result<Self> {
        let footers = Arc::new(Footers::new(Rules::new(context, options)?));
        let reader = FooterReader { stores: Arc::clone(&context.stores), footers };
        let merges = options.flag("mergeSchema")?;
        options.pass_over(&["compression"]);
        options.pass_over(OTHER_FORMATS_OPTIONS);

        let mut table = Self { reader, schema: Arc::new(Schema::empty()), covered: None };
        if let Some(given) = given {
            table.schema = given;
            return Ok(table);
        }
        let mut by_path = files.iter().sorted_by_cached_key(|file| file.location.to_string()).cloned().collect_vec();
        if by_path.is_empty() {
            return refuse(UNABLE_TO_INFER_SCHEMA, "there is no Parquet file to take the columns from; give a schema");
        }
        match (context.manner, merges) {
            (Manner::Detect, None) if is_partitioned => return table.covering_the_ends(files).await,
            (Manner::Detect, None) | (_, Some(true)) => {}
            (Manner::Spark, None) if is_on(context, "spark.sql.parquet.mergeSchema") => {}
            (Manner::Spark, None) | (_, Some(false)) => by_path.truncate(1),
        }
        let layout = |reader: FooterReader, file| async move { Ok(reader.summary(file).await?.layout) };
        let layouts = table.reader.each(by_path.clone(), layout).await?;
        table.schema = merged(by_path.iter().zip(&layouts))?;
        Ok(table)
    }

    /// Files whose columns a Delta or Iceberg log gives.
    pub fn mapped(context: &Context, schema: SchemaRef, mapping: Mapping) -> Result<Self> {
        let footers = Arc::new(Footers::new(Rules::new(context, &mut Options::default())?.mapped(mapping)));
        Ok(Self { reader: FooterReader { stores: Arc::clone(&context.stores), footers }, schema, covered: None })
    }

    /// For each file, those of some columns that it does not have.
    pub async fn lacking(&self, files: Vec<DataFile>, names: &[&String]) -> Result<Vec<Vec<String>>> {
        let layout = |reader: FooterReader, file| async move { Ok(reader.summary(file).await?.layout) };
        let lacking = |layout: &Arc<Layout>| {
            names
                .iter()
                .filter(|name| matches!(layout.names.find(name), Found::Missing))
                .map(|name| (*name).clone())
                .collect()
        };
        Ok(self.reader.each(files, layout).await?.iter().map(lacking).collect())
    }

    pub fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    pub fn decoder(&self) -> ParquetDecoder {
        ParquetDecoder { footers: Arc::clone(&self.reader.footers) }
    }

    /// Whether files that have not been looked at could change the schema.
    pub fn is_provisional(&self) -> bool {
        self.covered.is_some()
    }

    /// This table with the columns of the `chosen` among its `files` too. A damaged file fails only a query that reads it.
    pub async fn covering(&self, files: &[DataFile], chosen: impl IntoIterator<Item = usize>) -> Result<Self> {
        let Some(mut covered) = self.covered.clone() else { return Ok(self.clone()) };
        let new = chosen.into_iter().filter(|file| !covered.contains_key(file)).unique().collect_vec();
        let layout = |reader: FooterReader, file| async move {
            match reader.summary(file).await {
                Ok(summary) => Ok(Some(summary.layout)),
                Err(Fault::Damaged(_)) => Ok(None),
                Err(Fault::Other(error)) => Err(error),
            }
        };
        let layouts = self.reader.each(new.iter().map(|file| files[*file].clone()).collect(), layout).await?;
        covered.extend(new.into_iter().zip(layouts));

        let schema = merged(covered.iter().filter_map(|(file, layout)| Some((&files[*file], layout.as_ref()?))))?;
        let covered = Some(covered).filter(|covered| covered.len() < files.len());
        Ok(Self { reader: self.reader.clone(), schema, covered })
    }

    /// The oldest and the newest partition usually have every column between them.
    async fn covering_the_ends(self, files: &[DataFile]) -> Result<Self> {
        let start = Self { covered: Some(BTreeMap::new()), ..self };
        let mut table = start.covering(files, [0, files.len() - 1]).await?;
        if table.schema.fields().is_empty() {
            table = table.covering(files, 0..files.len()).await?;
        }
        if table.schema.fields().is_empty() {
            table.reader.summary(files[0].clone()).await?;
        }
        Ok(table)
    }

    /// For each file, the row groups that may hold rows which pass `filter`, a condition on `columns`.
    pub async fn row_groups(
        &self,
        files: &[&DataFile],
        filter: Option<&PhysicalExprRef>,
        columns: &SchemaRef,
    ) -> Result<Vec<Vec<RowGroup>>> {
        check_readable(columns)?;
        let pruner = filter.and_then(|filter| Pruner::new(filter, columns)).map(Arc::new);
        let columns = Arc::clone(columns);
        let row_groups =
            move |reader: FooterReader, file| reader.row_groups(file, pruner.clone(), Arc::clone(&columns));
        self.reader.each(files.iter().copied().cloned().collect(), row_groups).await
    }
}

fn merged<'a>(layouts: impl Iterator<Item = (&'a DataFile, &'a Arc<Layout>)>) -> Result<SchemaRef> {
    let mut merged = Merged::default();
    let mut seen = HashSet::new();
    for (file, layout) in layouts {
        if seen.insert(Arc::as_ptr(layout)) {
            merged.add(&layout.fields).map_err(|error| blame(CANNOT_MERGE_SCHEMAS, &file.location, error.message()))?;
        }
    }
    Ok(Arc::new(Schema::new(merged.fields.iter().map(table_column).collect::<Result<Vec<_>>>()?)))
}

/// A file's row groups, where a wide column that is not read counts for nothing.
fn weighed(summary: &Summary, columns: &SchemaRef) -> Vec<RowGroup> {
    let mut row_groups = summary.row_groups.to_vec();
    // Columns that do not fit the file are an error for the task that reads it.
    if let Some(leaf_bytes) = &summary.leaf_bytes
        && let Ok(projection) = Projection::new(&summary.layout, columns)
    {
        let read_bytes = projection.leaves.iter().filter_map(|leaf| leaf_bytes.get(*leaf)).sum();
        let all_bytes = leaf_bytes.iter().sum();
        for group in &mut row_groups {
            group.size.bytes = proportion(group.size.bytes, read_bytes, all_bytes);
        }
    }
    row_groups
}

#[derive(Clone)]
struct FooterReader {
    stores: Arc<Stores>,
    footers: Arc<Footers>,
}

impl FooterReader {
    async fn summary(&self, file: DataFile) -> Result<Summary, Fault> {
        match self.footers.summary(&file) {
            Some(summary) => Ok(summary),
            None => Ok(self.footer(file).await?.summary),
        }
    }

    async fn footer(&self, file: DataFile) -> Result<Footer, Fault> {
        if let Some(footer) = self.footers.footer(&file) {
            return Ok(footer);
        }
        let mut input = Input::open(&self.stores, file).map_err(Fault::Other)?;
        self.footers.read(&mut input, Purpose::Footer).await
    }

    async fn row_groups(
        self,
        file: DataFile,
        pruner: Option<Arc<Pruner>>,
        columns: SchemaRef,
    ) -> Result<Vec<RowGroup>> {
        let Some(pruner) = pruner else { return Ok(weighed(&self.summary(file).await?, &columns)) };
        let location = file.location.clone();
        let Footer { summary, metadata } = self.footer(file).await?;
        let projection = Projection::new(&summary.layout, &columns).map_err(|error| within(location, error))?;
        let mut row_groups = weighed(&summary, &columns);
        // Damaged statistics say nothing.
        if let Ok(is_kept) = caught(|| pruner.row_groups(&projection, &metadata)) {
            row_groups.retain(|group| is_kept[group.index]);
        }
        Ok(row_groups)
    }

    /// Does some work for each file, on all cores. The results are in the files' order.
    async fn each<T, W, F>(&self, files: Vec<DataFile>, work: W) -> Result<Vec<T>>
    where
        T: Send + 'static,
        W: Fn(FooterReader, DataFile) -> F + Clone + Send + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
    {
        let is_local = files.iter().all(|file| file.location.local().is_some());
        let (files_a_turn, turns_at_once) = match is_local {
            true => (LOCAL_FILES_A_TURN, 2 * std::thread::available_parallelism().map_or(1, usize::from)),
            false => (1, REQUESTS_AT_ONCE),
        };
        let reader = self.clone();
        let start = move |turn: Vec<DataFile>| {
            let (reader, work) = (reader.clone(), work.clone());
            let done = stream::iter(turn).then(move |file| work(reader.clone(), file)).try_collect::<Vec<T>>();
            match is_local {
                true => SpawnedTask::spawn_blocking(move || futures::executor::block_on(done)),
                false => SpawnedTask::spawn(done),
            }
        };
        let mut turns = stream::iter(files).chunks(files_a_turn).map(start).buffered(turns_at_once).boxed();
        let mut results = Vec::new();
        while let Some(turn) = turns.next().await {
            results.extend(turn.map_err(|error| DataFusionError::ExecutionJoin(error.into()))??);
        }
        Ok(results)
    }
}
