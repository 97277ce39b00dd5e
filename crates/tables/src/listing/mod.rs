//! Finds the files of a table, by Hadoop's and Spark's rules.

mod folders;
mod glob;
mod layout;
mod names;
mod registered;
mod roots;
mod selection;
mod sighting;
mod stream_log;

use std::sync::Arc;

use arrow::datatypes::Schema;
use datafusion::common::{Result, plan_err};
use futures::{StreamExt, TryStreamExt, stream};
use unskew_stores::{Location, REQUESTS_AT_ONCE, about};

pub use self::folders::{list_folder, list_tables, local_copy};
use self::layout::Placed;
pub use self::names::{LoggedTable, STREAM_LOG, is_hidden};
pub use self::registered::Registration;
pub use self::roots::is_pattern;
use self::roots::{Candidate, Found};
use self::selection::Selection;
pub use self::sighting::Sighting;
use crate::conditions::{UNABLE_TO_INFER_SCHEMA, blame};
use crate::context::{Context, Manner};
use crate::data_file::DataFile;
use crate::options::Options;
use crate::partitions::Partitions;

pub struct Listing {
    /// In the order of their paths, and within each in name order. None is empty.
    pub files: Vec<DataFile>,
    pub partitions: Partitions,
    pub sightings: Vec<Arc<Sighting>>,
}

/// A `schema` that the user gave types the partition columns, and makes it no error that there are no files.
pub async fn list(
    context: &Context,
    paths: &[String],
    schema: Option<&Schema>,
    options: &mut Options,
) -> Result<Listing> {
    if paths.is_empty() && schema.is_none() {
        return plan_err!("no path was given to read");
    }
    let selection = Selection::take(context, options)?;
    let Found { mut files, sightings } = find_all(context, paths).await?;
    let has_empty_file = files.iter().any(|candidate| candidate.file.size == 0);
    files.retain(|candidate| candidate.file.size > 0 && selection.accepts(&candidate.file));

    let placed = place(context.manner, files, &selection)?;
    // Spark infers no columns from an empty text file, which is no error.
    let may_be_empty = schema.is_some() || (has_empty_file && context.manner == Manner::Spark);
    if placed.is_empty() && !may_be_empty {
        return Err(blame(
            UNABLE_TO_INFER_SCHEMA,
            paths.join(", "),
            "there are no data files, so the columns are unknown",
        ));
    }
    let (files, folders): (Vec<_>, Vec<_>) = placed.into_iter().map(|Placed { file, folders }| (file, folders)).unzip();
    let partitions = Partitions::new(context, &files, &folders, schema)?;
    Ok(Listing { files, partitions, sightings })
}

async fn find_all(context: &Context, paths: &[String]) -> Result<Found> {
    let finding: Vec<_> = paths.iter().map(|path| roots::find(context, path)).collect();
    let mut each = stream::iter(finding).buffered(REQUESTS_AT_ONCE);
    let mut all = Found::default();
    while let Some(found) = each.try_next().await? {
        all.files.extend(found.files);
        all.sightings.extend(found.sightings);
    }
    Ok(all)
}

fn place(manner: Manner, files: Vec<Candidate>, selection: &Selection) -> Result<Vec<Placed>> {
    let base_path = selection.base_path.as_ref();
    if let Some(base) = base_path {
        check_within(&files, base)?;
    }
    match (selection.is_recursive, manner) {
        (Some(true), _) => Ok(layout::flattened(files)),
        (None, Manner::Detect) => layout::at_one_depth(files, base_path),
        (Some(false), _) | (None, Manner::Spark) => layout::as_in_spark(files, base_path),
    }
}

fn check_within(files: &[Candidate], base: &Location) -> Result<()> {
    match files.iter().find(|candidate| candidate.root != *base && candidate.root.below(base).is_none()) {
        Some(outside) => Err(about(&outside.root, format!("it is not within the base path {base}"))),
        None => Ok(()),
    }
}
