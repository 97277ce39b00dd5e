//! Calls to the kernel, which block.

use std::sync::{Arc, LazyLock};

use arrow::json::WriterBuilder;
use arrow::json::writer::JsonArray;
use datafusion::common::Result;
use delta_kernel::actions::deletion_vector::DeletionVectorDescriptor;
use delta_kernel::engine::arrow_data::ArrowEngineData;
use delta_kernel::history_manager::{HistoryCommitType, latest_version_as_of};
use delta_kernel::{Engine, Snapshot, SnapshotRef};
use delta_kernel_default_engine::DefaultEngineBuilder;
use delta_kernel_default_engine::executor::tokio::TokioMultiThreadExecutor;
use roaring::RoaringTreemap;
use unskew_stores::{Location, Stores, about};
use url::Url;

use super::actions::LiveFile;
use crate::conditions::blame;
use crate::lake::conditions::DELTA_TIMESTAMP_GREATER_THAN_COMMIT;
use crate::lake::travel::{Travel, spelt};

type Failure = Box<dyn std::error::Error + Send + Sync>;

/// The kernel waits for its requests in a way that only a runtime of several threads allows, and a caller's may have one.
static EXECUTOR: LazyLock<Result<Arc<TokioMultiThreadExecutor>, String>> = LazyLock::new(|| {
    TokioMultiThreadExecutor::new_owned_runtime(Some(2), None).map(Arc::new).map_err(|error| error.to_string())
});

#[derive(Clone)]
pub struct Kernel {
    root: Location,
    url: Url,
    engine: Arc<dyn Engine>,
}

impl Kernel {
    pub fn new(stores: &Stores, root: &Location) -> Result<Self> {
        let executor = EXECUTOR.clone().map_err(|error| about(root, error))?;
        let engine = Arc::new(DefaultEngineBuilder::new(root.store(stores)?).with_task_executor(executor).build());
        let mut url = root.url()?;
        url.set_path(&format!("{}/", url.path().trim_end_matches('/')));
        Ok(Self { root: root.clone(), url, engine })
    }

    async fn call<T: Send + 'static>(
        &self,
        work: impl FnOnce(&dyn Engine, Url) -> Result<T, Failure> + Send + 'static,
    ) -> Result<T> {
        let Self { engine, url, .. } = self.clone();
        let outcome = tokio::task::spawn_blocking(move || work(&*engine, url)).await;
        outcome.map_err(Failure::from).flatten().map_err(|error| about(&self.root, error))
    }

    pub async fn snapshot(&self, travel: &Travel) -> Result<SnapshotRef> {
        let version = match travel {
            Travel::Latest => None,
            Travel::Version(text) => Some(
                text.parse().map_err(|_| about(&self.root, format!("a version is a number from 0, not `{text}`")))?,
            ),
            Travel::Instant(instant) => Some(self.version_at(*instant).await?),
        };
        self.snapshot_of(version).await
    }

    async fn snapshot_of(&self, version: Option<u64>) -> Result<SnapshotRef> {
        self.call(move |engine, url| {
            let builder =
                version.into_iter().fold(Snapshot::builder_for(url), |builder, version| builder.at_version(version));
            Ok(builder.build(engine)?)
        })
        .await
    }

    async fn version_at(&self, instant: i64) -> Result<u64> {
        let latest = self.snapshot_of(None).await?;
        let newest = latest.version();
        let found = self
            .call(move |engine, _| Ok(latest_version_as_of(&latest, engine, instant, HistoryCommitType::Recreatable)?))
            .await?;
        if found.version == newest && found.timestamp < instant {
            let cause = format!("{} is after the latest commit, of {}", spelt(instant), spelt(found.timestamp));
            return Err(blame(DELTA_TIMESTAMP_GREATER_THAN_COMMIT, &self.root, cause));
        }
        Ok(found.version)
    }

    pub async fn files(&self, snapshot: SnapshotRef) -> Result<Vec<LiveFile>> {
        self.call(move |engine, _| {
            let mut files = Vec::new();
            for metadata in snapshot.scan_builder().without_row_transforms().build()?.scan_metadata(engine)? {
                let rows = ArrowEngineData::try_from_engine_data(metadata?.scan_files.apply_selection_vector()?)?;
                let mut json = WriterBuilder::new().with_explicit_nulls(true).build::<_, JsonArray>(Vec::new());
                json.write(rows.record_batch())?;
                json.finish()?;
                files.extend(serde_json::from_slice::<Vec<LiveFile>>(&json.into_inner())?);
            }
            Ok(files)
        })
        .await
    }

    pub async fn deleted_rows(&self, vector: Option<serde_json::Value>) -> Result<RoaringTreemap> {
        let Some(vector) = vector else { return Ok(RoaringTreemap::new()) };
        self.call(move |engine, url| {
            Ok(serde_json::from_value::<DeletionVectorDescriptor>(vector)?.read(engine.storage_handler(), &url)?)
        })
        .await
    }

    /// For a table whose commits hold their own times.
    pub async fn commit_time(&self, snapshot: SnapshotRef) -> Result<Option<i64>> {
        self.call(move |engine, _| Ok(snapshot.get_in_commit_timestamp(engine)?)).await
    }

    pub async fn checkpoint(&self, version: u64) -> Result<()> {
        let snapshot = self.snapshot_of(Some(version)).await?;
        self.call(move |engine, _| Ok(snapshot.checkpoint(engine, None).map(drop)?)).await
    }
}
