//! One commit to a Delta or Iceberg table, from its first file to its entry in the log.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use arrow::array::RecordBatch;
use datafusion::common::{Result, plan_err};
use datafusion::execution::SessionState;
use itertools::Itertools;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use unskew_plan::{Field, Transform, Type};
use unskew_records::options::Options;
use unskew_stores::about;

use super::conflicts::{self, Read};
use super::outcome::Outcome;
use super::version::{Change, LakeFile, Operation, Partition, Version};
use super::{Definition, LakeTable, delta};
use crate::background::{self, pause_up_to};
use crate::format::Format;
use crate::write::{LoggedFiles, NewFile, Receipt, Writers};

/// Each lost race means that another writer has got on, so this only ends a very unlucky run.
const MAX_ATTEMPTS: u32 = 100;
const BACKING_OFF: Duration = Duration::from_millis(20);

/// Settings that would send a commit elsewhere, or make it depend on earlier ones.
const UNSUPPORTED_SETTINGS: [&str; 3] = ["spark.wap.branch", "spark.wap.id", "spark.databricks.delta.write.txnAppId"];
/// Iceberg's options that only tune Spark's writers.
const INERT_OPTIONS: [&str; 6] = [
    "distribution-mode",
    "fanout-enabled",
    "target-file-size-bytes",
    "check-ordering",
    "check-nullability",
    "optimizeWrite",
];

/// Which of the table's files a commit removes.
pub enum Removal {
    Nothing,
    All,
    /// Those of the partitions that get new ones.
    Written,
    /// By their numbers.
    Files(Vec<usize>),
}

/// Dropping it discards whatever was written.
pub struct Transaction {
    /// The version that it began from.
    base: Arc<LakeTable>,
    /// The same, under the definition that it will have.
    pub table: Arc<LakeTable>,
    definition: Option<Definition>,
    files: LoggedFiles,
    pub operation: Operation,
    /// Scans of the same table, apart from those of `table`.
    pub reads: Vec<Read>,
    pub receipt: Receipt,
}

impl Transaction {
    pub fn begin(
        base: Arc<LakeTable>,
        definition: Option<Definition>,
        mut options: Options,
        removes_rows: bool,
    ) -> Result<Self> {
        let context = &base.context;
        if base.is_pinned() {
            return Err(about(
                &base.version.address,
                "it is read as of a version or a time; to change it, leave that option out",
            ));
        }
        if let Some(key) = UNSUPPORTED_SETTINGS.iter().find(|key| context.settings.get(key).is_some()) {
            return plan_err!("{key} is not supported");
        }
        let definition = definition.filter(|definition| definition != base.definition());
        let version = under(&base.version, &definition)?;
        [&base.version, &version].iter().try_for_each(|version| version.log.check_writable(version, removes_rows))?;
        let note = context.settings.get("spark.databricks.delta.commitInfo.userMetadata").map(str::to_owned);
        let operation = Operation { user_metadata: options.take("userMetadata").or(note), ..Operation::default() };
        options.pass_over(&INERT_OPTIONS);
        let codec = options
            .take("compression-codec")
            .or(version.definition.property("write.parquet.compression-codec").map(str::to_owned));
        if let Some(codec) = codec.filter(|_| options.get("compression").is_none()) {
            options.set("compression", codec);
        }
        let is_in_catalog = matches!(version.address, super::Address::Rest(..));
        let files = LoggedFiles::new(context, &version.root, is_in_catalog, &version.mapping, options)?;
        let table = Arc::new(LakeTable { scans: Some(Mutex::default()), ..LakeTable::new(context, version)? });
        Ok(Self { base, table, definition, files, operation, reads: Vec::new(), receipt: Receipt::default() })
    }

    /// Begins again from the latest version. Nothing may have been read or written yet.
    pub async fn catch_up(&mut self) -> Result<()> {
        self.table = Arc::new(LakeTable { scans: Some(Mutex::default()), ..self.rebased().await? });
        Ok(())
    }

    /// Whether changes to single rows must also be written as such.
    pub fn has_change_feed(&self) -> bool {
        self.is_delta() && self.table.definition().is_on(delta::CHANGE_FEED)
    }

    /// Whether it changes the table even without a file.
    pub fn is_redefining(&self) -> bool {
        self.definition.is_some() || !self.base.exists()
    }

    fn is_delta(&self) -> bool {
        self.table.version.address.format() == Format::Delta
    }

    /// For rows with the table's columns, and then the value of each partition field that has a transform.
    pub fn writers(&self, mut columns: Vec<Field>) -> Writers {
        let Version { root, definition, mapping, .. } = &self.table.version;
        let mut derived = definition.columns.len()..;
        let position_of = |field: &unskew_plan::PartitionField| match field.transform {
            Transform::Identity => definition.columns.iter().position(|column| column.name == field.column),
            _ => derived.next(),
        };
        let partition_by = definition.partition_by.iter().filter_map(position_of).collect_vec();
        if !self.is_delta() {
            return self.files.writers(
                root.join("data"),
                columns,
                (0..definition.columns.len()).collect(),
                partition_by,
            );
        }
        for column in &partition_by {
            columns[*column].name.clone_from(&mapping.columns[*column].stored_name);
        }
        let stored = (0..columns.len()).filter(|column| !partition_by.contains(column)).collect();
        self.files.writers(root.clone(), columns, stored, partition_by)
    }

    /// For rows with the table's columns, and then the kind of change.
    pub fn feed_writers(&self) -> Writers {
        let kind = Field::new("_change_type", Type::String, true);
        let columns = self.table.definition().columns.iter().cloned().chain([kind]).collect();
        self.writers(columns).within(delta::CHANGE_FOLDER)
    }

    /// Makes the files count that the writers' output describes.
    pub async fn commit(self, state: Arc<SessionState>, written: Vec<RecordBatch>, removal: Removal) -> Result<()> {
        let address = self.table.version.address.clone();
        let cancellation = CancellationToken::new();
        let _cancels_if_dropped = cancellation.clone().drop_guard();
        // A commit that is dropped half way must still take its files back.
        background::spawn(self.publish(state, written, removal, cancellation))
            .await
            .map_err(|error| about(address, error))?
    }

    async fn publish(
        mut self,
        state: Arc<SessionState>,
        written: Vec<RecordBatch>,
        removal: Removal,
        cancellation: CancellationToken,
    ) -> Result<()> {
        let files = self.files.publish(&written).await?;
        let scans = self.table.scans.iter().flat_map(|scans| scans.lock().clone());
        self.reads.extend(scans.map(|filters| Read { table: Arc::clone(&self.table), filters }));
        let address = &self.table.version.address;
        let failure = match self.race(&state, &files, &removal, &cancellation).await {
            Ok(Outcome::Committed) => {
                self.receipt.sign();
                return Ok(());
            }
            Ok(Outcome::Unknown(cause)) => {
                let state = "either all of the change was made or none; look at the table before running it again";
                return Err(about(address, format!("{state} ({cause})")));
            }
            Ok(Outcome::Overtaken) => {
                about(address, format!("concurrent writers were quicker {MAX_ATTEMPTS} times; nothing was changed"))
            }
            Err(error) => error,
        };
        self.files.withdraw(&files).await;
        Err(failure)
    }

    async fn race(
        &self,
        state: &SessionState,
        files: &[NewFile],
        removal: &Removal,
        cancellation: &CancellationToken,
    ) -> Result<Outcome> {
        let feed_folder = self.table.version.root.join(delta::CHANGE_FOLDER);
        let (feed, added): (Vec<_>, Vec<_>) =
            files.iter().cloned().partition(|file| file.location.below(&feed_folder).is_some());
        let mut latest = Arc::clone(&self.table);
        for attempt in 1..=MAX_ATTEMPTS {
            if cancellation.is_cancelled() {
                return Err(about(&latest.version.address, "the write was cancelled"));
            }
            self.reads.iter().try_for_each(|read| read.check(state, &latest))?;
            let removed = self.removed(&latest.version, removal, &added)?;
            let is_blind = self.reads.is_empty() && matches!(removal, Removal::Nothing);
            let change = Change { added: &added, feed: &feed, removed, operation: &self.operation, is_blind };
            match latest.version.log.commit(&latest.context, &latest.version, &change).await? {
                Outcome::Overtaken => pause_up_to(BACKING_OFF * attempt).await,
                decided => return Ok(decided),
            }
            latest = Arc::new(self.rebased().await?);
        }
        Ok(Outcome::Overtaken)
    }

    /// The latest version, under this transaction's definition.
    async fn rebased(&self) -> Result<LakeTable> {
        let LakeTable { version: base, context, .. } = &*self.base;
        match LakeTable::find(context, &base.address).await? {
            Some(latest) if base.log.exists() && latest.version.log.fingerprint() == base.log.fingerprint() => {
                LakeTable::new(context, under(&latest.version, &self.definition)?)
            }
            _ => Err(conflicts::redefined(base)),
        }
    }

    fn removed<'a>(&self, latest: &'a Version, removal: &Removal, added: &[NewFile]) -> Result<Vec<&'a LakeFile>> {
        let base = &self.table.version;
        let written: HashSet<Partition> = added.iter().map(|file| base.partition_of(file)).collect();
        let named: HashSet<&String> = match removal {
            Removal::Files(numbers) => numbers.iter().map(|number| &base.files[*number].identity).collect(),
            _ => HashSet::new(),
        };
        let is_removed = |file: &&LakeFile| match removal {
            Removal::Nothing => false,
            Removal::All => true,
            Removal::Written => written.contains(&file.partition),
            Removal::Files(_) => named.contains(&file.identity),
        };
        // Iceberg lets an overwrite replace rows that it has not seen, and Delta does not.
        if self.is_delta() || !named.is_empty() {
            conflicts::check_same(
                latest,
                base.files.iter().filter(is_removed),
                latest.files.iter().filter(is_removed),
            )?;
        }
        Ok(latest.files.iter().filter(is_removed).collect())
    }
}

fn under(version: &Version, definition: &Option<Definition>) -> Result<Version> {
    definition.as_ref().map_or_else(|| Ok(version.clone()), |definition| version.log.redefined(version, definition))
}
