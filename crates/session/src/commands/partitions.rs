//! `PARTITION (...)` clauses, and the commands that change a table's list of partitions.

use unskew_functions::Expr;
use unskew_plan::command::Partition;
use unskew_plan::{CastMode, Field, Result, StoreAssignment, Type, fail};
use unskew_tables::catalog::{Body, Change, Entry, Selector, Table, TableName};

use super::columns::position_of;
use crate::catalog::conditions::{
    NON_PARTITION_COLUMN, NOT_A_PARTITIONED_TABLE, PARTITION_SCHEMA_IS_EMPTY, PARTITIONS_ALREADY_EXIST,
};
use crate::session::Session;

/// A `PARTITION` clause, with its names looked up and its values converted.
pub struct Chosen {
    pub selector: Selector,
    /// For each partition column, its value if it was given one.
    pub values: Vec<Option<Expr>>,
}

impl Session {
    pub(super) async fn selector(&self, entry: &Entry, partition: &Partition) -> Result<Selector> {
        if !partition.is_empty() && entry.split_columns().1.is_empty() {
            return fail!(PARTITION_SCHEMA_IS_EMPTY, "the table has no partitions");
        }
        Ok(self.chosen(entry, partition).await?.selector)
    }

    pub(super) async fn chosen(&self, entry: &Entry, partition: &Partition) -> Result<Chosen> {
        let (_, columns) = entry.split_columns();
        let builder = self.builder()?;
        let mut chosen = Chosen { selector: entry.selector(), values: vec![None; columns.len()] };
        for (name, value) in partition {
            let Some(position) = position_of(columns, name, &builder.semantics) else {
                return fail!(NON_PARTITION_COLUMN, "`{name}` is not a partition column of the table");
            };
            let Some(value) = value else { continue };
            let value = self.partition_value(self.bind_value(value).await?, &columns[position])?;
            let text = builder.cast(value.clone(), &Type::String)?.evaluate()?;
            chosen.selector.require(position, text.try_as_str().flatten());
            chosen.values[position] = Some(value);
        }
        Ok(chosen)
    }

    /// Spark takes a partition's value as text, and casts that to the column's type.
    pub(crate) fn partition_value(&self, written: Expr, column: &Field) -> Result<Expr> {
        let builder = self.builder()?;
        let is_legacy = builder.semantics.store_assignment == StoreAssignment::Legacy;
        let mode = if is_legacy { CastMode::Legacy } else { CastMode::Ansi };
        let typed = builder.cast_in(mode, builder.cast(written, &Type::String)?, &column.data_type)?;
        Ok(Expr::scalar(builder.assign(typed, column, false)?.evaluate()?, column.data_type.without_lengths()))
    }

    pub(super) async fn repair(&mut self, name: &[String], adds: bool, drops: bool) -> Result<()> {
        let (name, entry, table) = self.stored_table(name, "REPAIR TABLE").await?;
        if table.partition_by.is_empty() {
            return fail!(NOT_A_PARTITIONED_TABLE, "the table {name} has no partitions to recover");
        }
        self.warehouse()?.lock().await?.repair(&name, adds, drops).await?;
        self.note_rows_changed(&name, &entry)
    }

    pub(super) async fn add_partitions(
        &self,
        name: &TableName,
        entry: &Entry,
        table: &Table,
        partitions: Vec<(Partition, Option<String>)>,
        if_not_exists: bool,
    ) -> Result<()> {
        let mut added = Vec::new();
        for (partition, path) in partitions {
            let location = path.map(|path| self.warehouse()?.locate_within(table, &path)).transpose()?;
            added.push((self.selector(entry, &partition).await?, location));
        }
        self.alter_stored_table(name, |table| {
            for (selector, location) in added {
                match table.add_partition(&selector, location) {
                    Err(error) if if_not_exists && error.is(&PARTITIONS_ALREADY_EXIST) => {}
                    outcome => outcome?,
                }
            }
            Ok(())
        })
        .await
    }

    /// The files go too if they lie in the folder of a managed table.
    pub(super) async fn drop_partitions(
        &mut self,
        name: &TableName,
        entry: &Entry,
        table: &Table,
        partitions: &[Partition],
        if_exists: bool,
    ) -> Result<()> {
        let mut selectors = Vec::new();
        for partition in partitions {
            let selector = self.selector(entry, partition).await?;
            if !if_exists {
                table.existing(&selector)?;
            }
            selectors.push(selector);
        }
        if table.is_managed {
            for selector in selectors {
                self.empty(name, entry, Change::DropPartitions(selector)).await?;
            }
            return Ok(());
        }
        self.alter_stored_table(name, |table| {
            table.partitions.retain(|folder, _| !selectors.iter().any(|selector| selector.matches(folder)));
            Ok(())
        })
        .await
    }

    pub(super) async fn move_partition(
        &self,
        name: &TableName,
        entry: &Entry,
        table: &Table,
        partition: &Partition,
        path: &str,
    ) -> Result<()> {
        let selector = self.selector(entry, partition).await?;
        let location = self.warehouse()?.locate_within(table, path)?;
        self.alter_stored_table(name, |table| table.move_partition(&selector, location)).await
    }

    pub(super) async fn alter_stored_table(
        &self,
        name: &TableName,
        change: impl FnOnce(&mut Table) -> Result<()>,
    ) -> Result<()> {
        let change = |entry: &mut Entry| match &mut entry.body {
            Body::Table(table) => change(table),
            Body::View(_) => fail!(NOT_A_PARTITIONED_TABLE, "{name} has meanwhile become a view"),
        };
        self.warehouse()?.lock().await?.alter(name, change).await
    }
}
