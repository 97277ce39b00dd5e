//! An error as the terminal shows it:
//!
//! ```text
//! [DIVIDE_BY_ZERO] division by zero. SQLSTATE: 22012; line 2 pos 7
//!   SELECT paid / days FROM loans
//!          ^^^^^^^^^^^
//! ```

use std::fmt;

use datafusion::common::DataFusionError;
use unskew_plan::{Position, Span};
use unskew_session::{BAD_SETTING, Error, FAILURE, error_of, is_about_setting};

use crate::privacy;

/// How many characters of a long line are shown on each side of a position.
const REACH: usize = 60;
const CUT: &str = "...";

pub struct Failure {
    error: Error,
    pub is_about_setting: bool,
    excerpt: Option<String>,
}

impl Failure {
    pub fn error(&self) -> &Error {
        &self.error
    }

    /// Adds the line of the script that the error points at, unless it may hold a secret or a value that is hidden.
    pub fn within(mut self, script: &str) -> Self {
        if let Some(Position::Sql(span)) = self.error.position()
            && let Some(line) = script.lines().nth(span.line.saturating_sub(1) as usize)
            && privacy::may_quote(line, script)
        {
            self.excerpt = Some(underlined(line, span));
        }
        self
    }
}

fn underlined(line: &str, span: &Span) -> String {
    let letters: Vec<char> = line.chars().map(|letter| if letter.is_control() { ' ' } else { letter }).collect();
    let column = letters.len().min(span.column as usize);
    let start = column.saturating_sub(REACH);
    let end = letters.len().min(column + REACH);
    let before = if start > 0 { CUT } else { "" };
    let after = if end < letters.len() { CUT } else { "" };
    let shown: String = letters[start..end].iter().collect();
    let indent = " ".repeat(before.len() + column - start);
    let carets = "^".repeat((span.end.saturating_sub(span.start) as usize).min(end - column).max(1));
    format!("  {before}{shown}{after}\n  {indent}{carets}")
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.is_about_setting {
            true => self.error.fmt(f)?,
            false => self.error.clone().reworded(privacy::message).fmt(f)?,
        }
        self.excerpt.as_ref().map_or(Ok(()), |excerpt| write!(f, "\n{excerpt}"))
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { is_about_setting: is_about_setting(&error), error, excerpt: None }
    }
}

impl From<unskew::Error> for Failure {
    fn from(error: unskew::Error) -> Self {
        let condition = if matches!(error, unskew::Error::Setting(_)) { BAD_SETTING } else { FAILURE };
        condition.error(error.to_string()).into()
    }
}

impl From<DataFusionError> for Failure {
    fn from(error: DataFusionError) -> Self {
        error_of(error).into()
    }
}
