//! `SHOW`, with Spark's columns.

use itertools::Itertools;
use unskew_binder::Bound;
use unskew_engine::error_of;
use unskew_plan::command::{Name, Partition, Show};
use unskew_plan::{Result, fail};
use unskew_tables::catalog::{Entry, TableName};

use super::rows::{Row, flag, matching, result, row, text};
use crate::catalog::conditions::CATALOG_NOT_FOUND;
use crate::catalog::conditions::{PARTITION_SCHEMA_IS_EMPTY, SHOW_COLUMNS_WITH_CONFLICT_NAMESPACE};
use crate::catalog::{Address, CATALOG, GLOBAL_DATABASE, TableKind, database_name};
use crate::session::Session;

impl Session {
    pub(super) async fn show(&self, show: Show) -> Result<Bound> {
        match show {
            Show::Catalogs { pattern } => {
                list("catalog", matching([self.catalog_names(), vec![CATALOG.to_owned()]].concat(), pattern.as_deref()))
            }
            Show::CurrentDatabase => {
                result([text("catalog"), text("namespace")], [row(self.semantics()?.current().into())])
            }
            Show::Databases { within: name, pattern }
                if let Some(within) = self.namespace_within(name.as_deref())? =>
            {
                let parent = if name.is_some() { &within.name[..] } else { &[] };
                let names = within.catalog.namespaces(parent).await.map_err(error_of)?;
                let names = names.into_iter().map(|last| [parent, &[last]].concat().join("."));
                list("namespace", matching(names.collect(), pattern.as_deref()))
            }
            Show::Databases { within: Some(name), .. } if !name.concat().eq_ignore_ascii_case(CATALOG) => {
                fail!(CATALOG_NOT_FOUND, "there is no catalog {}", name.join("."))
            }
            Show::Databases { pattern, .. } => {
                let stored = self.warehouse()?.databases().await?;
                let names =
                    self.catalog.given.names().map(|name| name.database).chain(stored).sorted().dedup().collect();
                list("namespace", matching(names, pattern.as_deref()))
            }
            Show::Tables { database, pattern } => {
                let tables = self.tables_in(database, pattern.as_deref()).await?;
                result([text("namespace"), text("tableName"), flag("isTemporary")], tables.iter().map(table_row))
            }
            Show::Views { database, pattern } => self.show_views(database, pattern.as_deref()).await,
            Show::TableExtended { database, pattern, partition } => {
                self.show_extended(database, &pattern, &partition).await
            }
            Show::Columns { table, database } => self.show_columns(table, database).await,
            Show::Partitions { table, partition } => {
                let (name, entry, table) = self.stored_table(&table, "SHOW PARTITIONS").await?;
                if table.partition_by.is_empty() {
                    return fail!(PARTITION_SCHEMA_IS_EMPTY, "the table {name} has no partitions");
                }
                list("partition", table.selected(&self.selector(&entry, &partition).await?).cloned().collect())
            }
            Show::Properties { table, key } => self.show_properties(&table, key).await,
            Show::CreateTable(name) => list("createtab_stmt", vec![self.definition_of(&self.existing(&name).await?)?]),
            Show::Functions { pattern, built_in } => {
                let listed = self.registry.listed().filter(|_| built_in).map(|(name, _)| name);
                let names = listed.merge(self.registered_functions()).dedup().map(str::to_owned).collect();
                list("function", matching(names, pattern.as_deref()))
            }
        }
    }

    /// A database's tables and views, and then the session's views.
    async fn tables_in(&self, database: Option<Name>, pattern: Option<&str>) -> Result<Vec<Address>> {
        let is_global = matches!(database.as_deref().map(database_name), Some(Ok(name)) if name == GLOBAL_DATABASE);
        let mut tables: Vec<Address> = if is_global {
            matching(self.catalog.global_view_names(), pattern).into_iter().map(Address::Global).collect()
        } else if let Some(within) = self.namespace_within(database.as_deref())? {
            let database = format!("{}.{}", within.catalog_name, within.name.join("."));
            let names = matching(within.catalog.tables(&within.name).await.map_err(error_of)?, pattern);
            names.into_iter().map(|table| Address::Table(TableName { database: database.clone(), table })).collect()
        } else {
            let database = self.existing_database(database.as_deref()).await?;
            let stored = self.warehouse()?.tables(&database).await?;
            let given = self.catalog.given.names().filter(|name| name.database == database).map(|name| name.table);
            let names = matching(given.chain(stored).sorted().dedup().collect(), pattern);
            names.iter().map(|table| Address::Table(TableName::new(&database, table))).collect()
        };
        tables.extend(matching(self.catalog.view_names(), pattern).into_iter().map(Address::Temporary));
        Ok(tables)
    }

    async fn show_views(&self, database: Option<Name>, pattern: Option<&str>) -> Result<Bound> {
        let mut rows = Vec::new();
        for address in self.tables_in(database, pattern).await? {
            let kind = self.find(&address.qualifier()).await?.map(|named| named.kind());
            if matches!(kind, Some(TableKind::View | TableKind::Temporary)) {
                rows.push(table_row(&address));
            }
        }
        result([text("namespace"), text("viewName"), flag("isTemporary")], rows)
    }

    async fn show_extended(&self, database: Option<Name>, pattern: &str, partition: &Partition) -> Result<Bound> {
        let mut rows = Vec::new();
        for address in self.tables_in(database, Some(pattern)).await? {
            let Some(named) = self.find(&address.qualifier()).await? else { continue };
            let mut facts = match partition.is_empty() {
                true => self.facts_of(&named)?,
                false => self.facts_of_partition(&address.qualifier(), partition).await?,
            };
            if partition.is_empty() {
                let columns = self.columns_of(&named).await?;
                let lines = columns.iter().map(|column| {
                    format!(" |-- {}: {} (nullable = {})\n", column.name, column.data_type, column.nullable)
                });
                facts.push(("Schema", format!("root\n{}", lines.format(""))));
            }
            let information = facts.iter().map(|(name, value)| format!("{name}: {value}\n")).join("");
            rows.push([table_row(&address), row([&information])].concat());
        }
        result([text("namespace"), text("tableName"), flag("isTemporary"), text("information")], rows)
    }

    async fn show_columns(&self, mut table: Name, database: Option<Name>) -> Result<Bound> {
        if let Some(database) = database {
            let database = database_name(&database)?;
            if table.len() == 1 {
                table.insert(0, database);
            } else if self.table_name(&table)?.database != database {
                return fail!(
                    SHOW_COLUMNS_WITH_CONFLICT_NAMESPACE,
                    "{} is not in the database {database}",
                    table.join(".")
                );
            }
        }
        let columns = self.columns_of(&self.existing(&table).await?).await?;
        list("col_name", columns.into_iter().map(|column| column.name).collect())
    }

    async fn show_properties(&self, table: &[String], key: Option<String>) -> Result<Bound> {
        let named = self.existing(table).await?;
        let properties = named.entry().map(|Entry { properties, .. }| properties.clone()).unwrap_or_default();
        let secrets = self.settings.secrets();
        let shown = |key: &str, value: &str| row([key, secrets.shown(key, value)]);
        let rows = match key {
            None => properties.iter().map(|(key, value)| shown(key, value)).collect(),
            Some(key) => vec![match properties.get(&key) {
                Some(value) => shown(&key, value),
                None => row([
                    &key,
                    &format!("Table {} does not have property: {key}", named.address().qualifier().join(".")),
                ]),
            }],
        };
        result([text("key"), text("value")], rows)
    }
}

fn list(column: &str, names: Vec<String>) -> Result<Bound> {
    result([text(column)], names.into_iter().map(|name| vec![Some(name)]))
}

fn table_row(address: &Address) -> Row {
    let is_temporary = !matches!(address, Address::Table(_));
    let database = address.database().unwrap_or_default();
    row([
        database.split_once('.').map_or(database, |(_, namespace)| namespace),
        address.last_part(),
        &is_temporary.to_string(),
    ])
}
