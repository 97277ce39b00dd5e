//! What the driver and the executors tell each other.

use std::fmt::{self, Display};
use std::time::Duration;

use ballista_core::config::BALLISTA_JOB_NAME;
use ballista_core::extension::SessionConfigExt;
use datafusion::common::{DataFusionError, Result, exec_datafusion_err};
use datafusion::prelude::SessionConfig;
use serde::{Deserialize, Serialize};
use unskew_engine::shuffle::{BlockIndex, Report};
use unskew_plan::Error;

/// Plans travel in an encoding that may change with any release, so every process must have the same version.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");
/// How often a driver tells the scheduler that it lives.
pub const SIGN_OF_LIFE: Duration = Duration::from_secs(5);
/// How long a query waits for a silent scheduler, or for its last executor.
pub const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// Ballista sends all of an executor's new tasks in one message, and drops the executor if that is refused.
pub const LAUNCH_BYTES: u32 = u32::MAX;
/// For those of Ballista's timers that cannot be turned off.
pub const NEVER_SECONDS: u64 = 365 * 24 * 3600;
const ERROR_MARK: &str = "unskew-error-";

/// A task, or one of our operators within it.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Parcel {
    #[prost(string, tag = "1")]
    pub kind: String,
    #[prost(bytes, tag = "2")]
    pub json: Vec<u8>,
    /// Encoded plans, expressions and schemas.
    #[prost(bytes, repeated, tag = "3")]
    pub parts: Vec<Vec<u8>>,
    #[prost(uint64, repeated, tag = "4")]
    pub numbers: Vec<u64>,
}

/// What a driver tells the scheduler's process. It travels as a job's name, which is the one free text that Ballista keeps.
#[derive(Debug, Serialize, Deserialize)]
pub enum Label {
    SignOfLife {
        query: String,
    },
    Job(Order),
    /// The query needs the cluster no more. `error` names what a task of it failed with.
    End {
        query: String,
        error: Option<String>,
    },
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Order {
    pub id: JobId,
    /// The ids of executors on which the job had better not run.
    pub avoids: Vec<String>,
    pub backup: Option<Backup>,
}

/// The job starts only when another has run for so long, and then on another executor.
#[derive(Debug, Serialize, Deserialize)]
pub struct Backup {
    pub of: JobId,
    pub after: Duration,
}

impl Label {
    pub fn to_name(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }

    pub fn of_name(name: &str) -> Option<Self> {
        serde_json::from_str(name).ok()
    }

    pub fn of_session(config: &SessionConfig) -> Option<Self> {
        Self::of_name(config.ballista_config().settings().get(BALLISTA_JOB_NAME)?)
    }

    pub fn into_order(self) -> Option<Order> {
        match self {
            Label::Job(order) => Some(order),
            Label::SignOfLife { .. } | Label::End { .. } => None,
        }
    }
}

/// Written as `QUERY-WAVE`, it names the wave's folders.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WaveId {
    pub query: String,
    pub number: u64,
}

/// Written as `QUERY-WAVE-JOB`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JobId {
    pub wave: WaveId,
    pub number: u64,
}

impl JobId {
    /// The name of the folder in which a job keeps its file.
    pub fn folder_of(written: &str) -> Option<&str> {
        written.rsplit_once('-').map(|(wave, _)| wave).filter(|_| is_plain_name(written))
    }
}

/// Whether a name from another process is safe in a path.
pub fn is_plain_name(name: &str) -> bool {
    name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '-')
}

impl Display for WaveId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}-{}", self.query, self.number)
    }
}

impl Display for JobId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}-{}", self.wave, self.number)
    }
}

/// A wave's files on one executor.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Folder {
    pub executor: String,
    pub host: String,
    pub port: u16,
    pub name: String,
    pub stage: usize,
}

impl Folder {
    pub fn address(&self) -> String {
        format!("{}:{}", self.host, self.port)
    }
}

/// An executor did not hand over a file that it had written.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Lost {
    pub executor: String,
    pub address: String,
    cause: String,
}

impl Lost {
    pub fn new(folder: &Folder, cause: impl Display) -> Self {
        Self { executor: folder.executor.clone(), address: folder.address(), cause: cause.to_string() }
    }

    pub fn find(error: &DataFusionError) -> Option<&Lost> {
        let mut causes = std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source());
        causes.find_map(|error| error.downcast_ref())
    }
}

impl Display for Lost {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "blocks could not be fetched from the executor at {}: {}", self.address, self.cause)
    }
}

impl std::error::Error for Lost {}

/// The end of a task's file. A job's result has room for counts only, so they give this part's offset and length.
#[derive(Serialize, Deserialize)]
pub enum Outcome {
    Done {
        report: Box<Report>,
        index: BlockIndex,
        fingerprint: u64,
    },
    /// The task is not at fault, and can run again once its input has been computed again.
    InputLost(Lost),
}

/// An executor's id is all that the scheduler tells drivers about it, so it also carries what they plan by.
pub struct Identity {
    pub version: String,
    pub task_memory: u64,
}

impl Identity {
    pub fn new_id(task_memory: u64) -> String {
        format!("unskew_{VERSION}_{task_memory}_{}", uuid::Uuid::new_v4().simple())
    }

    pub fn of(id: &str) -> Option<Identity> {
        let mut parts = id.strip_prefix("unskew_")?.split('_');
        Some(Identity { version: parts.next()?.to_owned(), task_memory: parts.next()?.parse().ok()? })
    }
}

/// What the cluster's logs say of an error. Its message may quote data, which only the driver knows whether to hide.
pub fn error_name(error: &Error) -> String {
    let name = &error.condition().name;
    if name.is_empty() { "unclassified".to_owned() } else { name.to_string() }
}

/// Ballista wraps a task's error in several layers of debug output. In hexadecimal it comes through whole.
pub fn wrap_error(error: &Error) -> DataFusionError {
    let json = serde_json::to_vec(error).unwrap_or_default();
    exec_datafusion_err!("{ERROR_MARK}{}", json.iter().map(|byte| format!("{byte:02x}")).collect::<String>())
}

pub fn unwrap_error(text: &str) -> Option<Error> {
    let digits = text.split_once(ERROR_MARK)?.1;
    let bytes = (0..).step_by(2).map_while(|at| u8::from_str_radix(digits.get(at..at + 2)?, 16).ok());
    serde_json::from_slice(&bytes.collect::<Vec<_>>()).ok()
}

pub fn no_scheduler(url: impl std::fmt::Display, cause: impl std::fmt::Display) -> DataFusionError {
    exec_datafusion_err!("no unskew scheduler answers at {url}: {cause}")
}

pub fn root_cause(error: &dyn std::error::Error) -> &dyn std::error::Error {
    std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error)
}

pub fn external(error: impl std::error::Error + Send + Sync + 'static) -> DataFusionError {
    DataFusionError::External(Box::new(error))
}

pub fn to_json(value: &impl Serialize) -> Result<Vec<u8>> {
    serde_json::to_vec(value).map_err(external)
}

pub fn from_json<T: serde::de::DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    serde_json::from_slice(bytes).map_err(external)
}

#[cfg(test)]
mod tests {
    use unskew_plan::{Position, Span, UNSUPPORTED_FEATURE};

    use super::*;

    #[test]
    fn an_error_survives_being_quoted() {
        let position = Some(Position::Sql(Span { line: 2, column: 7, start: 20, end: 25 }));
        let error = UNSUPPORTED_FEATURE.error("\"é\"\nis odd").at(&position);
        let quoted = format!("{:?}", format!("{:?}", wrap_error(&error)));
        assert_eq!(unwrap_error(&quoted).unwrap().to_string(), error.to_string());
    }
}
