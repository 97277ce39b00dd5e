//! SQL: every statement is parsed, its functions and formats are looked up, and its queries are bound where their tables
//! are at hand. Settings and temporary views take effect, and nothing is written.

mod effects;
mod mentions;
mod text;

use unskew_core::variables::Author;
use unskew_plan::command::{Insert, InsertTarget};
use unskew_plan::{Class, Error, Relation, Result, Statement, UNSUPPORTED_FEATURE};
use unskew_session::{Bound, Parameters, Session, parse_expression, parse_schema, parse_type};
use unskew_tables::Format;

use self::mentions::Mentions;
pub use self::text::{HOLE, Text};
use crate::judge::Judge;
use crate::report::{Kind, Place, Report};
use crate::ways_round::{self, is_refusal};

/// The conditions under which a table is not at hand here, though it may be where the job runs.
const ABSENCES: [&str; 4] = ["TABLE_OR_VIEW_NOT_FOUND", "PATH_NOT_FOUND", "SCHEMA_NOT_FOUND", "UNABLE_TO_INFER_SCHEMA"];

pub async fn check_sql(session: &Session, file: &str, sql: &str, variables: &[(String, String)], report: &mut Report) {
    let start = Place { line: Some(1), column: Some(1), ..Place::of_file(file) };
    let text = Text { sql: sql.to_owned(), start, keeps_lines: true, is_partial: false };
    Judge::new(session, file, report).script(&text, variables).await;
}

impl Judge<'_> {
    pub async fn script(&mut self, script: &Text, variables: &[(String, String)]) {
        for mut text in script.statements() {
            match self.session.substitute(&text.sql, Author::Owner(variables)) {
                Ok(sql) => text.sql = sql,
                Err(error) => {
                    self.report.doubt(&text.start, error.message());
                    text.leave_out_variables();
                }
            }
            self.statement(&text).await;
        }
    }

    /// The argument of `expr`, `selectExpr` or `filter`.
    pub fn expression(&mut self, text: &Text) {
        match self.session.semantics().and_then(|semantics| parse_expression(&text.sql, &semantics)) {
            Ok(expr) => {
                let mut mentions = Mentions::default();
                mentions.expr(&expr);
                self.names(text, &mentions);
            }
            Err(error) => self.unparsed(text, &error),
        }
    }

    /// A type or a schema. Only a type of Spark's that we lack counts, since other libraries have methods of the same
    /// names, and types such as `float64`.
    pub fn data_type(&mut self, text: &Text) {
        let Ok(semantics) = self.session.semantics() else { return };
        let errors = [parse_type(&text.sql, &semantics).err(), parse_schema(&text.sql, &semantics).err()];
        if errors.iter().all(Option::is_some)
            && let Some(error) =
                errors.iter().flatten().find(|error| error.condition().name == UNSUPPORTED_FEATURE.name)
        {
            self.report.block(&text.start, Kind::Sql, error.message(), ways_round::TEXT_FOR_TYPE);
        }
    }

    async fn statement(&mut self, text: &Text) {
        match self.session.parse(&text.sql, Parameters::default()).await {
            Ok(Statement::Query(query)) => drop(self.query(text, &query).await),
            Ok(Statement::Command(command)) => self.command(text, *command).await,
            Err(error) => self.unparsed(text, &error),
        }
    }

    fn unparsed(&mut self, text: &Text, error: &Error) {
        let place = text.place(error.position());
        if !is_refusal(error) && (text.sql.contains("{{") || text.sql.contains("{%")) {
            self.report.doubt(&place, "this is a template; check the SQL that it gives, as in dbt's target/compiled");
        } else if !is_refusal(error) && text.is_partial {
            self.report.doubt(&place, "this SQL cannot be read without the parts that the program fills in");
        } else {
            let kind = if is_refusal(error) { Kind::Sql } else { Kind::Syntax };
            self.report.block(&place, kind, error.message(), ways_round::of_statement(&text.sql, error));
        }
        self.functions_by_sight(text);
    }

    /// The parser stops at its first error. Beyond that, a missing function of Spark's is still known by its name.
    fn functions_by_sight(&mut self, text: &Text) {
        for (name, position) in text.words_before_brackets() {
            if ways_round::of_built_in(name).is_some() {
                self.function(&text.place(Some(&position)), name);
            }
        }
    }

    /// Says whether all that is named is built in, so that binding can tell more.
    fn names(&mut self, text: &Text, mentions: &Mentions) -> bool {
        let mut is_built_in = true;
        let table_functions = mentions.table_functions.iter().filter(|call| !call.name.eq_ignore_ascii_case("range"));
        for call in mentions.functions.iter().chain(table_functions).filter(|call| !call.name.contains(HOLE)) {
            is_built_in &= self.has_function(call.name);
            self.function(&text.place(call.position.as_ref()), call.name);
        }
        for table in &mentions.tables {
            if let [format, path] = table.name
                && path.contains(['/', '.'])
            {
                is_built_in &= Format::of_provider(format).is_ok();
                self.format(&text.place(table.position.as_ref()), format);
            }
        }
        is_built_in
    }

    /// Gives the query's columns, if they can be known.
    async fn query(&mut self, text: &Text, query: &Relation) -> Option<Bound> {
        if !self.can_bind(text, query) {
            return None;
        }
        let bound = self.planned(self.session.bind(query).await).await;
        bound.inspect_err(|error| self.failed(text, error)).ok()
    }

    async fn insert(&mut self, text: &Text, insert: &Insert) {
        match &insert.target {
            InsertTarget::Folder { path, format, .. } => self.files(text, format.as_deref(), path.as_deref()),
            InsertTarget::Table { name, .. } if self.is_unknown(name) => {
                self.query(text, &insert.query).await;
                return self.report.doubt(&text.start, "whether the rows fit a table that only a run would give");
            }
            InsertTarget::Table { .. } => {}
        }
        if self.can_bind(text, &insert.query)
            && let Err(error) = self.planned(self.session.inserted_rows(insert).await).await
        {
            self.failed(text, &error);
            // A target that is not at hand must not hide what is wrong with the query.
            if is_absence(&error) {
                self.query(text, &insert.query).await;
            }
        }
    }

    /// Judges what the query names, and says whether binding it can tell more.
    fn can_bind(&mut self, text: &Text, query: &Relation) -> bool {
        let mut mentions = Mentions::default();
        mentions.relation(query);
        let blockers = self.report.blockers.len();
        let is_built_in = self.names(text, &mentions);
        if self.report.blockers.len() > blockers {
            return false;
        }
        if !is_built_in || text.is_partial || mentions.tables.iter().any(|table| self.is_unknown(table.name)) {
            self.report.doubt(&text.start, "columns and types, since this reads what only a run of the job would give");
            return false;
        }
        true
    }

    fn is_unknown(&self, table: &[String]) -> bool {
        table.last().is_some_and(|last| self.unknown_tables.contains(&last.to_lowercase()))
    }

    async fn planned(&self, rows: Result<Bound>) -> Result<Bound> {
        let rows = rows?;
        self.session.query_of(rows.clone())?.check().await?;
        Ok(rows)
    }

    fn failed(&mut self, text: &Text, error: &Error) {
        let place = text.place(error.position());
        if is_absence(error) {
            self.report.doubt(&place, format!("columns and types, since {}", error.message()));
        } else {
            self.report.block(&place, Kind::Sql, error.message(), ways_round::of_statement(&text.sql, error));
        }
    }
}

/// An error without a condition is that of a store or a catalog that cannot be reached from here.
fn is_absence(error: &Error) -> bool {
    let condition = error.condition();
    ABSENCES.contains(&&*condition.name) || (condition.name.is_empty() && condition.class == Class::Spark)
}
