//! The files that a session's workers read: their own code, and the session's artifacts.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tempfile::TempDir;
use unskew_plan::Result;

use crate::PYTHON_EXCEPTION;
use crate::call::{Artifact, Environment};

macro_rules! modules {
    ($($name:literal),*) => {
        [$((concat!("unskew_worker/", $name, ".py"), include_str!(concat!("../unskew_worker/", $name, ".py")))),*]
    };
}

const MODULES: &[(&str, &str)] = &modules![
    "__init__",
    "call",
    "channel",
    "environment",
    "form_arrow",
    "form_objects",
    "form_pandas",
    "form_pickled",
    "groups",
    "requests",
    "rows",
    "serve",
    "supervisor",
    "tables",
    "task"
];

static FOLDERS: Mutex<Vec<Weak<Folder>>> = Mutex::new(Vec::new());

/// It is removed with the last of its workers.
pub struct Folder {
    pub session: String,
    artifacts: usize,
    files: TempDir,
}

impl Folder {
    pub fn of(environment: &Environment, parent: &Path) -> Result<Arc<Self>> {
        let mut folders = FOLDERS.lock();
        folders.retain(|folder| folder.strong_count() > 0);
        if let Some(folder) = folders.iter().filter_map(Weak::upgrade).find(|folder| folder.suits(environment)) {
            return Ok(folder);
        }
        environment.artifacts.iter().try_for_each(|artifact| Artifact::check_name(&artifact.name))?;
        let files = write(&environment.artifacts, parent).map_err(|error| {
            PYTHON_EXCEPTION.error(format!("cannot write a Python worker's files to {}: {error}", parent.display()))
        })?;
        let folder =
            Arc::new(Self { session: environment.session.clone(), artifacts: environment.artifacts.len(), files });
        folders.push(Arc::downgrade(&folder));
        Ok(folder)
    }

    pub fn suits(&self, environment: &Environment) -> bool {
        self.session == environment.session && self.artifacts == environment.artifacts.len()
    }

    pub fn path(&self) -> &Path {
        self.files.path()
    }
}

fn write(artifacts: &[Artifact], parent: &Path) -> std::io::Result<TempDir> {
    let private = Permissions::from_mode(0o700);
    let folder = tempfile::Builder::new().prefix("python-").permissions(private).tempdir_in(parent)?;
    let code = MODULES.iter().map(|(name, text)| (*name, text.as_bytes()));
    for (name, content) in code.chain(artifacts.iter().map(|artifact| (&*artifact.name, &*artifact.content.0))) {
        let path = folder.path().join(name);
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        fs::write(path, content)?;
    }
    Ok(folder)
}
