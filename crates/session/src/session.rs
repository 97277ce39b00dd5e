//! A session: settings, tables and views, and the statements that use them.

use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use arrow::array::{ArrayRef, RecordBatch, StringViewArray};
use datafusion::execution::SessionState;
use datafusion::execution::runtime_env::RuntimeEnv;
use itertools::Itertools;
use unskew_binder::Bound;
use unskew_core::profile::Profile;
use unskew_core::settings::Settings;
use unskew_engine::backend::Backend;
use unskew_engine::{Event, FAILURE, Listener};
use unskew_functions::Registry;
use unskew_plan::command::Setting;
use unskew_plan::{Command, Field, Result, Semantics, Statement as Parsed, Type};
use unskew_sql::Parameters;
use unskew_tables::{Context, Manner, Stores};

use crate::catalog::Catalog;
use crate::planner;
use crate::python::{Python, QueryEnvironment};
use crate::query::Query;
use crate::settings::{semantics_of, zone_of};
use crate::stack::on_large_stack;
use crate::statement::Statement;

/// A copy starts with the same settings and temporary views, and changes its own.
#[derive(Clone)]
pub struct Session {
    pub(crate) runtime: Arc<RuntimeEnv>,
    pub(crate) backend: Arc<dyn Backend>,
    pub(crate) listener: Listener,
    pub(crate) registry: Arc<Registry>,
    pub(crate) stores: Arc<Stores>,
    pub(crate) settings: Settings,
    pub(crate) catalog: Catalog,
    pub(crate) python: Python,
    pub(crate) hides_values: bool,
    last_write: Option<Arc<Profile>>,
    stopped_clock: Option<SystemTime>,
}

impl Session {
    pub fn new(
        runtime: Arc<RuntimeEnv>,
        backend: Arc<dyn Backend>,
        listener: Listener,
        registry: Arc<Registry>,
    ) -> Self {
        Self {
            runtime,
            backend,
            listener,
            registry,
            stores: Arc::default(),
            settings: Settings::default(),
            catalog: Catalog::default(),
            python: Python::default(),
            hides_values: false,
            last_write: None,
            stopped_clock: None,
        }
    }

    pub fn registry(&self) -> &Arc<Registry> {
        &self.registry
    }

    pub fn stores(&self) -> Arc<Stores> {
        Arc::clone(&self.stores)
    }

    /// What a query that starts now is parsed and bound with.
    pub fn semantics(&self) -> Result<Semantics> {
        let now = self.stopped_clock.unwrap_or_else(SystemTime::now);
        let query_start = now.duration_since(UNIX_EPOCH).map_or(0, |time| time.as_micros() as i64);
        Ok(Semantics { query_start, database: self.catalog.database(), ..semantics_of(&self.settings)? })
    }

    /// Gives all later queries this moment as their time, for an action that is made of several.
    pub fn stop_clock(&mut self) {
        self.stopped_clock = Some(SystemTime::now());
    }

    /// Keeps the data's values out of the plans and profiles of later queries.
    pub fn hide_values(&mut self) {
        self.hides_values = true;
    }

    /// Plans one statement that has rows.
    pub async fn sql(&mut self, text: &str) -> Result<Query> {
        let refusal = || FAILURE.error("expected one statement that has rows; others go to `execute`");
        let (text, settings) = (text.to_owned(), self.settings.clone());
        let statements = on_large_stack(move || Statement::of_script(&text, settings)).await?;
        let statement = statements.into_iter().exactly_one().map_err(|_| refusal())?;
        self.execute(statement).await?.ok_or_else(refusal)
    }

    /// Parses the text of one statement under the present settings.
    pub async fn parse(&self, text: &str, parameters: Parameters) -> Result<Parsed> {
        let text = text.to_owned();
        let semantics = self.semantics()?;
        on_large_stack(move || unskew_sql::parse_statement(&text, &semantics, &parameters)).await
    }

    /// Carries out a command of a script, or plans its query. Positions in errors count from the script's start.
    pub async fn execute(&mut self, statement: Statement) -> Result<Option<Query>> {
        let query = self.execute_text(statement.text()).await.map_err(|error| statement.place.locate(error))?;
        let query = query.map(|query| query.at(statement.place));
        Ok(if statement.is_query() { query.map(|query| query.with_sql(statement.text())) } else { query })
    }

    /// Unlike a program, a script is not told what it has just set, and gets a plan line by line.
    async fn execute_text(&mut self, text: &str) -> Result<Option<Query>> {
        let command = match self.parse(text, Parameters::default()).await? {
            Parsed::Command(command) => command,
            query => return self.run(query).await,
        };
        match *command {
            Command::Setting(change @ (Setting::Set { .. } | Setting::SetTimeZone(_))) => {
                self.run_setting(change).await.map(|_| None)
            }
            Command::Explain { statement, analyzes } => {
                let plan = self.explain(statement, analyzes).await?;
                let lines = plan.lines().map(|line| vec![line.to_owned()]).collect();
                self.query_of(Self::text_rows(&["plan"], lines)?).map(Some)
            }
            other => self.run(Parsed::Command(Box::new(other))).await,
        }
    }

    /// Carries out a command, or plans a query. A command has a result where Spark's has columns.
    pub async fn run(&mut self, statement: Parsed) -> Result<Option<Query>> {
        let rows = match statement {
            Parsed::Query(relation) => Some(self.bind_owned(relation).await?),
            Parsed::Command(command) => match *command {
                Command::Setting(setting) => self.run_setting(setting).await?,
                Command::Explain { statement, analyzes } => {
                    Some(Self::text_rows(&["plan"], vec![vec![self.explain(statement, analyzes).await?]])?)
                }
                other => self.run_command(other).await?,
            },
        };
        let Some(rows) = rows else { return Ok(None) };
        let query = self.query_of(rows)?;
        query.check().await?;
        Ok(Some(query))
    }

    /// Nothing runs until the query's rows are asked for.
    pub fn query_of(&self, rows: Bound) -> Result<Query> {
        Query::new(self, rows)
    }

    /// The profile of the query whose rows the last command wrote.
    pub fn take_write_profile(&mut self) -> Option<Profile> {
        self.last_write.take().map(Arc::unwrap_or_clone)
    }

    pub(crate) fn note_profile(&mut self, write: &Query) {
        self.last_write = Some(Arc::new(write.profile()));
    }

    pub(crate) fn state(&self) -> Arc<SessionState> {
        planner::state(Arc::clone(&self.runtime), self.stores(), QueryEnvironment(self.python_environment()))
    }

    pub(crate) fn context(&self, manner: Manner) -> Result<Context> {
        let zone = zone_of(&self.settings)?;
        Ok(Context { stores: self.stores(), settings: self.settings.clone(), zone, manner })
    }

    pub(crate) fn warn(&self, warning: String) {
        (self.listener)(Event::Warning(warning));
    }

    /// A command's result, whose columns are strings.
    pub(crate) fn text_rows(columns: &[&str], rows: Vec<Vec<String>>) -> Result<Bound> {
        let column = |(index, name): (usize, &&str)| {
            let cells: StringViewArray = rows.iter().map(|row| row.get(index)).collect();
            ((*name).to_owned(), Arc::new(cells) as ArrayRef)
        };
        let batch = RecordBatch::try_from_iter(columns.iter().enumerate().map(column))?;
        Bound::rows(columns.iter().map(|name| Field::new(*name, Type::String, false)).collect(), vec![batch])
    }
}
