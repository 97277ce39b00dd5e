//! Tables in files, queried by unskew on either backend and by stock DataFusion.

use std::sync::Arc;

use datafusion::parquet::arrow::ArrowWriter;
use datafusion::prelude::{SessionConfig, SessionContext};
use futures::TryStreamExt;
use proptest::strategy::{Strategy, ValueTree};
use proptest::test_runner::TestRunner;
use tempfile::TempDir;
use unskew::arrow::array::{ArrayRef, Int64Array, RecordBatch};
use unskew::arrow::util::display::{ArrayFormatter, FormatOptions};
use unskew::{Builder, Error, Profile, Session, Statement};

use crate::servers::Cluster;

pub type Rows = Vec<Vec<String>>;

/// Declares a test for each backend, from an async function that takes a [`Bench`].
#[macro_export]
macro_rules! on_both_backends {
    ($($test:ident),* $(,)?) => {
        mod embedded {
            $(#[tokio::test(flavor = "multi_thread")]
            async fn $test() {
                super::$test($crate::harness::Bench::new(None)).await
            })*
        }
        mod cluster {
            $(#[tokio::test(flavor = "multi_thread")]
            async fn $test() {
                super::$test($crate::harness::Bench::new(Some($crate::servers::Cluster::start(2)))).await
            })*
        }
    };
}

/// Settings under which a few hundred rows are enough for every rule to act.
pub const EAGER: &str = "SET spark.sql.autoBroadcastJoinThreshold=-1; SET spark.sql.shuffle.partitions=8;
    SET unskew.slots=3; SET unskew.balance.minTaskRows=20;";

pub struct Bench {
    pub folder: TempDir,
    pub cluster: Option<Cluster>,
    pub stock: SessionContext,
}

impl Bench {
    pub fn new(cluster: Option<Cluster>) -> Self {
        let mut config = SessionConfig::new().with_target_partitions(1);
        config.options_mut().sql_parser.default_null_ordering = "nulls_min".to_owned();
        let stock = SessionContext::new_with_config(config);
        // Over windows this rule trips one of DataFusion's own debug assertions.
        stock.remove_optimizer_rule("common_sub_expression_eliminate");
        Self { folder: TempDir::new().unwrap(), cluster, stock }
    }

    pub fn path(&self, name: &str) -> String {
        self.folder.path().join(name).display().to_string()
    }

    /// Writes or replaces a table, in `files` files of equal length.
    pub async fn table(&self, name: &str, rows: RecordBatch, files: usize) {
        let folder = self.path(name);
        let _ = std::fs::remove_dir_all(&folder);
        std::fs::create_dir(&folder).unwrap();
        for file in 0..files {
            let (start, end) = (rows.num_rows() * file / files, rows.num_rows() * (file + 1) / files);
            let sink = std::fs::File::create(format!("{folder}/{file:03}.parquet")).unwrap();
            let mut writer = ArrowWriter::try_new(sink, rows.schema(), None).unwrap();
            writer.write(&rows.slice(start, end - start)).unwrap();
            writer.close().unwrap();
        }
        self.stock.deregister_table(name).unwrap();
        let table = datafusion::datasource::MemTable::try_new(rows.schema(), vec![vec![rows]]).unwrap();
        self.stock.register_table(name, Arc::new(table)).unwrap();
    }

    /// `f(id, k, v)`, with 90% of its rows on `k = 1`, and `d(k, w)`, with one row for each key.
    pub async fn with_fact_and_dimension(self, rows: i64) -> Self {
        let key = |id: i64| Some(if id % 10 == 0 { id / 10 % 1000 } else { 1 });
        let (ids, keys) = (|| 0..rows, || 0..1000);
        let fact =
            [("id", longs(ids().map(Some))), ("k", longs(ids().map(key))), ("v", longs(ids().map(|id| Some(id % 7))))];
        self.table("f", batch(fact), 8).await;
        self.table("d", batch([("k", longs(keys().map(Some))), ("w", longs(keys().map(|k| Some(k % 5))))]), 2).await;
        self
    }

    pub async fn session(&self) -> Session {
        self.session_from(Session::builder()).await
    }

    pub async fn session_from(&self, builder: Builder) -> Session {
        let builder = self.cluster.iter().fold(builder.threads(2), |builder, cluster| builder.cluster(&cluster.url));
        let mut session = builder.build().unwrap();
        session.set("spark.sql.session.timeZone", "UTC").unwrap();
        session.add_folder(&self.path("")).await.unwrap();
        session
    }

    pub async fn stock_rows(&self, sql: &str) -> Rows {
        let planned = self.stock.sql(sql).await.unwrap_or_else(|error| panic!("{error}\n{sql}"));
        cells(&planned.collect().await.unwrap_or_else(|error| panic!("{error}\n{sql}")))
    }

    /// Asserts that unskew, after `settings`, gives stock DataFusion's rows. Order counts if the query ends in one.
    pub async fn check(&self, settings: &str, sql: &str) -> Profile {
        self.check_in(&mut self.session().await, settings, sql).await
    }

    pub async fn check_in(&self, session: &mut Session, settings: &str, sql: &str) -> Profile {
        let script = format!("{settings} {sql}");
        let (mut found, profile) = run(session, &script).await.unwrap_or_else(|error| panic!("{error}\n{script}"));
        let mut expected = self.stock_rows(sql).await;
        if !sql.rsplit(')').next().unwrap().contains("ORDER BY") {
            found.sort();
            expected.sort();
        }
        let difference = found.iter().zip(&expected).find(|(a, b)| a != b);
        let counts = (found.len(), expected.len());
        assert!(found == expected, "found and expected: {counts:?} rows, {difference:?}\n{script}\n{}", profile.plan);
        profile
    }
}

/// The rows and profile of a script's last statement that has rows.
pub async fn run(session: &mut Session, script: &str) -> Result<(Rows, Profile), Error> {
    let mut last = Default::default();
    for statement in Statement::parse(script)? {
        if let Some(query) = session.execute(statement).await? {
            last = (cells(&query.rows().try_collect::<Vec<_>>().await?), query.profile());
        }
    }
    Ok(last)
}

pub fn applied(profile: &Profile, rule: &str) -> bool {
    profile.stages.iter().flat_map(|stage| &stage.decisions).any(|decision| decision.rule == rule && decision.applied)
}

pub fn stage_of<'a>(profile: &'a Profile, rule: &str) -> &'a unskew::Stage {
    let found = profile.stages.iter().find(|stage| stage.decisions.iter().any(|decision| decision.rule == rule));
    found.unwrap_or_else(|| panic!("no stage considered {rule}\n{}", profile.plan))
}

pub fn cells(batches: &[RecordBatch]) -> Rows {
    let options = FormatOptions::new().with_null("NULL");
    let rows = |batch: &RecordBatch| {
        let columns: Vec<_> = batch.columns().iter().map(|c| ArrayFormatter::try_new(c, &options).unwrap()).collect();
        (0..batch.num_rows()).map(|row| columns.iter().map(|c| c.value(row).to_string()).collect()).collect::<Rows>()
    };
    batches.iter().flat_map(rows).collect()
}

pub fn longs(values: impl IntoIterator<Item = Option<i64>>) -> ArrayRef {
    Arc::new(values.into_iter().collect::<Int64Array>())
}

pub fn batch<const N: usize>(columns: [(&str, ArrayRef); N]) -> RecordBatch {
    RecordBatch::try_from_iter_with_nullable(columns.map(|(name, column)| (name, column, true))).unwrap()
}

/// Draws the same values in every run.
pub struct Dice(TestRunner);

impl Dice {
    pub fn new() -> Self {
        Self(TestRunner::deterministic())
    }

    pub fn draw<S: Strategy>(&mut self, strategy: S) -> S::Value {
        strategy.new_tree(&mut self.0).unwrap().current()
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.draw(0..choices.len())]
    }

    /// `id`, a key `k` that may be hot or NULL, the same as a string `s`, and small numbers `a` and `b` with NULLs and ties.
    pub fn skewed_rows(&mut self, rows: i64) -> RecordBatch {
        let (hot_percent, null_percent, hot_keys) =
            (self.pick(&[0, 30, 60, 90]), self.pick(&[0, 5, 40]), self.pick(&[1i64, 1, 3]));
        let mut key = |_| match self.draw(0..100) {
            roll if roll < hot_percent => Some(self.draw(0..hot_keys)),
            roll if roll >= 100 - null_percent => None,
            _ => Some(self.draw(0..60i64)),
        };
        let keys: Vec<Option<i64>> = (0..rows).map(&mut key).collect();
        let names = keys.iter().map(|key| key.map(|key| format!("a rather long key {key}")));
        let names: ArrayRef = Arc::new(names.collect::<unskew::arrow::array::StringArray>());
        let mut small = |most: i64| {
            longs((0..rows).map(|_| Some(self.draw(-2..most)).filter(|value| *value >= 0)).collect::<Vec<_>>())
        };
        batch([
            ("id", longs((0..rows).map(Some))),
            ("k", longs(keys)),
            ("s", names),
            ("a", small(40)),
            ("b", small(12)),
        ])
    }
}
