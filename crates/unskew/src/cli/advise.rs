//! `unskew keys` and `unskew salt`.

use unskew::{Error, Session};
use unskew_advise::pyspark::{self, JoinType, Operation};
use unskew_advise::{Keys, Note, Source};
use unskew_diagnose::text::{percent, printable};
use unskew_session::{split, written};

use crate::args::{self, Language, Prose};
use crate::setup::read_script;
use crate::stop::Stop;
use crate::{print, privacy, records};

/// A name that the session knows stands for its table. Anything else is a path.
fn relation(session: &mut Session, source: &str, name: &str) -> String {
    if session.engine().table_names().contains(&source.to_lowercase()) {
        return source.split('.').map(written::name).collect::<Vec<_>>().join(".");
    }
    session.add_table(name, source);
    name.to_owned()
}

fn one_query(script: &str) -> Result<String, Error> {
    let statements = <[String; 1]>::try_from(split(script)?);
    let [sql] = statements.map_err(|_| Error::Setting("--sql takes one query".to_owned()))?;
    Ok(sql)
}

fn query_relation(sql: &str) -> String {
    format!("({sql}\n) _query")
}

fn joined(session: &mut Session, path: &str, own_key: &[String], first_key: &[String]) -> Source {
    let key = if own_key.is_empty() { first_key } else { own_key };
    Source { relation: relation(session, path, "_joined"), key: key.join(", "), filter: None }
}

pub async fn keys(session: &mut Session, options: &args::Keys) -> Result<(), Stop> {
    let mut filled = |text: &String| privacy::admit(session, text, &options.variables);
    let sql = options.sql.as_ref().map(&mut filled).transpose()?;
    let filter = options.filter.as_ref().map(&mut filled).transpose()?;
    let (table, subject) = match (&options.path, sql) {
        (Some(path), _) if options.redact_keys => (relation(session, path, "_table"), privacy::hidden_path(path)),
        (Some(path), _) => (relation(session, path, "_table"), path.clone()),
        (None, sql) => {
            let sql = one_query(&sql.unwrap_or_default())?;
            (query_relation(&sql), written::without_literals(&sql)?)
        }
    };
    let table = Source { relation: table, key: options.key.join(", "), filter };
    let other = options.join.as_ref().map(|path| joined(session, path, &options.join_key, &options.key));
    let mut keys = Keys::measure(session.engine(), &table, other.as_ref(), options.row_bytes).await?;
    if options.redact_keys {
        keys.redact()?;
    }
    let title = privacy::without_secrets(&format!(
        "{subject} by {}",
        if options.redact_keys { keys.key() } else { &table.key }
    ));
    let stores = session.engine().stores();
    if let Some(path) = &options.records.report {
        records::write_page(&stores, path, &keys.page(title.clone())).await?;
    }
    records::save(&stores, options.records.history.as_deref(), &keys.run(options.records.job.clone().unwrap_or(title)))
        .await?;
    print::text(match options.format {
        Prose::Table => keys.text(),
        Prose::Json => records::json(&keys)?,
    })
    .await?;
    match keys.hottest_share() {
        share if options.check && share > options.max_share => Err(Stop::Found(format!(
            "a hot key has {} of the rows, and --max-share allows {}",
            percent(share),
            percent(options.max_share)
        ))),
        _ => Ok(()),
    }
}

pub async fn salt(session: &mut Session, options: &args::Salt) -> Result<(), Stop> {
    let misuse = |advice: &str| Err(Error::Setting(advice.to_owned()).into());
    let printed = match (options.language, options.frames.key.is_empty()) {
        (None | Some(Language::Sql), true) => salted_sql(session, options).await?,
        (None | Some(Language::Pyspark), false) => salted_pyspark(session, options).await?,
        (Some(Language::Sql), false) => {
            return misuse("--language sql takes a query, and finds its keys without --key");
        }
        (Some(Language::Pyspark), true) => return misuse("--language pyspark takes a table's PATH and its --key"),
    };
    print::text(printed).await
}

async fn salted_sql(session: &mut Session, options: &args::Salt) -> Result<String, Stop> {
    let is_python = |name: &&String| name.to_lowercase().ends_with(".py") && !name.contains(' ');
    if let Some(name) = options.script.file.iter().chain(&options.script.sql).find(is_python) {
        let advice = "for DataFrame code, run `unskew salt PATH --key KEY --language pyspark`";
        return Err(Error::Query(format!("{name} is Python, and not SQL; {advice}")).into());
    }
    let script = read_script(&session.engine().stores(), &options.script).await?;
    let script = privacy::admit(session, &script, &options.script.variables)?;
    let salted = unskew_advise::salt(session.engine(), &script).await?;
    require_progress(&salted.notes)?;
    match options.format {
        Prose::Table => Ok(salted.text()),
        Prose::Json => records::json(&salted),
    }
}

async fn salted_pyspark(session: &mut Session, options: &args::Salt) -> Result<String, Stop> {
    let frames = &options.frames;
    let mut filled = |text: &String| privacy::admit(session, text, &options.script.variables);
    let sql = frames.query.as_ref().map(&mut filled).transpose()?;
    let filter = frames.filter.as_ref().map(&mut filled).transpose()?;
    let table = match (&options.script.sql, sql) {
        (Some(path), _) => relation(session, path, "_table"),
        (None, Some(sql)) => query_relation(&one_query(&sql)?),
        (None, None) => return Err(Error::Setting("--key needs a table: give its PATH, or --sql".to_owned()).into()),
    };
    let table = Source { relation: table, key: frames.key.join(", "), filter };
    let operation = match (&frames.join, frames.top) {
        (Some(path), _) => Operation::Join {
            right: joined(session, path, &frames.join_key, &frames.key),
            how: frames.how.unwrap_or(JoinType::Inner),
        },
        (None, Some(rows)) => Operation::Top { rows: rows.get(), order_by: frames.order_by.join(", ") },
        (None, None) => Operation::Aggregate,
    };
    let program = pyspark::salt(session.engine(), &table, &operation).await?;
    match options.format {
        Prose::Table => Ok(program.code),
        Prose::Json => records::json(&program),
    }
}

/// Output that changes nothing would pass for an all-clear, so it is an error if there is any note.
fn require_progress(notes: &[Note]) -> Result<(), Error> {
    if notes.is_empty() || notes.iter().any(|note| note.applied) {
        return Ok(());
    }
    let reason = |note: &Note| format!("\n  {}: {}", printable(&note.subject), printable(&note.message));
    Err(Error::Query(format!("nothing could be salted{}", notes.iter().map(reason).collect::<String>())))
}
