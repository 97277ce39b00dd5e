//! What a check found, as JSON and for a terminal.

use std::fmt::{self, Write};

use itertools::Itertools;
use serde::Serialize;
use unskew_core::units::counted;
use unskew_diagnose::text::{duration, printable};

#[derive(Serialize)]
pub struct Report {
    version: u32,
    pub files: Vec<String>,
    pub blockers: Vec<Blocker>,
    pub not_judged: Vec<Doubt>,
    pub stragglers: Vec<Straggler>,
}

#[derive(Clone, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
pub struct Place {
    pub file: String,
    /// These two count from 1.
    pub line: Option<u32>,
    pub column: Option<u32>,
    /// In an event log, the query or the stage.
    pub within: Option<String>,
}

/// Something that would stop the job.
#[derive(Clone, PartialEq, Eq, Hash, Serialize)]
pub struct Blocker {
    #[serde(flatten)]
    pub place: Place,
    pub kind: Kind,
    pub message: String,
    pub way_round: String,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Api,
    Format,
    Function,
    Operator,
    Setting,
    Sql,
    Syntax,
}

/// Something that may or may not stop the job.
#[derive(Clone, PartialEq, Eq, Hash, Serialize)]
pub struct Doubt {
    #[serde(flatten)]
    pub place: Place,
    pub message: String,
}

#[derive(Serialize)]
pub struct Straggler {
    #[serde(flatten)]
    pub place: Place,
    pub stage: u32,
    pub kind: &'static str,
    pub lost_ms: u64,
    /// `None` where the log does not tell.
    pub divided: Option<bool>,
    pub message: String,
}

impl Place {
    pub fn of_file(file: &str) -> Self {
        Self { file: file.to_owned(), ..Self::default() }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.file)?;
        for number in [self.line, self.column].into_iter().flatten() {
            write!(f, ":{number}")?;
        }
        self.within.as_ref().map_or(Ok(()), |within| write!(f, ", {within}"))
    }
}

impl Default for Report {
    fn default() -> Self {
        Self { version: 1, files: Vec::new(), blockers: Vec::new(), not_judged: Vec::new(), stragglers: Vec::new() }
    }
}

impl Report {
    pub(crate) fn block(&mut self, place: &Place, kind: Kind, message: impl Into<String>, way_round: &str) {
        self.blockers.push(Blocker {
            place: place.clone(),
            kind,
            message: message.into(),
            way_round: way_round.into(),
        });
    }

    pub(crate) fn doubt(&mut self, place: &Place, message: impl Into<String>) {
        self.not_judged.push(Doubt { place: place.clone(), message: message.into() });
    }

    /// For a file that could not be checked at all.
    pub fn pass_over(&mut self, file: &str, cause: impl Into<String>) {
        self.doubt(&Place::of_file(file), cause);
    }

    /// Puts the findings in the order of their places, once each, and has `scrub` take the secrets out.
    pub fn finish(&mut self, scrub: impl Fn(&str) -> String) {
        self.blockers = self.blockers.drain(..).unique().sorted_by(|a, b| a.place.cmp(&b.place)).collect();
        self.not_judged = self.not_judged.drain(..).unique().sorted_by(|a, b| a.place.cmp(&b.place)).collect();
        self.scrub(scrub);
    }

    pub(crate) fn scrub(&mut self, scrub: impl Fn(&str) -> String) {
        let blockers = self.blockers.iter_mut().map(|blocker| &mut blocker.message);
        for message in blockers.chain(self.not_judged.iter_mut().map(|doubt| &mut doubt.message)) {
            *message = scrub(message);
        }
    }

    pub fn text(&self) -> String {
        let mut text = String::new();
        let mut section = |title: &str, entries: Vec<(&Place, String, Option<&str>)>| {
            if entries.is_empty() {
                return;
            }
            let _ = writeln!(text, "{title}");
            for (place, message, more) in entries {
                let _ = writeln!(text, "  {}", printable(&format!("{place}: {message}")));
                if let Some(more) = more {
                    let _ = writeln!(text, "    {}", printable(more));
                }
            }
            text.push('\n');
        };
        let blockers = self.blockers.iter().map(|it| (&it.place, it.message.clone(), Some(it.way_round.as_str())));
        section("Blockers", blockers.collect());
        let stragglers = self.stragglers.iter().map(|it| (&it.place, it.title(), Some(it.message.as_str())));
        section("Stragglers", stragglers.collect());
        section("Not judged", self.not_judged.iter().map(|it| (&it.place, it.message.clone(), None)).collect());
        text + &self.summary() + "\n"
    }

    fn summary(&self) -> String {
        let files = counted(self.files.len(), "file");
        let found = match self.blockers.len() {
            0 => format!("No blocker in {files}"),
            count => format!("{} in {files}", counted(count, "blocker")),
        };
        match self.not_judged.len() {
            0 => format!("{found}."),
            count => format!("{found}; {} not judged.", counted(count, "point")),
        }
    }
}

impl Straggler {
    fn title(&self) -> String {
        let fate = match self.divided {
            Some(true) => "unskew would divide it",
            Some(false) => "unskew would not divide it",
            None => "unskew may divide it",
        };
        format!("{}, {} lost: {fate}", self.kind.replace('_', " "), duration(self.lost_ms as f64))
    }
}
