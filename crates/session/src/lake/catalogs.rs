//! The Iceberg catalogs that the settings describe, and the commands on their namespaces.

use std::sync::Arc;

use itertools::Itertools;
use unskew_engine::error_of;
use unskew_plan::command::Database;
use unskew_plan::{Result, UNSUPPORTED_FEATURE, fail};
use unskew_tables::Manner;
use unskew_tables::catalog::{DEFAULT_DATABASE, Properties};
use unskew_tables::lake::Catalog;

use crate::catalog::CATALOG;
use crate::catalog::conditions::{CATALOG_NOT_FOUND, REFUSED, SCHEMA_ALREADY_EXISTS, SCHEMA_NOT_FOUND};
use crate::session::Session;

const PREFIX: &str = "spark.sql.catalog.";
const DEFAULT_CATALOG: &str = "spark.sql.defaultCatalog";

/// A table or a namespace of a catalog.
pub struct Within {
    pub catalog_name: String,
    pub catalog: Catalog,
    pub name: Vec<String>,
}

impl Within {
    pub fn full_name(&self) -> Vec<String> {
        [&self.catalog_name].into_iter().chain(&self.name).cloned().collect()
    }
}

impl Session {
    /// Without the warehouse's.
    pub(crate) fn catalog_names(&self) -> Vec<String> {
        let names = self.settings.given().keys().filter_map(|key| key.strip_prefix(PREFIX)?.split('.').next());
        names.filter(|name| *name != CATALOG).map(str::to_owned).sorted().dedup().collect()
    }

    /// Fails if the settings describe a catalog that cannot be used. No server is asked.
    pub fn check_catalog(&self, name: &str) -> Result<()> {
        if name == CATALOG { Ok(()) } else { self.connect(name).map(drop) }
    }

    fn catalog_properties(&self, name: &str) -> Properties {
        let prefix = format!("{PREFIX}{name}.");
        self.settings
            .given()
            .iter()
            .filter_map(|(key, value)| Some((key.strip_prefix(&prefix)?.to_owned(), value.clone())))
            .collect()
    }

    fn connect(&self, name: &str) -> Result<Catalog> {
        if !self.catalog_names().iter().any(|known| known == name) {
            return fail!(CATALOG_NOT_FOUND, "there is no catalog {name}; describe it with {PREFIX}{name}.type");
        }
        let key = (name.to_owned(), self.catalog_properties(name));
        let catalog = Catalog::new(&self.context(Manner::Spark)?, name, key.1.clone()).map_err(error_of)?;
        Ok(match catalog {
            Catalog::Rest(_) => self.catalog.others.connected.lock().entry(key).or_insert(catalog).clone(),
            Catalog::Folder(..) => catalog,
        })
    }

    /// `None` for a table of the warehouse. `current` is the database in which the name was written.
    pub(crate) fn table_within(&self, name: &[String], current: &str) -> Result<Option<Within>> {
        match name {
            [_] => self.within(
                &[current.split('.').filter(|part| !part.is_empty()).map(str::to_owned).collect(), name.to_vec()]
                    .concat(),
                current,
                current.contains('.'),
            ),
            _ => self.within(name, current, true),
        }
    }

    /// As [`table_within`](Self::table_within). No name stands for the current namespace.
    pub(crate) fn namespace_within(&self, name: Option<&[String]>) -> Result<Option<Within>> {
        let current = self.catalog.database();
        let parts = current.split('.').filter(|part| !part.is_empty()).map(str::to_owned).collect_vec();
        self.within(name.unwrap_or(&parts), &current, name.is_some() || current.contains('.'))
    }

    fn within(&self, name: &[String], current: &str, may_name_catalog: bool) -> Result<Option<Within>> {
        let Some((first, rest)) = name.split_first() else { return Ok(None) };
        let (catalog_name, name) = match current.split_once('.') {
            _ if may_name_catalog && self.catalog_names().contains(first) => (first.as_str(), rest),
            Some((current, _)) if !first.eq_ignore_ascii_case(CATALOG) => (current, name),
            _ => return Ok(None),
        };
        Ok(Some(Within {
            catalog: self.connect(catalog_name)?,
            catalog_name: catalog_name.to_owned(),
            name: name.to_vec(),
        }))
    }

    /// Comes before a key is set, or reset by `None`.
    pub(crate) fn heed_catalog_setting(&mut self, key: &str, value: Option<&str>) -> Result<()> {
        let name = key.strip_prefix(PREFIX).and_then(|rest| rest.split('.').next());
        if value.is_some()
            && name.is_some_and(|name| self.catalog.others.sealed.contains(name))
            && self.settings.get(key) != value
        {
            return fail!(
                REFUSED,
                "{key} belongs to a catalog that has the server's credentials; describe yours under another name"
            );
        }
        if key == format!("{PREFIX}{CATALOG}.type")
            && value.is_some_and(|kind| !kind.trim().eq_ignore_ascii_case("hive"))
        {
            return fail!(
                UNSUPPORTED_FEATURE,
                "{CATALOG} is the warehouse; give the Iceberg catalog a name of its own, and set {DEFAULT_CATALOG}"
            );
        }
        if key == DEFAULT_CATALOG {
            self.enter_catalog(value.unwrap_or(CATALOG).trim());
        }
        if let (Some(name), Some(namespace)) = (name, value)
            && key == format!("{PREFIX}{name}.default-namespace")
            && *self.catalog.database == format!("{name}.")
        {
            self.catalog.database = format!("{name}.{namespace}").into();
        }
        Ok(())
    }

    pub(crate) fn seal_catalogs(&mut self) {
        let has_secret = |name: &String| {
            self.catalog_properties(name)
                .keys()
                .any(|key| key == "token" || key == "credential" || key.starts_with("header."))
        };
        self.catalog.others.sealed = Arc::new(self.catalog_names().into_iter().filter(has_secret).collect());
    }

    fn enter_catalog(&mut self, name: &str) {
        let namespace = self.catalog_properties(name).remove("default-namespace").unwrap_or_default();
        self.catalog.database = if name.eq_ignore_ascii_case(CATALOG) {
            DEFAULT_DATABASE.into()
        } else {
            format!("{name}.{namespace}").into()
        };
    }

    /// Gives `false` if the command is the warehouse's.
    pub(super) async fn change_namespace(&mut self, command: &Database) -> Result<bool> {
        let name = match command {
            Database::UseCatalog(name) => {
                if !name.eq_ignore_ascii_case(CATALOG) && !self.catalog_names().contains(name) {
                    return fail!(
                        CATALOG_NOT_FOUND,
                        "there is no catalog {name}; describe it with {PREFIX}{name}.type"
                    );
                }
                if !self.semantics()?.current().0.eq_ignore_ascii_case(name) {
                    self.enter_catalog(name);
                }
                return Ok(true);
            }
            Database::Use(name) if matches!(&name[..], [only] if only.eq_ignore_ascii_case(CATALOG) || self.catalog_names().contains(only)) =>
            {
                return Box::pin(self.change_namespace(&Database::UseCatalog(name.concat()))).await;
            }
            Database::Create { name, .. }
            | Database::SetProperties { name, .. }
            | Database::SetLocation { name, .. }
            | Database::Drop { name, .. }
            | Database::Use(name) => name,
        };
        let Some(within) = self.namespace_within(Some(name))? else { return Ok(false) };
        let Within { catalog, name, .. } = &within;
        let (outcome, excused) = match command {
            Database::Create { if_not_exists, comment, location, properties, .. } => {
                let named = [("comment", comment), ("location", location)]
                    .into_iter()
                    .filter_map(|(key, value)| Some((key.to_owned(), value.clone()?)));
                (
                    catalog.create_namespace(name, properties.iter().cloned().chain(named).collect()).await,
                    if_not_exists.then_some(SCHEMA_ALREADY_EXISTS),
                )
            }
            Database::Drop { if_exists, cascades, .. } => {
                if *cascades && catalog.has_namespace(name).await.map_err(error_of)? {
                    for table in catalog.tables(name).await.map_err(error_of)? {
                        catalog.drop_table(&[&name[..], &[table]].concat()).await.map_err(error_of)?;
                    }
                }
                (catalog.drop_namespace(name).await, if_exists.then_some(SCHEMA_NOT_FOUND))
            }
            Database::Use(_) if catalog.has_namespace(name).await.map_err(error_of)? => {
                self.catalog.database = within.full_name().join(".").into();
                return Ok(true);
            }
            Database::Use(_) => {
                return fail!(SCHEMA_NOT_FOUND, "there is no namespace {}", within.full_name().join("."));
            }
            _ => return fail!(UNSUPPORTED_FEATURE, "a namespace of an Iceberg catalog cannot be altered"),
        };
        match outcome.map_err(error_of) {
            Err(error) if excused.is_none_or(|excused| !error.is(&excused)) => Err(error),
            _ => Ok(true),
        }
    }
}
