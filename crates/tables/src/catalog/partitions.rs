//! Adds, finds, moves and forgets the partitions of a table. As in Spark, files count only in a partition that is listed.

use std::collections::BTreeSet;

use unskew_plan::{Error, Result, fail};
use unskew_stores::Location;

use super::conditions::{PARTITIONS_ALREADY_EXIST, PARTITIONS_NOT_FOUND, REFUSED, plain};
use super::entry::{Table, TableName};
use super::folders;
use super::lock::{Locked, to_the_end};
use super::tables::table_in;
use super::warehouse::Warehouse;
use crate::listing::{is_hidden, is_pattern};
use crate::partitions::{Folders, Selector};
use crate::write::remove;

impl Table {
    /// The folders of the partitions that are selected.
    pub fn selected<'t>(&'t self, selector: &'t Selector) -> impl Iterator<Item = &'t String> {
        self.partitions.keys().filter(|folder| selector.matches(folder))
    }

    /// As [`selected`](Self::selected), but there must be one.
    pub fn existing(&self, selector: &Selector) -> Result<Vec<String>> {
        let folders: Vec<String> = self.selected(selector).cloned().collect();
        if folders.is_empty() {
            return fail!(PARTITIONS_NOT_FOUND, "the table has no partition {selector}");
        }
        Ok(folders)
    }

    /// `selector` names one partition in full.
    pub fn add_partition(&mut self, selector: &Selector, location: Option<String>) -> Result<()> {
        let folder = self.vacant_folder(selector)?;
        self.place_partition(folder, location);
        Ok(())
    }

    pub fn move_partition(&mut self, selector: &Selector, location: String) -> Result<()> {
        self.place_partition(self.only(selector)?, Some(location));
        Ok(())
    }

    /// The partitions stay where they are. The table becomes external, since the new folder is not known to be its own.
    pub fn move_to(&mut self, location: String) {
        let former = std::mem::replace(&mut self.location, location);
        self.is_managed &= former == self.location;
        for (folder, place) in std::mem::take(&mut self.partitions) {
            let place = place.unwrap_or_else(|| format!("{former}/{folder}"));
            self.place_partition(folder, Some(place));
        }
    }

    /// The folder of the one partition that a selector names in full.
    pub fn only(&self, selector: &Selector) -> Result<String> {
        selector.folder().ok_or_else(|| incomplete(selector))?;
        match <[String; 1]>::try_from(self.existing(selector)?) {
            Ok([folder]) => Ok(folder),
            Err(several) => fail!(REFUSED, "the folders {} all spell the partition {selector}", several.join(", ")),
        }
    }

    fn place_partition(&mut self, folder: String, location: Option<String>) {
        let usual = format!("{}/{folder}", self.location);
        self.partitions.insert(folder, location.filter(|location| *location != usual));
    }

    fn vacant_folder(&self, selector: &Selector) -> Result<String> {
        let folder = selector.folder().ok_or_else(|| incomplete(selector))?;
        if self.selected(selector).next().is_some() {
            return fail!(PARTITIONS_ALREADY_EXIST, "the partition {folder} exists already");
        }
        Ok(folder)
    }
}

fn incomplete(selector: &Selector) -> Error {
    REFUSED.error(format!("{selector} does not give every partition column a value"))
}

impl Warehouse {
    /// The folders within a table's own that hold files and are named as its partitions are.
    async fn discover(&self, table: &Table) -> Result<BTreeSet<String>> {
        let root = self.folder_of(table)?;
        let is_partition = |folder: &&str| {
            let columns = table.partition_by.iter().map(String::as_str);
            folder.split('/').count() == table.partition_by.len()
                && Folders::parse(folder.split('/')).has_columns(columns)
        };
        let files = folders::files_in(&self.stores, &root).await?;
        let names = files.iter().filter_map(|file| file.below(&root)).filter(|name| !name.split('/').any(is_hidden));
        Ok(names.filter_map(|name| Some(name.rsplit_once('/')?.0)).filter(is_partition).map(str::to_owned).collect())
    }

    /// Whether the table may have rows.
    pub async fn has_files(&self, table: &Table) -> Result<bool> {
        let root = self.folder_of(table)?;
        if table.partitions.values().any(Option::is_some) || root.local().is_some_and(|path| path.is_file()) {
            return Ok(true);
        }
        let files = folders::files_in(&self.stores, &root).await?;
        Ok(is_pattern(&root.to_string()) || files.iter().any(|file| !is_hidden(file.name())))
    }

    pub(super) fn partition_folder(&self, table: &Table, folder: &str) -> Result<Location> {
        match table.partitions.get(folder) {
            Some(Some(location)) => self.resolve(location),
            _ => Ok(self.folder_of(table)?.join(folder)),
        }
    }

    pub fn path_of_partition(&self, table: &Table, folder: &str) -> Result<String> {
        Ok(self.partition_folder(table, folder)?.to_string())
    }
}

impl Locked {
    /// Lists the partitions that the table's folder has, or forgets those whose folders are gone, or both.
    pub async fn repair(mut self, name: &TableName, adds: bool, drops: bool) -> Result<()> {
        let mut entry = self.existing(name).await?;
        let table = table_in(name, &mut entry)?;
        let found = self.warehouse.discover(table).await?;
        let others = table.partitions.keys().filter(|folder| drops && !found.contains(*folder));
        for folder in others.cloned().collect::<Vec<_>>() {
            let place = self.warehouse.partition_folder(table, &folder)?;
            let is_there = match place.local() {
                Some(path) => path.exists(),
                None => !folders::files_in(self.stores(), &place).await?.is_empty(),
            };
            if !is_there {
                table.partitions.remove(&folder);
            }
        }
        for folder in found.into_iter().filter(|_| adds) {
            table.partitions.entry(folder).or_default();
        }
        self.store(name, &entry).await
    }

    /// A managed table's files move to the new partition's folder. Any others stay where they are.
    pub async fn rename_partition(mut self, name: TableName, from: Selector, to: Selector) -> Result<()> {
        let mut entry = self.existing(&name).await?;
        let table = table_in(&name, &mut entry)?;
        let old = table.only(&from)?;
        let new = table.vacant_folder(&to)?;
        let root = self.warehouse.folder_of(table)?;
        let source = self.warehouse.partition_folder(table, &old)?;
        let moves = table.partitions.remove(&old) == Some(None) && table.is_managed;
        table.place_partition(new.clone(), (!moves).then(|| self.warehouse.shortened(&source)));
        if !moves {
            return self.store(&name, &entry).await;
        }
        to_the_end(async move {
            folders::copy(self.stores(), &source, &root.join(&new)).await?;
            self.store(&name, &entry).await?;
            let files = folders::files_in(self.stores(), &source).await?;
            remove(self.stores(), &root, files).await.map_err(plain)
        })
        .await
    }
}
