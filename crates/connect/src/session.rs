//! Each client's settings, views, cached rows and running queries.

use crate::uploads::Uploads;
use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::BoxFuture;
use parking_lot::Mutex;
use tonic::Status;
use unskew_core::profile::Profile;
use unskew_plan::{Error, PlanId, Result, fail};
use unskew_session::{Bound, FAILURE};
use unskew_tables::FileTable;
use uuid::Uuid;

use crate::cache::Caches;
use crate::conditions::SESSION_CHANGED;
use crate::operation::Operation;
use crate::proto::fetch_error_details_response::Error as ErrorDetails;
use crate::proto::relation::RelType;
use crate::status;

const MAX_SESSIONS: usize = 10_000;
/// For how many DataFrames a session remembers sources and executed plans.
const REMEMBERED: usize = 500;
/// A client asks for an error's details at once, or never.
const KEPT_ERRORS: usize = 20;

/// Hears the job's name and the profile of each query that has ended well.
pub type Recorder = Arc<dyn Fn(String, Profile) -> BoxFuture<'static, ()> + Send + Sync>;

pub struct Sessions {
    template: unskew_session::Session,
    recorder: Recorder,
    open: Mutex<HashMap<String, Arc<Session>>>,
}

pub struct Session {
    pub id: String,
    /// Tells a client that the session which it knew has been replaced.
    pub server_id: String,
    /// Only ever copied or replaced, so no request waits for another's planning.
    engine: Mutex<unskew_session::Session>,
    /// Held while a copy of `engine` is being changed, so that no change is lost.
    changing: tokio::sync::Mutex<()>,
    pub operations: Mutex<HashMap<String, Arc<Operation>>>,
    pub sources: Mutex<Recent<Arc<Source>>>,
    /// The plans as they ran, for `explain`.
    pub executed: Mutex<Recent<Arc<str>>>,
    /// The DataFrames of `createTable` whose table has been created. A later action on one only reads it.
    pub created: Mutex<Recent<()>>,
    pub checkpoints: Mutex<HashMap<String, Bound>>,
    pub caches: Caches,
    pub uploads: Uploads,
    pub recorder: Recorder,
    errors: Mutex<VecDeque<(String, ErrorDetails)>>,
    last_seen: Mutex<Instant>,
}

/// A read or a `spark.sql`, as it was first bound. As in Spark, a DataFrame keeps the files and views that it found.
pub struct Source {
    pub message: Option<RelType>,
    /// Those that opening a table takes in.
    pub settings: BTreeMap<String, String>,
    pub rows: Bound,
    pub files: Vec<Arc<FileTable>>,
    pub text: Option<Arc<str>>,
    /// The text with its literals aside.
    pub shape: Option<String>,
}

/// Something about each of the newest DataFrames.
pub struct Recent<T>(BTreeMap<PlanId, T>);

impl<T> Default for Recent<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<T: Clone> Recent<T> {
    pub fn get(&self, id: Option<PlanId>) -> Option<T> {
        self.0.get(&id?).cloned()
    }

    pub fn insert(&mut self, id: PlanId, value: T) {
        self.0.insert(id, value);
        if self.0.len() > REMEMBERED {
            self.0.pop_first();
        }
    }
}

impl Session {
    /// A copy of the settings and views, for one request to plan in.
    pub fn fork(&self) -> unskew_session::Session {
        let mut engine = self.engine.lock().clone();
        engine.forget_files();
        engine
    }

    /// Other requests see the change once it is complete.
    pub async fn change<T>(&self, work: impl AsyncFnOnce(&mut unskew_session::Session) -> T) -> T {
        let _turn = self.changing.lock().await;
        let mut engine = self.fork();
        let outcome = work(&mut engine).await;
        *self.engine.lock() = engine;
        outcome
    }

    /// Lets DataFrames and caches see the new files in folders that a command has changed.
    pub async fn outdate(&self, folders: &[String]) {
        let has_changed = |table: &FileTable| folders.iter().any(|folder| table.lies_within(folder));
        self.sources.lock().0.retain(|_, source| !source.files.iter().any(|table| has_changed(table)));
        self.caches.outdate(has_changed).await;
    }

    /// An error as the client may hear it. A store's or a parser's message can quote a credential.
    pub fn report(&self, error: Error, texts: &[Arc<str>]) -> Status {
        let engine = self.engine.lock().clone();
        let scrub = |text: &str| engine.settings().secrets().scrub(text);
        let error = error.reworded(scrub);
        let details = status::details(&error, texts, scrub);
        let id = Uuid::new_v4().to_string();
        let mut errors = self.errors.lock();
        errors.push_front((id.clone(), details));
        errors.truncate(KEPT_ERRORS);
        status::status(&error, Some(id))
    }

    pub fn take_error(&self, id: &str) -> Option<ErrorDetails> {
        let mut errors = self.errors.lock();
        let position = errors.iter().position(|(kept, _)| kept == id)?;
        errors.remove(position).map(|(_, details)| details)
    }

    fn touch(&self) {
        *self.last_seen.lock() = Instant::now();
    }

    /// A session is not idle while its client waits for a query.
    fn is_idle(&self, timeout: Duration) -> bool {
        if self.operations.lock().values().any(|operation| operation.is_attached()) {
            self.touch();
        }
        self.last_seen.lock().elapsed() > timeout
    }

    fn end(&self) {
        for (_, operation) in self.operations.lock().drain() {
            operation.cancel();
        }
    }
}

impl Sessions {
    pub fn new(template: unskew_session::Session, recorder: Recorder) -> Self {
        Self { template, recorder, open: Mutex::default() }
    }

    /// `known` is the server's id for the session, if the client has seen one.
    pub fn find(&self, id: &str, known: Option<&str>) -> Result<Arc<Session>> {
        let mut open = self.open.lock();
        let current = open.get(id).map(|session| session.server_id.as_str());
        if known.is_some_and(|known| !known.is_empty() && current != Some(known)) {
            return fail!(SESSION_CHANGED, "the session has expired or was closed; start a new one");
        }
        if current.is_none() && open.len() >= MAX_SESSIONS {
            return fail!(FAILURE, "the limit of {MAX_SESSIONS} sessions has been reached");
        }
        let session = open.entry(id.to_owned()).or_insert_with(|| Arc::new(self.start(id)));
        session.touch();
        Ok(Arc::clone(session))
    }

    fn start(&self, id: &str) -> Session {
        Session {
            id: id.to_owned(),
            server_id: Uuid::new_v4().to_string(),
            engine: self.template.for_new_client().into(),
            changing: tokio::sync::Mutex::default(),
            operations: Mutex::default(),
            sources: Mutex::default(),
            executed: Mutex::default(),
            created: Mutex::default(),
            checkpoints: Mutex::default(),
            caches: Caches::default(),
            uploads: Uploads::default(),
            recorder: Arc::clone(&self.recorder),
            errors: Mutex::default(),
            last_seen: Mutex::new(Instant::now()),
        }
    }

    pub fn close(&self, id: &str) -> Option<Arc<Session>> {
        self.open.lock().remove(id).inspect(|session| session.end())
    }

    /// Ends idle sessions, and queries that no client reads, for as long as the server runs.
    pub async fn expire(&self, timeout: Duration, detached_timeout: Duration) {
        loop {
            tokio::time::sleep(
                (timeout.min(detached_timeout) / 4).clamp(Duration::from_millis(50), Duration::from_secs(10)),
            )
            .await;
            for session in self.open.lock().values() {
                let operations = session.operations.lock();
                // Its entry stays, or a client that comes back would send the request again.
                for operation in operations.values().filter(|operation| operation.detached_for() > detached_timeout) {
                    operation.abandon();
                }
            }
            let idle: Vec<_> = self.open.lock().extract_if(|_, session| session.is_idle(timeout)).collect();
            for (_, session) in idle {
                session.end();
            }
        }
    }
}
