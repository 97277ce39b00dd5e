//! What the name of a file or folder says about whether it holds a table's rows.

use datafusion::common::Result;
use futures::StreamExt;
use unskew_stores::{Location, Stores, about};

use crate::partitions::HIDING_SUFFIXES;

/// Where Structured Streaming lists the files that it has committed.
pub const STREAM_LOG: &str = "_spark_metadata";

/// How many files of a `metadata` folder are looked at for Iceberg's.
const NAMES_PROBED: usize = 1000;

/// Spark's rule, which passes over `_SUCCESS`, `.crc` files and unfinished copies, but not a partition such as `_day=1`.
pub fn is_hidden(name: &str) -> bool {
    name.starts_with('.')
        || (name.starts_with('_') && !name.contains('='))
        || HIDING_SUFFIXES.iter().any(|suffix| name.ends_with(suffix))
}

/// A table whose log says which files count. Its files include deleted and replaced rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LoggedTable {
    Delta,
    Hudi,
    Iceberg,
}

impl LoggedTable {
    const ALL: [Self; 3] = [Self::Delta, Self::Hudi, Self::Iceberg];

    fn log_folder(self) -> &'static str {
        match self {
            Self::Delta => "_delta_log",
            Self::Hudi => ".hoodie",
            Self::Iceberg => "metadata",
        }
    }

    fn is_log_file(self, name: &str) -> bool {
        self != Self::Iceberg || name.ends_with(".metadata.json") || name.ends_with(".metadata.json.gz")
    }

    /// If a relative path lies in a table's log: the kind, and the path of the table's folder.
    pub fn marked_by(path: &str) -> Option<(Self, &str)> {
        let mut start = 0;
        for folder in path.rsplit_once('/')?.0.split('/') {
            if let Some(kind) = Self::ALL.into_iter().find(|kind| kind.log_folder() == folder && kind.is_log_file(path))
            {
                return Some((kind, path[..start].trim_end_matches('/')));
            }
            start += folder.len() + 1;
        }
        None
    }

    /// Whether the name is one that a folder within such a table has: a partition's, Iceberg's `data`, or a prefix.
    pub fn may_hold(folder: &Location) -> bool {
        folder.name().contains('=') || folder.name() == "data" || is_random_prefix(folder.name())
    }

    /// The table that `folder` is, or is a partition of.
    pub async fn around(stores: &Stores, folder: &Location) -> Result<Option<Self>> {
        let above_prefix = folder.parent().filter(|_| is_random_prefix(folder.name()));
        for table in folder.enclosing_tables().chain(above_prefix) {
            let iceberg = table.parent().filter(|_| table.name() == "data");
            let places = [(Self::Delta, Some(&table)), (Self::Hudi, Some(&table)), (Self::Iceberg, iceberg.as_ref())];
            for (kind, table) in places {
                if let Some(table) = table
                    && kind.has_log_in(stores, table).await?
                {
                    return Ok(Some(kind));
                }
            }
        }
        Ok(None)
    }

    pub async fn has_log_in(self, stores: &Stores, table: &Location) -> Result<bool> {
        let log = table.join(self.log_folder());
        if log.local().is_some_and(|local| !local.is_dir()) {
            return Ok(false);
        }
        let mut files = log.store(stores)?.list(Some(&log.path()?)).take(NAMES_PROBED);
        while let Some(file) = files.next().await {
            match file {
                Ok(file) if self.is_log_file(file.location.as_ref()) => return Ok(true),
                Ok(_) => {}
                // Whoever may use one partition need not be allowed to look above it.
                Err(object_store::Error::PermissionDenied { .. }) => break,
                Err(error) => return Err(about(&log, error)),
            }
        }
        Ok(false)
    }
}

/// Under column mapping, Delta Lake spreads its files over folders such as `aB`.
fn is_random_prefix(name: &str) -> bool {
    name.len() == 2 && name.bytes().all(|byte| byte.is_ascii_alphanumeric())
}

impl std::fmt::Display for LoggedTable {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(match self {
            Self::Delta => "a Delta Lake table",
            Self::Hudi => "a Hudi table",
            Self::Iceberg => "an Iceberg table",
        })
    }
}
