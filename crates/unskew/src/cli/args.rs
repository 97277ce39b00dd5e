//! The command line.

use std::net::SocketAddr;
use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum};

const SQL_EXAMPLES: &str = "Examples:
  unskew sql --data ./warehouse 'SELECT count(*) FROM orders'
  unskew sql --table sales='exports/*.csv.gz' --file report.sql --explain
  unskew sql --data s3://lake/raw --file daily.sql --var day=2024-01-31 \\
      --output s3://lake/daily --partition-by day --mode overwrite-partitions";

/// A SQL engine on which data skew cannot cause a straggler.
#[derive(Parser)]
#[command(name = "unskew", version)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Make a bank's skewed data, and join it with skew handling off and on
    Demo(Demo),
    /// Run Spark SQL over files. Without SQL or --file, on a terminal, open a shell
    #[command(after_help = SQL_EXAMPLES)]
    Sql(Box<Sql>),
    /// Run a cluster's scheduler
    Scheduler(Scheduler),
    /// Run one of a cluster's executors
    Executor(Executor),
}

#[derive(Args)]
pub struct Demo {
    /// Multiply the number of rows
    #[arg(long, default_value_t = 1.0, value_parser = scale)]
    pub scale: f64,
    #[command(flatten)]
    pub machine: Machine,
}

#[derive(Args)]
pub struct Sql {
    /// Statements, with `;` between them
    #[arg(conflicts_with = "file")]
    pub sql: Option<String>,
    /// Read the statements from a file, or from standard input with `-`
    #[arg(long, short)]
    pub file: Option<String>,
    /// Make each file or folder in DIR a table, named up to its first dot
    #[arg(long, value_name = "DIR")]
    pub data: Vec<String>,
    /// Name a file, folder or glob as a table
    #[arg(long, value_name = "NAME=PATH", value_parser = pair)]
    pub table: Vec<(String, String)>,
    /// Change a setting, under Spark's key or ours
    #[arg(long, value_name = "KEY=VALUE", value_parser = pair)]
    pub conf: Vec<(String, String)>,
    /// Read settings from this file, and not from spark-defaults.conf in $SPARK_CONF_DIR or $SPARK_HOME/conf
    #[arg(long, value_name = "FILE")]
    pub properties_file: Option<String>,
    /// Replace ${NAME} in the SQL
    #[arg(long, value_name = "NAME=VALUE", value_parser = pair)]
    pub var: Vec<(String, String)>,
    /// How to print rows
    #[arg(long, value_enum, ignore_case = true, default_value = "table")]
    pub format: Format,
    /// Write the last query's rows: Parquet, CSV or JSON by extension, or a folder of Parquet without one
    #[arg(long, value_name = "PATH")]
    pub output: Option<String>,
    /// Give each value of these columns a folder of its own
    #[arg(long, value_name = "COL", requires = "output", value_delimiter = ',')]
    pub partition_by: Vec<String>,
    /// What to do if the output exists
    #[arg(long, value_enum, ignore_case = true, default_value = "error", requires = "output")]
    pub mode: Mode,
    /// After each query, show the executed plan and its stages on standard error
    #[arg(long)]
    pub explain: bool,
    /// Write the last query's profile as JSON
    #[arg(long, value_name = "FILE")]
    pub profile: Option<String>,
    /// Run on the cluster whose scheduler is at http://HOST:PORT
    #[arg(long, value_name = "URL")]
    pub cluster: Option<String>,
    #[command(flatten)]
    pub machine: Machine,
}

#[derive(Args)]
pub struct Machine {
    /// How many tasks run at once [default: the number of cores]
    #[arg(long, value_name = "N")]
    pub threads: Option<usize>,
    /// Memory to use before spilling, such as 512m or 8g [default: 70% of the machine's]
    #[arg(long, value_name = "SIZE", value_parser = size)]
    pub memory_limit: Option<u64>,
    /// Where to spill [default: the system's temporary folder]
    #[arg(long, value_name = "DIR")]
    pub temp_dir: Option<PathBuf>,
}

#[derive(Args)]
pub struct Scheduler {
    /// Where to listen. The port has no authentication
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:50050", value_parser = address)]
    pub bind: SocketAddr,
}

#[derive(Args)]
pub struct Executor {
    /// The scheduler, as http://HOST:PORT
    #[arg(long, value_name = "URL", default_value = "http://127.0.0.1:50050")]
    pub scheduler: String,
    /// Where to serve blocks; tasks arrive on the next port. Neither has authentication
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:50051", value_parser = address)]
    pub bind: SocketAddr,
    /// How many tasks run at once [default: the number of cores]
    #[arg(long, value_name = "N")]
    pub slots: Option<usize>,
    /// Where to keep blocks and spills [default: the system's temporary folder]
    #[arg(long, value_name = "DIR")]
    pub work_dir: Option<PathBuf>,
    /// Memory to use before spilling, such as 512m or 8g [default: 70% of the machine's]
    #[arg(long, value_name = "SIZE", value_parser = size)]
    pub memory_limit: Option<u64>,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Format {
    Table,
    Csv,
    Json,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Mode {
    Error,
    Overwrite,
    OverwritePartitions,
    Append,
}

fn pair(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) =
        text.split_once('=').filter(|(name, _)| !name.trim().is_empty()).ok_or("expected NAME=VALUE")?;
    Ok((name.trim().to_owned(), value.to_owned()))
}

fn size(text: &str) -> Result<u64, String> {
    unskew_core::units::parse_bytes(text).map(|bytes| bytes.max(0) as u64)
}

fn scale(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|scale| (0.001..=100.0).contains(scale)).ok_or("expected a number from 0.001 to 100")
}

fn address(text: &str) -> Result<SocketAddr, String> {
    let found =
        std::net::ToSocketAddrs::to_socket_addrs(text).map_err(|error| format!("expected HOST:PORT ({error})"))?;
    found.min().ok_or_else(|| "the host has no address".to_owned())
}
