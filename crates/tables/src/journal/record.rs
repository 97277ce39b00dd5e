//! The journal as it is stored.

use std::sync::LazyLock;

use chrono::{DateTime, Utc};
use datafusion::common::Result;
use object_store::{ObjectStoreExt, UpdateVersion};
use regex::Regex;
use serde::{Deserialize, Serialize};
use unskew_stores::{Location, Stores, about};

use crate::data_file::DataFile;

/// Holds the journal and the staged files. Every name within it is hidden too, because Spark's glob `*` matches it.
pub const FOLDER: &str = "_unskew";
pub const JOURNAL: &str = "_unskew/_journal";
/// Tells other engines that the folder is whole.
pub const SUCCESS: &str = "_SUCCESS";

const FORMAT_VERSION: u32 = 1;
/// A reader lists again if this many commits began while it was listing.
const COMMITS_KEPT: usize = 100;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct WriteId(String);

impl WriteId {
    pub fn random() -> Self {
        Self(uuid::Uuid::new_v4().simple().to_string())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// `rest` tells the file from the others of its task.
    pub fn file_name(&self, task: usize, rest: &str) -> String {
        format!("part-{task:05}-{}-{rest}", self.0)
    }

    /// The inverse of [`Self::file_name`]. For another engine's file it gives some text that is no id of ours.
    pub fn in_name_of(file: &Location) -> Option<&str> {
        file.name().strip_prefix("part-")?.split('-').nth(1)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Journal {
    version: u32,
    /// In an object store, a number that the owner keeps raising to show that it lives. `None` if there is no owner.
    pub lease: Option<u64>,
    /// Oldest first.
    pub commits: Vec<Commit>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Commit {
    pub number: u64,
    pub write: WriteId,
    pub state: State,
    /// Whether it removed files.
    pub replaces: bool,
    /// Whether the folder had its `_SUCCESS` before, and so gets it back if the commit fails.
    pub was_marked: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    /// Its files are arriving, and do not count yet.
    Adding,
    /// Its files count, and these no longer do.
    Removing(Vec<Replaced>),
    Done,
    /// Its files never count, even if one arrives late from a writer that was only paused.
    Void,
}

impl State {
    pub fn counts(&self) -> bool {
        matches!(self, State::Removing(_) | State::Done)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Replaced {
    /// Relative to the journal's folder, so that the folder can be moved.
    pub name: String,
    /// Tells the file from one that a user later saves under the same name.
    pub version: Option<String>,
}

impl Replaced {
    pub fn new(folder: &Location, file: &DataFile) -> Self {
        // A name with a UUID is never used again. Its version is left out, because a copy of the folder has other ones.
        static UUID: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new("[0-9a-f]{8}(-?[0-9a-f]{4}){3}").ok());
        let is_unique = UUID.as_ref().is_some_and(|uuid| uuid.is_match(file.location.name()));
        let name = file.location.below(folder).unwrap_or_default().to_owned();
        Self { name, version: file.version.clone().filter(|_| !is_unique) }
    }

    pub fn has_version_of(&self, file: &DataFile) -> bool {
        self.version.is_none() || self.version == file.version
    }
}

impl Journal {
    pub fn last_number(&self) -> u64 {
        self.commits.last().map_or(0, |commit| commit.number)
    }

    pub fn commit_of(&self, write: &WriteId) -> Option<&Commit> {
        self.commits.iter().find(|commit| commit.write == *write)
    }

    /// Whether a writer is at work, or left its work half done.
    pub fn is_unfinished(&self) -> bool {
        self.commits.last().is_some_and(|commit| matches!(commit.state, State::Adding | State::Removing(_)))
    }

    /// The journal once `write` has taken the folder. `is_marked` says whether `_SUCCESS` is there now.
    pub fn claimed_by(mut self, write: &WriteId, is_marked: bool) -> Self {
        let number = self.last_number() + 1;
        let was_marked = match self.commits.last_mut() {
            Some(last) if last.state == State::Adding => {
                last.state = State::Void;
                last.was_marked
            }
            Some(Commit { state: State::Removing(_), .. }) => true,
            _ => is_marked,
        };
        self.commits.retain(|commit| commit.write != *write);
        self.commits.push(Commit { number, write: write.clone(), state: State::Adding, replaces: false, was_marked });
        let surplus = self.commits.len().saturating_sub(COMMITS_KEPT);
        // A commit that is still removing is the only record of files that must not count.
        let is_forgettable = |commit: &mut Commit| !matches!(commit.state, State::Removing(_));
        self.commits.extract_if(..surplus, is_forgettable).for_each(drop);
        Self { version: FORMAT_VERSION, lease: Some(0), commits: self.commits }
    }
}

/// A journal as it was read.
pub struct Stored {
    pub journal: Journal,
    pub version: UpdateVersion,
    pub modified: DateTime<Utc>,
}

pub enum Found {
    Journal(Stored),
    Nothing,
    /// S3 also says this of a key that does not exist, to whoever may list only a part of the bucket.
    Denied(object_store::Error),
}

pub async fn read(stores: &Stores, folder: &Location) -> Result<Found> {
    let location = folder.join(JOURNAL);
    let found = match location.store(stores)?.get(&location.path()?).await {
        Ok(found) => found,
        Err(object_store::Error::NotFound { .. }) => return Ok(Found::Nothing),
        Err(error @ object_store::Error::PermissionDenied { .. }) => return Ok(Found::Denied(error)),
        Err(error) => return Err(about(&location, error)),
    };
    let version = UpdateVersion { e_tag: found.meta.e_tag.clone(), version: found.meta.version.clone() };
    let modified = found.meta.last_modified;
    let bytes = found.bytes().await.map_err(|error| about(&location, error))?;
    let journal = parse(&bytes).map_err(|cause| about(&location, cause))?;
    Ok(Found::Journal(Stored { journal, version, modified }))
}

fn parse(bytes: &[u8]) -> Result<Journal, String> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u32,
    }
    let damaged = |error| format!("the folder's journal is damaged, so it is not known which files count ({error})");
    match serde_json::from_slice(bytes).map_err(damaged)? {
        Versioned { version: FORMAT_VERSION } => serde_json::from_slice(bytes).map_err(damaged),
        Versioned { version } => Err(format!("the journal has format {version}, which needs a newer unskew")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn format_1_opens_and_a_later_one_is_refused() {
        let stored = br#"{"version": 1, "lease": null, "commits": [
            {"number": 7, "write": "ab", "state": "void", "replaces": false, "was_marked": true},
            {"number": 8, "write": "cd", "state": {"removing": [{"name": "k=1/a.parquet", "version": "x"}]},
             "replaces": true, "was_marked": true}]}"#;
        let journal = parse(stored).unwrap();
        assert!(journal.is_unfinished() && journal.last_number() == 8);
        assert!(parse(br#"{"version": 2}"#).unwrap_err().contains("newer unskew"));
        assert!(parse(b"").unwrap_err().contains("damaged"));
    }

    #[test]
    fn a_claim_voids_an_adding_commit_and_remembers_its_marker() {
        let killed = WriteId::random();
        let next = WriteId::random();
        let journal = Journal::default().claimed_by(&killed, true).claimed_by(&next, false);
        assert_eq!(journal.commit_of(&killed).unwrap().state, State::Void);
        assert!(journal.commit_of(&next).unwrap().was_marked);
    }

    #[test]
    fn old_commits_are_forgotten_unless_they_still_hide_files() {
        let removing = WriteId::random();
        let mut journal = Journal::default().claimed_by(&removing, true);
        journal.commits[0].state = State::Removing(Vec::new());
        for _ in 0..2 * COMMITS_KEPT {
            journal = journal.claimed_by(&WriteId::random(), true);
        }
        assert!(journal.commits.len() <= COMMITS_KEPT + 1 && journal.commit_of(&removing).is_some());
    }
}
