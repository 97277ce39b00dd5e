//! `CACHE`, `UNCACHE` and `REFRESH`.

use unskew_engine::error_of;
use unskew_plan::Result;
use unskew_plan::command::{Cache, CreateView, IfExists, Lifetime};

use crate::catalog::{Named, ViewRows};
use crate::columns::file_tables;
use crate::session::Session;

impl Session {
    pub(super) async fn change_cache(&mut self, command: Cache) -> Result<()> {
        match command {
            Cache::Table { name, is_lazy, query } => {
                if let Some(query) = query {
                    let lifetime = Lifetime::Session;
                    let if_exists = IfExists::Fail;
                    let name = name.clone();
                    let view = CreateView {
                        name,
                        lifetime,
                        if_exists,
                        columns: Vec::new(),
                        comment: None,
                        properties: Vec::new(),
                        query,
                    };
                    self.create_view(view).await?;
                }
                self.cache(&self.existing(&name).await?, is_lazy).await?;
            }
            Cache::Uncache { name, if_exists } => {
                if !if_exists || self.find(&name).await?.is_some() {
                    self.uncache(&self.existing(&name).await?.address());
                }
            }
            Cache::Clear => self.clear_cache(),
            Cache::RefreshTable(name) => self.refresh(self.existing(&name).await?).await?,
            Cache::RefreshPath(path) => self.note_changed_path(path),
        }
        Ok(())
    }

    /// A table of the warehouse is listed for each query anyway, so this concerns caches and what else stays open.
    async fn refresh(&mut self, named: Named) -> Result<()> {
        self.note_change(&named.address());
        self.forget_files();
        match &named {
            Named::Stored(name, entry) | Named::InCatalog(name, entry) => self.note_rows_changed(name, entry)?,
            Named::Temporary(_, view) if let ViewRows::Bound(rows) = &view.rows => {
                for files in file_tables(rows) {
                    files.refresh().await.map_err(error_of)?;
                    files.paths().iter().for_each(|path| self.note_changed_path(path.clone()));
                }
            }
            Named::Temporary(..) | Named::Given(_) => {}
        }
        Ok(())
    }
}
