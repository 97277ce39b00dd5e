//! `INSERT INTO` and `INSERT OVERWRITE`.

use itertools::Itertools;
use unskew_binder::Bound;
use unskew_engine::error_of;
use unskew_functions::Expr;
use unskew_plan::command::{Insert, InsertTarget, Partition, TableLayout};
use unskew_plan::relation::Step;
use unskew_plan::{self as plan, CastMode, ExprKind, Field, Literal, Relation, RelationKind, Result, Semantics, fail};
use unskew_tables::catalog::{Change, Entry, Selector, Table, TableName};
use unskew_tables::{Destination, Format, Manner, SaveMode};

use super::columns::{DEFAULT, check_distinct, note, position_of, unresolved};
use super::pairing::Pairing;
use crate::catalog::Named;
use crate::catalog::conditions::TABLE_OPERATION;
use crate::catalog::conditions::{
    EXTRA_COLUMNS, INSERT_PARTITION_COLUMN_ARITY_MISMATCH, NOT_ENOUGH_DATA_COLUMNS, RDD_BASED, REFUSED,
    STATIC_PARTITION_COLUMN_IN_INSERT_COLUMN_LIST, TOO_MANY_DATA_COLUMNS,
};
use crate::columns::file_tables;
use crate::session::Session;

/// An insert whose rows are bound, and have the columns of their target.
enum Prepared {
    Table {
        name: TableName,
        entry: Box<Entry>,
        change: Change,
        rows: Bound,
    },
    Folder {
        destination: Box<Destination>,
        rows: Bound,
    },
    Lake(Box<crate::lake::LakeInsert>),
    /// Its partition exists, and it says `IF NOT EXISTS`.
    Needless,
}

impl Session {
    /// All are checked before the first runs, and read the tables as they were then.
    pub(super) async fn insert(&mut self, inserts: Vec<Insert>) -> Result<()> {
        let mut prepared = Vec::new();
        for insert in inserts {
            prepared.push(self.prepare(insert).await?);
        }
        self.store_dependent_rows(&mut prepared).await?;
        for (position, insert) in prepared.into_iter().enumerate() {
            match insert {
                Prepared::Table { name, entry, change, rows } => {
                    self.note_rows_changed(&name, &entry)?;
                    let query = self.query_of(rows)?;
                    query.write_table(&self.warehouse()?, name, *entry, change).await?;
                    self.note_profile(&query);
                }
                Prepared::Folder { destination, rows } => {
                    self.note_changed_path(destination.path.clone());
                    let query = self.query_of(rows)?;
                    query.write_to(*destination, Manner::Spark).await?;
                    self.note_profile(&query);
                }
                Prepared::Lake(mut insert) => {
                    // An earlier insert into the same table is no concurrent writer.
                    if position > 0 {
                        insert.transaction.catch_up().await.map_err(error_of)?;
                    }
                    self.run_lake_insert(*insert).await?;
                }
                Prepared::Needless => {}
            }
        }
        Ok(())
    }

    /// The rows that an insert would write, as far as its target's columns decide. Any table or view may stand for it.
    pub async fn inserted_rows(&self, insert: &Insert) -> Result<Bound> {
        let InsertTarget::Table { name, partition, columns, by_name, .. } = &insert.target else {
            return self.bind(&insert.query).await;
        };
        if *by_name && (!insert.options.is_empty() || self.merges_schemas()) {
            return self.bind(&insert.query).await;
        }
        let target = self.bind_owned(Relation::table(name.clone())).await?;
        let fields = target.fields().iter().map(Field::as_nullable).collect_vec();
        let semantics = self.semantics()?;
        let mut fixed = vec![None; fields.len()];
        for (name, value) in partition {
            let position = position_of(&fields, name, &semantics).ok_or_else(|| unresolved(&fields, name))?;
            if let Some(value) = value {
                fixed[position] = Some(self.partition_value(self.bind_value(value).await?, &fields[position])?);
            }
        }
        self.rows_for(&fields, fixed, Pairing::of(*by_name, columns.clone()), insert.query.clone()).await
    }

    /// Runs the query of each insert that reads what an earlier one writes, while its files are still there.
    async fn store_dependent_rows(&self, inserts: &mut [Prepared]) -> Result<()> {
        let mut written: Vec<String> = Vec::new();
        for insert in inserts {
            let (folder, rows) = match insert {
                Prepared::Table { entry, rows, .. } if let Some(table) = entry.table() => {
                    (self.warehouse()?.path_of(&table.location)?, rows)
                }
                Prepared::Folder { destination, rows } => (destination.path.clone(), rows),
                Prepared::Lake(insert) => (insert.transaction.table.version.root.to_string(), &mut insert.rows),
                Prepared::Table { .. } | Prepared::Needless => continue,
            };
            if file_tables(rows).iter().any(|table| written.iter().any(|folder| table.overlaps(folder))) {
                *rows = self.query_of(rows.clone())?.store().await?;
            }
            written.push(folder);
        }
        Ok(())
    }

    async fn prepare(&self, insert: Insert) -> Result<Prepared> {
        if let Some(insert) = self.prepare_lake_insert(&insert).await? {
            return Ok(Prepared::Lake(insert));
        }
        let Insert { target, overwrites, replaces, options, query } = insert;
        if replaces.is_some() || !options.is_empty() {
            return fail!(
                TABLE_OPERATION,
                "only a Delta or an Iceberg table can have rows replaced by a condition, or its schema evolve"
            );
        }
        let (name, partition, if_not_exists, pairing) = match target {
            InsertTarget::Folder { path, format, options } => {
                let layout = TableLayout { location: path, format, options, ..TableLayout::default() };
                let destination = Box::new(self.folder_destination(&layout)?);
                return Ok(Prepared::Folder { destination, rows: self.bind_owned(query).await? });
            }
            InsertTarget::Table { name, partition, if_not_exists, columns, by_name } => {
                (name, partition, if_not_exists, Pairing::of(by_name, columns))
            }
        };
        if let Named::Temporary(address, _) = self.existing(&name).await? {
            return fail!(RDD_BASED, "{address} is a temporary view, so it cannot be inserted into");
        }
        let (name, entry, table) = self.stored_table(&name, "INSERT").await?;
        let chosen = self.chosen(&entry, &partition).await?;
        check_partition(&table, &partition)?;
        let fixed = vec![None; entry.split_columns().0.len()].into_iter().chain(chosen.values).collect_vec();
        let rows = self.rows_for(&entry.columns, fixed, pairing, query).await?;
        if if_not_exists && table.selected(&chosen.selector).next().is_some() {
            return Ok(Prepared::Needless);
        }
        let change =
            if overwrites { self.overwrite(&table, chosen.selector)? } else { Change::Append(chosen.selector) };
        Ok(Prepared::Table { name, entry: Box::new(entry), change, rows })
    }

    fn folder_destination(&self, layout: &TableLayout) -> Result<Destination> {
        if layout.format.is_none() {
            return fail!(REFUSED, "INSERT OVERWRITE DIRECTORY needs USING and a format");
        }
        let (Some(path), files) = self.files_of(layout)? else {
            return fail!(REFUSED, "INSERT OVERWRITE DIRECTORY needs a path");
        };
        let format = Some(Format::of_provider(&files.format)?);
        Ok(Destination {
            path,
            mode: SaveMode::Overwrite,
            format,
            options: files.options.iter().collect(),
            ..Destination::default()
        })
    }

    /// In dynamic mode, only the partitions that get rows are replaced, unless the clause names one in full.
    fn overwrite(&self, table: &Table, selector: Selector) -> Result<Change> {
        let option = table.options.iter().find(|(name, _)| name.eq_ignore_ascii_case("partitionOverwriteMode"));
        let is_dynamic = match option.map(|(_, mode)| mode.to_lowercase()).as_deref() {
            None => self.settings.overwrites_dynamically(),
            Some("dynamic") => true,
            Some("static") => false,
            Some(other) => {
                return fail!(REFUSED, "the option partitionOverwriteMode is static or dynamic, not `{other}`");
            }
        };
        let has_open_column = !table.partition_by.is_empty() && selector.folder().is_none();
        Ok(if is_dynamic && has_open_column { Change::OverwriteWritten } else { Change::Overwrite(selector) })
    }

    /// The query's rows in the table's columns. `fixed` has a value for each column that `PARTITION` gives one.
    pub(crate) async fn rows_for(
        &self,
        columns: &[Field],
        fixed: Vec<Option<Expr>>,
        pairing: Pairing,
        mut query: Relation,
    ) -> Result<Bound> {
        let builder = self.builder()?;
        let semantics = &builder.semantics;
        let open = (0..columns.len()).filter(|position| fixed[*position].is_none()).collect_vec();
        let mut targets = match &pairing {
            Pairing::Listed(names) => listed(columns, &open, names, semantics)?,
            Pairing::ByPosition | Pairing::ByName => open.clone(),
        };
        let is_by_name = matches!(pairing, Pairing::ByName);
        if !is_by_name {
            let defaults = targets.iter().map(|target| default_value(&columns[*target], semantics));
            replace_defaults(&mut query, &defaults.collect::<Result<Vec<_>>>()?);
        }
        let rows = self.bind_owned(query).await?;
        let given = rows.columns();
        if given.len() > targets.len() || (given.len() < targets.len() && !is_by_name) {
            let names = targets.iter().map(|target| &columns[*target].name).join(", ");
            let condition = if given.len() > targets.len() { TOO_MANY_DATA_COLUMNS } else { NOT_ENOUGH_DATA_COLUMNS };
            return fail!(
                condition,
                "the query has {} columns for the table's {}: {names}",
                given.len(),
                targets.len()
            );
        }
        if is_by_name {
            targets = named(columns, &open, &rows.fields(), semantics)?;
        }

        let mut values = fixed;
        for (value, target) in given.into_iter().zip(targets) {
            values[target] = Some(builder.assign(value, &columns[target], is_by_name)?);
        }
        let mut projected = Vec::new();
        for (value, column) in values.into_iter().zip(columns) {
            let value = match value {
                Some(value) => value,
                None => self.default_of(column).await?,
            };
            projected.push((column.name.clone(), value));
        }
        Ok(rows.project(projected))
    }
}

fn check_partition(table: &Table, partition: &Partition) -> Result<()> {
    if partition.is_empty() || partition.len() == table.partition_by.len() {
        return check_distinct(partition.iter().map(|(name, _)| name));
    }
    fail!(INSERT_PARTITION_COLUMN_ARITY_MISMATCH, "PARTITION must name each of {}", table.partition_by.join(", "))
}

/// The positions of the columns that a list names.
fn listed(columns: &[Field], open: &[usize], names: &[String], semantics: &Semantics) -> Result<Vec<usize>> {
    check_distinct(names)?;
    let position = |name: &String| match position_of(columns, name, semantics) {
        Some(position) if open.contains(&position) => Ok(position),
        Some(_) => {
            fail!(STATIC_PARTITION_COLUMN_IN_INSERT_COLUMN_LIST, "`{name}` has its value from PARTITION already")
        }
        None => Err(unresolved(columns, name)),
    };
    names.iter().map(position).collect()
}

/// The positions of the columns that have the names of a query's.
fn named(columns: &[Field], open: &[usize], given: &[Field], semantics: &Semantics) -> Result<Vec<usize>> {
    check_distinct(given.iter().map(|field| &field.name))?;
    let position = |field: &Field| {
        let position = position_of(columns, &field.name, semantics).filter(|position| open.contains(position));
        position.ok_or_else(|| EXTRA_COLUMNS.error(format!("the table has no column for `{}`", field.name)))
    };
    given.iter().map(position).collect()
}

pub fn default_value(column: &Field, semantics: &Semantics) -> Result<plan::Expr> {
    let to = column.data_type.without_lengths();
    let Some(text) = note(column, DEFAULT) else { return Ok(plan::Expr::literal(Literal::Null(to))) };
    let value = Box::new(unskew_sql::parse_expression(&text, semantics)?);
    Ok(ExprKind::Cast { value, to, mode: Some(CastMode::Ansi) }.into())
}

/// Gives the keyword `DEFAULT` its column's value, where it is a whole item of `VALUES` or of the outermost `SELECT`.
pub(super) fn replace_defaults(mut query: &mut Relation, defaults: &[plan::Expr]) {
    let replace = |items: &mut Vec<plan::Expr>| {
        for (item, default) in items.iter_mut().zip(defaults) {
            if matches!(&item.kind, ExprKind::Name { parts, .. } if matches!(&parts[..], [word] if word.eq_ignore_ascii_case("default")))
            {
                *item = default.clone();
            }
        }
    };
    loop {
        match &mut query.kind {
            RelationKind::Values(rows) => return rows.iter_mut().for_each(replace),
            RelationKind::Step(input, Step::Project(items)) => match &items[..] {
                [plan::Expr { kind: ExprKind::Star(_), .. }] => query = input,
                _ => return replace(items),
            },
            RelationKind::Step(
                input,
                Step::With { .. }
                | Step::Alias { .. }
                | Step::Sort(_)
                | Step::Limit(_)
                | Step::Offset(_)
                | Step::Windows(_),
            ) => query = input,
            _ => return,
        }
    }
}
