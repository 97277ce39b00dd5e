//! A write to one file, which appears in one step. The driver writes it.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::execution::SendableRecordBatchStream;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use object_store::{ObjectStoreExt, PutMode};
use tempfile::TempPath;
use unskew_stores::{Location, Stores, about};

use super::destination::{Destination, SaveMode};
use super::existing::exists;
use super::format::FileFormat;
use super::upload::Upload;
use crate::context::Context;
use crate::encoder::Encoder;
use crate::format::Format;
use crate::listing::LoggedTable;
use crate::scratch::Scratch;
use crate::text::Codec;

type Contents = BoxStream<'static, Result<Vec<u8>>>;

pub struct FileWrite {
    stores: Arc<Stores>,
    file: Location,
    may_replace: bool,
    format: FileFormat,
    schema: SchemaRef,
}

impl FileWrite {
    pub(super) async fn prepare(
        context: &Context,
        destination: Destination,
        format: Format,
        schema: SchemaRef,
    ) -> Result<Self> {
        destination.check_columns(&schema)?;
        let Destination { path, mode, mut options, .. } = destination;
        let may_replace = match mode {
            SaveMode::Error => false,
            SaveMode::Overwrite => true,
            SaveMode::Append => return Err(about(path, "only a folder can be appended to")),
            SaveMode::OverwritePartitions => {
                return Err(about(path, "overwrite-partitions needs a column to partition by"));
            }
        };
        if Codec::of_file(&path).is_some() {
            if matches!(format, Format::Parquet | Format::Orc | Format::Avro) {
                let extension = format!("{format:?}").to_lowercase();
                return Err(about(path, format!("{format:?} is compressed within, so its name ends in .{extension}")));
            }
            options.set("compression", path.rsplit('.').next().unwrap_or_default().to_lowercase());
        }
        let format = FileFormat::new(context, format, &mut options)?;
        options.finish()?;
        let file = Location::parse(&path)?;
        if let Some(folder) = file.parent()
            && let Some(kind) = LoggedTable::around(&context.stores, &folder).await?
        {
            return Err(about(path, format!("this belongs to {kind}, which plain files would corrupt")));
        }
        let write = Self { stores: Arc::clone(&context.stores), file, may_replace, format, schema };
        write.check_absent().await?;
        Ok(write)
    }

    pub async fn write(self, rows: SendableRecordBatchStream) -> Result<()> {
        let contents = encoded(self.format.encoder(&self.schema)?, rows);
        match self.file.local() {
            Some(path) => self.to_disk(&path, contents).await,
            None => self.to_store(contents).await,
        }
    }

    async fn check_absent(&self) -> Result<()> {
        if !self.may_replace && self.file.store(&self.stores)?.head(&self.file.path()?).await.is_ok() {
            return Err(exists(&self.file));
        }
        Ok(())
    }

    async fn to_disk(&self, path: &Path, mut contents: Contents) -> Result<()> {
        let failed = |error: io::Error| match error.kind() {
            io::ErrorKind::AlreadyExists if path.exists() => exists(&self.file),
            _ => about(&self.file, format!("cannot write there: {error}")),
        };
        let prefix = format!(".{}.unskew-", self.file.name());
        let scratch = Scratch::new(path.parent().unwrap_or(path), &prefix).map_err(failed)?;
        let staged = scratch.path().join("_file");
        let mut file = File::create_new(&staged).map_err(failed)?;
        let old = fs::metadata(path).ok();
        if let Some(old) = &old {
            file.set_permissions(old.permissions()).map_err(failed)?;
        }
        while let Some(bytes) = contents.try_next().await? {
            file.write_all(&bytes).map_err(failed)?;
        }
        if old.is_some() {
            // The old rows are about to go, so the new ones must outlast a power cut.
            file.sync_data().map_err(failed)?;
        }
        let staged = TempPath::try_from_path(staged).map_err(failed)?;
        let published = if self.may_replace { staged.persist(path) } else { staged.persist_noclobber(path) };
        published.map_err(|error| failed(error.error))
    }

    async fn to_store(&self, mut contents: Contents) -> Result<()> {
        let mut upload = Upload::new(Arc::clone(&self.stores), self.file.clone(), None);
        while let Some(bytes) = contents.try_next().await? {
            upload.write(&bytes).await?;
        }
        if let Some(whole) = upload.take_if_small() {
            let mode = if self.may_replace { PutMode::Overwrite } else { PutMode::Create };
            return match self.file.store(&self.stores)?.put_opts(&self.file.path()?, whole.into(), mode.into()).await {
                Ok(_) => Ok(()),
                Err(object_store::Error::AlreadyExists { .. }) => Err(exists(&self.file)),
                Err(error) => Err(about(&self.file, error)),
            };
        }
        let begun = upload.finish().await?;
        self.check_absent().await?;
        begun.ticket().complete(&self.stores).await?;
        begun.keep();
        Ok(())
    }
}

fn encoded(encoder: Box<dyn Encoder>, rows: SendableRecordBatchStream) -> Contents {
    let next = |state: Option<(Box<dyn Encoder>, SendableRecordBatchStream)>| async move {
        let Some((mut encoder, mut rows)) = state else { return Ok(None) };
        Ok(Some(match rows.try_next().await? {
            Some(batch) => (encoder.encode(&batch)?, Some((encoder, rows))),
            None => (encoder.finish()?, None),
        }))
    };
    stream::try_unfold(Some((encoder, rows)), next).boxed()
}
