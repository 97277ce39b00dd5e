//! One call's view of its session, from the client's messages to a query that can run.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use tonic::Status;
use unskew_core::profile::Profile;
use unskew_plan::command::Cache;
use unskew_plan::{Command, Error, Relation, Result, Statement};
use unskew_session::{Query, on_large_stack, stage_table};

use crate::proto;
use crate::session::Session;
use crate::translate::{Observation, Outline, Texts, Translator};

pub struct Request {
    pub session: Arc<Session>,
    /// The settings and views as they were when the call came.
    pub engine: unskew_session::Session,
    pub texts: Texts,
    /// Of the plan that was translated.
    outline: Mutex<Outline>,
    pub observations: Mutex<Vec<Observation>>,
    /// Of the observations that have been measured.
    pub metrics: Mutex<Vec<proto::execute_plan_response::ObservedMetrics>>,
}

impl Request {
    pub fn new(session: Arc<Session>) -> Self {
        let mut engine = session.fork();
        engine.stop_clock();
        Self {
            engine,
            session,
            texts: Texts::default(),
            outline: Mutex::default(),
            observations: Mutex::default(),
            metrics: Mutex::default(),
        }
    }

    /// Translates on a thread of its own, which has room for a deep plan and keeps no other request waiting.
    pub async fn translate<M: Clone + Send + 'static, T: Send + 'static>(
        &self,
        message: &M,
        work: fn(&mut Translator, &M) -> Result<T>,
    ) -> Result<T> {
        let message = message.clone();
        let abandoned = CancellationToken::new();
        let _guard = abandoned.clone().drop_guard();
        let texts = Arc::clone(&self.texts);
        let mut translator = Translator::new(Arc::clone(&self.session), self.engine.clone(), texts, abandoned)?;
        let (result, mut outline) =
            on_large_stack(move || Ok((work(&mut translator, &message)?, translator.into_outline()))).await?;
        self.observations.lock().append(&mut outline.observations);
        *self.outline.lock() = outline;
        Ok(result)
    }

    pub async fn query(&self, message: &proto::Relation) -> Result<Query> {
        self.bind(&self.translate(message, Translator::relation).await?).await
    }

    pub async fn bind(&self, relation: &Relation) -> Result<Query> {
        let query = self.engine.query_of(self.engine.bind(relation).await?)?;
        query.check().await?;
        Ok(query)
    }

    /// Carries out a command. The result is its rows, if it has any.
    pub async fn run(&self, command: Command) -> Result<Option<Query>> {
        if matches!(
            command,
            Command::Insert(_)
                | Command::ChangeRows(_)
                | Command::CreateTable(_)
                | Command::Show(_)
                | Command::Describe(_)
        ) {
            return self.run_aside(self.session.fork(), command).await;
        }
        if matches!(command, Command::Cache(Cache::Clear)) {
            self.session.caches.clear();
        }
        let statement = Statement::Command(Box::new(command));
        let (outcome, paths) =
            self.session.change(async move |engine| (engine.run(statement).await, engine.take_changed_paths())).await;
        self.session.outdate(&paths).await;
        outcome
    }

    /// For a command that changes at most files and the warehouse. It may take long, and others need not wait for it.
    pub async fn run_aside(&self, mut engine: unskew_session::Session, command: Command) -> Result<Option<Query>> {
        let outcome = engine.run(Statement::Command(Box::new(command))).await;
        let paths = engine.take_changed_paths();
        for path in &paths {
            self.session.change(async |engine| engine.note_write(path)).await;
        }
        self.session.outdate(&paths).await;
        if let Some(profile) = engine.take_write_profile() {
            self.record(profile).await;
        }
        outcome
    }

    /// Keeps the profile of a query that has run, for `explain` and for the history.
    pub async fn record(&self, profile: Profile) {
        let outline = std::mem::take(&mut *self.outline.lock());
        let plan: Arc<str> = format!("{}\n{}", profile.plan, stage_table(&profile)).into();
        for id in &outline.outermost {
            self.session.executed.lock().insert(*id, Arc::clone(&plan));
        }
        let application = self.application();
        (self.session.recorder)(format!("{application}, query {:08x}", outline.shape()), profile).await;
    }

    pub fn application(&self) -> &str {
        self.engine.settings().get("spark.app.name").unwrap_or("PySpark")
    }

    pub fn report(&self, error: Error) -> Status {
        self.session.report(error, &self.texts.lock())
    }
}
