//! `SHOW CREATE TABLE`: the statement that would make a table or a view again.

use itertools::Itertools;
use unskew_plan::{Field, Result, UNSUPPORTED_FEATURE, fail, quoted};
use unskew_tables::catalog::{Body, Properties};

use super::columns::{COMMENT, DEFAULT, note};
use super::describe::url;
use crate::catalog::Named;
use crate::catalog::conditions::ON_TEMPORARY_VIEW;
use crate::session::Session;

impl Session {
    pub(super) fn definition_of(&self, named: &Named) -> Result<String> {
        let (name, entry) = match named {
            Named::Stored(name, entry) | Named::InCatalog(name, entry) => (name, entry),
            Named::Given(name) => {
                return fail!(UNSUPPORTED_FEATURE, "{name} was given by its path, and not by a statement");
            }
            Named::Temporary(address, _) => return fail!(ON_TEMPORARY_VIEW, "{address} is a temporary view"),
        };
        let full_name = named.address().qualifier().iter().map(|part| quoted(part)).join(".");
        let name = format!("{}.{}", quoted(&name.database), quoted(&name.table));
        let comment = entry.comment.as_ref().map(|comment| format!("COMMENT {}", string(comment)));
        let properties = self.property_clause("TBLPROPERTIES", &entry.properties);
        let clauses = match &entry.body {
            Body::Table(table) => {
                let partition_by = table
                    .partition_by
                    .iter()
                    .map(|field| if table.logged_format().is_some() { field.clone() } else { quoted(field) })
                    .join(", ");
                let location = url(self.warehouse()?.path_of(&table.location)?);
                vec![
                    Some(format!("CREATE TABLE {full_name} {}", lines(entry.columns.iter().map(table_column)))),
                    Some(format!("USING {}", table.format)),
                    self.property_clause("OPTIONS", &table.options),
                    (!partition_by.is_empty()).then(|| format!("PARTITIONED BY ({partition_by})")),
                    comment,
                    (!table.is_managed).then(|| format!("LOCATION {}", string(&location))),
                    properties,
                ]
            }
            Body::View(view) => {
                let columns = entry.columns.iter().map(|column| quoted(&column.name) + &comment_of(column));
                vec![
                    Some(format!("CREATE VIEW {name} {}", lines(columns))),
                    comment,
                    properties,
                    Some("WITH SCHEMA COMPENSATION".to_owned()),
                    Some(format!("AS {}", view.text)),
                ]
            }
        };
        Ok(clauses.into_iter().flatten().map(|clause| clause + "\n").collect())
    }

    fn property_clause(&self, keyword: &str, properties: &Properties) -> Option<String> {
        let pairs = self.shown(properties).map(|(key, value)| format!("{} = {}", string(key), string(value)));
        (!properties.is_empty()).then(|| format!("{keyword} {}", lines(pairs)))
    }
}

fn table_column(column: &Field) -> String {
    let default = note(column, DEFAULT).map(|default| format!(" DEFAULT {default}")).unwrap_or_default();
    let constraint = if column.nullable { "" } else { " NOT NULL" };
    format!("{} {}{constraint}{default}{}", quoted(&column.name), column.data_type.sql(), comment_of(column))
}

fn comment_of(column: &Field) -> String {
    note(column, COMMENT).map(|comment| format!(" COMMENT {}", string(&comment))).unwrap_or_default()
}

fn lines(mut items: impl Iterator<Item = String>) -> String {
    format!("(\n  {})", items.join(",\n  "))
}

fn string(text: &str) -> String {
    format!("'{}'", text.replace('\\', "\\\\").replace('\'', "\\'"))
}
