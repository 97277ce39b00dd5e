//! A SQL engine on which data skew cannot cause a straggler. It reads Spark SQL and Spark's settings.
//!
//! ```
//! use futures::TryStreamExt;
//!
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("orders.csv").display().to_string();
//! # std::fs::write(&path, "customer,amount\nacme,5\nacme,7\nzed,1\n")?;
//! let mut session = unskew::Session::builder().threads(2).build()?;
//! session.set("spark.sql.adaptive.advisoryPartitionSizeInBytes", "32m")?;
//! session.add_table("orders", &path);
//!
//! let query = session.sql("SELECT customer, sum(amount) AS total FROM orders GROUP BY customer").await?;
//! let batches: Vec<unskew::arrow::array::RecordBatch> = query.rows().try_collect().await?;
//! assert_eq!(batches.iter().map(|batch| batch.num_rows()).sum::<usize>(), 2);
//! println!("{}", query.profile().plan);
//! # Ok(())
//! # }
//! ```

#![warn(missing_docs)]

mod error;
mod query;

use std::path::PathBuf;
use std::sync::Arc;

pub use datafusion::arrow;
use unskew_cluster::{Cluster, Network, SchedulerUrl};
pub use unskew_core::profile::{Decision, HotKey, Profile, Stage, Task};
pub use unskew_engine::Event;
use unskew_engine::backend::Backend;
use unskew_engine::resources::Resources;
use unskew_engine::{Embedded, Listener};
use unskew_session::FunctionCodec;
pub use unskew_tables::SaveMode;
use unskew_tls::{Certificate, Membership};

pub use self::error::Error;
pub use self::query::{Query, Statement};

/// What a session may use. What is not set follows the machine.
#[derive(Default)]
pub struct Builder {
    threads: Option<usize>,
    memory_limit: Option<u64>,
    temp_dir: Option<PathBuf>,
    cluster: Option<String>,
    cluster_tls: Option<TlsFiles>,
    listener: Option<Listener>,
}

struct TlsFiles {
    certificate: PathBuf,
    key: PathBuf,
    authority: PathBuf,
}

impl TlsFiles {
    fn read(&self) -> Result<Membership, Error> {
        let certificate = Certificate::read(&self.certificate, &self.key);
        let membership = certificate.and_then(|certificate| Membership::new(certificate, &self.authority));
        membership.map_err(|cause| Error::Setting(cause.to_string()))
    }
}

impl Builder {
    /// How many tasks run at once.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads: Some(threads), ..self }
    }

    /// The bytes that operators and shuffles may hold before they spill.
    pub fn memory_limit(self, bytes: u64) -> Self {
        Self { memory_limit: Some(bytes), ..self }
    }

    /// Where spilled data goes.
    pub fn temp_dir(self, folder: impl Into<PathBuf>) -> Self {
        Self { temp_dir: Some(folder.into()), ..self }
    }

    /// Runs tasks on the cluster whose scheduler is at `http://HOST:PORT`.
    pub fn cluster(self, url: impl Into<String>) -> Self {
        Self { cluster: Some(url.into()), ..self }
    }

    /// Reaches the cluster with mutual TLS. The three files are in PEM format.
    pub fn cluster_tls(
        self,
        certificate: impl Into<PathBuf>,
        key: impl Into<PathBuf>,
        authority: impl Into<PathBuf>,
    ) -> Self {
        let files = TlsFiles { certificate: certificate.into(), key: key.into(), authority: authority.into() };
        Self { cluster_tls: Some(files), ..self }
    }

    /// Hears warnings and progress.
    pub fn on_event(self, listener: impl Fn(Event) + Send + Sync + 'static) -> Self {
        Self { listener: Some(Arc::new(listener)), ..self }
    }

    /// Starts the session. Nothing is read, and no cluster is contacted, until a query runs.
    pub fn build(self) -> Result<Session, Error> {
        let resources = Resources::new(self.threads, self.memory_limit, self.temp_dir)?;
        let registry = unskew_library::registry();
        let backend: Arc<dyn Backend> = match &self.cluster {
            Some(url) => {
                let network = Network::new(self.cluster_tls.as_ref().map(TlsFiles::read).transpose()?);
                let functions = Arc::new(FunctionCodec::new(Arc::clone(&registry)));
                Arc::new(Cluster::new(SchedulerUrl::parse(url, network)?, functions))
            }
            None => Arc::new(Embedded::new(Arc::clone(&resources))),
        };
        let listener = self.listener.unwrap_or_else(|| Arc::new(drop));
        let engine =
            unskew_session::Session::new(Arc::clone(&resources.runtime), Arc::clone(&backend), listener, registry);
        Ok(Session { engine, backend, resources })
    }
}

/// Settings, tables and views, and the queries over them. Its futures need a Tokio runtime.
pub struct Session {
    engine: unskew_session::Session,
    backend: Arc<dyn Backend>,
    resources: Arc<Resources>,
}

impl Session {
    /// A builder with the defaults.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// Changes a setting, as `SET` does.
    pub fn set(&mut self, key: &str, value: &str) -> Result<(), Error> {
        self.engine.set(key, value).map_err(|error| Error::Setting(error.to_string()))
    }

    /// Names a file, folder or glob as a table. Its files are listed when a query first reads it.
    pub fn add_table(&mut self, name: &str, path: &str) {
        self.engine.add_table(name, path);
    }

    /// Makes each file or folder in a folder a table, named up to its first dot.
    pub async fn add_folder(&mut self, folder: &str) -> Result<(), Error> {
        Ok(self.engine.add_folder(folder).await?)
    }

    /// Plans one statement that has rows.
    pub async fn sql(&mut self, text: &str) -> Result<Query, Error> {
        Ok(Query(self.engine.sql(text).await?))
    }

    #[doc(hidden)]
    pub fn engine(&mut self) -> &mut unskew_session::Session {
        &mut self.engine
    }

    /// Carries out a command such as `SET`, or plans a statement that has rows.
    pub async fn execute(&mut self, statement: Statement) -> Result<Option<Query>, Error> {
        let is_setting = statement.0.is_setting();
        match self.engine.execute(statement.0).await {
            Ok(query) => Ok(query.map(Query)),
            Err(error) if is_setting => Err(Error::Setting(error.to_string())),
            Err(error) => Err(error.into()),
        }
    }

    /// Removes temporary files now, and waits until a cluster has been told to free what ended queries held.
    /// Dropping a session does the same in the background, which an exiting process would cut short.
    pub async fn close(self) {
        // Cached rows are freed with the session.
        drop(self.engine);
        self.backend.settle().await;
        let _ = std::fs::remove_dir_all(self.resources.scratch.path());
    }
}
