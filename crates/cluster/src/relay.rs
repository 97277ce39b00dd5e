//! Carries the calls of Ballista's own clients over our TLS connections.
//!
//! Those clients can be given another address, but no connector. So they call a Unix socket in a folder that only our
//! user can enter, and a server in the same process passes each call on.

use std::collections::HashMap;
use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::Request;
use axum::response::Response;
use axum::routing::{MethodRouter, post};
use ballista_core::extension::EndpointOverrideFn;
use ballista_core::utils::{GrpcClientConfig, create_grpc_client_endpoint};
use parking_lot::Mutex;
use prost::Message;
use tokio::net::UnixListener;
use tokio_util::task::AbortOnDropHandle;
use tonic::Status;
use tonic::transport::{Channel, Endpoint};
use tonic_prost::ProstCodec;
use tower::ServiceExt;

use crate::network::Network;
use crate::wire::{LAUNCH_BYTES, root_cause};

/// As Ballista's own connections have it.
const LONGEST_PAUSE: Duration = Duration::from_secs(20);

/// Serves until it is dropped.
pub struct Relay {
    /// For Ballista's configuration.
    pub hook: EndpointOverrideFn,
    _serving: AbortOnDropHandle<std::io::Result<()>>,
    _folder: tempfile::TempDir,
}

impl Relay {
    /// Answers all of Ballista's calls with `routes`, whichever peer they were meant for.
    pub fn new(routes: Router) -> std::io::Result<Self> {
        let folder =
            tempfile::Builder::new().prefix("unskew-relay-").permissions(Permissions::from_mode(0o700)).tempdir()?;
        let socket = folder.path().join("socket");
        let serving = axum::serve(UnixListener::bind(&socket)?, routes).into_future();
        let address = format!("unix:{}", socket.display());
        let hook = move |meant: Endpoint| {
            let endpoint = create_grpc_client_endpoint(address.clone(), Some(&GrpcClientConfig::default()))?;
            Ok(endpoint.origin(meant.uri().clone()))
        };
        Ok(Self { hook: Arc::new(hook), _serving: AbortOnDropHandle::new(tokio::spawn(serving)), _folder: folder })
    }

    /// Passes each call on to the peer that it was meant for.
    pub fn to_peers(network: Network) -> std::io::Result<Self> {
        let channels = Arc::new(Mutex::new(HashMap::<String, Channel>::new()));
        let channel_to = move |peer: &str| {
            let mut channels = channels.lock();
            if !channels.contains_key(peer) {
                channels.insert(peer.to_owned(), network.channel(peer, LONGEST_PAUSE).ok()?);
            }
            channels.get(peer).cloned()
        };
        Self::new(Router::new().fallback(async move |call: Request| {
            match call.uri().authority().and_then(|peer| channel_to(peer.as_str())) {
                Some(channel) => pass_on(channel, call).await,
                None => Status::invalid_argument("the call names no peer").into_http(),
            }
        }))
    }
}

/// Passes on any call as it is.
pub fn unchanged(channel: Channel) -> MethodRouter {
    post(async move |call: Request| pass_on(channel, call).await)
}

async fn pass_on(channel: Channel, call: Request) -> Response {
    match channel.oneshot(call.map(tonic::body::Body::new)).await {
        Ok(answer) => answer.map(Body::new),
        Err(error) => Status::unavailable(root_cause(&error).to_string()).into_http(),
    }
}

/// Decodes the message of one method for `pass_on`, which may change it.
pub fn decoded<Call, Answer, Passing>(
    pass_on: impl Fn(tonic::Request<Call>) -> Passing + Clone + Send + Sync + 'static,
) -> MethodRouter
where
    Call: Message + Default + 'static,
    Answer: Message + 'static,
    Passing: Future<Output = Result<tonic::Response<Answer>, Status>> + Send + 'static,
{
    post(move |call: Request| async move {
        let codec = ProstCodec::<Answer, Call>::default();
        let mut server = tonic::server::Grpc::new(codec).max_decoding_message_size(LAUNCH_BYTES as usize);
        server.unary(tower::service_fn(pass_on), call).await
    })
}
