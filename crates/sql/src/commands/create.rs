//! `CREATE` of a database, a table or a view.

use unskew_plan::PartitionField;
use unskew_plan::command::{CreateTable, CreateView, Database, IfExists, Lifetime, Name, TableLayout};
use unskew_plan::{Command, Result};

use super::DATABASE;
use super::conditions::{CREATE_VIEW_WITH_IF_NOT_EXISTS_AND_REPLACE, TEMP_VIEW_NAME_TOO_MANY_NAME_PARTS};
use crate::conditions::UNNAMED;
use crate::parser::{Mark, Parser};

const TABLE_CLAUSES: [&str; 9] = [
    "USING",
    "STORED AS",
    "OPTIONS",
    "PARTITIONED BY",
    "CLUSTERED BY",
    "CLUSTER BY",
    "LOCATION",
    "COMMENT",
    "TBLPROPERTIES",
];
const UNSUPPORTED_CLAUSES: [(&str, &str); 4] = [
    ("SKEWED BY", "SKEWED BY"),
    ("ROW FORMAT", "Hive's ROW FORMAT"),
    ("STORED BY", "Hive's STORED BY"),
    ("DEFAULT COLLATION", "a collation"),
];

impl Parser<'_> {
    pub(super) fn create_command(&mut self) -> Result<Command> {
        let start = self.mark();
        if self.eat("REPLACE TABLE") {
            let name = self.multipart_name()?;
            return self
                .create_table(name, IfExists::Replace, false)
                .map(|table| Command::CreateTable(CreateTable { must_exist: true, ..table }));
        }
        self.expect("CREATE")?;
        if self.eat_any(&DATABASE).is_some() {
            return self.create_database();
        }
        let replaces = self.eat("OR REPLACE");
        let lifetime = match self.eat_any(&["GLOBAL TEMPORARY", "GLOBAL TEMP", "TEMPORARY", "TEMP"]) {
            Some("TEMPORARY" | "TEMP") => Lifetime::Session,
            Some(_) => Lifetime::Process,
            None => Lifetime::Warehouse,
        };
        let others = ["FUNCTION", "PROCEDURE", "INDEX", "MATERIALIZED VIEW", "STREAMING TABLE", "FLOW"];
        if let Some(other) = others.iter().find(|other| self.is(other)) {
            return Err(self.unsupported(&format!("CREATE {other}")));
        }
        let kind = self.expect_any(&["TABLE", "EXTERNAL TABLE", "VIEW"])?;
        let if_exists = match (replaces, self.eat("IF NOT EXISTS")) {
            (true, true) => {
                let message = "OR REPLACE and IF NOT EXISTS contradict each other";
                return Err(self.error(CREATE_VIEW_WITH_IF_NOT_EXISTS_AND_REPLACE, start, message));
            }
            (true, false) => IfExists::Replace,
            (false, true) => IfExists::Keep,
            (false, false) => IfExists::Fail,
        };
        let name = self.multipart_name()?;
        if lifetime == Lifetime::Warehouse && kind != "VIEW" {
            return self.create_table(name, if_exists, kind == "EXTERNAL TABLE").map(Command::CreateTable);
        }
        if lifetime != Lifetime::Warehouse {
            self.check_temporary(start, &name, if_exists)?;
            let past_columns = if self.is("(") { self.past_parentheses(0) } else { 0 };
            if self.ahead(past_columns).is("USING") {
                let layout = self.table_layout()?;
                return Ok(Command::CreateFileView { name, lifetime, replaces, layout });
            }
        }
        if kind != "VIEW" {
            return Err(self.error(UNNAMED, start, "a temporary table needs USING; use CREATE TEMPORARY VIEW"));
        }
        self.create_view(name, lifetime, if_exists)
    }

    fn check_temporary(&self, start: Mark, name: &Name, if_exists: IfExists) -> Result<()> {
        if if_exists == IfExists::Keep {
            return Err(self.error(UNNAMED, start, "a temporary view cannot be created with IF NOT EXISTS"));
        }
        if name.len() > 1 {
            let message = format!("a temporary view's name has one part, unlike {}", name.join("."));
            return Err(self.error(TEMP_VIEW_NAME_TOO_MANY_NAME_PARTS, start, message));
        }
        Ok(())
    }

    fn create_database(&mut self) -> Result<Command> {
        let if_not_exists = self.eat("IF NOT EXISTS");
        let name = self.multipart_name()?;
        let mut comment = None;
        let mut location = None;
        let mut properties = Vec::new();
        self.each_once(&["COMMENT", "LOCATION", "WITH DBPROPERTIES", "WITH PROPERTIES"], |parser, clause| {
            match clause {
                "COMMENT" => comment = Some(parser.string()?),
                "LOCATION" => location = Some(parser.string()?),
                _ => properties.extend(parser.properties()?),
            }
            Ok(())
        })?;
        Ok(Command::Database(Database::Create { name, if_not_exists, comment, location, properties }))
    }

    fn create_table(&mut self, name: Name, if_exists: IfExists, is_external: bool) -> Result<CreateTable> {
        let like = self.after("LIKE", Self::multipart_name)?;
        let layout = self.table_layout()?;
        let has_query = like.is_none() && (self.eat("AS") || self.is_query());
        let start = self.mark();
        let query = if has_query { Some(self.query()?) } else { None };
        if (query.is_some() || like.is_some()) && !layout.columns.is_empty() {
            let message = "a table that takes its columns from a query or another table cannot declare any";
            return Err(self.error(UNNAMED, start, message));
        }
        Ok(CreateTable { name, if_exists, must_exist: false, is_external, layout, query, like })
    }

    fn table_layout(&mut self) -> Result<TableLayout> {
        let mut layout = TableLayout::default();
        // In `(with int)`, a keyword names a column.
        if self.is("(") && (!self.is_query() || (self.ahead(1).is("WITH") && self.ahead(3).is_any(&[",", ")"]))) {
            layout.columns = self.parenthesized_list(Self::column_definition)?;
        }
        self.each_once(&TABLE_CLAUSES, |parser, clause| {
            match clause {
                "USING" | "STORED AS" if layout.format.is_some() => return Err(parser.unexpected("one format")),
                "USING" | "STORED AS" => layout.format = Some(parser.format_name()?),
                "OPTIONS" => layout.options = parser.properties()?,
                "PARTITIONED BY" => {
                    layout.partition_by = parser.parenthesized_list(|parser| parser.partition_column(&mut layout))?
                }
                "CLUSTERED BY" => parser.buckets()?,
                // Like buckets, clusters change no row.
                "CLUSTER BY" => drop(parser.parenthesized_list(Self::multipart_name)?),
                "LOCATION" => layout.location = Some(parser.string()?),
                "COMMENT" => layout.comment = Some(parser.string()?),
                _ => layout.properties = parser.properties()?,
            }
            Ok(())
        })?;
        match UNSUPPORTED_CLAUSES.iter().find(|(clause, _)| self.is(clause)) {
            Some((_, feature)) => Err(self.unsupported(feature)),
            None => Ok(layout),
        }
    }

    /// Buckets spare Spark a shuffle, and change no row. A hot key would fill one, so none are made.
    fn buckets(&mut self) -> Result<()> {
        self.name_list()?;
        self.after("SORTED BY", |parser| parser.parenthesized_list(Self::sort_key))?;
        self.expect("INTO")?;
        self.integer::<i32>()?;
        self.expect("BUCKETS")
    }

    /// A column that is declared here, with its type, joins the table's.
    fn partition_column(&mut self, layout: &mut TableLayout) -> Result<PartitionField> {
        if self.ahead(1).is("(") {
            let start = self.mark();
            let field = PartitionField::of(&self.expression()?);
            let known = "years, months, days, hours, bucket or truncate of a column";
            return field.ok_or_else(|| self.error(UNNAMED, start, format!("a partition's transform is {known}")));
        }
        if self.ahead(1).is_any(&[",", ")"]) {
            return self.name().map(PartitionField::plain);
        }
        let column = self.column_definition()?;
        let name = column.field.name.clone();
        layout.columns.push(column);
        Ok(PartitionField::plain(name))
    }

    fn create_view(&mut self, name: Name, lifetime: Lifetime, if_exists: IfExists) -> Result<Command> {
        let column = |parser: &mut Self| Ok((parser.name()?, parser.after("COMMENT", Self::string)?));
        let columns = if self.is("(") { self.parenthesized_list(column)? } else { Vec::new() };
        let mut comment = None;
        let mut properties = Vec::new();
        self.each_once(&["COMMENT", "TBLPROPERTIES", "WITH SCHEMA COMPENSATION"], |parser, clause| {
            match clause {
                "COMMENT" => comment = Some(parser.string()?),
                "TBLPROPERTIES" => properties = parser.properties()?,
                // This is what every view does.
                _ => {}
            }
            Ok(())
        })?;
        if self.is("WITH SCHEMA") {
            return Err(self.unsupported("a view WITH SCHEMA other than COMPENSATION"));
        }
        self.expect("AS")?;
        let query = self.written_query()?;
        Ok(Command::CreateView(CreateView { name, lifetime, if_exists, columns, comment, properties, query }))
    }
}
