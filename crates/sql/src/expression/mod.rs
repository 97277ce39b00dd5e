//! Expressions: Spark's table of precedence, and the operators in it.

mod call;
mod interval;
mod literal;
mod predicate;
mod primary;
mod window;

use unskew_plan::{Expr, ExprKind, Result, SortKey};

use crate::parser::{Mark, Parser};

/// The operators between values, from the loosest to the tightest: each spelling, and the function that it calls.
/// Looser still are `OR`, `AND`, `NOT` and the predicates, in that order.
const PRECEDENCE: [&[(&str, &str)]; 7] = [
    &[
        ("=", "="),
        ("==", "="),
        ("<=>", "<=>"),
        ("<>", "!="),
        ("!=", "!="),
        ("<", "<"),
        ("<=", "<="),
        ("!>", "<="),
        (">", ">"),
        (">=", ">="),
        ("!<", ">="),
    ],
    &[("|", "|")],
    &[("^", "^")],
    &[("&", "&")],
    &[("<<", "<<"), (">>", ">>"), (">>>", ">>>")],
    &[("+", "+"), ("-", "-"), ("||", "concat")],
    &[("*", "*"), ("/", "/"), ("%", "%"), ("DIV", "div")],
];

struct Operator {
    function: &'static str,
    precedence: usize,
    tokens: usize,
}

impl Parser<'_> {
    pub(crate) fn expression(&mut self) -> Result<Expr> {
        self.nested(|parser| parser.logical_chain("or", |parser| parser.logical_chain("and", Self::negation)))
    }

    /// An item of a `SELECT` list.
    pub(crate) fn named_expression(&mut self) -> Result<Expr> {
        let start = self.mark();
        let value = Box::new(self.expression()?);
        let has_keyword = !self.ends_item(1) && self.eat("AS");
        let names = if self.is("(") {
            self.name_list()?
        } else if has_keyword || self.is_column_alias() {
            vec![self.name()?]
        } else {
            return Ok(*value);
        };
        Ok(self.placed(ExprKind::Alias { value, names, metadata: None }, start))
    }

    pub(crate) fn sort_key(&mut self) -> Result<SortKey> {
        let value = self.expression()?;
        let is_descending = self.eat_any(&["ASC", "DESC"]) == Some("DESC");
        let nulls_first = match self.after("NULLS", |parser| parser.expect_any(&["FIRST", "LAST"]))? {
            Some(end) => end == "FIRST",
            None => !is_descending,
        };
        Ok(SortKey { value, is_descending, nulls_first })
    }

    fn logical_chain(&mut self, operator: &str, operand: fn(&mut Self) -> Result<Expr>) -> Result<Expr> {
        let start = self.mark();
        let mut left = operand(self)?;
        while !self.ends_item(1) && self.eat(operator) {
            let right = self.link(operand)?;
            left = self.called(operator, [left, right], start);
        }
        Ok(left)
    }

    fn negation(&mut self) -> Result<Expr> {
        let start = self.mark();
        if self.is("!") || self.is("NOT") && self.starts_operand(1) {
            self.advance();
            let operand = self.nested(Self::negation)?;
            return Ok(self.called("not", [operand], start));
        }
        let value = self.operation(0)?;
        self.predicate(value, start)
    }

    /// An expression without a logical operator or a predicate, unless within parentheses.
    fn value(&mut self) -> Result<Expr> {
        self.nested(|parser| parser.operation(0))
    }

    fn operation(&mut self, least_precedence: usize) -> Result<Expr> {
        let start = self.mark();
        let mut left = self.signed()?;
        while let Some(operator) = self.operator().filter(|operator| operator.precedence >= least_precedence) {
            self.skip(operator.tokens);
            let right = self.link(|parser| parser.operation(operator.precedence + 1))?;
            left = self.called(operator.function, [left, right], start);
        }
        Ok(left)
    }

    fn operator(&self) -> Option<Operator> {
        if self.ends_item(0) || self.ends_item(1) {
            return None;
        }
        let first = self.peek();
        let is_joined = |count: &usize| self.ahead(*count).is(">") && self.ahead(*count).offset == first.offset + count;
        let arrows = (0..3).take_while(is_joined).count();
        let is_next = |spelling: &str| if arrows > 0 { spelling == &">>>"[..arrows] } else { first.is(spelling) };
        PRECEDENCE.iter().enumerate().find_map(|(precedence, operators)| {
            let (_, function) = operators.iter().find(|(spelling, _)| is_next(spelling))?;
            Some(Operator { function, precedence, tokens: arrows.max(1) })
        })
    }

    /// A minus before digits is part of the number, or else the least `INT` could not be written.
    fn signed(&mut self) -> Result<Expr> {
        let start = self.mark();
        let function = match self.peek().text {
            "-" if !self.is_number() => "-",
            "+" => "positive",
            "~" => "~",
            _ => return self.suffixed(),
        };
        self.advance();
        let operand = self.nested(Self::signed)?;
        Ok(self.called(function, [operand], start))
    }

    /// The expression that was read since a mark.
    pub(crate) fn placed(&self, expr: impl Into<Expr>, start: Mark) -> Expr {
        expr.into().at(self.position_since(start))
    }

    fn called(&self, function: &str, arguments: impl IntoIterator<Item = Expr>, start: Mark) -> Expr {
        self.placed(Expr::call(function, arguments), start)
    }
}

/// The members of `(a, b)` or of `struct(a, b)`. Any other expression is a row of one.
pub(crate) fn members(row: Expr) -> Vec<Expr> {
    match row.kind {
        ExprKind::Call(call) if call.name == "struct" && !call.arguments.is_empty() => {
            call.arguments.into_iter().map(|argument| argument.value).collect()
        }
        _ => vec![row],
    }
}

/// Whether an expression, or a part of it outside its subqueries, passes a test.
#[recursive::recursive]
pub(crate) fn contains(expr: &Expr, test: &dyn Fn(&ExprKind) -> bool) -> bool {
    test(&expr.kind)
        || match &expr.kind {
            ExprKind::Alias { value, .. } | ExprKind::Cast { value, .. } => contains(value, test),
            ExprKind::Call(call) => call.arguments.iter().any(|argument| contains(&argument.value, test)),
            ExprKind::Extract { value, key } => contains(value, test) || contains(key, test),
            ExprKind::Update { value, member, .. } => member.iter().chain([value]).any(|part| contains(part, test)),
            ExprKind::Lambda { body, .. } => contains(body, test),
            ExprKind::InSubquery { values, .. } => values.iter().any(|value| contains(value, test)),
            ExprKind::Literal(_)
            | ExprKind::Name { .. }
            | ExprKind::Star(_)
            | ExprKind::Subquery(_)
            | ExprKind::Table(_)
            | ExprKind::Exists(_) => false,
        }
}
