//! The statements of a script.

use std::sync::Arc;

use unskew_core::settings::Settings;
use unskew_plan::command::CreateTable;
use unskew_plan::{Command, Error, Position, Result, Span};
use unskew_sql::Parameters;

use crate::session::Session;
use crate::settings::{foresee, semantics_of};
use crate::stack::wait_for_large_stack;

/// One statement, whose syntax has been checked. It is parsed again when it runs, under the settings of that moment.
#[derive(Clone, Debug)]
pub struct Statement {
    text: Arc<str>,
    is_query: bool,
    is_setting: bool,
    writes_rows: bool,
    pub(crate) place: Place,
}

impl Statement {
    /// Parses a script of statements with `;` between them, so that a slip in the last is found before the first runs.
    pub fn parse(script: &str) -> Result<Vec<Statement>> {
        wait_for_large_stack(|| Self::of_script(script, Settings::default()))
    }

    /// Whether this is a `SELECT` or its like, and not a command.
    pub fn is_query(&self) -> bool {
        self.is_query
    }

    /// Whether this is a `SET` or a `RESET`, so that its failure is a setting's.
    pub fn is_setting(&self) -> bool {
        self.is_setting
    }

    /// Whether this is a command that runs a query and stores its rows, and so has a profile.
    pub fn writes_rows(&self) -> bool {
        self.writes_rows
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// Each statement is read under what those before it set, since a setting can change the syntax.
    pub(crate) fn of_script(script: &str, mut settings: Settings) -> Result<Vec<Statement>> {
        let mut statements = Vec::new();
        let mut reached = Place::default();
        let mut unread = script;
        for text in unskew_sql::split(script)? {
            let (between, rest) = unread.split_once(&text).unwrap_or(("", unread));
            let place = reached.after(between);
            reached = place.after(&text);
            unread = rest;
            let parsed = unskew_sql::parse_statement(&text, &semantics_of(&settings)?, &Parameters::default());
            let parsed = parsed.map_err(|error| place.locate(error))?;
            foresee(&parsed, &mut settings);
            let is_query = matches!(parsed, unskew_plan::Statement::Query(_));
            let command = match &parsed {
                unskew_plan::Statement::Command(command) => Some(&**command),
                unskew_plan::Statement::Query(_) => None,
            };
            let is_setting = matches!(command, Some(Command::Setting(_)));
            let writes_rows = matches!(
                command,
                Some(
                    Command::Insert(_)
                        | Command::ChangeRows(_)
                        | Command::CreateTable(CreateTable { query: Some(_), .. })
                )
            );
            statements.push(Statement { text: text.into(), is_query, is_setting, writes_rows, place });
        }
        Ok(statements)
    }
}

impl Session {
    /// As [`Statement::parse`], but starting from this session's settings.
    pub fn statements(&self, script: &str) -> Result<Vec<Statement>> {
        let settings = self.settings.clone();
        wait_for_large_stack(|| Statement::of_script(script, settings))
    }
}

/// What comes before a statement in its script.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Place {
    lines: u32,
    /// The characters before it on its first line.
    column: u32,
    characters: u32,
}

impl Place {
    fn after(mut self, text: &str) -> Self {
        for character in text.chars() {
            self.characters += 1;
            self.column += 1;
            if character == '\n' {
                self.lines += 1;
                self.column = 0;
            }
        }
        self
    }

    /// Turns an error's position in the statement into its position in the script.
    pub fn locate(self, error: Error) -> Error {
        let Some(Position::Sql(span)) = error.position() else { return error };
        let span = Span {
            line: span.line + self.lines,
            column: if span.line == 1 { span.column + self.column } else { span.column },
            start: span.start + self.characters,
            end: span.end + self.characters,
        };
        error.moved_to(&Some(Position::Sql(span)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_syntax_error_is_placed_in_the_script() {
        let error = Statement::parse("SELECT 'é';\nSELECT 2; SELECT 3 4").unwrap_err();
        assert_eq!(error.position().unwrap().to_string(), "line 2 pos 19");
    }

    #[test]
    fn a_setting_changes_how_later_statements_are_read() {
        let query = r#"SELECT 1 AS "one""#;
        assert!(Statement::parse(query).is_err());
        assert!(Statement::parse(&format!("SET spark.sql.ansi.doubleQuotedIdentifiers=true; {query}")).is_ok());
    }
}
