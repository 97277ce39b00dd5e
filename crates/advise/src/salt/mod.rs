//! Rewrites Spark SQL so that its hot keys spread over many tasks.
//!
//! A rewrite gives the same rows on any data: what was measured decides only which keys are spread, and how far.

mod aggregate;
mod join;
mod plain;
mod probe;
mod range;
mod spread;
mod tree;
mod window;

use datafusion::sql::sqlparser::ast::{self, Query, SetExpr, TableFactor, With};
use datafusion::sql::sqlparser::parser::Parser;
use itertools::Itertools;
use serde::Serialize;
use unskew_diagnose::text::printable;
use unskew_dialect::written;
use unskew_engine::{Error, Session, Statement};

use self::window::Limit;
use crate::{Result, refusal};

/// These give other values each time that they are evaluated.
const VOLATILE: [&str; 3] = ["rand", "randn", "random"];

/// Serialised, this is the JSON of `unskew salt`.
#[derive(Serialize)]
pub struct Salted {
    version: u32,
    pub sql: String,
    pub notes: Vec<Note>,
}

#[derive(Serialize)]
pub struct Note {
    pub subject: String,
    pub applied: bool,
    pub message: String,
}

impl Salted {
    /// The SQL, under its notes as comments.
    pub fn text(&self) -> String {
        let comment = |note: &Note| {
            let line =
                format!("{} {}: {}", if note.applied { "Salted" } else { "Not salted:" }, note.subject, note.message);
            // Spark carries a comment on past a backslash at the end of its line, and replaces `${...}` in it.
            format!("-- {}.\n", printable(&line).replace("${", "$ {"))
        };
        let none = if self.notes.is_empty() { "-- No hot key was found, so nothing was changed.\n" } else { "" };
        format!("{none}{}{}\n", self.notes.iter().map(comment).join(""), self.sql)
    }
}

struct Salter<'a> {
    session: &'a mut Session,
    /// The common table expressions in scope, as they were written.
    ctes: Vec<String>,
    /// The words of the statement. A salt prefers the columns among them, which Spark reads anyway.
    words: Vec<String>,
    notes: Vec<Note>,
    names_made: usize,
}

/// Measures the keys of each statement of a script in `session`, and rewrites those that have hot ones.
pub async fn salt(session: &mut Session, script: &str) -> Result<Salted> {
    let mut salter = Salter { session, ctes: Vec::new(), words: Vec::new(), notes: Vec::new(), names_made: 0 };
    let mut statements = Vec::new();
    for text in written::split(script)? {
        let known = Statement::parse(&text).ok().and_then(|mut parsed| parsed.pop());
        let has_query = written::words(&text)?.iter().any(|word| word == "select");
        statements.push(if has_query { salter.statement(&text).await? } else { text });
        // Later statements may need this one's setting or view.
        if let Some(command) = known.filter(|known| !known.is_query()) {
            salter.session.execute(command).await?;
        }
    }
    if statements.is_empty() {
        return refusal("there is no SQL to salt");
    }
    Ok(Salted { version: 1, sql: statements.join(";\n\n"), notes: salter.notes })
}

impl Salter<'_> {
    async fn statement(&mut self, text: &str) -> Result<String> {
        let mut statement = written::parse(text, Parser::parse_statement)?;
        let query = match &mut statement {
            ast::Statement::Query(query) => Some(query),
            ast::Statement::CreateView(view) => Some(&mut view.query),
            ast::Statement::CreateTable(table) => table.query.as_mut(),
            ast::Statement::Insert(insert) => insert.source.as_mut(),
            _ => None,
        };
        let Some(query) = query else {
            return refusal("only SELECT, INSERT, CREATE TABLE and CREATE VIEW can be salted");
        };
        self.words = written::words(text)?;
        if let Some(name) = VOLATILE.iter().find(|name| tree::calls(&**query, &[**name])) {
            return refusal(format!("the query calls {name}(), whose values would change if it were rewritten"));
        }
        if !matches!(*query.body, SetExpr::Insert(_)) {
            self.columns(&query.to_string()).await?;
        }
        let notes_before = self.notes.len();
        self.query(query, &[]).await;
        Ok(if self.notes[notes_before..].iter().any(|note| note.applied) {
            format!("{statement:#}")
        } else {
            text.to_owned()
        })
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
        for (cte, limits) in with.iter_mut().flat_map(|With { cte_tables, .. }| cte_tables).zip(cte_limits) {
            let original = cte.to_string();
            Box::pin(self.query(&mut cte.query, &limits)).await;
            self.ctes.push(original);
        }
        if let Some(select) = tree::select_mut(query) {
            let reader = select.clone();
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
    }

    async fn branches(&mut self, body: &mut SetExpr) {
        match body {
            SetExpr::Query(query) => self.query(query, &[]).await,
            SetExpr::Insert(ast::Statement::Insert(ast::Insert { source: Some(query), .. })) => {
                self.query(query, &[]).await
            }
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
            let unfit = |error| Error::Query(format!("its rewritten form is not valid ({error})"));
            match self.signature(query).await? == self.signature(&rewritten).await.map_err(unfit)? {
                true => Ok(Some(message)),
                false => refusal("rewriting it would change the names or types of its columns"),
            }
        };
        let (applied, message) = match outcome.await {
            Ok(None) => return false,
            Ok(Some(message)) => (true, message),
            Err(reason) => (false, reason.to_string()),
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
