//! A process's own certificate and key, from PEM files.

use std::fmt::{self, Display};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::ServerConfig;
use rustls::crypto::{CryptoProvider, ring};
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::ClientCertVerifier;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use tokio_rustls::TlsAcceptor;

/// Why a file cannot serve. It never quotes the file, which may hold a key.
#[derive(Debug)]
pub struct Unusable(String);

impl Unusable {
    pub(crate) fn new(file: &Path, cause: impl Display) -> Self {
        Self(format!("{}: {cause}", file.display()))
    }

    fn of_pem(file: &Path, wanted: &str, error: pem::Error) -> Self {
        match error {
            pem::Error::Io(cause) => Self::new(file, cause),
            _ => Self::new(file, format_args!("expected {wanted} in PEM format")),
        }
    }
}

impl Display for Unusable {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Unusable {}

/// The versions of HTTP that one end of a connection offers.
#[derive(Clone, Copy)]
pub enum Protocols {
    Http1,
    Http2,
    Both,
}

impl Protocols {
    pub(crate) fn names(self) -> Vec<Vec<u8>> {
        match self {
            Self::Http1 => vec![b"http/1.1".to_vec()],
            Self::Http2 => vec![b"h2".to_vec()],
            Self::Both => [Self::Http2.names(), Self::Http1.names()].concat(),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Certificate {
    pub(crate) file: PathBuf,
    pub(crate) key: Arc<CertifiedKey>,
}

impl Certificate {
    /// Any intermediate certificates follow the process's own in its file.
    pub fn read(file: &Path, key_file: &Path) -> Result<Self, Unusable> {
        let chain = read_certificates(file)?;
        let key = PrivateKeyDer::from_pem_file(key_file)
            .map_err(|error| Unusable::of_pem(key_file, "a private key without a passphrase", error))?;
        let key = CertifiedKey::from_der(chain, key, &provider()).map_err(|error| match error {
            rustls::Error::InconsistentKeys(_) => {
                Unusable::new(key_file, format_args!("this is not the key of {}", file.display()))
            }
            rustls::Error::InvalidCertificate(_) => Unusable::new(file, error),
            _ => Unusable::new(key_file, error),
        })?;
        Ok(Self { file: file.to_owned(), key: Arc::new(key) })
    }

    /// It asks clients for no certificate.
    pub fn acceptor(&self, protocols: Protocols) -> Result<TlsAcceptor, Unusable> {
        self.acceptor_with(WebPkiClientVerifier::no_client_auth(), protocols)
    }

    pub(crate) fn acceptor_with(
        &self,
        clients: Arc<dyn ClientCertVerifier>,
        protocols: Protocols,
    ) -> Result<TlsAcceptor, Unusable> {
        let mut config = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .map_err(|error| Unusable::new(&self.file, error))?
            .with_client_cert_verifier(clients)
            .with_cert_resolver(self.resolver());
        config.alpn_protocols = protocols.names();
        Ok(Arc::new(config).into())
    }

    pub(crate) fn resolver(&self) -> Arc<SingleCertAndKey> {
        Arc::new(Arc::clone(&self.key).into())
    }
}

/// It is named each time, because a program that embeds us may have installed another as the default.
#[allow(deprecated, reason = "it has no post-quantum key exchange, but is what the object stores use already")]
pub(crate) fn provider() -> Arc<CryptoProvider> {
    Arc::new(ring::default_provider())
}

/// Gives at least one.
pub(crate) fn read_certificates(file: &Path) -> Result<Vec<CertificateDer<'static>>, Unusable> {
    let found = CertificateDer::pem_file_iter(file).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let found = found.and_then(|found| if found.is_empty() { Err(pem::Error::NoItemsFound) } else { Ok(found) });
    found.map_err(|error| Unusable::of_pem(file, "a certificate", error))
}
