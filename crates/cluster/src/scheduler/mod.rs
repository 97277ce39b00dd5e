//! Ballista's scheduler, and what runs beside it in its process.

mod health;
mod janitor;
mod job_ids;
mod monitor;
mod placement;
mod routes;
mod server;

use std::net::SocketAddr;
use std::sync::Arc;

use axum::serve::ListenerExt;
use ballista_core::error::{BallistaError, Result};
use ballista_core::utils::default_config_producer;
use ballista_scheduler::SessionBuilder;
use ballista_scheduler::cluster::BallistaCluster;
use ballista_scheduler::cluster::memory::InMemoryJobState;
use ballista_scheduler::config::SchedulerConfig;
use ballista_scheduler::scheduler_process::create_scheduler;
use datafusion::execution::SessionStateBuilder;
use tokio::net::TcpListener;

use self::janitor::Janitor;
use self::job_ids::JobIds;
use self::monitor::Monitor;
use self::placement::Placement;
use self::server::Server;
use crate::metrics::SchedulerMetrics;
use crate::network::Network;
use crate::relay::Relay;
use crate::wire::{LAUNCH_BYTES, Label, NEVER_SECONDS};

/// `host` is the name under which executors reach the listener.
pub async fn serve(listener: TcpListener, host: String, network: Network) -> Result<()> {
    let metrics = SchedulerMetrics::default();
    let janitor = Arc::new(Janitor::new(metrics.clone()));
    let job_ids = Arc::new(JobIds::default());
    let placement = Arc::new(Placement::default());
    let bind = listener.local_addr()?;
    let relay = network.has_tls().then(|| Relay::to_peers(network.clone())).transpose()?;
    let config = SchedulerConfig {
        bind_host: bind.ip().to_string(),
        bind_port: bind.port(),
        external_host: host,
        // Drivers say when files can go: a query may need its first stage's for hours.
        finished_job_data_clean_up_interval_seconds: 0,
        finished_job_state_clean_up_interval_seconds: 10,
        // The monitor decides that instead. Ballista would tell an executor that was only paused to exit.
        executor_timeout_seconds: NEVER_SECONDS,
        expire_dead_executor_interval_seconds: 1,
        grpc_client_max_message_size: LAUNCH_BYTES,
        job_id_generator: Some(Arc::clone(&job_ids) as _),
        override_create_grpc_client_endpoint: relay.as_ref().map(|relay| Arc::clone(&relay.hook)),
        ..SchedulerConfig::default()
    };
    let sessions = session_builder(Arc::clone(&janitor), job_ids);
    let jobs = InMemoryJobState::new(&config.scheduler_id, sessions, Arc::new(default_config_producer));
    let cluster = BallistaCluster::new(Arc::clone(&placement) as _, Arc::new(jobs));
    let server: Server = create_scheduler(cluster, Arc::new(config)).await?;
    let monitor = Monitor::new(server.clone(), Arc::clone(&placement), network.clone(), metrics.clone())
        .map_err(|error| BallistaError::General(error.to_string()))?;
    tokio::spawn(janitor.run(server.clone(), placement));
    tokio::spawn(monitor.run());
    // Ballista takes an executor's host from its connection, unless the executor names one.
    let service = routes::all(server, &metrics).into_make_service_with_connect_info::<SocketAddr>();
    // `axum` gives the peer's address only for its own types of listener, of which this is one.
    let listener = network.listener(listener).tap_io(|_| {});
    tracing::info!("scheduler is listening");
    Ok(axum::serve(listener, service).await?)
}

/// Ballista builds a session for each job and each sign of life, which is where their labels can be seen.
fn session_builder(janitor: Arc<Janitor>, job_ids: Arc<JobIds>) -> SessionBuilder {
    Arc::new(move |config| {
        match Label::of_session(&config) {
            Some(Label::SignOfLife { query }) => janitor.hear(&query, 0),
            Some(Label::Job(order)) => {
                janitor.hear(&order.id.wave.query, order.id.wave.number + 1);
                job_ids.expect(&order.id);
            }
            Some(Label::End { query, error }) => janitor.hear_end(&query, error),
            None => {}
        }
        // Our jobs call no functions, and a session without them is built much sooner.
        Ok(SessionStateBuilder::new().with_config(config).build())
    })
}
