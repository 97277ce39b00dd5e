//! The files beneath one path of a read, which is a file, a folder or a glob.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::common::Result;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::ObjectStoreExt;
use unskew_stores::{Location, REQUESTS_AT_ONCE, Stores, about};

use super::glob::Glob;
use super::names::{LoggedTable, STREAM_LOG, is_hidden};
use super::sighting::Sighting;
use super::stream_log::committed_names;
use crate::conditions::{PATH_NOT_FOUND, blame};
use crate::context::{Context, Manner};
use crate::data_file::DataFile;
use crate::journal::{Snapshot, list_all};

/// A glob that matches more folders of an object store than this lists their parent, in fewer requests.
const MAX_SEPARATE_LISTINGS: usize = 64;

pub struct Candidate {
    pub file: DataFile,
    /// The folder that was named or matched. For a file that was, this is the file's folder.
    pub root: Location,
}

#[derive(Default)]
pub struct Found {
    pub files: Vec<Candidate>,
    pub sightings: Vec<Arc<Sighting>>,
}

/// The files that are not hidden, in name order.
pub async fn find(context: &Context, path: &str) -> Result<Found> {
    find_if_any(context, path).await?.ok_or_else(|| blame(PATH_NOT_FOUND, path, "no such file or folder"))
}

/// `None` if the path leads nowhere.
pub async fn find_if_any(context: &Context, path: &str) -> Result<Option<Found>> {
    let mut found = match Glob::split(path) {
        Some((folder, pattern)) if is_pattern(path) => find_matches(context, path, folder, pattern).await?,
        _ => None,
    };
    if found.is_none() {
        found = find_named(&context.stores, path).await?;
    }
    if let Some(found) = &mut found {
        found.files.sort_by(|a, b| a.file.location.cmp(&b.file.location));
    }
    Ok(found)
}

/// Whether a path has wildcards, and is not just the name of something on disk.
pub fn is_pattern(path: &str) -> bool {
    let exists = || Location::parse(path).ok().and_then(|named| named.local()).is_some_and(|local| local.exists());
    Glob::split(path).is_some() && !exists()
}

async fn find_named(stores: &Stores, path: &str) -> Result<Option<Found>> {
    let named = Location::parse(path)?;
    if named.local().is_some_and(|local| !local.is_dir()) {
        return one_file(stores, &named).await;
    }
    match Snapshot::of_folder(stores, &named).await {
        Ok(snapshot) if !snapshot.files.is_empty() || named.local().is_some() => {
            in_folder(stores, named, snapshot).await.map(Some)
        }
        Ok(_) => one_file(stores, &named).await,
        // Whoever may read one object need not be allowed to list.
        Err(error) => one_file(stores, &named).await.ok().flatten().ok_or(error).map(Some),
    }
}

async fn one_file(stores: &Stores, file: &Location) -> Result<Option<Found>> {
    let Some(root) = file.parent() else { return Ok(None) };
    match file.store(stores)?.head(&file.path()?).await {
        Ok(found) => {
            let files = vec![Candidate { file: DataFile::listed(file, found), root }];
            Ok(Some(Found { files, sightings: Vec::new() }))
        }
        Err(object_store::Error::NotFound { .. }) => Ok(None),
        Err(error) => Err(about(file, error)),
    }
}

async fn in_folder(stores: &Stores, root: Location, snapshot: Snapshot) -> Result<Found> {
    let mut files = snapshot.files;
    let sightings = vec![Arc::new(Sighting::new(&root, None, &files))];
    let name_of = |listed: &DataFile| listed.location.below(&root).unwrap_or_default().to_owned();
    let within = files.iter().find_map(|listed| Some(LoggedTable::marked_by(&name_of(listed))?.0));
    if within.is_some() || LoggedTable::may_hold(&root) {
        refuse_logged(&root, within.or(LoggedTable::around(stores, &root).await?))?;
    }

    let log_folder = root.join(STREAM_LOG);
    let log = files.extract_if(.., |listed| listed.location.below(&log_folder).is_some());
    let log: Vec<_> = log.collect();
    files.retain(|listed| listed.location.below(&root).is_some_and(|name| !name.split('/').any(is_hidden)));
    if !log.is_empty() {
        keep_committed(&root, &mut files, committed_names(stores, log).await?)?;
    }
    let files = files.into_iter().map(|listed| Candidate { file: listed, root: root.clone() }).collect();
    Ok(Found { files, sightings })
}

fn keep_committed(root: &Location, files: &mut Vec<DataFile>, mut committed: HashSet<String>) -> Result<()> {
    files.retain(|listed| committed.contains(listed.location.name()));
    for listed in files {
        committed.remove(listed.location.name());
    }
    match committed.into_iter().min() {
        Some(missing) => Err(about(root, format!("{STREAM_LOG} lists {missing}, which is not in the folder"))),
        None => Ok(()),
    }
}

/// `None` if nothing matches.
async fn find_matches(context: &Context, path: &str, folder: &str, pattern: &str) -> Result<Option<Found>> {
    let stores = &context.stores;
    let glob = Glob::new(pattern).map_err(|cause| about(path, cause))?;
    let base = Location::parse(if folder.is_empty() { "." } else { folder })?;
    refuse_logged(&base, LoggedTable::around(stores, &base).await?)?;
    let snapshot = Snapshot::take(stores, &base, || list_candidates(stores, &base, &glob)).await?;
    let sightings = vec![Arc::new(Sighting::new(&base, Some(glob.clone()), &snapshot.files))];

    let mut logged_tables = Vec::new();
    let mut files = Vec::new();
    let mut has_match = false;
    for listed in snapshot.files {
        let name = listed.location.below(&base).unwrap_or_default();
        if let Some((kind, table)) = LoggedTable::marked_by(name) {
            logged_tables.push((base.join(table), kind));
        }
        let Some(matched) = glob.matching_start(name) else { continue };
        has_match = true;
        let root = if matched == name { name.rsplit_once('/').map_or("", |(folder, _)| folder) } else { matched };
        // Spark reads a hidden folder that a wildcard matches, and passes over only what is hidden within it.
        let checked = if context.manner == Manner::Spark { &name[root.len()..] } else { name };
        if !checked.split('/').any(is_hidden) {
            files.push(Candidate { root: base.join(root), file: listed });
        }
    }
    logged_tables.dedup();
    for (table, kind) in logged_tables {
        let is_read = files.iter().any(|candidate| candidate.file.location.below(&table).is_some());
        refuse_logged(&table, is_read.then_some(kind))?;
    }
    Ok(has_match.then_some(Found { files, sightings }))
}

/// Passes over the folders that a glob's first name rules out, which may be most of a lake.
async fn list_candidates(stores: &Stores, base: &Location, glob: &Glob) -> Result<Vec<DataFile>> {
    let top = base.store(stores)?.list_with_delimiter(Some(&base.path()?)).await.map_err(|error| about(base, error))?;
    let folders = top.common_prefixes.into_iter().map(|folder| base.at(folder));
    let folders: Vec<Location> = folders.filter(|folder| glob.may_begin_with(folder.name())).collect();
    if folders.len() > MAX_SEPARATE_LISTINGS && base.local().is_none() {
        return list_all(stores, base).await;
    }
    let mut files: Vec<DataFile> = top.objects.into_iter().map(|found| DataFile::listed(base, found)).collect();
    let listings = stream::iter(folders).map(|folder| async move { list_all(stores, &folder).await });
    files.extend(listings.buffered(REQUESTS_AT_ONCE).try_concat().await?);
    Ok(files)
}

fn refuse_logged(folder: &Location, kind: Option<LoggedTable>) -> Result<()> {
    let remedy = if kind == Some(LoggedTable::Hudi) { "" } else { "; read the table's own folder, in its format" };
    match kind {
        Some(kind) => {
            Err(about(folder, format!("this belongs to {kind}, whose files alone would give stale rows{remedy}")))
        }
        None => Ok(()),
    }
}
