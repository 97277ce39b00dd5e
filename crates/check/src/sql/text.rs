//! A piece of SQL, and where in its file each of its characters is.

use itertools::Itertools;
use unskew_plan::{Position, Span};

use crate::report::Place;

/// Stands in a text for a part that only a run would give, such as the `{table}` of an f-string.
pub const HOLE: &str = "unskew_hole";

#[derive(Clone)]
pub struct Text {
    pub sql: String,
    /// Of its first character. It has no column where those of the text are not those of the file.
    pub start: Place,
    /// Whether its lines are the file's. Those of a string with escapes, or one that was put together, are not.
    pub keeps_lines: bool,
    /// Whether parts of it are missing, so that an error may be none of the job's.
    pub is_partial: bool,
}

impl Text {
    pub fn place(&self, position: Option<&Position>) -> Place {
        match position {
            Some(Position::Sql(span)) => self.at(span.line.saturating_sub(1), span.column),
            _ => self.start.clone(),
        }
    }

    /// Gives the statements without the comments before them. A quote that is never closed leaves them as one.
    pub fn statements(&self) -> Vec<Text> {
        let Ok(lexemes) = unskew_sql::lexemes(&self.sql) else { return vec![self.clone()] };
        let mut statements = Vec::new();
        let mut lines = 0;
        let mut counted = 0;
        for statement in lexemes.split(|lexeme| &self.sql[lexeme.place.clone()] == ";") {
            let mut places = statement.iter().map(|lexeme| &lexeme.place);
            let Some(first) = places.find(|place| !is_blank(&self.sql[(*place).clone()])) else { continue };
            let end = places.next_back().unwrap_or(first).end;
            lines += self.sql[counted..first.start].matches('\n').count() as u32;
            counted = first.start;
            let column = self.sql[..first.start].chars().rev().take_while(|letter| *letter != '\n').count() as u32;
            let sql = self.sql[first.start..end].to_owned();
            statements.push(Text {
                sql,
                start: self.at(lines, column),
                keeps_lines: self.keeps_lines,
                is_partial: self.is_partial,
            });
        }
        statements
    }

    /// Puts a hole in the place of each `${name}`.
    pub fn leave_out_variables(&mut self) {
        let mut parts = self.sql.split("${");
        let before = parts.next().unwrap_or_default();
        let after = parts.map(|part| part.split_once('}').map_or(part, |(_, rest)| rest));
        self.sql = std::iter::once(before).chain(after).join(HOLE);
        self.is_partial = true;
        // What follows a hole has moved within its line.
        self.start.column = None;
    }

    /// The words that may be the names of functions.
    pub fn words_before_brackets(&self) -> Vec<(&str, Position)> {
        let mut span = Span { line: 1, column: 0, start: 0, end: 0 };
        let mut words = Vec::new();
        for lexeme in unskew_sql::lexemes(&self.sql).unwrap_or_default() {
            let word = &self.sql[lexeme.place];
            if !is_blank(word) {
                words.push((word, Position::Sql(span)));
            }
            for letter in word.chars() {
                span.line += u32::from(letter == '\n');
                span.column = if letter == '\n' { 0 } else { span.column + 1 };
            }
        }
        words.into_iter().tuple_windows().filter(|(_, (next, _))| *next == "(").map(|(word, _)| word).collect()
    }

    /// Both count from 0.
    fn at(&self, line: u32, column: u32) -> Place {
        let mut place = self.start.clone();
        if self.keeps_lines {
            place.line = place.line.map(|first| first + line);
            place.column = place.column.map(|first| column + if line == 0 { first } else { 1 });
        }
        place
    }
}

fn is_blank(lexeme: &str) -> bool {
    lexeme.trim().is_empty() || lexeme.starts_with("--") || lexeme.starts_with("/*")
}
