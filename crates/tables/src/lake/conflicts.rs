//! Whether a transaction would have done the same, had it begun after the commits that came first.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::catalog::Session;
use datafusion::common::{DataFusionError, Result};
use datafusion::logical_expr::Expr;
use unskew_plan::Condition;

use super::LakeTable;
use super::conditions::{DELTA_CONCURRENT_APPEND, DELTA_CONCURRENT_DELETE_READ, DELTA_METADATA_CHANGED};
use super::version::{LakeFile, Version};
use crate::conditions::blame;
use crate::format::Format;

/// A scan of the table that is written.
pub struct Read {
    pub table: Arc<LakeTable>,
    pub filters: Vec<Expr>,
}

impl Read {
    /// Fails unless it would read the same files in the latest version.
    pub(super) fn check(&self, state: &dyn Session, latest: &LakeTable) -> Result<()> {
        if Arc::ptr_eq(&self.table.version.files, &latest.version.files) {
            return Ok(());
        }
        let then = self.table.surviving(state, &self.filters)?;
        let now = latest.surviving(state, &self.filters)?;
        let then = then.iter().map(|file| &self.table.version.files[*file]);
        check_same(&latest.version, then, now.iter().map(|file| &latest.version.files[*file]))
    }
}

pub fn check_same<'a>(
    version: &Version,
    then: impl Iterator<Item = &'a LakeFile>,
    now: impl Iterator<Item = &'a LakeFile>,
) -> Result<()> {
    let then: HashSet<_> = then.map(|file| &file.identity).collect();
    let now: HashSet<_> = now.map(|file| &file.identity).collect();
    if !then.is_subset(&now) {
        return Err(conflict(
            version,
            DELTA_CONCURRENT_DELETE_READ,
            "changed or removed rows that this statement has read",
        ));
    }
    if then.len() < now.len() {
        return Err(conflict(version, DELTA_CONCURRENT_APPEND, "added rows that this statement should have read"));
    }
    Ok(())
}

pub fn redefined(version: &Version) -> DataFusionError {
    let deed = if version.log.exists() { "changed the table's definition" } else { "created the table" };
    conflict(version, DELTA_METADATA_CHANGED, deed)
}

fn conflict(version: &Version, in_delta: Condition, deed: &str) -> DataFusionError {
    let condition =
        if version.address.format() == Format::Delta { in_delta } else { Condition::unnamed(in_delta.class) };
    blame(
        condition,
        &version.address,
        format!("conflict: a concurrent writer {deed}; nothing was changed, so run it again"),
    )
}
