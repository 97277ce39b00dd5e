//! Binds plans to the session's tables and functions, and opens files that no name stands for.

use std::sync::Arc;

use tokio::runtime::Handle;
use unskew_binder::{Bound, Context};
use unskew_engine::error_of;
use unskew_functions::Expr;
use unskew_plan::{Relation, Result};
use unskew_tables::{FileTable, Manner, Source, open_table};

use crate::catalog::{Lookup, Reads, scan_files};
use crate::columns;
use crate::session::Session;
use crate::stack::on_large_stack;

impl Session {
    pub async fn bind(&self, relation: &Relation) -> Result<Bound> {
        self.bind_owned(relation.clone()).await
    }

    /// Binds an expression that reads no row.
    pub async fn bind_value(&self, value: &unskew_plan::Expr) -> Result<Expr> {
        let value = value.clone();
        self.binding(move |_, _, context| unskew_binder::bind_value(&value, context)).await
    }

    pub(crate) async fn bind_owned(&self, relation: Relation) -> Result<Bound> {
        Ok(self.bind_noting(relation).await?.0)
    }

    /// Binds again and again, until the tables have the columns of all files that the query reads.
    pub(crate) async fn bind_noting(&self, relation: Relation) -> Result<(Bound, Reads)> {
        self.binding(move |session, lookup, context| {
            loop {
                let bound = unskew_binder::bind(&relation, context);
                if !session.add_columns(lookup, bound.as_ref().ok())? {
                    return Ok((bound?, lookup.reads()));
                }
            }
        })
        .await
    }

    async fn binding<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Session, &Lookup, &Context) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let session = self.clone();
        let semantics = Arc::new(self.semantics()?);
        on_large_stack(move || {
            let lookup = Lookup::new(session.clone(), Arc::clone(&semantics));
            let context = Context { registry: &session.registry, semantics, catalog: &lookup, position: None };
            work(&session, &lookup, &context)
        })
        .await
    }

    /// Gives each provisional table the columns of the files that the query reads, and says whether any has changed.
    fn add_columns(&self, lookup: &Lookup, query: Option<&Bound>) -> Result<bool> {
        let mut provisional = lookup.opened();
        provisional.retain(|table| table.is_provisional());
        if provisional.is_empty() {
            return Ok(false);
        }
        let state = self.state();
        let scans = query.and_then(|query| columns::scans(query, &state).ok()).unwrap_or_default();
        let mut has_grown = false;
        for table in provisional {
            let covering = Handle::current().block_on(columns::covering(&table, &state, &scans))?;
            has_grown |= covering.schema() != table.schema();
            lookup.replace(&table, Arc::new(covering));
        }
        Ok(has_grown)
    }

    /// Opens files as `spark.read` does.
    pub async fn open_files(&self, source: Source) -> Result<Arc<FileTable>> {
        open_table(&self.context(Manner::Spark)?, source).await.map_err(error_of)
    }

    pub async fn open(&self, source: Source) -> Result<Bound> {
        scan_files("files", self.open_files(source).await?)
    }
}
