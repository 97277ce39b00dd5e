//! `ALTER TABLE` and `TRUNCATE TABLE` on a table with a log.

use std::sync::Arc;

use unskew_engine::error_of;
use unskew_plan::command::{ColumnChange, TableChange};
use unskew_plan::{Result, fail};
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
                    if !column.field.nullable || column.default.is_some() {
                        return fail!(
                            REFUSED,
                            "the added column `{}` is NULL in the rows that exist, so it cannot be NOT NULL or have a default",
                            column.field.name
                        );
                    }
                    definition.columns.push(self.declared_column(column).await?);
                }
                "ADD COLUMNS"
            }
            TableChange::RenameColumn { column, to } => {
                let position = self.column_of(definition, &column)?;
                let old = std::mem::replace(&mut definition.columns[position].name, to.clone());
                definition
                    .partition_by
                    .iter_mut()
                    .filter(|field| field.column == old)
                    .for_each(|field| field.column.clone_from(&to));
                definition.renamed = Some((old, to));
                "RENAME COLUMN"
            }
            TableChange::DropColumns { columns, if_exists } => {
                if format == Format::Delta
                    && definition.property("delta.columnMapping.mode").is_none_or(|mode| mode == "none")
                {
                    return fail!(
                        TABLE_OPERATION,
                        "a column can be dropped only once the table has delta.columnMapping.mode=name"
                    );
                }
                for column in columns {
                    match self.column_of(definition, &column) {
                        Err(_) if if_exists && column.len() == 1 => {}
                        position => drop(definition.columns.remove(position?)),
                    }
                }
                "DROP COLUMNS"
            }
            TableChange::AlterColumn { column, change } => {
                let position = self.column_of(definition, &column)?;
                let column = &mut definition.columns[position];
                match change {
                    ColumnChange::Comment(comment) => set_note(column, COMMENT, Some(comment)),
                    ColumnChange::Default(default) => set_note(column, DEFAULT, default),
                    ColumnChange::Nullable(true) => column.nullable = true,
                    ColumnChange::Type(to)
                        if to == column.data_type
                            || (format == Format::Iceberg && Definition::is_widening(&column.data_type, &to)) =>
                    {
                        column.data_type = to
                    }
                    _ => {
                        return fail!(
                            NOT_SUPPORTED_CHANGE_COLUMN,
                            "`{}` cannot be changed so, since its files stay as they are",
                            column.name
                        );
                    }
                }
                self.default_of(&column.as_nullable()).await?;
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
                return fail!(TABLE_OPERATION, "the log of a {format:?} table says where its files and partitions are");
            }
        })
    }

    fn column_of(&self, definition: &Definition, name: &[String]) -> Result<usize> {
        let [name] = name else { return fail!(TABLE_OPERATION, "a member of a struct cannot be changed") };
        position_of(&definition.columns, name, &self.semantics()?).ok_or_else(|| unresolved(&definition.columns, name))
    }
}
