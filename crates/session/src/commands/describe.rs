//! `DESCRIBE`, with Spark's columns.

use itertools::Itertools;
use unskew_binder::Bound;
use unskew_plan::command::{Describe, Partition};
use unskew_plan::{Field, Result, fail};
use unskew_tables::catalog::{Body, Entry, Properties};

use super::columns::{COMMENT, DEFAULT, note, position_of, unresolved};
use super::rows::{Row, optional_text, result, row, text};
use crate::catalog::conditions::TABLE_OPERATION;
use crate::catalog::{CATALOG, Named, TableKind};
use crate::session::Session;

/// What is known about a table, under the headings that Spark has for it.
pub type Facts = Vec<(&'static str, String)>;

impl Session {
    pub(super) async fn describe(&self, describe: Describe) -> Result<Bound> {
        match describe {
            Describe::Query(query) => {
                described(self.bind_owned(query).await?.fields().iter().map(column_row).collect())
            }
            Describe::Table { name, is_extended, column: Some(column), .. } => {
                self.describe_column(&name, &column, is_extended).await
            }
            Describe::Table { name, is_extended, partition, .. } => {
                self.describe_table(&name, &partition, is_extended).await
            }
            Describe::History { .. } => Err(unskew_plan::Error::internal("a history is read from a log")),
            Describe::Database { name, is_extended } => self.describe_database(&name, is_extended).await,
        }
    }

    async fn describe_table(&self, name: &[String], partition: &Partition, is_extended: bool) -> Result<Bound> {
        let named = match self.find(name).await? {
            Some(named) => named,
            // It may yet be a format and a path.
            None => {
                return described(
                    self.bind(&unskew_plan::Relation::table(name.to_vec()))
                        .await?
                        .fields()
                        .iter()
                        .map(column_row)
                        .collect(),
                );
            }
        };
        let columns = self.columns_of(&named).await?;
        let mut rows = columns.iter().map(column_row).collect_vec();
        let partition_columns = named.entry().and_then(Entry::table).map_or(&[][..], |table| &table.partition_by);
        if !partition_columns.is_empty() {
            rows.push(row(["# Partition Information", "", ""]));
            rows.push(row(["# col_name", "data_type", "comment"]));
            let column = |field: &String| {
                columns.iter().find(|column| [&column.name, &unskew_plan::quoted(&column.name)].contains(&field))
            };
            rows.extend(
                partition_columns.iter().map(|field| column(field).map_or_else(|| row([field, "", ""]), column_row)),
            );
        }
        let (heading, facts) = match partition.is_empty() {
            true => ("# Detailed Table Information", self.facts_of(&named)?),
            false => ("# Detailed Partition Information", self.facts_of_partition(name, partition).await?),
        };
        if is_extended && named.kind() != TableKind::Temporary {
            rows.extend([row(["", "", ""]), row([heading, "", ""])]);
            rows.extend(facts.iter().map(|(name, value)| row([name, value, ""])));
        }
        let default_row =
            |column: &Field| Some(row([&column.name, &column.data_type.to_string(), &note(column, DEFAULT)?]));
        let defaults = columns.iter().filter_map(default_row).collect_vec();
        if is_extended && !defaults.is_empty() {
            rows.extend([row(["", "", ""]), row(["# Column Default Values", "", ""])]);
            rows.extend(defaults);
        }
        described(rows)
    }

    async fn describe_column(&self, table: &[String], column: &[String], is_extended: bool) -> Result<Bound> {
        let columns = self.columns_of(&self.existing(table).await?).await?;
        let semantics = self.semantics()?;
        let find = |name: &String| position_of(&columns, name, &semantics);
        if column.len() > 1 && column.first().and_then(find).is_some() {
            return fail!(TABLE_OPERATION, "a member of a struct cannot be described");
        }
        let found = &columns[column.last().and_then(find).ok_or_else(|| unresolved(&columns, &column.join(".")))?];
        let mut rows = vec![
            row(["col_name", &found.name]),
            row(["data_type", &found.data_type.to_string()]),
            row(["comment", note(found, COMMENT).as_deref().unwrap_or("NULL")]),
        ];
        if is_extended {
            let statistics = ["min", "max", "num_nulls", "distinct_count", "avg_col_len", "max_col_len", "histogram"];
            rows.extend(statistics.map(|name| row([name, "NULL"])));
        }
        result([text("info_name"), text("info_value")], rows)
    }

    async fn describe_database(&self, name: &[String], is_extended: bool) -> Result<Bound> {
        let name = self.existing_database(Some(name)).await?;
        let warehouse = self.warehouse()?;
        let database = warehouse.database(&name).await?.unwrap_or_default();
        let mut rows = vec![
            row(["Catalog Name", CATALOG]),
            row(["Namespace Name", &name]),
            row([
                "Comment",
                database.comment.as_deref().unwrap_or(if name == "default" { "default database" } else { "" }),
            ]),
            row(["Location", &url(warehouse.path_of_database(&name, &database)?)]),
            row(["Owner", ""]),
        ];
        if is_extended {
            let pairs = self.shown(&database.properties).map(|(key, value)| format!("({key},{value})")).join(", ");
            rows.push(row(["Properties", &if pairs.is_empty() { pairs } else { format!("({pairs})") }]));
        }
        result([text("info_name"), optional_text("info_value")], rows)
    }

    pub(super) fn facts_of(&self, named: &Named) -> Result<Facts> {
        let address = named.address();
        let mut facts = Facts::new();
        if let Some(database) = address.database() {
            let (catalog, database) = database.split_once('.').unwrap_or((CATALOG, database));
            facts.extend([("Catalog", catalog.to_owned()), ("Database", database.to_owned())]);
        }
        facts.push(("Table", address.last_part().to_owned()));
        let kind = match named.kind() {
            TableKind::Managed => "MANAGED",
            TableKind::External => "EXTERNAL",
            TableKind::View | TableKind::Temporary => "VIEW",
        };
        facts.push(("Type", kind.to_owned()));
        match named {
            Named::Stored(_, entry) | Named::InCatalog(_, entry) => facts.extend(self.facts_of_entry(entry)?),
            Named::Given(name) => {
                facts.push(("Location", self.settings.secrets().scrub(self.catalog.given.source(name)?)))
            }
            Named::Temporary(..) => {}
        }
        Ok(facts)
    }

    fn facts_of_entry(&self, entry: &Entry) -> Result<Facts> {
        let listed = |properties: &Properties| {
            let pairs = self.shown(properties).map(|(key, value)| format!("{key}={value}")).join(", ");
            (!pairs.is_empty()).then(|| format!("[{pairs}]"))
        };
        let created = chrono::DateTime::from_timestamp(entry.created, 0);
        let mut facts = vec![
            ("Created Time", created.map(|time| time.format("%a %b %d %H:%M:%S UTC %Y").to_string())),
            ("Provider", entry.table().map(|table| table.format.clone())),
            ("Comment", entry.comment.clone()),
            ("Table Properties", listed(&entry.properties)),
        ];
        match &entry.body {
            Body::Table(table) => facts.extend([
                ("Location", Some(url(self.warehouse()?.path_of(&table.location)?))),
                ("Storage Properties", listed(&table.options)),
                ("Partition Provider", (!table.partition_by.is_empty()).then(|| "Catalog".to_owned())),
            ]),
            Body::View(view) => facts.extend([
                ("View Text", Some(view.text.clone())),
                ("View Original Text", Some(view.text.clone())),
                ("View Schema Mode", Some("COMPENSATION".to_owned())),
                ("View Catalog and Namespace", Some(format!("{CATALOG}.{}", view.database))),
                ("View Query Output Columns", Some(format!("[`{}`]", view.query_columns.join("`, `")))),
            ]),
        }
        Ok(facts.into_iter().filter_map(|(name, value)| Some((name, value?))).collect())
    }

    pub(super) async fn facts_of_partition(&self, name: &[String], partition: &Partition) -> Result<Facts> {
        let (name, entry, table) = self.stored_table(name, "PARTITION").await?;
        let folder = table.only(&self.selector(&entry, partition).await?)?;
        Ok(vec![
            ("Database", name.database),
            ("Table", name.table),
            ("Partition Values", format!("[{}]", folder.replace('/', ", "))),
            ("Location", url(self.warehouse()?.path_of_partition(&table, &folder)?)),
        ])
    }

    /// Properties or options, without their secrets.
    pub(super) fn shown<'p>(&'p self, properties: &'p Properties) -> impl Iterator<Item = (&'p String, &'p str)> {
        properties.iter().map(|(key, value)| (key, self.settings.secrets().shown(key, value)))
    }
}

fn described(rows: Vec<Row>) -> Result<Bound> {
    result([text("col_name"), text("data_type"), optional_text("comment")], rows)
}

fn column_row(column: &Field) -> Row {
    vec![Some(column.name.clone()), Some(column.data_type.to_string()), note(column, COMMENT)]
}

/// A path as Spark shows it.
pub fn url(path: String) -> String {
    if path.starts_with('/') { format!("file:{path}") } else { path }
}
