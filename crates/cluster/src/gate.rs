//! Puts an executor's task port behind its TLS port.
//!
//! Ballista takes tasks on a TCP port of its own, in the clear. Under TLS that port is on loopback, and the scheduler is
//! told of our port instead, from where its calls are passed on. Other users of the machine can still reach the inner
//! port, so the gate stamps each task with a secret, and no task runs without it. Ballista's other calls do nothing
//! without the random id of the executor or of a job.

use std::net::{Ipv4Addr, SocketAddr};

use axum::Router;
use ballista_core::config::BALLISTA_JOB_NAME;
use ballista_core::extension::SessionConfigHelperExt;
use ballista_core::serde::protobuf::executor_grpc_client::ExecutorGrpcClient;
use ballista_core::serde::protobuf::scheduler_grpc_client::SchedulerGrpcClient;
use ballista_core::serde::protobuf::{
    ExecutorRegistration, HeartBeatParams, KeyValuePair, LaunchMultiTaskParams, RegisterExecutorParams,
    executor_grpc_server, scheduler_grpc_server,
};
use datafusion::common::Result;
use datafusion::prelude::SessionConfig;
use subtle::ConstantTimeEq;
use tonic::Request;
use tonic::transport::Channel;

use crate::network::Network;
use crate::relay::{decoded, unchanged};
use crate::wire::LONGEST_PAUSE;

#[derive(Clone)]
pub struct Gate {
    /// Where Ballista is to listen.
    pub inner: SocketAddr,
    stamp: String,
}

impl Gate {
    pub fn new() -> std::io::Result<Self> {
        let inner = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?;
        Ok(Self { inner, stamp: uuid::Uuid::new_v4().simple().to_string() })
    }

    /// For the TLS port.
    pub fn routes(&self) -> Result<Router> {
        let ballista = Network::default().channel(&self.inner.to_string(), LONGEST_PAUSE)?;
        let client = ExecutorGrpcClient::new(ballista.clone());
        // A job's name is the one free text among a task's settings, and only the scheduler reads it.
        let stamp = KeyValuePair { key: BALLISTA_JOB_NAME.to_owned(), value: Some(self.stamp.clone()) };
        let launch = move |mut call: Request<LaunchMultiTaskParams>| {
            for task in &mut call.get_mut().multi_tasks {
                task.props.retain(|setting| setting.key != stamp.key);
                task.props.push(stamp.clone());
            }
            let mut client = client.clone();
            async move { client.launch_multi_task(call).await }
        };
        let service = executor_grpc_server::SERVICE_NAME;
        Ok(Router::new()
            .route(&format!("/{service}/LaunchMultiTask"), decoded(launch))
            .route(&format!("/{service}/{{method}}"), unchanged(ballista)))
    }

    pub fn has_passed(&self, task: &SessionConfig) -> bool {
        let settings = task.to_key_value_pairs();
        let name = settings.into_iter().find(|setting| setting.key == BALLISTA_JOB_NAME).and_then(|name| name.value);
        name.is_some_and(|name| name.as_bytes().ct_eq(self.stamp.as_bytes()).into())
    }
}

/// For the executor's relay: passes calls on to the scheduler, which never hears of the inner port.
pub fn routes_to_scheduler(scheduler: Channel) -> Router {
    let client = SchedulerGrpcClient::new(scheduler.clone());
    let register = {
        let client = client.clone();
        move |mut call: Request<RegisterExecutorParams>| {
            call.get_mut().metadata.iter_mut().for_each(name_outer_port);
            let mut client = client.clone();
            async move { client.register_executor(call).await }
        }
    };
    let heartbeat = move |mut call: Request<HeartBeatParams>| {
        call.get_mut().metadata.iter_mut().for_each(name_outer_port);
        let mut client = client.clone();
        async move { client.heart_beat_from_executor(call).await }
    };
    let service = scheduler_grpc_server::SERVICE_NAME;
    Router::new()
        .route(&format!("/{service}/RegisterExecutor"), decoded(register))
        .route(&format!("/{service}/HeartBeatFromExecutor"), decoded(heartbeat))
        .route(&format!("/{service}/{{method}}"), unchanged(scheduler))
}

pub fn name_outer_port(executor: &mut ExecutorRegistration) {
    executor.grpc_port = executor.port;
}
