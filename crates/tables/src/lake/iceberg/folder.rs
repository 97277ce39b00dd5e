//! A table without a catalog, whose folder says which metadata file is the latest, as in Iceberg's `HadoopCatalog`.

use std::io::Read;

use datafusion::common::Result;
use iceberg::spec::TableMetadata;
use itertools::Itertools;
use unskew_stores::{Location, Stores, about};

use crate::lake::objects;
use crate::lake::outcome::Outcome;

const HINT: &str = "metadata/version-hint.text";
const SUFFIXES: [&str; 3] = [".gz.metadata.json", ".metadata.json", ".metadata.json.gz"];

/// The metadata file that counts.
#[derive(Clone, PartialEq)]
pub struct Latest {
    pub file: Location,
    /// `None` if it is not for the folder to say which comes next.
    pub number: Option<u64>,
}

pub fn is_metadata_file(file: &Location) -> bool {
    stem(file).is_some()
}

fn stem(file: &Location) -> Option<&str> {
    SUFFIXES.iter().find_map(|suffix| file.name().strip_suffix(suffix))
}

/// Of `v3`, or of a catalog's `00003-<uuid>`.
fn number(file: &Location) -> Option<u64> {
    stem(file)?.trim_start_matches('v').split('-').next()?.parse().ok()
}

/// `place` is a table's folder or a metadata file.
pub async fn latest(stores: &Stores, place: &Location) -> Result<Option<Latest>> {
    if is_metadata_file(place) {
        return Ok(Some(Latest { file: place.clone(), number: None }));
    }
    let hint = objects::get_if_any(stores, &place.join(HINT))
        .await?
        .map(|hint| String::from_utf8_lossy(&hint).trim().to_owned());
    let listed = objects::list(stores, &place.join("metadata")).await?;
    let files = listed.into_iter().map(|file| file.location).filter(is_metadata_file).collect_vec();
    let own = |file: &&Location| file.name().starts_with('v') && number(file).is_some();
    let newest_own = files.iter().filter(own).max_by_key(|file| number(file));
    let is_hinted = |file: &&Location| {
        hint.as_deref().is_some_and(|hint| {
            [stem(file), Some(file.name()), stem(file).and_then(|it| it.strip_prefix('v'))].contains(&Some(hint))
        })
    };
    // The hint is written after the commit, so it may lag.
    let file = match (files.iter().find(is_hinted), newest_own) {
        (Some(hinted), Some(newest)) if number(hinted).is_some_and(|hinted| number(newest) > Some(hinted)) => newest,
        (Some(hinted), _) => hinted,
        (None, _) => match files.iter().max_set_by_key(|file| number(file))[..] {
            [] => return Ok(None),
            [only] => only,
            ref several => {
                let names = several.iter().map(|file| file.name()).join(", ");
                return Err(about(
                    place,
                    format!("the table's state could be any of {names}; give one of them, or the catalog"),
                ));
            }
        },
    };
    Ok(Some(Latest { number: number(file).filter(|_| hint.is_some() || own(&file)), file: file.clone() }))
}

pub async fn read(stores: &Stores, file: &Location) -> Result<Option<TableMetadata>> {
    let Some(stored) = objects::get_if_any(stores, file).await? else { return Ok(None) };
    let mut json = stored.to_vec();
    if file.name().contains(".gz") {
        json.clear();
        flate2::read::GzDecoder::new(&stored[..]).read_to_end(&mut json).map_err(|error| about(file, error))?;
    }
    super::metadata::parse(serde_json::from_slice(&json).map_err(|error| about(file, error))?)
        .map(Some)
        .map_err(|cause| about(file, cause))
}

pub async fn commit(stores: &Stores, root: &Location, number: u64, metadata: &TableMetadata) -> Result<Outcome> {
    let json = serde_json::to_vec(metadata).map_err(|error| about(root, error))?;
    // Writers exclude each other only under one name, which this property decides.
    let is_compressed = metadata
        .properties()
        .get("write.metadata.compression-codec")
        .is_some_and(|codec| codec.eq_ignore_ascii_case("gzip"));
    let mut stored = json.clone();
    if is_compressed {
        stored.clear();
        flate2::read::GzEncoder::new(&json[..], flate2::Compression::default()).read_to_end(&mut stored)?;
    }
    let file = root.join(&format!("metadata/v{number}{}", SUFFIXES[usize::from(!is_compressed)]));
    let outcome = objects::put_first(stores, &file, stored.into()).await?;
    if matches!(outcome, Outcome::Committed) {
        // Readers look past a hint that lags.
        let _ = objects::put(stores, &root.join(HINT), number.to_string().into()).await;
    }
    Ok(outcome)
}
