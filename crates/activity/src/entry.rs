//! One query, from its start until it is forgotten.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant, SystemTime};

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use unskew_core::profile::Stage;
use unskew_core::progress::Progress;
use unskew_plan::Error;

/// The log has the start of a long text, and the page has more.
const LOGGED_LETTERS: usize = 1000;
const KEPT_LETTERS: usize = 100_000;

/// Puts a query into words. Only its owner knows the secrets and values that these must leave out.
pub trait Subject: Send + Sync {
    fn describe(&self) -> Description;

    fn describe_error(&self, error: &Error) -> String;

    /// Whether it may only define something. It is then listed only if it runs a plan, fails or takes long.
    fn is_lazy(&self) -> bool {
        false
    }
}

#[derive(Clone, Debug, Default)]
pub struct Description {
    /// The application or the script.
    pub source: String,
    /// The SQL, or the name of a DataFrame's action.
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outcome {
    Succeeded,
    Failed,
    Cancelled,
}

impl Outcome {
    pub const ALL: [Self; 3] = [Self::Succeeded, Self::Failed, Self::Cancelled];

    pub fn name(self) -> &'static str {
        match self {
            Self::Succeeded => "succeeded",
            Self::Failed => "failed",
            Self::Cancelled => "cancelled",
        }
    }
}

pub struct Ending {
    pub outcome: Outcome,
    pub error: Option<String>,
    pub(crate) duration: Duration,
    pub(crate) runs: Vec<Progress>,
}

impl Ending {
    pub fn stages(&self) -> impl Iterator<Item = &Stage> {
        self.runs.iter().flat_map(|run| &run.profile.stages)
    }

    pub(crate) fn tasks(&self) -> usize {
        self.stages().map(|stage| stage.tasks.len()).sum()
    }
}

type Run = Arc<dyn Fn() -> Progress + Send + Sync>;

/// These hold a session and its rows, so they are let go when the query ends.
struct Live {
    subject: Arc<dyn Subject>,
    runs: Vec<Run>,
}

pub struct Entry {
    pub id: u64,
    pub started_at: SystemTime,
    started: Instant,
    live: Mutex<Option<Live>>,
    /// Set when the query is listed.
    description: OnceLock<Description>,
    ending: OnceLock<Ending>,
    pub(crate) cancellation: CancellationToken,
}

impl Entry {
    pub(crate) fn new(id: u64, subject: Arc<dyn Subject>) -> Self {
        Self {
            id,
            started_at: SystemTime::now(),
            started: Instant::now(),
            live: Mutex::new(Some(Live { subject, runs: Vec::new() })),
            description: OnceLock::new(),
            ending: OnceLock::new(),
            cancellation: CancellationToken::new(),
        }
    }

    pub fn description(&self) -> Option<&Description> {
        self.description.get()
    }

    /// `None` while it runs.
    pub fn ending(&self) -> Option<&Ending> {
        self.ending.get()
    }

    pub fn duration(&self) -> Duration {
        self.ending().map_or_else(|| self.started.elapsed(), |ending| ending.duration)
    }

    /// The plans that the engine has run for it. Most queries have one.
    pub fn runs(&self) -> Vec<Progress> {
        let live = self.live.lock().as_ref().map(|live| live.runs.clone());
        match live {
            Some(runs) => runs.iter().map(|progress| progress()).collect(),
            None => self.ending().map(|ending| ending.runs.clone()).unwrap_or_default(),
        }
    }

    /// Does nothing once the query has ended.
    pub fn cancel(&self) {
        self.cancellation.cancel();
    }

    pub(crate) fn is_listed(&self) -> bool {
        self.description.get().is_some()
    }

    pub(crate) fn list(&self) {
        let Some(subject) = self.live.lock().as_ref().map(|live| Arc::clone(&live.subject)) else { return };
        self.description.get_or_init(|| {
            let Description { source, text } = subject.describe();
            let source = shortened(&source, LOGGED_LETTERS);
            tracing::info!(parent: None, query = self.id, source, text = shortened(&text, LOGGED_LETTERS), "query started");
            Description { source, text: shortened(&text, KEPT_LETTERS) }
        });
    }

    pub(crate) fn add_run(&self, run: Run) {
        self.list();
        if let Some(live) = &mut *self.live.lock() {
            live.runs.push(run);
        }
    }

    pub(crate) fn end(&self, outcome: Outcome, error: Option<String>) -> &Ending {
        let error = error.map(|error| shortened(&error, KEPT_LETTERS));
        let ending =
            self.ending.get_or_init(|| Ending { outcome, error, duration: self.duration(), runs: self.runs() });
        self.live.lock().take();
        let query = self.id;
        let duration_ms = ending.duration.as_millis() as u64;
        match outcome {
            Outcome::Succeeded => tracing::info!(query, duration_ms, tasks = ending.tasks(), "query succeeded"),
            Outcome::Cancelled => tracing::warn!(query, duration_ms, "query cancelled"),
            Outcome::Failed => {
                let error = ending.error.as_deref().map(|error| shortened(error, LOGGED_LETTERS));
                tracing::error!(query, duration_ms, error, "query failed");
            }
        }
        ending
    }
}

fn shortened(text: &str, letters: usize) -> String {
    text.char_indices().nth(letters).map_or_else(|| text.to_owned(), |(end, _)| format!("{}...", &text[..end]))
}
