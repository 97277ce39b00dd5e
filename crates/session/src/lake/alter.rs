//! `ALTER TABLE` and `TRUNCATE TABLE` on a table with a log.

use std::sync::Arc;

use unskew_engine::error_of;
use unskew_plan::command::{ColumnChange, ColumnDefinition, TableChange};
use unskew_plan::{Field, Result, fail};
use unskew_tables::lake::{Definition, LakeTable, Removal, Transaction};
use unskew_tables::{Format, Options};

use crate::catalog::conditions::{NOT_SUPPORTED_CHANGE_COLUMN, REFUSED, TABLE_OPERATION};
use crate::commands::{COMMENT, DEFAULT, position_of, set_note, unresolved};
use crate::session::Session;

impl Session {
    pub(super) async fn alter_lake_table(&mut self, table: Arc<LakeTable>, change: TableChange) -> Result<()> {
        let mut definition = table.definition().clone();
        let operation = self.change_definition(&mut definition, table.version.address.format(), change).await?;
        let mut transaction =
            Transaction::begin(table, Some(self.settled(definition)?), Options::default(), false).map_err(error_of)?;
        transaction.operation.name = operation;
        self.check_rules(&transaction.table).await?;
        self.note_commit(&transaction.table);
        self.commit(transaction, Vec::new(), Removal::Nothing).await
    }

    pub(super) async fn truncate_lake_table(&mut self, table: Arc<LakeTable>) -> Result<()> {
        let mut transaction = Transaction::begin(table, None, Options::default(), true).map_err(error_of)?;
        transaction.operation.name = "TRUNCATE";
        self.note_commit(&transaction.table);
        self.commit(transaction, Vec::new(), Removal::All).await
    }

    /// Gives the change's name in the table's history.
    async fn change_definition(
        &self,
        definition: &mut Definition,
        format: Format,
        change: TableChange,
    ) -> Result<&'static str> {
        Ok(match change {
            TableChange::AddColumns(columns) => {
                for column in columns {
                    definition.columns.push(self.added_column(column).await?);
                }
                "ADD COLUMNS"
            }
            TableChange::RenameColumn { column, to } => {
                self.rename_column(definition, &column, to)?;
                "RENAME COLUMN"
            }
            TableChange::DropColumns { columns, if_exists } => {
                self.drop_columns(definition, format, &columns, if_exists)?;
                "DROP COLUMNS"
            }
            TableChange::AlterColumn { column, change } => {
                let position = self.column_of(definition, &column)?;
                change_column(&mut definition.columns[position], format, change)?;
                self.default_of(&definition.columns[position].as_nullable()).await?;
                "CHANGE COLUMN"
            }
            TableChange::SetProperties(properties) => {
                definition.properties.extend(properties);
                definition.comment = definition.properties.remove(COMMENT).or(definition.comment.take());
                "SET TBLPROPERTIES"
            }
            TableChange::UnsetProperties { keys, .. } => {
                definition.properties.retain(|key, _| !keys.contains(key));
                "UNSET TBLPROPERTIES"
            }
            TableChange::SetComment(comment) => {
                definition.comment = comment;
                "SET TBLPROPERTIES"
            }
            _ => {
                return fail!(TABLE_OPERATION, "in {format:?} the log says where a table's files and partitions are");
            }
        })
    }

    async fn added_column(&self, column: ColumnDefinition) -> Result<Field> {
        if !column.field.nullable || column.default.is_some() {
            return fail!(
                REFUSED,
                "the added column `{}` is NULL in the rows that exist, so it cannot be NOT NULL or have a default",
                column.field.name
            );
        }
        self.declared_column(column).await
    }

    fn rename_column(&self, definition: &mut Definition, column: &[String], to: String) -> Result<()> {
        let position = self.column_of(definition, column)?;
        let old = std::mem::replace(&mut definition.columns[position].name, to.clone());
        for field in definition.partition_by.iter_mut().filter(|field| field.column == old) {
            field.column.clone_from(&to);
        }
        definition.renamed = Some((old, to));
        Ok(())
    }

    fn drop_columns(
        &self,
        definition: &mut Definition,
        format: Format,
        columns: &[Vec<String>],
        if_exists: bool,
    ) -> Result<()> {
        let maps_columns = definition.property("delta.columnMapping.mode").is_some_and(|mode| mode != "none");
        if format == Format::Delta && !maps_columns {
            return fail!(
                TABLE_OPERATION,
                "a column can be dropped only once the table has delta.columnMapping.mode=name"
            );
        }
        for column in columns {
            match self.column_of(definition, column) {
                Err(_) if if_exists && column.len() == 1 => {}
                position => drop(definition.columns.remove(position?)),
            }
        }
        Ok(())
    }

    fn column_of(&self, definition: &Definition, name: &[String]) -> Result<usize> {
        let [name] = name else { return fail!(TABLE_OPERATION, "a member of a struct cannot be changed") };
        position_of(&definition.columns, name, &self.semantics()?).ok_or_else(|| unresolved(&definition.columns, name))
    }
}

fn change_column(column: &mut Field, format: Format, change: ColumnChange) -> Result<()> {
    match change {
        ColumnChange::Comment(comment) => set_note(column, COMMENT, Some(comment)),
        ColumnChange::Default(default) => set_note(column, DEFAULT, default),
        ColumnChange::Nullable(true) => column.nullable = true,
        ColumnChange::Type(to) if to == column.data_type => {}
        ColumnChange::Type(to) if format == Format::Iceberg && Definition::is_widening(&column.data_type, &to) => {
            column.data_type = to;
        }
        _ => {
            let name = &column.name;
            return fail!(
                NOT_SUPPORTED_CHANGE_COLUMN,
                "`{name}` cannot be changed so, since its files stay as they are"
            );
        }
    }
    Ok(())
}
