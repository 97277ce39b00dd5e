//! An Iceberg catalog under Spark's keys: a REST server, or a folder of tables.

use std::sync::Arc;

use datafusion::common::{Result, plan_datafusion_err, plan_err};
use reqwest::{Method, StatusCode};
use serde_json::{Value, json};
use unskew_stores::{Location, Stores, about};

use super::rest::{Rest, identifier, namespace_path, table_path};
use crate::catalog::conditions::{SCHEMA_ALREADY_EXISTS, SCHEMA_NOT_EMPTY, SCHEMA_NOT_FOUND};
use crate::catalog::{Properties, folders};
use crate::conditions::{raised, refuse};
use crate::context::Context;
use crate::lake::Address;
use crate::lake::conditions::UNSUPPORTED_FEATURE;
use crate::listing::{LoggedTable, is_hidden};

/// How the properties begin that we obey, and those that only tune Iceberg's own client.
const KNOWN: [&str; 17] = [
    "type",
    "catalog-impl",
    "uri",
    "warehouse",
    "prefix",
    "token",
    "credential",
    "scope",
    "audience",
    "resource",
    "oauth2-server-uri",
    "header.",
    "default-namespace",
    "io-impl",
    "cache",
    "rest-metrics",
    "http-client.",
];

#[derive(Clone)]
pub enum Catalog {
    Rest(Arc<Rest>),
    Folder(Arc<Stores>, Location),
}

impl Catalog {
    /// `properties` are what follows `spark.sql.catalog.NAME.` in the settings.
    pub fn new(context: &Context, name: &str, properties: Properties) -> Result<Self> {
        for (property, value) in &properties {
            let key = format!("spark.sql.catalog.{name}.{property}");
            match context.stores.settings().obeys(&key, value) {
                Some(true) => {}
                Some(false) => {
                    return plan_err!("{key} differs from another setting for S3, and a session has one of each");
                }
                None if KNOWN.iter().any(|known| property.starts_with(known)) => {}
                None if property == "rest.auth.type" && ["oauth2", "none"].contains(&value.to_lowercase().as_str()) => {
                }
                None => return refuse(UNSUPPORTED_FEATURE, format!("{key} is not supported")),
            }
        }
        let kind = properties.get("type").or(properties.get("catalog-impl")).map_or("hive", String::as_str);
        match kind.trim().to_lowercase().rsplit('.').next().unwrap_or_default().trim_end_matches("catalog") {
            "rest" => Ok(Self::Rest(Arc::new(Rest::new(name, properties)?))),
            "hadoop" => {
                let folder = properties
                    .get("warehouse")
                    .ok_or_else(|| plan_datafusion_err!("spark.sql.catalog.{name}.warehouse is needed"))?;
                Ok(Self::Folder(Arc::clone(&context.stores), Location::parse(folder)?))
            }
            _ => refuse(
                UNSUPPORTED_FEATURE,
                format!("the catalog {name} is of the type {kind}; there are rest and hadoop"),
            ),
        }
    }

    /// `name` is a namespace, and then the table.
    pub fn address(&self, name: &[String]) -> Result<Address> {
        Ok(match self {
            Self::Rest(rest) => Address::Rest(Arc::clone(rest), checked(name)?.to_vec()),
            Self::Folder(_, root) => Address::Iceberg(folder_of(root, name)?),
        })
    }

    pub async fn has_namespace(&self, namespace: &[String]) -> Result<bool> {
        let Some((last, parent)) = namespace.split_last() else { return Ok(true) };
        match self {
            Self::Rest(rest) => match rest.call(Method::GET, &namespace_path(checked(namespace)?), &[], None).await? {
                answer if answer.status == StatusCode::NOT_FOUND => Ok(false),
                answer => rest.success(answer).map(|_| true),
            },
            Self::Folder(..) => Ok(self.namespaces(parent).await?.contains(last)),
        }
    }

    /// The last parts of those within one.
    pub async fn namespaces(&self, parent: &[String]) -> Result<Vec<String>> {
        match self {
            Self::Rest(rest) => {
                let path = namespace_path(parent);
                let query = if parent.is_empty() { Vec::new() } else { vec![("parent", path[1].as_str())] };
                Ok(texts(
                    rest.list(&path[..1], &query, "namespaces")
                        .await?
                        .iter()
                        .filter_map(|parts| parts.as_array()?.last()),
                ))
            }
            Self::Folder(stores, root) => folders_in(stores, &folder_of(root, parent)?, false).await,
        }
    }

    pub async fn tables(&self, namespace: &[String]) -> Result<Vec<String>> {
        match self {
            Self::Rest(rest) => {
                let path = [namespace_path(checked(namespace)?), vec!["tables".to_owned()]].concat();
                Ok(texts(rest.list(&path, &[], "identifiers").await?.iter().map(|table| &table["name"])))
            }
            Self::Folder(stores, root) => folders_in(stores, &folder_of(root, namespace)?, true).await,
        }
    }

    pub async fn create_namespace(&self, namespace: &[String], properties: Properties) -> Result<()> {
        if self.has_namespace(namespace).await? {
            return refuse(SCHEMA_ALREADY_EXISTS, format!("the namespace {} exists already", namespace.join(".")));
        }
        match self {
            Self::Rest(rest) => {
                let request = json!({"namespace": namespace, "properties": properties});
                rest.success(rest.call(Method::POST, &namespace_path(namespace)[..1], &[], Some(&request)).await?)
                    .map(drop)
            }
            Self::Folder(..) if !properties.is_empty() => plan_err!("a namespace that is a folder has no properties"),
            // An object store has a folder once it has a file.
            Self::Folder(_, root) => Ok(folder_of(root, namespace)?.local().map_or(Ok(()), std::fs::create_dir_all)?),
        }
    }

    pub async fn drop_namespace(&self, namespace: &[String]) -> Result<()> {
        let name = namespace.join(".");
        if namespace.is_empty() || !self.has_namespace(namespace).await? {
            return refuse(SCHEMA_NOT_FOUND, format!("there is no namespace {name}"));
        }
        if !self.tables(namespace).await?.is_empty() {
            return refuse(SCHEMA_NOT_EMPTY, format!("the namespace {name} is not empty"));
        }
        match self {
            Self::Rest(rest) => {
                rest.success(rest.call(Method::DELETE, &namespace_path(namespace), &[], None).await?).map(drop)
            }
            Self::Folder(_, root) => folder_of(root, namespace)?
                .local()
                .map_or(Ok(()), std::fs::remove_dir)
                .map_err(|error| about(name, error)),
        }
    }

    /// A server forgets the table and keeps its files. Gives whether there was one.
    pub async fn drop_table(&self, name: &[String]) -> Result<bool> {
        match self {
            Self::Rest(rest) => match rest.call(Method::DELETE, &table_path(checked(name)?), &[], None).await? {
                answer if answer.status == StatusCode::NOT_FOUND => Ok(false),
                answer => rest.success(answer).map(|_| true),
            },
            Self::Folder(stores, root) => {
                let folder = folder_of(root, name)?;
                let is_table = LoggedTable::Iceberg.has_log_in(stores, &folder).await?;
                if is_table {
                    folders::delete(stores, &folder).await.map_err(raised)?;
                }
                Ok(is_table)
            }
        }
    }

    pub async fn rename_table(&self, from: &[String], to: &[String]) -> Result<()> {
        let Self::Rest(rest) = self else {
            return refuse(UNSUPPORTED_FEATURE, "a catalog that is a folder cannot rename a table");
        };
        let request = json!({"source": identifier(from), "destination": identifier(to)});
        rest.success(rest.call(Method::POST, &["tables", "rename"].map(str::to_owned), &[], Some(&request)).await?)
            .map(drop)
    }
}

/// Every name passes through here on its way into a path, so none leads elsewhere.
fn checked(name: &[String]) -> Result<&[String]> {
    let is_odd = |part: &&String| {
        ["", ".", ".."].contains(&part.as_str()) || part.contains(|letter: char| letter == '/' || letter.is_control())
    };
    name.iter().find(is_odd).map_or(Ok(name), |part| plan_err!("`{part}` cannot name a table or a namespace"))
}

fn folder_of(root: &Location, name: &[String]) -> Result<Location> {
    Ok(root.join(&checked(name)?.join("/")))
}

/// Those that are tables, or else those that are not.
async fn folders_in(stores: &Stores, parent: &Location, are_tables: bool) -> Result<Vec<String>> {
    let listed =
        parent.store(stores)?.list_with_delimiter(Some(&parent.path()?)).await.map_err(|error| about(parent, error))?;
    let mut names = Vec::new();
    for folder in listed.common_prefixes.into_iter().map(|folder| parent.at(folder)) {
        if !is_hidden(folder.name()) && LoggedTable::Iceberg.has_log_in(stores, &folder).await? == are_tables {
            names.push(folder.name().to_owned());
        }
    }
    names.sort();
    Ok(names)
}

fn texts<'a>(values: impl Iterator<Item = &'a Value>) -> Vec<String> {
    let mut texts: Vec<_> = values.filter_map(Value::as_str).map(str::to_owned).collect();
    texts.sort();
    texts
}
