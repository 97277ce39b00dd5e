//! Commands. Those that only change the session are carried out, so that later statements are read as they would be.
//! A table or a view that the job would create gets an empty stand-in with its columns.

use unskew_plan::command::{
    Cache, CreateTable, Database, Describe, IfExists, Lifetime, Setting, TableLayout, Variable, ViewChange,
};
use unskew_plan::{Command, Field, Relation, Statement};
use unskew_session::Bound;
use unskew_tables::Format;

use super::mentions::Mentions;
use super::{HOLE, Text};
use crate::judge::Judge;
use crate::report::Kind;
use crate::ways_round;

impl Judge<'_> {
    pub(super) async fn command(&mut self, text: &Text, command: Command) {
        match command {
            Command::Setting(_) if text.sql.contains(HOLE) => {
                self.report.doubt(&text.start, "a setting that the program fills in");
            }
            Command::Setting(Setting::Set { key, value }) => self.setting(&text.start, &key, &value),
            Command::Setting(_) | Command::Database(Database::Use(_) | Database::UseCatalog(_)) => {
                self.carry_out(text, command).await;
            }
            Command::Variable(Variable::Declare { names, data_type, default, .. }) => {
                // Its default could run a query, and is only needed where it gives the type.
                let default = default.filter(|_| data_type.is_none());
                let declaration = Variable::Declare { names, data_type, default, replaces: true };
                self.carry_out(text, Command::Variable(declaration)).await;
            }
            Command::CreateTable(table) => self.create_table(text, &table).await,
            Command::CreateFileView { name, layout, .. } => {
                self.layout(text, &layout);
                self.stand_in(&name, declared_columns(&layout));
            }
            Command::CreateView(view) => {
                let mut columns = self.query(text, &view.query.relation).await.map(|rows| rows.fields());
                for (column, (name, _)) in columns.iter_mut().flatten().zip(view.columns) {
                    column.name = name;
                }
                self.stand_in(&view.name, columns.filter(|_| view.lifetime != Lifetime::Process));
            }
            Command::AlterView { name, change: ViewChange::Query(query) }
            | Command::Cache(Cache::Table { name, query: Some(query), .. }) => {
                let columns = self.query(text, &query.relation).await.map(|rows| rows.fields());
                self.stand_in(&name, columns);
            }
            Command::AlterTable { name, .. } | Command::DropTable { name, .. } => self.stand_in(&name, None),
            Command::Insert(inserts) => {
                for insert in inserts {
                    self.insert(text, &insert).await;
                }
            }
            Command::Variable(Variable::Set { query, .. })
            | Command::Describe(Describe::Query(query))
            | Command::Explain { statement: Statement::Query(query), .. } => drop(self.query(text, &query).await),
            Command::ChangeRows(changes) => {
                let mut mentions = Mentions::default();
                mentions.changes(&changes);
                self.names(text, &mentions);
                self.report.doubt(&text.start, "the columns and types of a MERGE, UPDATE or DELETE");
            }
            Command::Execute { .. } => self.report.doubt(&text.start, "the SQL that EXECUTE IMMEDIATE is given"),
            _ => self.functions_by_sight(text),
        }
    }

    async fn create_table(&mut self, text: &Text, table: &CreateTable) {
        self.layout(text, &table.layout);
        let mut columns = match &table.query {
            Some(query) => self.query(text, query).await.map(|rows| rows.fields()),
            None => declared_columns(&table.layout),
        };
        if table.if_exists == IfExists::Keep {
            let named = Relation::table(table.name.clone());
            if self.is_unknown(&table.name) || self.session.bind(&named).await.is_ok() {
                return;
            }
        }
        // In a table of plain files, the partition columns come last.
        let format = table.layout.format.as_deref().and_then(|format| Format::of_provider(format).ok());
        if let Some(columns) = columns.as_mut().filter(|_| !format.is_some_and(Format::has_log)) {
            let partition_by = &table.layout.partition_by;
            columns
                .sort_by_key(|column| partition_by.iter().position(|it| it.column.eq_ignore_ascii_case(&column.name)));
        }
        self.stand_in(&table.name, columns);
    }

    async fn carry_out(&mut self, text: &Text, command: Command) {
        let is_setting = matches!(command, Command::Setting(_));
        match self.session.run(Statement::Command(Box::new(command))).await {
            Ok(_) => {}
            Err(error) if is_setting => {
                self.report.block(&text.start, Kind::Setting, error.message(), ways_round::SETTING)
            }
            Err(error) => self.failed(text, &error),
        }
    }

    fn layout(&mut self, text: &Text, layout: &TableLayout) {
        let option = layout.options.iter().find(|(name, _)| name.eq_ignore_ascii_case("path"));
        let path = layout.location.as_ref().or(option.map(|(_, path)| path));
        self.files(text, layout.format.as_deref(), path.map(String::as_str));
    }

    pub(super) fn files(&mut self, text: &Text, format: Option<&str>, path: Option<&str>) {
        if let Some(format) = format.filter(|format| !format.contains(HOLE)) {
            self.format(&text.start, format);
        }
        if let Some(path) = path.filter(|path| !path.starts_with(HOLE)) {
            self.path(&text.start, path);
        }
    }

    /// A temporary view can stand only for a name without a database.
    fn stand_in(&mut self, name: &[String], columns: Option<Vec<Field>>) {
        let Some(last) = name.last() else { return };
        let rows = columns.filter(|_| name.len() == 1).and_then(|columns| Bound::rows(columns, Vec::new()).ok());
        match rows.map(|rows| self.session.add_view(last, rows, Lifetime::Session, IfExists::Replace)) {
            Some(Ok(())) => self.unknown_tables.remove(&last.to_lowercase()),
            _ => self.unknown_tables.insert(last.to_lowercase()),
        };
    }
}

/// `None` where the files give the columns.
fn declared_columns(layout: &TableLayout) -> Option<Vec<Field>> {
    let columns: Vec<_> = layout.columns.iter().map(|column| column.field.clone()).collect();
    Some(columns).filter(|columns| !columns.is_empty())
}
