//! The one writer that may change a folder and its journal.
//!
//! On disk that is whoever holds a lock file, which the system frees when its process dies. In an object store it is
//! whoever last put the journal on condition that it was unchanged. That owner keeps putting it, and loses it to the next
//! writer by falling silent. A wrong guess about its death does no harm: its next put fails, and its files never count.

use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use chrono::{TimeDelta, Utc};
use datafusion::common::{DataFusionError, Result};
use object_store::{ObjectStoreExt, PutMode, UpdateVersion};
use tokio::sync::Mutex;
use tokio_util::task::AbortOnDropHandle;
use unskew_stores::{Location, Stores, about};

use super::disk::{replace_file, try_lock};
use super::record::{self, Commit, Found, JOURNAL, Journal, SUCCESS, State, Stored, WriteId};
use crate::background::{blocking, pause_up_to};

const RENEWAL: Duration = Duration::from_secs(1);
/// An owner that a waiting writer sees silent for this long is taken for dead.
const SILENCE: Duration = Duration::from_secs(10);
/// A lease this old needs no watching. S3 refuses a client whose clock is off by less.
const LONG_AGO: TimeDelta = TimeDelta::minutes(20);
const LOCK_POLL: Duration = Duration::from_millis(20);
const LEASE_POLL: Duration = Duration::from_millis(400);

pub struct Owner {
    journal: Arc<Mutex<Held>>,
    _renewing: Option<AbortOnDropHandle<()>>,
}

/// The journal as its owner last put it.
struct Held {
    stores: Arc<Stores>,
    folder: Location,
    write: WriteId,
    journal: Journal,
    guard: Guard,
}

enum Guard {
    Lock {
        _file: File,
        journal: PathBuf,
    },
    /// The version to put over. `None` while there is no journal.
    Lease(Option<UpdateVersion>),
}

impl Owner {
    /// Waits for the folder, and begins a commit of `write` in it. Gives up once `is_cancelled`.
    pub async fn claim(
        stores: &Arc<Stores>,
        folder: &Location,
        write: &WriteId,
        is_cancelled: &(dyn Fn() -> bool + Sync),
    ) -> Result<Self> {
        let mut watch = Watch::default();
        while !is_cancelled() {
            let Some((journal, guard)) = watch.try_take(stores, folder).await? else { continue };
            let is_marked = is_marked(stores, folder).await?;
            let claimed = journal.clone().claimed_by(write, is_marked);
            let mut held =
                Held { stores: Arc::clone(stores), folder: folder.clone(), write: write.clone(), journal, guard };
            if held.put(claimed).await? {
                return Ok(Self::holding(held));
            }
        }
        Err(about(folder, "the write was cancelled"))
    }

    fn holding(held: Held) -> Self {
        let needs_renewing = matches!(held.guard, Guard::Lease(_));
        let journal = Arc::new(Mutex::new(held));
        let renewing = needs_renewing.then(|| AbortOnDropHandle::new(tokio::spawn(renew(Arc::clone(&journal)))));
        Self { journal, _renewing: renewing }
    }

    /// The journal's commits, of which the last is ours.
    pub async fn commits(&self) -> Vec<Commit> {
        self.journal.lock().await.journal.commits.clone()
    }

    pub async fn is_marked(&self) -> Result<bool> {
        let held = self.journal.lock().await;
        is_marked(&held.stores, &held.folder).await
    }

    /// Fails if another writer has taken the folder.
    pub async fn confirm(&self) -> Result<()> {
        self.journal.lock().await.change(|_| {}).await
    }

    /// Moves our commit on. The files that earlier commits were removing must be gone by now.
    pub async fn advance(&self, state: State) -> Result<()> {
        let advance = |journal: &mut Journal| {
            let Some((ours, earlier)) = journal.commits.split_last_mut() else { return };
            earlier.iter_mut().filter(|commit| commit.state.counts()).for_each(|commit| commit.state = State::Done);
            ours.replaces |= matches!(state, State::Removing(_));
            ours.state = state;
            if !journal.is_unfinished() {
                journal.lease = None;
            }
        };
        self.journal.lock().await.change(advance).await
    }

    /// Gives our commit, which has published nothing, another id. The write can then claim the folder again, and is not
    /// taken for a failed one meanwhile, whose staged files anyone may discard.
    pub async fn withdraw(&self) -> Result<WriteId> {
        let other = WriteId::random();
        let mut held = self.journal.lock().await;
        held.change(|journal| journal.commits.last_mut().into_iter().for_each(|ours| ours.write = other.clone()))
            .await?;
        held.write = other.clone();
        Ok(other)
    }

    /// Leaves the commit as it stands to the next writer, which then need not wait.
    pub async fn resign(&self) -> Result<()> {
        self.journal.lock().await.change(|journal| journal.lease = None).await
    }

    /// Whether our files count. After a put that got no answer, only the stored journal knows.
    pub async fn has_committed(&self) -> Result<bool> {
        let held = self.journal.lock().await;
        let journal = read_or_empty(&held.stores, &held.folder).await?.map(|stored| stored.journal).unwrap_or_default();
        Ok(journal.commit_of(&held.write).is_some_and(|commit| commit.state.counts()))
    }
}

async fn renew(held: Arc<Mutex<Held>>) {
    loop {
        tokio::time::sleep(RENEWAL).await;
        let mut held = held.lock().await;
        if held.journal.lease.is_none() {
            return;
        }
        // The commit itself finds out at its next step if the folder is lost.
        let _ = held.change(|_| {}).await;
    }
}

impl Held {
    async fn change(&mut self, change: impl FnOnce(&mut Journal)) -> Result<()> {
        let mut journal = self.journal.clone();
        journal.lease = journal.lease.map(|lease| lease + 1);
        change(&mut journal);
        if self.put(journal).await? {
            return Ok(());
        }
        Err(about(&self.folder, "this writer was silent for so long that another took the folder over"))
    }

    /// `false` if another writer has changed the journal.
    async fn put(&mut self, journal: Journal) -> Result<bool> {
        let location = self.folder.join(JOURNAL);
        let bytes = serde_json::to_vec(&journal).map_err(|error| about(&location, error))?;
        let is_put = match &self.guard {
            Guard::Lease(version) => self.put_over(version.clone(), bytes, &journal).await?,
            Guard::Lock { .. } if journal.commits == self.journal.commits => true,
            Guard::Lock { journal: path, .. } => {
                let path = path.clone();
                blocking(move || replace_file(&path, &bytes)).await.map_err(|error| about(&location, error))?;
                true
            }
        };
        if is_put {
            self.journal = journal;
        }
        Ok(is_put)
    }

    async fn put_over(&mut self, mut version: Option<UpdateVersion>, bytes: Vec<u8>, wanted: &Journal) -> Result<bool> {
        use object_store::Error::{AlreadyExists, NotFound, Precondition};
        let location = self.folder.join(JOURNAL);
        let store = location.store(&self.stores)?;
        loop {
            let mode = version.clone().map_or(PutMode::Create, PutMode::Update);
            let error = match store.put_opts(&location.path()?, bytes.clone().into(), mode.into()).await {
                Ok(put) => {
                    self.guard = Guard::Lease(Some(put.into()));
                    return Ok(true);
                }
                Err(error) => error,
            };
            // A put whose answer was lost has still happened, and then refuses its own repetition.
            let stored = read_or_empty(&self.stores, &self.folder).await?;
            match stored {
                Some(stored) if stored.journal == *wanted => {
                    self.guard = Guard::Lease(Some(stored.version));
                    return Ok(true);
                }
                Some(stored) if self.is_own_renewal(&stored, version.as_ref()) => version = Some(stored.version),
                _ if matches!(error, AlreadyExists { .. } | Precondition { .. } | NotFound { .. }) => return Ok(false),
                _ => return Err(about(&location, error)),
            }
        }
    }

    /// Whether the journal differs from the version that we know only by a renewal of ours that got no answer.
    fn is_own_renewal(&self, stored: &Stored, known: Option<&UpdateVersion>) -> bool {
        let is_ours = self.journal.commits.last().is_some_and(|commit| commit.write == self.write);
        is_ours && stored.journal.commits == self.journal.commits && Some(&stored.version) != known
    }
}

/// A waiting writer's view of the owner.
#[derive(Default)]
struct Watch {
    unchanged_since: Option<(UpdateVersion, Instant)>,
}

impl Watch {
    /// The journal if the folder is free. If not, this pauses before it returns.
    async fn try_take(&mut self, stores: &Stores, folder: &Location) -> Result<Option<(Journal, Guard)>> {
        if let Some(local) = folder.local() {
            let path = local.join(JOURNAL);
            let lock = blocking(move || try_lock(&local)).await.map_err(|error| cannot_write(folder, error))?;
            let Some(lock) = lock else {
                pause_up_to(LOCK_POLL).await;
                return Ok(None);
            };
            let journal = read_or_empty(stores, folder).await?.map(|stored| stored.journal).unwrap_or_default();
            return Ok(Some((journal, Guard::Lock { _file: lock, journal: path })));
        }
        match read_or_empty(stores, folder).await? {
            None => Ok(Some((Journal::default(), Guard::Lease(None)))),
            Some(stored) if self.is_free(&stored) => Ok(Some((stored.journal, Guard::Lease(Some(stored.version))))),
            Some(_) => {
                pause_up_to(LEASE_POLL).await;
                Ok(None)
            }
        }
    }

    fn is_free(&mut self, stored: &Stored) -> bool {
        self.unchanged_since.take_if(|(version, _)| *version != stored.version);
        let (_, since) = self.unchanged_since.get_or_insert_with(|| (stored.version.clone(), Instant::now()));
        stored.journal.lease.is_none() || since.elapsed() > SILENCE || Utc::now() - stored.modified > LONG_AGO
    }
}

async fn read_or_empty(stores: &Stores, folder: &Location) -> Result<Option<Stored>> {
    match record::read(stores, folder).await? {
        Found::Journal(stored) => Ok(Some(stored)),
        Found::Nothing => Ok(None),
        Found::Denied(error) if exists(stores, folder, JOURNAL).await? => Err(about(folder.join(JOURNAL), error)),
        Found::Denied(_) => Ok(None),
    }
}

async fn is_marked(stores: &Stores, folder: &Location) -> Result<bool> {
    match folder.store(stores)?.head(&folder.join(SUCCESS).path()?).await {
        Ok(_) => Ok(true),
        Err(object_store::Error::NotFound { .. }) => Ok(false),
        Err(object_store::Error::PermissionDenied { .. }) => exists(stores, folder, SUCCESS).await,
        Err(error) => Err(about(folder, error)),
    }
}

/// Asks by listing, which a policy for one prefix allows where it answers a direct question with "denied".
async fn exists(stores: &Stores, folder: &Location, name: &str) -> Result<bool> {
    let file = folder.join(name);
    let parent = file.parent().unwrap_or_else(|| folder.clone());
    let found = folder.store(stores)?.list_with_delimiter(Some(&parent.path()?)).await;
    Ok(found
        .map_err(|error| about(folder, error))?
        .objects
        .iter()
        .any(|found| found.location.as_ref() == file.as_str()))
}

fn cannot_write(folder: &Location, error: io::Error) -> DataFusionError {
    about(folder, format!("cannot lock the folder for writing: {error}"))
}
