//! Has Python read a script's syntax tree, with the program in `outline.py`.

use std::process::Stdio;

use serde::Deserialize;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;
use unskew_plan::{Result, fail};
use unskew_session::FAILURE;

use crate::sql::HOLE;

#[derive(Deserialize)]
pub struct Fact {
    pub line: u32,
    #[serde(flatten)]
    pub used: Used,
}

#[derive(Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Used {
    Import {
        name: String,
    },
    /// Something of PySpark's that is called by its imported name.
    Class {
        name: String,
    },
    /// A name that is called, and neither defined nor imported.
    Global {
        name: String,
    },
    /// In `spark.read.jdbc`, `jdbc` has `spark` and `read` before it, and `read` is continued.
    Attribute {
        name: String,
        before: Vec<String>,
        is_continued: bool,
    },
    /// Of `pyspark.sql.functions`.
    Function {
        name: String,
    },
    /// A name that `import *` may have brought from there.
    PossibleFunction {
        name: String,
    },
    SqlFunction {
        name: String,
    },
    Sql(Written),
    Expression(Written),
    Type(Written),
    Format {
        name: String,
    },
    /// One that is read or written, if it begins with a scheme.
    Path {
        path: String,
    },
    /// An artifact that is added.
    Jar,
    Setting {
        key: String,
        value: Option<String>,
    },
    OwnFunction {
        name: String,
    },
    OwnTable {
        name: String,
    },
    Unknown {
        what: String,
    },
    SyntaxError {
        cause: String,
    },
}

#[derive(Deserialize)]
pub struct Written {
    pub sql: String,
    pub keeps_lines: bool,
    pub is_partial: bool,
}

pub async fn facts(script: &[u8]) -> Result<Vec<Fact>> {
    let python = std::env::var("PYSPARK_PYTHON").ok().filter(|name| !name.is_empty());
    let python = python.as_deref().unwrap_or("python3");
    let mut command = Command::new(python);
    // Isolated, it imports nothing from the working folder, where the job's own files may be.
    command.args(["-I", "-S", "-c", include_str!("outline.py"), HOLE]);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
    let mut child = command.spawn().map_err(|error| {
        FAILURE.error(format!(
            "reading a script needs Python, and {python} cannot be started: {error}; set PYSPARK_PYTHON"
        ))
    })?;
    if let Some(mut input) = child.stdin.take() {
        // A Python that does not read it all has failed, and says why below.
        let _ = input.write_all(script).await;
    }
    let output = child.wait_with_output().await?;
    serde_json::from_slice(&output.stdout).or_else(|_| {
        let complaint = String::from_utf8_lossy(&output.stderr);
        let cause = complaint.lines().last().unwrap_or("it gave no outline");
        fail!(FAILURE, "{python} could not read the script, which takes Python 3.9 or later: {cause}")
    })
}
