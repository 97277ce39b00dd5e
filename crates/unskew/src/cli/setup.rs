//! From flags to a session, and to the SQL that it is to run.

use std::path::PathBuf;

use futures::FutureExt;
use tokio::io::AsyncReadExt;
use unskew::{Builder, Error, Session};
use unskew_core::settings::parse_properties;
use unskew_stores::{StoreSettings, Stores};

use crate::args::{Access, Machine, Script, Setup};
use crate::stop::{Stop, failure, interruptible};
use crate::{privacy, progress};

/// One byte more than the parser takes, so that it is the one to refuse.
const MAX_SCRIPT_BYTES: u64 = (4 << 20) + 1;

pub fn builder(machine: &Machine) -> Builder {
    let builder = Session::builder().on_event(progress::listener());
    let builder = machine.threads.into_iter().fold(builder, Builder::threads);
    let builder = machine.memory_limit.into_iter().fold(builder, Builder::memory_limit);
    machine.temp_dir.iter().fold(builder, Builder::temp_dir)
}

/// Does the work in a session that is closed afterwards, whatever the outcome.
pub async fn in_session(setup: &Setup, work: impl AsyncFnOnce(&mut Session) -> Result<(), Stop>) -> Result<(), Stop> {
    let mut builder = builder(&setup.machine);
    if let Some(url) = &setup.cluster {
        builder = setup.tls.for_driver(builder.cluster(url))?;
    }
    let mut session = builder.build()?;
    if privacy::hides_values() {
        session.engine().hide_values();
    }
    let outcome = match interruptible(configure(&mut session, setup)).await {
        Ok(()) => work(&mut session).await,
        stopped => stopped,
    };
    settle_writes().await;
    session.close().await;
    outcome
}

/// Waits for stopped writes to be taken back. A further signal ends the wait, and leaves that to the next write.
pub async fn settle_writes() {
    let _ = interruptible(unskew_tables::settle_writes().map(Ok)).await;
}

pub async fn read_script(stores: &Stores, script: &Script) -> Result<String, Stop> {
    match (&script.sql, script.file.as_deref()) {
        (Some(sql), _) => Ok(sql.clone()),
        (None, None | Some("-")) => {
            let mut script = String::new();
            let read = tokio::io::stdin().take(MAX_SCRIPT_BYTES).read_to_string(&mut script).await;
            read.map(|_| script).map_err(|error| failure("standard input", error))
        }
        (None, Some(file)) => read_text(stores, file).await,
    }
}

/// The stores of a command that has no session.
pub async fn stores(access: &Access) -> Result<Stores, Stop> {
    if let Some((key, _)) = access.conf.iter().find(|(key, _)| !StoreSettings::takes(key)) {
        return Err(Error::Setting(format!(
            "{key} is not a setting of an object store, and this command takes no other"
        ))
        .into());
    }
    let properties = read_properties(access.properties_file.as_deref(), &access.conf).await?;
    let from_file = properties.map(|properties| properties.entries).unwrap_or_default();
    for (key, value) in from_file.iter().chain(&access.conf) {
        privacy::notice(key, value);
    }
    Ok(stores_with(from_file.iter().chain(&access.conf)))
}

fn stores_with<'a>(entries: impl IntoIterator<Item = &'a (String, String)>) -> Stores {
    let mut settings = StoreSettings::default();
    for (key, value) in entries {
        settings = settings.with(key, Some(value));
    }
    Stores::new(settings)
}

struct Properties {
    file: String,
    entries: Vec<(String, String)>,
}

/// The named properties file or else Spark's own, if there is one. `conf` may be needed to reach it.
async fn read_properties(named: Option<&str>, conf: &[(String, String)]) -> Result<Option<Properties>, Stop> {
    let folder = std::env::var_os("SPARK_CONF_DIR").map(PathBuf::from);
    let folder = folder.or_else(|| Some(PathBuf::from(std::env::var_os("SPARK_HOME")?).join("conf")));
    let defaults = folder.map(|folder| folder.join("spark-defaults.conf")).filter(|file| file.is_file());
    let Some(file) = named.map(str::to_owned).or(defaults.map(|file| file.display().to_string())) else {
        return Ok(None);
    };
    let text = read_text(&stores_with(conf), &file).await?;
    let entries = parse_properties(&text).map_err(|error| Error::Setting(format!("{file}: {error}")))?;
    Ok(Some(Properties { file, entries }))
}

pub async fn read_text(stores: &Stores, path: &str) -> Result<String, Stop> {
    let text = String::from_utf8(unskew_stores::read_file(stores, path).await?.into())
        .ok()
        .filter(|text| !text.contains('\0'));
    let text = text.ok_or_else(|| failure(path, "the text is not UTF-8; save the file again as UTF-8"))?;
    // Where lines end in a carriage return alone, the first comment would else take the whole file.
    let text = if text.contains('\n') { text } else { text.replace('\r', "\n") };
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

async fn configure(session: &mut Session, options: &Setup) -> Result<(), Stop> {
    if let Some(Properties { file, entries }) =
        read_properties(options.properties_file.as_deref(), &options.conf).await?
    {
        for (key, value) in entries {
            if options.conf.iter().all(|(overridden, _)| *overridden != key) {
                session.set(&key, &value).map_err(|error| Error::Setting(format!("{file}: {error}")))?;
            }
        }
    }
    for (key, value) in &options.conf {
        session.set(key, value)?;
    }
    if let Some(folder) = &options.warehouse {
        session.set("spark.sql.warehouse.dir", folder)?;
    }
    privacy::watch(session);
    for folder in &options.data {
        session.add_folder(folder).await?;
    }
    for (name, path) in &options.table {
        session.add_table(name, path);
    }
    Ok(())
}
