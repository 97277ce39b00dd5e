//! The files of a table that a catalog describes. Its folder need not exist, and only listed partitions count.

use std::collections::HashMap;

use arrow::datatypes::Schema;
use datafusion::common::Result;
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use unskew_stores::{Location, REQUESTS_AT_ONCE};

use super::layout::Placed;
use super::roots::{self, Found};
use super::selection::Selection;
use super::{Listing, place};
use crate::context::Context;
use crate::data_file::DataFile;
use crate::options::Options;
use crate::partitions::{Folders, Partitions};

pub struct Registration {
    pub warehouse: Location,
    pub database: String,
    pub table: String,
    /// Those that the query gave, beside the table's.
    pub options: Vec<(String, String)>,
    /// Each partition as its usual folder spells it, with the place of its files. `None` for a table without partitions.
    pub partitions: Option<Vec<(String, Location)>>,
}

impl Registration {
    pub async fn list(
        &self,
        context: &Context,
        paths: &[String],
        schema: Option<&Schema>,
        options: &mut Options,
    ) -> Result<Listing> {
        let selection = Selection::take(context, options)?;
        let Found { mut files, sightings } = self.find(context, paths).await?;
        files.retain(|candidate| candidate.file.size > 0 && selection.accepts(&candidate.file));
        let placed = match &self.partitions {
            None => place(context.manner, files, &selection)?,
            Some(partitions) => {
                let files = files.into_iter().map(|candidate| candidate.file);
                let by_folder =
                    files.unique_by(|file| file.location.clone()).into_group_map_by(|file| file.location.parent());
                in_partitions(partitions, &by_folder)
            }
        };
        let (files, folders): (Vec<_>, Vec<_>) =
            placed.into_iter().map(|Placed { file, folders }| (file, folders)).unzip();
        let partitions = Partitions::new(context, &files, &folders, schema)?;
        Ok(Listing { files, partitions, sightings })
    }

    /// One listing covers the table's folder, and each partition that lies elsewhere has its own.
    async fn find(&self, context: &Context, paths: &[String]) -> Result<Found> {
        let roots: Vec<Location> = paths.iter().map(|path| Location::parse(path)).try_collect()?;
        let places = self.partitions.iter().flatten().map(|(_, place)| place);
        let elsewhere = places.filter(|place| roots.iter().all(|root| place.below(root).is_none()));
        let paths = paths.iter().cloned().chain(elsewhere.map(Location::to_string)).collect_vec();
        let finding = paths.iter().map(|path| roots::find_if_any(context, path)).collect_vec();
        let mut each = stream::iter(finding).buffered(REQUESTS_AT_ONCE);
        let mut all = Found::default();
        while let Some(found) = each.try_next().await? {
            let Found { files, sightings } = found.unwrap_or_default();
            all.files.extend(files);
            all.sightings.extend(sightings);
        }
        Ok(all)
    }
}

fn in_partitions(
    partitions: &[(String, Location)],
    by_folder: &HashMap<Option<Location>, Vec<DataFile>>,
) -> Vec<Placed> {
    let mut placed = Vec::new();
    for (spelling, place) in partitions {
        let folders = Folders::parse(spelling.split('/'));
        let files = by_folder.get(&Some(place.clone())).into_iter().flatten();
        placed.extend(files.map(|file| Placed { file: file.clone(), folders: folders.clone() }));
    }
    placed
}
