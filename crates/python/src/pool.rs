//! The workers that wait for their sessions' next requests.
//!
//! A worker starts only when its session has none idle, so there are about as many as tasks that run at once.

use std::os::unix::net::UnixStream;
use std::sync::Once;
use std::time::{Duration, Instant};

use itertools::Itertools;
use parking_lot::Mutex;

use crate::call::{Environment, SessionId};
use crate::process::Process;

/// No executor is told that a session has ended.
const IDLE: Duration = Duration::from_secs(60);
/// The workers of the sessions that were busy before these are ended, because each holds its imports in memory.
const MAX_SESSIONS: usize = 4;

/// The most recently used last.
static WAITING: Mutex<Vec<Waiting>> = Mutex::new(Vec::new());

struct Waiting {
    process: Process,
    channel: UnixStream,
    since: Instant,
}

pub fn take(environment: &Environment) -> Option<(Process, UnixStream)> {
    let mut waiting = WAITING.lock();
    loop {
        let found = waiting.iter().rposition(|worker| worker.process.folder.suits(environment))?;
        let Waiting { mut process, channel, .. } = waiting.remove(found);
        if process.is_alive() {
            return Some((process, channel));
        }
    }
}

pub fn put(process: Process, channel: UnixStream) {
    static SWEEPER: Once = Once::new();
    SWEEPER.call_once(|| drop(std::thread::Builder::new().spawn(sweep)));
    WAITING.lock().push(Waiting { process, channel, since: Instant::now() });
}

fn end_session(session: &str) {
    WAITING.lock().retain(|worker| worker.process.folder.session != session);
}

fn sweep() {
    loop {
        std::thread::sleep(Duration::from_secs(1));
        let mut waiting = WAITING.lock();
        let folders = waiting.iter().rev().map(|worker| worker.process.folder.path().to_owned());
        let recent = folders.unique().take(MAX_SESSIONS).collect_vec();
        waiting.retain(|worker| {
            worker.since.elapsed() < IDLE && recent.iter().any(|folder| folder == worker.process.folder.path())
        });
    }
}

impl Drop for SessionId {
    fn drop(&mut self) {
        end_session(&self.0);
    }
}
