//! Calls of functions, and the few functions that have a syntax of their own.

use unskew_plan::python::{TableArgument, TableLayout};
use unskew_plan::{Argument, Call, CastMode, Expr, ExprKind, Relation, Result};

use crate::conditions::DATETIME_UNIT;
use crate::parser::Parser;
use crate::tokens::Kind;

const UNITS: [&str; 11] =
    ["YEAR", "QUARTER", "MONTH", "WEEK", "DAY", "DAYOFYEAR", "HOUR", "MINUTE", "SECOND", "MILLISECOND", "MICROSECOND"];

impl Parser<'_> {
    /// All that follows a function's name.
    pub(super) fn call(&mut self, name: Vec<String>) -> Result<Call> {
        let mut call = Call { name: function_name(name), ..Call::default() };
        self.expect("(")?;
        call.is_distinct = self.eat_quantifier() == Some("DISTINCT");
        if !self.is(")") {
            call.arguments = self.list(Self::argument)?;
        }
        let may_skip_nulls = ["first", "last", "any_value"].iter().any(|name| call.name.eq_ignore_ascii_case(name));
        if may_skip_nulls && call.arguments.len() == 1 && self.eat("IGNORE NULLS )") {
            return Ok(Call { ignores_nulls: Some(true), ..call });
        }
        self.expect(")")?;

        if self.eat("WITHIN GROUP (") {
            self.expect("ORDER BY")?;
            call.within_group = self.list(Self::sort_key)?;
            self.expect(")")?;
        }
        if self.eat("FILTER (") {
            self.expect("WHERE")?;
            call.filter = Some(self.expression()?);
            self.expect(")")?;
        }
        call.ignores_nulls = self.eat_any(&["IGNORE NULLS", "RESPECT NULLS"]).map(|phrase| phrase == "IGNORE NULLS");
        if self.is("OVER (") || self.is("OVER") && self.ahead(1).is_name() && !self.opens_clause(1) {
            self.advance();
            call.over = Some(self.window()?);
        }
        Ok(call)
    }

    /// The arguments of a table function or a generator, which no clause may follow.
    pub(crate) fn plain_call(&mut self, name: Vec<String>) -> Result<Call> {
        let arguments = if self.eat("( )") { Vec::new() } else { self.parenthesized_list(Self::table_argument)? };
        Ok(Call { name: function_name(name), arguments, ..Call::default() })
    }

    fn table_argument(&mut self) -> Result<Argument> {
        let value = if self.ahead(1).is("=>") { 2 } else { 0 };
        if self.ahead(value).is("TABLE") && self.starts_operand(value + 1) {
            let name = if value > 0 { Some(self.name()?) } else { None };
            self.eat("=>");
            return Ok(Argument { name, value: ExprKind::Table(Box::new(self.passed_table()?)).into() });
        }
        self.argument()
    }

    /// `TABLE(t) PARTITION BY (a, b) ORDER BY c`
    fn passed_table(&mut self) -> Result<TableArgument> {
        self.expect("TABLE")?;
        let rows = match self.is("(") {
            true => self.parenthesized(Self::name_or_query)?,
            false => Relation::table(self.multipart_name()?),
        };
        let mut layout = TableLayout::default();
        if self.eat("WITH SINGLE PARTITION") {
            layout.partition = Some(Vec::new());
        } else if self.eat_any(&["PARTITION BY", "DISTRIBUTE BY"]).is_some() {
            layout.partition = Some(self.one_or_parenthesized(Self::expression)?);
        }
        if layout.partition.is_some() && self.eat_any(&["ORDER BY", "SORT BY"]).is_some() {
            layout.order = self.one_or_parenthesized(Self::sort_key)?;
        }
        Ok(TableArgument { rows, layout })
    }

    fn name_or_query(&mut self) -> Result<Relation> {
        if self.ahead(1).is(")") || self.ahead(1).is(".") {
            return Ok(Relation::table(self.multipart_name()?));
        }
        self.query()
    }

    /// A comma outside of parentheses starts the call's next argument.
    fn one_or_parenthesized<T>(&mut self, item: fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        if self.is("(") { self.parenthesized_list(item) } else { Ok(vec![item(self)?]) }
    }

    fn argument(&mut self) -> Result<Argument> {
        if !self.ahead(1).is("=>") {
            return Ok(self.expression()?.into());
        }
        let name = Some(self.name()?);
        self.expect("=>")?;
        Ok(Argument { name, value: self.expression()? })
    }

    /// A call in its function's own syntax. Written with commas alone, most of these are ordinary calls.
    pub(super) fn special_call(&mut self) -> Result<Option<Expr>> {
        if self.peek().kind != Kind::Word || !self.ahead(1).is("(") {
            return Ok(None);
        }
        let arguments: fn(&mut Self) -> Result<Expr> = match self.peek().text.to_ascii_lowercase().as_str() {
            "cast" if self.encloses(1, "AS") => |parser| parser.cast(None),
            "try_cast" if self.encloses(1, "AS") => |parser| parser.cast(Some(CastMode::Try)),
            "struct" => Self::structure,
            "extract" if self.ahead(3).is("FROM") => Self::extract,
            "position" if self.encloses(1, "IN") && !self.encloses(1, ",") => Self::position,
            "substr" | "substring" if self.encloses(1, "FROM") || self.encloses(1, "FOR") => Self::substring,
            "trim" if self.encloses(1, "FROM") => Self::trim,
            "overlay" if self.encloses(1, "PLACING") => Self::overlay,
            "timestampadd" | "dateadd" | "date_add" if self.has_unit() => |parser| parser.with_unit("timestampadd"),
            "timestampdiff" | "datediff" | "date_diff" | "timediff" if self.has_unit() => {
                |parser| parser.with_unit("timestampdiff")
            }
            _ => return Ok(None),
        };
        self.advance();
        self.parenthesized(arguments).map(Some)
    }

    fn cast(&mut self, mode: Option<CastMode>) -> Result<Expr> {
        let value = Box::new(self.expression()?);
        self.expect("AS")?;
        Ok(ExprKind::Cast { value, to: self.data_type()?, mode }.into())
    }

    fn structure(&mut self) -> Result<Expr> {
        Ok(Expr::call("struct", if self.is(")") { Vec::new() } else { self.list(Self::named_expression)? }))
    }

    fn extract(&mut self) -> Result<Expr> {
        let start = self.mark();
        let field = Expr::literal(self.name()?).at(self.position_since(start));
        self.expect("FROM")?;
        Ok(Expr::call("extract", [field, self.value()?]))
    }

    fn position(&mut self) -> Result<Expr> {
        let sought = self.value()?;
        self.expect("IN")?;
        Ok(Expr::call("locate", [sought, self.value()?]))
    }

    fn substring(&mut self) -> Result<Expr> {
        let mut arguments = vec![self.value()?];
        self.expect_any(&["FROM", ","])?;
        arguments.push(self.value()?);
        if self.eat_any(&["FOR", ","]).is_some() {
            arguments.push(self.value()?);
        }
        Ok(Expr::call("substring", arguments))
    }

    fn trim(&mut self) -> Result<Expr> {
        if self.is("FROM") && self.ends_item(1) {
            return Ok(Expr::call("trim", [self.value()?]));
        }
        let function = match self.eat_any(&["BOTH", "LEADING", "TRAILING"]) {
            Some("LEADING") => "ltrim",
            Some("TRAILING") => "rtrim",
            _ => "trim",
        };
        let mut arguments = Vec::new();
        if !self.is("FROM") {
            arguments.push(self.value()?);
        }
        self.expect("FROM")?;
        arguments.push(self.value()?);
        Ok(Expr::call(function, arguments))
    }

    fn overlay(&mut self) -> Result<Expr> {
        let mut arguments = vec![self.value()?];
        for keyword in ["PLACING", "FROM"] {
            self.expect(keyword)?;
            arguments.push(self.value()?);
        }
        arguments.extend(self.after("FOR", Self::value)?);
        Ok(Expr::call("overlay", arguments))
    }

    /// With two arguments, the `day` of `date_add(day, 1)` is a column.
    fn has_unit(&self) -> bool {
        let first = self.ahead(2);
        let commas = self.enclosed(1).filter(|token| token.is(",")).count();
        (first.is_any(&UNITS) || first.kind == Kind::String) && self.ahead(3).is(",") && commas == 2
    }

    fn with_unit(&mut self, function: &str) -> Result<Expr> {
        let start = self.mark();
        let unit = self.advance();
        if unit.kind == Kind::String {
            let message = format!("the unit is one of {}, without quotes, and not {}", UNITS.join(", "), unit.text);
            return Err(self.error(DATETIME_UNIT, start, message));
        }
        let mut arguments = vec![self.placed(Expr::literal(unit.text), start)];
        while self.eat(",") {
            arguments.push(self.value()?);
        }
        Ok(Expr::call(function, arguments))
    }
}

/// Spark's own functions are also known by the database that holds them.
fn function_name(parts: Vec<String>) -> String {
    let is = |part: &str, name: &str| part.eq_ignore_ascii_case(name);
    match &parts[..] {
        [database, name] if is(database, "builtin") => name.clone(),
        [catalog, database, name] if is(catalog, "system") && is(database, "builtin") => name.clone(),
        _ => parts.join("."),
    }
}
