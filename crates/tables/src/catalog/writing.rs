//! Writes rows to a table of the warehouse. They are staged without a lock, and committed with the catalog under one.
//!
//! A partition is listed before its files count and forgotten only after they have gone. So wherever a process dies, the
//! table has all of a write's rows or none, and at worst an empty partition.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use unskew_plan::command::IfExists;
use unskew_plan::{Result, UNSUPPORTED_FEATURE, fail};
use unskew_stores::Location;

use super::conditions::{FAILED, REFUSED, plain};
use super::entry::{Entry, Table, TableName};
use super::folders;
use super::lock::{Locked, to_the_end};
use super::tables::{is_folder_of, table_in, taken};
use super::warehouse::Warehouse;
use crate::context::Context;
use crate::format::Format;
use crate::listing::{Sighting, is_hidden, is_pattern};
use crate::options::Options;
use crate::partitions::Selector;
use crate::write::{Destination, FolderWrite, Replacing, SaveMode};

/// A table has one list of options, for reading and for writing.
const ONLY_FOR_READING: [&str; 27] = [
    "basePath",
    "columnNameOfCorruptRecord",
    "columnPruning",
    "datetimeRebaseMode",
    "dropFieldIfAllNull",
    "enableDateTimeParsingFallback",
    "enforceSchema",
    "ignoreCorruptFiles",
    "ignoreMissingFiles",
    "inferSchema",
    "inferTimestamp",
    "int96RebaseMode",
    "mergeSchema",
    "mode",
    "modifiedAfter",
    "modifiedBefore",
    "multiLine",
    "nanValue",
    "negativeInf",
    "pathGlobFilter",
    "positiveInf",
    "preferDate",
    "prefersDecimal",
    "primitivesAsString",
    "recursiveFileLookup",
    "unescapedQuoteHandling",
    "wholetext",
];

/// A partition that a selector names in full is the table's afterwards, even without rows, unless it is dropped.
#[derive(Clone)]
pub enum Change {
    Create(IfExists),
    Append(Selector),
    /// Replaces the selected partitions, or the rows of a table that has none.
    Overwrite(Selector),
    /// Replaces the partitions that there are rows for.
    OverwriteWritten,
    /// Empties the selected partitions, which stay.
    Truncate(Selector),
    DropPartitions(Selector),
}

pub struct TableWrite {
    warehouse: Warehouse,
    name: TableName,
    /// The table that is created, or the one that the rows were made for.
    entry: Entry,
    /// What had the name when the write began.
    former: Option<Entry>,
    change: Change,
}

impl Warehouse {
    /// Refuses before the query runs what the commit would refuse after it. `None` if there is nothing to do.
    ///
    /// `schema` has the entry's columns, and `inputs` are the folders that the query reads.
    pub async fn begin_write(
        &self,
        context: &Context,
        name: TableName,
        mut entry: Entry,
        change: Change,
        schema: SchemaRef,
        inputs: Vec<Arc<Sighting>>,
    ) -> Result<Option<(TableWrite, FolderWrite)>> {
        let mut former = None;
        // Until the folder has been checked, so that a rival's rows are not found there before its table is.
        let mut _locked = None;
        if let Change::Create(if_exists) = change {
            let locked = _locked.insert(self.lock().await?);
            former = locked.find(&name).await?;
            if !locked.may_create(&name, &entry, former.as_ref(), if_exists).await? {
                return Ok(None);
            }
        }
        let table = table_in(&name, &mut entry)?;
        let destination = Destination { inputs, ..self.destination(table, former.as_ref(), &change)? };
        let files = FolderWrite::prepare(context, destination, schema).await.map_err(plain)?;
        Ok(Some((TableWrite { warehouse: self.clone(), name, entry, former, change }, files)))
    }

    fn destination(&self, table: &Table, former: Option<&Entry>, change: &Change) -> Result<Destination> {
        let (mode, replacing) = match change {
            Change::Create(_) if is_folder_of(former, table) => (SaveMode::Overwrite, Replacing::AnyFormat),
            Change::Create(IfExists::Replace) if !table.is_managed => (SaveMode::Overwrite, Replacing::OwnFormat),
            Change::Create(_) => (SaveMode::Error, Replacing::OwnFormat),
            Change::Append(_) => (SaveMode::Append, Replacing::OwnFormat),
            Change::OverwriteWritten => (SaveMode::OverwritePartitions, Replacing::OwnFormat),
            Change::Overwrite(selector) | Change::Truncate(selector) | Change::DropPartitions(selector) => {
                (SaveMode::Overwrite, Replacing::Partitions(selector.clone()))
            }
        };
        let path = self.path_of(&table.location)?;
        if is_pattern(&path) {
            return fail!(REFUSED, "the table's location {path} is a pattern, so it cannot be written to");
        }
        let mut options: Options = table.options.iter().collect();
        options.pass_over(&ONLY_FOR_READING);
        options.take_prefixed("allow");
        // The change says already which partitions are replaced.
        options.set("partitionOverwriteMode", "static");
        let format = Some(Format::of_provider(&table.format)?);
        let partition_by = table.partition_by.clone();
        Ok(Destination { path, mode, replacing, partition_by, format, options, ..Destination::default() })
    }
}

impl TableWrite {
    /// Publishes the files that the writers' output describes.
    pub async fn commit(self, files: FolderWrite, written: Vec<RecordBatch>) -> Result<()> {
        let locked = self.warehouse.lock().await?;
        match self.change {
            Change::Create(if_exists) => to_the_end(self.create(locked, files, written, if_exists)).await,
            _ => to_the_end(self.insert(locked, files, written)).await,
        }
    }

    async fn create(
        mut self,
        mut locked: Locked,
        files: FolderWrite,
        written: Vec<RecordBatch>,
        if_exists: IfExists,
    ) -> Result<()> {
        let name = &self.name;
        let former = locked.find(name).await?;
        if former.as_ref().map(Entry::id) != self.former.as_ref().map(Entry::id) {
            files.abandon().await;
            return match if_exists {
                IfExists::Keep => Ok(()),
                IfExists::Fail => Err(taken(name)),
                IfExists::Replace => {
                    fail!(FAILED, "another statement has meanwhile created or dropped the table {name}")
                }
            };
        }
        self.warehouse.existing_database(&name.database).await?;
        let table = table_in(name, &mut self.entry)?;
        table.partitions = folders_of(&files, &written)?.into_iter().map(|folder| (folder, None)).collect();
        let folder = self.warehouse.folder_of(table)?;
        let Some(former) = former else {
            files.commit(&written).await.map_err(plain)?;
            let stored = locked.store(name, &self.entry).await;
            if stored.is_err() && is_managed_and_unlisted(&self.entry, locked.find(name).await) {
                folders::delete(locked.stores(), &folder).await?;
            }
            return stored;
        };

        let mut marked = former.clone();
        table_in(name, &mut marked)?.is_being_replaced = true;
        locked.store(name, &marked).await?;
        let before = folders::files_in(locked.stores(), &folder).await?;
        let committed = files.commit(&written).await.map_err(plain);
        // A commit can fail after its rows have come to count.
        if committed.is_err() && have_same_rows(before, folders::files_in(locked.stores(), &folder).await?) {
            locked.store(name, &former).await?;
            return committed;
        }
        locked.store(name, &self.entry).await?;
        locked.delete_files_of(name, &former, Some(&self.entry)).await.and(committed)
    }

    async fn insert(self, mut locked: Locked, files: FolderWrite, written: Vec<RecordBatch>) -> Result<()> {
        let name = &self.name;
        let mut stored = locked.existing(name).await?;
        let place = |entry: &Entry| entry.table().map(|table| (table.location.clone(), table.is_being_replaced));
        if stored.id() != self.entry.id() || place(&stored) != place(&self.entry) {
            return fail!(FAILED, "the table {name} was replaced or moved while the rows were written");
        }
        let mut entry = stored.clone();
        let table = table_in(name, &mut entry)?;
        let mut added = folders_of(&files, &written)?;
        if let Change::Append(selector) | Change::Overwrite(selector) = &self.change
            && added.is_empty()
        {
            added.extend(selector.folder());
        }
        self.check_places(table, &added)?;
        for folder in &added {
            table.partitions.entry(folder.clone()).or_default();
        }
        if entry != stored {
            locked.store(name, &entry).await?;
            stored = entry.clone();
        }
        locked.confirm().await?;
        files.commit(&written).await.map_err(plain)?;

        if let Change::Overwrite(selector) | Change::DropPartitions(selector) = &self.change {
            let is_kept = |folder: &String| added.contains(folder) || !selector.matches(folder);
            table_in(name, &mut entry)?.partitions.retain(|folder, _| is_kept(folder));
        }
        if entry == stored { Ok(()) } else { locked.store(name, &entry).await }
    }

    /// Files are written only within the table's folder, where a partition that lies elsewhere would not find them.
    fn check_places(&self, table: &Table, added: &BTreeSet<String>) -> Result<()> {
        for (folder, location) in &table.partitions {
            let Some(location) = location else { continue };
            let is_emptied = match &self.change {
                Change::Overwrite(selector) | Change::Truncate(selector) => selector.matches(folder),
                _ => false,
            };
            let own = self.entry.selector().of_folder(folder);
            let borrowed = location.strip_prefix(&table.location).and_then(|rest| rest.strip_prefix('/'));
            if is_emptied || added.iter().any(|added| own.matches(added) || Some(added.as_str()) == borrowed) {
                return fail!(
                    UNSUPPORTED_FEATURE,
                    "the write would touch {folder}, a partition with a location of its own"
                );
            }
        }
        Ok(())
    }
}

fn folders_of(files: &FolderWrite, written: &[RecordBatch]) -> Result<BTreeSet<String>> {
    files.partitions_of(written).map_err(plain)
}

/// If the catalog cannot be read, the entry may have been stored after all, and its files must stay.
fn is_managed_and_unlisted(entry: &Entry, listed: Result<Option<Entry>>) -> bool {
    entry.table().is_some_and(|table| table.is_managed) && matches!(listed, Ok(None))
}

fn have_same_rows(before: Vec<Location>, after: Vec<Location>) -> bool {
    let data =
        |files: Vec<Location>| -> BTreeSet<_> { files.into_iter().filter(|file| !is_hidden(file.name())).collect() };
    data(before) == data(after)
}
