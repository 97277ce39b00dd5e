//! All that a process needs to run the functions of one operator.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use unskew_plan::python::{Blob, Work};
use unskew_plan::{Class, Condition, Result, UNSUPPORTED_FEATURE, fail};
use uuid::Uuid;

const FOLDERS: [&str; 3] = ["pyfiles", "files", "archives"];
const INVALID_ARTIFACT_PATH: Condition = Condition::new("INVALID_ARTIFACT_PATH", "22023", Class::Runtime);

/// The calls that this process was sent apart from its tasks. Each lasts as long as a worker has it loaded.
static SHARED: Mutex<Vec<Weak<Call>>> = Mutex::new(Vec::new());

#[derive(Debug, Serialize, Deserialize)]
pub struct Call {
    /// A worker unpickles the functions when it first meets this.
    pub id: String,
    pub work: Arc<Work>,
    pub environment: Arc<Environment>,
}

/// What all calls of one query share.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Environment {
    pub(crate) session: String,
    pub(crate) query: String,
    /// A session only ever adds to them, so their number tells one set from another.
    pub(crate) artifacts: Vec<Artifact>,
    pub(crate) options: Options,
    pub most_batch_rows: usize,
}

/// The settings that a worker obeys.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Options {
    pub zone: Arc<str>,
    pub casts_safely: bool,
    pub binary_as_bytes: bool,
    pub assigns_by_name: bool,
    /// For the worker's environment.
    pub variables: Vec<(String, String)>,
}

/// A file that a client has added with `addArtifacts`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Artifact {
    /// Such as `pyfiles/helpers.py`.
    pub name: String,
    pub content: Blob,
}

/// Workers are shared by the queries of one session only. Dropping it ends those that are idle in this process.
#[derive(Debug)]
pub struct SessionId(pub(crate) String);

impl Call {
    pub fn new(work: Arc<Work>, environment: Arc<Environment>) -> Self {
        Self { id: new_id(), work, environment }
    }

    /// Keeps it for later tasks.
    pub fn share(self) -> Arc<Self> {
        let call = Arc::new(self);
        let mut shared = SHARED.lock();
        shared.retain(|call| call.strong_count() > 0);
        shared.push(Arc::downgrade(&call));
        call
    }

    pub fn shared(id: &str) -> Option<Arc<Self>> {
        SHARED.lock().iter().filter_map(Weak::upgrade).find(|call| call.id == id)
    }

    /// The same without pickles and artifacts, which says what the call does but cannot run it.
    pub fn outline(&self) -> Self {
        let mut work = Work::clone(&self.work);
        for invocation in &mut work.invocations {
            Arc::make_mut(&mut Arc::make_mut(&mut invocation.callee).function).pickle = Blob::default();
        }
        let environment = Environment { artifacts: Vec::new(), ..Environment::clone(&self.environment) };
        Self { id: self.id.clone(), work: Arc::new(work), environment: Arc::new(environment) }
    }

    /// The bytes of its pickles and artifacts.
    pub fn bytes(&self) -> usize {
        let pickles = self.work.invocations.iter().map(|invocation| &invocation.callee.function.pickle);
        let artifacts = self.environment.artifacts.iter().map(|artifact| &artifact.content);
        pickles.chain(artifacts).map(|blob| blob.0.len()).sum()
    }
}

impl Environment {
    pub fn new(session: &SessionId, artifacts: Vec<Artifact>, options: Options, most_batch_rows: usize) -> Self {
        Self { session: session.0.clone(), query: new_id(), artifacts, options, most_batch_rows }
    }
}

impl Artifact {
    /// The name becomes a path, as does an archive's alias after `#`. Neither may lead out of the session's folder.
    pub fn check_name(name: &str) -> Result<()> {
        let Some((_, file)) = name.split_once('/').filter(|(folder, _)| FOLDERS.contains(folder)) else {
            return fail!(
                UNSUPPORTED_FEATURE,
                "the artifact {name} is not supported; add a pyfile, a file or an archive"
            );
        };
        if file.contains(['/', '\0']) || file.splitn(2, '#').any(|part| matches!(part, "" | "." | "..")) {
            return fail!(INVALID_ARTIFACT_PATH, "the artifact {name} must have a plain file name");
        }
        Ok(())
    }
}

impl Default for SessionId {
    fn default() -> Self {
        Self(new_id())
    }
}

fn new_id() -> String {
    Uuid::new_v4().simple().to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_artifact_stays_in_its_folder() {
        for name in ["pyfiles/a.py", "files/a b.txt", "archives/a.zip#data"] {
            assert!(Artifact::check_name(name).is_ok(), "{name}");
        }
        for name in ["files/../a", "files/..", "files/", "archives/a.zip#..", "archives/a.zip#/etc"] {
            assert!(Artifact::check_name(name).unwrap_err().is(&INVALID_ARTIFACT_PATH), "{name}");
        }
        assert!(Artifact::check_name("jars/a.jar").unwrap_err().is(&UNSUPPORTED_FEATURE));
    }
}
