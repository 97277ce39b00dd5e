//! `CREATE TABLE`, `DROP TABLE` and `TRUNCATE TABLE`.

use std::sync::Arc;

use unskew_binder::Bound;
use unskew_plan::command::{CreateTable, IfExists, Partition, TableLayout};
use unskew_plan::{Field, Result, Type, UNSUPPORTED_FEATURE, fail};
use unskew_plan::{PartitionField, Transform};
use unskew_tables::catalog::{Body, Change, Entry, Properties, Table, TableName};
use unskew_tables::{Format, Manner, Source};
use unskew_values::arrow_schema;

use super::columns::{DEFAULT, check_distinct, note, position_of, set_note};
use crate::catalog::conditions::{
    ALL_PARTITION_COLUMNS_NOT_ALLOWED, COLUMN_NOT_DEFINED_IN_TABLE, INVALID_PARTITION_COLUMN_DATA_TYPE, NO_ALTERNATIVE,
    REFUSED, TABLE_OPERATION, TABLE_OR_VIEW_ALREADY_EXISTS, TABLE_OR_VIEW_NOT_FOUND, UNABLE_TO_INFER_SCHEMA,
    UNSUPPORTED_DATA_TYPE_FOR_DATASOURCE,
};
use crate::catalog::{Address, Named};
use crate::session::Session;

impl Session {
    pub(super) async fn create_table(&mut self, command: CreateTable) -> Result<()> {
        let CreateTable { name, if_exists, must_exist: _, is_external, mut layout, query, like } = command;
        let name = self.table_name(&name)?;
        let warehouse = self.warehouse()?;
        let former = warehouse.entry(&name).await?;
        let is_given = self.catalog.given.has(&name);
        if (former.is_some() || is_given) && if_exists == IfExists::Keep {
            return Ok(());
        }
        self.check_not_given(&name)?;

        let mut columns = Vec::new();
        for definition in std::mem::take(&mut layout.columns) {
            columns.push(self.declared_column(definition).await?);
        }
        if let Some(model) = like {
            columns = self.copy_layout(&model, &mut layout).await?;
        }
        let rows = match query {
            Some(query) => Some(self.bind_owned(query).await?),
            None => None,
        };
        let mut table = self.described_table(&name, &layout, is_external).await?;
        match &rows {
            Some(rows) => columns = rows.declared_fields().iter().map(column_for).collect(),
            None if table.is_managed && columns.is_empty() => {
                return fail!(UNABLE_TO_INFER_SCHEMA, "the table {name} needs columns, a query or a location");
            }
            None if table.is_managed => {}
            None => self.adopt_files(&mut table, &mut columns).await?,
        }
        let order = self.column_order(&mut table, &columns)?;
        let columns = order.iter().map(|position| columns[*position].clone()).collect();
        let path = warehouse.path_of(&table.location)?;
        let entry = Entry::new(columns, layout.comment, layout.properties.into_iter().collect(), Body::Table(table));

        let outcome = match rows {
            None => warehouse.lock().await?.create(name.clone(), entry, if_exists).await,
            Some(rows) => {
                let rows = self.stored_as(&rows, &order, &entry.columns)?;
                let query = self.query_of(rows)?;
                let written = query.write_table(&warehouse, name.clone(), entry, Change::Create(if_exists)).await;
                written.map(|()| self.note_profile(&query))
            }
        };
        if let Some(former) = former.filter(|_| outcome.is_ok()) {
            self.note_dropped(name, &former)?;
        }
        self.note_changed_path(path);
        outcome
    }

    pub(crate) fn check_not_given(&self, name: &TableName) -> Result<()> {
        if self.catalog.given.has(name) {
            return fail!(
                TABLE_OR_VIEW_ALREADY_EXISTS,
                "the table {name} was given by its path, and would hide another"
            );
        }
        Ok(())
    }

    /// The columns of another table. What the layout leaves open is as there too, but for the location.
    async fn copy_layout(&self, model: &[String], layout: &mut TableLayout) -> Result<Vec<Field>> {
        let model = self.existing(model).await?;
        if let Some(table) = model.entry().and_then(Entry::table) {
            if layout.format.is_none() {
                layout.format = Some(table.format.clone());
                layout.options.splice(0..0, table.options.clone());
            }
            layout.partition_by = table.partition_by.iter().map(PartitionField::plain).collect();
        }
        Ok(self.columns_of(&model).await?.iter().map(Field::as_nullable).collect())
    }

    pub(crate) async fn described_table(
        &self,
        name: &TableName,
        layout: &TableLayout,
        is_external: bool,
    ) -> Result<Table> {
        let (path, table) = self.files_of(layout)?;
        if is_external && path.is_none() {
            return fail!(REFUSED, "an external table needs a LOCATION");
        }
        let warehouse = self.warehouse()?;
        let managed_location = warehouse.managed_location(name).await?;
        let location = match &path {
            Some(path) => warehouse.locate(&name.database, path).await?,
            None => managed_location,
        };
        if let Some(field) = layout
            .partition_by
            .iter()
            .find(|field| field.transform != Transform::Identity && table.logged_format().is_none())
        {
            return fail!(UNSUPPORTED_FEATURE, "only an Iceberg table can be partitioned by {field}");
        }
        let partition_by = layout.partition_by.iter().map(|field| field.column.clone()).collect();
        Ok(Table { location, is_managed: path.is_none(), partition_by, ..table })
    }

    /// The path that a layout gives, as its location or as an option, and its format with the other options.
    pub(crate) fn files_of(&self, layout: &TableLayout) -> Result<(Option<String>, Table)> {
        let format = layout.format.as_deref().unwrap_or(self.settings.default_format()).to_lowercase();
        Format::of_provider(&format)?;
        let (paths, options): (Properties, Properties) =
            layout.options.iter().cloned().partition(|(name, _)| name.eq_ignore_ascii_case("path"));
        let mut paths = paths.into_values().chain(layout.location.clone());
        let path = paths.next();
        if paths.any(|other| Some(&other) != path.as_ref()) {
            return fail!(REFUSED, "the location and the option `path` differ; give only one");
        }
        Ok((path, Table { format, options, ..Table::default() }))
    }

    /// An external table without declared columns has those of its files, and their folders as its partition columns.
    async fn adopt_files(&self, table: &mut Table, columns: &mut Vec<Field>) -> Result<()> {
        if !columns.is_empty() {
            return self.check_defaults_apply(table, columns).await;
        }
        if !table.partition_by.is_empty() {
            return fail!(
                REFUSED,
                "a table that takes its columns from its files takes its partition columns from them too"
            );
        }
        let source = table.source(self.warehouse()?.path_of(&table.location)?, &[])?;
        (*columns, table.partition_by) = self.inferred_columns(source).await?;
        Ok(())
    }

    /// The columns of all of some files, and which of them name folders.
    pub(super) async fn inferred_columns(&self, source: Source) -> Result<(Vec<Field>, Vec<String>)> {
        let files = self.open_files(source).await?;
        let files = crate::columns::covering(&files, &self.state(), &[]).await?;
        Ok((files.fields().iter().map(Field::as_nullable).collect(), files.partition_columns()))
    }

    /// Spark reads a column's default from a file that lacks the column, where we would read NULL.
    pub(super) async fn check_defaults_apply(&self, table: &Table, columns: &[Field]) -> Result<()> {
        let has_default =
            |column: &&Field| note(column, DEFAULT).is_some_and(|text| !text.eq_ignore_ascii_case("null"));
        match columns.iter().find(has_default) {
            Some(column) if self.warehouse()?.has_files(table).await? => {
                let remedy = "declare it without, and then use ALTER COLUMN with SET DEFAULT";
                fail!(
                    UNSUPPORTED_FEATURE,
                    "`{}` cannot have a default for rows that exist already; {remedy}",
                    column.name
                )
            }
            _ => Ok(()),
        }
    }

    /// The positions of the columns, with the partition columns last. These get the spellings of their columns.
    fn column_order(&self, table: &mut Table, columns: &[Field]) -> Result<Vec<usize>> {
        check_distinct(columns.iter().map(|column| &column.name))?;
        check_distinct(&table.partition_by)?;
        let semantics = self.semantics()?;
        let mut last = Vec::new();
        for name in &mut table.partition_by {
            let Some(position) = position_of(columns, name, &semantics) else {
                return fail!(COLUMN_NOT_DEFINED_IN_TABLE, "the table has no column `{name}` to partition by");
            };
            let column = &columns[position];
            if !column.data_type.is_atomic() {
                return fail!(
                    INVALID_PARTITION_COLUMN_DATA_TYPE,
                    "`{name}` is {}, which cannot name a folder",
                    column.data_type
                );
            }
            name.clone_from(&column.name);
            last.push(position);
        }
        if last.len() == columns.len() {
            return fail!(
                ALL_PARTITION_COLUMNS_NOT_ALLOWED,
                "every column is a partition column, so the files would hold nothing"
            );
        }
        let first: Vec<usize> = (0..columns.len()).filter(|position| !last.contains(position)).collect();
        first.iter().try_for_each(|position| check_storable(&columns[*position], table))?;
        Ok([first, last].concat())
    }

    fn stored_as(&self, rows: &Bound, order: &[usize], columns: &[Field]) -> Result<Bound> {
        let builder = self.builder()?;
        let values = rows.columns();
        let stored = |(position, column): (&usize, &Field)| {
            Ok((column.name.clone(), builder.assign(values[*position].clone(), column, false)?))
        };
        Ok(rows.project(order.iter().zip(columns).map(stored).collect::<Result<_>>()?))
    }

    /// As in Spark, this also drops a view.
    pub(super) async fn drop_table(&mut self, name: &[String], if_exists: bool) -> Result<()> {
        let outcome = match self.find_entry(name).await? {
            None if if_exists => Ok(()),
            None => self.existing(name).await.map(drop),
            Some(named) => self.drop_named(named).await,
        };
        match outcome {
            // Another process was quicker.
            Err(error) if if_exists && error.is(&TABLE_OR_VIEW_NOT_FOUND) => Ok(()),
            outcome => outcome,
        }
    }

    async fn drop_named(&mut self, named: Named) -> Result<()> {
        match named {
            Named::Temporary(address, _) => self.remove_view(&address),
            Named::Given(name) => {
                self.catalog.given.remove(&name);
                self.note_removal(&Address::Table(name));
            }
            Named::InCatalog(name, _) => return fail!(REFUSED, "{name} is a table of an Iceberg catalog"),
            Named::Stored(name, entry) => {
                self.warehouse()?.lock().await?.drop_entry(name.clone()).await?;
                self.note_dropped(name, &entry)?;
            }
        }
        Ok(())
    }

    pub(super) fn note_dropped(&mut self, name: TableName, entry: &Entry) -> Result<()> {
        self.note_rows_changed(&name, entry)?;
        self.note_removal(&Address::Table(name));
        Ok(())
    }

    pub(super) fn note_rows_changed(&mut self, name: &TableName, entry: &Entry) -> Result<()> {
        if let Some(table) = entry.table() {
            self.note_changed_path(self.warehouse()?.path_of(&table.location)?);
        }
        self.note_change(&Address::Table(name.clone()));
        Ok(())
    }

    pub(super) async fn truncate(&mut self, name: &[String], partition: &Partition) -> Result<()> {
        let (name, entry, table) = self.stored_table(name, "TRUNCATE TABLE").await?;
        if !table.is_managed {
            return fail!(REFUSED, "{name} is an external table, so its files are not removed");
        }
        let selector = self.selector(&entry, partition).await?;
        if !partition.is_empty() {
            table.existing(&selector)?;
        }
        self.empty(&name, &entry, Change::Truncate(selector)).await
    }

    /// Removes rows in one step, as an overwrite that has none to put in their place.
    pub(super) async fn empty(&mut self, name: &TableName, entry: &Entry, change: Change) -> Result<()> {
        let context = self.context(Manner::Spark)?;
        let schema = Arc::new(arrow_schema(&entry.columns));
        let begun =
            self.warehouse()?.begin_write(&context, name.clone(), entry.clone(), change, schema, Vec::new()).await?;
        self.note_rows_changed(name, entry)?;
        match begun {
            Some((write, files)) => write.commit(files, Vec::new()).await,
            None => Ok(()),
        }
    }

    /// The table of the warehouse that a command is about.
    pub(super) async fn stored_table(&self, name: &[String], command: &str) -> Result<(TableName, Entry, Table)> {
        let named = self.existing(name).await?;
        let address = named.address();
        match named {
            _ if named.entry().and_then(Entry::table).is_some_and(|table| table.logged_format().is_some()) => {
                fail!(TABLE_OPERATION, "{command} needs a table of plain files, and {address} has a log")
            }
            Named::Stored(name, entry) if let Some(table) = entry.table().cloned() => Ok((name, *entry, table)),
            Named::Given(_) => fail!(
                UNSUPPORTED_FEATURE,
                "{command} needs a table of the warehouse, and {address} was given by its path"
            ),
            _ => fail!(NO_ALTERNATIVE, "{command} needs a table, and {address} is a view"),
        }
    }
}

/// The column of a table that is made for one of a query.
pub fn column_for(field: &Field) -> Field {
    let mut column = field.as_nullable();
    set_note(&mut column, DEFAULT, None);
    column
}

pub(super) fn check_storable(column: &Field, table: &Table) -> Result<()> {
    let data_type = &column.data_type;
    let is_storable = match Format::of_provider(&table.format)? {
        Format::Text => data_type.is_string(),
        Format::Csv | Format::Tsv => (data_type.is_atomic() && *data_type != Type::Variant) || *data_type == Type::Null,
        Format::Orc | Format::Avro => {
            !data_type.contains(&|part| matches!(part, Type::CalendarInterval | Type::Variant))
        }
        Format::Parquet | Format::Json | Format::Delta | Format::Iceberg => {
            !data_type.contains(&|part| *part == Type::CalendarInterval)
        }
    };
    if !is_storable {
        return fail!(
            UNSUPPORTED_DATA_TYPE_FOR_DATASOURCE,
            "{} cannot hold `{}`, which is {data_type}",
            table.format,
            column.name
        );
    }
    Ok(())
}
