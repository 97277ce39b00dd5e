//! Attempts a task until one attempt counts: the first whose report the driver has in hand.
//!
//! Nobody learns where another attempt's file is. The files that a writer stages are named only in its output, so those of
//! other attempts are never published.

use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ballista_core::serde::protobuf::PartitionLocation;
use datafusion::common::{Result, exec_err, internal_err};
use futures::future::{BoxFuture, Either, select};
use futures::{FutureExt, TryFutureExt};
use unskew_engine::shuffle::Report;
use unskew_engine::task::Task;

use super::outputs::{Lineage, MAX_ATTEMPTS, Place};
use crate::jobs::{JobEnd, Wave};
use crate::wire::{Backup, JobId, Lost, Order, Outcome, from_json};

const LOOK_EVERY: Duration = Duration::from_secs(1);

const EXECUTOR_FAILED: &str = "their executor was slow, silent or gone";
const OVERTAKEN: &str = "they were overdue, and a second attempt on another executor ended first";

enum Ending {
    Done(Box<(Report, Place)>),
    /// Another attempt may do better. The profile groups tasks by the cause, and the last detail goes into the error.
    Setback {
        cause: String,
        detail: String,
    },
}

impl Lineage {
    pub(super) fn run<'a>(&'a self, task: &'a Task, wave: &'a Arc<Wave>) -> BoxFuture<'a, Result<(Report, Place)>> {
        async move {
            self.paces.lock().entry(task.stage).or_default().start();
            let outcome = tokio::select! {
                outcome = self.attempt_until_done(task, wave) => outcome?,
                error = self.members.outage() => return Err(error),
            };
            let duration = Duration::from_millis(outcome.0.measured.duration_ms as u64);
            self.paces.lock().entry(task.stage).or_default().finish(duration);
            Ok(outcome)
        }
        .boxed()
    }

    async fn attempt_until_done(&self, task: &Task, wave: &Arc<Wave>) -> Result<(Report, Place)> {
        let mut last_detail = String::new();
        for _ in 0..MAX_ATTEMPTS {
            self.repair_inputs(task).await?;
            match self.race(task, wave).await? {
                Ending::Done(done) => return Ok(*done),
                Ending::Setback { cause, detail } => {
                    self.record.note_rerun(task.stage, &cause);
                    last_detail = detail;
                }
            }
        }
        exec_err!("a task was tried {MAX_ATTEMPTS} times: {last_detail}")
    }

    /// One attempt, and beside it a second if the first is overdue. Dropping the loser cancels it.
    async fn race(&self, task: &Task, wave: &Arc<Wave>) -> Result<Ending> {
        let id = wave.next_job();
        let mut first = pin!(self.attempt(task, wave, id.clone(), None));
        let after = tokio::select! {
            ending = &mut first => return ending,
            patience = self.overdue(task.stage) => patience,
        };
        let second = self.attempt(task, wave, wave.next_job(), Some(Backup { of: id, after })).inspect_ok(|ending| {
            if matches!(ending, Ending::Done(_)) {
                self.record.note_rerun(task.stage, OVERTAKEN);
            }
        });
        match select(first, pin!(second)).await {
            Either::Left((Ok(Ending::Setback { .. }), second)) => second.await,
            Either::Right((Ok(Ending::Setback { .. }), first)) => first.await,
            Either::Left((ending, _)) | Either::Right((ending, _)) => ending,
        }
    }

    /// Waits for as long as the stage's patience, and gives that. The task may have spent some of the time waiting for a slot,
    /// so the scheduler holds the backup back until it has run for that long.
    async fn overdue(&self, stage: u32) -> Duration {
        let submitted = Instant::now();
        loop {
            tokio::time::sleep(LOOK_EVERY).await;
            let patience = self.paces.lock().get(&stage).and_then(|pace| pace.patience());
            if let Some(patience) = patience.filter(|patience| submitted.elapsed() >= *patience) {
                return patience;
            }
        }
    }

    async fn attempt(&self, task: &Task, wave: &Arc<Wave>, id: JobId, backup: Option<Backup>) -> Result<Ending> {
        let encoded = self.encode(task)?;
        let submitted = Instant::now();
        match wave.run(Order { id, avoids: self.losses.recent(), backup }, encoded).await? {
            JobEnd::Wrote(location) => self.fetch_ending(task, wave, *location, submitted).await,
            JobEnd::Stopped(detail) => Ok(Ending::Setback { cause: EXECUTOR_FAILED.to_owned(), detail }),
        }
    }

    async fn fetch_ending(
        &self,
        task: &Task,
        wave: &Arc<Wave>,
        location: PartitionLocation,
        submitted: Instant,
    ) -> Result<Ending> {
        let PartitionLocation {
            partition_id: Some(id),
            executor_meta: Some(executor),
            partition_stats: Some(counts),
            file_id: Some(file),
            ..
        } = location
        else {
            return internal_err!("the scheduler named an output without a place");
        };
        let folder = wave.folder(executor.id, executor.host, executor.port as u16, id.stage_id as usize);
        let finished = Instant::now();
        let trailer = counts.num_bytes as u64..(counts.num_bytes + counts.num_rows) as u64;
        let fetched = self.fetcher.range(&folder, file, trailer).await;
        match fetched.and_then(|bytes| from_json(&bytes)) {
            Ok(Outcome::Done { mut report, index, fingerprint }) => {
                // Ballista launches a task again by itself when the executor does not take it.
                if counts.num_batches > 0 {
                    self.record.note_rerun(task.stage, EXECUTOR_FAILED);
                }
                report.measured.executor = Some(folder.address());
                let shape = Place::shape_of(&report);
                let place = Place { folder, file, index, fingerprint, shape, finished, wave: Arc::clone(wave) };
                Ok(Ending::Done(Box::new((*report, place))))
            }
            Ok(Outcome::InputLost(lost)) => Ok(self.setback(&lost, submitted)),
            Err(error) => {
                let lost = Lost::find(&error).cloned().unwrap_or_else(|| Lost::new(&folder, error.message()));
                Ok(self.setback(&lost, finished))
            }
        }
    }

    fn setback(&self, lost: &Lost, written_before: Instant) -> Ending {
        self.losses.note(&lost.executor, written_before);
        let cause = format!("blocks could not be fetched from the executor at {}", lost.address);
        Ending::Setback { cause, detail: lost.to_string() }
    }
}
