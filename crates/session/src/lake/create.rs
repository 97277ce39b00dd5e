//! `CREATE TABLE` and `REPLACE TABLE` for the formats with a log.

use std::sync::Arc;

use unskew_binder::Bound;
use unskew_engine::error_of;
use unskew_plan::command::{CreateTable, IfExists, TableLayout};
use unskew_plan::{Field, Result, Transform, UNSUPPORTED_FEATURE, fail};
use unskew_tables::catalog::{Body, Entry, Table};
use unskew_tables::lake::{Address, Definition, LakeTable, Removal, Transaction};
use unskew_tables::{Format, Manner, Options};

use super::names::address_in;
use super::write::Replaces;
use crate::catalog::conditions::{
    COLUMN_NOT_DEFINED_IN_TABLE, INVALID_PARTITION_COLUMN_DATA_TYPE, REFUSED, TABLE_OR_VIEW_ALREADY_EXISTS,
    TABLE_OR_VIEW_NOT_FOUND, UNABLE_TO_INFER_SCHEMA,
};
use crate::commands::{check_distinct, column_for, position_of};
use crate::session::Session;

/// What follows it is a property of each new Delta table, without `delta.`.
const DELTA_DEFAULTS: &str = "spark.databricks.delta.properties.defaults.";

impl Session {
    /// Gives `false` for a table of plain files.
    pub(super) async fn create_lake_table(&mut self, command: &CreateTable) -> Result<bool> {
        let CreateTable { name, layout, .. } = command;
        let format = layout.format.as_deref().map(Format::of_provider).transpose()?;
        let address = match (address_in(name)?, self.table_within(name, &self.catalog.database)?) {
            (Some(address), _) => address,
            (None, Some(within)) => within.catalog.address(&within.name).map_err(error_of)?,
            (None, None) => return self.create_in_warehouse(command).await,
        };
        if format.is_some_and(|format| format != address.format()) || self.files_of(layout)?.0.is_some() {
            return fail!(
                UNSUPPORTED_FEATURE,
                "{} has its place, and is in the format {:?}; give no other",
                name.join("."),
                address.format()
            );
        }
        self.create_at(&address, command).await.map(|()| true)
    }

    async fn create_in_warehouse(&mut self, command: &CreateTable) -> Result<bool> {
        let name = self.table_name(&command.name)?;
        let warehouse = self.warehouse()?;
        let former = warehouse.entry(&name).await?;
        if command.must_exist && former.is_none() {
            return fail!(TABLE_OR_VIEW_NOT_FOUND, "there is no table {name} to replace");
        }
        let mut layout = command.layout.clone();
        // `LIKE` takes the model's format, and a table with a log keeps its own when it is replaced.
        let model = match &command.like {
            Some(model) => self.existing(model).await?.entry().cloned(),
            None => former.clone(),
        };
        let inherited = model.as_ref().and_then(Entry::table).filter(|table| table.logged_format().is_some());
        layout.format = layout.format.or(inherited.map(|table| table.format.clone()));
        if self.files_of(&layout)?.1.logged_format().is_none() {
            return Ok(false);
        }
        if command.if_exists == IfExists::Keep && (former.is_some() || self.catalog.given.has(&name)) {
            return Ok(true);
        }
        self.check_not_given(&name)?;
        let described = self.described_table(&name, &layout, command.is_external).await?;
        let mut table = Table { options: Default::default(), partition_by: Vec::new(), ..described };
        match former.as_ref().map(|former| (former.table(), command.if_exists)) {
            None if table.is_managed => warehouse.check_vacant(&table).await?,
            None => {}
            Some((Some(old), IfExists::Replace))
                if old.format == table.format && (table.is_managed || old.location == table.location) =>
            {
                table = old.clone()
            }
            Some((_, IfExists::Replace)) => {
                return fail!(
                    REFUSED,
                    "{name} cannot be replaced by a table of another format or place; drop it first"
                );
            }
            Some(_) => return fail!(TABLE_OR_VIEW_ALREADY_EXISTS, "the table or view {name} exists already"),
        }
        let Some(address) = self.address_of(&table)? else { return Ok(false) };
        let command = CreateTable { layout, must_exist: false, ..command.clone() };
        match self.find_lake(&address).await? {
            Some(found) if former.is_none() && command.query.is_none() => self.check_adopted(&found, &command).await?,
            _ => self.create_at(&address, &command).await?,
        }
        if former.is_none() {
            let columns =
                self.find_lake(&address).await?.map(|found| found.definition().columns.clone()).unwrap_or_default();
            warehouse
                .lock()
                .await?
                .register(&name, &Entry::new(columns, None, Default::default(), Body::Table(table)))
                .await?;
        }
        Ok(true)
    }

    /// A name for a table that exists must describe it as it is, or not at all.
    async fn check_adopted(&self, found: &LakeTable, command: &CreateTable) -> Result<()> {
        let mut asked = self.declared(command, None).await?;
        let mut options = self.options_of(command)?;
        let properties = options.take_prefixed("delta.").into_iter();
        asked.properties.extend(properties.map(|(key, value)| (Definition::delta_property(&key), value)));
        options.finish().map_err(error_of)?;
        let own = found.definition();
        let is_same =
            |(a, b): (&Field, &Field)| a.name.eq_ignore_ascii_case(&b.name) && a.data_type.is_same(&b.data_type);
        let has_columns =
            asked.columns.len() == own.columns.len() && asked.columns.iter().zip(&own.columns).all(is_same);
        let has_properties = asked.properties.iter().all(|(key, value)| own.properties.get(key) == Some(value));
        if (asked.columns.is_empty() || has_columns)
            && (asked.partition_by.is_empty() || asked.partition_by == own.partition_by)
            && has_properties
        {
            return Ok(());
        }
        fail!(
            REFUSED,
            "the table at {} has other columns, partitions or properties; leave them out",
            found.version.root
        )
    }

    async fn create_at(&mut self, address: &Address, command: &CreateTable) -> Result<()> {
        let found = self.find_lake(address).await?;
        match (&found, command.if_exists) {
            (Some(_), IfExists::Keep) => return Ok(()),
            (Some(_), IfExists::Fail) => {
                return fail!(TABLE_OR_VIEW_ALREADY_EXISTS, "the table {address} exists already");
            }
            (None, _) if command.must_exist => {
                return fail!(TABLE_OR_VIEW_NOT_FOUND, "there is no table {address} to replace");
            }
            _ => {}
        }
        let rows = match &command.query {
            Some(query) => Some(self.bind_owned(query.clone()).await?),
            None => None,
        };
        let mut definition = self.declared(command, rows.as_ref()).await?;
        let mut options = self.options_of(command)?;
        if found.is_none() {
            // There is nothing yet for them to spare.
            options.pass_over(&["replaceWhere", "partitionOverwriteMode"]);
        }
        let replaces = found.is_some();
        let mut transaction = match found {
            Some(table) => {
                let is_kept =
                    |key: &String| address.format() == Format::Iceberg || key.starts_with("delta.columnMapping.");
                let kept = table.definition().properties.clone().into_iter().filter(|(key, _)| is_kept(key));
                definition.properties = kept.chain(definition.properties).collect();
                Transaction::begin(table, Some(self.settled(definition)?), options, true)
            }
            None => Transaction::begin(self.draft(address, definition, &mut options).await?, None, options, false),
        }
        .map_err(error_of)?;
        transaction.operation.name = match (replaces, &rows) {
            (false, None) => "CREATE TABLE",
            (false, Some(_)) => "CREATE TABLE AS SELECT",
            (true, None) => "CREATE OR REPLACE TABLE",
            (true, Some(_)) => "CREATE OR REPLACE TABLE AS SELECT",
        };
        self.note_commit(&transaction.table);
        self.check_rules(&transaction.table).await?;
        let Some(rows) = rows else { return self.commit(transaction, Vec::new(), Removal::All).await };
        let query = self.query_of(rows.clone())?;
        let rows = self.in_columns_of(transaction.table.definition(), rows).await?;
        self.write_rows(&query, transaction, rows, if replaces { Replaces::All } else { Replaces::Nothing }).await?;
        self.note_profile(&query);
        Ok(())
    }

    /// Without those that concern the columns, which the command gives in full.
    fn options_of(&self, command: &CreateTable) -> Result<Options> {
        let mut options: Options = self.files_of(&command.layout)?.1.options.into_iter().collect();
        options.pass_over(&["mergeSchema", "overwriteSchema"]);
        Ok(options)
    }

    async fn declared(&self, command: &CreateTable, rows: Option<&Bound>) -> Result<Definition> {
        let TableLayout { columns, partition_by, comment, properties, .. } = command.layout.clone();
        let mut definition =
            Definition { partition_by, comment, properties: properties.into_iter().collect(), ..Definition::default() };
        for column in columns {
            let declared = column.field.clone();
            definition.columns.push(Field { metadata: self.declared_column(column).await?.metadata, ..declared });
        }
        if let Some(model) = &command.like {
            definition.columns = self.columns_of(&self.existing(model).await?).await?;
            if let Some(model) = self.lake_target(model).await?.filter(|_| definition.partition_by.is_empty()) {
                definition.partition_by.clone_from(&model.table.definition().partition_by);
            }
        }
        definition.columns.extend(rows.iter().flat_map(|rows| rows.declared_fields()).map(|field| column_for(&field)));
        Ok(definition)
    }

    /// Takes the options that are properties.
    pub(super) async fn draft(
        &self,
        address: &Address,
        mut definition: Definition,
        options: &mut Options,
    ) -> Result<Arc<LakeTable>> {
        if address.format() == Format::Delta {
            let defaults = self
                .settings
                .given()
                .iter()
                .filter_map(|(key, value)| Some((key.strip_prefix(DELTA_DEFAULTS)?.to_owned(), value.clone())));
            for (key, value) in options.take_prefixed("delta.").into_iter().chain(defaults) {
                definition.properties.entry(Definition::delta_property(&key)).or_insert(value);
            }
        }
        LakeTable::draft(&self.context(Manner::Spark)?, address, &self.settled(definition)?).await.map_err(error_of)
    }

    /// Checks a definition's columns, and has its partition fields spell them as they are declared.
    pub(super) fn settled(&self, mut definition: Definition) -> Result<Definition> {
        if definition.columns.is_empty() {
            return fail!(UNABLE_TO_INFER_SCHEMA, "a new table needs columns or a query");
        }
        check_distinct(definition.columns.iter().map(|column| &column.name))?;
        check_distinct(
            definition
                .partition_by
                .iter()
                .filter(|field| field.transform == Transform::Identity)
                .map(|field| &field.column),
        )?;
        for field in &mut definition.partition_by {
            let Some(position) = position_of(&definition.columns, &field.column, &self.semantics()?) else {
                return fail!(
                    COLUMN_NOT_DEFINED_IN_TABLE,
                    "the table has no column `{}` to partition by",
                    field.column
                );
            };
            let Field { name, data_type, .. } = &definition.columns[position];
            if !data_type.is_atomic() || data_type.has_variant() {
                return fail!(
                    INVALID_PARTITION_COLUMN_DATA_TYPE,
                    "`{name}` is {data_type}, which cannot partition a table"
                );
            }
            field.column.clone_from(name);
        }
        Ok(definition)
    }

    /// Fails if no row could be written, because a constraint or a partition field does not suit the columns.
    pub(super) async fn check_rules(&self, table: &LakeTable) -> Result<()> {
        let no_rows = Bound::rows(table.definition().columns.iter().map(Field::as_nullable).collect(), Vec::new())?;
        self.with_partitions(table, &self.checked(table.definition(), no_rows).await?).map(drop)
    }
}
