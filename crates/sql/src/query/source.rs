//! What follows `FROM`: tables, subqueries, rows and functions, and the joins between them.

use unskew_plan::relation::VERSION_AS_OF;
use unskew_plan::relation::{Join, JoinCriteria, JoinKind, Step};
use unskew_plan::{Expr, Relation, RelationKind, Result};

use crate::conditions::{
    INCOMPATIBLE_JOIN_TYPES, INVALID_LATERAL_JOIN_TYPE, LATERAL_JOIN_USING, LATERAL_WITH_PIVOT, LATERAL_WITH_UNPIVOT,
    LATERAL_WITHOUT_SUBQUERY_OR_TABLE_VALUED_FUNC, NUM_COLUMNS_MISMATCH,
};
use crate::expression::members;
use crate::parser::Parser;
use crate::tokens::Kind;

/// Spark's name for a subquery without an alias. It hides the names of the tables within.
const UNNAMED_SUBQUERY: &str = "__auto_generated_subquery_name";

const JOINS: [(&str, JoinKind); 13] = [
    ("JOIN", JoinKind::Inner),
    ("INNER JOIN", JoinKind::Inner),
    ("CROSS JOIN", JoinKind::Inner),
    ("LEFT JOIN", JoinKind::Left),
    ("LEFT OUTER JOIN", JoinKind::Left),
    ("RIGHT JOIN", JoinKind::Right),
    ("RIGHT OUTER JOIN", JoinKind::Right),
    ("FULL JOIN", JoinKind::Full),
    ("FULL OUTER JOIN", JoinKind::Full),
    ("SEMI JOIN", JoinKind::Semi),
    ("LEFT SEMI JOIN", JoinKind::Semi),
    ("ANTI JOIN", JoinKind::Anti),
    ("LEFT ANTI JOIN", JoinKind::Anti),
];
const TIME_TRAVEL: [&str; 4] = ["VERSION", "TIMESTAMP", "SYSTEM_VERSION", "SYSTEM_TIME"];

impl Parser<'_> {
    /// A comma binds as tightly as `JOIN`, so the condition of `a, b JOIN c ON ...` may read `a`.
    pub(crate) fn sources(&mut self) -> Result<Relation> {
        self.branch(|parser| {
            let start = parser.mark();
            let mut left = parser.joined_source()?;
            while parser.eat(",") {
                let (right, is_lateral) = parser.link(Self::right_side)?;
                let join = Join { left, right, kind: JoinKind::Inner, criteria: JoinCriteria::None, is_lateral };
                let product = parser.located(RelationKind::Join(Box::new(join)), start);
                left = parser.extended(product)?;
            }
            let relation = parser.lateral_views(left)?;
            let start = parser.mark();
            match parser.eat_any(&["PIVOT", "UNPIVOT"]) {
                Some("PIVOT") => Err(parser.error(LATERAL_WITH_PIVOT, start, "PIVOT cannot follow LATERAL VIEW")),
                Some(_) => Err(parser.error(LATERAL_WITH_UNPIVOT, start, "UNPIVOT cannot follow LATERAL VIEW")),
                None => Ok(relation),
            }
        })
    }

    /// With nothing to its left, `LATERAL` has no effect.
    fn joined_source(&mut self) -> Result<Relation> {
        self.eat_lateral();
        let first = self.source()?;
        self.extended(first)
    }

    fn extended(&mut self, mut relation: Relation) -> Result<Relation> {
        loop {
            relation = if self.is_join() {
                self.link(|parser| parser.join(relation))?
            } else if self.is_any(&["PIVOT", "UNPIVOT"]) {
                self.link(|parser| parser.pivoted(relation))?
            } else {
                return Ok(relation);
            };
        }
    }

    pub(super) fn is_join(&self) -> bool {
        self.peek().is_any(&["JOIN", "NATURAL", "INNER", "CROSS", "LEFT", "RIGHT", "FULL", "SEMI", "ANTI"])
    }

    pub(super) fn join(&mut self, left: Relation) -> Result<Relation> {
        let start = self.mark();
        let is_natural = self.eat("NATURAL");
        let Some((phrase, kind)) = JOINS.into_iter().find(|(phrase, _)| self.eat(phrase)) else {
            self.advance();
            return Err(self.unexpected("JOIN"));
        };
        let (right, is_lateral) = self.right_side()?;
        let criteria = if is_natural {
            JoinCriteria::Natural
        } else if self.eat("ON") {
            JoinCriteria::On(self.expression()?)
        } else if self.eat("USING") {
            JoinCriteria::Using(self.name_list()?)
        } else {
            JoinCriteria::None
        };
        let refusal = match criteria {
            JoinCriteria::Using(_) if is_lateral => Some((LATERAL_JOIN_USING, "a LATERAL join cannot have USING")),
            JoinCriteria::Natural if is_lateral => Some((INCOMPATIBLE_JOIN_TYPES, "a LATERAL join cannot be NATURAL")),
            JoinCriteria::Natural if phrase == "CROSS JOIN" => {
                Some((INCOMPATIBLE_JOIN_TYPES, "a CROSS join cannot be NATURAL"))
            }
            _ if is_lateral && !matches!(kind, JoinKind::Inner | JoinKind::Left) => {
                Some((INVALID_LATERAL_JOIN_TYPE, "a LATERAL join is an INNER, a CROSS or a LEFT OUTER one"))
            }
            _ => None,
        };
        if let Some((condition, message)) = refusal {
            return Err(self.error(condition, start, message));
        }
        Ok(self.located(RelationKind::Join(Box::new(Join { left, right, kind, criteria, is_lateral })), start))
    }

    /// A source, and whether it is `LATERAL`.
    fn right_side(&mut self) -> Result<(Relation, bool)> {
        let start = self.mark();
        let is_lateral = self.eat_lateral();
        let is_function = self.ahead(1).is("(") && self.peek().is_name() && !self.is("VALUES");
        let may_be_lateral = is_function || self.is_subquery(0);
        let source = self.source()?;
        if is_lateral && !may_be_lateral {
            let message = "LATERAL needs a subquery or a table function";
            return Err(self.error(LATERAL_WITHOUT_SUBQUERY_OR_TABLE_VALUED_FUNC, start, message));
        }
        Ok((source, is_lateral))
    }

    fn eat_lateral(&mut self) -> bool {
        (self.ahead(1).is("(") || self.may_name_table(1)) && self.eat("LATERAL")
    }

    pub(crate) fn source(&mut self) -> Result<Relation> {
        let start = self.mark();
        if self.is("VALUES") && self.starts_operand(1) && !self.ahead(1).is("JOIN") {
            return self.inline_table();
        }
        // `(VALUES ... JOIN ...)` starts as a query does.
        let is_join = self.is("( VALUES")
            && self.encloses(0, "JOIN")
            && !["SELECT", "FROM", "|>"].iter().any(|spelling| self.encloses(0, spelling));
        let is_subquery = self.is_subquery(0) && !is_join;
        let relation = if is_subquery {
            self.parenthesized(Self::query)?
        } else if self.is("(") {
            self.nested(|parser| parser.parenthesized(Self::joined_source))?
        } else {
            self.named_source()?
        };
        let relation = self.sampled(relation)?;
        let unnamed = || Step::Alias { name: Some(UNNAMED_SUBQUERY.to_owned()), columns: Vec::new() };
        Ok(match self.table_alias()? {
            Some(alias) => self.stepped(relation, alias, start),
            None if is_subquery => self.stepped(relation, unnamed(), start),
            None => relation,
        })
    }

    /// A table or a table function.
    fn named_source(&mut self) -> Result<Relation> {
        let start = self.mark();
        let name = self.multipart_name()?;
        if self.is("(") {
            let call = self.plain_call(name)?;
            return Ok(self.located(RelationKind::Function(Box::new(call)), start));
        }
        let mut options = Vec::new();
        let mut as_of = None;
        let clause = usize::from(self.is("FOR"));
        if self.ahead(clause).is_any(&TIME_TRAVEL) && self.ahead(clause + 1).is("AS") {
            self.skip(clause);
            let is_version = self.advance().is_any(&["VERSION", "SYSTEM_VERSION"]);
            self.expect("AS OF")?;
            match is_version {
                true => options.push((VERSION_AS_OF.to_owned(), self.option_value()?)),
                false => as_of = Some(Box::new(self.expression()?)),
            }
        }
        if self.is("WITH (") {
            self.advance();
            options.extend(self.parenthesized_list(Self::table_option)?);
        }
        Ok(self.located(RelationKind::Table { name, options, as_of }, start))
    }

    fn table_option(&mut self) -> Result<(String, String)> {
        let key = if self.is_string() { self.single_string()? } else { self.multipart_name()?.join(".") };
        self.eat("=");
        Ok((key, self.option_value()?))
    }

    fn option_value(&mut self) -> Result<String> {
        match self.peek() {
            token if token.kind == Kind::Number || token.is_any(&["TRUE", "FALSE"]) => {
                Ok(self.advance().text.to_lowercase())
            }
            _ => self.string(),
        }
    }

    fn table_alias(&mut self) -> Result<Option<Step>> {
        let has_keyword = self.may_name_table(1) && self.eat("AS");
        if !has_keyword && (!self.may_name_table(0) || self.opens_clause(0)) {
            return Ok(None);
        }
        let name = Some(self.name()?);
        let columns = if self.is("(") { self.name_list()? } else { Vec::new() };
        Ok(Some(Step::Alias { name, columns }))
    }

    /// `VALUES (1, 'a'), (2, 'b') AS t(number, letter)`
    pub(super) fn inline_table(&mut self) -> Result<Relation> {
        let start = self.mark();
        self.expect("VALUES")?;
        let rows: Vec<Vec<Expr>> = self.list(|parser| parser.expression().map(members))?;
        let alias = self.table_alias()?;
        let width = match &alias {
            Some(Step::Alias { columns, .. }) if !columns.is_empty() => columns.len(),
            _ => rows.first().map_or(0, Vec::len),
        };
        if let Some((index, row)) = rows.iter().enumerate().find(|(_, row)| row.len() != width) {
            let message = format!("row {} of VALUES has {} columns, and not {width}", index + 1, row.len());
            return Err(self.error(NUM_COLUMNS_MISMATCH, start, message));
        }
        let relation = self.located(RelationKind::Values(rows), start);
        Ok(match alias {
            Some(alias) => self.stepped(relation, alias, start),
            None => relation,
        })
    }
}
