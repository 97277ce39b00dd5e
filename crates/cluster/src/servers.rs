//! Starts Ballista's scheduler and executor, set to outlast each other's pauses.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use ballista_core::error::BallistaError;
use ballista_core::serde::protobuf::scheduler_grpc_client::SchedulerGrpcClient;
use ballista_core::serde::protobuf::{ExecutorStatus, HeartBeatParams, executor_status};
use ballista_core::utils::create_grpc_server;
use ballista_executor::ArrowFlightServerProvider;
use ballista_executor::executor_process::{ExecutorProcessConfig, start_executor_process, structure_executor_metadata};
use ballista_executor::executor_server::TERMINATING;
use tokio::net::{TcpListener, TcpSocket};
use tokio::sync::Notify;
use tokio_util::task::AbortOnDropHandle;
use tonic::service::Routes;
use tonic::transport::Channel;
use unskew_engine::resources::Resources;
use unskew_engine::{BAD_SETTING, FAILURE, error_of};
use unskew_plan::Error;

use crate::codec::Functions;
use crate::executor::Engine;
use crate::fetch::{Fetcher, channel};
use crate::members::Members;
use crate::metrics::ExecutorMetrics;
use crate::wire::{Identity, LAUNCH_BYTES, NEVER_SECONDS, scheduler_url};
use crate::{fetch, pulse, scheduler};

const HEARTBEAT: Duration = Duration::from_secs(2);
/// Files that outlived both their driver and their scheduler are deleted after this long.
const ABANDONED_SECONDS: u64 = 7 * 24 * 3600;
const SCHEDULER_PATIENCE: Duration = Duration::from_secs(15);

fn listen(address: SocketAddr) -> Result<TcpListener, Error> {
    if address.port() == 0 || address.port() == u16::MAX {
        return Err(BAD_SETTING.error(format!("{address} has no usable port")));
    }
    let open = || {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        // Connections inherit this. Without it each answer waits 40 ms for an acknowledgement.
        socket.set_nodelay(true)?;
        socket.bind(address)?;
        socket.listen(1024)
    };
    open().map_err(|error| FAILURE.error(format!("cannot listen on {address}: {error}")))
}

pub async fn run_scheduler(bind: SocketAddr) -> Result<(), Error> {
    let served = scheduler::serve(listen(bind)?, advertised(bind)).await;
    served.map_err(|error| FAILURE.error(format!("the scheduler stopped: {error}")))
}

pub async fn run_executor(
    scheduler: &str,
    bind: SocketAddr,
    resources: Arc<Resources>,
    functions: Functions,
) -> Result<(), Error> {
    let (scheduler_host, scheduler_port) = scheduler_url(scheduler)?;
    // Ballista panics or says little when a port is taken, so both are tried first.
    listen(bind)?;
    listen(SocketAddr::new(bind.ip(), bind.port() + 1))?;
    let reached = tokio::time::timeout(SCHEDULER_PATIENCE, async {
        while tokio::net::TcpStream::connect(format!("{scheduler_host}:{scheduler_port}")).await.is_err() {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    });
    reached.await.map_err(|_| {
        FAILURE.error(format!("no scheduler answers at {scheduler}; start one with `unskew scheduler`"))
    })?;
    let (executor_id, work_dir) = (Identity::new_id(resources.task_memory()), resources.scratch.path().join("blocks"));
    std::fs::create_dir(&work_dir)
        .map_err(|error| FAILURE.error(format!("cannot create {}: {error}", work_dir.display())))?;
    let url = format!("http://{scheduler_host}:{scheduler_port}");
    let fetcher = Fetcher::new(Some((executor_id.clone(), work_dir.clone())), Members::new(&url).map_err(error_of)?);
    let registered = Arc::new(Notify::new());
    let vcores = resources.threads;
    let metrics = ExecutorMetrics::default();
    let routes = pulse::route(executor_id.clone()).merge(metrics.routes(vcores));
    let engine = Engine {
        metrics,
        resources,
        fetcher,
        functions,
        sessions: Arc::default(),
        files: Arc::default(),
        shelf: Arc::default(),
    };
    let config = Arc::new(ExecutorProcessConfig {
        override_arrow_flight_service: Some(blocks_and(routes, Arc::clone(&registered))),
        executor_id,
        bind_host: if bind.is_ipv6() { format!("[{}]", bind.ip()) } else { bind.ip().to_string() },
        external_host: (!bind.ip().is_unspecified()).then(|| advertised(bind)),
        port: bind.port(),
        grpc_port: bind.port() + 1,
        scheduler_host,
        scheduler_port,
        vcores,
        work_dir: Some(work_dir.display().to_string()),
        // Ballista's executor exits when five of its heartbeats have failed. So it sends only the first, and we the others.
        executor_heartbeat_interval_seconds: NEVER_SECONDS,
        grpc_max_decoding_message_size: LAUNCH_BYTES,
        job_data_ttl_seconds: ABANDONED_SECONDS,
        job_data_clean_up_interval_seconds: 3600,
        override_execution_engine: Some(Arc::new(engine)),
        ..ExecutorProcessConfig::default()
    });
    let connection = channel(url, SCHEDULER_PATIENCE).map_err(error_of)?;
    let _heartbeats =
        AbortOnDropHandle::new(tokio::spawn(send_heartbeats(Arc::clone(&config), connection, registered)));
    start_executor_process(config).await.map_err(|error| FAILURE.error(format!("the executor stopped: {error}")))?;
    tracing::info!("left the cluster");
    Ok(())
}

/// Serves blocks and the other routes on one port. Ballista starts it once the executor has registered.
fn blocks_and(routes: axum::Router, registered: Arc<Notify>) -> Arc<ArrowFlightServerProvider> {
    Arc::new(move |work_dir, address, mut shutdown, config| {
        registered.notify_one();
        let routes = Routes::from(routes.clone().merge(fetch::route(work_dir.into())));
        let server = create_grpc_server(&config).accept_http1(true).add_routes(routes);
        tokio::spawn(
            async move { server.serve_with_shutdown(address, shutdown.recv()).await.map_err(BallistaError::from) },
        )
    })
}

/// A heartbeat registers the executor again with a scheduler that has dropped it, or has been restarted.
async fn send_heartbeats(config: Arc<ExecutorProcessConfig>, connection: Channel, registered: Arc<Notify>) {
    let heartbeat = HeartBeatParams {
        executor_id: config.executor_id.clone(),
        metrics: Vec::new(),
        status: Some(ExecutorStatus { status: Some(executor_status::Status::Active(String::new())) }),
        metadata: Some(structure_executor_metadata(&config, config.vcores as u32)),
    };
    let mut scheduler = SchedulerGrpcClient::new(connection);
    // Ballista's own registration would fail if a heartbeat came before it.
    registered.notified().await;
    tracing::info!(slots = config.vcores, "joined the scheduler");
    let mut was_heard = true;
    while !TERMINATING.load(Ordering::Acquire) {
        let answer = scheduler.heart_beat_from_executor(heartbeat.clone()).await;
        match (&answer, was_heard) {
            (Err(status), true) => tracing::warn!(cause = status.message(), "lost the scheduler, and will wait for it"),
            (Ok(_), false) => tracing::info!("rejoined the scheduler"),
            _ => {}
        }
        was_heard = answer.is_ok();
        tokio::time::sleep(HEARTBEAT).await;
    }
}

/// The name under which other machines reach a server.
fn advertised(bind: SocketAddr) -> String {
    match bind {
        _ if bind.ip().is_unspecified() => sysinfo::System::host_name().unwrap_or_else(|| "localhost".to_owned()),
        SocketAddr::V4(address) => address.ip().to_string(),
        SocketAddr::V6(address) => format!("[{}]", address.ip()),
    }
}
