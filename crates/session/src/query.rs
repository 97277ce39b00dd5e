//! A bound query, and the ways to run it.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::array::timezone::Tz;
use arrow::datatypes::{DataType, FieldRef, Schema, SchemaRef};
use datafusion::execution::SessionState;
use datafusion::physical_plan::displayable;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use unskew_binder::Bound;
use unskew_core::privacy::hide_values;
use unskew_core::profile::Profile;
use unskew_core::progress::Progress;
use unskew_engine::backend::Backend;
use unskew_engine::operators::batch_of;
use unskew_engine::{Driver, Fragment, Record, bare_outline, error_of, raised};
use unskew_plan::{Field, Result};
use unskew_tables::Source;
use unskew_tables::catalog::{Change, Entry, TableName, Warehouse};
use unskew_tables::{Context, Destination, FileTable, FolderWrite, Manner, Output, SaveMode};
use unskew_values::{arrow_field, arrow_schema, conform};

use crate::columns;
use crate::executor::Run;
use crate::planner::physical_plan;
use crate::session::Session;
use crate::stack::on_large_stack;
use crate::statement::Place;

const MAX_RESTARTS: usize = 3;

/// A query that has been checked and bound. It runs when its rows are asked for.
#[derive(Clone)]
pub struct Query {
    bound: Bound,
    /// As it was. A write to a table with a log binds further queries.
    session: Session,
    sql: Option<Arc<str>>,
    place: Place,
    state: Arc<SessionState>,
    /// The settings, the zone and the stores that the session had.
    context: Context,
    hides_values: bool,
    backend: Arc<dyn Backend>,
    record: Arc<Record>,
}

impl Query {
    pub(crate) fn new(session: &Session, bound: Bound) -> Result<Self> {
        Ok(Self {
            bound,
            session: session.clone(),
            sql: None,
            place: Place::default(),
            state: session.state(),
            context: session.context(Manner::Detect)?,
            hides_values: session.hides_values,
            backend: Arc::clone(&session.backend),
            record: Arc::new(Record::new(session.settings.changed(), Arc::clone(&session.listener))),
        })
    }

    /// Notes the text for the profile.
    pub fn with_sql(self, sql: &str) -> Self {
        Self { sql: Some(sql.into()), ..self }
    }

    pub(crate) fn at(self, place: Place) -> Self {
        Self { place, ..self }
    }

    pub fn bound(&self) -> &Bound {
        &self.bound
    }

    /// The result's columns, with Spark's types.
    pub fn fields(&self) -> Vec<Field> {
        self.bound.fields()
    }

    /// The columns of [`Query::rows`]. What Arrow cannot say of a type is in its field's metadata.
    pub fn schema(&self) -> SchemaRef {
        self.schema_of(self.fields())
    }

    fn schema_of(&self, fields: Vec<Field>) -> SchemaRef {
        let fields: Vec<_> = fields.into_iter().map(|field| Field { nullable: true, ..field }).collect();
        self.in_own_zone(&arrow_schema(&fields))
    }

    fn in_own_zone(&self, columns: &Schema) -> SchemaRef {
        // Arrow knows fewer spellings of a zone than Spark.
        let zone = if self.context.zone.parse::<Tz>().is_ok() { &self.context.zone } else { "UTC" };
        let fields: Vec<_> = columns.fields().iter().map(|field| in_zone(field, zone)).collect();
        Arc::new(Schema::new(fields))
    }

    fn layout(&self) -> SchemaRef {
        Arc::new(Schema::new(self.fields().iter().map(arrow_field).collect::<Vec<_>>()))
    }

    pub fn tables(&self) -> Vec<Arc<FileTable>> {
        columns::file_tables(&self.bound)
    }

    /// Fails if the query uses a column of a type that cannot be read. Running it checks this too.
    pub async fn check(&self) -> Result<()> {
        if columns::are_all_readable(&self.bound) {
            return Ok(());
        }
        let query = self.clone();
        on_large_stack(move || columns::check_types(&query.bound, &query.state)).await
    }

    /// Runs the query. Instants are marked with the session's zone. Dropping the stream stops the query and frees what
    /// it holds.
    pub fn rows(&self) -> BoxStream<'static, Result<RecordBatch>> {
        self.rows_as(self.schema())
    }

    /// As [`Query::rows`], in the layouts that all kernels expect.
    pub fn batches(&self) -> BoxStream<'static, Result<RecordBatch>> {
        self.rows_as(self.layout())
    }

    pub async fn collect(&self) -> Result<Vec<RecordBatch>> {
        self.batches().try_collect().await
    }

    /// Runs the query, and keeps its rows in the shuffle for as long as the result, or a plan that reads it, lives.
    pub async fn store(&self) -> Result<Bound> {
        let stored = self.running(|run, rows| async move { run.store_rows(rows).await }).await?;
        Bound::scan("stored", stored.table, self.bound.declared_fields())
    }

    /// Runs the query into a file, whose extension gives the format, a table with a log, or else a folder of Parquet files.
    /// The output appears only once the query has succeeded.
    pub async fn write(&self, path: &str, mode: SaveMode, partition_by: &[String]) -> Result<()> {
        let partition_by = partition_by.to_vec();
        self.write_as_typed(Destination { path: path.to_owned(), mode, partition_by, ..Destination::default() }).await
    }

    /// For a path that a person has typed, which may end in options such as `?format=delta&mergeSchema=true`.
    pub async fn write_as_typed(&self, mut destination: Destination) -> Result<()> {
        let Source { paths, format, options, .. } = Source::parse(&destination.path).map_err(error_of)?;
        if paths.concat() != destination.path {
            destination = Destination { path: paths.concat(), format, options, ..destination };
        }
        self.write_to(destination, Manner::Detect).await
    }

    pub async fn write_to(&self, mut destination: Destination, manner: Manner) -> Result<()> {
        if let Some(address) = self.session.lake_at(&destination.path, destination.format).await? {
            return Box::pin(self.session.save_to_lake(self, &address, destination)).await;
        }
        let context = Context { manner, ..self.context.clone() };
        destination.inputs.extend(self.tables().iter().flat_map(|table| table.sightings()));
        let schema = self.schema_of(self.bound.declared_fields());
        match Output::prepare(&context, destination, Arc::clone(&schema)).await.map_err(error_of)? {
            Output::File(file) => {
                let rows = RecordBatchStreamAdapter::new(Arc::clone(&schema), self.rows_as(schema).map_err(raised));
                file.write(Box::pin(rows)).await.map_err(error_of)
            }
            Output::Folder(folder) => self.write_folder(*folder).await,
        }
    }

    /// Runs the query, which has the entry's columns, into a table of the warehouse.
    pub(crate) async fn write_table(
        &self,
        warehouse: &Warehouse,
        name: TableName,
        entry: Entry,
        change: Change,
    ) -> Result<()> {
        let context = Context { manner: Manner::Spark, ..self.context.clone() };
        let inputs = self.tables().iter().flat_map(|table| table.sightings()).collect();
        let schema = self.in_own_zone(&arrow_schema(&entry.columns));
        let Some((write, folder)) = warehouse.begin_write(&context, name, entry, change, schema, inputs).await? else {
            return Ok(());
        };
        let (folder, written) = self.stage(folder).await?;
        write.commit(folder, written).await
    }

    async fn write_folder(&self, folder: FolderWrite) -> Result<()> {
        let (folder, written) = self.stage(folder).await?;
        folder.commit(&written).await.map_err(error_of)
    }

    /// Has the tasks write their files, which do not count yet. Gives the folder back with what describes them.
    async fn stage(&self, folder: FolderWrite) -> Result<(FolderWrite, Vec<RecordBatch>)> {
        let writers = folder.writers();
        match self.in_one_run(async |run| run.stage_files(&self.bound, &writers).await).await {
            Ok(written) => Ok((folder, written)),
            Err(error) => {
                folder.abandon().await;
                Err(error)
            }
        }
    }

    /// What the query has done so far: everything, once its rows have been read or written.
    pub fn profile(&self) -> Profile {
        self.shown(self.record.profile())
    }

    fn progress(&self) -> Progress {
        let Progress { profile, running } = self.record.progress();
        Progress { profile: self.shown(profile), running }
    }

    fn shown(&self, mut profile: Profile) -> Profile {
        profile.sql = self.sql.as_deref().map(str::to_owned);
        if self.hides_values {
            hide_values(&mut profile);
            profile.sql = self.shape();
        }
        self.context.settings.secrets().scrub_profile(&mut profile);
        profile
    }

    /// The SQL with its literals aside, which is the same from run to run.
    pub fn shape(&self) -> Option<String> {
        let shape = unskew_sql::written::without_literals(self.sql.as_ref()?).ok()?;
        Some(self.context.settings.secrets().scrub(&shape))
    }

    /// The plans before any stage has run. The result's comes last, after those of its subqueries and shared rows.
    pub async fn first_plan(&self) -> Result<String> {
        self.check().await?;
        let bound = self.bound.clone();
        let mut text = String::new();
        for draft in on_large_stack(move || Ok(bound.program()?.drafts())).await? {
            let plan = physical_plan(&self.state, draft).await?;
            text += "AdaptivePlan isFinalPlan=false\n";
            text += &match self.hides_values {
                true => bare_outline(&plan).tree(),
                false => displayable(plan.as_ref()).indent(false).to_string(),
            };
        }
        Ok(self.context.settings.secrets().scrub(&text))
    }

    fn rows_as(&self, schema: SchemaRef) -> BoxStream<'static, Result<RecordBatch>> {
        let query = self.clone();
        let first_rows = |run: Arc<Run>, rows| async move {
            let mut rest = run.driver.stream(rows);
            let first = rest.try_next().await.map_err(|error| run.failure(error))?;
            Ok(stream::iter(first).map(Ok).chain(rest))
        };
        let started = async move {
            let rows = query.running(first_rows).await?;
            Result::<_>::Ok(rows.map_err(move |error| query.place.locate(error_of(error))))
        };
        stream::once(started).try_flatten().map(move |batch| relabelled(batch?, &schema)).boxed()
    }

    /// Gives `finish` the last stage.
    async fn running<T, F: Future<Output = Result<T>>>(&self, finish: impl Fn(Arc<Run>, Fragment) -> F) -> Result<T> {
        let finish = &finish;
        self.in_one_run(|run| async move { finish(Arc::clone(&run), run.last_stage(&self.bound).await?).await }).await
    }

    /// Starts over when stages turn out to be void. That is only right while no row has left the engine.
    pub(crate) async fn in_one_run<T, F: Future<Output = Result<T>>>(&self, work: impl Fn(Arc<Run>) -> F) -> Result<T> {
        self.check().await?;
        let query = self.clone();
        unskew_activity::note_run(move || query.progress());
        let mut restarts = 0;
        loop {
            let run = Arc::new(self.begin().await?);
            let outcome = work(Arc::clone(&run)).await;
            if !run.is_void() || restarts == MAX_RESTARTS {
                return outcome.map_err(|error| self.place.locate(error));
            }
            restarts += 1;
        }
    }

    async fn begin(&self) -> Result<Run> {
        let runner = self.backend.begin(Arc::clone(&self.state), Arc::clone(&self.record)).await.map_err(error_of)?;
        let tuning = self.context.settings.tuning(runner.slots());
        self.record.restart(tuning.slots);
        let driver = Driver::new(runner, tuning, Arc::clone(&self.record), Arc::clone(&self.context.stores));
        Ok(Run::new(driver, Arc::clone(&self.state)))
    }
}

/// The same rows under the result's names.
fn relabelled(batch: RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let columns = batch.columns().iter().zip(schema.fields()).map(|(column, field)| conform(column, field.data_type()));
    batch_of(schema, columns.collect::<Result<_>>()?, batch.num_rows()).map_err(error_of)
}

fn in_zone(field: &FieldRef, zone: &str) -> FieldRef {
    let data_type = match field.data_type() {
        DataType::Timestamp(unit, Some(_)) => DataType::Timestamp(*unit, Some(zone.into())),
        DataType::List(item) => DataType::List(in_zone(item, zone)),
        DataType::Map(entry, is_sorted) => DataType::Map(in_zone(entry, zone), *is_sorted),
        DataType::Struct(members) => DataType::Struct(members.iter().map(|member| in_zone(member, zone)).collect()),
        _ => return Arc::clone(field),
    };
    Arc::new(field.as_ref().clone().with_data_type(data_type))
}
