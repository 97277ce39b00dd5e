//! Starts Ballista's scheduler and executor, set to outlast each other's pauses.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use ballista_core::error::BallistaError;
use ballista_core::serde::protobuf::scheduler_grpc_client::SchedulerGrpcClient;
use ballista_core::serde::protobuf::{ExecutorRegistration, ExecutorStatus, HeartBeatParams, executor_status};
use ballista_core::utils::create_grpc_server;
use ballista_executor::ArrowFlightServerProvider;
use ballista_executor::executor_process::{ExecutorProcessConfig, start_executor_process, structure_executor_metadata};
use ballista_executor::executor_server::TERMINATING;
use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::Notify;
use tokio_util::task::AbortOnDropHandle;
use tonic::service::Routes;
use tonic::transport::Channel;
use unskew_engine::resources::Resources;
use unskew_engine::{BAD_SETTING, FAILURE, error_of};
use unskew_plan::Error;
use unskew_tls::Unusable;

use crate::codec::Functions;
use crate::executor::Engine;
use crate::fetch::Fetcher;
use crate::gate::{self, Gate};
use crate::members::Members;
use crate::metrics::ExecutorMetrics;
use crate::network::{Network, SchedulerUrl};
use crate::relay::Relay;
use crate::wire::{Identity, LAUNCH_BYTES, NEVER_SECONDS};
use crate::{fetch, pulse, scheduler};

const HEARTBEAT: Duration = Duration::from_secs(2);
/// Files that outlived both their driver and their scheduler are deleted after this long.
const ABANDONED_SECONDS: u64 = 7 * 24 * 3600;
const SCHEDULER_PATIENCE: Duration = Duration::from_secs(15);

fn is_loopback(host: &str) -> bool {
    host == "localhost" || host.trim_matches(['[', ']']).parse().is_ok_and(|ip: std::net::IpAddr| ip.is_loopback())
}

fn listen(address: SocketAddr) -> Result<TcpListener, Error> {
    if address.port() == 0 || address.port() == u16::MAX {
        return Err(BAD_SETTING.error(format!("{address} has no usable port")));
    }
    let open = || {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        socket.listen(1024)
    };
    open().map_err(|error| FAILURE.error(format!("cannot listen on {address}: {error}")))
}

pub async fn run_scheduler(bind: SocketAddr, network: Network) -> Result<(), Error> {
    if let Some(membership) = &network.membership {
        membership.check_as_client().map_err(unusable)?;
    }
    let served = scheduler::serve(listen(bind)?, advertised(bind), network).await;
    served.map_err(|error| FAILURE.error(format!("the scheduler stopped: {error}")))
}

pub struct ExecutorOptions {
    pub scheduler: SchedulerUrl,
    pub bind: SocketAddr,
    /// The name under which the others reach it, if not its address.
    pub host: Option<String>,
    pub resources: Arc<Resources>,
    pub functions: Functions,
    /// Even where anyone could send it a function.
    pub allows_python: bool,
}

pub async fn run_executor(options: ExecutorOptions) -> Result<(), Error> {
    let ExecutorOptions { scheduler, bind, host, resources, functions, allows_python } = options;
    let network = &scheduler.network;
    check_ports(bind, network)?;
    let host = await_name(&scheduler, bind, host).await?;
    let members = Members::new(&scheduler).map_err(error_of)?;
    // Ballista would not say why the scheduler turns us away.
    members.in_service().await.map_err(error_of)?;

    let executor_id = Identity::new_id(resources.task_memory());
    let work_dir = resources.scratch.path().join("blocks");
    std::fs::create_dir(&work_dir)
        .map_err(|error| FAILURE.error(format!("cannot create {}: {error}", work_dir.display())))?;
    let fetcher = Fetcher::new(Some((executor_id.clone(), work_dir.clone())), members);
    let vcores = resources.threads;
    let metrics = ExecutorMetrics::default();
    let mut routes =
        pulse::route(executor_id.clone()).merge(metrics.routes(vcores)).merge(fetch::route(work_dir.clone()));
    let connection = scheduler.channel(SCHEDULER_PATIENCE).map_err(error_of)?;
    let cannot_start = |error| FAILURE.error(format!("cannot open a local socket for TLS: {error}"));
    let gate = network.has_tls().then(Gate::new).transpose().map_err(cannot_start)?;
    let mut relay = None;
    let mut task_address = SocketAddr::new(bind.ip(), bind.port() + 1);
    if let Some(gate) = &gate {
        routes = routes.merge(gate.routes().map_err(error_of)?);
        relay = Some(Relay::new(gate::routes_to_scheduler(connection.clone())).map_err(cannot_start)?);
        task_address = gate.inner;
    }
    let engine = Engine {
        metrics,
        gate,
        resources,
        fetcher,
        functions,
        sessions: Arc::default(),
        files: Arc::default(),
        shelf: Arc::default(),
        allows_python: allows_python || network.has_tls() || (bind.ip().is_loopback() && is_loopback(&scheduler.host)),
    };
    let registered = Arc::new(Notify::new());
    let config = Arc::new(ExecutorProcessConfig {
        override_arrow_flight_service: Some(own_port(routes, bind, network.clone(), Arc::clone(&registered))?),
        override_create_grpc_client_endpoint: relay.as_ref().map(|relay| Arc::clone(&relay.hook)),
        executor_id,
        bind_host: as_host(task_address.ip()),
        external_host: host,
        port: bind.port(),
        grpc_port: task_address.port(),
        scheduler_host: scheduler.host.clone(),
        scheduler_port: scheduler.port,
        vcores,
        work_dir: Some(work_dir.display().to_string()),
        override_execution_engine: Some(Arc::new(engine)),
        ..patient_config()
    });
    let mut registration = structure_executor_metadata(&config, vcores as u32);
    if network.has_tls() {
        gate::name_outer_port(&mut registration);
    }
    let _heartbeats = AbortOnDropHandle::new(tokio::spawn(send_heartbeats(registration, connection, registered)));
    start_executor_process(config).await.map_err(|error| FAILURE.error(format!("the executor stopped: {error}")))?;
    tracing::info!("left the cluster");
    Ok(())
}

/// Ballista panics or says little when a port is taken, so they are tried first.
fn check_ports(bind: SocketAddr, network: &Network) -> Result<(), Error> {
    listen(bind)?;
    if !network.has_tls() {
        listen(SocketAddr::new(bind.ip(), bind.port() + 1))?;
    }
    Ok(())
}

/// Waits for the scheduler, and gives the name under which the others reach this executor. Without one, the scheduler
/// takes the address that it is called from. Under TLS there is always one, and the certificate must have it.
async fn await_name(
    scheduler: &SchedulerUrl,
    bind: SocketAddr,
    given: Option<String>,
) -> Result<Option<String>, Error> {
    let name = given.or_else(|| (!bind.ip().is_unspecified()).then(|| advertised(bind)));
    let own_address = await_scheduler(scheduler).await?;
    let Some(membership) = &scheduler.network.membership else { return Ok(name) };
    let name = name.unwrap_or_else(|| advertised(own_address));
    membership.check_as_client().map_err(unusable)?;
    membership.check_as_server(&name).map_err(unusable)?;
    Ok(Some(name))
}

/// What is the same for every executor.
fn patient_config() -> ExecutorProcessConfig {
    ExecutorProcessConfig {
        // Ballista's executor exits when five of its heartbeats have failed. So it sends only the first, and we the others.
        executor_heartbeat_interval_seconds: NEVER_SECONDS,
        grpc_max_decoding_message_size: LAUNCH_BYTES,
        job_data_ttl_seconds: ABANDONED_SECONDS,
        job_data_clean_up_interval_seconds: 3600,
        ..ExecutorProcessConfig::default()
    }
}

fn unusable(cause: Unusable) -> Error {
    BAD_SETTING.error(cause.to_string())
}

/// Gives the address from which it was reached.
async fn await_scheduler(scheduler: &SchedulerUrl) -> Result<SocketAddr, Error> {
    let reached = tokio::time::timeout(SCHEDULER_PATIENCE, async {
        loop {
            match TcpStream::connect(scheduler.address()).await.and_then(|stream| stream.local_addr()) {
                Ok(address) => return address,
                Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
            }
        }
    });
    let absent = |_| FAILURE.error(format!("no scheduler answers at {scheduler}; start one with `unskew scheduler`"));
    reached.await.map_err(absent)
}

/// Serves the routes. Ballista starts it once the executor has registered.
fn own_port(
    routes: axum::Router,
    bind: SocketAddr,
    network: Network,
    registered: Arc<Notify>,
) -> Result<Arc<ArrowFlightServerProvider>, Error> {
    // The scheduler tries the port for tasks before it registers an executor, and under TLS that is this one.
    let opened_early = Mutex::new(network.has_tls().then(|| listen(bind)).transpose()?);
    Ok(Arc::new(move |_, _, mut shutdown, config| {
        registered.notify_one();
        let listener = opened_early.lock().take().map_or_else(|| listen(bind), Ok).map(|it| network.listener(it));
        let server = create_grpc_server(&config).accept_http1(true).add_routes(Routes::from(routes.clone()));
        tokio::spawn(async move {
            let listener = listener.map_err(|error| BallistaError::General(error.to_string()))?;
            Ok(server.serve_with_incoming_shutdown(listener.into_stream(), shutdown.recv()).await?)
        })
    }))
}

/// A heartbeat registers the executor again with a scheduler that has dropped it, or has been restarted.
async fn send_heartbeats(registration: ExecutorRegistration, connection: Channel, registered: Arc<Notify>) {
    let heartbeat = HeartBeatParams {
        executor_id: registration.id.clone(),
        metrics: Vec::new(),
        status: Some(ExecutorStatus { status: Some(executor_status::Status::Active(String::new())) }),
        metadata: Some(registration),
    };
    let mut scheduler = SchedulerGrpcClient::new(connection);
    // Ballista's own registration would fail if a heartbeat came before it.
    registered.notified().await;
    tracing::info!("joined the scheduler");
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
    match bind.ip().is_unspecified() {
        true => sysinfo::System::host_name().unwrap_or_else(|| "localhost".to_owned()),
        false => as_host(bind.ip()),
    }
}

fn as_host(address: IpAddr) -> String {
    if address.is_ipv6() { format!("[{address}]") } else { address.to_string() }
}
