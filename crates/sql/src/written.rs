//! SQL as its author spelt it, for tools that print it again.

use std::any::TypeId;

use sqlparser::ast::{BinaryOperator, Expr, UnaryOperator};
use sqlparser::dialect::{Dialect, Precedence, SparkSqlDialect};
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Token, Whitespace};
use unskew_plan::{Result, Semantics};

use crate::conditions::PARSE_SYNTAX_ERROR;
use crate::lexemes::lexemes;
use crate::parser::MAX_NESTING;
use crate::phrases::with_phrases;
use crate::tokens::{Kind, tokens};

/// Parses all of `sql` as one part of `sqlparser`'s grammar, such as `Parser::parse_expr`. Its tree can be changed and
/// printed, which a plan cannot, but it lacks some of Spark's syntax.
pub fn parse<T>(sql: &str, part: impl FnOnce(&mut Parser<'static>) -> Result<T, ParserError>) -> Result<T> {
    let mut tokens: Vec<Token> = Vec::new();
    for lexeme in with_phrases(sql, lexemes(sql)?) {
        let text = &sql[lexeme.place];
        let inner = || text.get(1..text.len() - 1).unwrap_or_default().to_owned();
        let token = match (tokens.last_mut(), lexeme.token) {
            // The tree has no typed numbers and no raw strings, but it prints digits and placeholders as it finds them.
            (Some(Token::Number(digits, false)), Token::Word(suffix)) if suffix.quote_style.is_none() => {
                digits.push_str(text);
                continue;
            }
            (
                _,
                Token::SingleQuotedRawStringLiteral(_) | Token::DoubleQuotedRawStringLiteral(_) | Token::Placeholder(_),
            ) => Token::Placeholder(text.to_owned()),
            (_, Token::Word(word)) if word.quote_style.is_some() => Token::make_word(&inner(), word.quote_style),
            (_, Token::Word(_)) => Token::make_word(text, None),
            (_, Token::SingleQuotedString(_)) => Token::SingleQuotedString(inner()),
            (_, Token::DoubleQuotedString(_)) => Token::DoubleQuotedString(inner()),
            (_, Token::Whitespace(Whitespace::MultiLineComment(_))) => {
                let comment = text.get(2..text.len() - 2).unwrap_or_default();
                Token::Whitespace(Whitespace::MultiLineComment(comment.to_owned()))
            }
            (_, other) => other,
        };
        tokens.push(token);
    }
    let mut parser = Parser::new(&Printable).with_recursion_limit(MAX_NESTING).with_tokens(tokens);
    let parsed = part(&mut parser).and_then(|parsed| parser.expect_token(&Token::EOF).map(|_| parsed));
    parsed.map_err(|error| {
        PARSE_SYNTAX_ERROR.error(match error {
            ParserError::RecursionLimitExceeded => format!("the SQL is nested deeper than the limit of {MAX_NESTING}"),
            ParserError::TokenizerError(cause) | ParserError::ParserError(cause) => format!("syntax error: {cause}"),
        })
    })
}

/// The names and keywords in `sql`, in lower case.
pub fn words(sql: &str) -> Result<Vec<String>> {
    let names = tokens(sql, &Semantics::default())?.into_iter().filter(|token| token.is_name());
    Ok(names.map(|name| name.text.trim_matches('`').to_lowercase()).collect())
}

/// What stays the same from run to run: `sql` in lower case, without comments, and with `?` for literals and lists of them.
pub fn without_literals(sql: &str) -> Result<String> {
    let mut words: Vec<String> = Vec::new();
    for token in tokens(sql, &Semantics::default())? {
        let is_literal = match token.kind {
            Kind::End => break,
            Kind::Number | Kind::String | Kind::Unclosed => true,
            // A path is quoted as a name is.
            Kind::QuotedName => token.text.contains('/'),
            Kind::Word | Kind::Symbol => token.is_any(&["TRUE", "FALSE"]),
        };
        match &words[..] {
            _ if !is_literal => words.push(token.text.to_lowercase()),
            [.., before, comma] if before == "?" && comma == "," => drop(words.pop()),
            _ => words.push("?".to_owned()),
        }
    }
    let tightened = [(" ( ", "("), (" )", ")"), (" ,", ","), (" . ", ".")];
    Ok(tightened.iter().fold(words.join(" "), |text, (loose, tight)| text.replace(loose, tight)))
}

/// A name in backticks, unless it needs none.
pub fn name(name: &str) -> String {
    let is_keyword = match Token::make_word(name, None) {
        Token::Word(word) => !matches!(word.keyword, Keyword::NoKeyword | Keyword::ID | Keyword::NAME),
        _ => false,
    };
    if is_keyword { format!("`{name}`") } else { unskew_plan::quoted(name) }
}

/// A string literal. `$` is escaped because Spark replaces `${...}` before it parses.
pub fn string(text: &str) -> String {
    let escaped =
        |c: char| if c.is_control() || "'\\$".contains(c) { format!("\\u{:04x}", u32::from(c)) } else { c.to_string() };
    format!("'{}'", text.chars().map(escaped).collect::<String>())
}

/// `sqlparser`'s own Spark dialect, but with Spark's precedence for `||`, `div` and `IS DISTINCT FROM`.
#[derive(Debug)]
struct Printable;

macro_rules! supported {
    ($($feature:ident)*) => { $(fn $feature(&self) -> bool { true })* };
}

impl Dialect for Printable {
    supported! {
        supports_filter_during_aggregation supports_group_by_expr supports_group_by_with_modifier
        supports_lambda_functions supports_select_wildcard_except supports_nested_comments
        supports_long_type_as_bigint supports_values_as_table_factor supports_bang_not_operator
        supports_cte_without_as supports_string_literal_backslash_escape supports_string_literal_concatenation
        supports_window_function_null_treatment_arg supports_bitwise_shift_operators
        supports_parens_around_table_factor supports_struct_literal supports_comment_optimizer_hint
        supports_order_by_all supports_table_sample_before_alias
    }

    fn dialect(&self) -> TypeId {
        TypeId::of::<SparkSqlDialect>()
    }

    fn is_identifier_start(&self, character: char) -> bool {
        character.is_alphabetic() || character == '_'
    }

    fn is_identifier_part(&self, character: char) -> bool {
        character.is_alphanumeric() || character == '_'
    }

    fn get_next_precedence(&self, parser: &Parser) -> Option<Result<u8, ParserError>> {
        // In Spark `||` binds as `+` does, and the bit operators more loosely.
        let plus = self.prec_value(Precedence::PlusMinus);
        (parser.peek_token_ref().token == Token::StringConcat).then_some(Ok(plus))
    }

    /// `- -x` would be printed as the comment `--x`.
    fn parse_prefix(&self, parser: &mut Parser) -> Option<Result<Expr, ParserError>> {
        if parser.peek_tokens() != [Token::Minus, Token::Minus] {
            return None;
        }
        parser.advance_token();
        let operand = parser.parse_subexpr(self.prec_value(Precedence::MulDivModOp));
        Some(operand.map(|it| Expr::UnaryOp { op: UnaryOperator::Minus, expr: Box::new(Expr::Nested(Box::new(it))) }))
    }

    fn parse_infix(&self, parser: &mut Parser, left: &Expr, precedence: u8) -> Option<Result<Expr, ParserError>> {
        use Keyword::{DISTINCT, DIV, FROM, IS, NOT};
        if parser.consume_tokens(&[Token::ShiftRight, Token::Gt]) {
            let op = BinaryOperator::Custom(">>>".to_owned());
            let right = parser.parse_subexpr(precedence);
            return Some(right.map(|right| Expr::BinaryOp {
                left: Box::new(left.clone()),
                op,
                right: Box::new(right),
            }));
        }
        let mut operand = |keywords: &[Keyword], precedence| {
            let right = parser.parse_keywords(keywords).then(|| parser.parse_subexpr(precedence))?;
            Some(right.map(|right| (Box::new(left.clone()), Box::new(right))))
        };
        if let Some(pair) = operand(&[DIV], precedence) {
            return Some(pair.map(|(left, right)| Expr::BinaryOp { left, op: BinaryOperator::MyIntegerDivide, right }));
        }
        if let Some(pair) = operand(&[IS, DISTINCT, FROM], precedence) {
            return Some(pair.map(|(left, right)| Expr::IsDistinctFrom(left, right)));
        }
        Some(operand(&[IS, NOT, DISTINCT, FROM], precedence)?.map(|(left, right)| Expr::IsNotDistinctFrom(left, right)))
    }
}
