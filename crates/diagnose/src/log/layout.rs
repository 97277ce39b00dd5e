//! The parts of a log, in order: one file, a rolling folder, or a history server's zip of either.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Seek};
use std::path::Path;

use itertools::Itertools;

use super::application::LogError;

pub fn for_each_part(
    log: &Path,
    mut read: impl FnMut(&str, &mut dyn BufRead) -> Result<(), LogError>,
) -> Result<(), LogError> {
    let name = log.display().to_string();
    let failed = |error: io::Error| LogError::new(&name, error);
    if log.is_dir() {
        for part in in_order(list(log, 2).map_err(failed)?).map_err(|cause| LogError::new(&name, cause))? {
            let file = File::open(&part).map_err(|error| LogError::new(&part, error))?;
            read(&part, &mut BufReader::with_capacity(1 << 20, file))?;
        }
        return Ok(());
    }
    let mut file = BufReader::with_capacity(1 << 20, File::open(log).map_err(failed)?);
    if !file.fill_buf().map_err(failed)?.starts_with(b"PK\x03\x04") {
        return read(&name, &mut file);
    }
    file.rewind().map_err(failed)?;
    let mut zip = zip::ZipArchive::new(file).map_err(|error| LogError::new(&name, error))?;
    let entries = zip.file_names().map_ok(String::from).try_collect().map_err(|error| LogError::new(&name, error))?;
    for part in in_order(entries).map_err(|cause| LogError::new(&name, cause))? {
        let place = format!("{name}: {part}");
        read(&place, &mut BufReader::new(zip.by_name(&part).map_err(|error| LogError::new(&place, error))?))?;
    }
    Ok(())
}

fn list(folder: &Path, depth: usize) -> io::Result<Vec<String>> {
    let mut files = Vec::new();
    for entry in std::fs::read_dir(folder)? {
        match entry?.path() {
            inner if inner.is_dir() && depth > 1 => files.extend(list(&inner, depth - 1)?),
            file => files.push(file.display().to_string()),
        }
    }
    Ok(files)
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

fn in_order(mut files: Vec<String>) -> Result<Vec<String>, String> {
    let is_marker = |name: &str| name.is_empty() || name.starts_with(['.', '_']) || name.starts_with("appstatus_");
    files.retain(|file| !is_marker(file_name(file)));
    let folder = |file: &String| file[..file.len() - file_name(file).len()].to_owned();
    let number = |file: &String| file_name(file).strip_prefix("events_")?.split('_').next()?.parse::<u64>().ok();
    let is_databricks = |file: &String| file_name(file).starts_with("eventlog");
    let is_rolling = files.iter().all(|file| number(file).is_some());
    if files.is_empty() {
        return Err("there is no event log in it".to_owned());
    }
    if files.len() > 1 && !(files.iter().map(folder).all_equal() && (is_rolling || files.iter().all(is_databricks))) {
        let logs = files.iter().map(|file| if number(file).is_some() { folder(file) } else { file.clone() });
        return Err(format!("it holds several logs; name one, such as {}", logs.sorted().dedup().take(3).join(" or ")));
    }
    // Databricks keeps the newest events in the part without a date.
    files.sort_by_key(|file| (number(file), file_name(file) == "eventlog", file.ends_with(".compact"), file.clone()));
    // A compacted part stands for all before it.
    let files = files.split_off(files.iter().rposition(|file| file.ends_with(".compact")).unwrap_or(0));
    let first = number(&files[0]).filter(|_| !files[0].ends_with(".compact")).map(|_| 0);
    match first.into_iter().chain(files.iter().filter_map(number)).tuple_windows().find(|(a, b)| b - a != 1) {
        Some((before, _)) => Err(format!("part events_{} of the rolling log is missing", before.saturating_add(1))),
        None => Ok(files),
    }
}
