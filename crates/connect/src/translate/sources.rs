//! The steps without an input: tables, files, SQL and ranges.

use std::sync::Arc;

use unskew_plan::command::{IfExists, Lifetime};
use unskew_plan::{Call, Command, Expr, Field, Relation, RelationKind, Result, Statement, fail};
use unskew_session::{Bound, Parameters, parse_name, written};
use unskew_tables::{Format, Options, catalog};
use unskew_values::arrow_schema;

use super::translator::{Translator, plan_id};
use crate::conditions::{INVALID, given, unsupported};
use crate::proto::read::{DataSource, ReadType};
use crate::proto::{self, catalog::CatType, relation::RelType};
use crate::session::Source;
use crate::types;

/// A `spark.sql` that is not a query.
pub struct SqlCommand {
    pub command: Box<Command>,
    /// The DataFrames that were formatted into its text, under the names that stand for them there.
    pub views: Vec<(String, Bound)>,
}

struct Parsed {
    statement: Statement,
    text: Arc<str>,
    views: Vec<(String, Bound)>,
}

impl Translator {
    /// Binds a read or a `spark.sql` the first time that its DataFrame is used.
    pub(super) fn source(&mut self, message: &proto::Relation) -> Result<Relation> {
        let source = match self.remembered(message) {
            Some(source) => source,
            None => self.open(message)?,
        };
        self.outline.note(&source.shape);
        Ok(source.rows.clone().into_relation())
    }

    /// What `spark.sql` does at once. A query is only bound, and comes again with each action.
    pub fn sql_command(&mut self, message: &proto::Relation) -> Result<Option<SqlCommand>> {
        let parsed = self.parse(message)?;
        match parsed.statement {
            Statement::Command(command) => {
                self.outline.note(written::without_literals(&parsed.text).ok());
                Ok(Some(SqlCommand { command, views: parsed.views }))
            }
            Statement::Query(_) => self.bind_sql(message, parsed).map(|_| None),
        }
    }

    fn remembered(&self, message: &proto::Relation) -> Option<Arc<Source>> {
        let source = self.session.sources.lock().get(plan_id(message))?;
        if source.message != message.rel_type || source.settings != self.engine.settings().for_tables() {
            return None;
        }
        // A table of the warehouse is read as it is now. If it is gone or has other columns, binding anew says so.
        source.files.iter().try_for_each(|files| self.wait(catalog::refresh(files))).ok()?;
        self.texts.lock().extend(source.text.clone());
        Some(source)
    }

    fn remember(&self, message: &proto::Relation, rows: Bound, text: Option<Arc<str>>) -> Result<Arc<Source>> {
        let source = Arc::new(Source {
            message: message.rel_type.clone(),
            settings: self.engine.settings().for_tables(),
            files: self.engine.query_of(rows.clone())?.tables(),
            rows,
            shape: text.as_deref().and_then(|text| written::without_literals(text).ok()),
            text,
        });
        if let Some(id) = plan_id(message) {
            self.session.sources.lock().insert(id, Arc::clone(&source));
        }
        Ok(source)
    }

    fn open(&mut self, message: &proto::Relation) -> Result<Arc<Source>> {
        let Some(RelType::Read(read)) = &message.rel_type else {
            let parsed = self.parse(message)?;
            return self.bind_sql(message, parsed);
        };
        if read.is_streaming {
            return unsupported("streaming");
        }
        let rows = match given(&read.read_type)? {
            ReadType::NamedTable(table) => {
                let name = parse_name(&table.unparsed_identifier)?;
                let options = table.options.clone().into_iter().collect();
                self.wait(self.engine.bind(&RelationKind::Table { name, options, as_of: None }.into()))?
            }
            ReadType::DataSource(files) => self.files(files)?,
        };
        self.remember(message, rows, None)
    }

    fn bind_sql(&self, message: &proto::Relation, parsed: Parsed) -> Result<Arc<Source>> {
        let Statement::Query(query) = &parsed.statement else {
            return unsupported("a command within a DataFrame; run it with spark.sql");
        };
        let mut engine = self.engine.clone();
        for (name, rows) in parsed.views {
            engine.add_view(&name, rows, Lifetime::Session, IfExists::Replace)?;
        }
        self.remember(message, self.wait(engine.bind(query))?, Some(parsed.text))
    }

    fn parse(&mut self, mut message: &proto::Relation) -> Result<Parsed> {
        let mut views = Vec::new();
        if let Some(RelType::WithRelations(with)) = &message.rel_type {
            for reference in &with.references {
                let Some(RelType::SubqueryAlias(named)) = &reference.rel_type else {
                    return fail!(INVALID, "a DataFrame in spark.sql has no name");
                };
                let rows = self.input(&named.input)?;
                views.push((named.alias.clone(), self.wait(self.engine.bind(&rows))?));
            }
            message = given(&with.root)?;
        }
        let Some(RelType::Sql(sql)) = &message.rel_type else { return fail!(INVALID, "spark.sql was given no SQL") };
        let parameters = self.parameters(sql)?;
        let text = self.text(&sql.query)?;
        let statement = self.wait(self.engine.parse(&text, parameters))?;
        Ok(Parsed { statement, text, views })
    }

    #[allow(deprecated, reason = "Spark 3's client sends literals")]
    fn parameters(&mut self, sql: &proto::Sql) -> Result<Parameters> {
        let mut parameters = Parameters::default();
        for (name, value) in &sql.args {
            parameters.named.insert(name.clone(), self.constant(value)?);
        }
        for (name, value) in &sql.named_arguments {
            parameters.named.insert(name.clone(), self.expression(value)?);
        }
        for value in &sql.pos_args {
            parameters.positional.push(self.constant(value)?);
        }
        parameters.positional.extend(self.expressions(&sql.pos_arguments)?);
        Ok(parameters)
    }

    fn files(&self, message: &DataSource) -> Result<Bound> {
        let format = Some(file_format(&self.engine, message.format())?);
        if !message.predicates.is_empty() {
            return fail!(INVALID, "only JDBC takes predicates");
        }
        let mut options: Options = message.options.iter().collect();
        let paths: Vec<_> = message.paths.iter().cloned().chain(options.take("path")).collect();
        if paths.is_empty() {
            return fail!(INVALID, "no path was given to read");
        }
        // As in Spark, what Iceberg is to load is a table's name unless it has a slash.
        if let (Some(Format::Iceberg), [name]) = (format, &paths[..])
            && !name.contains('/')
        {
            let options =
                message.options.clone().into_iter().filter(|(key, _)| !key.eq_ignore_ascii_case("path")).collect();
            return self
                .wait(self.engine.bind(&RelationKind::Table { name: parse_name(name)?, options, as_of: None }.into()));
        }
        let mut schema = None;
        if !message.schema().trim().is_empty() {
            let fields = types::parse_fields(message.schema(), &self.semantics)?;
            schema = Some(arrow_schema(&fields.iter().map(Field::as_nullable).collect::<Vec<_>>()).into());
        }
        self.wait(self.engine.open(unskew_tables::Source { paths, format, schema, options }))
    }

    pub(super) fn checkpoint(&self, message: &proto::CachedRemoteRelation) -> Result<Relation> {
        match self.session.checkpoints.lock().get(&message.relation_id) {
            Some(rows) => Ok(rows.clone().into_relation()),
            None => fail!(INVALID, "the checkpoint was released, or belongs to another session"),
        }
    }

    pub(super) fn table_function(&mut self, message: &proto::UnresolvedTableValuedFunction) -> Result<Relation> {
        Ok(RelationKind::Function(Box::new(self.call(&message.function_name, &message.arguments)?)).into())
    }

    /// The DataFrame that `spark.catalog.createTable` returns is the request itself.
    pub(super) fn created_table(&self, message: &proto::Catalog) -> Result<Relation> {
        let name = match given(&message.cat_type)? {
            CatType::CreateTable(table) => &table.table_name,
            CatType::CreateExternalTable(table) => &table.table_name,
            _ => return unsupported("a call of spark.catalog within a DataFrame"),
        };
        Ok(Relation::table(parse_name(name)?))
    }
}

pub fn is_sql(message: &proto::WithRelations) -> bool {
    message.root.as_ref().is_some_and(|root| matches!(root.rel_type, Some(RelType::Sql(_))))
}

pub fn range(message: &proto::Range) -> Relation {
    let numbers = [message.start(), message.end, message.step].into_iter().chain(message.num_partitions.map(i64::from));
    let arguments = numbers.map(|number| Expr::literal(number).into()).collect();
    RelationKind::Function(Box::new(Call { name: "range".to_owned(), arguments, ..Call::default() })).into()
}

/// Without a name, the session's default.
pub fn file_format(engine: &unskew_session::Session, name: &str) -> Result<Format> {
    let name = if name.is_empty() { engine.settings().default_format() } else { name };
    Format::of_provider(name).or_else(|_| {
        unsupported(format!("the format {name}; there are parquet, orc, avro, csv, json, text, delta and iceberg"))
    })
}
