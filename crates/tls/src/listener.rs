//! Accepts connections for `axum` and `tonic`. Under TLS, a server sees only those whose handshake has succeeded.

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use futures::{Stream, StreamExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;
use tonic::transport::server::TcpIncoming;

use crate::connection::Connection;

const HANDSHAKE_PATIENCE: Duration = Duration::from_secs(20);
/// A client whose machine is gone closes nothing, and is noticed only by its silence.
const KEEPALIVE: Duration = Duration::from_secs(60);
/// Accepting fails while the process has no file descriptor to spare.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(50);

pub struct Listener {
    incoming: TcpIncoming,
    acceptor: Option<TlsAcceptor>,
    /// They run side by side, so that a silent client holds up no other.
    handshakes: JoinSet<Option<(Connection, SocketAddr)>>,
}

impl Listener {
    pub fn new(listener: TcpListener, acceptor: Option<TlsAcceptor>) -> Self {
        // With a delay, each answer would wait 40 ms for an acknowledgement.
        let incoming = TcpIncoming::from(listener).with_nodelay(Some(true)).with_keepalive(Some(KEEPALIVE));
        Self { incoming, acceptor, handshakes: JoinSet::new() }
    }

    pub fn into_stream(self) -> impl Stream<Item = Result<Connection, Infallible>> {
        futures::stream::unfold(self, async |mut listener| Some((Ok(listener.next().await.0), listener)))
    }

    async fn next(&mut self) -> (Connection, SocketAddr) {
        loop {
            let accepted = tokio::select! {
                Some(handshake) = self.handshakes.join_next() => match handshake {
                    Ok(Some(connection)) => return connection,
                    _ => continue,
                },
                accepted = self.incoming.next() => accepted,
            };
            let Some(Ok(stream)) = accepted else {
                tokio::time::sleep(PAUSE_AFTER_FAILURE).await;
                continue;
            };
            let Ok(peer) = stream.peer_addr() else { continue };
            match &self.acceptor {
                Some(acceptor) => drop(self.handshakes.spawn(handshake(acceptor.clone(), stream, peer))),
                None => return (Connection::new(stream), peer),
            }
        }
    }
}

impl axum::serve::Listener for Listener {
    type Io = Connection;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Connection, SocketAddr) {
        self.next().await
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.incoming.local_addr()
    }
}

async fn handshake(acceptor: TlsAcceptor, stream: TcpStream, peer: SocketAddr) -> Option<(Connection, SocketAddr)> {
    match tokio::time::timeout(HANDSHAKE_PATIENCE, acceptor.accept(stream)).await.ok()? {
        Ok(stream) => Some((Connection::new(stream), peer)),
        Err(error) => {
            if is_about_certificate(&error) {
                tracing::warn!(peer = peer.to_string(), cause = error.to_string(), "TLS handshake failed");
            }
            None
        }
    }
}

/// Probes that only open the port, or speak no TLS, are not worth a line of the log.
fn is_about_certificate(error: &io::Error) -> bool {
    use rustls::Error::{AlertReceived, InvalidCertificate, NoCertificatesPresented};
    let cause = error.get_ref().and_then(|cause| cause.downcast_ref());
    matches!(cause, Some(AlertReceived(_) | InvalidCertificate(_) | NoCertificatesPresented))
}
