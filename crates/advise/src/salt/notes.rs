//! A salted script, with what was done to each part of it and why.

use itertools::Itertools;
use serde::Serialize;
use unskew_diagnose::text::printable;

/// Serialised, this is the JSON of `unskew salt`.
#[derive(Serialize)]
pub struct Salted {
    pub(super) version: u32,
    pub sql: String,
    pub notes: Vec<Note>,
}

#[derive(Clone, PartialEq, Eq, Hash, Serialize)]
pub struct Note {
    pub subject: String,
    pub applied: bool,
    pub message: String,
}

impl Note {
    pub(crate) fn unsalted(subject: impl Into<String>, message: impl Into<String>) -> Self {
        Self { subject: subject.into(), applied: false, message: message.into() }
    }

    /// One line, for a comment.
    pub(crate) fn line(&self) -> String {
        let verdict = if self.applied { "Salted" } else { "Not salted:" };
        printable(&format!("{verdict} {}: {}.", self.subject, self.message))
    }
}

impl Salted {
    /// The SQL, under its notes as comments.
    pub fn text(&self) -> String {
        // Spark replaces `${...}` even in a comment.
        let comment = |note: &Note| format!("-- {}\n", note.line().replace("${", "$ {"));
        let none = if self.notes.is_empty() { "-- No hot key was found, so nothing was changed.\n" } else { "" };
        format!("{none}{}{}\n", self.notes.iter().map(comment).join(""), self.sql)
    }
}
