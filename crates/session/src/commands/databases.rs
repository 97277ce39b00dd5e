//! `CREATE`, `ALTER` and `DROP DATABASE`, and `USE`.

use unskew_plan::command::Database as Command;
use unskew_plan::{Result, fail};
use unskew_tables::catalog::{DEFAULT_DATABASE, Database, Properties};

use crate::catalog::conditions::{REFUSED, SCHEMA_ALREADY_EXISTS, SCHEMA_NOT_FOUND};
use crate::catalog::{GLOBAL_DATABASE, database_name};
use crate::session::Session;

impl Session {
    pub(super) async fn change_database(&mut self, command: Command) -> Result<()> {
        let warehouse = self.warehouse()?;
        match command {
            Command::Create { name, if_not_exists, comment, location, properties } => {
                let name = database_name(&name)?;
                if name == GLOBAL_DATABASE {
                    return fail!(REFUSED, "{GLOBAL_DATABASE} is the database of the global temporary views");
                }
                let mut database = Database { location: None, comment, properties: properties.into_iter().collect() };
                if let Some(path) = location {
                    database.location = Some(warehouse.locate(DEFAULT_DATABASE, &path).await?);
                }
                match warehouse.lock().await?.create_database(&name, &database).await {
                    Err(error) if if_not_exists && error.is(&SCHEMA_ALREADY_EXISTS) => Ok(()),
                    outcome => outcome,
                }
            }
            Command::SetProperties { name, properties } => {
                let mut properties: Properties = properties.into_iter().collect();
                let change = |database: &mut Database| {
                    database.comment = properties.remove("comment").or(database.comment.take());
                    database.properties.append(&mut properties);
                };
                warehouse.lock().await?.alter_database(&database_name(&name)?, change).await
            }
            Command::SetLocation { name, location } => {
                let location = Some(warehouse.locate(DEFAULT_DATABASE, &location).await?);
                let change = |database: &mut Database| database.location = location;
                warehouse.lock().await?.alter_database(&database_name(&name)?, change).await
            }
            Command::Drop { name, if_exists, cascades } => {
                match self.drop_database(&database_name(&name)?, cascades).await {
                    Err(error) if if_exists && error.is(&SCHEMA_NOT_FOUND) => Ok(()),
                    outcome => outcome,
                }
            }
            Command::Use(name) => {
                self.catalog.database = self.existing_database(Some(&name)).await?.into();
                Ok(())
            }
            Command::UseCatalog(_) => Err(unskew_plan::Error::internal("the warehouse was asked to choose a catalog")),
        }
    }

    async fn drop_database(&mut self, name: &str, cascades: bool) -> Result<()> {
        let warehouse = self.warehouse()?;
        // Taking the lock would make a warehouse where there is none.
        warehouse.existing_database(name).await?;
        for (name, entry) in warehouse.lock().await?.drop_database(name, cascades).await? {
            self.note_dropped(name, &entry)?;
        }
        Ok(())
    }
}
