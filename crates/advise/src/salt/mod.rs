//! Rewrites Spark SQL so that its hot keys spread over many tasks.
//!
//! A rewrite gives the same rows on any data: what was measured decides only which keys are spread, and how far.

mod aggregate;
mod gather;
mod hints;
mod join;
mod mask;
mod notes;
mod others;
mod parts;
mod plain;
mod probe;
pub mod pyspark;
mod range;
mod salter;
mod spread;
mod stand_ins;
mod statement;
mod tree;
mod unknown;
mod window;

use std::collections::HashMap;

use itertools::Itertools;
use sqlparser::ast::{Query, SetExpr, TableFactor, With};
use unskew_diagnose::text::brief;
use unskew_plan::Error;
use unskew_session::Session;
use unskew_sql::written;

use self::salter::Salter;
use self::stand_ins::StandIns;
use self::statement::{Defined, Statement, Wrapped};
use self::window::Limit;
use crate::{REFUSAL, Result, refusal};

pub use self::notes::{Note, Salted};

/// The values of these depend on which task has a row, and when.
const VOLATILE: [&str; 8] = [
    "rand",
    "randn",
    "random",
    "randstr",
    "uniform",
    "monotonically_increasing_id",
    "spark_partition_id",
    "input_file_name",
];

/// Measures the keys of each statement of a script in `session`, and rewrites those that have hot ones.
pub async fn salt(session: &mut Session, script: &str) -> Result<Salted> {
    let texts = unskew_sql::split(script)?;
    let statements: Vec<_> = texts.iter().map(|text| parse(text)).try_collect()?;
    if statements.iter().all(|statement| matches!(statement, Statement::Setting | Statement::Command)) {
        return refusal("there is no query to salt");
    }
    let mut salter = Salter::new(session);
    let mut printed = Vec::new();
    for (text, statement) in texts.into_iter().zip(statements) {
        printed.push(salter.statement(&text, statement).await?.unwrap_or(text));
    }
    // A statement that ends in a comment must not take the semicolon into it.
    let ended = |text: &String| match text.lines().last() {
        Some(line) if line.contains("--") => format!("{text}\n"),
        _ => text.clone(),
    };
    let sql = printed.iter().map(ended).join(";\n\n");
    Ok(Salted { version: 1, sql, notes: salter.notes })
}

/// Tells a mistake from syntax that only the printable tree lacks, such as `|>`.
fn parse(text: &str) -> Result<Statement> {
    Statement::parse(text).or_else(|error| {
        if unskew_sql::parse_statement(text, &Default::default(), &Default::default()).is_err() {
            return Err(error);
        }
        let cause = error.message().trim_start_matches("syntax error: ");
        refusal(format!("`{}` is Spark SQL, but has syntax that salt cannot rewrite ({cause})", brief(text.trim(), 60)))
    })
}

impl<'a> Salter<'a> {
    fn new(session: &'a mut Session) -> Self {
        Self {
            session,
            ctes: Vec::new(),
            is_recursive: false,
            stand_ins: StandIns::default(),
            words: Vec::new(),
            notes: Vec::new(),
            names_made: 0,
            needs_masks: false,
            trials: HashMap::new(),
            doubts: Vec::new(),
            has_measured: false,
        }
    }

    /// The statement's new text, if it has changed.
    async fn statement(&mut self, text: &str, statement: Statement) -> Result<Option<String>> {
        match statement {
            Statement::Setting => self.execute(text).await?,
            Statement::Command => {}
            Statement::Change(verb) => {
                let message = "it was not measured; give its join to `unskew keys`, or salt its source as a view";
                self.notes.push(Note::unsalted(verb, message));
            }
            Statement::Query(wrapped) => {
                self.words = written::words(text)?;
                return self.wrapped_query(*wrapped).await;
            }
        }
        Ok(None)
    }

    async fn execute(&mut self, sql: &str) -> Result<()> {
        for statement in self.session.statements(sql)? {
            self.session.execute(statement).await?;
        }
        Ok(())
    }

    async fn wrapped_query(&mut self, Wrapped { head, mut query, defines }: Wrapped) -> Result<Option<String>> {
        let original = query.to_string();
        self.trials.clear();
        self.needs_masks = self.needs_masks || self.planned(&original).await.is_err();
        self.columns(&original).await?;

        let notes_before = self.notes.len();
        let doubts_before = self.doubts.len();
        match self.volatile_part(&query) {
            Some(part) => {
                let message = format!("it was not measured, since a rewrite would change {part}");
                self.notes.push(Note::unsalted(brief(&original, 60), message));
            }
            None => self.query(&mut query, &[]).await,
        }
        if std::mem::take(&mut self.has_measured) {
            self.notes.extend(self.doubts.drain(..).unique());
        }
        self.doubts.truncate(doubts_before);

        // Later statements read a view in place of what this one would write, and inherit its doubts.
        if let Some(Defined { name, columns }) = defines {
            let rows = self.masked(&original).await?;
            // A table that exists already must not be read in place of the one that the script makes.
            self.needs_masks |= name.0.len() > 1;
            let view = self.stand_ins.add(&name);
            self.execute(&format!("CREATE OR REPLACE TEMP VIEW {view} {columns} AS {rows}")).await?;
        }
        let is_salted = self.notes[notes_before..].iter().any(|note| note.applied);
        Ok(is_salted.then(|| format!("{head}{query:#}")))
    }

    fn volatile_part(&self, query: &Query) -> Option<String> {
        if self.words.iter().any(|word| word == "tablesample") {
            return Some("the rows of its TABLESAMPLE".to_owned());
        }
        VOLATILE.iter().find(|name| tree::calls(query, &[**name])).map(|name| format!("the values of {name}()"))
    }

    /// Rewrites from the inside out. `limits` are the bounds that the reader of this query puts on its columns.
    async fn query(&mut self, query: &mut Query, limits: &[Limit]) {
        let outer = self.ctes.len();
        let cte_limits = query
            .with
            .iter()
            .flat_map(|with| &with.cte_tables)
            .map(|cte| window::limits_on_cte(query, cte))
            .collect_vec();
        let mut with = query.with.take();
        let is_recursive = with.as_ref().is_some_and(|with| with.recursive);
        let was_recursive = self.is_recursive;
        self.is_recursive |= is_recursive;
        for (cte, limits) in with.iter_mut().flat_map(|With { cte_tables, .. }| cte_tables).zip(cte_limits) {
            let mut probed = cte.clone();
            // The whole statement has been masked once without an error, and a probe would report one.
            if self.needs_masks {
                let _ = self.mask_query(&mut probed.query).await;
            }
            // Spark restricts what may stand around a recursive reference, and no one step can be measured.
            if !is_recursive {
                Box::pin(self.query(&mut cte.query, &limits)).await;
            }
            self.ctes.push(probed.to_string());
        }
        if let Some(select) = tree::select_mut(query) {
            let reader = select.clone();
            self.other_shuffles(&reader).await;
            self.gatherings(&reader).await;
            self.subqueries(select).await;
            for relation in tree::relations_mut(select) {
                let limits = window::limits_on(&reader, relation);
                if let TableFactor::Derived { lateral: false, subquery, .. } = relation {
                    Box::pin(self.query(subquery, &limits)).await;
                }
            }
            self.joins(query).await;
            self.attempt(query, "the window", async |salter, query| salter.window(query, limits).await).await;
            self.attempt(query, "the aggregate", Self::aggregate).await;
        } else {
            Box::pin(self.branches(&mut query.body)).await;
        }
        query.with = with;
        self.ctes.truncate(outer);
        self.is_recursive = was_recursive;
    }

    async fn branches(&mut self, body: &mut SetExpr) {
        match body {
            SetExpr::Query(query) => self.query(query, &[]).await,
            SetExpr::SetOperation { left, right, .. } => {
                Box::pin(self.branches(left)).await;
                Box::pin(self.branches(right)).await;
            }
            SetExpr::Select(_) => {
                let mut query = tree::query_of(body.clone());
                self.query(&mut query, &[]).await;
                *body = *query.body;
            }
            _ => {}
        }
    }

    /// Keeps a rewrite only if the query still has the same columns. A rewrite that finds nothing to do gives `None`.
    async fn attempt(
        &mut self,
        query: &mut Query,
        subject: &str,
        rewrite: impl AsyncFnOnce(&mut Self, &mut Query) -> Result<Option<String>>,
    ) -> bool {
        let mut rewritten = query.clone();
        let outcome = async {
            let Some(message) = rewrite(self, &mut rewritten).await? else { return Ok(None) };
            if rewritten.to_string().contains(mask::UNNAMED) {
                return refusal(
                    "it has a hot key, but a column that unskew cannot run needs an alias to keep its name",
                );
            }
            let unfit = |error: Error| REFUSAL.error(format!("its rewritten form is not valid ({})", error.message()));
            match self.signature(query).await? == self.signature(&rewritten).await.map_err(unfit)? {
                true => Ok(Some(message)),
                false => refusal("rewriting it would change the names or types of its columns"),
            }
        };
        let (applied, message) = match outcome.await {
            Ok(None) => return false,
            Ok(Some(message)) => (true, message),
            Err(reason) => (false, reason.message().to_owned()),
        };
        if applied {
            *query = rewritten;
        }
        self.notes.push(Note { subject: subject.to_owned(), applied, message });
        applied
    }

    /// A name that the statement does not use.
    fn fresh(&mut self, stem: &str) -> String {
        loop {
            self.names_made += 1;
            let name = format!("_{stem}{}", self.names_made);
            if !self.words.contains(&name) {
                return name;
            }
        }
    }
}
