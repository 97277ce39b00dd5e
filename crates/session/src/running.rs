//! Runs a statement: a command at once, and a query when its rows are asked for.

use std::sync::Arc;

use itertools::Itertools;
use unskew_binder::Bound;
use unskew_engine::FAILURE;
use unskew_plan::command::Setting;
use unskew_plan::{Command, Result, Statement as Parsed};
use unskew_sql::Parameters;

use crate::query::Query;
use crate::session::Session;
use crate::stack::on_large_stack;
use crate::statement::Statement;

impl Session {
    /// Plans one statement that has rows.
    pub async fn sql(&mut self, text: &str) -> Result<Query> {
        let refusal = || FAILURE.error("expected one statement that has rows; others go to `execute`");
        let text = text.to_owned();
        let settings = self.settings.clone();
        let statements = on_large_stack(move || Statement::of_script(&text, settings)).await?;
        let statement = statements.into_iter().exactly_one().map_err(|_| refusal())?;
        self.execute(statement).await?.ok_or_else(refusal)
    }

    /// Carries out a command of a script, or plans its query. Positions in errors count from the script's start.
    pub async fn execute(&mut self, statement: Statement) -> Result<Option<Query>> {
        let query = self.execute_text(statement.text()).await.map_err(|error| statement.place.locate(error))?;
        let query = query.map(|query| query.at(statement.place));
        Ok(if statement.is_query() { query.map(|query| query.with_sql(statement.text())) } else { query })
    }

    /// Unlike a program, a script is not told what it has just set, and gets a plan line by line.
    async fn execute_text(&mut self, text: &str) -> Result<Option<Query>> {
        let command = match self.parse(text, Parameters::default()).await? {
            Parsed::Command(command) => command,
            query => return self.run(query).await,
        };
        match *command {
            Command::Setting(change @ (Setting::Set { .. } | Setting::SetTimeZone(_))) => {
                self.run_setting(change).await.map(|_| None)
            }
            Command::Explain { statement, analyzes } => {
                let plan = self.explain(statement, analyzes).await?;
                let lines = plan.lines().map(|line| vec![line.to_owned()]).collect();
                self.query_of(Self::text_rows(&["plan"], lines)?).map(Some)
            }
            other => self.run(Parsed::Command(Box::new(other))).await,
        }
    }

    /// Carries out a command, or plans a query. A command has a result where Spark's has columns.
    pub async fn run(&mut self, statement: Parsed) -> Result<Option<Query>> {
        let rows = match statement {
            Parsed::Query(relation) => Some(self.bind_owned(relation).await?),
            Parsed::Command(command) => match *command {
                Command::Setting(setting) => self.run_setting(setting).await?,
                Command::Explain { statement, analyzes } => {
                    Some(Self::text_rows(&["plan"], vec![vec![self.explain(statement, analyzes).await?]])?)
                }
                other => self.run_command(other).await?,
            },
        };
        let Some(rows) = rows else { return Ok(None) };
        let query = self.query_of(rows)?;
        query.check().await?;
        Ok(Some(query))
    }

    /// Nothing runs until the query's rows are asked for.
    pub fn query_of(&self, rows: Bound) -> Result<Query> {
        Query::new(self, rows)
    }

    pub(crate) fn note_profile(&mut self, write: &Query) {
        self.last_write = Some(Arc::new(write.profile()));
    }
}
