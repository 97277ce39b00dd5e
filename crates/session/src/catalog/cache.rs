//! `CACHE TABLE`, and what must be forgotten when files or definitions change.

use std::sync::Arc;

use unskew_binder::Bound;
use unskew_plan::{Relation, Result};

use super::names::Named;
use super::state::{Address, Catalog, Kept};
use crate::columns::file_tables;
use crate::session::Session;

impl Session {
    /// Makes later queries list the files of the tables that were added again.
    pub fn forget_files(&mut self) {
        self.catalog.given.forget_files();
    }

    /// Makes later queries see what has been written to a path.
    pub fn note_write(&mut self, path: &str) {
        self.forget_files();
        self.catalog.outdate(|kept| reads_path(&kept.source, path));
    }

    /// The folders that commands have written, emptied, dropped or refreshed since the last call.
    pub fn take_changed_paths(&mut self) -> Vec<String> {
        std::mem::take(Arc::make_mut(&mut self.catalog.changed_paths)).into_iter().collect()
    }

    pub(crate) fn note_changed_path(&mut self, path: String) {
        self.note_write(&path);
        Arc::make_mut(&mut self.catalog.changed_paths).insert(path);
    }

    /// For a table or a view that has been changed.
    pub(crate) fn note_change(&mut self, address: &Address) {
        self.catalog.outdate(|kept| kept.names.contains(address));
    }

    /// For a table or a view that has been dropped or replaced.
    pub(crate) fn note_removal(&mut self, address: &Address) {
        self.note_change(address);
        self.uncache(address);
    }

    pub(crate) async fn cache(&mut self, named: &Named, is_lazy: bool) -> Result<()> {
        let address = named.address();
        if matches!(self.catalog.cached.get(&address), Some(Some(_))) {
            return Ok(());
        }
        let (source, reads) = self.bind_noting(Relation::table(address.qualifier())).await?;
        // Another session may replace a global view, and this one would not hear of it.
        let is_shared = reads.all.iter().any(|read| matches!(read, Address::Global(_)));
        let mut kept = None;
        if !is_shared {
            match self.query_of(source.clone())?.store().await {
                Ok(rows) => kept = Some(Kept { rows, names: reads.all, source }),
                // It comes again when the rows are read, which is where Spark has it.
                Err(_) if is_lazy => {}
                Err(error) => return Err(error),
            }
        }
        Arc::make_mut(&mut self.catalog.cached).insert(address, kept);
        Ok(())
    }

    pub(crate) fn uncache(&mut self, address: &Address) {
        Arc::make_mut(&mut self.catalog.cached).remove(address);
    }

    pub(crate) fn clear_cache(&mut self) {
        self.catalog.cached = Arc::default();
    }
}

impl Catalog {
    /// A view that is outdated still counts as cached, and is computed whenever it is read.
    fn outdate(&mut self, is_outdated: impl Fn(&Kept) -> bool) {
        let cached = Arc::make_mut(&mut self.cached);
        let outdated: Vec<Address> = cached
            .iter_mut()
            .filter_map(|(address, kept)| kept.take_if(|kept| is_outdated(kept)).map(|_| address.clone()))
            .collect();
        // The source of a view over a cached one is those kept rows, and not the files.
        for kept in cached.values_mut() {
            kept.take_if(|kept| outdated.iter().any(|address| kept.names.contains(address)));
        }
    }
}

fn reads_path(rows: &Bound, path: &str) -> bool {
    file_tables(rows).iter().any(|files| files.overlaps(path))
}
