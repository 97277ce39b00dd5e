//! From the TLS flags to what each port and connection uses.

use std::net::SocketAddr;

use unskew::{Builder, Error};
use unskew_cluster::Network;
use unskew_tls::{Acceptor, Certificate, Membership, Protocols, Unusable};

use crate::args::Tls;
use crate::logs;

const OPEN_PORT: &str = "whoever reaches it could read shuffled data, and do all that the executors can";

impl Tls {
    /// For a port whose clients have no certificates.
    pub fn acceptor(&self, protocols: Protocols) -> Result<Option<Acceptor>, Error> {
        self.certificate()?.map(|certificate| certificate.acceptor(protocols).map_err(unusable)).transpose()
    }

    pub fn network(&self) -> Result<Network, Error> {
        let files = self.certificate()?.zip(self.tls_ca.as_ref());
        let membership = files.map(|(certificate, authority)| Membership::new(certificate, authority));
        Ok(Network::new(membership.transpose().map_err(unusable)?))
    }

    /// For a scheduler or an executor.
    pub fn for_server(&self, bind: SocketAddr) -> Result<Network, Error> {
        if self.tls_cert.is_some() && self.tls_ca.is_none() {
            return Err(Error::Setting("a cluster's TLS is mutual, so --tls-cert needs --tls-ca".to_owned()));
        }
        let network = self.network()?;
        if network.has_tls() || bind.ip().is_loopback() {
            return Ok(network);
        }
        if !self.trusted_network {
            return Err(Error::Setting(format!(
                "{bind} is beyond loopback, and {OPEN_PORT}; give --tls-cert, --tls-key and --tls-ca, or --trusted-network"
            )));
        }
        logs::warning(format_args!("{bind} has no authentication or encryption, so {OPEN_PORT}"));
        Ok(network)
    }

    /// For a command with `--cluster`. Whoever gives a certificate must not get a connection in the clear unawares.
    pub fn for_driver(&self, builder: Builder) -> Result<Builder, Error> {
        match (&self.tls_cert, &self.tls_key, &self.tls_ca) {
            (Some(certificate), Some(key), Some(authority)) => Ok(builder.cluster_tls(certificate, key, authority)),
            (Some(_), ..) if !self.trusted_network => Err(Error::Setting(
                "with --cluster, --tls-cert needs --tls-ca, or --trusted-network if the cluster has no TLS".to_owned(),
            )),
            _ => Ok(builder),
        }
    }

    fn certificate(&self) -> Result<Option<Certificate>, Error> {
        let files = self.tls_cert.as_ref().zip(self.tls_key.as_ref());
        files.map(|(certificate, key)| Certificate::read(certificate, key).map_err(unusable)).transpose()
    }
}

fn unusable(cause: Unusable) -> Error {
    Error::Setting(cause.to_string())
}
