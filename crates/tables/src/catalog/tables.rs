//! Creates, changes, renames and drops tables and views.

use unskew_plan::command::IfExists;
use unskew_plan::{Error, Result, fail};
use unskew_stores::Location;

use super::conditions::{
    FAILED, NO_ALTERNATIVE, TABLE_OR_VIEW_ALREADY_EXISTS, TABLE_OR_VIEW_NOT_FOUND, USE_ALTER_TABLE,
};
use super::entry::{Body, Entry, Table, TableName};
use super::folders;
use super::lock::{Locked, to_the_end};

impl Locked {
    /// Creates a view, or a table that has no rows of its own yet.
    pub async fn create(mut self, name: TableName, entry: Entry, if_exists: IfExists) -> Result<()> {
        let former = self.find(&name).await?;
        if !self.may_create(&name, &entry, former.as_ref(), if_exists).await? {
            return Ok(());
        }
        to_the_end(async move {
            // A view is replaced in one step, but a table's files must go before another has their folder.
            if let Some(former) = former.filter(|former| former.table().is_some()) {
                self.delete(&self.warehouse.entry_file(&name)?).await?;
                self.delete_files_of(&name, &former, Some(&entry).filter(|entry| !is_managed(entry))).await?;
            }
            self.store(&name, &entry).await
        })
        .await
    }

    /// Names a Delta or Iceberg table that has had its first commit.
    pub async fn register(mut self, name: &TableName, entry: &Entry) -> Result<()> {
        self.warehouse.existing_database(&name.database).await?;
        match self.find(name).await? {
            Some(_) => Err(taken(name)),
            None => self.store(name, entry).await,
        }
    }

    /// `false` if the name is taken and may stay so.
    pub(super) async fn may_create(
        &self,
        name: &TableName,
        entry: &Entry,
        former: Option<&Entry>,
        if_exists: IfExists,
    ) -> Result<bool> {
        self.warehouse.existing_database(&name.database).await?;
        match (former.map(|former| &former.body), &entry.body, if_exists) {
            (Some(_), _, IfExists::Keep) => return Ok(false),
            (Some(_), _, IfExists::Fail) => return Err(taken(name)),
            (Some(Body::Table(_)), Body::View(_), _) => return fail!(USE_ALTER_TABLE, "{name} is a table, not a view"),
            (Some(Body::View(_)), Body::Table(_), _) => return fail!(NO_ALTERNATIVE, "{name} is a view, not a table"),
            _ => {}
        }
        if let Some(table) = entry.table().filter(|table| table.is_managed && !is_folder_of(former, table)) {
            folders::check_vacant(self.stores(), &self.warehouse.folder_of(table)?).await?;
        }
        Ok(true)
    }

    pub async fn alter(mut self, name: &TableName, change: impl FnOnce(&mut Entry) -> Result<()>) -> Result<()> {
        let mut entry = self.existing(name).await?;
        change(&mut entry)?;
        self.store(name, &entry).await
    }

    /// A managed table's files move to the folder of its new name.
    pub async fn rename(mut self, from: TableName, to: TableName) -> Result<()> {
        let former = self.existing(&from).await?;
        let location = self.warehouse.managed_location(&to).await?;
        if self.find(&to).await?.is_some() {
            return Err(taken(&to));
        }
        let mut entry = former.clone();
        to_the_end(async move {
            if let Body::Table(table) = &mut entry.body
                && table.is_managed
            {
                let old_folder = self.warehouse.folder_of(table)?;
                table.location = location;
                folders::copy(self.stores(), &old_folder, &self.warehouse.folder_of(table)?).await?;
            }
            self.store(&to, &entry).await?;
            self.remove(&from, &former).await
        })
        .await
    }

    pub async fn drop_entry(mut self, name: TableName) -> Result<()> {
        let entry = self.existing(&name).await?;
        to_the_end(async move { self.remove(&name, &entry).await }).await
    }

    /// The name goes first, so that no reader finds a table with some of its rows.
    pub(super) async fn remove(&mut self, name: &TableName, entry: &Entry) -> Result<()> {
        self.delete(&self.warehouse.entry_file(name)?).await?;
        self.delete_files_of(name, entry, None).await
    }

    /// Deletes the folder of a managed table, unless the table that takes its place has its files there.
    pub(super) async fn delete_files_of(&self, name: &TableName, entry: &Entry, heir: Option<&Entry>) -> Result<()> {
        let Some(table) = entry.table().filter(|table| table.is_managed) else { return Ok(()) };
        let folder = self.warehouse.folder_of(table)?;
        let heirs_folder = heir.and_then(Entry::table).map(|heir| self.warehouse.folder_of(heir)).transpose()?;
        if heirs_folder.is_some_and(|heirs: Location| heirs == folder || heirs.below(&folder).is_some()) {
            return Ok(());
        }
        // Only a link or an edited catalog leads to a folder of another name, and then the files may be someone else's.
        if folder.name() != name.table {
            return fail!(FAILED, "{name} is gone, but {folder} is left alone, since it is not the table's own folder");
        }
        self.confirm().await?;
        folders::delete(self.stores(), &folder).await
    }

    pub(super) async fn find(&mut self, name: &TableName) -> Result<Option<Entry>> {
        self.read(&self.warehouse.entry_file(name)?).await
    }

    pub(super) async fn existing(&mut self, name: &TableName) -> Result<Entry> {
        self.find(name).await?.ok_or_else(|| missing(name))
    }

    pub(super) async fn store(&mut self, name: &TableName, entry: &Entry) -> Result<()> {
        self.put(&self.warehouse.entry_file(name)?, entry).await
    }
}

fn is_managed(entry: &Entry) -> bool {
    entry.table().is_some_and(|table| table.is_managed)
}

/// Whether a table is to have the folder that its managed predecessor owns.
pub(super) fn is_folder_of(former: Option<&Entry>, table: &Table) -> bool {
    former.and_then(Entry::table).is_some_and(|former| former.is_managed && former.location == table.location)
}

pub(super) fn table_in<'e>(name: &TableName, entry: &'e mut Entry) -> Result<&'e mut Table> {
    match &mut entry.body {
        Body::Table(table) => Ok(table),
        Body::View(_) => fail!(NO_ALTERNATIVE, "{name} is a view, not a table"),
    }
}

pub(super) fn taken(name: &TableName) -> Error {
    TABLE_OR_VIEW_ALREADY_EXISTS.error(format!("the table or view {name} exists already"))
}

pub(super) fn missing(name: &TableName) -> Error {
    TABLE_OR_VIEW_NOT_FOUND.error(format!("there is no table {name}"))
}
