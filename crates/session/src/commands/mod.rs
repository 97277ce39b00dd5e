//! Carries out the commands of the catalog, with a file for each kind.

mod alter;
mod columns;
mod databases;
mod definition;
mod describe;
mod insert;
mod pairing;
mod partitions;
mod refresh;
mod rows;
mod show;
mod tables;
mod variables;
mod views;

use unskew_binder::Bound;
use unskew_plan::{Command, Error, Result};

use crate::session::Session;

pub(crate) use self::columns::{COMMENT, DEFAULT, check_distinct, position_of, set_note, unresolved};
pub(crate) use self::insert::default_value;
pub(crate) use self::pairing::Pairing;
pub(crate) use self::tables::column_for;

impl Session {
    /// A command has a result where Spark's has columns.
    pub(crate) async fn run_command(&mut self, command: Command) -> Result<Option<Bound>> {
        if let Some(result) = Box::pin(self.run_on_lake(&command)).await? {
            return Ok(result);
        }
        match command {
            Command::Show(show) => self.show(show).await.map(Some),
            Command::Describe(describe) => self.describe(describe).await.map(Some),
            Command::Execute { text, into, using } => self.execute_immediately(text, into, using).await,
            // Boxed, since the state of all these together is too large for a caller's stack.
            change => Box::pin(self.change(change)).await.map(|()| None),
        }
    }

    async fn change(&mut self, command: Command) -> Result<()> {
        match command {
            Command::Variable(variable) => self.change_variable(variable).await,
            Command::Database(database) => self.change_database(database).await,
            Command::CreateTable(table) => self.create_table(table).await,
            Command::AlterTable { name, change } => self.alter_table(&name, change).await,
            Command::DropTable { name, if_exists } => self.drop_table(&name, if_exists).await,
            Command::Truncate { name, partition } => self.truncate(&name, &partition).await,
            Command::Repair { name, adds, drops } => self.repair(&name, adds, drops).await,
            // Joins are planned from measurements, so there are no statistics to gather.
            Command::Analyze(name) => self.existing(&name).await.map(drop),
            Command::AnalyzeAll(database) => self.existing_database(database.as_deref()).await.map(drop),
            Command::Insert(inserts) => self.insert(inserts).await,
            Command::CreateView(view) => self.create_view(view).await,
            Command::CreateFileView { name, lifetime, replaces, layout } => {
                self.create_file_view(&name, lifetime, replaces, layout).await
            }
            Command::AlterView { name, change } => self.alter_view(&name, change).await,
            Command::DropView { name, if_exists } => self.drop_view(&name, if_exists).await,
            Command::Cache(cache) => self.change_cache(cache).await,
            Command::Setting(_)
            | Command::ChangeRows(_)
            | Command::Explain { .. }
            | Command::Show(_)
            | Command::Describe(_)
            | Command::Execute { .. } => Err(Error::internal("a command with a result was taken for one without")),
        }
    }
}
