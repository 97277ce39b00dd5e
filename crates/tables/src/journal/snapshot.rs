//! A folder's files at one moment, although listing them takes time and commits go on meanwhile.
//!
//! The journal is read before and after the listing. Files of commits that did not count before are left out. Only an
//! overwrite that came to count in between forces a second listing, because the first may have missed what it removed.

use std::collections::{BTreeMap, HashMap, HashSet};

use datafusion::common::Result;
use futures::{StreamExt, TryStreamExt, stream};
use unskew_stores::{Location, REQUESTS_AT_ONCE, Stores, about};

use super::record::{self, FOLDER, Found, JOURNAL, Journal, Replaced, SUCCESS, State, WriteId};
use crate::data_file::DataFile;

const MAX_LISTINGS: usize = 50;

pub struct Snapshot {
    /// The files that count, hidden ones included.
    pub files: Vec<DataFile>,
    /// The files that will never count again, and that anyone may delete: replaced ones, and those of void commits.
    pub leftovers: Vec<DataFile>,
    /// The folders, above or below too, in which a commit was under way.
    pub unfinished: Vec<Location>,
}

/// For each folder that may have a journal, whether the listing showed one.
type Candidates = BTreeMap<Location, bool>;

impl Snapshot {
    pub async fn of_folder(stores: &Stores, folder: &Location) -> Result<Self> {
        Self::take(stores, folder, || list_all(stores, folder)).await
    }

    /// `list` gives some or all of the files within `folder`.
    pub async fn take<F>(stores: &Stores, folder: &Location, list: impl Fn() -> F) -> Result<Self>
    where
        F: Future<Output = Result<Vec<DataFile>>>,
    {
        let mut candidates: Candidates = folder.enclosing_tables().map(|folder| (folder, false)).collect();
        for _ in 0..MAX_LISTINGS {
            let before = read_all(stores, &candidates).await?;
            let listed = list().await?;
            if note_journals(&listed, &mut candidates) {
                continue;
            }
            let after = read_all(stores, &candidates).await?;
            let mut view = View::default();
            let mut journals = candidates.keys().zip(before.iter().zip(&after));
            if journals.all(|(folder, (before, after))| view.add(folder, before, after)) {
                return Ok(view.of(listed));
            }
        }
        Err(about(folder, "the folder is overwritten faster than it can be listed"))
    }
}

/// Every file within a folder, whether it counts or not.
pub async fn list_all(stores: &Stores, folder: &Location) -> Result<Vec<DataFile>> {
    let found = folder.store(stores)?.list(Some(&folder.path()?));
    found.map_ok(|found| DataFile::listed(folder, found)).try_collect().await.map_err(|error| about(folder, error))
}

/// Whether the listing shows a journal's folder that was not known before.
fn note_journals(listed: &[DataFile], candidates: &mut Candidates) -> bool {
    let known = candidates.len();
    for file in listed {
        if let Some(folder) = journal_folder_of(&file.location) {
            let is_journal = file.location.below(&folder) == Some(JOURNAL);
            *candidates.entry(folder).or_default() |= is_journal;
        }
    }
    candidates.len() > known
}

/// For a journal or a staged file, the folder that it belongs to.
fn journal_folder_of(file: &Location) -> Option<Location> {
    let path = file.as_str();
    let (start, _) = path.match_indices(FOLDER).find(|(start, _)| {
        let before = &path[..*start];
        let after = &path[start + FOLDER.len()..];
        (before.is_empty() || before.ends_with('/')) && after.starts_with("/_")
    })?;
    Some(file.at(path[..start].trim_end_matches('/')))
}

async fn read_all(stores: &Stores, candidates: &Candidates) -> Result<Vec<Journal>> {
    let read = |(folder, is_listed): (Location, bool)| async move {
        match record::read(stores, &folder).await? {
            Found::Journal(stored) => Ok(stored.journal),
            Found::Denied(error) if is_listed => Err(about(folder.join(JOURNAL), error)),
            Found::Denied(_) | Found::Nothing => Ok(Journal::default()),
        }
    };
    stream::iter(candidates.clone()).map(read).buffered(REQUESTS_AT_ONCE).try_collect().await
}

/// What the journals say does not count.
#[derive(Default)]
struct View<'a> {
    uncounted: HashSet<&'a str>,
    /// Those of the uncounted writes that cannot come to count.
    void: HashSet<&'a str>,
    replaced: HashMap<Location, &'a Replaced>,
    /// A `_SUCCESS` that a first commit put just before it came to count.
    early_markers: HashSet<Location>,
    unfinished: Vec<Location>,
}

impl<'a> View<'a> {
    /// `false` if a listing between these two states of a folder's journal cannot be trusted.
    fn add(&mut self, folder: &Location, before: &'a Journal, after: &'a Journal) -> bool {
        let counted = |write| before.commit_of(write).is_some_and(|commit| commit.state.counts());
        let is_new = |commit: &&record::Commit| commit.number > before.last_number();
        // Commits were forgotten meanwhile, or the journal was deleted with its folder.
        let is_continued = before.commits.last().is_none_or(|last| after.commit_of(&last.write).is_some())
            && after.commits.iter().find(is_new).is_none_or(|first| first.number == before.last_number() + 1);
        let has_replaced = after.commits.iter().any(|commit| commit.replaces && !counted(&commit.write));
        if !is_continued || has_replaced {
            return false;
        }
        for commit in before.commits.iter().chain(&after.commits) {
            if !counted(&commit.write) {
                self.uncounted.insert(commit.write.as_str());
            }
            if let State::Removing(files) = &commit.state {
                self.replaced.extend(files.iter().map(|file| (folder.join(&file.name), file)));
            }
        }
        let void = after.commits.iter().filter(|commit| commit.state == State::Void);
        self.void.extend(void.map(|commit| commit.write.as_str()));
        if before.commits.last().is_some_and(|last| last.state == State::Adding && !last.was_marked) {
            self.early_markers.insert(folder.join(SUCCESS));
        }
        if after.is_unfinished() || before.commits != after.commits {
            self.unfinished.push(folder.clone());
        }
        true
    }

    fn excludes(&self, file: &DataFile) -> bool {
        WriteId::in_name_of(&file.location).is_some_and(|write| self.uncounted.contains(write))
            || self.is_replaced(file)
    }

    fn is_leftover(&self, file: &DataFile) -> bool {
        WriteId::in_name_of(&file.location).is_some_and(|write| self.void.contains(write)) || self.is_replaced(file)
    }

    fn is_replaced(&self, file: &DataFile) -> bool {
        self.replaced.get(&file.location).is_some_and(|replaced| replaced.has_version_of(file))
    }

    fn of(self, mut listed: Vec<DataFile>) -> Snapshot {
        listed
            .retain(|file| journal_folder_of(&file.location).is_none() && !self.early_markers.contains(&file.location));
        let excluded = listed.extract_if(.., |listed| self.excludes(listed));
        let leftovers = excluded.filter(|file| self.is_leftover(file)).collect();
        Snapshot { files: listed, leftovers, unfinished: self.unfinished }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn folder() -> Location {
        Location::parse("s3://lake/t").unwrap()
    }

    fn file_of(write: &WriteId) -> DataFile {
        DataFile {
            location: folder().join(&write.file_name(0, "a.parquet")),
            size: 1,
            version: None,
            modified: Default::default(),
        }
    }

    fn with(journal: &Journal, write: &WriteId, state: State) -> Journal {
        let mut journal = journal.clone().claimed_by(write, true);
        let commit = journal.commits.last_mut().unwrap();
        commit.replaces = matches!(state, State::Removing(_));
        commit.state = state;
        journal
    }

    #[test]
    fn an_append_during_the_listing_is_left_out() {
        let [old, new] = [WriteId::random(), WriteId::random()];
        let before = with(&Journal::default(), &old, State::Done);
        let after = with(&before, &new, State::Done);
        let mut view = View::default();
        assert!(view.add(&folder(), &before, &after));
        assert!(!view.excludes(&file_of(&old)) && view.excludes(&file_of(&new)));
        assert!(!view.is_leftover(&file_of(&new)) && view.unfinished == [folder()]);
    }

    #[test]
    fn an_overwrite_during_the_listing_forces_another_and_one_before_it_hides_the_old_files() {
        let [old, new] = [WriteId::random(), WriteId::random()];
        let before = with(&Journal::default(), &old, State::Done);
        let after = with(&before, &new, State::Removing(vec![Replaced::new(&folder(), &file_of(&old))]));
        assert!(!View::default().add(&folder(), &before, &after));

        let mut view = View::default();
        assert!(view.add(&folder(), &after, &after));
        assert!(view.excludes(&file_of(&old)) && !view.excludes(&file_of(&new)));
    }

    #[test]
    fn a_file_saved_again_under_a_replaced_name_counts() {
        let old = DataFile {
            location: folder().join("data.parquet"),
            size: 1,
            version: Some("1".to_owned()),
            modified: Default::default(),
        };
        let removing = State::Removing(vec![Replaced::new(&folder(), &old)]);
        let journal = with(&Journal::default(), &WriteId::random(), removing);
        let mut view = View::default();
        assert!(view.add(&folder(), &journal, &journal));
        assert!(view.excludes(&old) && !view.excludes(&DataFile { version: Some("2".to_owned()), ..old }));
    }
}
