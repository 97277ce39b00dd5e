//! The tables that were given by name and path. Their files are opened when a query first reads them, and stay open.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use parking_lot::Mutex;
use unskew_engine::error_of;
use unskew_plan::{Result, fail};
use unskew_tables::catalog::conditions::REFUSED;
use unskew_tables::catalog::{DEFAULT_DATABASE, TableName};
use unskew_tables::{Context, FileTable, Source, open_table};

#[derive(Clone, Default)]
pub struct GivenTables {
    /// By `table` or `database.table`. More than one source means that the name is ambiguous.
    sources: Arc<BTreeMap<String, Vec<String>>>,
    /// By source. Shared with the copy of the session that binds a query, so that what it opens stays open.
    opened: Arc<Mutex<HashMap<String, Opened>>>,
}

#[derive(Clone)]
struct Opened {
    files: Arc<FileTable>,
    settings: BTreeMap<String, String>,
}

impl GivenTables {
    pub fn add(&mut self, name: &str, sources: Vec<String>) {
        let name = name.to_lowercase();
        let name = name.strip_prefix("default.").unwrap_or(&name).to_owned();
        for source in &sources {
            self.opened.lock().remove(source);
        }
        Arc::make_mut(&mut self.sources).insert(name, sources);
    }

    pub fn remove(&mut self, name: &TableName) {
        Arc::make_mut(&mut self.sources).remove(&key(name));
    }

    pub fn has(&self, name: &TableName) -> bool {
        self.sources.contains_key(&key(name))
    }

    /// As they were given.
    pub fn keys(&self) -> impl Iterator<Item = &String> {
        self.sources.keys()
    }

    pub fn names(&self) -> impl Iterator<Item = TableName> {
        self.keys().map(|key| match key.split_once('.') {
            Some((database, table)) => TableName::new(database, table),
            None => TableName::new(DEFAULT_DATABASE, key),
        })
    }

    pub fn source(&self, name: &TableName) -> Result<&str> {
        match self.sources.get(&key(name)).map_or(&[][..], Vec::as_slice) {
            [source] => Ok(source),
            several => {
                fail!(REFUSED, "the table {} could be {}; name one of them as a table", key(name), several.join(" or "))
            }
        }
    }

    pub async fn open(&self, context: &Context, name: &TableName) -> Result<Arc<FileTable>> {
        let source = self.source(name)?;
        let settings = context.settings.for_tables();
        let open = self.opened.lock().get(source).filter(|opened| opened.settings == settings).cloned();
        let files = match open.map(|opened| (opened.files.lake(), opened.files)) {
            Some((None, files)) => return Ok(files),
            // A log says cheaply whether there is a newer version.
            Some((Some(table), _)) => FileTable::of_lake(table.refreshed().await.map_err(error_of)?),
            None => open_table(context, Source::parse(source).map_err(error_of)?).await.map_err(error_of)?,
        };
        self.opened.lock().insert(source.to_owned(), Opened { files: Arc::clone(&files), settings });
        Ok(files)
    }

    pub fn replace(&self, old: &Arc<FileTable>, new: &Arc<FileTable>) {
        for opened in self.opened.lock().values_mut().filter(|opened| Arc::ptr_eq(&opened.files, old)) {
            opened.files = Arc::clone(new);
        }
    }

    /// Copies that were made before keep what they have open.
    pub fn forget_files(&mut self) {
        self.opened = Arc::default();
    }
}

fn key(name: &TableName) -> String {
    if name.database == DEFAULT_DATABASE { name.table.clone() } else { name.to_string() }
}
