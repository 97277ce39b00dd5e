//! One state of a table, in terms that both formats share.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::common::{Result, ScalarValue};
use roaring::RoaringTreemap;
use unskew_plan::Field;
use unskew_stores::Location;

use super::history::Commit;
use super::outcome::Outcome;
use super::{Address, Definition};
use crate::context::Context;
use crate::data_file::DataFile;
use crate::parquet::Mapping;
use crate::write::NewFile;

#[derive(Clone)]
pub struct Version {
    pub address: Address,
    pub root: Location,
    pub definition: Definition,
    pub(super) mapping: Mapping,
    /// Those of a partition are neighbours.
    pub(crate) files: Arc<[LakeFile]>,
    /// For each way in which files are partitioned, the column that each of its values is the value of, if any.
    pub(super) specs: HashMap<i32, Vec<Option<String>>>,
    /// The one for new files.
    pub(super) spec: i32,
    /// What a column has in the files that were written before it was added, unless that is NULL.
    pub(super) defaults: HashMap<String, ScalarValue>,
    pub(super) equality_deletes: Arc<[EqualityDeletes]>,
    pub(super) log: Arc<dyn Log>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Partition {
    pub spec: i32,
    pub values: Vec<ScalarValue>,
}

#[derive(Clone)]
pub struct LakeFile {
    pub file: DataFile,
    /// The same in two versions if the file has the same rows in both, deleted ones aside.
    pub identity: String,
    /// With the deleted ones.
    pub rows: Option<u64>,
    pub partition: Arc<Partition>,
    /// Orders it among the files that delete rows.
    pub sequence: i64,
    /// How its log finds it.
    pub entry: usize,
}

/// A file whose rows delete the older ones that agree with them in some columns.
pub struct EqualityDeletes {
    pub file: LakeFile,
    pub columns: Vec<String>,
}

/// What a log says of one column in one file. Any part may be unknown.
#[derive(Clone, Default)]
pub struct Bounds {
    pub least: Option<ScalarValue>,
    pub greatest: Option<ScalarValue>,
    pub nulls: Option<u64>,
}

pub struct Change<'a> {
    pub added: &'a [NewFile],
    /// Delta's change feed.
    pub feed: &'a [NewFile],
    pub removed: Vec<&'a LakeFile>,
    pub operation: &'a Operation,
    /// Whether it only adds rows, without having read the table.
    pub is_blind: bool,
}

/// What only a table's format knows.
#[async_trait]
pub trait Log: Send + Sync {
    fn exists(&self) -> bool;

    /// Changes with the definition, and with whatever else makes files that were written before unfit.
    fn fingerprint(&self) -> String;

    async fn is_latest(&self, context: &Context) -> Result<bool>;

    /// For each column, those of each file.
    fn bounds(&self, files: &[&LakeFile], columns: &[&Field]) -> Vec<Vec<Bounds>>;

    /// The positions of each file's deleted rows.
    async fn deleted_rows(&self, context: &Context, files: &[&LakeFile]) -> Result<Vec<RoaringTreemap>>;

    /// The newest first.
    async fn history(&self, context: &Context, limit: usize) -> Result<Vec<Commit>>;

    /// The version that this log has read, with a definition that its next commit will store.
    fn redefined(&self, version: &Version, definition: &Definition) -> Result<Version>;

    /// Refuses by name what a writer would have to know, and we do not.
    fn check_writable(&self, version: &Version, removes_rows: bool) -> Result<()>;

    /// After an error, the table is as it was.
    async fn commit(&self, context: &Context, version: &Version, change: &Change) -> Result<Outcome>;
}

impl Version {
    /// The value that all of a file's rows have in a column, if its partition gives one.
    pub(super) fn constant<'a>(&self, file: &'a LakeFile, column: &str) -> Option<&'a ScalarValue> {
        let position = self.specs.get(&file.partition.spec)?.iter().position(|name| name.as_deref() == Some(column))?;
        file.partition.values.get(position)
    }

    pub(super) fn partition_of(&self, file: &NewFile) -> Partition {
        Partition { spec: self.spec, values: file.summary.partition.iter().map(|value| value.0.clone()).collect() }
    }
}

/// Makes neighbours of the files of each partition, which keep their order, and has them share its values.
pub fn by_partition(mut files: Vec<LakeFile>) -> Arc<[LakeFile]> {
    let mut first_seen: HashMap<Arc<Partition>, (usize, Arc<Partition>)> = HashMap::new();
    files.sort_by(|a, b| {
        (a.sequence, a.file.modified, &a.file.location).cmp(&(b.sequence, b.file.modified, &b.file.location))
    });
    for (position, file) in files.iter_mut().enumerate() {
        let (_, shared) =
            first_seen.entry(Arc::clone(&file.partition)).or_insert_with(|| (position, Arc::clone(&file.partition)));
        file.partition = Arc::clone(shared);
    }
    files.sort_by_cached_key(|file| first_seen[&file.partition].0);
    files.into()
}

/// What the table's history says of a commit.
#[derive(Default)]
pub struct Operation {
    pub name: &'static str,
    pub parameters: BTreeMap<&'static str, String>,
    pub metrics: BTreeMap<&'static str, u64>,
    pub user_metadata: Option<String>,
}
