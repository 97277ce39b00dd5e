//! The live page, with the metrics and the health check of a driver.
//!
//! Every page is drawn on the server, where the templates escape all text. Its script only fetches it again.

mod access;
mod pages;
mod routes;
mod site;

use std::io::ErrorKind;
use std::net::{Ipv4Addr, SocketAddr};
use std::ops::RangeInclusive;
use std::sync::Arc;

use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;
use unskew_tls::{Acceptor, Listener};

pub use self::site::{Executor, Executors, Site};

/// Spark's, which also tries the next port 16 times.
const DEFAULT_PORTS: RangeInclusive<u16> = 4040..=4056;

/// Serves until it is dropped.
pub struct Server {
    pub address: SocketAddr,
    _serving: AbortOnDropHandle<std::io::Result<()>>,
}

impl Site {
    /// Without an address, on the first of Spark's ports that is free on loopback.
    pub async fn serve(self, address: Option<SocketAddr>, tls: Option<Acceptor>) -> std::io::Result<Server> {
        let listener = match address {
            Some(address) => TcpListener::bind(address).await?,
            None => first_free_port().await?,
        };
        let address = listener.local_addr()?;
        let serving = axum::serve(Listener::new(listener, tls), routes::all(Arc::new(self))).into_future();
        Ok(Server { address, _serving: AbortOnDropHandle::new(tokio::spawn(serving)) })
    }
}

async fn first_free_port() -> std::io::Result<TcpListener> {
    for port in DEFAULT_PORTS {
        match TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await {
            Err(error) if error.kind() == ErrorKind::AddrInUse => {}
            outcome => return outcome,
        }
    }
    let (first, last) = DEFAULT_PORTS.into_inner();
    Err(std::io::Error::new(ErrorKind::AddrInUse, format!("the ports {first} to {last} are taken")))
}
