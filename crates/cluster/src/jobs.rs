//! A query's jobs, from submission to clean-up.
//!
//! A job holds one attempt of one task, because Ballista names a job's outputs only when all its tasks have ended, and can
//! only cancel them together.

use std::collections::HashMap;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use ballista_core::config::BALLISTA_JOB_NAME;
use ballista_core::serde::protobuf::execute_query_params::Query;
use ballista_core::serde::protobuf::job_status::Status;
use ballista_core::serde::protobuf::scheduler_grpc_client::SchedulerGrpcClient;
use ballista_core::serde::protobuf::{
    CancelJobParams, CleanJobDataParams, CreateUpdateSessionParams, ExecuteQueryParams, KeyValuePair, PartitionLocation,
};
use ballista_core::version::insert_version_header;
use datafusion::arrow::array::{ArrayRef, BinaryArray, RecordBatch};
use datafusion::common::{Result, exec_err};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion_proto::bytes::physical_plan_to_bytes;
use parking_lot::Mutex;
use tokio_util::task::TaskTracker;
use tonic::transport::Channel;

use crate::network::SchedulerUrl;
use crate::wire::{
    Folder, JobId, LONGEST_PAUSE, Label, Order, SIGN_OF_LIFE, WaveId, error_name, no_scheduler, root_cause,
    unwrap_error,
};

/// Half of what the scheduler takes in one message.
const TASK_BYTES: usize = 8 << 20;
/// Each job holds a stream open, and the scheduler allows 200 on a connection.
const JOBS_PER_CONNECTION: usize = 128;
/// How long a cancellation takes to reach an executor.
const CANCELLING: Duration = Duration::from_millis(250);
const FAREWELL: Duration = Duration::from_secs(2);

type Grpc = SchedulerGrpcClient<Channel>;

/// The scheduler as one query sees it.
#[derive(Debug)]
pub struct Scheduler {
    url: SchedulerUrl,
    query: String,
    /// For all requests but jobs.
    grpc: Grpc,
    /// Each job holds a reference to its connection, which counts them.
    connections: Mutex<Vec<Arc<Grpc>>>,
    waves: AtomicU64,
    /// The name of the first error that a task failed with.
    error: OnceLock<String>,
    chores: TaskTracker,
    runtime: tokio::runtime::Handle,
}

impl Scheduler {
    pub fn new(url: &SchedulerUrl, chores: TaskTracker) -> Result<Arc<Self>> {
        let query = uuid::Uuid::new_v4().simple().to_string();
        tracing::info!(cluster_query = query, "running on the cluster");
        Ok(Arc::new(Self {
            url: url.clone(),
            query,
            error: OnceLock::new(),
            grpc: connect(url)?,
            connections: Mutex::default(),
            waves: AtomicU64::new(0),
            chores,
            runtime: tokio::runtime::Handle::current(),
        }))
    }

    /// Tells the scheduler's janitor, again and again, that the query's driver lives.
    pub async fn keep_alive(self: Arc<Self>) {
        loop {
            tokio::time::sleep(SIGN_OF_LIFE).await;
            let settings = settings(&Label::SignOfLife { query: self.query.clone() });
            let session = CreateUpdateSessionParams { session_id: self.query.clone(), settings };
            let _ = self.grpc.clone().create_update_session(versioned(session)).await;
        }
    }

    pub fn start_wave(self: &Arc<Self>) -> Arc<Wave> {
        let id = WaveId { query: self.query.clone(), number: self.waves.fetch_add(1, Relaxed) };
        Arc::new(Wave { id, scheduler: Arc::clone(self), jobs: AtomicU64::new(0), folders: Mutex::default() })
    }

    fn connection_for_job(&self) -> Result<Arc<Grpc>> {
        let mut connections = self.connections.lock();
        if let Some(free) = connections.iter().find(|grpc| Arc::strong_count(grpc) <= JOBS_PER_CONNECTION) {
            return Ok(Arc::clone(free));
        }
        let added = Arc::new(connect(&self.url)?);
        connections.push(Arc::clone(&added));
        Ok(added)
    }

    /// Ballista pushes the job's status, so that nobody has to poll for it.
    async fn submit(&self, order: Order, plan: Vec<u8>) -> Result<Status> {
        let request = versioned(ExecuteQueryParams {
            session_id: self.query.clone(),
            operation_id: order.id.to_string(),
            settings: settings(&Label::Job(order)),
            query: Some(Query::PhysicalPlan(plan)),
        });
        let connection = self.connection_for_job()?;
        let unreachable = |error: tonic::Status| no_scheduler(&self.url, root_cause(&error));
        let mut news = Grpc::clone(&connection).execute_query_push(request).await.map_err(unreachable)?.into_inner();
        while let Some(answer) = news.message().await.map_err(unreachable)? {
            if let Some(end @ (Status::Successful(_) | Status::Failed(_))) = answer.status.and_then(|job| job.status) {
                return Ok(end);
            }
        }
        exec_err!("the scheduler at {} has forgotten a job", self.url)
    }

    fn in_background(&self, chore: impl Future<Output = ()> + Send + 'static) {
        self.chores.spawn_on(chore, &self.runtime);
    }
}

impl Drop for Scheduler {
    fn drop(&mut self) {
        if *self.waves.get_mut() == 0 {
            return;
        }
        let settings = settings(&Label::End { query: self.query.clone(), error: self.error.take() });
        let request = versioned(CreateUpdateSessionParams { session_id: self.query.clone(), settings });
        let mut grpc = self.grpc.clone();
        // Only the scheduler's log needs this, so a driver that is exiting does not wait long.
        self.in_background(
            async move { drop(tokio::time::timeout(FAREWELL, grpc.create_update_session(request)).await) },
        );
    }
}

fn connect(url: &SchedulerUrl) -> Result<Grpc> {
    Ok(SchedulerGrpcClient::new(url.channel(LONGEST_PAUSE)?))
}

fn settings(label: &Label) -> Vec<KeyValuePair> {
    vec![KeyValuePair { key: BALLISTA_JOB_NAME.to_owned(), value: Some(label.to_name()) }]
}

fn versioned<T>(message: T) -> tonic::Request<T> {
    let mut request = tonic::Request::new(message);
    insert_version_header(request.metadata_mut());
    request
}

/// Tasks that were started together. Their files share a folder on each executor, and are deleted when this is dropped.
#[derive(Debug)]
pub struct Wave {
    id: WaveId,
    scheduler: Arc<Scheduler>,
    jobs: AtomicU64,
    /// By executor. They are shared, so that an encoded task names each only once.
    folders: Mutex<HashMap<String, Arc<Folder>>>,
}

pub enum JobEnd {
    Wrote(Box<PartitionLocation>),
    /// Through no fault of the task. This is Ballista's account.
    Stopped(String),
}

impl Wave {
    pub fn next_job(&self) -> JobId {
        JobId { wave: self.id.clone(), number: self.jobs.fetch_add(1, Relaxed) }
    }

    pub fn folder(&self, executor: String, host: String, port: u16, stage: usize) -> Arc<Folder> {
        let mut folders = self.folders.lock();
        let new =
            |executor: &String| Folder { executor: executor.clone(), host, port, name: self.id.to_string(), stage };
        Arc::clone(folders.entry(executor).or_insert_with_key(|executor| Arc::new(new(executor))))
    }

    /// Dropping the future cancels the job.
    pub async fn run(self: &Arc<Self>, order: Order, task: Vec<u8>) -> Result<JobEnd> {
        let plan = job_plan(task)?;
        let mut running = Running { wave: Arc::clone(self), job: Some(order.id.to_string()) };
        let status = self.scheduler.submit(order, plan).await?;
        running.job = None;
        match status {
            Status::Successful(mut done) if done.partition_location.len() == 1 => {
                Ok(JobEnd::Wrote(Box::new(done.partition_location.remove(0))))
            }
            Status::Failed(failed) => match unwrap_error(&failed.error) {
                Some(own) => {
                    self.scheduler.error.get_or_init(|| error_name(&own));
                    Err(unskew_engine::raised(own))
                }
                None => Ok(JobEnd::Stopped(failed.error)),
            },
            _ => Ok(JobEnd::Stopped("the scheduler lost track of its output".to_owned())),
        }
    }
}

impl Drop for Wave {
    fn drop(&mut self) {
        let mut grpc = self.scheduler.grpc.clone();
        // Ballista deletes the folder of this name, whether or not there is such a job.
        let request = CleanJobDataParams { job_id: self.id.to_string(), remove_stage_ids: Vec::new() };
        self.scheduler.in_background(async move { drop(grpc.clean_job_data(request).await) });
    }
}

/// Cancels a job that has not ended.
struct Running {
    wave: Arc<Wave>,
    job: Option<String>,
}

impl Drop for Running {
    fn drop(&mut self) {
        let Some(job_id) = self.job.take() else { return };
        // The wave is held meanwhile, because a task that was just finishing names its file after the cancellation.
        let wave = Arc::clone(&self.wave);
        self.wave.scheduler.in_background(async move {
            let mut grpc = wave.scheduler.grpc.clone();
            let request = CancelJobParams { job_id };
            let _ = grpc.cancel_job(request.clone()).await;
            tokio::time::sleep(CANCELLING).await;
            // Ballista ignores the cancellation of a job that it is still planning.
            let _ = grpc.cancel_job(request).await;
        });
    }
}

/// A plan of one row, which holds the task.
pub fn job_plan(task: Vec<u8>) -> Result<Vec<u8>> {
    if task.len() > TASK_BYTES {
        return exec_err!(
            "one task's plan takes more than the limit of 8 MiB; fewer shuffle partitions make it smaller"
        );
    }
    let row = RecordBatch::try_from_iter([("task", Arc::new(BinaryArray::from_vec(vec![&task])) as ArrayRef)])?;
    let schema = row.schema();
    Ok(physical_plan_to_bytes(MemorySourceConfig::try_new_exec(&[vec![row]], schema, None)?)?.into())
}
