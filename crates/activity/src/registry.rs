//! All running queries, and the latest that have ended.

use std::collections::{BTreeMap, VecDeque};
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use parking_lot::Mutex;
use tracing::Instrument;
use unskew_plan::{Error, Result};

use crate::current::CURRENT;
use crate::entry::{Ending, Entry, Outcome, Subject};
use crate::metrics::Metrics;

unskew_plan::conditions! {
    OPERATION_CANCELED "HY008" Spark;
}

pub(crate) const KEPT_QUERIES: usize = 200;
/// Their measurements take about 100 MiB.
const KEPT_TASKS: usize = 500_000;
/// A query is listed when it runs a plan, by when its text is known. One that is still listing files waits no longer.
const LISTED_AFTER: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Activity {
    entries: Mutex<Entries>,
    metrics: Metrics,
}

#[derive(Default)]
struct Entries {
    last_id: u64,
    running: BTreeMap<u64, Arc<Entry>>,
    /// The last to end comes first.
    ended: VecDeque<Arc<Entry>>,
    ended_tasks: usize,
}

impl Activity {
    /// Does a query's work, which can then be followed and cancelled. A panic in it becomes the query's error.
    /// Dropping the future counts as a cancellation.
    pub async fn watch<T>(&self, subject: Arc<dyn Subject>, work: impl Future<Output = Result<T>>) -> Result<T> {
        let entry = self.begin(Arc::clone(&subject));
        let mut watched = Watched { activity: self, entry: &entry, outcome: Outcome::Cancelled, error: None };
        let work = CURRENT.scope(Arc::clone(&entry), Box::pin(work));
        let work = work.instrument(tracing::error_span!("within", query = entry.id));
        let list_later = async {
            tokio::time::sleep(LISTED_AFTER).await;
            entry.list();
            std::future::pending().await
        };
        let result = tokio::select! {
            biased;
            result = AssertUnwindSafe(work).catch_unwind() => {
                result.unwrap_or_else(|_| Err(Error::internal("the query hit a bug; please report it")))
            }
            () = entry.cancellation.cancelled() => Err(OPERATION_CANCELED.error("the query was cancelled on the live page")),
            never = list_later => never,
        };
        match &result {
            Ok(_) => watched.outcome = Outcome::Succeeded,
            Err(error) if error.is(&OPERATION_CANCELED) => {}
            Err(error) => {
                watched.outcome = Outcome::Failed;
                watched.error = Some(subject.describe_error(error));
            }
        }
        if result.is_ok() && !subject.is_lazy() {
            entry.list();
        }
        result
    }

    /// The running ones first, and the newest of each kind first.
    pub fn entries(&self) -> Vec<Arc<Entry>> {
        let entries = self.entries.lock();
        entries.running.values().rev().chain(&entries.ended).filter(|entry| entry.is_listed()).cloned().collect()
    }

    pub fn find(&self, id: u64) -> Option<Arc<Entry>> {
        self.entries().into_iter().find(|entry| entry.id == id)
    }

    /// In the OpenMetrics text format.
    pub fn metrics(&self) -> Result<String, std::fmt::Error> {
        let running = self.entries.lock().running.values().filter(|entry| entry.is_listed()).count();
        self.metrics.text(running)
    }

    fn begin(&self, subject: Arc<dyn Subject>) -> Arc<Entry> {
        let mut entries = self.entries.lock();
        entries.last_id += 1;
        let entry = Arc::new(Entry::new(entries.last_id, subject));
        entries.running.insert(entry.id, Arc::clone(&entry));
        entry
    }

    fn end(&self, entry: &Arc<Entry>, outcome: Outcome, error: Option<String>) {
        if outcome != Outcome::Succeeded {
            entry.list();
        }
        let ending = entry.is_listed().then(|| entry.end(outcome, error));
        let mut entries = self.entries.lock();
        entries.running.remove(&entry.id);
        let Some(ending) = ending else { return };
        self.metrics.count(ending);
        entries.ended.push_front(Arc::clone(entry));
        entries.ended_tasks += ending.tasks();
        while entries.ended.len() > KEPT_QUERIES || (entries.ended_tasks > KEPT_TASKS && entries.ended.len() > 1) {
            let oldest = entries.ended.pop_back();
            entries.ended_tasks -= oldest.and_then(|oldest| oldest.ending().map(Ending::tasks)).unwrap_or(0);
        }
    }
}

/// Ends an entry, however its work ends.
struct Watched<'a> {
    activity: &'a Activity,
    entry: &'a Arc<Entry>,
    outcome: Outcome,
    error: Option<String>,
}

impl Drop for Watched<'_> {
    fn drop(&mut self) {
        self.activity.end(self.entry, self.outcome, self.error.take());
    }
}
