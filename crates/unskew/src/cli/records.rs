//! What a command leaves behind: profiles, pages and saved runs.

use serde::Serialize;
use unskew_diagnose::history::Run;
use unskew_diagnose::report::Page;
use unskew_stores::Stores;

use crate::stop::{Stop, failure};

pub fn json(value: &impl Serialize) -> Result<String, Stop> {
    Ok(serde_json::to_string_pretty(value).map_err(|error| failure("cannot write JSON", error))? + "\n")
}

pub async fn write_json(stores: &Stores, path: &str, value: &impl Serialize) -> Result<(), Stop> {
    Ok(unskew_stores::write_file(stores, path, json(value)?.into()).await?)
}

pub async fn write_page(stores: &Stores, path: &str, page: &Page) -> Result<(), Stop> {
    let html = page.html().map_err(|error| failure(path, error))?;
    Ok(unskew_stores::write_file(stores, path, html.into()).await?)
}

pub async fn save(stores: &Stores, history: Option<&str>, run: &Run) -> Result<(), Stop> {
    let Some(folder) = history else { return Ok(()) };
    write_json(stores, &format!("{}/{}", folder.trim_end_matches('/'), run.file_name()), run).await
}
