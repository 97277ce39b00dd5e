//! Cached DataFrames. Each is a table that computes its rows when a query first scans it.
//!
//! As in Spark, a write to a folder outdates the caches that were computed from it, and the next scan computes them
//! again. Plans keep their tables, which only list their files anew, so views of a cache follow too.

use crate::proto::StorageLevel;
use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Weak};

use arrow::datatypes::{Field, FieldRef, Schema, SchemaRef};
use datafusion::catalog::TableProvider;
use datafusion::common::DataFusionError;
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::projection::ProjectionExec;
use parking_lot::Mutex;
use tokio::sync::OnceCell;
use unskew_plan::{Error, PlanId, Result};
use unskew_session::{Bound, Query, error_of};
use unskew_tables::{FileTable, Sighting, catalog};

/// A session's caches.
#[derive(Default)]
pub struct Caches {
    persisted: Mutex<HashMap<PlanId, Arc<Cache>>>,
    /// Also those that only a view or another cache still reads. Each comes after those that it is computed from.
    all: Mutex<Vec<Weak<Cache>>>,
}

struct Cache {
    /// As the client asked for it. The rows are kept in the same way at any level.
    level: StorageLevel,
    query: Query,
    schema: SchemaRef,
    inputs: Vec<Arc<FileTable>>,
    /// The caches that `query` reads.
    inner: Vec<Arc<Cache>>,
    /// Replaced by an empty cell when the rows are outdated. A query under way keeps the rows that it has.
    rows: Mutex<Arc<OnceCell<Bound>>>,
    /// The inputs that changed, and could not be listed again then.
    unlisted: Mutex<Vec<Arc<FileTable>>>,
}

impl Caches {
    pub fn persist(&self, id: PlanId, query: Query, level: StorageLevel) {
        let column = |(position, field): (usize, &unskew_plan::Field)| {
            Field::new(format!("c{position}"), unskew_values::to_arrow(&field.data_type), field.nullable)
        };
        let columns: Vec<_> = query.fields().iter().enumerate().map(column).collect();
        let cache = Arc::new(Cache {
            level,
            schema: Arc::new(Schema::new(columns)),
            inputs: query.tables(),
            inner: self.read_by(&query),
            query,
            rows: Mutex::default(),
            unlisted: Mutex::default(),
        });
        self.all.lock().push(Arc::downgrade(&cache));
        self.persisted.lock().entry(id).or_insert(cache);
    }

    /// Frees the rows. What still reads the cache, such as a view, computes them again.
    pub fn unpersist(&self, id: PlanId) {
        if let Some(cache) = self.persisted.lock().remove(&id) {
            cache.forget_rows();
        }
    }

    pub fn clear(&self) {
        for (_, cache) in self.persisted.lock().drain() {
            cache.forget_rows();
        }
    }

    pub fn level(&self, id: PlanId) -> Option<StorageLevel> {
        self.persisted.lock().get(&id).map(|cache| cache.level)
    }

    /// What to read in place of a DataFrame, if it is cached.
    pub fn scan(&self, id: PlanId) -> Result<Option<Bound>> {
        let Some(cache) = self.persisted.lock().get(&id).cloned() else { return Ok(None) };
        let fields = cache.query.fields();
        Bound::scan("cache", cache, fields).map(Some)
    }

    /// What the folders held from which a query's caches are computed, directly or through other caches.
    pub fn sightings(&self, query: &Query) -> Vec<Arc<Sighting>> {
        let mut reached = self.read_by(query);
        let mut sightings = Vec::new();
        for cache in self.live().iter().rev() {
            if is_among(&reached, cache) {
                reached.extend(cache.inner.iter().cloned());
                sightings.extend(cache.inputs.iter().flat_map(|table| table.sightings()));
            }
        }
        sightings
    }

    /// Outdates every cache that is computed from a table that `has_changed`, directly or through another cache.
    pub async fn outdate(&self, has_changed: impl Fn(&FileTable) -> bool) {
        let mut outdated = Vec::new();
        for cache in self.live() {
            let changed: Vec<_> = cache.inputs.iter().filter(|input| has_changed(input)).cloned().collect();
            if changed.is_empty() && !cache.inner.iter().any(|inner| is_among(&outdated, inner)) {
                continue;
            }
            for input in changed {
                // The DataFrames that share the table see its new files at once. An error is for the next reader.
                if relist(&input).await.is_err() {
                    cache.unlisted.lock().push(input);
                }
            }
            cache.forget_rows();
            outdated.push(cache);
        }
    }

    fn read_by(&self, query: &Query) -> Vec<Arc<Cache>> {
        let tables = query.bound().tables();
        self.live().into_iter().filter(|cache| is_among(&tables, cache)).collect()
    }

    fn live(&self) -> Vec<Arc<Cache>> {
        let mut all = self.all.lock();
        all.retain(|cache| cache.strong_count() > 0);
        all.iter().filter_map(Weak::upgrade).collect()
    }
}

/// A table of the warehouse may have other partitions by now, and not only other files.
async fn relist(table: &FileTable) -> Result<()> {
    catalog::refresh(table).await?;
    table.refresh().await.map_err(error_of)
}

fn is_among<T: ?Sized>(all: &[Arc<T>], cache: &Arc<Cache>) -> bool {
    all.iter().any(|other| std::ptr::addr_eq(Arc::as_ptr(other), Arc::as_ptr(cache)))
}

impl Cache {
    fn forget_rows(&self) {
        *self.rows.lock() = Arc::default();
    }

    async fn stored(&self) -> Result<Arc<dyn TableProvider>> {
        let cell = Arc::clone(&self.rows.lock());
        let rows = cell.get_or_try_init(|| self.compute()).await?;
        rows.tables().pop().ok_or_else(|| Error::internal("the rows of a cache were not stored"))
    }

    async fn compute(&self) -> Result<Bound> {
        let unlisted = self.unlisted.lock().clone();
        for input in unlisted {
            relist(&input).await?;
        }
        self.unlisted.lock().clear();
        self.query.store().await
    }
}

#[async_trait::async_trait]
impl TableProvider for Cache {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    async fn scan(
        &self,
        state: &dyn datafusion::catalog::Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>, DataFusionError> {
        let stored = self.stored().await.map_err(|error| DataFusionError::External(error.raised()))?;
        let rows = stored.scan(state, projection, &[], limit).await?;
        let renamed = |(place, stored): (usize, &FieldRef)| {
            let own = self.schema.field(projection.map_or(place, |columns| columns[place]));
            (Arc::new(Column::new(stored.name(), place)) as PhysicalExprRef, own.name().clone())
        };
        let columns: Vec<_> = rows.schema().fields().iter().enumerate().map(renamed).collect();
        Ok(Arc::new(ProjectionExec::try_new(columns, rows)?))
    }
}

impl fmt::Debug for Cache {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("Cache")
    }
}
