//! The operands of operators: names, stars, `CASE`, lambdas and what stands in parentheses, with their suffixes.

use unskew_plan::{Expr, ExprKind, Result, Star, UNSUPPORTED_FEATURE};

use crate::parser::{Mark, Parser};

impl Parser<'_> {
    /// `a[0].b::string`
    pub(super) fn suffixed(&mut self) -> Result<Expr> {
        let start = self.mark();
        let mut expr = self.primary()?;
        loop {
            let kind = if self.eat("[") {
                let key = Box::new(self.link(Self::value)?);
                self.expect("]")?;
                ExprKind::Extract { value: Box::new(expr), key }
            } else if self.eat(".") {
                self.link(|parser| parser.member_of(expr))?
            } else if self.eat("::") {
                ExprKind::Cast { value: Box::new(expr), to: self.link(Self::data_type)?, mode: None }
            } else if self.is("COLLATE") && self.ahead(1).is_name() && !self.opens_clause(1) {
                return Err(self.error(UNSUPPORTED_FEATURE, self.mark(), "collations are not supported"));
            } else if self.is(":") && (self.ahead(1).is_name() || self.is(": [")) {
                self.link(|parser| parser.part_of_variant(expr))?
            } else {
                return Ok(expr);
            };
            expr = self.placed(kind, start);
        }
    }

    fn member_of(&mut self, mut owner: Expr) -> Result<ExprKind> {
        let start = self.mark();
        for field in self.name_parts()? {
            match &mut owner.kind {
                ExprKind::Name { parts, .. } => parts.push(field),
                _ => {
                    let key = Box::new(self.placed(Expr::literal(field), start));
                    owner = ExprKind::Extract { value: Box::new(owner), key }.into();
                }
            }
        }
        Ok(owner.kind)
    }

    /// `v:a.b[0]['c d']`, whose column is named after its last key.
    fn part_of_variant(&mut self, variant: Expr) -> Result<ExprKind> {
        self.expect(":")?;
        let mut path = "$".to_owned();
        let mut last_key = None;
        loop {
            let keys = if self.eat("[") {
                let key = self.string().ok();
                if key.is_none() {
                    path += &format!("[{}]", self.integer::<i32>()?);
                }
                self.expect("]")?;
                Vec::from_iter(key)
            } else if path == "$" || self.eat(".") {
                // Spark drops the backticks before it reads the path, so a dot within them parts two keys.
                self.name_parts()?.iter().flat_map(|part| part.split('.')).map(str::to_owned).collect()
            } else {
                let name = last_key.unwrap_or_else(|| "col".to_owned());
                let arguments = [variant, Expr::literal(path), Expr::literal(name)];
                return Ok(Expr::call("variant_part", arguments).kind);
            };
            for key in keys {
                let quote = if key.contains('\'') { '"' } else { '\'' };
                path += &format!("[{quote}{key}{quote}]");
                last_key = Some(key);
            }
        }
    }

    fn primary(&mut self) -> Result<Expr> {
        let start = self.mark();
        if self.is_lambda() {
            return self.lambda();
        }
        if self.is_constant() {
            return self.constant();
        }
        if self.eat("*") {
            return self.star(Vec::new(), start);
        }
        if self.is("(") {
            return self.grouped();
        }
        if self.is("CASE") && self.starts_operand(1) {
            return self.case();
        }
        if self.is("EXISTS") && self.is_subquery(1) {
            self.advance();
            let query = self.parenthesized(Self::query)?;
            return Ok(self.placed(ExprKind::Exists(Box::new(query)), start));
        }
        if !self.peek().is_name() {
            return Err(self.unexpected("an expression"));
        }
        match self.special_call()? {
            Some(call) => Ok(self.placed(call, start)),
            None => self.named(),
        }
    }

    /// `a.b`, `a.b.*` or `a.b(...)`
    fn named(&mut self) -> Result<Expr> {
        let start = self.mark();
        let mut parts = self.name_parts()?;
        while self.eat(".") {
            if self.eat("*") {
                return self.star(parts, start);
            }
            parts.extend(self.name_parts()?);
        }
        let kind = match self.is("(") {
            true => ExprKind::Call(Box::new(self.call(parts)?)),
            false => ExprKind::Name { parts, origin: None },
        };
        Ok(self.placed(kind, start))
    }

    fn star(&mut self, target: Vec<String>, start: Mark) -> Result<Expr> {
        let has_exceptions = self.is("EXCEPT (") && !self.is_subquery(1) && self.eat("EXCEPT");
        let except = if has_exceptions { self.parenthesized_list(Self::multipart_name)? } else { Vec::new() };
        Ok(self.placed(ExprKind::Star(Star { target, except, ..Star::default() }), start))
    }

    /// A subquery, an expression in parentheses, or a row such as `(1 AS a, b)`.
    fn grouped(&mut self) -> Result<Expr> {
        let start = self.mark();
        if self.is_subquery(0) {
            let query = self.parenthesized(Self::query)?;
            return Ok(self.placed(ExprKind::Subquery(Box::new(query)), start));
        }
        self.expect("(")?;
        let first = self.named_expression()?;
        if !matches!(first.kind, ExprKind::Alias { .. }) && self.eat(")") {
            return Ok(first);
        }
        self.expect_any(&[","])?;
        let others = self.list(Self::named_expression)?;
        self.expect(")")?;
        Ok(self.called("struct", std::iter::once(first).chain(others), start))
    }

    fn case(&mut self) -> Result<Expr> {
        let start = self.mark();
        self.expect("CASE")?;
        let has_subject = !self.is("WHEN");
        let mut arguments = Vec::new();
        if has_subject {
            arguments.push(self.expression()?);
        }
        self.expect("WHEN")?;
        loop {
            arguments.push(self.expression()?);
            self.expect("THEN")?;
            arguments.push(self.expression()?);
            if !self.eat("WHEN") {
                break;
            }
        }
        arguments.extend(self.after("ELSE", Self::expression)?);
        self.expect("END")?;
        Ok(self.called(if has_subject { "case_of" } else { "when" }, arguments, start))
    }

    fn is_lambda(&self) -> bool {
        match self.is("(") {
            true => self.ahead(2).is(",") && self.ahead(self.past_parentheses(0)).is("->"),
            false => self.peek().is_name() && self.ahead(1).is("->"),
        }
    }

    fn lambda(&mut self) -> Result<Expr> {
        let start = self.mark();
        let parameters = if self.is("(") { self.name_list()? } else { vec![self.name()?] };
        self.expect("->")?;
        let body = Box::new(self.expression()?);
        Ok(self.placed(ExprKind::Lambda { parameters, body }, start))
    }
}
