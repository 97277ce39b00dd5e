//! Mutual TLS: whoever has a certificate from the cluster's authority is a member, and nobody else is answered.

use std::fmt;
use std::io;
use std::path::Path;
use std::sync::Arc;

use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::ServerCertVerifier;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::ClientCertVerifier;
use rustls::{ClientConfig, RootCertStore};
use tokio::net::TcpStream;
use tokio_rustls::client::TlsStream;
use tokio_rustls::{TlsAcceptor, TlsConnector};

use crate::certificate::{Certificate, Protocols, Unusable, provider, read_certificates};

pub struct Membership {
    certificate: Certificate,
    clients: Arc<dyn ClientCertVerifier>,
    servers: Arc<WebPkiServerVerifier>,
    acceptor: TlsAcceptor,
    client: ClientConfig,
}

impl fmt::Debug for Membership {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_tuple("Membership").field(&self.certificate.file).finish()
    }
}

impl Membership {
    /// Only the authorities in that file are trusted, and not the system's.
    pub fn new(certificate: Certificate, authority: &Path) -> Result<Self, Unusable> {
        let mut roots = RootCertStore::empty();
        for root in read_certificates(authority)? {
            roots.add(root).map_err(|error| Unusable::new(authority, error))?;
        }
        let roots = Arc::new(roots);
        let clients = WebPkiClientVerifier::builder_with_provider(Arc::clone(&roots), provider())
            .build()
            .map_err(|error| Unusable::new(authority, error))?;
        let servers = WebPkiServerVerifier::builder_with_provider(roots, provider())
            .build()
            .map_err(|error| Unusable::new(authority, error))?;
        let client = ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .map_err(|error| Unusable::new(authority, error))?
            .with_webpki_verifier(Arc::clone(&servers))
            .with_client_cert_resolver(certificate.resolver());
        let acceptor = certificate.acceptor_with(Arc::clone(&clients), Protocols::Both)?;
        Ok(Self { certificate, clients, servers, acceptor, client })
    }

    pub fn acceptor(&self) -> TlsAcceptor {
        self.acceptor.clone()
    }

    pub fn client(&self, protocols: Protocols) -> ClientConfig {
        let mut config = self.client.clone();
        config.alpn_protocols = protocols.names();
        config
    }

    /// For HTTP/2 with a server whose certificate names `host`.
    pub async fn handshake(&self, host: &str, stream: TcpStream) -> io::Result<TlsStream<TcpStream>> {
        TlsConnector::from(Arc::new(self.client(Protocols::Http2))).connect(server_name(host)?, stream).await
    }

    /// Fails unless the other members would take our certificate from a client.
    pub fn check_as_client(&self) -> Result<(), Unusable> {
        self.check("as a client's", |own, others| self.clients.verify_client_cert(own, others, UnixTime::now()))
    }

    /// Fails unless they would take it from a server at `host`.
    pub fn check_as_server(&self, host: &str) -> Result<(), Unusable> {
        let name = server_name(host).map_err(|error| Unusable::new(&self.certificate.file, error))?;
        self.check(&format!("as that of {host}"), |own, others| {
            self.servers.verify_server_cert(own, others, &name, &[], UnixTime::now())
        })
    }

    fn check<T>(
        &self,
        role: &str,
        verify: impl Fn(&CertificateDer, &[CertificateDer]) -> Result<T, rustls::Error>,
    ) -> Result<(), Unusable> {
        let chain = self.certificate.key.cert.split_first().ok_or(rustls::Error::NoCertificatesPresented);
        chain.and_then(|(own, others)| verify(own, others)).map(drop).map_err(|error| {
            let cause = format_args!("under this --tls-ca, the cluster would refuse the certificate {role}: {error}");
            Unusable::new(&self.certificate.file, cause)
        })
    }
}

fn server_name(host: &str) -> io::Result<ServerName<'static>> {
    let name = host.trim_matches(['[', ']']).to_owned();
    name.try_into().map_err(|_| io::Error::other(format!("a certificate cannot name the host {host}")))
}
