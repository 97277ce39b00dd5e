//! The query on whose behalf the calling code runs. As with a tracing span, the layers in between need not pass it on.

use std::sync::Arc;

use unskew_core::progress::Progress;

use crate::entry::Entry;

tokio::task_local! {
    pub(crate) static CURRENT: Arc<Entry>;
}

/// Adds a run of the engine to the current query, if one is watched. What `progress` gives must be fit to show.
pub fn note_run(progress: impl Fn() -> Progress + Send + Sync + 'static) {
    let _ = CURRENT.try_with(|entry| entry.add_run(Arc::new(progress)));
}

/// Lists the current query now, though it may never run a plan.
pub fn list_current() {
    let _ = CURRENT.try_with(|entry| entry.list());
}

/// Wraps work for another thread, where it still belongs to the current query.
pub fn carrying_current<T>(work: impl FnOnce() -> T) -> impl FnOnce() -> T {
    let current = CURRENT.try_with(Arc::clone).ok();
    let span = tracing::Span::current();
    move || match current {
        Some(entry) => span.in_scope(|| CURRENT.sync_scope(entry, work)),
        None => work(),
    }
}
