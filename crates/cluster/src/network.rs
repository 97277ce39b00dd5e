//! How the processes of a cluster reach each other: in the clear, or with mutual TLS.

use std::fmt;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use axum::http::Uri;
use datafusion::common::Result;
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;
use tonic::transport::{Channel, Endpoint};
use unskew_engine::BAD_SETTING;
use unskew_plan::Error;
use unskew_tls::{Listener, Membership, Protocols};

use crate::wire::external;

pub const PATIENCE: Duration = Duration::from_secs(5);
const WINDOW_BYTES: u32 = 16 << 20;

#[derive(Clone, Debug, Default)]
pub struct Network {
    pub(crate) membership: Option<Arc<Membership>>,
}

impl Network {
    pub fn new(membership: Option<Membership>) -> Self {
        Self { membership: membership.map(Arc::new) }
    }

    pub fn has_tls(&self) -> bool {
        self.membership.is_some()
    }

    /// `address` is `HOST:PORT`.
    pub(crate) fn url(&self, address: &str) -> String {
        format!("{}://{address}", if self.has_tls() { "https" } else { "http" })
    }

    pub(crate) fn listener(&self, listener: TcpListener) -> Listener {
        Listener::new(listener, self.membership.as_deref().map(Membership::acceptor))
    }

    pub(crate) fn http(&self) -> reqwest::ClientBuilder {
        // The system's certificates are not needed, and reading them would delay each query.
        let http = reqwest::Client::builder().no_proxy().tls_built_in_root_certs(false);
        match &self.membership {
            Some(membership) => http.use_preconfigured_tls(membership.client(Protocols::Http1)),
            None => http,
        }
    }

    /// A connection that breaks when its peer has not answered a ping or a handshake within `longest_pause`.
    pub(crate) fn channel(&self, address: &str, longest_pause: Duration) -> Result<Channel> {
        let endpoint = Endpoint::from_shared(format!("http://{address}"))
            .map_err(external)?
            .http2_keep_alive_interval(PATIENCE)
            .keep_alive_timeout(longest_pause)
            .initial_stream_window_size(WINDOW_BYTES)
            .initial_connection_window_size(4 * WINDOW_BYTES);
        let Some(membership) = self.membership.clone() else {
            return Ok(endpoint.connect_timeout(PATIENCE).tcp_nodelay(true).connect_lazy());
        };
        let connect = move |uri: Uri| {
            let membership = Arc::clone(&membership);
            async move {
                let address = uri.authority().ok_or(io::ErrorKind::InvalidInput)?;
                let stream = timeout(PATIENCE, TcpStream::connect(address.as_str())).await??;
                stream.set_nodelay(true)?;
                timeout(longest_pause, membership.handshake(address.host(), stream)).await?.map(TokioIo::new)
            }
        };
        Ok(endpoint.connect_with_connector_lazy(tower::service_fn(connect)))
    }
}

/// Where a cluster's scheduler is, and how it is reached. It prints as its URL.
#[derive(Clone, Debug)]
pub struct SchedulerUrl {
    pub(crate) host: String,
    pub(crate) port: u16,
    pub(crate) network: Network,
}

impl SchedulerUrl {
    /// With a certificate, `http://` means TLS too, so that a URL cannot turn it off by mistake.
    pub fn parse(url: &str, network: Network) -> Result<Self, Error> {
        let malformed = || BAD_SETTING.error(format!("`{url}` is not a scheduler's URL, which is http://HOST:PORT"));
        let parsed = reqwest::Url::parse(url).ok().filter(|parsed| parsed.path() == "/").ok_or_else(malformed)?;
        match parsed.scheme() {
            "https" if !network.has_tls() => {
                return Err(BAD_SETTING.error(format!("{url} needs --tls-cert, --tls-key and --tls-ca")));
            }
            "http" | "https" => {}
            _ => return Err(malformed()),
        }
        let (host, port) = parsed.host_str().zip(parsed.port_or_known_default()).ok_or_else(malformed)?;
        Ok(Self { host: host.to_owned(), port, network })
    }

    pub(crate) fn address(&self) -> String {
        format!("{}:{}", self.host, self.port)
    }

    pub(crate) fn channel(&self, longest_pause: Duration) -> Result<Channel> {
        self.network.channel(&self.address(), longest_pause)
    }
}

impl fmt::Display for SchedulerUrl {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.network.url(&self.address()))
    }
}
