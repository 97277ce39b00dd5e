//! A folder that Structured Streaming writes. Its log lists the files that count; the others are from failed batches.

use std::collections::HashSet;

use datafusion::common::Result;
use futures::{StreamExt, TryStreamExt, stream};
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use unskew_stores::{REQUESTS_AT_ONCE, Stores, about};

use crate::data_file::DataFile;

#[derive(Deserialize)]
struct Entry {
    path: String,
    action: String,
}

/// The names of the files that count, without their folders: each has a UUID, and the table may have been moved.
pub async fn committed_names(stores: &Stores, log: Vec<DataFile>) -> Result<HashSet<String>> {
    let read = |file: DataFile| async move {
        let bytes = file.read(stores, 0..file.size).await?;
        parse(&bytes).map_err(|cause| about(&file.location, format!("the stream's log cannot be read: {cause}")))
    };
    let batches: Vec<_> = stream::iter(current(log)).map(read).buffered(REQUESTS_AT_ONCE).try_collect().await?;
    let mut names = HashSet::new();
    for Entry { path, action } in batches.into_iter().flatten() {
        let name = percent_decode_str(path.rsplit('/').next().unwrap_or_default()).decode_utf8_lossy().into_owned();
        if action == "delete" {
            names.remove(&name);
        } else {
            names.insert(name);
        }
    }
    Ok(names)
}

/// The last compacted batch, which repeats all before it, and those after it.
fn current(log: Vec<DataFile>) -> Vec<DataFile> {
    let numbered = |file: DataFile| Some((file.location.name().trim_end_matches(".compact").parse().ok()?, file));
    let mut batches: Vec<(u64, DataFile)> = log.into_iter().filter_map(numbered).collect();
    batches.sort_by_key(|(number, _)| *number);
    let start = batches.iter().rposition(|(_, file)| file.location.name().ends_with(".compact")).unwrap_or(0);
    batches.drain(start..).map(|(_, file)| file).collect()
}

fn parse(bytes: &[u8]) -> Result<Vec<Entry>, String> {
    let entries = bytes.strip_prefix(b"v1").ok_or("its version is not v1")?;
    serde_json::Deserializer::from_slice(entries)
        .into_iter()
        .collect::<Result<_, _>>()
        .map_err(|error| error.to_string())
}
