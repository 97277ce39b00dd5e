//! Cleans up after drivers that were killed before they could.
//!
//! A query's jobs are named after it, and its driver keeps asking the scheduler for a session under that name. When
//! that stops, the scheduler's process cancels the jobs and deletes their files. A driver that was only suspended
//! finds them lost, and computes them again.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use ballista_core::config::BALLISTA_JOB_NAME;
use ballista_core::extension::SessionConfigExt;
use ballista_core::utils::default_session_builder;
use ballista_scheduler::scheduler_server::SessionBuilder;
use parking_lot::Mutex;

use crate::jobs::Scheduler;

pub const SIGN_OF_LIFE: Duration = Duration::from_secs(5);
const SILENCE: Duration = Duration::from_secs(30);

/// When a query was last heard of, and its jobs.
type Query = (Instant, HashSet<String>);

#[derive(Clone, Default)]
pub struct Janitor {
    queries: Arc<Mutex<HashMap<String, Query>>>,
}

impl Janitor {
    pub fn session_builder(&self) -> SessionBuilder {
        let queries = Arc::clone(&self.queries);
        Arc::new(move |config| {
            if let Some(query) = config.ballista_config().settings().get(BALLISTA_JOB_NAME) {
                queries.lock().entry(query.clone()).or_insert_with(|| (Instant::now(), HashSet::new())).0 =
                    Instant::now();
            }
            default_session_builder(config)
        })
    }

    /// The scheduler forgets a finished job within minutes, so the jobs are noted while it knows them.
    pub async fn run(self, scheduler: Scheduler) {
        loop {
            tokio::time::sleep(SIGN_OF_LIFE).await;
            let Ok(jobs) = scheduler.jobs().await else { continue };
            let mut queries = self.queries.lock();
            for job in jobs {
                queries.get_mut(&job.job_name).map(|(_, known)| known.insert(job.job_id));
            }
            let abandoned = queries.extract_if(|_, (heard, _)| heard.elapsed() > SILENCE);
            abandoned.flat_map(|(_, (_, jobs))| jobs).for_each(|job| scheduler.clean_up(job, true));
        }
    }
}
