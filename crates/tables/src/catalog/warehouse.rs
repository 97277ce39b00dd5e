//! Where a warehouse keeps what, and reading its catalog.

use std::sync::Arc;

use itertools::Itertools;
use object_store::{ObjectStoreExt, UpdateVersion};
use serde::de::DeserializeOwned;
use unskew_plan::{Result, fail};
use unskew_stores::{Location, Stores};

use super::conditions::{FAILED, INVALID_EMPTY_LOCATION, INVALID_SCHEMA_OR_RELATION_NAME, SCHEMA_NOT_FOUND, plain};
use super::entry::{Database, Entry, Table, TableName, decode};
use crate::context::Context;
use crate::journal;

pub const DEFAULT_DATABASE: &str = "default";
/// No table or database has a dot in its name, so none has this folder.
const CATALOG: &str = "_unskew.catalog";
const EXTENSION: &str = ".json";
const MAX_NAME_LENGTH: usize = 128;

#[derive(Clone)]
pub struct Warehouse {
    pub(super) stores: Arc<Stores>,
    pub(super) root: Location,
}

impl Warehouse {
    /// The one that the settings name. Nothing is made until something is written.
    pub fn new(context: &Context) -> Result<Self> {
        let root = Location::parse(context.settings.warehouse()).map_err(plain)?;
        Ok(Self { stores: Arc::clone(&context.stores), root })
    }

    pub async fn database(&self, name: &str) -> Result<Option<Database>> {
        let Ok(file) = self.database_file(name) else { return Ok(None) };
        let stored = self.read(&file).await?.map(|(database, _)| database);
        Ok(stored.or_else(|| (name == DEFAULT_DATABASE).then(Database::default)))
    }

    pub async fn existing_database(&self, name: &str) -> Result<Database> {
        self.database(name).await?.ok_or_else(|| SCHEMA_NOT_FOUND.error(format!("there is no database {name}")))
    }

    pub async fn databases(&self) -> Result<Vec<String>> {
        let stored = self.names_in(&self.catalog().join("databases")).await?;
        Ok(stored.into_iter().chain([DEFAULT_DATABASE.to_owned()]).sorted().dedup().collect())
    }

    pub async fn entry(&self, name: &TableName) -> Result<Option<Entry>> {
        let Ok(file) = self.entry_file(name) else { return Ok(None) };
        Ok(self.read(&file).await?.map(|(entry, _)| entry))
    }

    /// The names of a database's tables and views, in order.
    pub async fn tables(&self, database: &str) -> Result<Vec<String>> {
        match self.entries_folder(database) {
            Ok(folder) => self.names_in(&folder).await,
            Err(_) => Ok(Vec::new()),
        }
    }

    /// A location as it is stored. As in Spark, a relative one counts from a database's folder.
    pub async fn locate(&self, database: &str, path: &str) -> Result<String> {
        self.locate_from(&self.database_folder(database, &self.existing_database(database).await?)?, path)
    }

    /// As [`locate`](Self::locate), for a partition, whose relative location counts from its table's folder.
    pub fn locate_within(&self, table: &Table, path: &str) -> Result<String> {
        self.locate_from(&self.folder_of(table)?, path)
    }

    fn locate_from(&self, base: &Location, path: &str) -> Result<String> {
        if path.is_empty() {
            return fail!(INVALID_EMPTY_LOCATION, "a location cannot be empty");
        }
        let absolute = if Location::is_absolute(path) { path.to_owned() } else { format!("{base}/{path}") };
        Ok(self.shortened(&Location::parse(&absolute).map_err(plain)?))
    }

    /// Where a managed table of this name belongs, as it is stored.
    pub async fn managed_location(&self, name: &TableName) -> Result<String> {
        let base = self.database_folder(&name.database, &self.existing_database(&name.database).await?)?;
        Ok(self.shortened(&base.join(checked(&name.table)?)))
    }

    /// Fails unless a new managed table may have its folder.
    pub async fn check_vacant(&self, table: &Table) -> Result<()> {
        super::folders::check_vacant(&self.stores, &self.folder_of(table)?).await
    }

    /// A stored location in full, as a path or a URL.
    pub fn path_of(&self, location: &str) -> Result<String> {
        Ok(self.resolve(location)?.to_string())
    }

    pub fn path_of_database(&self, name: &str, database: &Database) -> Result<String> {
        Ok(self.database_folder(name, database)?.to_string())
    }

    pub(super) fn folder_of(&self, table: &Table) -> Result<Location> {
        self.resolve(&table.location)
    }

    pub(super) fn resolve(&self, location: &str) -> Result<Location> {
        if Location::is_absolute(location) {
            return Location::parse(location).map_err(plain);
        }
        let within = self.root.join(location);
        // A store's path cannot hold `..`.
        within.path().map_err(plain)?;
        Ok(within)
    }

    pub(super) fn shortened(&self, location: &Location) -> String {
        location.below(&self.root).map_or_else(|| location.to_string(), str::to_owned)
    }

    pub(super) fn database_folder(&self, name: &str, database: &Database) -> Result<Location> {
        match &database.location {
            Some(location) => self.resolve(location),
            None if name == DEFAULT_DATABASE => Ok(self.root.clone()),
            None => Ok(self.root.join(&format!("{}.db", checked(name)?))),
        }
    }

    pub(super) fn catalog(&self) -> Location {
        self.root.join(CATALOG)
    }

    pub(super) fn database_file(&self, name: &str) -> Result<Location> {
        Ok(self.catalog().join(&format!("databases/{}{EXTENSION}", checked(name)?)))
    }

    pub(super) fn entries_folder(&self, database: &str) -> Result<Location> {
        Ok(self.catalog().join("tables").join(checked(database)?))
    }

    pub(super) fn entry_file(&self, name: &TableName) -> Result<Location> {
        Ok(self.entries_folder(&name.database)?.join(&format!("{}{EXTENSION}", checked(&name.table)?)))
    }

    pub(super) async fn read<T: DeserializeOwned>(&self, file: &Location) -> Result<Option<(T, UpdateVersion)>> {
        let store = file.store(&self.stores).map_err(plain)?;
        let found = match store.get(&file.path().map_err(plain)?).await {
            Ok(found) => found,
            Err(object_store::Error::NotFound { .. }) => return Ok(None),
            Err(error) => return fail!(FAILED, "cannot read the catalog's file {file}: {error}"),
        };
        let version = UpdateVersion { e_tag: found.meta.e_tag.clone(), version: found.meta.version.clone() };
        Ok(Some((decode(file, &found.bytes().await?)?, version)))
    }

    async fn names_in(&self, folder: &Location) -> Result<Vec<String>> {
        let store = folder.store(&self.stores).map_err(plain)?;
        let listing = store.list_with_delimiter(Some(&folder.path().map_err(plain)?)).await;
        let files = listing.map_err(|error| FAILED.error(format!("cannot list {folder}: {error}")))?.objects;
        let names = files.iter().filter_map(|file| file.location.filename()?.strip_suffix(EXTENSION));
        Ok(names.filter(|name| checked(name).is_ok()).map(str::to_owned).sorted().collect())
    }
}

/// Every name passes through here on its way into a path, so none leads out of its folder.
fn checked(name: &str) -> Result<&str> {
    let is_word = name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_');
    // The folder of a table with the journal's name would be taken for its parent's journal.
    if !is_word || name.is_empty() || name.len() > MAX_NAME_LENGTH || name == journal::FOLDER {
        let rule = format!("up to {MAX_NAME_LENGTH} letters, digits and underscores");
        return fail!(INVALID_SCHEMA_OR_RELATION_NAME, "`{name}` cannot name a table or a database; use {rule}");
    }
    Ok(name)
}
