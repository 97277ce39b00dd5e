//! One worker's process. `supervisor.py` is the other half of how it starts and ends.

use std::ffi::OsString;
use std::io::{self, Read};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::sync::Arc;
use std::time::{Duration, Instant};

use unskew_plan::{Error, Result};

use crate::PYTHON_EXCEPTION;
use crate::call::Call;
use crate::folder::Folder;

const START: &str = "import sys; sys.path.append(sys.argv[1]); from unskew_worker.supervisor import main; main()";
/// How long a supervisor is given to report or to end.
const PATIENCE: Duration = Duration::from_secs(2);

/// Dropping it ends the worker, and whatever that has started.
pub struct Process {
    supervisor: Option<Child>,
    lifeline: UnixStream,
    pub folder: Arc<Folder>,
    /// The calls that it has unpickled, oldest first.
    pub loaded: Vec<Arc<Call>>,
}

impl Process {
    /// Also gives our end of its channel.
    pub fn start(folder: Arc<Folder>) -> Result<(Self, UnixStream)> {
        Self::spawn(folder).map_err(|error| {
            let python = interpreter().display().to_string();
            PYTHON_EXCEPTION.error(format!(
                "cannot start {python} for a Python function: {error}; set PYSPARK_PYTHON where `unskew serve` and any executors start"
            ))
        })
    }

    fn spawn(folder: Arc<Folder>) -> io::Result<(Self, UnixStream)> {
        let (channel, their_channel) = UnixStream::pair()?;
        let (lifeline, their_lifeline) = UnixStream::pair()?;
        channel.set_nonblocking(true)?;
        lifeline.set_read_timeout(Some(PATIENCE))?;
        let mut command = Command::new(interpreter());
        command.args(["-c", START]).arg(folder.path()).process_group(0);
        command.stdin(OwnedFd::from(their_channel)).stdout(OwnedFd::from(their_lifeline));
        // A task that runs again must meet sets in the same order, and each worker has one slot's share of the cores.
        for (name, value) in [("PYTHONHASHSEED", "0"), ("OMP_NUM_THREADS", "1")] {
            if std::env::var_os(name).is_none() {
                command.env(name, value);
            }
        }
        Ok((Self { supervisor: Some(command.spawn()?), lifeline, folder, loaded: Vec::new() }, channel))
    }

    pub fn is_alive(&mut self) -> bool {
        self.supervisor.as_mut().is_some_and(|supervisor| matches!(supervisor.try_wait(), Ok(None)))
    }

    /// Once its channel has closed.
    pub fn crash(&mut self, functions: &str) -> Error {
        let mut report = Vec::new();
        let _ = self.lifeline.read_to_end(&mut report);
        let report = String::from_utf8_lossy(&report);
        let fate = report.rsplit_once('\n').map(|(_, fate)| fate).filter(|fate| !fate.is_empty());
        PYTHON_EXCEPTION.error(format!(
            "the Python worker for {functions} ({}) {}; what it printed is in the log of its server or executor",
            interpreter().display(),
            fate.unwrap_or("ended")
        ))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.lifeline.shutdown(Shutdown::Both);
        let Some(mut supervisor) = self.supervisor.take() else { return };
        let folder = Arc::clone(&self.folder);
        let _ = std::thread::Builder::new().spawn(move || {
            let started = Instant::now();
            while matches!(supervisor.try_wait(), Ok(None)) && started.elapsed() < PATIENCE {
                std::thread::sleep(Duration::from_millis(10));
            }
            let _ = supervisor.kill();
            let _ = supervisor.wait();
            drop(folder);
        });
    }
}

fn interpreter() -> OsString {
    std::env::var_os("PYSPARK_PYTHON").filter(|python| !python.is_empty()).unwrap_or_else(|| "python3".into())
}
