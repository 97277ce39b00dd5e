//! The command line.

mod diagnosis;
mod servers;
mod values;

use std::net::SocketAddr;
use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum};

pub use self::diagnosis::{Doctor, History, Keys, Language, Prose, Salt, Trends};
pub use self::servers::{LogFormat, LogLevel, Logging, Tls};
use self::values::{Pair, address, host, scale, size};

const SQL_EXAMPLES: &str = "Examples:
  unskew sql --data ./warehouse 'SELECT count(*) FROM orders'
  unskew sql --table sales='exports/*.csv.gz' --file report.sql --explain
  unskew sql --data s3://lake/raw --file daily.sql --var day=2024-01-31 \\
      --output s3://lake/daily --partition-by day --mode overwrite-partitions";

const CHECK_EXAMPLES: &str = "Examples:
  unskew check jobs/
  unskew check daily.sql --data s3://lake/raw --var day=2024-01-31
  unskew check spark-events/eventlog_v2_app-20240131-0007";

const KEYS_EXAMPLES: &str = "Examples:
  unskew keys events/ --key account_id
  unskew keys s3://lake/clicks --key 'user_id, to_date(at)' --where \"country = 'FR'\"
  unskew keys orders.parquet --key customer_id --join customers.csv --join-key id --check";

const DOCTOR_EXAMPLES: &str = "Examples:
  unskew doctor spark-events/eventlog_v2_app-20240131-0007 --report stall.html
  unskew doctor after.zip --baseline before.zip";

const SALT_EXAMPLES: &str = "Examples:
  unskew salt --data s3://lake/raw --file daily.sql --conf spark.sql.shuffle.partitions=800 > salted.sql
  unskew salt orders/ --key customer_id --join customers/ --join-key id --how left --language pyspark
  unskew salt events/ --key user_id --top 3 --order-by 'at DESC' --language pyspark";

const HISTORY_EXAMPLES: &str = "Examples:
  unskew history runs/ --time-limit 2h --check
  unskew history runs/ --format prometheus > unskew.prom";

#[cfg(feature = "serve")]
const SERVE_EXAMPLES: &str = "Example:
  unskew serve --data ./warehouse &
  SPARK_REMOTE=sc://localhost:15002 python pipeline.py";

const CLUSTER_EXAMPLES: &str = "Example:
  tls='--tls-cert host.pem --tls-key host.key --tls-ca ca.pem'
  unskew scheduler --bind 10.0.0.1:50050 $tls
  unskew executor --scheduler http://10.0.0.1:50050 --bind 10.0.0.2:50051 $tls
  unskew sql --cluster http://10.0.0.1:50050 --data s3://lake/raw --file daily.sql";

const EXAMPLES: &str = "Examples:
  unskew demo
  unskew sql --data ./warehouse 'SELECT count(*) FROM orders'
  unskew doctor spark-events/app-20240131-0007";

/// A SQL engine on which data skew cannot cause a straggler.
#[derive(Parser)]
#[command(name = "unskew", version, after_help = EXAMPLES)]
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
    /// List everything that would stop a Spark job here, without running it. Exit with 3 if there is anything
    #[command(after_help = CHECK_EXAMPLES)]
    Check(Box<Check>),
    /// Name a table's hot keys, and say what Spark would do about them
    #[command(after_help = KEYS_EXAMPLES)]
    Keys(Box<Keys>),
    /// Find the stragglers in a Spark event log, say why Spark left them, and prescribe a fix
    #[command(after_help = DOCTOR_EXAMPLES)]
    Doctor(Doctor),
    /// Rewrite Spark SQL so that its hot keys are salted, or print PySpark that salts them
    #[command(after_help = SALT_EXAMPLES)]
    Salt(Box<Salt>),
    /// Show how the saved runs of each job are moving
    #[command(after_help = HISTORY_EXAMPLES)]
    History(History),
    /// Run PySpark scripts, over Spark Connect
    #[cfg(feature = "serve")]
    #[command(after_help = SERVE_EXAMPLES)]
    Serve(Box<Serve>),
    #[cfg(not(feature = "serve"))]
    #[command(hide = true, disable_help_flag = true)]
    Serve {
        #[arg(allow_hyphen_values = true)]
        ignored: Vec<String>,
    },
    /// Run a cluster's scheduler
    #[command(after_help = CLUSTER_EXAMPLES)]
    Scheduler(Scheduler),
    /// Run one of a cluster's executors
    #[command(after_help = CLUSTER_EXAMPLES)]
    Executor(Executor),
    /// Print a shell's completion script
    #[command(after_help = "Example:\n  unskew completions bash > ~/.local/share/bash-completion/completions/unskew")]
    Completions { shell: clap_complete::Shell },
}

impl Command {
    /// Only a server keeps a log.
    pub fn logging(&self) -> Option<&Logging> {
        match self {
            #[cfg(feature = "serve")]
            Command::Serve(options) => Some(&options.logging),
            Command::Scheduler(options) => Some(&options.logging),
            Command::Executor(options) => Some(&options.logging),
            _ => None,
        }
    }

    pub fn redacts_keys(&self) -> bool {
        match self {
            Command::Demo(options) => options.redact_keys,
            Command::Sql(options) => options.redact_keys,
            Command::Keys(options) => options.redact_keys,
            Command::History(options) => options.redact_keys,
            #[cfg(feature = "serve")]
            Command::Serve(options) => options.redact_keys,
            _ => false,
        }
    }
}

#[derive(Args)]
pub struct Demo {
    /// Multiply the number of rows
    #[arg(long, default_value_t = 1.0, value_parser = scale)]
    pub scale: f64,
    /// Where to write the page about the run with skew handling
    #[arg(long, value_name = "FILE.html", default_value = "unskew-demo.html")]
    pub report: String,
    /// Show names such as key-1a2b3c4d in place of keys
    #[arg(long)]
    pub redact_keys: bool,
    #[command(flatten)]
    pub machine: Machine,
    #[command(flatten)]
    pub access: Access,
}

#[derive(Args)]
pub struct Sql {
    #[command(flatten)]
    pub script: Script,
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
    #[command(flatten)]
    pub records: Records,
    /// Show the statements on a live page while they run. Any address but loopback needs a token
    #[arg(long, value_name = "HOST:PORT", value_parser = address)]
    pub ui: Option<SocketAddr>,
    /// The live page's password [default: $SPARK_CONNECT_AUTHENTICATE_TOKEN]
    #[arg(long, requires = "ui")]
    pub token: Option<String>,
    /// Hide keys, literals and paths in plans, profiles, reports, history and messages
    #[arg(long)]
    pub redact_keys: bool,
    #[command(flatten)]
    pub setup: Setup,
}

#[cfg(feature = "serve")]
#[derive(Args)]
pub struct Serve {
    /// Where to listen. Any address but loopback needs a token
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:15002", value_parser = address)]
    pub bind: SocketAddr,
    /// What clients must send, and the live page's password [default: $SPARK_CONNECT_AUTHENTICATE_TOKEN]
    #[arg(long)]
    pub token: Option<String>,
    /// End a session that has been idle for this long
    #[arg(long, value_name = "TIME", default_value = "60m", value_parser = values::milliseconds)]
    pub session_timeout: f64,
    /// Save each query's profile in this folder
    #[arg(long, value_name = "DIR")]
    pub history: Option<String>,
    /// Where to serve the live page, /metrics and /healthz [default: the first free port from 127.0.0.1:4040 on]
    #[arg(long, value_name = "HOST:PORT", value_parser = address)]
    pub ui: Option<SocketAddr>,
    /// Serve none of them
    #[arg(long, conflicts_with = "ui")]
    pub no_ui: bool,
    /// Hide keys, literals and paths in plans, the history, the log and the live page
    #[arg(long)]
    pub redact_keys: bool,
    #[command(flatten)]
    pub setup: Setup,
    #[command(flatten)]
    pub logging: Logging,
}

#[derive(Args)]
pub struct Check {
    /// SQL files, PySpark scripts, Spark event logs, or folders of them
    #[arg(value_name = "PATH", required = true)]
    pub paths: Vec<String>,
    /// How to print the findings
    #[arg(long, value_enum, ignore_case = true, default_value = "table")]
    pub format: Prose,
    #[command(flatten)]
    pub variables: Variables,
    #[command(flatten)]
    pub setup: Setup,
}

#[derive(Args)]
pub struct Script {
    /// Statements, with `;` between them
    #[arg(conflicts_with = "file")]
    pub sql: Option<String>,
    /// Read the statements from a file, or from standard input with `-`
    #[arg(long, short)]
    pub file: Option<String>,
    #[command(flatten)]
    pub variables: Variables,
}

#[derive(Args)]
pub struct Variables {
    /// Replace ${NAME} in the SQL
    #[arg(long, value_name = "NAME=VALUE", value_parser = Pair)]
    pub var: Vec<(String, String)>,
}

#[derive(Args)]
pub struct Records {
    /// Write one self-contained page about the run
    #[arg(long, value_name = "FILE.html")]
    pub report: Option<String>,
    /// Save the run in this folder, for `unskew history`
    #[arg(long, value_name = "DIR")]
    pub history: Option<String>,
    /// The name to save it under [default: the query with its literals aside, or the application's name]
    #[arg(long, value_name = "NAME", requires = "history")]
    pub job: Option<String>,
}

#[derive(Args)]
#[command(next_help_heading = "Tables, settings and resources")]
pub struct Setup {
    /// Make each file or folder in DIR a table, named up to its first dot
    #[arg(long, value_name = "DIR")]
    pub data: Vec<String>,
    /// Name a file, folder or glob as a table
    #[arg(long, value_name = "NAME=PATH", value_parser = Pair)]
    pub table: Vec<(String, String)>,
    /// Keep the catalog and the tables that SQL creates in DIR [default: spark.sql.warehouse.dir, or ./spark-warehouse]
    #[arg(long, value_name = "DIR")]
    pub warehouse: Option<String>,
    /// Change a setting, under Spark's key or ours
    #[arg(long, value_name = "KEY=VALUE", value_parser = Pair)]
    pub conf: Vec<(String, String)>,
    /// Read settings from this file, and not from spark-defaults.conf in $SPARK_CONF_DIR or $SPARK_HOME/conf
    #[arg(long, value_name = "FILE")]
    pub properties_file: Option<String>,
    /// Run on the cluster whose scheduler is at http://HOST:PORT
    #[arg(long, value_name = "URL")]
    pub cluster: Option<String>,
    #[command(flatten)]
    pub machine: Machine,
    #[command(flatten)]
    pub tls: Tls,
}

// For the commands that run no query of the user's, and so take no other settings.
#[derive(Args)]
pub struct Access {
    /// Change a setting of the object stores, such as spark.hadoop.fs.s3a.endpoint
    #[arg(long, value_name = "KEY=VALUE", value_parser = Pair)]
    pub conf: Vec<(String, String)>,
    /// Read those settings from this file, and not from spark-defaults.conf in $SPARK_CONF_DIR or $SPARK_HOME/conf
    #[arg(long, value_name = "FILE")]
    pub properties_file: Option<String>,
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
    /// Where to listen. Any address but loopback needs TLS, or --trusted-network
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:50050", value_parser = address)]
    pub bind: SocketAddr,
    #[command(flatten)]
    pub tls: Tls,
    #[command(flatten)]
    pub logging: Logging,
}

#[derive(Args)]
pub struct Executor {
    /// The scheduler, as http://HOST:PORT
    #[arg(long, value_name = "URL", default_value = "http://127.0.0.1:50050")]
    pub scheduler: String,
    /// Where to listen. Any address but loopback needs TLS, or --trusted-network. Without TLS it takes the next port too
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:50051", value_parser = address)]
    pub bind: SocketAddr,
    /// The name under which the others reach this executor, and which its certificate must have [default: its address]
    #[arg(long, value_name = "HOST", value_parser = host)]
    pub advertise: Option<String>,
    /// How many tasks run at once [default: the number of cores]
    #[arg(long, value_name = "N")]
    pub slots: Option<usize>,
    /// Where to keep blocks and spills [default: the system's temporary folder]
    #[arg(long, value_name = "DIR")]
    pub work_dir: Option<PathBuf>,
    /// Memory to use before spilling, such as 512m or 8g [default: 70% of the machine's]
    #[arg(long, value_name = "SIZE", value_parser = size)]
    pub memory_limit: Option<u64>,
    /// Run Python functions even beyond loopback without TLS, which lets whoever reaches the cluster run any code here
    #[arg(long)]
    pub allow_python: bool,
    #[command(flatten)]
    pub tls: Tls,
    #[command(flatten)]
    pub logging: Logging,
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
