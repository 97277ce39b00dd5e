//! Deletes files of a folder.

use std::path::{Path, PathBuf};
use std::{fs, io};

use datafusion::common::Result;
use futures::{StreamExt, stream};
use unskew_stores::{Location, Stores, about};

use crate::background::blocking;

/// A file that is gone already is no error. On disk, the partition folders that this empties go too.
pub async fn remove(stores: &Stores, table: &Location, files: Vec<Location>) -> Result<()> {
    if let Some(local) = table.local() {
        let paths = files.iter().filter_map(Location::local).collect();
        return blocking(move || remove_from_disk(&local, paths)).await.map_err(|error| about(table, error));
    }
    let paths = files.iter().map(Location::path).collect::<Result<Vec<_>>>()?;
    let mut outcomes = table.store(stores)?.delete_stream(stream::iter(paths).map(Ok).boxed());
    while let Some(outcome) = outcomes.next().await {
        match outcome {
            Ok(_) | Err(object_store::Error::NotFound { .. }) => {}
            Err(error) => return Err(about(table, error)),
        }
    }
    Ok(())
}

fn remove_from_disk(table: &Path, files: Vec<PathBuf>) -> io::Result<()> {
    for file in files {
        match fs::remove_file(&file) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                return Err(io::Error::new(error.kind(), format!("cannot remove {}: {error}", file.display())));
            }
            _ => {}
        }
        let mut partitions = file.ancestors().skip(1).take_while(|folder| *folder != table);
        partitions.all(|folder| fs::remove_dir(folder).is_ok());
    }
    Ok(())
}
