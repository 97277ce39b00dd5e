//! Statements that are not queries.

mod alter;
mod changes;
mod clauses;
mod conditions;
mod create;
mod insert;
mod inspect;
mod session;
#[cfg(test)]
mod tests;

use unskew_plan::command::{Cache, Database, Name};
use unskew_plan::{Command, Error, Result, UNSUPPORTED_FEATURE};

use crate::parser::Parser;

const DATABASE: [&str; 3] = ["DATABASE", "SCHEMA", "NAMESPACE"];

/// How the statements begin that Spark has and we do not.
const UNSUPPORTED: [&str; 18] = [
    "RESTORE",
    "CALL",
    "LOAD DATA",
    "ADD",
    "LIST",
    "GRANT",
    "REVOKE",
    "OPTIMIZE",
    "VACUUM",
    "BEGIN",
    "SET ROLE",
    "DROP FUNCTION",
    "DROP TEMPORARY FUNCTION",
    "DROP INDEX",
    "REFRESH FUNCTION",
    "START TRANSACTION",
    "COMMIT",
    "ROLLBACK",
];

impl Parser<'_> {
    /// The command that starts here. Where a query starts, nothing is read.
    pub(crate) fn command(&mut self) -> Result<Option<Command>> {
        if let Some(statement) = UNSUPPORTED.iter().find(|statement| self.is(statement)) {
            return Err(self.unsupported(if *statement == "BEGIN" { "SQL scripting" } else { statement }));
        }
        let production = match self.peek().text.to_ascii_uppercase().as_str() {
            "ALTER" => Self::alter_command,
            "ANALYZE" => Self::analyze_command,
            "CACHE" | "CLEAR" | "REFRESH" | "UNCACHE" => Self::cache_command,
            "COMMENT" => Self::comment_command,
            "CREATE" | "REPLACE" => Self::create_command,
            "DECLARE" => Self::declare_command,
            "DESC" | "DESCRIBE" => Self::describe_command,
            "DROP" => Self::drop_command,
            "EXECUTE" => Self::execute_command,
            "EXPLAIN" => Self::explain_command,
            "MSCK" | "REPAIR" => Self::repair_command,
            "RESET" => Self::reset_command,
            "SET" => Self::set_command,
            "SHOW" => Self::show_command,
            "TRUNCATE" => Self::truncate_command,
            "USE" => Self::use_command,
            _ if self.leads_to_change() => Self::change_command,
            _ => return self.insert_command(),
        };
        production(self).map(Some)
    }

    /// The refusal of what starts at the next token.
    fn unsupported(&self, what: &str) -> Error {
        self.error(UNSUPPORTED_FEATURE, self.mark(), format!("{what} is not supported"))
    }

    fn use_command(&mut self) -> Result<Command> {
        self.expect("USE")?;
        if self.is("CATALOG") && self.ahead(1).is_name() {
            self.advance();
            return Ok(Command::Database(Database::UseCatalog(self.name()?)));
        }
        self.keyword_before_name(&DATABASE);
        Ok(Command::Database(Database::Use(self.multipart_name()?)))
    }

    fn drop_command(&mut self) -> Result<Command> {
        self.expect("DROP")?;
        if self.eat_any(&DATABASE).is_some() {
            let if_exists = self.eat("IF EXISTS");
            let name = self.multipart_name()?;
            let cascades = self.eat_any(&["CASCADE", "RESTRICT"]) == Some("CASCADE");
            return Ok(Command::Database(Database::Drop { name, if_exists, cascades }));
        }
        if self.eat("TEMPORARY") {
            return self.drop_variable();
        }
        let is_table = self.expect_any(&["TABLE", "VIEW"])? == "TABLE";
        let if_exists = self.eat("IF EXISTS");
        let name = self.multipart_name()?;
        if !is_table {
            return Ok(Command::DropView { name, if_exists });
        }
        // There is no trash for it to bypass.
        self.eat("PURGE");
        Ok(Command::DropTable { name, if_exists })
    }

    fn truncate_command(&mut self) -> Result<Command> {
        self.expect("TRUNCATE TABLE")?;
        Ok(Command::Truncate { name: self.multipart_name()?, partition: self.static_partition()? })
    }

    fn repair_command(&mut self) -> Result<Command> {
        self.eat("MSCK");
        self.expect("REPAIR TABLE")?;
        let name = self.multipart_name()?;
        let way = self.eat_any(&["ADD PARTITIONS", "DROP PARTITIONS", "SYNC PARTITIONS"]).unwrap_or("ADD PARTITIONS");
        Ok(Command::Repair { name, adds: way != "DROP PARTITIONS", drops: way != "ADD PARTITIONS" })
    }

    /// No statistics are kept, so which ones are asked for does not matter.
    fn analyze_command(&mut self) -> Result<Command> {
        self.expect("ANALYZE")?;
        let command = match self.expect_any(&["TABLES", "TABLE"])? {
            "TABLES" => Command::AnalyzeAll(self.in_database()?),
            _ => Command::Analyze(self.multipart_name()?),
        };
        self.partition()?;
        self.expect("COMPUTE STATISTICS")?;
        if self.eat_any(&["NOSCAN", "FOR ALL COLUMNS"]).is_none() {
            self.after("FOR COLUMNS", |parser| parser.list(Self::name))?;
        }
        Ok(command)
    }

    fn cache_command(&mut self) -> Result<Command> {
        let cache = match self.expect_any(&["CACHE", "UNCACHE TABLE", "CLEAR CACHE", "REFRESH TABLE", "REFRESH"])? {
            "CACHE" => {
                let is_lazy = self.eat("LAZY");
                self.expect("TABLE")?;
                let name = self.multipart_name()?;
                // The one option is the storage level.
                self.after("OPTIONS", Self::properties)?;
                let query = if self.eat("AS") || self.is_query() { Some(self.written_query()?) } else { None };
                Cache::Table { name, is_lazy, query }
            }
            "UNCACHE TABLE" => Cache::Uncache { if_exists: self.eat("IF EXISTS"), name: self.multipart_name()? },
            "CLEAR CACHE" => Cache::Clear,
            "REFRESH TABLE" => Cache::RefreshTable(self.multipart_name()?),
            _ if self.is_at_end() => return Err(self.unexpected("a path")),
            _ if self.is_string() => Cache::RefreshPath(self.string()?),
            _ => Cache::RefreshPath(self.rest().to_owned()),
        };
        Ok(Command::Cache(cache))
    }

    fn explain_command(&mut self) -> Result<Command> {
        self.expect("EXPLAIN")?;
        let mode = match self.is("ANALYZE TABLE") && self.ahead(3).is_any(&["COMPUTE", "PARTITION", "."]) {
            true => None,
            false => self.eat_any(&["ANALYZE", "EXTENDED", "FORMATTED", "CODEGEN", "COST"]),
        };
        Ok(Command::Explain { statement: self.statement()?, analyzes: mode == Some("ANALYZE") })
    }

    /// Reads one of the keywords unless it is itself the name, as in `USE schema`.
    fn keyword_before_name<'k>(&mut self, keywords: &[&'k str]) -> Option<&'k str> {
        if self.ahead(1).is_name() { self.eat_any(keywords) } else { None }
    }

    /// `FROM sales` or `IN sales`, if it comes next.
    fn in_database(&mut self) -> Result<Option<Name>> {
        self.eat_any(&["FROM", "IN"]).map(|_| self.multipart_name()).transpose()
    }
}
