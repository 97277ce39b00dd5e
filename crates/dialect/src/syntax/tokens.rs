//! Spark's lexical rules: quoting, escapes, typed numbers, and names that match in any letter case.

use std::any::TypeId;

use datafusion::sql::sqlparser::ast::{BinaryOperator, Expr};
use datafusion::sql::sqlparser::dialect::{Dialect, SparkSqlDialect};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

/// The parser's own Spark dialect, but with backslash escapes and with `div` binding as tightly as `/`.
#[derive(Debug)]
pub struct Spark;

macro_rules! supported {
    ($($feature:ident)*) => { $(fn $feature(&self) -> bool { true })* };
}

impl Dialect for Spark {
    supported! {
        supports_filter_during_aggregation supports_group_by_expr supports_group_by_with_modifier
        supports_lambda_functions supports_select_wildcard_except supports_nested_comments
        supports_long_type_as_bigint supports_values_as_table_factor supports_bang_not_operator
        supports_cte_without_as supports_string_literal_backslash_escape supports_string_literal_concatenation
        supports_window_function_null_treatment_arg supports_bitwise_shift_operators
        supports_parens_around_table_factor supports_struct_literal supports_comment_optimizer_hint
        supports_order_by_all
    }

    fn dialect(&self) -> TypeId {
        TypeId::of::<SparkSqlDialect>()
    }

    fn is_delimited_identifier_start(&self, character: char) -> bool {
        character == '`'
    }

    fn is_identifier_start(&self, character: char) -> bool {
        character.is_alphabetic() || character == '_'
    }

    fn is_identifier_part(&self, character: char) -> bool {
        character.is_alphanumeric() || character == '_'
    }

    fn get_next_precedence(&self, parser: &Parser) -> Option<Result<u8, ParserError>> {
        use datafusion::sql::sqlparser::dialect::Precedence;
        // In Spark `||` binds as `+` does, and the bit operators more loosely.
        let plus = self.prec_value(Precedence::PlusMinus);
        (parser.peek_token_ref().token == Token::StringConcat).then_some(Ok(plus))
    }

    fn parse_infix(&self, parser: &mut Parser, left: &Expr, precedence: u8) -> Option<Result<Expr, ParserError>> {
        use Keyword::{DISTINCT, DIV, FROM, IS, NOT};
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

/// Lower-cases names, resolves escapes, and joins each number with its type suffix.
pub fn normalise(tokens: &[TokenWithSpan]) -> Vec<TokenWithSpan> {
    let mut result: Vec<TokenWithSpan> = Vec::with_capacity(tokens.len());
    for TokenWithSpan { token, span } in tokens.iter().cloned() {
        let token = match (result.last_mut().map(|last| &mut last.token), token) {
            (Some(Token::Number(digits, false)), Token::Word(word)) if word.quote_style.is_none() => {
                digits.push_str(&word.value.to_lowercase());
                continue;
            }
            (Some(prefix), Token::SingleQuotedString(raw) | Token::DoubleQuotedString(raw)) if matches!(&*prefix, Token::Word(word) if word.value == "r") =>
            {
                *prefix = Token::SingleQuotedString(raw);
                continue;
            }
            (_, Token::Number(digits, true)) => Token::Number(digits + "l", false),
            (_, Token::SingleQuotedString(raw)) => Token::SingleQuotedString(unescape(&raw, '\'')),
            (_, Token::DoubleQuotedString(raw)) => Token::SingleQuotedString(unescape(&raw, '"')),
            (_, Token::Word(word)) if word.keyword == Keyword::MINUS => Token::make_keyword("EXCEPT"),
            (_, Token::Word(mut word)) => {
                word.value = word.value.replace("``", "`").to_lowercase();
                Token::Word(word)
            }
            (_, other) => other,
        };
        result.push(TokenWithSpan { token, span });
    }
    result
}

fn unescape(raw: &str, quote: char) -> String {
    let (mut text, mut rest) = (String::new(), raw);
    while let Some(at) = rest.find(['\\', quote]) {
        text.push_str(&rest[..at]);
        rest = &rest[at + 1..];
        let code = |digits: Option<&str>, radix| char::from_u32(u32::from_str_radix(digits?, radix).ok()?);
        let Some(next) = rest.chars().next() else { break };
        let (character, length) = match next {
            'u' if let Some(character) = code(rest.get(1..5), 16) => (character, 5),
            'U' if let Some(character) = code(rest.get(1..9), 16) => (character, 9),
            '0' | '1' if let Some(character) = code(rest.get(..3), 8) => (character, 3),
            '0' => ('\0', 1),
            'b' => ('\u{8}', 1),
            'n' => ('\n', 1),
            'r' => ('\r', 1),
            't' => ('\t', 1),
            'Z' => ('\u{1a}', 1),
            // These two stay escaped, for LIKE.
            '%' | '_' => ('\\', 0),
            other => (other, other.len_utf8()),
        };
        text.push(character);
        rest = &rest[length..];
    }
    text + rest
}
