//! Makes one token of each phrase that `sqlparser` has no node for, so that it is printed as it was written.
//!
//! `map<string, int>` after `AS` becomes the name of a type, and `INTERVAL 1 DAY 2 HOURS` a placeholder.

use sqlparser::tokenizer::Token;

use crate::lexemes::Lexeme;

const UNITS: [&str; 9] = ["year", "month", "week", "day", "hour", "minute", "second", "millisecond", "microsecond"];

pub(crate) fn with_phrases(sql: &str, mut lexemes: Vec<Lexeme>) -> Vec<Lexeme> {
    let solid: Vec<usize> =
        (0..lexemes.len()).filter(|at| !matches!(lexemes[*at].token, Token::Whitespace(_))).collect();
    let texts: Vec<String> = solid.iter().map(|at| sql[lexemes[*at].place.clone()].to_lowercase()).collect();
    let mut is_swallowed = vec![false; lexemes.len()];
    let mut at = 0;
    while at < texts.len() {
        let follows_cast = at > 0 && ["as", "::"].contains(&texts[at - 1].as_str());
        // The parser takes the token's text from its place.
        let phrase = match texts[at].as_str() {
            "array" | "map" | "struct" if follows_cast => {
                type_length(&texts[at..]).zip(Some(Token::make_word("", None)))
            }
            "interval" => interval_length(&texts[at..]).zip(Some(Token::Placeholder(String::new()))),
            _ => None,
        };
        let Some((length, token)) = phrase else {
            at += 1;
            continue;
        };
        let (first, last) = (solid[at], solid[at + length - 1]);
        lexemes[first] = Lexeme { token, place: lexemes[first].place.start..lexemes[last].place.end };
        is_swallowed[first + 1..=last].fill(true);
        at += length;
    }
    lexemes.into_iter().zip(is_swallowed).filter(|(_, is_swallowed)| !is_swallowed).map(|(lexeme, _)| lexeme).collect()
}

/// How many tokens the type has that `texts` begins with, if it has angle brackets.
fn type_length(texts: &[String]) -> Option<usize> {
    let mut depth = 0;
    for (at, text) in texts.iter().enumerate().skip(1) {
        match text.as_str() {
            "<" => depth += 1,
            ">" | ">>" => depth -= text.len().cast_signed(),
            _ => {}
        }
        if depth <= 0 {
            return (at > 1).then_some(at + 1);
        }
    }
    None
}

/// How many tokens the interval has that `texts` begins with, if it has several units.
fn interval_length(texts: &[String]) -> Option<usize> {
    let is_value = |text: &String| text.starts_with(|first: char| first.is_ascii_digit() || "'\".".contains(first));
    let is_unit = |text: &String| UNITS.contains(&text.strip_suffix('s').unwrap_or(text));
    let mut length = 1;
    let mut units = 0;
    loop {
        let value = length + usize::from(texts.get(length).is_some_and(|text| text == "-" || text == "+"));
        match texts.get(value..value + 2) {
            Some([value_text, unit]) if is_value(value_text) && is_unit(unit) => length = value + 2,
            _ => return (units > 1).then_some(length),
        }
        units += 1;
    }
}
