//! Spark SQL text to the unresolved plan.
//!
//! `sqlparser` cuts the text into lexemes. The productions are our own and follow Spark's grammar: each is a method of
//! the [`parser::Parser`] that builds its part of the plan directly, so no clause can be parsed and then forgotten.

mod commands;
mod conditions;
mod expression;
mod keywords;
mod lexemes;
mod names;
mod parameters;
mod parser;
mod phrases;
mod query;
mod strings;
#[cfg(test)]
mod tests;
mod tokens;
mod types;
pub mod written;

use unskew_plan::{Expr, Field, Relation, Result, Semantics, Statement, Type};

pub use self::parameters::Parameters;
pub use crate::lexemes::{Lexeme, lexemes, split};
use crate::parser::Parser;

/// One statement, which may end in semicolons.
pub fn parse_statement(text: &str, semantics: &Semantics, parameters: &Parameters) -> Result<Statement> {
    Parser::new(text, semantics, parameters)?.whole(Parser::statement)
}

pub fn parse_query(text: &str, semantics: &Semantics) -> Result<Relation> {
    Parser::new(text, semantics, &Parameters::default())?.whole(Parser::query)
}

/// An item of a `SELECT` list, so it may have an alias or be a star.
pub fn parse_expression(text: &str, semantics: &Semantics) -> Result<Expr> {
    Parser::new(text, semantics, &Parameters::default())?.whole(Parser::named_expression)
}

pub fn parse_type(text: &str, semantics: &Semantics) -> Result<Type> {
    Parser::new(text, semantics, &Parameters::default())?.whole(Parser::data_type)
}

/// `a int, b string` or `struct<a: int, b: string>`.
pub fn parse_schema(text: &str, semantics: &Semantics) -> Result<Vec<Field>> {
    Parser::new(text, semantics, &Parameters::default())?.whole(Parser::schema)
}

/// A name of one or more parts, such as ``sales.`2024 orders` ``.
pub fn parse_name(text: &str) -> Result<Vec<String>> {
    Parser::new(text, &Semantics::default(), &Parameters::default())?.whole(Parser::multipart_name)
}
