//! Names: plain, quoted, of several parts, or given as a string by `IDENTIFIER('a.b')`.

use unskew_plan::{Expr, ExprKind, Literal, Result, UNSUPPORTED_FEATURE};

use crate::Semantics;
use crate::conditions::{IDENTIFIER_TOO_MANY_NAME_PARTS, INVALID_IDENTIFIER, NOT_CONSTANT, NULL, WRONG_TYPE};
use crate::parameters::Parameters;
use crate::parser::Parser;
use crate::tokens::Kind;

impl Parser<'_> {
    /// A name of one part, where no subtraction can follow.
    pub(crate) fn name(&mut self) -> Result<String> {
        let start = self.mark();
        match <[String; 1]>::try_from(self.unhyphenated_parts()?) {
            Ok([name]) => Ok(name),
            Err(parts) => {
                let message = format!("{} has several parts, where a name of one is needed", parts.join("."));
                Err(self.error(IDENTIFIER_TOO_MANY_NAME_PARTS, start, message))
            }
        }
    }

    /// `a.b.c`
    pub(crate) fn multipart_name(&mut self) -> Result<Vec<String>> {
        let mut parts = self.unhyphenated_parts()?;
        while self.eat(".") {
            parts.extend(self.unhyphenated_parts()?);
        }
        Ok(parts)
    }

    /// `(a, b)`
    pub(crate) fn name_list(&mut self) -> Result<Vec<String>> {
        self.parenthesized_list(Self::name)
    }

    fn unhyphenated_parts(&mut self) -> Result<Vec<String>> {
        let start = self.mark();
        let parts = self.name_parts()?;
        let end = self.mark();
        while self.is("-") && self.ahead(1).is_name() {
            self.skip(2);
        }
        if self.mark() != end {
            let message = format!("the name {} needs backticks", self.text_since(start));
            return Err(self.error(INVALID_IDENTIFIER, start, message));
        }
        Ok(parts)
    }

    /// One name, or the parts that an `IDENTIFIER` gives.
    pub(crate) fn name_parts(&mut self) -> Result<Vec<String>> {
        if self.is("IDENTIFIER (") {
            return self.identifier_clause();
        }
        let start = self.mark();
        let token = self.peek();
        let name = match token.kind {
            Kind::Word if token.text.is_ascii() => token.text.to_owned(),
            Kind::Word => {
                return Err(self.error(INVALID_IDENTIFIER, start, format!("the name {} needs backticks", token.text)));
            }
            Kind::QuotedName => {
                let (quote, rest) = token.text.split_at(1);
                rest.strip_suffix(quote).unwrap_or(rest).replace(&quote.repeat(2), quote)
            }
            _ => return Err(self.unexpected("a name")),
        };
        self.advance();
        Ok(vec![name])
    }

    fn identifier_clause(&mut self) -> Result<Vec<String>> {
        self.expect("IDENTIFIER")?;
        let argument = self.parenthesized(Self::expression)?;
        let text = constant_text(&argument).map_err(|error| error.at(&argument.position))?;
        let semantics = Semantics { double_quotes_make_names: false, ..self.semantics.clone() };
        let parts = Parser::new(&text, &semantics, &Parameters::default())?.whole(Parser::multipart_name);
        parts.map_err(|error| error.moved_to(&argument.position))
    }
}

/// The value of strings and of what joins them.
#[recursive::recursive]
fn constant_text(expr: &Expr) -> Result<String> {
    match &expr.kind {
        ExprKind::Literal(Literal::String(text)) => Ok(text.clone()),
        ExprKind::Literal(Literal::Null(_)) => Err(NULL.error("the argument of IDENTIFIER is NULL")),
        ExprKind::Literal(_) => Err(WRONG_TYPE.error("the argument of IDENTIFIER is not a string")),
        ExprKind::Cast { value, to, .. } if to.is_string() => constant_text(value),
        ExprKind::Call(call) if call.name.eq_ignore_ascii_case("concat") => {
            call.arguments.iter().map(|argument| constant_text(&argument.value)).collect()
        }
        ExprKind::Subquery(_) => Err(NOT_CONSTANT.error("the argument of IDENTIFIER is not a constant")),
        _ => Err(UNSUPPORTED_FEATURE.error("IDENTIFIER takes only strings and parameters, which || may join")),
    }
}
