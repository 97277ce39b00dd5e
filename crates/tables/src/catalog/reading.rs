//! Opens a table of the warehouse, with the files that belong to it at one moment.

use std::sync::Arc;

use unskew_plan::{Result, fail};
use unskew_values::arrow_schema;

use super::conditions::{FAILED, plain};
use super::entry::{Entry, Table, TableName};
use super::tables::missing;
use super::warehouse::Warehouse;
use crate::context::Context;
use crate::format::Format;
use crate::listing::Registration;
use crate::options::Options;
use crate::source::Source;
use crate::table::{FileTable, open_registered};

const MAX_ATTEMPTS: usize = 50;

/// A table has one list of options, for reading and for writing.
const ONLY_FOR_WRITING: [&str; 11] = [
    "codec",
    "compression",
    "escapeQuotes",
    "extension",
    "ignoreNullFields",
    "mapreduce.fileoutputcommitter.marksuccessfuljobs",
    "maxRecordsPerFile",
    "overwriteSchema",
    "partitionOverwriteMode",
    "quoteAll",
    "writeNonAsciiCharacterAsCodePoint",
];

pub struct Opened {
    pub entry: Entry,
    /// A view has none.
    pub files: Option<Arc<FileTable>>,
}

impl Warehouse {
    /// `options` are those of one query, which override the table's.
    pub async fn open(
        &self,
        context: &Context,
        name: &TableName,
        options: &[(String, String)],
    ) -> Result<Option<Opened>> {
        for _ in 0..MAX_ATTEMPTS {
            let Some(mut entry) = self.settled_entry(name).await? else { return Ok(None) };
            let Some(table) = entry.table() else { return Ok(Some(Opened { entry, files: None })) };
            let files = self.open_files(context, name, &entry, table, options).await;
            // Otherwise the listing may hold files of partitions, or of a whole table, that the entry does not know.
            if self.entry(name).await?.as_ref() == Some(&entry) {
                let files = files?;
                if files.lake().is_some() {
                    entry.columns = files.fields();
                }
                return Ok(Some(Opened { files: Some(files), entry }));
            }
        }
        fail!(FAILED, "the table {name} changes faster than it can be listed")
    }

    /// Waits out a replacement that is under way.
    async fn settled_entry(&self, name: &TableName) -> Result<Option<Entry>> {
        let is_unsettled =
            |entry: &Option<Entry>| entry.as_ref().and_then(Entry::table).is_some_and(|table| table.is_being_replaced);
        let entry = self.entry(name).await?;
        if !is_unsettled(&entry) {
            return Ok(entry);
        }
        let entry = self.lock().await?.find(name).await?;
        if is_unsettled(&entry) {
            return fail!(FAILED, "a process ended while it replaced the table {name}; replace it again, or drop it");
        }
        Ok(entry)
    }

    async fn open_files(
        &self,
        context: &Context,
        name: &TableName,
        entry: &Entry,
        table: &Table,
        options: &[(String, String)],
    ) -> Result<Arc<FileTable>> {
        let root = self.folder_of(table)?;
        if table.logged_format().is_some() {
            return open_registered(context, table.source(root.to_string(), options)?, None).await.map_err(plain);
        }
        let mut partitions = Vec::new();
        for folder in table.partitions.keys() {
            partitions.push((folder.clone(), self.partition_folder(table, folder)?));
        }
        let mut source = table.source(root.to_string(), options)?;
        source.schema = Some(Arc::new(arrow_schema(&entry.columns)));
        let registration = Registration {
            warehouse: self.root.clone(),
            database: name.database.clone(),
            table: name.table.clone(),
            options: options.to_vec(),
            partitions: (!table.partition_by.is_empty()).then_some(partitions),
        };
        open_registered(context, source, Some(Arc::new(registration))).await.map_err(plain)
    }
}

impl Table {
    /// How the files at a path are read under this table's format and options, and some more.
    pub fn source(&self, path: String, more: &[(String, String)]) -> Result<Source> {
        let more = more.iter().map(|(name, value)| (name, value));
        let mut options: Options = self.options.iter().chain(more).collect();
        options.pass_over(&ONLY_FOR_WRITING);
        options.take_prefixed("parquet.");
        Ok(Source { paths: vec![path], format: Some(Format::of_provider(&self.format)?), schema: None, options })
    }
}

/// Makes every plan that holds these files read the table's present rows. Files that no catalog or log names are left as they are.
pub async fn refresh(files: &FileTable) -> Result<()> {
    if files.lake().is_some() {
        return files.refresh().await.map_err(plain);
    }
    let Some((context, registration)) = files.registration() else { return Ok(()) };
    let warehouse = Warehouse { stores: Arc::clone(&context.stores), root: registration.warehouse.clone() };
    let name = TableName::new(&registration.database, &registration.table);
    let newer = warehouse.open(context, &name, &registration.options).await?.and_then(|opened| opened.files);
    files.continue_as(newer.ok_or_else(|| missing(&name))?).map_err(plain)
}
