//! Where a write keeps its files until it commits: a hidden folder within the output, so that it needs no other rights.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use chrono::{TimeDelta, Utc};
use datafusion::common::{DataFusionError, Result};
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use object_store::ObjectStoreExt;
use tokio_util::task::AbortOnDropHandle;
use unskew_stores::{Location, REQUESTS_AT_ONCE, Stores, about};

use super::remove::remove;
use super::staged::StagedFile;
use super::upload::Ticket;
use crate::data_file::DataFile;
use crate::journal::{FOLDER, WriteId, list_all, make_folder};
use crate::scratch::Scratch;

const PREFIX: &str = "_write-";
/// An object store has no locks, so a long write puts this now and then to show that it lives.
const SIGN_OF_LIFE: &str = "_alive";
const SIGN_EVERY: Duration = Duration::from_secs(300);
const ABANDONED_AFTER: TimeDelta = TimeDelta::hours(1);

pub struct Staging {
    stores: Arc<Stores>,
    table: Location,
    pub folder: Location,
    keeper: Keeper,
}

enum Keeper {
    /// `made` is the outermost folder that did not exist before.
    Disk {
        _scratch: Scratch,
        made: Option<PathBuf>,
    },
    Store {
        _signs: AbortOnDropHandle<()>,
    },
    Cleared,
}

impl Staging {
    pub fn new(stores: &Arc<Stores>, table: &Location, write: &WriteId) -> Result<Self> {
        let folder = table.join(FOLDER).join(&format!("{PREFIX}{}", write.as_str()));
        let keeper = match table.local() {
            Some(local) => {
                on_disk(&local, write).map_err(|error| about(table, format!("cannot write there: {error}")))?
            }
            None => {
                let signs = tokio::spawn(show_life(Arc::clone(stores), folder.join(SIGN_OF_LIFE)));
                Keeper::Store { _signs: AbortOnDropHandle::new(signs) }
            }
        };
        Ok(Self { stores: Arc::clone(stores), table: table.clone(), folder, keeper })
    }

    /// Discards all that is staged but the `published` files. Doing so again does nothing.
    pub async fn clear(&mut self, published: &[StagedFile]) -> Result<()> {
        if self.clear_disk() {
            return Ok(());
        }
        let notes = list_all(&self.stores, &self.folder).await?;
        let completed = published.iter().filter_map(|file| file.staged.as_ref()).collect();
        discard(&self.stores, &self.table, notes, &completed).await?;
        self.keeper = Keeper::Cleared;
        Ok(())
    }

    /// As [`Self::clear`], for a caller that cannot wait.
    pub fn discard(mut self) {
        if !self.clear_disk() {
            crate::background::spawn_if_possible(async move { drop(self.clear(&[]).await) });
        }
    }

    /// The part of [`Self::clear`] that needs no waiting. Gives whether that was all.
    pub fn clear_disk(&mut self) -> bool {
        if matches!(self.keeper, Keeper::Store { .. }) {
            return false;
        }
        if let Keeper::Disk { _scratch: scratch, made } = std::mem::replace(&mut self.keeper, Keeper::Cleared) {
            drop(scratch);
            // A write that failed before its commit leaves no trace. Only empty folders can be removed.
            let journal_folder = self.table.join(FOLDER).local().unwrap_or_default();
            let outermost = made.unwrap_or_else(|| journal_folder.clone());
            let mut ours = journal_folder.ancestors().take_while(|folder| folder.starts_with(&outermost));
            ours.all(|folder| fs::remove_dir(folder).is_ok());
        }
        true
    }

    /// Discards what killed writes staged in an object store. On disk, a new scratch folder has done so.
    pub async fn clear_abandoned(&self, void: &[WriteId]) -> Result<()> {
        if self.table.local().is_some() {
            return Ok(());
        }
        let all = list_all(&self.stores, &self.table.join(FOLDER)).await?;
        let write_of = |note: &DataFile| Some(note.location.parent()?.name().strip_prefix(PREFIX)?.to_owned());
        for (write, notes) in all.into_iter().into_group_map_by(write_of) {
            let Some(write) = write.filter(|write| !self.folder.name().ends_with(write.as_str())) else { continue };
            let is_silent = notes.iter().all(|note| Utc::now() - note.modified > ABANDONED_AFTER);
            if is_silent || void.iter().any(|void| void.as_str() == write) {
                discard(&self.stores, &self.table, notes, &HashSet::new()).await?;
            }
        }
        Ok(())
    }
}

fn on_disk(table: &Path, write: &WriteId) -> std::io::Result<Keeper> {
    let made = table.ancestors().take_while(|folder| !folder.exists()).last().map(Path::to_owned);
    let stage = || Scratch::named(&make_folder(table)?, PREFIX, write.as_str());
    // Another write that has just failed may remove the empty folders from under us.
    let scratch = stage().or_else(|_| stage())?;
    Ok(Keeper::Disk { _scratch: scratch, made })
}

async fn show_life(stores: Arc<Stores>, sign: Location) {
    let put = || async { Ok::<_, DataFusionError>(sign.store(&stores)?.put(&sign.path()?, Vec::new().into()).await?) };
    loop {
        tokio::time::sleep(SIGN_EVERY).await;
        // One that is missed does no harm, and a write that is taken for dead fails with nothing lost.
        let _ = put().await;
    }
}

/// Aborts the uploads that the notes name, and only then deletes the notes.
async fn discard(
    stores: &Stores,
    table: &Location,
    notes: Vec<DataFile>,
    completed: &HashSet<&Location>,
) -> Result<()> {
    let open = notes.iter().filter(|note| note.size > 0 && !completed.contains(&note.location));
    let aborts = open.map(|note| abort_noted(stores, &note.location)).collect_vec();
    stream::iter(aborts).buffer_unordered(REQUESTS_AT_ONCE).try_collect::<()>().await?;
    remove(stores, table, notes.into_iter().map(|note| note.location).collect()).await
}

async fn abort_noted(stores: &Stores, note: &Location) -> Result<()> {
    let bytes = match note.store(stores)?.get(&note.path()?).await {
        Ok(found) => found.bytes().await?,
        // The task that wrote it has aborted the upload itself.
        Err(object_store::Error::NotFound { .. }) => return Ok(()),
        Err(error) => return Err(about(note, error)),
    };
    serde_json::from_slice::<Ticket>(&bytes).map_err(|error| about(note, error))?.abort(stores).await
}
