//! From a name as it was written to what it stands for.

use std::sync::Arc;

use itertools::Itertools;
use unskew_functions::nearest;
use unskew_plan::{Error, Field, Relation, Result, fail};
use unskew_tables::Manner;
use unskew_tables::catalog::{Entry, TableName, Warehouse};

use super::conditions::{REQUIRES_SINGLE_PART_NAMESPACE, SCHEMA_NOT_FOUND, TABLE_OR_VIEW_NOT_FOUND};
use super::state::{Address, CATALOG, GLOBAL_DATABASE, TemporaryView};
use crate::session::Session;

/// A message lists all tables if there are no more than this, and otherwise the likeliest.
const MAX_LISTED: usize = 40;

pub enum Named {
    Temporary(Address, Arc<TemporaryView>),
    Given(TableName),
    Stored(TableName, Box<Entry>),
    /// A table of an Iceberg catalog, described as the warehouse would.
    InCatalog(TableName, Box<Entry>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TableKind {
    Managed,
    External,
    View,
    Temporary,
}

/// What `spark.catalog` says about a table or a view.
#[derive(Clone, Debug)]
pub struct TableInfo {
    pub name: String,
    /// `None` for a view of the session.
    pub database: Option<String>,
    pub kind: TableKind,
    pub comment: Option<String>,
    pub format: Option<String>,
    pub options: Vec<(String, String)>,
    pub partition_by: Vec<String>,
    pub is_cached: bool,
}

impl Named {
    pub fn address(&self) -> Address {
        match self {
            Named::Temporary(address, _) => address.clone(),
            Named::Given(name) | Named::Stored(name, _) | Named::InCatalog(name, _) => Address::Table(name.clone()),
        }
    }

    pub fn entry(&self) -> Option<&Entry> {
        match self {
            Named::Stored(_, entry) | Named::InCatalog(_, entry) => Some(entry),
            Named::Temporary(..) | Named::Given(_) => None,
        }
    }

    pub fn kind(&self) -> TableKind {
        match self {
            Named::Temporary(..) => TableKind::Temporary,
            Named::Given(_) => TableKind::External,
            Named::Stored(_, entry) | Named::InCatalog(_, entry) => match entry.table() {
                Some(table) if table.is_managed => TableKind::Managed,
                Some(_) => TableKind::External,
                None => TableKind::View,
            },
        }
    }
}

impl Session {
    pub fn add_table(&mut self, name: &str, source: &str) {
        self.catalog.given.add(name, vec![source.to_owned()]);
    }

    /// Adds each file and folder within a folder as a table.
    pub async fn add_folder(&mut self, folder: &str) -> Result<()> {
        let tables = unskew_tables::list_tables(&self.stores, folder).await.map_err(unskew_engine::error_of)?;
        for (name, sources) in tables.into_iter().map(|(name, source)| (name.to_lowercase(), source)).into_group_map() {
            self.catalog.given.add(&name, sources);
        }
        Ok(())
    }

    /// The tables that were added, and the temporary views.
    pub fn table_names(&self) -> Vec<String> {
        self.catalog.given.keys().cloned().chain(self.catalog.view_names()).sorted().dedup().collect()
    }

    pub async fn table_info(&self, name: &[String]) -> Result<Option<TableInfo>> {
        let Some(named) = self.find(name).await? else { return Ok(None) };
        let address = named.address();
        let table = named.entry().and_then(Entry::table);
        Ok(Some(TableInfo {
            name: address.last_part().to_owned(),
            database: address.database().map(str::to_owned),
            kind: named.kind(),
            comment: match &named {
                Named::Temporary(_, view) => view.comment.clone(),
                other => other.entry().and_then(|entry| entry.comment.clone()),
            },
            format: table.map(|table| table.format.clone()),
            options: table.into_iter().flat_map(|table| table.options.clone()).collect(),
            partition_by: table.map(|table| table.partition_by.clone()).unwrap_or_default(),
            is_cached: self.catalog.cached.contains_key(&address),
        }))
    }

    pub(crate) fn warehouse(&self) -> Result<Warehouse> {
        Warehouse::new(&self.context(Manner::Spark)?)
    }

    pub(crate) async fn find(&self, name: &[String]) -> Result<Option<Named>> {
        if let Some(within) = self.catalog_table(name)? {
            return self.catalog_entry(&within).await;
        }
        Ok(match self.find_entry(name).await? {
            Some(Named::Stored(name, entry)) => Some(Named::Stored(name, Box::new(self.as_logged(*entry).await?))),
            other => other,
        })
    }

    /// As [`find`](Self::find), without a look at any table's log.
    pub(crate) async fn find_entry(&self, name: &[String]) -> Result<Option<Named>> {
        if let Some(address) = self.temporary_address(name)
            && let Some(view) = self.catalog.view(&address)
        {
            return Ok(Some(Named::Temporary(address, view)));
        }
        if let Some(name) = self.given_name(name, &self.catalog.database) {
            return Ok(Some(Named::Given(name)));
        }
        let Ok(name) = self.table_name(name) else { return Ok(None) };
        Ok(self.warehouse()?.entry(&name).await?.map(|entry| Named::Stored(name, Box::new(entry))))
    }

    pub(crate) async fn existing(&self, name: &[String]) -> Result<Named> {
        match self.find(name).await? {
            Some(named) => Ok(named),
            None => Err(self.not_found(name, &self.catalog.database).await),
        }
    }

    pub(crate) async fn columns_of(&self, named: &Named) -> Result<Vec<Field>> {
        Ok(match named {
            Named::Temporary(_, view) => view.columns.clone(),
            Named::Stored(_, entry) | Named::InCatalog(_, entry) => entry.columns.clone(),
            Named::Given(_) => self.bind(&Relation::table(named.address().qualifier())).await?.fields(),
        })
    }

    /// The spelling under which a temporary view or a variable is kept.
    pub(crate) fn key_of(&self, name: &str) -> String {
        if self.settings.is_case_sensitive() { name.to_owned() } else { name.to_lowercase() }
    }

    /// The temporary view that a name would stand for.
    pub(crate) fn temporary_address(&self, name: &[String]) -> Option<Address> {
        match name {
            [database, view] if database.eq_ignore_ascii_case(GLOBAL_DATABASE) => {
                Some(Address::Global(self.key_of(view)))
            }
            _ => self.session_key(name).map(Address::Temporary),
        }
    }

    /// For `v`, `session.v` or `system.session.v`, the spelling under which `v` is kept.
    pub(crate) fn session_key(&self, name: &[String]) -> Option<String> {
        let (last, before) = name.split_last()?;
        let before = before.iter().map(|part| part.to_lowercase()).collect_vec();
        (before.is_empty() || before == ["session"] || before == ["system", "session"]).then(|| self.key_of(last))
    }

    /// Tables that were given by their paths stay in sight while another catalog is the current one.
    pub(crate) fn given_name(&self, name: &[String], current: &str) -> Option<TableName> {
        let current = if current.contains('.') { unskew_tables::catalog::DEFAULT_DATABASE } else { current };
        table_name(name, current).ok().filter(|name| self.catalog.given.has(name))
    }

    pub(crate) fn table_name(&self, name: &[String]) -> Result<TableName> {
        table_name(name, &self.catalog.database)
    }

    /// The database that a command names, or else the current one. It must exist.
    pub(crate) async fn existing_database(&self, name: Option<&[String]>) -> Result<String> {
        let name = name.map_or_else(|| Ok(self.catalog.database.to_string()), database_name)?;
        let is_given = self.catalog.given.names().any(|table| table.database == name);
        if !is_given && self.warehouse()?.database(&name).await?.is_none() {
            return fail!(SCHEMA_NOT_FOUND, "there is no database {name}");
        }
        Ok(name)
    }

    /// The error for a name that stands for nothing, with the names that do.
    pub(super) async fn not_found(&self, name: &[String], current_database: &str) -> Error {
        let mut known = self.table_names();
        if let (Ok(name), Ok(warehouse)) = (table_name(name, current_database), self.warehouse()) {
            let prefix = if name.database == current_database { String::new() } else { format!("{}.", name.database) };
            let stored = warehouse.tables(&name.database).await.unwrap_or_default();
            known.extend(stored.into_iter().map(|table| format!("{prefix}{table}")));
        }
        known.retain(|known| !known.starts_with('_'));
        let name = name.join(".");
        TABLE_OR_VIEW_NOT_FOUND.error(match known.len() {
            0 => format!("there is no table {name}, because none was given or created"),
            1..=MAX_LISTED => {
                format!("there is no table {name}; there are {}", known.iter().sorted().dedup().join(", "))
            }
            _ => format!("there is no table {name}; did you mean {}?", nearest(&name, known).join(", ")),
        })
    }
}

pub(super) fn table_name(name: &[String], current_database: &str) -> Result<TableName> {
    match name {
        [table] => Ok(TableName::new(current_database, table)),
        [database @ .., table] => Ok(TableName::new(&database_name(database)?, table)),
        [] => fail!(TABLE_OR_VIEW_NOT_FOUND, "a table's name cannot be empty"),
    }
}

pub fn database_name(name: &[String]) -> Result<String> {
    match name {
        [database] => Ok(database.to_lowercase()),
        [catalog, database] if catalog.eq_ignore_ascii_case(CATALOG) => Ok(database.to_lowercase()),
        _ => fail!(
            REQUIRES_SINGLE_PART_NAMESPACE,
            "{} is no database of {CATALOG}, and no setting describes another catalog of that name",
            name.join(".")
        ),
    }
}
