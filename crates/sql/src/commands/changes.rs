//! `MERGE`, `UPDATE` and `DELETE`, also after `WITH`.

use unskew_plan::changes::{Action, ChangeRows, Clause, Match, Rules};
use unskew_plan::{Command, Result};

use super::conditions::{
    NON_LAST_MATCHED_CLAUSE_OMIT_CONDITION, NON_LAST_NOT_MATCHED_BY_SOURCE_CLAUSE_OMIT_CONDITION,
    NON_LAST_NOT_MATCHED_BY_TARGET_CLAUSE_OMIT_CONDITION,
};
use crate::conditions::UNNAMED;
use crate::parser::Parser;

const VERBS: [&str; 3] = ["MERGE", "UPDATE", "DELETE"];

impl Parser<'_> {
    /// Whether one of the verbs comes next, or straight after the last of some common tables.
    pub(super) fn leads_to_change(&self) -> bool {
        if !self.is("WITH") {
            return self.is_any(&VERBS);
        }
        let mut count = 0;
        while !self.ahead(count).text.is_empty() && !self.ahead(count).is_any(&["SELECT", "FROM", "INSERT"]) {
            let opens = self.ahead(count).is("(");
            count = if opens { self.past_parentheses(count) } else { count + 1 };
            if opens && self.ahead(count).is_any(&VERBS) {
                return true;
            }
        }
        false
    }

    pub(super) fn change_command(&mut self) -> Result<Command> {
        let common_tables = self.common_tables()?;
        let verb = self.expect_any(&["MERGE", "UPDATE", "DELETE FROM"])?;
        let evolves_schema = verb == "MERGE" && self.eat("WITH SCHEMA EVOLUTION");
        if verb == "MERGE" {
            self.expect("INTO")?;
        }
        let table = self.multipart_name()?;
        let has_alias = self.eat("AS") || !(self.is_at_end() || self.is_any(&["USING", "SET", "WHERE"]));
        let alias = has_alias.then(|| self.name()).transpose()?;
        let rules = match verb {
            "MERGE" => self.merge_rules()?,
            _ => {
                let action = if verb == "UPDATE" { self.set_clause()? } else { Action::Delete };
                let condition = self.after("WHERE", Self::expression)?;
                Rules { source: None, clauses: vec![Clause { rows: Match::Both, condition, action }] }
            }
        };
        Ok(Command::ChangeRows(Box::new(ChangeRows { table, alias, rules, evolves_schema, common_tables })))
    }

    fn merge_rules(&mut self) -> Result<Rules> {
        self.expect("USING")?;
        let source = self.source()?;
        self.expect("ON")?;
        let condition = self.expression()?;
        let mut clauses: Vec<Clause> = Vec::new();
        while clauses.is_empty() || self.is("WHEN") {
            let start = self.mark();
            let clause = self.merge_clause()?;
            if clauses.iter().any(|earlier| earlier.rows == clause.rows && earlier.condition.is_none()) {
                let unreachable = match clause.rows {
                    Match::Both => NON_LAST_MATCHED_CLAUSE_OMIT_CONDITION,
                    Match::OnlySource => NON_LAST_NOT_MATCHED_BY_TARGET_CLAUSE_OMIT_CONDITION,
                    Match::OnlyTable => NON_LAST_NOT_MATCHED_BY_SOURCE_CLAUSE_OMIT_CONDITION,
                };
                return Err(self.error(
                    unreachable,
                    start,
                    "only the last clause of its kind may be without a condition",
                ));
            }
            clauses.push(clause);
        }
        Ok(Rules { source: Some((source, condition)), clauses })
    }

    fn merge_clause(&mut self) -> Result<Clause> {
        self.expect("WHEN")?;
        let rows =
            match self.expect_any(&["MATCHED", "NOT MATCHED BY SOURCE", "NOT MATCHED BY TARGET", "NOT MATCHED"])? {
                "MATCHED" => Match::Both,
                "NOT MATCHED BY SOURCE" => Match::OnlyTable,
                _ => Match::OnlySource,
            };
        let condition = self.after("AND", Self::expression)?;
        self.expect("THEN")?;
        let verbs: &[&str] = match rows {
            Match::Both => &["DELETE", "UPDATE SET *", "UPDATE"],
            Match::OnlySource => &["INSERT *", "INSERT"],
            Match::OnlyTable => &["DELETE", "UPDATE"],
        };
        let action = match self.expect_any(verbs)? {
            "DELETE" => Action::Delete,
            "UPDATE" => self.set_clause()?,
            "INSERT" => self.inserted_values()?,
            _ => Action::AssignAll,
        };
        Ok(Clause { rows, condition, action })
    }

    fn set_clause(&mut self) -> Result<Action> {
        self.expect("SET")?;
        let assignment = |parser: &mut Self| {
            let column = parser.multipart_name()?;
            parser.expect_any(&["=", "=="])?;
            Ok((column, parser.expression()?))
        };
        self.list(assignment).map(Action::Assign)
    }

    fn inserted_values(&mut self) -> Result<Action> {
        let start = self.mark();
        let columns = self.parenthesized_list(Self::multipart_name)?;
        self.expect("VALUES")?;
        let values = self.parenthesized_list(Self::expression)?;
        if columns.len() != values.len() {
            return Err(self.error(
                UNNAMED,
                start,
                format!("INSERT has {} values for {} columns", values.len(), columns.len()),
            ));
        }
        Ok(Action::Assign(columns.into_iter().zip(values).collect()))
    }
}
