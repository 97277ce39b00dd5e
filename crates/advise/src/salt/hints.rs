//! The hints that choose which task gets a row.

use sqlparser::ast::{Expr, Select};
use sqlparser::tokenizer::Token;
use unskew_sql::lexemes;

use super::tree;

/// REBALANCE is not here, since Spark splits its large partitions.
const PARTITIONING: [&str; 3] = ["REPARTITION", "REPARTITION_BY_RANGE", "COALESCE"];

/// The name and keys of each hint that can fill one task. One without keys asks for a single partition.
pub fn partitionings(select: &Select) -> Vec<(&'static str, Vec<Expr>)> {
    select.optimizer_hints.iter().flat_map(|hint| calls(&hint.text)).filter_map(partitioning).collect()
}

/// The name and the text of the arguments of each `NAME(...)`. Commas between them are optional.
fn calls(text: &str) -> Vec<(&str, &str)> {
    let mut found = Vec::new();
    let mut name = "";
    let mut start = 0;
    let mut depth = 0;
    for lexeme in lexemes(text).into_iter().flatten() {
        match (&lexeme.token, depth) {
            (Token::Word(_), 0) => name = &text[lexeme.place.clone()],
            (Token::LParen, 0) => start = lexeme.place.end,
            (Token::RParen, 1) => found.push((name, &text[start..lexeme.place.start])),
            _ => {}
        }
        depth += i32::from(lexeme.token == Token::LParen) - i32::from(lexeme.token == Token::RParen);
    }
    found
}

fn partitioning((name, arguments): (&str, &str)) -> Option<(&'static str, Vec<Expr>)> {
    let name = PARTITIONING.into_iter().find(|known| known.eq_ignore_ascii_case(name))?;
    let items = tree::items(arguments).ok()?;
    let (counts, keys): (Vec<Expr>, Vec<Expr>) =
        items.iter().filter_map(tree::item_expr).cloned().partition(|argument| matches!(argument, Expr::Value(_)));
    if counts.iter().any(|count| count.to_string() == "1") {
        return Some((name, Vec::new()));
    }
    (!keys.is_empty()).then_some((name, keys))
}
