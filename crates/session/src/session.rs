//! A session: settings, tables and views, and the statements that use them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::SystemTime;

use arrow::array::{ArrayRef, RecordBatch, StringViewArray};
use datafusion::execution::SessionState;
use datafusion::execution::runtime_env::RuntimeEnv;
use unskew_binder::Bound;
use unskew_core::profile::Profile;
use unskew_core::settings::Settings;
use unskew_engine::backend::Backend;
use unskew_engine::{Event, Listener};
use unskew_functions::Registry;
use unskew_plan::python::Function;
use unskew_plan::{Field, Result, Statement as Parsed, Type};
use unskew_python::{Artifact, SessionId};
use unskew_sql::Parameters;
use unskew_stores::Stores;

use crate::catalog::Catalog;
use crate::planner;
use crate::planner::QueryEnvironment;
use crate::stack::on_large_stack;

pub type Functions = Arc<BTreeMap<String, Arc<Function>>>;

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
    pub(crate) last_write: Option<Arc<Profile>>,
    pub(crate) stopped_clock: Option<SystemTime>,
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

    /// Gives all later queries this moment as their time, for an action that is made of several.
    pub fn stop_clock(&mut self) {
        self.stopped_clock = Some(SystemTime::now());
    }

    /// Keeps the data's values out of the plans and profiles of later queries.
    pub fn hide_values(&mut self) {
        self.hides_values = true;
    }

    /// Parses the text of one statement under the present settings.
    pub async fn parse(&self, text: &str, parameters: Parameters) -> Result<Parsed> {
        let text = text.to_owned();
        let semantics = self.semantics()?;
        on_large_stack(move || unskew_sql::parse_statement(&text, &semantics, &parameters)).await
    }

    /// The profile of the query whose rows the last command wrote.
    pub fn take_write_profile(&mut self) -> Option<Profile> {
        self.last_write.take().map(Arc::unwrap_or_clone)
    }

    pub(crate) fn state(&self) -> Arc<SessionState> {
        planner::state(Arc::clone(&self.runtime), self.stores(), QueryEnvironment(self.python_environment()))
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

/// Copies of a session share its workers.
#[derive(Clone, Default)]
pub struct Python {
    pub(crate) session: Arc<SessionId>,
    pub functions: Functions,
    pub table_functions: Functions,
    pub(crate) artifacts: Vec<Artifact>,
}
