//! The flags that all servers share.

use clap::{Args, ValueEnum};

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
