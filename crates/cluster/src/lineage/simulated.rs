//! A cluster that runs nothing and invents its reports, to measure what planning a wide stage costs the driver.

use std::sync::Arc;
use std::time::Instant;

use async_trait::async_trait;
use datafusion::common::Result;
use datafusion::execution::SessionState;
use futures::StreamExt;
use futures::stream::{self, BoxStream};
use parking_lot::Mutex;
use unskew_engine::Record;
use unskew_engine::backend::{Backend, Finished, Runner};
use unskew_engine::shuffle::{BlockIndex, Report, Sample, TaskOutput};
use unskew_engine::task::Task;

use super::outputs::{Lineage, Place, Stored};
use super::{Cluster, PIECE_ROWS};
use crate::codec::Functions;
use crate::jobs::{Wave, job_plan};
use crate::members::{Capacity, Members};
use crate::network::{Network, SchedulerUrl};
use crate::wire::{Folder, Identity};

const BUCKET_ROWS: u32 = 1000;
const ROW_BYTES: u64 = 40;
const SAMPLED_ROWS: u64 = 1024;
const SLOTS_PER_EXECUTOR: usize = 8;

/// What the driver spent on one stage, from the last stage's reports to the last encoded job.
#[derive(Debug)]
pub struct StageCost {
    pub tasks: usize,
    pub seconds: f64,
    pub largest_job_bytes: usize,
}

#[derive(Clone)]
pub struct Simulated {
    pub costs: Arc<Mutex<Vec<StageCost>>>,
    query: Arc<Lineage>,
    idle_since: Arc<Mutex<Instant>>,
}

impl Simulated {
    pub fn new(slots: usize, functions: Functions) -> unskew_plan::Result<Self> {
        let unused = Cluster::new(SchedulerUrl::parse("http://127.0.0.1:1", Network::default())?, functions);
        let capacity = Capacity { slots, executors: slots, task_memory: 2 << 30 };
        let record = Arc::new(Record::new(Default::default(), Arc::new(drop)));
        let query = Arc::new(Lineage::new(&unused, Members::new(&unused.url)?, capacity, Default::default(), record)?);
        Ok(Self { costs: Arc::default(), query, idle_since: Arc::new(Mutex::new(Instant::now())) })
    }

    fn invent(&self, number: usize, task: Task, folder: &Arc<Folder>, wave: &Arc<Wave>) -> TaskOutput {
        let buckets = task.routing.buckets() as u32;
        let hashes =
            (0..SAMPLED_ROWS).map(|row| (number as u64 * SAMPLED_ROWS + row).wrapping_mul(0x2545_f491_4f6c_dd1d));
        let weights = vec![buckets * BUCKET_ROWS / SAMPLED_ROWS as u32; SAMPLED_ROWS as usize];
        let starts = (0..=buckets).map(|bucket| bucket * BUCKET_ROWS);
        let report = Report {
            // The result has no rows, so nothing is ever fetched.
            chunks: Vec::from_iter((buckets > 1).then(|| starts.clone().collect())),
            bucket_bytes: vec![u64::from(BUCKET_ROWS) * ROW_BYTES; buckets as usize],
            sample: Sample {
                hashes: hashes.collect(),
                widths: vec![ROW_BYTES as u32; weights.len()],
                weights,
                ..Sample::default()
            },
            ..Report::default()
        };
        let index = BlockIndex(starts.skip(1).map(|row| (u64::from(row), u64::from(row) * ROW_BYTES)).collect());
        let place = Place {
            folder: Arc::clone(folder),
            file: number as u64,
            index,
            fingerprint: 0,
            shape: 0,
            finished: Instant::now(),
            wave: Arc::clone(wave),
        };
        TaskOutput { report, blocks: Arc::new(Stored::new(Arc::clone(&self.query), task, place)) }
    }
}

#[async_trait]
impl Backend for Simulated {
    async fn begin(&self, _: Arc<SessionState>, _: Arc<Record>) -> Result<Arc<dyn Runner>> {
        Ok(Arc::new(self.clone()))
    }
}

impl Runner for Simulated {
    fn slots(&self) -> usize {
        self.query.capacity.slots
    }

    fn executors(&self) -> Option<usize> {
        Some(self.query.capacity.executors)
    }

    fn task_memory(&self) -> u64 {
        self.query.capacity.task_memory
    }

    fn piece_rows(&self) -> u64 {
        PIECE_ROWS
    }

    fn run(&self, tasks: Vec<Task>) -> BoxStream<'static, Result<Finished>> {
        match self.pretend(tasks) {
            Ok(outputs) => {
                stream::iter(outputs).enumerate().map(|(index, output)| Ok(Finished { index, output })).boxed()
            }
            Err(error) => stream::iter([Err(error)]).boxed(),
        }
    }
}

impl Simulated {
    fn pretend(&self, tasks: Vec<Task>) -> Result<Vec<TaskOutput>> {
        let mut largest_job_bytes = 0;
        for task in &tasks {
            largest_job_bytes = largest_job_bytes.max(job_plan(self.query.encode(task)?)?.len());
        }
        let seconds = self.idle_since.lock().elapsed().as_secs_f64();
        self.costs.lock().push(StageCost { tasks: tasks.len(), seconds, largest_job_bytes });
        let wave = self.query.scheduler.start_wave();
        let folder =
            |number| wave.folder(Identity::new_id(self.task_memory()), format!("worker-{number}.invalid"), 50051, 1);
        let folders: Vec<_> = (0..self.slots().div_ceil(SLOTS_PER_EXECUTOR)).map(folder).collect();
        let outputs = tasks
            .into_iter()
            .enumerate()
            .map(|(number, task)| self.invent(number, task, &folders[number % folders.len()], &wave));
        let outputs = outputs.collect();
        *self.idle_since.lock() = Instant::now();
        Ok(outputs)
    }
}
