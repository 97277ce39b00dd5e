//! A query in words that the log and the live page may show: without secrets, and under `--redact-keys` without values.

use std::sync::Arc;

use itertools::Itertools;
use unskew_activity::{Description, Subject};
use unskew_core::privacy::without_values;
use unskew_core::settings::Settings;
use unskew_plan::Error;
use unskew_sql::written;

use crate::session::Session;

/// What a user asked for.
pub struct Asked {
    /// The application or the script.
    pub source: String,
    /// What is done with a DataFrame.
    pub action: Option<&'static str>,
    /// The path or the table that it is written to.
    pub destination: Option<String>,
    /// The SQL that has come to light so far.
    pub texts: Box<dyn Fn() -> Vec<Arc<str>> + Send + Sync>,
    /// See [`Subject::is_lazy`].
    pub is_lazy: bool,
}

struct Wording {
    asked: Asked,
    settings: Settings,
    hides_values: bool,
}

impl Session {
    pub fn subject(&self, asked: Asked) -> Arc<dyn Subject> {
        Arc::new(Wording { asked, settings: self.settings.clone(), hides_values: self.hides_values })
    }
}

/// A setting's value needs no quotes, and is not known as a secret until the statement has run.
fn is_setting(sql: &str) -> bool {
    written::words(sql).is_ok_and(|words| words.first().is_some_and(|word| word == "set"))
}

impl Wording {
    fn shown(&self, sql: &str) -> String {
        if is_setting(sql) {
            return "SET ...".to_owned();
        }
        let sql = self.settings.secrets().scrub(sql.trim());
        if self.hides_values { written::without_literals(&sql).unwrap_or_default() } else { sql }
    }
}

impl Subject for Wording {
    fn describe(&self) -> Description {
        let sql = (self.asked.texts)().iter().unique().map(|sql| self.shown(sql)).join("\n");
        // A path may hold a partition's value.
        let destination = self.asked.destination.as_ref().filter(|_| !self.hides_values);
        let action = self.asked.action.map(|action| match destination {
            Some(destination) => format!("{action} to {}", self.settings.secrets().scrub(destination)),
            None => action.to_owned(),
        });
        let text = match action {
            Some(action) if sql.is_empty() => action,
            Some(action) => format!("{action}: {sql}"),
            None => sql,
        };
        Description { source: self.settings.secrets().scrub(&self.asked.source), text }
    }

    fn describe_error(&self, error: &Error) -> String {
        let error = error.clone().reworded(|message| self.settings.secrets().scrub(message));
        let texts = (self.asked.texts)();
        if !self.hides_values && !texts.iter().any(|sql| is_setting(sql)) {
            return error.to_string();
        }
        let names = texts.iter().flat_map(|sql| written::words(&self.shown(sql)).unwrap_or_default()).collect_vec();
        let is_name = |word: &str| Settings::knows(word) || names.contains(&word.to_lowercase());
        error.reworded(|message| without_values(message, is_name)).to_string()
    }

    fn is_lazy(&self) -> bool {
        self.asked.is_lazy
    }
}
