//! `INSERT`, also after `WITH` and in the form `FROM t INSERT ... INSERT ...`.

use unskew_plan::command::{Insert, InsertTarget};
use unskew_plan::{Command, Relation, Result};

use crate::conditions::UNNAMED;
use crate::parser::Parser;

impl Parser<'_> {
    /// Where a query starts, nothing is read.
    pub(super) fn insert_command(&mut self) -> Result<Option<Command>> {
        if !self.leads_to_insert() {
            return Ok(None);
        }
        let start = self.mark();
        let (common_tables, tables_size) = self.sized(Self::common_tables)?;
        let (source, source_size) = self.sized(|parser| parser.after("FROM", Self::sources))?;
        let mut inserts = Vec::new();
        while self.is("INSERT") && (inserts.is_empty() || source.is_some()) {
            let own_source = self.copy(&source, if inserts.is_empty() { 0 } else { source_size + tables_size })?;
            inserts.push(self.insert(own_source)?);
        }
        if inserts.is_empty() {
            self.rewind(start);
            return Ok(None);
        }
        let with_tables = |insert: Insert| match &common_tables {
            Some(tables) => Insert { query: insert.query.then(tables.clone()), ..insert },
            None => insert,
        };
        Ok(Some(Command::Insert(inserts.into_iter().map(with_tables).collect())))
    }

    /// Whether `INSERT` stands outside all parentheses. Looking for it spares a query being read twice.
    fn leads_to_insert(&self) -> bool {
        if !self.is_any(&["WITH", "FROM"]) {
            return self.is("INSERT");
        }
        let mut count = 0;
        loop {
            let token = self.ahead(count);
            if token.is("INSERT") {
                return true;
            }
            if token.text.is_empty() || token.is("SELECT") {
                return false;
            }
            count = if token.is("(") { self.past_parentheses(count) } else { count + 1 };
        }
    }

    fn insert(&mut self, source: Option<Relation>) -> Result<Insert> {
        self.expect("INSERT")?;
        let evolves_schema = self.eat("WITH SCHEMA EVOLUTION");
        let options = evolves_schema.then(|| ("mergeSchema".to_owned(), "true".to_owned())).into_iter().collect();
        let overwrites = self.expect_any(&["INTO", "OVERWRITE"])? == "OVERWRITE";
        let is_folder = overwrites && self.eat_any(&["DIRECTORY", "LOCAL DIRECTORY"]).is_some();
        let target = if is_folder { self.folder_target()? } else { self.table_target(overwrites)? };
        let replaces = if overwrites { None } else { self.after("REPLACE WHERE", Self::expression)? };
        let query = match source {
            Some(source) => self.select_from(source)?,
            None => self.query()?,
        };
        Ok(Insert { target, overwrites: overwrites || replaces.is_some(), replaces, options, query })
    }

    fn table_target(&mut self, overwrites: bool) -> Result<InsertTarget> {
        self.keyword_before_name(&["TABLE"]);
        let name = self.multipart_name()?;
        if self.is("WITH (") {
            return Err(self.unsupported("an option of INSERT"));
        }
        let partition = self.partition()?;
        let start = self.mark();
        let if_not_exists = !partition.is_empty() && self.eat("IF NOT EXISTS");
        if if_not_exists && (!overwrites || partition.iter().any(|(_, value)| value.is_none())) {
            return Err(self.error(
                UNNAMED,
                start,
                "IF NOT EXISTS needs OVERWRITE and a value for each partition column",
            ));
        }
        let by_name = self.eat("BY NAME");
        // `(values, a)` names columns, although a query could begin so.
        let has_columns = !by_name && self.is("(") && (!self.is_query() || self.ahead(2).is_any(&[",", ")"]));
        let columns = if has_columns { self.name_list()? } else { Vec::new() };
        if self.is("REPLACE") && !self.is("REPLACE WHERE") {
            return Err(self.unsupported("INSERT with REPLACE ON or USING"));
        }
        Ok(InsertTarget::Table { name, partition, if_not_exists, columns, by_name })
    }

    fn folder_target(&mut self) -> Result<InsertTarget> {
        let path = if self.is_string() { Some(self.string()?) } else { None };
        if self.is("ROW FORMAT") {
            return Err(self.unsupported("Hive's ROW FORMAT"));
        }
        let format = self.eat_any(&["USING", "STORED AS"]).map(|_| self.format_name()).transpose()?;
        let options = self.after("OPTIONS", Self::properties)?.unwrap_or_default();
        Ok(InsertTarget::Folder { path, format, options })
    }
}
