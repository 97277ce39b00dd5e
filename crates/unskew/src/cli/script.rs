//! Runs a script's statements, and keeps what was asked for of each query.

use unskew::{Error, SaveMode, Session};
use unskew_diagnose::history::Run;
use unskew_diagnose::report::Page;
use unskew_session::{Query, Statement};
use unskew_tables::{Destination, Receipt};

use crate::args::{Format, Mode, Sql};
use crate::failure::Failure;
use crate::live::Watcher;
use crate::logs::note;
use crate::stop::Stop;
use crate::{print, privacy, records};

pub async fn run_script(
    session: &mut Session,
    options: &Sql,
    watcher: &Watcher,
    script: &str,
    receipt: &Receipt,
) -> Result<(), Stop> {
    let script = privacy::admit(session, script, &options.script.variables)?;
    match run_statements(session, options, watcher, &script, receipt).await {
        Err(Stop::Failed(failure)) => Err(Stop::Failed(failure.within(&script))),
        outcome => outcome,
    }
}

async fn run_statements(
    session: &mut Session,
    options: &Sql,
    watcher: &Watcher,
    script: &str,
    receipt: &Receipt,
) -> Result<(), Stop> {
    let statements = session.engine().statements(script)?;
    let last_query = statements.iter().rposition(Statement::is_query);
    // The statement whose profile is saved.
    let last = last_query.or_else(|| statements.iter().rposition(Statement::writes_rows));
    if last_query.is_none() && options.output.is_some() {
        return Err(Error::Setting("--output needs a query, and the SQL has none".to_owned()).into());
    }
    if last.is_none() && (options.profile.is_some() || options.records.report.is_some()) {
        return Err(Error::Setting("--profile and --report need a query, and the SQL has none".to_owned()).into());
    }
    let mut queries = 0;
    for (index, statement) in statements.into_iter().enumerate() {
        let is_query = statement.is_query();
        let is_last = Some(index) == last;
        let output = options.output.as_ref().filter(|_| is_last).map(|path| destination(path, options, receipt));
        let work =
            async |session: &mut Session| run_statement(session, statement.clone(), output, options.format).await;
        let query = watcher.watch(session, statement.text(), work).await?.filter(|_| is_query);
        let written = session.engine().take_write_profile();
        let Some(profile) = query.as_ref().map(|query| query.profile()).or(written) else { continue };
        let stores = session.engine().stores();
        if options.explain {
            note(format_args!("{}\n{}", profile.plan, unskew_engine::stage_table(&profile)));
        }
        if let Some(path) = options.profile.as_ref().filter(|_| is_last) {
            records::write_json(&stores, path, &profile).await?;
        }
        if let Some(path) = options.records.report.as_ref().filter(|_| is_last) {
            records::write_page(&stores, path, &Page::of_query(profile.clone())).await?;
        }
        let Some(query) = query else { continue };
        queries += 1;
        // Each query of a script has its own series.
        let named = |job: &String| if is_last { job.clone() } else { format!("{job}, query {queries}") };
        let job = options.records.job.as_ref().map(named).or_else(|| query.shape()).unwrap_or_default();
        records::save(&stores, options.records.history.as_deref(), &Run::of_query(job, profile)).await?;
    }
    Ok(())
}

/// Gives the query whose rows were printed or written, if there were any.
async fn run_statement(
    session: &mut Session,
    statement: Statement,
    output: Option<Destination>,
    format: Format,
) -> Result<Option<Query>, Stop> {
    let is_setting = statement.is_setting();
    let query = session.engine().execute(statement).await.map_err(|error| {
        let mut failure = Failure::from(error);
        failure.is_about_setting |= is_setting;
        failure
    })?;
    privacy::watch(session);
    let Some(query) = query else { return Ok(None) };
    match output {
        Some(destination) => query.write_as_typed(destination).await?,
        None => print::rows(&query, format, &session.engine().semantics()?).await?,
    }
    Ok(Some(query))
}

fn destination(path: &str, options: &Sql, receipt: &Receipt) -> Destination {
    let mode = match options.mode {
        Mode::Error => SaveMode::Error,
        Mode::Overwrite => SaveMode::Overwrite,
        Mode::OverwritePartitions => SaveMode::OverwritePartitions,
        Mode::Append => SaveMode::Append,
    };
    let partition_by = options.partition_by.clone();
    Destination { path: path.to_owned(), mode, partition_by, receipt: receipt.clone(), ..Destination::default() }
}
