//! Which names stand for a table with a log.

use std::sync::Arc;

use unskew_engine::error_of;
use unskew_plan::{Relation, Result, UNSUPPORTED_FEATURE, fail};
use unskew_tables::catalog::{Body, Entry, Table, TableName};
use unskew_tables::lake::{self, Definition, LakeTable};
use unskew_tables::{Format, Manner, Options, Source};

use super::catalogs::Within;
use crate::catalog::conditions::TABLE_OR_VIEW_NOT_FOUND;
use crate::catalog::{Address, Named};
use crate::session::Session;

pub struct Target {
    pub table: Arc<LakeTable>,
    /// What may stand before the name of one of its columns.
    pub qualifier: Vec<String>,
}

/// What a name says of a table, which may not exist.
struct Naming {
    address: lake::Address,
    /// Those of a given table's path, which may ask for an earlier version.
    options: Options,
    qualifier: Vec<String>,
}

impl Within {
    /// Its database is the catalog and the namespace, with dots between them.
    pub fn table_name(&self) -> TableName {
        let (namespace, table) = self.name.split_at(self.name.len().saturating_sub(1));
        TableName { database: format!("{}.{}", self.catalog_name, namespace.join(".")), table: table.concat() }
    }
}

/// For ``delta.`/data/events` ``.
pub fn address_in(name: &[String]) -> Result<Option<lake::Address>> {
    match name {
        [format, path]
            if path.contains('/')
                && let Ok(format) = Format::of_provider(format) =>
        {
            lake::Address::of(format, path).map_err(error_of)
        }
        _ => Ok(None),
    }
}

impl Session {
    /// `None` if the name is that of a view or of plain files, or of nothing in the warehouse.
    pub(super) async fn lake_target(&self, name: &[String]) -> Result<Option<Target>> {
        let Some(Naming { address, options, qualifier }) = self.lake_naming(name).await? else { return Ok(None) };
        let found = LakeTable::open(&self.context(Manner::Spark)?, &address, options).await.map_err(error_of)?;
        let Some(table) = found else {
            if let Some(within) = self.catalog_table(name)? {
                self.refuse_part_of_table(&within).await?;
            }
            return fail!(TABLE_OR_VIEW_NOT_FOUND, "there is no {:?} table {address}", address.format());
        };
        Ok(Some(Target { table, qualifier }))
    }

    /// The table behind a temporary view that only gives it a name, as one of `spark.read` does.
    pub(super) async fn viewed_target(&self, name: &[String]) -> Result<Option<Target>> {
        if !matches!(self.find_entry(name).await?, Some(Named::Temporary(..))) {
            return Ok(None);
        }
        let rows = self.bind_owned(Relation::table(name.to_vec())).await?;
        let table = crate::columns::whole_table(&rows, &self.state())?.and_then(|files| files.lake());
        match table.filter(|table| !table.is_pinned() && table.definition().columns.len() == rows.fields().len()) {
            Some(table) => {
                Ok(Some(Target { table: table.refreshed().await.map_err(error_of)?, qualifier: name.to_vec() }))
            }
            None => Ok(None),
        }
    }

    pub(super) async fn find_lake(&self, address: &lake::Address) -> Result<Option<Arc<LakeTable>>> {
        LakeTable::find(&self.context(Manner::Spark)?, address).await.map_err(error_of)
    }

    async fn lake_naming(&self, name: &[String]) -> Result<Option<Naming>> {
        let latest = |address, qualifier| Naming { address, options: Options::default(), qualifier };
        if let Some(address) = address_in(name)? {
            return Ok(Some(latest(address, name.to_vec())));
        }
        if let Some(within) = self.catalog_table(name)? {
            return Ok(Some(latest(within.catalog.address(&within.name).map_err(error_of)?, within.full_name())));
        }
        let Some(named) = self.find_entry(name).await? else { return Ok(None) };
        let qualifier = named.address().qualifier();
        Ok(match (&named, named.entry().and_then(Entry::table)) {
            (Named::Given(name), _) => {
                let Source { paths, format, options, .. } =
                    Source::parse(self.catalog.given.source(name)?).map_err(error_of)?;
                self.lake_at(&paths.concat(), format).await?.map(|address| Naming { address, options, qualifier })
            }
            (_, Some(table)) => self.address_of(table)?.map(|address| latest(address, qualifier)),
            _ => None,
        })
    }

    /// For a name that is no table's. In Spark, `lake.db.t.snapshots` is a part of the table `lake.db.t`.
    pub(crate) async fn refuse_part_of_table(&self, within: &Within) -> Result<()> {
        let Some((part, table @ [_, _, ..])) = within.name.split_last() else { return Ok(()) };
        let address = within.catalog.address(table).map_err(error_of)?;
        if self.find_lake(&address).await?.is_none() {
            return Ok(());
        }
        let cause = format!("`{part}` would be a metadata table, branch or tag of {address}, which are not supported");
        fail!(UNSUPPORTED_FEATURE, "{cause}; see DESCRIBE HISTORY and VERSION AS OF")
    }

    /// A table of an Iceberg catalog, unless a temporary view or a given table hides it.
    pub(crate) fn catalog_table(&self, name: &[String]) -> Result<Option<Within>> {
        let is_view = self.temporary_address(name).is_some_and(|address| self.catalog.view(&address).is_some());
        if is_view || self.given_name(name, &self.catalog.database).is_some() {
            Ok(None)
        } else {
            self.table_within(name, &self.catalog.database)
        }
    }

    pub(crate) async fn lake_at(&self, path: &str, format: Option<Format>) -> Result<Option<lake::Address>> {
        match format {
            Some(format) => lake::Address::of(format, path),
            None => lake::Address::detect(&self.context(Manner::Spark)?, path).await,
        }
        .map_err(error_of)
    }

    pub(super) fn address_of(&self, table: &Table) -> Result<Option<lake::Address>> {
        let Some(format) = table.logged_format() else { return Ok(None) };
        lake::Address::of(format, &self.warehouse()?.path_of(&table.location)?).map_err(error_of)
    }

    /// The warehouse's entry as the table's log has it now.
    pub(crate) async fn as_logged(&self, entry: Entry) -> Result<Entry> {
        let Some(address) = entry.table().map(|table| self.address_of(table)).transpose()?.flatten() else {
            return Ok(entry);
        };
        Ok(match self.find_lake(&address).await? {
            Some(table) => described(entry, table.definition()),
            None => entry,
        })
    }

    pub(crate) async fn catalog_entry(&self, within: &Within) -> Result<Option<Named>> {
        let Some(found) = self.find_lake(&within.catalog.address(&within.name).map_err(error_of)?).await? else {
            return Ok(None);
        };
        let table = Table {
            format: "iceberg".to_owned(),
            location: found.version.root.to_string(),
            is_managed: true,
            ..Table::default()
        };
        let entry = described(Entry::new(Vec::new(), None, Default::default(), Body::Table(table)), found.definition());
        Ok(Some(Named::InCatalog(within.table_name(), Box::new(entry))))
    }

    /// Makes later queries see a commit.
    pub(super) fn note_commit(&mut self, table: &LakeTable) {
        self.note_changed_path(table.version.root.to_string());
    }

    pub(super) fn note_catalog_removal(&mut self, within: &Within) {
        self.note_removal(&Address::Table(within.table_name()));
    }
}

fn described(mut entry: Entry, definition: &Definition) -> Entry {
    if let Body::Table(table) = &mut entry.body {
        table.partition_by = definition.partition_by.iter().map(ToString::to_string).collect();
    }
    entry.columns.clone_from(&definition.columns);
    entry.comment.clone_from(&definition.comment);
    entry.properties.clone_from(&definition.properties);
    entry
}
