//! Picks out the commands that concern a table with a log, or an Iceberg catalog.

use unskew_binder::Bound;
use unskew_engine::error_of;
use unskew_plan::command::{Describe, TableChange};
use unskew_plan::{Command, Result, UNSUPPORTED_FEATURE, fail};
use unskew_tables::Format;

use super::names::Target;
use crate::catalog::conditions::{CANNOT_RENAME_ACROSS_SCHEMA, TABLE_OPERATION, TABLE_OR_VIEW_NOT_FOUND};
use crate::session::Session;

impl Session {
    /// `None` if the command is not of these, and otherwise its result, if it has one.
    pub(crate) async fn run_on_lake(&mut self, command: &Command) -> Result<Option<Option<Bound>>> {
        let is_done = match command {
            Command::ChangeRows(change) => {
                let target = self.needed_target(&change.table, "MERGE, UPDATE and DELETE need").await?;
                return self.change_rows(target, *change.clone()).await.map(Some);
            }
            Command::Describe(Describe::History { name, limit }) => {
                let (fields, rows) = self
                    .needed_target(name, "DESCRIBE HISTORY needs")
                    .await?
                    .table
                    .history(*limit)
                    .await
                    .map_err(error_of)?;
                return Ok(Some(Some(Bound::rows(fields, rows)?)));
            }
            Command::Database(change) => self.change_namespace(change).await?,
            Command::CreateTable(table) => self.create_lake_table(table).await?,
            Command::DropTable { name, if_exists } if let Some(within) = self.catalog_table(name)? => {
                self.note_catalog_removal(&within);
                if !within.catalog.drop_table(&within.name).await.map_err(error_of)? && !if_exists {
                    return fail!(TABLE_OR_VIEW_NOT_FOUND, "there is no table {}", within.full_name().join("."));
                }
                true
            }
            Command::AlterTable { name, change: TableChange::Rename(to) } => self.rename_lake_table(name, to).await?,
            Command::AlterTable { name, change } if let Some(target) = self.lake_target(name).await? => {
                self.alter_lake_table(target.table, change.clone()).await.map(|()| true)?
            }
            Command::Truncate { name, partition }
                if partition.is_empty()
                    && let Some(target) = self.lake_target(name).await? =>
            {
                self.truncate_lake_table(target.table).await.map(|()| true)?
            }
            _ => false,
        };
        Ok(is_done.then_some(None))
    }

    async fn needed_target(&self, name: &[String], need: &str) -> Result<Target> {
        match self.lake_target(name).await? {
            Some(target) => Ok(target),
            None if let Some(target) = self.viewed_target(name).await? => Ok(target),
            None => fail!(
                TABLE_OPERATION,
                "{need} a Delta or an Iceberg table, and {} is neither",
                self.existing(name).await?.address()
            ),
        }
    }

    async fn rename_lake_table(&mut self, name: &[String], to: &[String]) -> Result<bool> {
        let Some(from) = self.catalog_table(name)? else {
            let named = self.find_entry(name).await?;
            let table = named.as_ref().and_then(|named| named.entry()?.table());
            if table.is_some_and(|table| table.is_managed && table.logged_format() == Some(Format::Iceberg)) {
                return fail!(
                    UNSUPPORTED_FEATURE,
                    "a managed Iceberg table cannot be renamed, because its metadata names its folder"
                );
            }
            return Ok(false);
        };
        let to = match self.table_within(to, &from.table_name().database)? {
            Some(to) if to.catalog_name == from.catalog_name => to.name,
            _ => return fail!(CANNOT_RENAME_ACROSS_SCHEMA, "a table cannot move to another catalog"),
        };
        self.note_catalog_removal(&from);
        from.catalog.rename_table(&from.name, &to).await.map(|()| true).map_err(error_of)
    }
}
