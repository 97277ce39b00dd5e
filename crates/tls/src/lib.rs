//! Certificates, and the listeners and connections that use them.
//!
//! A [`Certificate`] alone serves clients that have none, such as PySpark and browsers. With an authority it is a
//! [`Membership`] of a cluster, where both ends of every connection must show one.

mod certificate;
mod connection;
mod listener;
mod membership;

pub use self::certificate::{Certificate, Protocols, Unusable};
pub use self::listener::Listener;
pub use self::membership::Membership;
pub use tokio_rustls::TlsAcceptor as Acceptor;
