//! What a read found in a folder, so that a write can tell which files came after it.

use std::collections::HashSet;

use unskew_stores::Location;

use super::glob::Glob;
use super::names::is_hidden;
use crate::data_file::DataFile;

#[derive(Debug)]
pub struct Sighting {
    folder: Location,
    /// The part of the folder that was read, if not all.
    glob: Option<Glob>,
    /// Relative to the folder.
    names: HashSet<String>,
}

impl Sighting {
    pub(super) fn new(folder: &Location, glob: Option<Glob>, files: &[DataFile]) -> Self {
        let names = files.iter().filter_map(|listed| listed.location.below(folder)).map(str::to_owned).collect();
        Self { folder: folder.clone(), glob, names }
    }

    /// Whether the read would have taken this file, had it been there.
    pub(crate) fn has_missed(&self, file: &Location) -> bool {
        let Some(name) = file.below(&self.folder) else { return false };
        !self.names.contains(name)
            && !name.split('/').any(is_hidden)
            && self.glob.as_ref().is_none_or(|glob| glob.matching_start(name).is_some())
    }
}
