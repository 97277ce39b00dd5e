//! A Spark Connect server, on which the stock PySpark client runs.
//!
//! `service` answers the calls. `translate` turns a DataFrame's messages into the unresolved plan that SQL also
//! becomes, and looks up no name. `actions` has the session bind that plan, runs it, and sends the rows.

mod actions;
mod cache;
mod codec;
mod conditions;
mod config;
mod delivery;
mod operation;
mod request;
mod service;
mod session;
mod status;
mod subject;
mod translate;
mod types;
mod uploads;

mod generated {
    include!(concat!(env!("OUT_DIR"), "/spark.connect.SparkConnectService.rs"));
}

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use spark_connect_proto as proto;
use subtle::ConstantTimeEq;
use tokio::net::TcpListener;
use tonic::service::interceptor::InterceptedService;
use tonic::{Request, Status};
use unskew_activity::Activity;
use unskew_plan::{Result, fail};
use unskew_session::{BAD_SETTING, FAILURE};
use unskew_tls::{Acceptor, Listener};

use self::generated::spark_connect_service_server::SparkConnectServiceServer;
pub use self::session::Recorder;
use self::session::Sessions;

const MAX_REQUEST_BYTES: usize = 256 << 20;
/// For how long a query goes on without a client that reads it.
const DETACHED_TIMEOUT: &str = "spark.connect.execute.manager.detachedTimeout";

pub struct Options {
    pub bind: SocketAddr,
    pub token: Option<String>,
    pub tls: Option<Acceptor>,
    pub session_timeout: Duration,
    pub recorder: Recorder,
    pub activity: Arc<Activity>,
}

/// Serves until the future is dropped. Each client's session starts as a copy of `template`.
pub async fn serve(mut template: unskew_session::Session, options: Options) -> Result<()> {
    let Options { bind, token, tls, session_timeout, recorder, activity } = options;
    if token.as_ref().map_or(!bind.ip().is_loopback(), String::is_empty) {
        return fail!(
            BAD_SETTING,
            "clients can read and write whatever this process can, so an address other than loopback needs a --token"
        );
    }
    template.seal_secrets();
    let detached_timeout = match template.settings().get(DETACHED_TIMEOUT) {
        Some(text) => humantime::parse_duration(text)
            .map_err(|error| BAD_SETTING.error(format!("{DETACHED_TIMEOUT}: {error}")))?,
        None => Duration::from_secs(300),
    };
    let sessions = Arc::new(Sessions::new(template.for_clients(), recorder));
    let service = SparkConnectServiceServer::new(service::Service { sessions: Arc::clone(&sessions), activity })
        .max_decoding_message_size(MAX_REQUEST_BYTES);
    let service = InterceptedService::new(service, move |request| authenticated(request, token.as_deref()));
    let cannot_serve = |cause: String| FAILURE.error(format!("cannot serve on {bind}: {cause}"));
    let listener = TcpListener::bind(bind).await.map_err(|error| cannot_serve(error.to_string()))?;
    let connections = Listener::new(listener, tls).into_stream();
    tokio::select! {
        outcome = tonic::transport::Server::builder().add_service(service).serve_with_incoming(connections) => {
            outcome.map_err(|error| cannot_serve(error.to_string()))
        }
        () = sessions.expire(session_timeout, detached_timeout) => Ok(()),
    }
}

fn authenticated(request: Request<()>, token: Option<&str>) -> Result<Request<()>, Status> {
    let Some(token) = token else { return Ok(request) };
    let given = request.metadata().get("authorization").and_then(|value| value.as_bytes().strip_prefix(b"Bearer "));
    if given.is_some_and(|given| given.ct_eq(token.as_bytes()).into()) {
        return Ok(request);
    }
    Err(Status::unauthenticated("the token is missing or wrong"))
}
