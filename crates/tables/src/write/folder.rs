//! A write to a folder: tasks stage its files, and the driver commits them.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use datafusion::common::Result;
use itertools::Itertools;
use object_store::ObjectStoreExt;
use tokio_util::sync::CancellationToken;
use unskew_stores::{Location, Stores, about};
use unskew_values::fields_of;

use super::commit::Commit;
use super::destination::{Destination, Receipt, SaveMode};
use super::exec::Writers;
use super::exec::{Instructions, WriteExec};
use super::existing::{PLACEHOLDER, Target, exists};
use super::format::FileFormat;
use super::staged::{FileWriter, StagedFile};
use super::staging::Staging;
use crate::background;
use crate::conditions::raised;
use crate::context::{Context, Manner};
use crate::format::Format;
use crate::journal::{Snapshot, WriteId};
use crate::listing::{LoggedTable, Sighting};

/// Dropping it discards whatever was staged.
pub struct FolderWrite {
    stores: Arc<Stores>,
    target: Target,
    instructions: Arc<Instructions>,
    /// The columns of the file that stands for a result without rows, if there is to be one.
    placeholder: Option<SchemaRef>,
    marks_success: bool,
    inputs: Vec<Arc<Sighting>>,
    receipt: Receipt,
    /// `None` once a commit has taken it.
    staging: Option<Staging>,
}

impl FolderWrite {
    pub(crate) async fn prepare(context: &Context, mut destination: Destination, schema: SchemaRef) -> Result<Self> {
        let folder = Location::parse(&destination.path)?;
        let partition_by = destination.check_columns(&schema)?;
        let mode = destination.take_mode(context)?;
        let file_rows = destination.take_file_rows(context)?;
        let marks_success = destination.take_marking(context)?;
        let Destination { replacing, format, mut options, inputs, receipt, .. } = destination;
        let format = FileFormat::new(context, format.unwrap_or(Format::Parquet), &mut options)?;
        options.finish()?;

        let stored = schema.fields().iter().enumerate().filter(|(column, _)| !partition_by.contains(column));
        let stored = Arc::new(Schema::new(stored.map(|(_, field)| Arc::clone(field)).collect_vec()));
        // A type that the format cannot hold is refused before the query runs.
        format.encoder(&stored)?;
        // Spark leaves a partitioned folder empty.
        let placeholder = match (context.manner, partition_by.is_empty()) {
            (Manner::Spark, false) => None,
            (Manner::Spark, true) | (Manner::Detect, _) => Some(Arc::clone(&schema)),
        };

        let partition_columns = partition_by.iter().map(|column| Arc::clone(&schema.fields()[*column])).collect();
        let target =
            Target { folder: folder.clone(), mode, replacing, partition_columns, extension: format.extension() };
        let mut columns = fields_of(&schema).map_err(raised)?;
        let spellings = check_folder(&context.stores, &target).await?;
        for (column, spelling) in partition_by.iter().zip(spellings.into_iter().flatten()) {
            columns[*column].name = spelling;
        }

        let write = WriteId::random();
        let staging = Staging::new(&context.stores, &folder, &write)?;
        let instructions = Instructions {
            stored: (0..columns.len()).filter(|column| !partition_by.contains(column)).collect(),
            mapping: None,
            folder,
            staging: Some(staging.folder.clone()),
            write,
            columns,
            zone: context.zone.clone(),
            partition_by,
            format,
            file_rows,
        };
        Ok(Self {
            stores: Arc::clone(&context.stores),
            target,
            instructions: Arc::new(instructions),
            placeholder,
            marks_success,
            inputs,
            receipt,
            staging: Some(staging),
        })
    }

    pub fn writers(&self) -> Writers {
        Writers { instructions: Arc::clone(&self.instructions), is_grouped: false }
    }

    /// The partition folders, such as `year=2024/month=1`, of the files that the writers' output describes.
    pub(crate) fn partitions_of(&self, written: &[RecordBatch]) -> Result<BTreeSet<String>> {
        let files: Vec<StagedFile> = written.iter().map(WriteExec::files_in).flatten_ok().try_collect()?;
        let folder_of = |staged: &StagedFile| Some(staged.file.parent()?.below(&self.target.folder)?.to_owned());
        Ok(files.iter().filter_map(folder_of).collect())
    }

    /// Publishes the files that the writers' output describes.
    pub async fn commit(mut self, written: &[RecordBatch]) -> Result<()> {
        let files: Vec<StagedFile> = written.iter().map(WriteExec::files_in).flatten_ok().try_collect()?;
        let placeholder = if files.is_empty() { self.stage_placeholder().await? } else { None };
        let Some(staging) = self.staging.take() else { return Ok(()) };
        let cancellation = CancellationToken::new();
        let _cancels_if_dropped = cancellation.clone().drop_guard();
        let commit = Commit {
            stores: Arc::clone(&self.stores),
            target: self.target.clone(),
            write: self.instructions.write.clone(),
            staging,
            files,
            placeholder,
            marks_success: self.marks_success,
            inputs: self.inputs.clone(),
            receipt: self.receipt.clone(),
            cancellation,
        };
        // A commit that is dropped half way must still be taken back.
        background::spawn(commit.run()).await.map_err(|error| about(&self.target.folder, error))?
    }

    /// Discards what was staged, as dropping does, but waits for it.
    pub async fn abandon(mut self) {
        if let Some(mut staging) = self.staging.take() {
            // The next write clears what is left.
            let _ = background::spawn(async move { staging.clear(&[]).await }).await;
        }
    }

    async fn stage_placeholder(&self) -> Result<Option<StagedFile>> {
        let Some(schema) = &self.placeholder else { return Ok(None) };
        let Instructions { folder, staging, write, format, .. } = &*self.instructions;
        let file = folder.join(&write.file_name(0, &format!("{PLACEHOLDER}.{}", format.extension())));
        Ok(Some(FileWriter::create(&self.stores, staging.as_ref(), file, format.encoder(schema)?)?.finish().await?))
    }
}

impl Drop for FolderWrite {
    fn drop(&mut self) {
        if let Some(staging) = self.staging.take() {
            staging.discard();
        }
    }
}

/// Refuses before the query runs what the commit would refuse after it. Gives the spellings of the partition columns.
async fn check_folder(stores: &Stores, target: &Target) -> Result<Option<Vec<String>>> {
    let folder = &target.folder;
    if is_file(stores, folder).await? {
        return Err(match target.mode {
            SaveMode::Error => exists(folder),
            _ => about(folder, "this is a file, and the output is a folder"),
        });
    }
    if LoggedTable::may_hold(folder)
        && let Some(kind) = LoggedTable::around(stores, folder).await?
    {
        return Err(about(folder, format!("this belongs to {kind}, which plain files would corrupt")));
    }
    let snapshot = Snapshot::of_folder(stores, folder).await?;
    Ok(target.examine(&snapshot.files)?.column_spellings())
}

async fn is_file(stores: &Stores, path: &Location) -> Result<bool> {
    if let Some(local) = path.local() {
        return Ok(local.exists() && !local.is_dir());
    }
    // A policy for what lies beneath the folder denies this question, and an empty object only marks a folder.
    Ok(path.parent().is_some() && path.store(stores)?.head(&path.path()?).await.is_ok_and(|found| found.size > 0))
}
