//! Publishes a write's files in a folder, whole or not at all. The `journal` module says how readers see that as one step.
//!
//! `_SUCCESS` is absent from the first change to the last, while other engines would see a mixture. An addition comes to
//! count with the very last step, so that a run which did not report success can simply be repeated.

use std::sync::Arc;
use std::time::Duration;

use datafusion::common::{DataFusionError, Result};
use futures::{FutureExt, StreamExt, stream};
use object_store::ObjectStoreExt;
use tokio_util::sync::CancellationToken;
use unskew_stores::{Location, REQUESTS_AT_ONCE, Stores, about};

use super::destination::Receipt;
use super::existing::Target;
use super::remove::remove;
use super::staged::StagedFile;
use super::staging::Staging;
use crate::background::pause_up_to;
use crate::data_file::DataFile;
use crate::journal::{Owner, Replaced, SUCCESS, Snapshot, State, WriteId, list_all};
use crate::listing::Sighting;

/// How often the steps are tried that follow a decision, be it to commit or to give up.
const ATTEMPTS: usize = 3;
const BACKING_OFF: Duration = Duration::from_millis(300);

pub struct Commit {
    pub stores: Arc<Stores>,
    pub target: Target,
    pub write: WriteId,
    pub staging: Staging,
    pub files: Vec<StagedFile>,
    /// For a result without rows, a file that keeps its columns.
    pub placeholder: Option<StagedFile>,
    pub marks_success: bool,
    pub inputs: Vec<Arc<Sighting>>,
    pub receipt: Receipt,
    /// Obeyed up to the step that makes the files count.
    pub cancellation: CancellationToken,
}

impl Commit {
    pub async fn run(mut self) -> Result<()> {
        let outcome = self.commit().await;
        match outcome {
            Ok(()) => self.receipt.sign(),
            // The first error is the one to tell, and the next write clears what is left.
            Err(_) => drop(self.staging.clear(&[]).await),
        }
        outcome
    }

    async fn commit(&mut self) -> Result<()> {
        let (owner, snapshot) = self.claim().await?;
        let decided = self.add_files(&owner, snapshot).await;
        let replaced = match decided {
            Ok(replaced) => replaced,
            Err(error) => return Err(self.give_up(&owner, error).await),
        };
        let state = if replaced.is_empty() {
            State::Done
        } else {
            State::Removing(replaced.iter().map(|file| Replaced::new(self.folder(), file)).collect())
        };
        if let Err(error) = owner.advance(state).await
            && !owner.has_committed().await.map_err(|cause| self.undecided(&error, cause))?
        {
            return Err(self.give_up(&owner, error).await);
        }
        if replaced.is_empty() { Ok(()) } else { self.remove_replaced(&owner, replaced).await }
    }

    fn folder(&self) -> &Location {
        &self.target.folder
    }

    async fn claim_folder(&self, folder: &Location, write: &WriteId) -> Result<Owner> {
        Owner::claim(&self.stores, folder, write, &|| self.cancellation.is_cancelled()).await
    }

    /// A table and one of its partitions each have a journal if both are written to. Each writer claims its own and then
    /// looks at the other's, so at least one of two sees the other, and makes way.
    async fn claim(&self) -> Result<(Owner, Snapshot)> {
        loop {
            let owner = self.claim_folder(self.folder(), &self.write).await?;
            let snapshot = match Snapshot::of_folder(&self.stores, self.folder()).await {
                Ok(snapshot) => snapshot,
                Err(error) => return Err(self.give_up(&owner, error).await),
            };
            let Some(busy) = snapshot.unfinished.iter().find(|folder| *folder != self.folder()) else {
                return Ok((owner, snapshot));
            };
            take_back(&self.stores, &owner, self.folder(), &owner.withdraw().await?).await?;
            drop(owner);
            // Claiming the other folder waits for its writer, or clears up after a dead one.
            let visit = WriteId::random();
            take_back(&self.stores, &self.claim_folder(busy, &visit).await?, busy, &visit).await?;
            pause_up_to(BACKING_OFF).await;
        }
    }

    /// Does all that can be taken back. Gives the files that are to be replaced.
    async fn add_files(&mut self, owner: &Owner, snapshot: Snapshot) -> Result<Vec<DataFile>> {
        let existing = self.target.examine(&snapshot.files)?;
        if !existing.outlasts_an_empty_write() {
            self.files.extend(self.placeholder.take());
        }
        let replaced = existing.replaced_by(self.files.iter().map(|staged| &staged.file))?;
        self.refuse_lost_update(&replaced)?;

        owner.confirm().await?;
        set_marker(&self.stores, self.folder(), false).await?;
        let void = owner.commits().await.into_iter().filter(|commit| commit.state == State::Void);
        // What is only staged harms no reader, so it need not stop this write.
        let _ = self.staging.clear_abandoned(&void.map(|commit| commit.write).collect::<Vec<_>>()).await;
        remove(&self.stores, self.folder(), locations(snapshot.leftovers)).await?;
        self.publish(!replaced.is_empty()).await?;
        let _ = self.staging.clear(&self.files).await;
        self.check_cancellation()?;
        if replaced.is_empty() && self.marks_success {
            owner.confirm().await?;
            set_marker(&self.stores, self.folder(), true).await?;
            self.check_cancellation()?;
        }
        Ok(replaced)
    }

    /// A query that rewrites a table from its own rows must not replace rows that came after it had read them.
    fn refuse_lost_update(&self, replaced: &[DataFile]) -> Result<()> {
        if replaced.iter().any(|file| self.inputs.iter().any(|input| input.has_missed(&file.location))) {
            let cause = "another write changed the table after this query read it, and its rows would be lost";
            return Err(about(self.folder(), format!("{cause}; read the table again")));
        }
        Ok(())
    }

    /// After a failure no file is begun, but those under way are awaited, so that none arrives after being taken back.
    async fn publish(&self, is_only_copy: bool) -> Result<()> {
        let stop = self.cancellation.child_token();
        let publish = async |file: &StagedFile| {
            if stop.is_cancelled() { Ok(()) } else { file.publish(&self.stores, is_only_copy).await }
        };
        let moves: Vec<_> = self.files.iter().map(|file| publish(file).boxed()).collect();
        let mut moves = stream::iter(moves).buffer_unordered(REQUESTS_AT_ONCE);
        let mut outcome = Ok(());
        while let Some(moved) = moves.next().await {
            if moved.is_err() {
                stop.cancel();
                outcome = outcome.and(moved);
            }
        }
        outcome.and(self.check_cancellation())
    }

    fn check_cancellation(&self) -> Result<()> {
        if self.cancellation.is_cancelled() {
            return Err(about(self.folder(), "the write was cancelled"));
        }
        Ok(())
    }

    async fn remove_replaced(&self, owner: &Owner, replaced: Vec<DataFile>) -> Result<()> {
        let replaced = locations(replaced);
        let removed = persistently(|| remove(&self.stores, self.folder(), replaced.clone())).await;
        let finish = || async {
            owner.confirm().await?;
            set_marker(&self.stores, self.folder(), self.marks_success).await?;
            owner.advance(State::Done).await
        };
        let Err(error) = removed else {
            // Every reader now sees the new rows alone. Whoever has taken the folder over finishes the rest.
            if persistently(finish).await.is_err() {
                let _ = owner.resign().await;
            }
            return Ok(());
        };
        let _ = owner.resign().await;
        let state = "the new rows count, but other engines also see the old ones until the next write removes them";
        Err(about(self.folder(), format!("{state} ({})", error.message())))
    }

    async fn give_up(&self, owner: &Owner, error: DataFusionError) -> DataFusionError {
        let taken_back = persistently(|| take_back(&self.stores, owner, self.folder(), &self.write)).await;
        if taken_back.is_err() {
            // Our files do not count either way. The journal and the marker may be another writer's by now.
            let _ = owner.resign().await;
            let _ = remove_files_of(&self.stores, self.folder(), &self.write).await;
        }
        error
    }

    fn undecided(&self, error: &DataFusionError, cause: DataFusionError) -> DataFusionError {
        let state = "either all of the rows were written or none; look at the table before running the write again";
        about(self.folder(), format!("{state} ({}; {})", error.message(), cause.message()))
    }
}

/// Ends an owner's commit as void, and leaves the folder as it last counted, for other engines too.
async fn take_back(stores: &Stores, owner: &Owner, folder: &Location, write: &WriteId) -> Result<()> {
    let leftovers = Snapshot::of_folder(stores, folder).await?.leftovers;
    owner.confirm().await?;
    let mut unwanted = locations(leftovers);
    unwanted.extend(files_of(stores, folder, write).await?);
    if !unwanted.is_empty() {
        set_marker(stores, folder, false).await?;
        remove(stores, folder, unwanted).await?;
    }
    let was_marked = owner.commits().await.last().is_some_and(|ours| ours.was_marked);
    if owner.is_marked().await? != was_marked {
        set_marker(stores, folder, was_marked).await?;
    }
    owner.advance(State::Void).await
}

async fn files_of(stores: &Stores, folder: &Location, write: &WriteId) -> Result<Vec<Location>> {
    let files = list_all(stores, folder).await?.into_iter().map(|listed| listed.location);
    Ok(files.filter(|file| WriteId::in_name_of(file) == Some(write.as_str())).collect())
}

async fn remove_files_of(stores: &Stores, folder: &Location, write: &WriteId) -> Result<()> {
    remove(stores, folder, files_of(stores, folder, write).await?).await
}

async fn set_marker(stores: &Stores, folder: &Location, is_whole: bool) -> Result<()> {
    let marker = folder.join(SUCCESS);
    if !is_whole {
        return remove(stores, folder, vec![marker]).await;
    }
    match marker.local() {
        // A store would write it under another name first, which a kill could leave for readers to find.
        Some(path) => std::fs::write(path, "").map_err(|error| about(&marker, error)),
        None => marker
            .store(stores)?
            .put(&marker.path()?, Vec::new().into())
            .await
            .map(drop)
            .map_err(|error| about(&marker, error)),
    }
}

async fn persistently<F: Future<Output = Result<()>>>(step: impl Fn() -> F) -> Result<()> {
    for _ in 1..ATTEMPTS {
        if step().await.is_ok() {
            return Ok(());
        }
        pause_up_to(BACKING_OFF).await;
    }
    step().await
}

fn locations(files: Vec<DataFile>) -> Vec<Location> {
    files.into_iter().map(|file| file.location).collect()
}
