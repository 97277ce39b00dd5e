//! Which of the files beneath a read's folders belong to its table, and which of their folders are partitions.
//!
//! | Files in `t`                  | Spark reads          | The command line reads |
//! |-------------------------------|----------------------|------------------------|
//! | `a`, `backup/a`               | `a`                  | neither: it asks       |
//! | `jan/a`, `feb/a`              | nothing              | both                   |
//! | `k=1/a`, `k=2/a`              | both, with column k  | the same               |
//! | `k=1/a`, `backup/a`           | neither: it is an error | neither: it asks    |

use datafusion::common::Result;
use unskew_stores::{Location, about, is_empty_name};

use super::roots::Candidate;
use crate::conditions::{CONFLICTING_DIRECTORY_STRUCTURES, blame};
use crate::data_file::DataFile;
use crate::partitions::Folders;

pub struct Placed {
    pub file: DataFile,
    pub folders: Folders,
}

impl Candidate {
    /// The names of the folders between `base` and the file.
    fn folders_below<'a>(&'a self, base: &Location) -> Vec<&'a str> {
        let mut names: Vec<&str> = self.file.location.below(base).unwrap_or_default().split('/').collect();
        names.pop();
        names
    }
}

/// Every file at any depth, with no partition columns.
pub fn flattened(files: Vec<Candidate>) -> Vec<Placed> {
    files.into_iter().map(|candidate| Placed { file: candidate.file, folders: Folders::default() }).collect()
}

/// Every file, so long as all lie equally deep. A folder that holds files and sub-folders may be meant either way.
pub fn at_one_depth(files: Vec<Candidate>, base_path: Option<&Location>) -> Result<Vec<Placed>> {
    let depth = |candidate: &Candidate| {
        candidate.folders_below(&candidate.root).into_iter().filter(|name| !is_empty_name(name)).count()
    };
    if let Some(odd) = files.iter().find(|candidate| depth(candidate) != depth(&files[0])) {
        let first = &files[0].file.location;
        let settle = "add ?recursiveFileLookup=true to read all, or choose among them with a glob";
        return Err(about(&odd.file.location, format!("{first} lies at another depth; {settle}")));
    }
    let place = |candidate: Candidate| {
        let folders = Folders::parse(candidate.folders_below(base_path.unwrap_or(&candidate.root)));
        Placed { file: candidate.file, folders }
    };
    Ok(files.into_iter().map(place).collect())
}

/// The files of the partitions if there are any, and else those that lie directly in a named folder.
pub fn as_in_spark(files: Vec<Candidate>, base_path: Option<&Location>) -> Result<Vec<Placed>> {
    let mut direct = Vec::new();
    let mut partitioned = Vec::new();
    let mut tables: Vec<Location> = Vec::new();
    for candidate in files {
        let base = base_path.unwrap_or(&candidate.root);
        let names = candidate.folders_below(base);
        // The partitions are the last run of `name=value` folders.
        let end = names.iter().rposition(|name| name.contains('=')).map_or(0, |last| last + 1);
        let start = names[..end].iter().rposition(|name| !name.contains('=')).map_or(0, |plain| plain + 1);
        let table = base.join(&names[..if end == 0 { names.len() } else { start }].join("/"));
        if tables.len() < 2 && !tables.contains(&table) {
            tables.push(table);
        }
        let folders = Folders::parse(names[start..end].iter().copied());
        // Spark knows a partition's files by their folder, so those in a plain folder within it are a partition too.
        if end > 0 {
            partitioned.push(Placed { file: candidate.file, folders });
        } else if candidate.folders_below(&candidate.root).is_empty() {
            direct.push(Placed { file: candidate.file, folders });
        }
    }
    match &tables[..] {
        _ if partitioned.is_empty() => Ok(direct),
        [first, second] => {
            let settle = "if both are partitions of one table, give its folder as the option basePath";
            Err(blame(
                CONFLICTING_DIRECTORY_STRUCTURES,
                first,
                format!("conflicting directory structures here and in {second}; {settle}"),
            ))
        }
        _ => Ok(partitioned),
    }
}
