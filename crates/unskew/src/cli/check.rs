//! `unskew check`.

use std::path::{Path, PathBuf};

use unskew::Session;
use unskew_check::{Report, check_log, check_python, check_sql};
use unskew_core::units::counted;
use unskew_diagnose::Diagnosis;

use crate::args::{Check, Prose};
use crate::diagnose::read_log;
use crate::setup::read_text;
use crate::stop::{Stop, failure};
use crate::{print, privacy, records};

/// As `doctor` has it by default.
const IMBALANCE: f64 = 4.0;
/// Folders of other people's code.
const PASSED_OVER: [&str; 3] = ["__pycache__", "node_modules", "site-packages"];

#[derive(Clone, Copy)]
enum Input {
    Sql,
    Python,
    /// A job's code that we cannot read.
    Other,
    Log,
}

impl Input {
    /// An event log has no extension of its own, so this knows only the names that Spark gives.
    fn by_name(path: &str) -> Option<Self> {
        let name = path.trim_end_matches('/').rsplit('/').next()?.to_lowercase();
        match name.rsplit_once('.').map(|(_, extension)| extension) {
            Some("sql" | "hql") => Some(Self::Sql),
            Some("py") => Some(Self::Python),
            Some("ipynb" | "scala" | "java" | "jar" | "r") => Some(Self::Other),
            _ => is_log_name(&name).then_some(Self::Log),
        }
    }
}

fn is_log_name(name: &str) -> bool {
    let has_id =
        |prefix: &&str| name.strip_prefix(prefix).is_some_and(|id| id.starts_with(|c: char| c.is_ascii_digit()));
    name.starts_with("eventlog_v2_") || ["app-", "application_", "local-"].iter().any(has_id)
}

pub async fn run(session: &mut Session, options: &Check) -> Result<(), Stop> {
    for (name, value) in &options.variables.var {
        session.engine().notice_secret(name, value);
    }
    privacy::watch(session);
    let session = session.engine();
    let stores = session.stores();
    let mut report = Report::default();
    for path in &options.paths {
        for (file, input) in inputs(&stores, path).await? {
            match input {
                Input::Sql => match read_text(&stores, &file).await {
                    Ok(sql) => check_sql(session, &file, &sql, &options.variables.var, &mut report).await,
                    Err(stop) => pass_over(path, &file, stop, &mut report)?,
                },
                Input::Python => {
                    let script = unskew_stores::read_file(&stores, &file).await?;
                    check_python(session, &file, &script, &mut report).await?;
                }
                Input::Other => report.pass_over(&file, "only SQL, Python scripts and event logs can be read"),
                Input::Log => match read_log(&stores, &file).await {
                    Ok(application) => {
                        let findings = Diagnosis::new(&application, None, IMBALANCE).findings;
                        check_log(session, &file, &application, &findings, &mut report);
                    }
                    Err(stop) => pass_over(path, &file, stop, &mut report)?,
                },
            }
        }
    }
    if report.files.is_empty() {
        return Err(failure(&options.paths.join(", "), "there is no SQL file, Python script or event log to check"));
    }
    report.finish(privacy::without_secrets);
    print::text(match options.format {
        Prose::Table => report.text(),
        Prose::Json => records::json(&report)?,
    })
    .await?;
    match report.blockers.len() {
        0 => Ok(()),
        count => Err(Stop::Found(format!("{} would stop the job", counted(count, "blocker")))),
    }
}

/// A file that was only found within a folder must not hide what the others have.
fn pass_over(named: &str, file: &str, stop: Stop, report: &mut Report) -> Result<(), Stop> {
    match stop {
        Stop::Failed(failure) if file != named => report.pass_over(file, failure.error().message()),
        stop => return Err(stop),
    }
    Ok(())
}

/// What is named, and is neither code nor a folder with some, is taken for a log.
async fn inputs(stores: &unskew_stores::Stores, path: &str) -> Result<Vec<(String, Input)>, Stop> {
    if let Some(input) = Input::by_name(path) {
        return Ok(vec![(path.to_owned(), input)]);
    }
    let mut found = Vec::new();
    let is_folder = Path::new(path).is_dir();
    if is_folder {
        search(Path::new(path), &mut found).map_err(|error| failure(path, error))?;
    } else if path.contains("://") {
        let files = unskew_tables::list_folder(stores, path).await.unwrap_or_default();
        found.extend(
            files
                .into_iter()
                .filter_map(|file| Some((Input::by_name(&file)?, file)))
                .map(|(input, file)| (file, input)),
        );
    }
    if found.is_empty() && !is_folder {
        found.push((path.to_owned(), Input::Log));
    }
    Ok(found)
}

/// Links to folders are not followed, since they can form a ring.
fn search(folder: &Path, found: &mut Vec<(String, Input)>) -> std::io::Result<()> {
    let mut paths: Vec<PathBuf> = folder.read_dir()?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<_>>()?;
    paths.sort();
    for path in paths {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        if name.starts_with('.') || PASSED_OVER.contains(&&*name) || path.join("pyvenv.cfg").exists() {
            continue;
        }
        match Input::by_name(&name) {
            Some(input) if path.is_file() || matches!(input, Input::Log) => {
                found.push((path.display().to_string(), input))
            }
            _ if path.is_dir() && !path.is_symlink() => search(&path, found)?,
            _ => {}
        }
    }
    Ok(())
}
