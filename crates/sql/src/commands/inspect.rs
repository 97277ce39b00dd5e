//! `SHOW` and `DESCRIBE`.

use unskew_plan::command::Name;
use unskew_plan::command::{Describe, Show};
use unskew_plan::{Command, Result};

use super::DATABASE;
use crate::parser::Parser;

const EXTENDED: [&str; 2] = ["EXTENDED", "FORMATTED"];

impl Parser<'_> {
    pub(super) fn show_command(&mut self) -> Result<Command> {
        self.expect("SHOW")?;
        let show = if self.eat("CATALOGS") {
            Show::Catalogs { pattern: self.name_pattern()? }
        } else if self.eat("CURRENT") {
            self.expect_any(&DATABASE)?;
            Show::CurrentDatabase
        } else if self.eat_any(&["DATABASES", "SCHEMAS", "NAMESPACES"]).is_some() {
            self.show_databases()?
        } else if self.eat("TABLES") {
            Show::Tables { database: self.in_database()?, pattern: self.name_pattern()? }
        } else if self.eat("VIEWS") {
            Show::Views { database: self.in_database()?, pattern: self.name_pattern()? }
        } else if self.eat("TABLE EXTENDED") {
            let database = self.in_database()?;
            self.expect("LIKE")?;
            Show::TableExtended { database, pattern: self.string()?, partition: self.static_partition()? }
        } else if self.eat("COLUMNS") {
            self.expect_any(&["FROM", "IN"])?;
            Show::Columns { table: self.multipart_name()?, database: self.in_database()? }
        } else if self.eat("PARTITIONS") {
            Show::Partitions { table: self.multipart_name()?, partition: self.static_partition()? }
        } else if self.eat("TBLPROPERTIES") {
            let table = self.multipart_name()?;
            let key = if self.is("(") { Some(self.parenthesized(Self::property_key)?) } else { None };
            Show::Properties { table, key }
        } else if self.eat("CREATE TABLE") {
            Show::CreateTable(self.multipart_name()?)
        } else {
            self.show_functions()?
        };
        Ok(Command::Show(show))
    }

    fn show_databases(&mut self) -> Result<Show> {
        Ok(Show::Databases { within: self.in_database()?, pattern: self.name_pattern()? })
    }

    fn show_functions(&mut self) -> Result<Show> {
        let built_in = self.eat_any(&["USER", "SYSTEM", "ALL"]) != Some("USER");
        if !self.eat("FUNCTIONS") {
            return Err(self.unexpected("what to show, such as TABLES"));
        }
        // Every database has the same functions.
        self.in_database()?;
        self.eat("LIKE");
        let pattern = match self.peek().is_name() {
            true => self.multipart_name()?.pop(),
            false => self.name_pattern()?,
        };
        Ok(Show::Functions { pattern, built_in })
    }

    fn name_pattern(&mut self) -> Result<Option<String>> {
        if self.eat("LIKE") || self.is_string() { self.string().map(Some) } else { Ok(None) }
    }

    pub(super) fn describe_command(&mut self) -> Result<Command> {
        self.expect_any(&["DESCRIBE", "DESC"])?;
        let is_keyword = !self.ahead(1).text.is_empty() && !self.ahead(1).is(".");
        let describe = if is_keyword && self.eat("FUNCTION") {
            return Err(self.unsupported("DESCRIBE FUNCTION"));
        } else if is_keyword && self.eat("DETAIL") {
            return Err(self.unsupported("DESCRIBE DETAIL"));
        } else if is_keyword && self.eat("HISTORY") {
            Describe::History { name: self.name_or_path()?, limit: self.after("LIMIT", Self::integer)? }
        } else if self.keyword_before_name(&DATABASE).is_some() {
            let is_extended = self.keyword_before_name(&EXTENDED).is_some();
            Describe::Database { name: self.multipart_name()?, is_extended }
        } else if is_keyword && !self.is("TABLE") && (self.eat("QUERY") || self.is_query()) {
            Describe::Query(self.query()?)
        } else {
            self.describe_table()?
        };
        Ok(Command::Describe(describe))
    }

    fn name_or_path(&mut self) -> Result<Name> {
        if self.is_string() { Ok(vec!["delta".to_owned(), self.string()?]) } else { self.multipart_name() }
    }

    fn describe_table(&mut self) -> Result<Describe> {
        self.keyword_before_name(&["TABLE"]);
        let is_extended = self.keyword_before_name(&EXTENDED).is_some();
        let name = self.multipart_name()?;
        let partition = if self.is("PARTITION (") { self.static_partition()? } else { Vec::new() };
        if self.is("AS JSON") {
            return Err(self.unsupported("DESCRIBE AS JSON"));
        }
        let column = if self.is_at_end() { None } else { Some(self.multipart_name()?) };
        Ok(Describe::Table { name, is_extended, partition, column })
    }
}
