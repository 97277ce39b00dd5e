//! `ALTER TABLE`.

use std::sync::Arc;

use unskew_plan::command::{ColumnChange, ColumnDefinition, IfExists, TableChange};
use unskew_plan::{Field, Result, UNSUPPORTED_FEATURE, fail};
use unskew_tables::catalog::{Entry, Table, TableName};

use super::columns::{COMMENT, DEFAULT, check_distinct, position_of, set_note, unresolved};
use super::tables::check_storable;
use crate::catalog::conditions::{
    CANNOT_RENAME_ACROSS_SCHEMA, NOT_SUPPORTED_CHANGE_COLUMN, REFUSED, TABLE_OPERATION,
    TEMP_VIEW_NAME_TOO_MANY_NAME_PARTS,
};
use crate::catalog::{Address, Named};
use crate::session::Session;

impl Session {
    pub(super) async fn alter_table(&mut self, name: &[String], change: TableChange) -> Result<()> {
        if let TableChange::Rename(to) = &change {
            return self.rename(self.existing(name).await?, to).await;
        }
        let (name, entry, table) = self.stored_table(name, "ALTER TABLE").await?;
        self.note_rows_changed(&name, &entry)?;
        match change {
            TableChange::AddColumns(columns) => self.add_columns_to(&name, &table, columns).await,
            TableChange::AlterColumn { column, change } => self.alter_column(&name, &entry, &column, change).await,
            TableChange::Rename(_) | TableChange::RenameColumn { .. } | TableChange::DropColumns { .. } => {
                fail!(
                    TABLE_OPERATION,
                    "a column of {name} cannot be renamed or dropped, since its files keep their columns"
                )
            }
            TableChange::SetProperties(properties) => {
                self.alter_entry(&name, |entry| set_properties(entry, properties)).await
            }
            TableChange::UnsetProperties { keys, .. } => {
                self.alter_entry(&name, |entry| unset_properties(entry, &keys)).await
            }
            TableChange::SetComment(comment) => self.alter_entry(&name, |entry| entry.comment = comment).await,
            TableChange::SetLocation { partition, location } if partition.is_empty() => {
                self.move_table(&name, &location).await
            }
            TableChange::SetLocation { partition, location } => {
                self.move_partition(&name, &entry, &table, &partition, &location).await
            }
            TableChange::AddPartitions { partitions, if_not_exists } => {
                self.add_partitions(&name, &entry, &table, partitions, if_not_exists).await
            }
            TableChange::DropPartitions { partitions, if_exists } => {
                self.drop_partitions(&name, &entry, &table, &partitions, if_exists).await
            }
            TableChange::RenamePartition { from, to } => {
                let from = self.selector(&entry, &from).await?;
                let to = self.selector(&entry, &to).await?;
                self.warehouse()?.lock().await?.rename_partition(name, from, to).await
            }
        }
    }

    pub(super) async fn alter_entry(&self, name: &TableName, change: impl FnOnce(&mut Entry)) -> Result<()> {
        let change = |entry: &mut Entry| {
            change(entry);
            Ok(())
        };
        self.warehouse()?.lock().await?.alter(name, change).await
    }

    pub(super) async fn rename(&mut self, named: Named, to: &[String]) -> Result<()> {
        match named {
            Named::Temporary(address, view) => {
                let new = match (&address, self.temporary_address(to)) {
                    (Address::Global(_), Some(new)) => Address::Global(new.last_part().to_owned()),
                    (_, Some(new @ Address::Temporary(_))) => new,
                    _ => return fail!(TEMP_VIEW_NAME_TOO_MANY_NAME_PARTS, "a temporary view's name has one part"),
                };
                self.put_view(&new, Arc::clone(&view), IfExists::Fail)?;
                self.remove_view(&address);
                Ok(())
            }
            Named::Given(name) | Named::InCatalog(name, _) => {
                fail!(UNSUPPORTED_FEATURE, "{name} is not the warehouse's, so it cannot be renamed")
            }
            Named::Stored(name, entry) => {
                let new = match to {
                    [table] => TableName::new(&name.database, table),
                    _ => self.table_name(to)?,
                };
                if new.database != name.database {
                    return fail!(CANNOT_RENAME_ACROSS_SCHEMA, "{name} cannot move to the database {}", new.database);
                }
                self.check_not_given(&new)?;
                self.warehouse()?.lock().await?.rename(name.clone(), new).await?;
                self.note_dropped(name, &entry)
            }
        }
    }

    /// The table becomes external, since what lies at the new place is not known to be its own.
    async fn move_table(&self, name: &TableName, path: &str) -> Result<()> {
        let location = self.warehouse()?.locate(&name.database, path).await?;
        self.alter_stored_table(name, |table| {
            table.move_to(location);
            Ok(())
        })
        .await
    }

    async fn add_columns_to(&self, name: &TableName, table: &Table, definitions: Vec<ColumnDefinition>) -> Result<()> {
        let mut added = Vec::new();
        for definition in definitions {
            if !definition.field.nullable {
                return fail!(REFUSED, "the added column `{}` cannot be NOT NULL", definition.field.name);
            }
            added.push(self.declared_column(definition).await?);
        }
        added.iter().try_for_each(|column| check_storable(column, table))?;
        let locked = self.warehouse()?.lock().await?;
        self.check_defaults_apply(table, &added).await?;
        let add = |entry: &mut Entry| {
            let end = entry.split_columns().0.len();
            entry.columns.splice(end..end, added);
            check_distinct(entry.columns.iter().map(|column| &column.name))
        };
        locked.alter(name, add).await
    }

    async fn alter_column(
        &self,
        name: &TableName,
        entry: &Entry,
        column: &[String],
        change: ColumnChange,
    ) -> Result<()> {
        let [column] = column else { return fail!(TABLE_OPERATION, "a member of a struct cannot be changed") };
        let semantics = self.semantics()?;
        let position =
            position_of(&entry.columns, column, &semantics).ok_or_else(|| unresolved(&entry.columns, column))?;
        let old = &entry.columns[position];
        let mut new = old.clone();
        let keeps =
            |field: &Field| semantics.same_name(&field.name, &old.name) && field.data_type.is_same(&old.data_type);
        match change {
            ColumnChange::Comment(comment) => set_note(&mut new, COMMENT, Some(comment)),
            ColumnChange::Default(default) => set_note(&mut new, DEFAULT, default),
            ColumnChange::Nullable(true) => {}
            ColumnChange::Nullable(false) => return fail!(REFUSED, "a column of files cannot be made NOT NULL"),
            ColumnChange::Type(data_type) if data_type.is_same(&old.data_type) => {}
            ColumnChange::Definition(definition) if keeps(&definition.field) => {
                for (key, value) in [(COMMENT, definition.comment), (DEFAULT, definition.default)] {
                    if value.is_some() {
                        set_note(&mut new, key, value);
                    }
                }
            }
            ColumnChange::Type(_) | ColumnChange::Definition(_) => {
                return fail!(
                    NOT_SUPPORTED_CHANGE_COLUMN,
                    "`{column}` must keep the name and the type that its files have"
                );
            }
        }
        self.default_of(&new).await?;
        self.alter_entry(name, |entry| {
            if let Some(column) = entry.columns.iter_mut().find(|column| column.name == new.name) {
                column.metadata = new.metadata;
            }
        })
        .await
    }
}

/// As in Spark, the property `comment` is the comment.
pub(super) fn set_properties(entry: &mut Entry, properties: Vec<(String, String)>) {
    for (key, value) in properties {
        if key == COMMENT {
            entry.comment = Some(value);
        } else {
            entry.properties.insert(key, value);
        }
    }
}

pub(super) fn unset_properties(entry: &mut Entry, keys: &[String]) {
    entry.properties.retain(|key, _| !keys.contains(key));
    entry.comment.take_if(|_| keys.iter().any(|key| key == COMMENT));
}
