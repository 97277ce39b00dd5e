//! What a folder holds before a write: whether the write may go ahead, and which files it replaces.

use std::collections::HashSet;

use arrow::datatypes::{DataType, FieldRef};
use datafusion::common::{DataFusionError, Result};
use itertools::Itertools;
use unskew_stores::{Location, about, is_empty_name};

use super::destination::{Replacing, SaveMode};
use crate::conditions::{PATH_ALREADY_EXISTS, blame};
use crate::data_file::DataFile;
use crate::format::Format;
use crate::journal::SUCCESS;
use crate::listing::{LoggedTable, STREAM_LOG, is_hidden};
use crate::partitions::{Folders, HIDING_SUFFIXES};
use crate::text::Codec;

/// Ends the name of the file without rows that keeps the columns of an empty result.
pub const PLACEHOLDER: &str = "empty";

/// A folder, and the kind of files that a write puts there.
#[derive(Clone)]
pub struct Target {
    pub folder: Location,
    pub mode: SaveMode,
    pub replacing: Replacing,
    pub partition_columns: Vec<FieldRef>,
    /// Such as `snappy.parquet`.
    pub extension: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Data,
    Placeholder,
    /// A checksum, summary or marker that describes data files, and goes with them.
    Companion,
    /// Another program's work in progress, which is left alone.
    Litter,
    /// Nothing that a table of this format has.
    Foreign,
}

struct Entry<'a> {
    file: &'a DataFile,
    name: &'a str,
    kind: Kind,
}

impl Entry<'_> {
    fn folders(&self) -> Folders {
        folders_of(self.name)
    }
}

/// The files of a folder that a write has been found free to go ahead in.
pub struct Existing<'a> {
    target: &'a Target,
    entries: Vec<Entry<'a>>,
}

impl Target {
    pub fn examine<'a>(&'a self, files: &'a [DataFile]) -> Result<Existing<'a>> {
        let mut entries = Vec::new();
        for file in files {
            let Some(name) = file.location.below(&self.folder) else { continue };
            self.check_owner(name)?;
            entries.push(Entry { file, name, kind: self.kind_of(name) });
        }
        entries.iter().try_for_each(|entry| self.check(entry))?;
        Ok(Existing { target: self, entries })
    }

    fn kind_of(&self, path: &str) -> Kind {
        // The first name that is not a partition's.
        let (folders, file) = path.rsplit_once('/').unwrap_or(("", path));
        let mut names = folders.split_terminator('/').filter(|name| !is_empty_name(name));
        let folder = names.find(|name| is_hidden(name) || !name.contains('='));
        match folder {
            Some(folder) if is_litter(folder) => Kind::Litter,
            Some(_) => Kind::Foreign,
            None if is_litter(file) => Kind::Litter,
            None if is_companion(file) => Kind::Companion,
            None if is_hidden(file) || !self.has_our_format(file) => Kind::Foreign,
            None if is_placeholder(path) => Kind::Placeholder,
            None => Kind::Data,
        }
    }

    fn has_our_format(&self, file: &str) -> bool {
        let ours = format!("part.{}", self.extension);
        matches!(self.replacing, Replacing::AnyFormat)
            || extension_of(file) == extension_of(&ours)
            || Format::of_file(file).is_some_and(|format| Some(format) == Format::of_file(&ours))
    }

    /// Whether an overwrite is meant for the place where a file lies.
    fn covers(&self, name: &str) -> bool {
        match &self.replacing {
            Replacing::Partitions(selector) => selector.matches(name.rsplit_once('/').map_or("", |(folder, _)| folder)),
            Replacing::OwnFormat | Replacing::AnyFormat => true,
        }
    }

    /// Refuses a folder that the write cannot have a part in, whatever its data files are.
    fn check_owner(&self, name: &str) -> Result<()> {
        if self.mode == SaveMode::Error {
            return Err(exists(&self.folder));
        }
        if let Some((kind, _)) = LoggedTable::marked_by(name) {
            return Err(self.refusal(format!("this holds {kind}, which plain files would corrupt")));
        }
        if name.split('/').next() == Some(STREAM_LOG) {
            return Err(
                self.refusal("a stream writes this folder, and readers would not count rows that its log lacks")
            );
        }
        Ok(())
    }

    fn check(&self, entry: &Entry) -> Result<()> {
        let name = entry.name;
        // An addition leaves everything else alone, so it minds only what readers would take for the table's.
        let is_read = name.rsplit('/').skip(1).all(|folder| folder.contains('=')) && !name.split('/').any(is_hidden);
        let columns = || self.partition_columns.iter().map(|column| column.name().as_str());
        match (entry.kind, self.mode) {
            (Kind::Foreign, _) if is_read => Err(self
                .refusal(format!("the folder holds {name}, which is not of the output's format, so it is left alone"))),
            (Kind::Foreign, SaveMode::Overwrite) if self.covers(name) => {
                Err(self.refusal(format!("the folder holds {name}, which is no part of a table, so it is left alone")))
            }
            (Kind::Data, SaveMode::Append | SaveMode::OverwritePartitions)
                if !entry.folders().has_columns(columns()) =>
            {
                Err(self.refusal(format!("{name} is partitioned by other columns than this output")))
            }
            _ => Ok(()),
        }
    }

    fn refusal(&self, cause: impl std::fmt::Display) -> DataFusionError {
        about(&self.folder, cause)
    }
}

impl Existing<'_> {
    fn has(&self, kind: Kind) -> bool {
        self.entries.iter().any(|entry| entry.kind == kind)
    }

    /// Whether the folder would still show its columns after a write of no rows.
    pub fn outlasts_an_empty_write(&self) -> bool {
        self.target.mode != SaveMode::Overwrite && (self.has(Kind::Data) || self.has(Kind::Placeholder))
    }

    /// How the partitions that stay spell their columns. Some engines refuse `DAY=1` beside `day=2`.
    pub fn column_spellings(&self) -> Option<Vec<String>> {
        let first =
            self.entries.iter().find(|entry| entry.kind == Kind::Data && self.target.mode != SaveMode::Overwrite)?;
        Some(first.folders().columns().map(str::to_owned).collect())
    }

    /// The files that make way for the `new` ones.
    pub fn replaced_by<'a>(&self, new: impl Iterator<Item = &'a Location>) -> Result<Vec<DataFile>> {
        let Target { folder, mode, .. } = self.target;
        let types = self.partition_types();
        let new = new.filter_map(|file| file.below(folder)).map(|name| folders_of(name).identity(&types));
        let written: HashSet<_> = new.collect();
        let is_replaced = |entry: &&Entry| match (entry.kind, mode) {
            (Kind::Litter | Kind::Foreign, _) => false,
            (_, SaveMode::Overwrite) => entry.name != SUCCESS && self.target.covers(entry.name),
            // Readers refuse a file that lies beside partitions.
            (Kind::Placeholder, _) => !types.is_empty() && !written.is_empty(),
            (_, SaveMode::OverwritePartitions) => {
                let folders = entry.folders();
                folders.columns().count() == types.len() && written.contains(&folders.identity(&types))
            }
            (_, SaveMode::Append | SaveMode::Error) => false,
        };
        let replaced = self.entries.iter().filter(is_replaced).map(|entry| entry.file.clone()).collect_vec();
        self.refuse_links(&replaced)?;
        Ok(replaced)
    }

    /// The result's types, but text where the folders hold other values: beside `k=A`, `k=01` is not `k=1`.
    fn partition_types(&self) -> Vec<DataType> {
        let stored = self.entries.iter().filter(|entry| entry.kind == Kind::Data).map(Entry::folders).collect_vec();
        let type_of = |(position, column): (usize, &FieldRef)| {
            let is_text = stored.iter().any(|folders| folders.is_beyond(position, column.data_type()));
            if is_text { DataType::Utf8 } else { column.data_type().clone() }
        };
        self.target.partition_columns.iter().enumerate().map(type_of).collect()
    }

    /// The files behind a link to a folder are some other table's too.
    fn refuse_links(&self, replaced: &[DataFile]) -> Result<()> {
        let Some(table) = self.target.folder.local() else { return Ok(()) };
        for folder in replaced.iter().filter_map(|file| file.location.parent()?.local()).unique() {
            if let Some(link) =
                folder.ancestors().take_while(|folder| *folder != table).find(|folder| folder.is_symlink())
            {
                return Err(self.target.refusal(format!("{} is a link, so its files are left alone", link.display())));
            }
        }
        Ok(())
    }
}

pub fn exists(output: &Location) -> DataFusionError {
    blame(PATH_ALREADY_EXISTS, output, "the output exists already; choose another path, or a mode such as overwrite")
}

fn folders_of(path: &str) -> Folders {
    Folders::parse(path.rsplit_once('/').map_or("", |(folders, _)| folders).split('/'))
}

/// The last one that is not a codec's.
fn extension_of(name: &str) -> Option<&str> {
    name.split_once('.')?.1.rsplit('.').nth(usize::from(Codec::of_file(name).is_some()))
}

fn is_placeholder(path: &str) -> bool {
    path.starts_with("part-00000-")
        && path.split('.').next().is_some_and(|stem| stem.ends_with(&format!("-{PLACEHOLDER}")))
}

fn is_companion(name: &str) -> bool {
    matches!(name, SUCCESS | "_metadata" | "_common_metadata")
        || name.starts_with("_started_")
        || name.starts_with("_committed_")
        || (name.starts_with('.') && name.ends_with(".crc"))
}

fn is_litter(name: &str) -> bool {
    let prefixes = ["_temporary", ".spark-staging", ".hive-staging", "__magic", ".DS_Store", ".nfs"];
    prefixes.iter().any(|prefix| name.starts_with(prefix))
        || HIDING_SUFFIXES.iter().any(|suffix| name.ends_with(suffix))
        || (name.starts_with('.') && name.contains(".unskew-"))
}
