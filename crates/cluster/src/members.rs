//! The executors that are in service, as the scheduler tells drivers and executors.

use std::sync::Arc;
use std::time::{Duration, Instant};

use datafusion::common::{DataFusionError, Result, SharedResult, exec_err};
use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use parking_lot::Mutex;
use serde::Deserialize;

use crate::network::{Network, PATIENCE, SchedulerUrl};
use crate::wire::{Identity, LONGEST_PAUSE, VERSION, external, no_scheduler, root_cause};

/// Long enough for an executor that is just starting, or restarting, to register.
const EXECUTOR_PATIENCE: Duration = Duration::from_secs(10);
/// For this long, all who wait for something share one answer of the scheduler.
const RECENT: Duration = Duration::from_secs(1);
const POLL: Duration = Duration::from_millis(100);

pub struct Capacity {
    pub slots: usize,
    pub executors: usize,
    pub task_memory: u64,
}

/// An executor, as people know it.
pub struct Member {
    pub address: String,
    pub slots: usize,
    pub version: String,
}

#[derive(Debug, Deserialize)]
struct Executor {
    id: String,
    host: String,
    port: u16,
    specification: Specification,
}

#[derive(Debug, Deserialize)]
struct Specification {
    vcores: usize,
}

type Listing = Shared<BoxFuture<'static, SharedResult<Arc<Vec<Executor>>>>>;

#[derive(Debug)]
pub struct Members {
    url: SchedulerUrl,
    http: reqwest::Client,
    /// With the time at which it was asked for.
    latest: Mutex<Option<(Instant, Listing)>>,
    /// Requests are driven here, so that they do not depend on a task's thread.
    runtime: tokio::runtime::Handle,
}

impl Members {
    pub fn new(url: &SchedulerUrl) -> Result<Arc<Self>> {
        // A scheduler that is only paused takes a connection, but does not finish a handshake.
        let connect_timeout = if url.network.has_tls() { LONGEST_PAUSE } else { PATIENCE };
        let http = url.network.http().connect_timeout(connect_timeout).timeout(LONGEST_PAUSE);
        Ok(Arc::new(Self {
            url: url.clone(),
            http: http.build().map_err(external)?,
            latest: Mutex::default(),
            runtime: tokio::runtime::Handle::current(),
        }))
    }

    pub(crate) fn network(&self) -> &Network {
        &self.url.network
    }

    pub async fn in_service(&self) -> Result<Vec<Member>> {
        let member = |Executor { id, host, port, specification }: &Executor| Member {
            address: format!("{host}:{port}"),
            slots: specification.vcores,
            version: Identity::of(id).map_or_else(|| "unknown".to_owned(), |identity| identity.version),
        };
        let mut members: Vec<_> =
            self.list(RECENT).await.map_err(DataFusionError::Shared)?.iter().map(member).collect();
        members.sort_by(|a, b| a.address.cmp(&b.address));
        Ok(members)
    }

    fn list(&self, max_age: Duration) -> Listing {
        let mut latest = self.latest.lock();
        latest.take_if(|(asked, _)| asked.elapsed() >= max_age);
        latest.get_or_insert_with(|| (Instant::now(), self.ask())).1.clone()
    }

    fn ask(&self) -> Listing {
        let url = self.url.clone();
        let request = self.http.get(format!("{url}/api/executors"));
        let answer = self.runtime.spawn(async { request.send().await?.error_for_status()?.json().await });
        let listing = async move {
            let executors = answer.await.map_err(external)?.map_err(|error| unanswered(&url, &error))?;
            Ok(Arc::new(executors))
        };
        listing.boxed().shared()
    }

    pub async fn capacity(&self) -> Result<Capacity> {
        let mut capacity = Capacity { slots: 0, executors: 0, task_memory: u64::MAX };
        for Executor { id, host, port, specification } in self.at_least_one().await?.iter() {
            match Identity::of(id) {
                Some(identity) if identity.version == VERSION => {
                    capacity.task_memory = capacity.task_memory.min(identity.task_memory)
                }
                other => {
                    let runs = other.map_or("another program".to_owned(), |other| format!("unskew {}", other.version));
                    return exec_err!(
                        "the executor at {host}:{port} runs {runs}, and this is unskew {VERSION}; the versions must be the same"
                    );
                }
            }
            capacity.slots += specification.vcores;
            capacity.executors += 1;
        }
        Ok(capacity)
    }

    async fn at_least_one(&self) -> Result<Arc<Vec<Executor>>> {
        for _ in 0..EXECUTOR_PATIENCE.as_millis() / POLL.as_millis() {
            let executors = self.list(RECENT).await.map_err(DataFusionError::Shared)?;
            if !executors.is_empty() {
                return Ok(executors);
            }
            tokio::time::sleep(POLL).await;
        }
        exec_err!("the cluster at {} has no executors; start one with `unskew executor`", self.url)
    }

    /// Ends when the scheduler or all its executors are gone.
    pub async fn outage(&self) -> DataFusionError {
        loop {
            tokio::time::sleep(RECENT).await;
            if let Err(error) = self.at_least_one().await {
                return error;
            }
        }
    }

    /// Ends when the scheduler no longer lists an executor. Whoever is done within a moment asks nothing.
    pub async fn absence_of(&self, id: &str) {
        let began = Instant::now();
        loop {
            tokio::time::sleep(POLL).await;
            // An answer from before the wait may lack an executor only because that has joined since.
            if self.lacks(id, RECENT).await && self.lacks(id, began.elapsed()).await {
                return;
            }
        }
    }

    async fn lacks(&self, id: &str, max_age: Duration) -> bool {
        self.list(max_age).await.is_ok_and(|executors| executors.iter().all(|executor| executor.id != id))
    }
}

/// Where only one end has TLS, the other hears gibberish, and its error does not say why.
fn unanswered(url: &SchedulerUrl, error: &reqwest::Error) -> DataFusionError {
    let cause = root_cause(error);
    let hint = match url.network.has_tls() {
        false if error.is_request() && !error.is_connect() && !error.is_timeout() => {
            "; if it has TLS, give --tls-cert, --tls-key and --tls-ca"
        }
        true if !error.is_timeout() => "; it must run with TLS, and each end must trust the other's certificate",
        _ => "",
    };
    no_scheduler(url, format_args!("{cause}{hint}"))
}
