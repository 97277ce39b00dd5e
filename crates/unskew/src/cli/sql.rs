//! `unskew sql`: sets a session up from the flags, and runs a script in it.

use std::io::IsTerminal;
use std::path::PathBuf;
use std::sync::Arc;

use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use tokio::io::AsyncReadExt;
use unskew::{Error, SaveMode, Session, Statement};
use unskew_core::settings::parse_properties;

use crate::args::{Mode, Sql};
use crate::{Stop, failure, interruptible, note, print, shell};

/// One byte more than the parser takes, so that it is the one to refuse.
const MAX_SCRIPT_BYTES: u64 = (4 << 20) + 1;

pub async fn run(session: &mut Session, options: &Sql) -> Result<(), Stop> {
    let script = interruptible(async {
        configure(session, options).await?;
        match (&options.sql, options.file.as_deref()) {
            (Some(sql), _) => Ok(Some(sql.clone())),
            (None, None) if std::io::stdin().is_terminal() => Ok(None),
            (None, None | Some("-")) => {
                let mut script = String::new();
                let read = tokio::io::stdin().take(MAX_SCRIPT_BYTES).read_to_string(&mut script).await;
                read.map(|_| Some(script)).map_err(|error| failure("standard input", error))
            }
            (None, Some(file)) => read_text(file).await.map(Some),
        }
    });
    match script.await? {
        Some(script) => interruptible(run_script(session, options, &script)).await,
        None => shell::run(session, options).await,
    }
}

fn stores() -> Result<RuntimeEnv, Stop> {
    Ok(RuntimeEnvBuilder::new().with_object_store_registry(Arc::new(unskew_files::Stores::default())).build()?)
}

async fn read_text(path: &str) -> Result<String, Stop> {
    let text = String::from_utf8(unskew_files::read_file(&stores()?, path).await?.into())
        .ok()
        .filter(|text| !text.contains('\0'));
    let text = text.ok_or_else(|| failure(path, "the text is not UTF-8; save the file again as UTF-8"))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

async fn configure(session: &mut Session, options: &Sql) -> Result<(), Stop> {
    let folder = std::env::var_os("SPARK_CONF_DIR").map(PathBuf::from);
    let folder = folder.or_else(|| Some(PathBuf::from(std::env::var_os("SPARK_HOME")?).join("conf")));
    let defaults = folder.map(|folder| folder.join("spark-defaults.conf")).filter(|file| file.is_file());
    if let Some(file) = options.properties_file.clone().or(defaults.map(|file| file.display().to_string())) {
        let in_file = |error: &dyn std::fmt::Display| Error::Setting(format!("{file}: {error}"));
        for (key, value) in parse_properties(&read_text(&file).await?).map_err(|error| in_file(&error))? {
            if options.conf.iter().all(|(overridden, _)| *overridden != key) {
                session.set(&key, &value).map_err(|error| in_file(&error))?;
            }
        }
    }
    for (key, value) in &options.conf {
        session.set(key, value)?;
    }
    for folder in &options.data {
        session.add_folder(folder).await?;
    }
    for (name, path) in &options.table {
        session.add_table(name, path);
    }
    Ok(())
}

pub async fn run_script(session: &mut Session, options: &Sql, script: &str) -> Result<(), Stop> {
    let statements = Statement::parse(&substitute(script, &options.var)?)?;
    let last_query = statements.iter().rposition(Statement::is_query);
    if last_query.is_none() && (options.output.is_some() || options.profile.is_some()) {
        return Err(Error::Setting("--output and --profile need a query, and the SQL has none".to_owned()).into());
    }
    for (index, statement) in statements.into_iter().enumerate() {
        let (is_query, is_last) = (statement.is_query(), Some(index) == last_query);
        let Some(query) = session.execute(statement).await? else { continue };
        match options.output.as_ref().filter(|_| is_last) {
            Some(path) => query.write(path, save_mode(options.mode), &options.partition_by).await?,
            None => print::rows(&query, options.format).await?,
        }
        let profile = query.profile();
        if options.explain && is_query {
            note(format_args!("{}\n{}", profile.plan, unskew_engine::stage_table(&profile)));
        }
        if let Some(path) = options.profile.as_ref().filter(|_| is_last) {
            let json = serde_json::to_vec_pretty(&profile).map_err(|error| failure(path, error))?;
            unskew_files::write_file(&stores()?, path, json).await?;
        }
    }
    Ok(())
}

fn save_mode(mode: Mode) -> SaveMode {
    match mode {
        Mode::Error => SaveMode::Error,
        Mode::Overwrite => SaveMode::Overwrite,
        Mode::OverwritePartitions => SaveMode::OverwritePartitions,
        Mode::Append => SaveMode::Append,
    }
}

/// Replaces `${NAME}` as Spark does, but a name without a value is an error and not the empty string.
fn substitute(script: &str, variables: &[(String, String)]) -> Result<String, Error> {
    let (mut result, mut rest) = (String::new(), script);
    while let Some((before, after)) = rest.split_once("${") {
        let length = after.find(|c: char| !c.is_alphanumeric() && !"_.:".contains(c)).unwrap_or(after.len());
        let (written, after) = after.split_at(length);
        result += before;
        let is_comment = result.rsplit('\n').next().is_some_and(|line| line.trim_start().starts_with("--"));
        let Some(after) = after.strip_prefix('}').filter(|_| !written.is_empty() && !is_comment) else {
            (result, rest) = (format!("{result}${{{written}"), after);
            continue;
        };
        let name = written.trim_start_matches("hivevar:");
        let found = variables.iter().rev().find(|(known, _)| known == name);
        result +=
            &found.ok_or_else(|| Error::Setting(format!("${{{written}}} has no value; pass --var {name}=VALUE")))?.1;
        rest = after;
    }
    Ok(result + rest)
}
