//! Queries: common tables, set operations, and the clauses that order and cut a result.

mod grouping;
mod pipe;
mod pivot;
mod sample;
mod select;
mod source;

use std::collections::HashSet;
use unskew_plan::relation::Distribution;

use unskew_plan::relation::{CommonTable, Pairing, SetOperation, SetOperator, Step};
use unskew_plan::{Relation, RelationKind, Result, SortKey};

use crate::conditions::{COMBINATION_QUERY_RESULT_CLAUSES, DUPLICATED_CTE_NAMES, UNNAMED};
use crate::keywords::SET_OPERATORS;
use crate::parser::{Mark, Parser};

/// Programs write long chains of unions, so these are not held to the limit of other operators.
const MAX_SET_OPERATIONS: usize = 10_000;

/// A step, and where its clause starts.
type Clause = (Step, Mark);

impl Parser<'_> {
    pub(crate) fn query(&mut self) -> Result<Relation> {
        self.nested(|parser| {
            let start = parser.mark();
            let common_tables = parser.common_tables()?;
            let body = parser.branch(Self::query_body)?;
            let query = parser.organized(body)?;
            Ok(match common_tables {
                Some(step) => parser.stepped(query, step, start),
                None => query,
            })
        })
    }

    /// `WITH a AS (...), b AS (...)`, if it comes next, as a `Step::With`.
    pub(crate) fn common_tables(&mut self) -> Result<Option<Step>> {
        let start = self.mark();
        if !self.eat("WITH") {
            return Ok(None);
        }
        let is_recursive = self.ahead(1).is_name() && !self.ahead(1).is("AS") && self.eat("RECURSIVE");
        let tables = self.list(Self::common_table)?;
        let mut names = HashSet::new();
        for CommonTable { name, .. } in &tables {
            if !names.insert(if self.semantics.is_case_sensitive { name.clone() } else { name.to_lowercase() }) {
                return Err(self.error(DUPLICATED_CTE_NAMES, start, format!("WITH defines {name} twice")));
            }
        }
        Ok(Some(Step::With { tables, is_recursive }))
    }

    fn common_table(&mut self) -> Result<CommonTable> {
        let name = self.name()?;
        let columns = if self.is("(") && !self.is_subquery(0) { self.name_list()? } else { Vec::new() };
        let max_level = self.after("MAX RECURSION LEVEL", Self::integer)?;
        self.eat("AS");
        Ok(CommonTable { name, columns, query: self.parenthesized(Self::query)?, max_level })
    }

    /// `INTERSECT` binds more tightly than the other set operators, and `|>` takes all that stands before it.
    fn query_body(&mut self) -> Result<Relation> {
        let start = self.mark();
        let mut body = self.query_primary()?;
        loop {
            body = if self.is_pipe(0) {
                self.advance();
                self.link(|parser| parser.pipe_operator(body))?
            } else if self.is("INTERSECT") {
                self.set_operation(body, Self::query_primary, start)?
            } else if self.is_any(&SET_OPERATORS) {
                self.set_operation(body, Self::intersections, start)?
            } else {
                return Ok(body);
            };
        }
    }

    fn intersections(&mut self) -> Result<Relation> {
        let start = self.mark();
        let mut left = self.query_primary()?;
        while self.is("INTERSECT") {
            left = self.set_operation(left, Self::query_primary, start)?;
        }
        Ok(left)
    }

    fn set_operation(
        &mut self,
        left: Relation,
        right: fn(&mut Self) -> Result<Relation>,
        start: Mark,
    ) -> Result<Relation> {
        self.set_operations += 1;
        if self.set_operations > MAX_SET_OPERATIONS {
            let message = format!("the statement has more set operators than the limit of {MAX_SET_OPERATIONS}");
            return Err(self.error(UNNAMED, self.mark(), message));
        }
        let operator = match self.expect_any(&SET_OPERATORS)? {
            "UNION" => SetOperator::Union,
            "INTERSECT" => SetOperator::Intersect,
            _ => SetOperator::Except,
        };
        let is_all = self.eat_any(&["ALL", "DISTINCT"]) == Some("ALL");
        let right = self.branch(right)?;
        let operation = SetOperation { left, right, operator, is_all, pairing: Pairing::ByPosition };
        Ok(self.located(RelationKind::SetOperation(Box::new(operation)), start))
    }

    fn query_primary(&mut self) -> Result<Relation> {
        let start = self.mark();
        if self.is("SELECT") {
            self.select(None)
        } else if self.is("(") {
            self.parenthesized(Self::query)
        } else if self.is("VALUES") {
            self.inline_table()
        } else if self.eat("TABLE") {
            let name = self.multipart_name()?;
            Ok(self.located(Relation::table(name), start))
        } else if self.eat("FROM") {
            self.selects_from(start)
        } else {
            Err(self.unexpected("a query"))
        }
    }

    /// `FROM t` alone is all of `t`, and `FROM t SELECT a SELECT b` is a `UNION ALL`.
    fn selects_from(&mut self, start: Mark) -> Result<Relation> {
        let (source, size) = self.sized(Self::sources)?;
        if !self.is("SELECT") {
            return Ok(source);
        }
        let select = |parser: &mut Self| {
            let copy = parser.copy(&source, size)?;
            parser.select_from(copy)
        };
        let mut left = select(self)?;
        while self.is("SELECT") {
            let right = self.link(select)?;
            let pairing = Pairing::ByPosition;
            let union = SetOperation { left, right, operator: SetOperator::Union, is_all: true, pairing };
            left = self.located(RelationKind::SetOperation(Box::new(union)), start);
        }
        Ok(left)
    }

    /// `SELECT ... WHERE ... ORDER BY ...`, after a `FROM` that came first.
    pub(crate) fn select_from(&mut self, source: Relation) -> Result<Relation> {
        let select = self.select(Some(source))?;
        self.organized(select)
    }

    fn organized(&mut self, body: Relation) -> Result<Relation> {
        let order = self.order()?;
        // `ORDER BY` may use the windows of its `SELECT`.
        let (mut relation, windows) = match body.kind {
            RelationKind::Step(input, windows @ Step::Windows(_)) => (*input, Some(windows)),
            _ => (body, None),
        };
        relation = self.with_clauses(relation, order);
        let start = self.mark();
        for step in windows.into_iter().chain(self.named_windows()?) {
            relation = self.stepped(relation, step, start);
        }
        let limits = self.limits()?;
        Ok(self.with_clauses(relation, limits))
    }

    fn order(&mut self) -> Result<Vec<Clause>> {
        let start = self.mark();
        let order = self.after("ORDER BY", |parser| parser.list(Self::sort_key))?;
        let cluster = self.after("CLUSTER BY", |parser| parser.sized(|parser| parser.list(Self::expression)))?;
        let distribute = self.after("DISTRIBUTE BY", |parser| parser.list(Self::expression))?;
        let sort = self.after("SORT BY", |parser| parser.list(Self::sort_key))?;
        let by = |keys| Step::Distribute(Distribution::Hashed { keys, count: None });
        let steps = match (order, cluster, distribute, sort) {
            (Some(keys), None, None, None) => vec![Step::Sort(keys)],
            (None, Some((keys, size)), None, None) => {
                let order = self.copy(&keys, size)?.into_iter().map(SortKey::ascending).collect();
                vec![by(keys), Step::Sort(order), Step::Distribute(Distribution::AsBeforeSort)]
            }
            (None, None, keys, sort) => {
                let sort = sort.map(|order| [Step::Sort(order), Step::Distribute(Distribution::AsBeforeSort)]);
                keys.map(by).into_iter().chain(sort.into_iter().flatten()).collect()
            }
            _ => {
                let message = "of ORDER BY, CLUSTER BY, DISTRIBUTE BY and SORT BY, only the last two go together";
                return Err(self.error(COMBINATION_QUERY_RESULT_CLAUSES, start, message));
            }
        };
        Ok(steps.into_iter().map(|step| (step, start)).collect())
    }

    /// The offset is written last and applied first.
    fn limits(&mut self) -> Result<Vec<Clause>> {
        let mut clauses = Vec::new();
        let start = self.mark();
        if !self.eat("LIMIT ALL") && self.eat("LIMIT") {
            clauses.push((Step::Limit(self.expression()?), start));
        }
        let start = self.mark();
        if self.eat("OFFSET") {
            clauses.insert(0, (Step::Offset(self.expression()?), start));
        }
        Ok(clauses)
    }

    fn with_clauses(&self, input: Relation, clauses: Vec<Clause>) -> Relation {
        clauses.into_iter().fold(input, |relation, (step, start)| self.stepped(relation, step, start))
    }

    /// The relation that was read since a mark.
    fn located(&self, relation: impl Into<Relation>, start: Mark) -> Relation {
        relation.into().at(self.position_since(start))
    }

    fn stepped(&self, input: Relation, step: Step, start: Mark) -> Relation {
        self.located(input.then(step), start)
    }
}
