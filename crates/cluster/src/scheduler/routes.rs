//! What the scheduler's port answers: Ballista's calls and its REST API, the metrics, and the health checks.

use std::sync::Arc;

use axum::Router;
use axum::http::StatusCode;
use axum::routing::get;
use ballista_core::serde::protobuf::scheduler_grpc_server::SchedulerGrpcServer;
use ballista_scheduler::api::get_routes;
use tonic::service::Routes;

use super::server::Server;
use crate::metrics::SchedulerMetrics;

pub fn all(server: Server, metrics: &SchedulerMetrics) -> Router {
    let config = &server.state.config;
    let calls = SchedulerGrpcServer::new(server.clone())
        .max_encoding_message_size(config.grpc_server_max_encoding_message_size as usize)
        .max_decoding_message_size(config.grpc_server_max_decoding_message_size as usize);
    let calls = Routes::new(calls).into_axum_router().fallback(async || StatusCode::NOT_FOUND);
    let executors = metrics.executors.clone();
    let readiness = async move || match executors.get() {
        0 => (StatusCode::SERVICE_UNAVAILABLE, "no executor is in service"),
        _ => (StatusCode::OK, "ok"),
    };
    get_routes(Arc::new(server)).merge(calls).merge(metrics.routes()).route("/readyz", get(readiness))
}
