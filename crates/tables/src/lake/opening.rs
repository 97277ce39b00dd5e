//! Opens the log at an address, or drafts a new one there.

use datafusion::common::Result;
use unskew_stores::Location;

use super::address::Address;
use super::travel::Travel;
use super::version::Version;
use super::{Definition, delta, iceberg};
use crate::catalog::folders::files_in;
use crate::conditions::{PATH_ALREADY_EXISTS, blame, raised};
use crate::context::Context;
use crate::format::Format;
use crate::journal::{SUCCESS, WriteId};
use crate::listing::{LoggedTable, is_hidden, is_pattern};

impl Address {
    /// `None` for a format of plain files.
    pub fn of(format: Format, path: &str) -> Result<Option<Self>> {
        Ok(match format {
            Format::Delta => Some(Self::Delta(Location::parse(path)?)),
            Format::Iceberg => Some(Self::Iceberg(Location::parse(path)?)),
            _ => None,
        })
    }

    /// The table at a path that was given without a format, if it has a log.
    pub async fn detect(context: &Context, path: &str) -> Result<Option<Self>> {
        let location = Location::parse(path)?;
        if iceberg::is_metadata_file(&location) {
            return Ok(Some(Self::Iceberg(location)));
        }
        if is_pattern(path) || (location.local().is_none() && Format::of_file(path).is_some()) {
            return Ok(None);
        }
        let has_log = |kind: LoggedTable| kind.has_log_in(&context.stores, &location);
        Ok(match futures::try_join!(has_log(LoggedTable::Delta), has_log(LoggedTable::Iceberg))? {
            (true, _) => Some(Self::Delta(location)),
            (false, true) => Some(Self::Iceberg(location)),
            (false, false) => None,
        })
    }

    pub fn format(&self) -> Format {
        if matches!(self, Self::Delta(_)) { Format::Delta } else { Format::Iceberg }
    }

    /// `None` if there is no such table.
    pub(super) async fn load(&self, context: &Context, travel: &Travel) -> Result<Option<Version>> {
        match self {
            Self::Delta(root) => delta::load(context, root, travel).await,
            _ => iceberg::load(context, self, travel).await,
        }
    }

    /// A table that will exist once it has been committed.
    pub(super) async fn draft(&self, context: &Context, definition: &Definition) -> Result<Version> {
        if let Self::Delta(root) | Self::Iceberg(root) = self {
            check_unused(context, root).await?;
        }
        match self {
            Self::Delta(root) => delta::draft(context, root, definition),
            _ => iceberg::draft(self, definition).await,
        }
    }
}

/// A log would hide the rows that a folder has. What a first commit of ours has left when it was killed may stay.
async fn check_unused(context: &Context, root: &Location) -> Result<()> {
    let is_foreign = |file: &&Location| {
        let name = file.below(root).unwrap_or_default();
        let is_left_over =
            WriteId::in_name_of(file).is_some() || (name.starts_with("metadata/") && name.ends_with(".avro"));
        name == SUCCESS || name.starts_with("_delta_log/0") || !(is_left_over || name.split('/').any(is_hidden))
    };
    match files_in(&context.stores, root).await.map_err(raised)?.iter().find(is_foreign) {
        Some(file) => Err(blame(
            PATH_ALREADY_EXISTS,
            root,
            format!("a new table needs an empty folder, and this holds {}", file.name()),
        )),
        None => Ok(()),
    }
}
