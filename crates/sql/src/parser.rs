//! The cursor over a statement's tokens, which every production moves.
//!
//! A *phrase* is keywords and symbols with a space between each two, such as `"IF NOT EXISTS"` or `"( )"`.

use unskew_plan::{Condition, Error, Position, Result, Semantics, Span, Statement};

use crate::conditions::{PARSE_EMPTY_STATEMENT, PARSE_SYNTAX_ERROR, UNNAMED};
use crate::lexemes::{MAX_SCRIPT_BYTES, unclosed};
use crate::parameters::Parameters;
use crate::tokens::{Kind, Token, tokens};

pub(crate) const MAX_NESTING: usize = 200;
/// A plan is cloned and dropped by recursion, so its height needs a limit even where it is read in a loop.
const MAX_CHAIN: usize = 2000;

pub(crate) struct Parser<'a> {
    pub semantics: &'a Semantics,
    pub parameters: &'a Parameters,
    text: &'a str,
    tokens: Vec<Token<'a>>,
    next: usize,
    nesting: usize,
    /// The longest chain of operators in what the innermost `nested` or `link` has read.
    chain: usize,
    pub set_operations: usize,
    /// How many bytes of text the copies of parts of the plan stand for.
    copied: usize,
    /// For each `(`, the number of the token that closes it.
    closers: Vec<usize>,
    /// The numbers of the tokens that are `?`.
    markers: Vec<usize>,
}

/// A place between two tokens.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Mark(usize);

impl<'a> Parser<'a> {
    pub fn new(text: &'a str, semantics: &'a Semantics, parameters: &'a Parameters) -> Result<Self> {
        let tokens = tokens(text, semantics)?;
        let mut closers = vec![tokens.len() - 1; tokens.len()];
        let mut markers = Vec::new();
        let mut open = Vec::new();
        for (index, token) in tokens.iter().enumerate() {
            if token.is("(") {
                open.push(index);
            } else if token.is("?") {
                markers.push(index);
            } else if token.is(")")
                && let Some(opener) = open.pop()
            {
                closers[opener] = index;
            }
        }
        Ok(Self {
            semantics,
            parameters,
            text,
            tokens,
            next: 0,
            nesting: 0,
            chain: 0,
            set_operations: 0,
            copied: 0,
            closers,
            markers,
        })
    }

    /// Reads the whole text as one production.
    pub fn whole<T>(mut self, production: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.is_at_end() {
            return Err(self.error(PARSE_EMPTY_STATEMENT, self.mark(), "the SQL text is empty"));
        }
        let parsed = production(&mut self)?;
        if self.is_at_end() { Ok(parsed) } else { Err(self.unexpected("the end")) }
    }

    pub fn statement(&mut self) -> Result<Statement> {
        self.nested(|parser| match parser.command()? {
            Some(command) => Ok(Statement::Command(Box::new(command))),
            None => Ok(Statement::Query(parser.query()?)),
        })
    }

    pub fn peek(&self) -> Token<'a> {
        self.ahead(0)
    }

    /// The token that `count` others stand before.
    pub fn ahead(&self, count: usize) -> Token<'a> {
        self.tokens[(self.next + count).min(self.tokens.len() - 1)]
    }

    /// How far ahead the token after the `)` is, for a `(` that is `count` ahead.
    pub fn past_parentheses(&self, count: usize) -> usize {
        self.closers.get(self.next + count).map_or(count, |closer| closer + 1 - self.next)
    }

    /// The tokens within the `(` that is `count` ahead, without those in further parentheses.
    pub fn enclosed(&self, count: usize) -> impl Iterator<Item = Token<'a>> {
        let closer = self.past_parentheses(count).saturating_sub(1);
        let following = |at: &usize| Some(if self.ahead(*at).is("(") { self.past_parentheses(*at) } else { at + 1 });
        std::iter::successors(Some(count + 1), following).take_while(move |at| *at < closer).map(|at| self.ahead(at))
    }

    /// The spaces and comments that follow a token ahead.
    pub fn gap_after(&self, count: usize) -> &'a str {
        self.text.get(self.ahead(count).end()..self.ahead(count + 1).offset).unwrap_or_default()
    }

    pub fn advance(&mut self) -> Token<'a> {
        let token = self.peek();
        self.skip(1);
        token
    }

    pub fn skip(&mut self, count: usize) {
        self.next = (self.next + count).min(self.tokens.len() - 1);
    }

    pub fn is_at_end(&self) -> bool {
        self.peek().kind == Kind::End
    }

    /// Whether a phrase comes next.
    pub fn is(&self, phrase: &str) -> bool {
        phrase.split(' ').enumerate().all(|(count, spelling)| self.ahead(count).is(spelling))
    }

    pub fn is_any(&self, phrases: &[&str]) -> bool {
        phrases.iter().any(|phrase| self.is(phrase))
    }

    /// Reads a phrase, if all of it comes next.
    pub fn eat(&mut self, phrase: &str) -> bool {
        let is_next = self.is(phrase);
        if is_next {
            self.next += phrase.split(' ').count();
        }
        is_next
    }

    /// Reads the first of the phrases that comes next.
    pub fn eat_any<'p>(&mut self, phrases: &[&'p str]) -> Option<&'p str> {
        phrases.iter().copied().find(|phrase| self.eat(phrase))
    }

    pub fn expect(&mut self, phrase: &str) -> Result<()> {
        match phrase.split(' ').find(|spelling| !self.eat(spelling)) {
            Some(missing) => Err(self.unexpected(&format!("'{missing}'"))),
            None => Ok(()),
        }
    }

    pub fn expect_any<'p>(&mut self, phrases: &[&'p str]) -> Result<&'p str> {
        self.eat_any(phrases).ok_or_else(|| self.unexpected(&phrases.join(" or ")))
    }

    /// Reads a production if a phrase introduces it, as `WHERE` does a condition.
    pub fn after<T>(&mut self, phrase: &str, production: impl FnOnce(&mut Self) -> Result<T>) -> Result<Option<T>> {
        if self.eat(phrase) { production(self).map(Some) } else { Ok(None) }
    }

    /// One or more items, with commas between them.
    pub fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat(",") {
            items.push(item(self)?);
        }
        Ok(items)
    }

    pub fn parenthesized<T>(&mut self, production: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.expect("(")?;
        let parsed = production(self)?;
        self.expect(")")?;
        Ok(parsed)
    }

    /// `(a, b)`, with at least one item.
    pub fn parenthesized_list<T>(&mut self, item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.parenthesized(|parser| parser.list(item))
    }

    /// Runs a production that may hold itself.
    #[recursive::recursive]
    pub fn nested<T>(&mut self, production: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.nesting > MAX_NESTING {
            let message = format!("the SQL is nested deeper than the limit of {MAX_NESTING}");
            return Err(self.error(UNNAMED, self.mark(), message));
        }
        self.nesting += 1;
        let parsed = self.branch(production);
        self.nesting -= 1;
        parsed
    }

    /// Reads the right side of an operator, a join or a pipe, which makes the chain to its left one longer.
    pub fn link<T>(&mut self, production: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let start = self.mark();
        let parsed = self.branch(production)?;
        self.chain += 1;
        if self.chain > MAX_CHAIN {
            return Err(self.error(
                UNNAMED,
                start,
                format!("a chain has more operators than the limit of {MAX_CHAIN}"),
            ));
        }
        Ok(parsed)
    }

    /// Reads what stands beside the chain so far, and does not continue it.
    pub fn branch<T>(&mut self, production: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let beside = std::mem::take(&mut self.chain);
        let parsed = production(self);
        self.chain = self.chain.max(beside);
        parsed
    }

    /// Runs a production, and also gives the bytes of text that its plan stands for.
    pub fn sized<T>(&mut self, production: impl FnOnce(&mut Self) -> Result<T>) -> Result<(T, usize)> {
        let start = self.mark();
        let copied = self.copied;
        let parsed = production(self)?;
        Ok((parsed, self.text_since(start).len() + self.copied - copied))
    }

    /// Copies within copies grow exponentially, so together they are held to the limit of a script.
    pub fn copy<T: Clone>(&mut self, part: &T, size: usize) -> Result<T> {
        self.copied += size;
        if self.copied > MAX_SCRIPT_BYTES {
            return Err(self.error(
                UNNAMED,
                self.mark(),
                "with its repeated parts, the SQL is past the limit of 4 MiB",
            ));
        }
        Ok(part.clone())
    }

    pub fn mark(&self) -> Mark {
        Mark(self.next)
    }

    pub fn rewind(&mut self, mark: Mark) {
        self.next = mark.0;
    }

    /// How many `?` stand before the next token.
    pub fn markers_before(&self) -> usize {
        self.markers.partition_point(|marker| *marker < self.next)
    }

    pub fn has_positional_markers(&self) -> bool {
        !self.markers.is_empty()
    }

    /// The text of the tokens that were read since a mark, with the spaces and comments between them.
    pub fn text_since(&self, start: Mark) -> &'a str {
        match &self.tokens[start.0.min(self.next)..self.next] {
            [] => "",
            [first, .., last] => &self.text[first.offset..last.end()],
            [only] => only.text,
        }
    }

    /// Reads all that is left, which need not be SQL, and gives its text.
    pub fn rest(&mut self) -> &'a str {
        let start = self.mark();
        self.next = self.tokens.len() - 1;
        self.text_since(start)
    }

    /// Of the tokens that were read since a mark, or else of the one at the mark.
    pub fn position_since(&self, start: Mark) -> Position {
        let last = self.next.saturating_sub(1).max(start.0);
        Position::Sql(Span { end: self.tokens[last].span.end, ..self.tokens[start.0].span })
    }

    /// An error in what was read since a mark.
    pub fn error(&self, condition: Condition, start: Mark, message: impl Into<String>) -> Error {
        condition.error(message).at(&Some(self.position_since(start)))
    }

    /// The syntax error at the next token, where `expected` should be.
    pub fn unexpected(&self, expected: &str) -> Error {
        let token = self.peek();
        let found = match token.kind {
            Kind::Unclosed => return unclosed(self.text, token.offset),
            Kind::End => "the end of the text".to_owned(),
            // A string may be a secret.
            Kind::String => "a string".to_owned(),
            _ => format!("'{}'", token.text.chars().take(60).collect::<String>()),
        };
        self.error(PARSE_SYNTAX_ERROR, self.mark(), format!("syntax error at {found}: expected {expected}"))
    }
}
