//! The layers between `object_store` and the network. A request passes `names`, `retry`, the store's own layer if it
//! has one, and then the network.

mod names;
mod retry;
mod xml;

use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService, ReqwestConnector,
};
use object_store::{ClientOptions, RetryConfig};
use tokio::runtime::{Handle, Runtime};
use tokio_util::task::AbortOnDropHandle;

use self::names::Names;
pub use self::names::{escaped_name, is_empty_name, is_escaped, unescaped};
use self::retry::Retrying;
pub use self::retry::{Lasting, Streamed, root_cause};
pub use self::xml::{element, elements, pattern};
use super::patience::Patience;

type Layer = Arc<dyn Fn(HttpClient) -> HttpClient + Send + Sync>;

pub struct Connector {
    patience: Patience,
    /// Sees each request once.
    outer: Layer,
    /// Sees each attempt.
    inner: Layer,
}

impl Connector {
    pub fn new(patience: Patience) -> Self {
        Self { patience, outer: Arc::new(|client| client), inner: Arc::new(|client| client) }
    }

    pub fn for_each_request(self, layer: impl Fn(HttpClient) -> HttpClient + Send + Sync + 'static) -> Self {
        Self { outer: Arc::new(layer), ..self }
    }

    pub fn for_each_attempt(self, layer: impl Fn(HttpClient) -> HttpClient + Send + Sync + 'static) -> Self {
        Self { inner: Arc::new(layer), ..self }
    }

    /// Those of `object_store` would multiply ours.
    pub fn no_other_retries() -> RetryConfig {
        RetryConfig { max_retries: 0, ..RetryConfig::default() }
    }
}

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        let mut options = options.clone().with_timeout_disabled();
        if let Some(connecting) = self.patience.connecting.filter(|limit| !limit.is_zero()) {
            options = options.with_connect_timeout(connecting);
        }
        let runtime =
            network_runtime().map_err(|error| object_store::Error::Generic { store: "HTTP", source: error.into() })?;
        let network = HttpClient::new(Network { client: ReqwestConnector::default().connect(&options)?, runtime });
        let retrying = HttpClient::new(Retrying::new((self.inner)(network), self.patience));
        Ok((self.outer)(HttpClient::new(Names(retrying))))
    }
}

impl std::fmt::Debug for Connector {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.patience.fmt(f)
    }
}

/// A pooled connection is served by the runtime that opened it. On a task's own thread it would look stalled to every
/// other task while that one computes.
pub fn network_runtime() -> std::io::Result<Handle> {
    static RUNTIME: OnceLock<std::io::Result<Runtime>> = OnceLock::new();
    let start = || tokio::runtime::Builder::new_multi_thread().thread_name("network").enable_all().build();
    match RUNTIME.get_or_init(start) {
        Ok(runtime) => Ok(runtime.handle().clone()),
        Err(error) => Err(std::io::Error::new(error.kind(), error.to_string())),
    }
}

/// Unlike `object_store`'s `SpawnedReqwestConnector`, this fetches a body no faster than the caller reads it.
#[derive(Debug)]
struct Network {
    client: HttpClient,
    runtime: Handle,
}

#[async_trait]
impl HttpService for Network {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let client = self.client.clone();
        let sending = AbortOnDropHandle::new(self.runtime.spawn(async move { client.execute(request).await }));
        sending.await.map_err(|error| HttpError::new(HttpErrorKind::Unknown, error))?
    }
}
