//! The files of one commit to a Delta or Iceberg table. They lie in its folder before the log makes them count.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::Result;
use futures::{StreamExt, stream};
use itertools::Itertools;
use unskew_plan::Field;
use unskew_records::options::Options;
use unskew_stores::{Location, REQUESTS_AT_ONCE, Stores};

use super::destination::Destination;
use super::exec::{Instructions, WriteExec, Writers};
use super::format::FileFormat;
use super::remove;
use super::staged::StagedFile;
use super::staging::Staging;
use super::summary::Summary;
use crate::context::Context;
use crate::journal::WriteId;
use crate::parquet::{Mapping, ParquetFormat};

/// Dropping it discards what has not been published.
pub struct LoggedFiles {
    stores: Arc<Stores>,
    root: Location,
    write: WriteId,
    staging: Option<Staging>,
    format: ParquetFormat,
    mapping: Mapping,
    file_rows: Option<usize>,
}

#[derive(Clone)]
pub struct NewFile {
    pub location: Location,
    pub summary: Summary,
}

impl LoggedFiles {
    /// A catalog's bucket may refuse all files but Iceberg's own, so uploads to one are not noted.
    pub fn new(
        context: &Context,
        root: &Location,
        is_in_catalog: bool,
        mapping: &Mapping,
        options: Options,
    ) -> Result<Self> {
        let mut destination = Destination { options, ..Destination::default() };
        let file_rows = destination.take_file_rows(context)?;
        let format = ParquetFormat::new(context, &mut destination.options)?.mapped(mapping.clone());
        destination.options.finish()?;
        let write = WriteId::random();
        let is_staged = root.local().is_some() || !is_in_catalog;
        let staging = is_staged.then(|| Staging::new(&context.stores, root, &write)).transpose()?;
        Ok(Self {
            stores: Arc::clone(&context.stores),
            root: root.clone(),
            write,
            staging,
            format,
            mapping: mapping.clone(),
            file_rows,
        })
    }

    /// For rows whose `columns` begin with the table's.
    pub fn writers(
        &self,
        folder: Location,
        columns: Vec<Field>,
        stored: Vec<usize>,
        partition_by: Vec<usize>,
    ) -> Writers {
        let instructions = Instructions {
            folder,
            staging: self.staging.as_ref().map(|staging| staging.folder.clone()),
            write: self.write.clone(),
            columns,
            zone: "UTC".to_owned(),
            partition_by,
            stored,
            mapping: Some(self.mapping.clone()),
            format: FileFormat::Parquet(self.format.clone()),
            file_rows: self.file_rows,
        };
        Writers { instructions: Arc::new(instructions), is_grouped: false }
    }

    /// Puts the files that the writers' output describes in their places.
    pub async fn publish(&mut self, written: &[RecordBatch]) -> Result<Vec<NewFile>> {
        let staged: Vec<StagedFile> = written.iter().map(WriteExec::files_in).flatten_ok().try_collect()?;
        let moves = staged.iter().map(|file| file.publish(&self.stores, true)).collect_vec();
        let outcomes: Vec<_> = stream::iter(moves).buffer_unordered(REQUESTS_AT_ONCE).collect().await;
        let outcome: Result<()> = outcomes.into_iter().collect();
        if let Some(mut staging) = self.staging.take() {
            // What is only staged harms no reader, and the next write clears it.
            let _ = staging.clear_abandoned(&[]).await;
            let _ = staging.clear(if outcome.is_ok() { &staged } else { &[] }).await;
        }
        let files = staged
            .into_iter()
            .filter_map(|staged| Some(NewFile { location: staged.file, summary: staged.summary? }))
            .collect_vec();
        if outcome.is_err() {
            self.withdraw(&files).await;
        }
        outcome.map(|()| files)
    }

    /// For files that no log has come to name. One that cannot be removed only takes room.
    pub async fn withdraw(&self, files: &[NewFile]) {
        let _ = remove(&self.stores, &self.root, files.iter().map(|file| file.location.clone()).collect()).await;
    }
}

impl Drop for LoggedFiles {
    fn drop(&mut self) {
        if let Some(staging) = self.staging.take() {
            staging.discard();
        }
    }
}
