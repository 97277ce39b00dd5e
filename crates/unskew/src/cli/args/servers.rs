//! The flags that all servers share.

use std::path::PathBuf;

use clap::{Args, ValueEnum};

#[derive(Args)]
#[command(next_help_heading = "TLS")]
pub struct Tls {
    /// This process's certificate, in PEM format. Every port that it opens then speaks TLS
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    pub tls_cert: Option<PathBuf>,
    /// The certificate's private key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    pub tls_key: Option<PathBuf>,
    /// The cluster's authority. Both ends of each connection within the cluster must have a certificate from it
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    pub tls_ca: Option<PathBuf>,
    /// Use a cluster without TLS beyond loopback. Whoever reaches its ports can do all that its executors can
    #[arg(long, conflicts_with = "tls_ca")]
    pub trusted_network: bool,
}

#[derive(Args)]
#[command(next_help_heading = "Log")]
pub struct Logging {
    /// How to write the log on standard error
    #[arg(long, value_enum, ignore_case = true, default_value = "text")]
    pub log_format: LogFormat,
    /// The least that is worth a line
    #[arg(long, value_enum, ignore_case = true, default_value = "info")]
    pub log_level: LogLevel,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum LogLevel {
    Error,
    Warn,
    Info,
}
