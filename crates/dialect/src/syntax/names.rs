//! Names the columns of a result as Spark does, while the planner sees unique lower-case names only.

use std::collections::{HashMap, HashSet};
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{Expr, Ident, Query, Select, SelectItem, Value, VisitMut, VisitorMut};
use datafusion::sql::sqlparser::tokenizer::{Location, Token, TokenWithSpan};

/// Gives each computed or repeated column an alias, and returns how each name is to be shown.
pub fn name_columns(query: &mut Query, written: &[TokenWithSpan]) -> HashMap<String, String> {
    let word = |token: &TokenWithSpan| match &token.token {
        Token::Word(word) => Some((token.span.start, word.value.replace("``", "`"))),
        _ => None,
    };
    let mut namer = Namer { written: written.iter().filter_map(word).collect(), spellings: HashMap::new() };
    let _ = query.visit(&mut namer);
    namer.spellings
}

struct Namer {
    written: HashMap<Location, String>,
    spellings: HashMap<String, String>,
}

impl Namer {
    fn spelling(&self, name: &Ident) -> String {
        self.written.get(&name.span.start).unwrap_or(&name.value).clone()
    }
}

impl VisitorMut for Namer {
    type Break = ();

    /// Outer queries come last, so their spelling wins.
    fn post_visit_select(&mut self, select: &mut Select) -> ControlFlow<()> {
        let mut taken = HashSet::new();
        for (position, item) in select.projection.iter_mut().enumerate() {
            let (expr, shown, identity, is_named) = match &*item {
                SelectItem::ExprWithAlias { expr, alias } => (expr, self.spelling(alias), alias.value.clone(), true),
                SelectItem::UnnamedExpr(expr @ Expr::Identifier(name)) => {
                    (expr, self.spelling(name), name.value.clone(), true)
                }
                SelectItem::UnnamedExpr(expr @ Expr::CompoundIdentifier(parts)) if let Some(name) = parts.last() => {
                    (expr, self.spelling(name), expr.to_string(), true)
                }
                SelectItem::UnnamedExpr(expr) => (expr, describe(expr), describe(expr).to_lowercase(), false),
                _ => continue,
            };
            let is_repeated = !taken.insert(identity);
            let name = if is_repeated { format!("{shown} #{position}") } else { shown.clone() }.to_lowercase();
            if is_repeated || !is_named {
                *item = SelectItem::ExprWithAlias { expr: expr.clone(), alias: Ident::with_quote('`', &name) };
            }
            self.spellings.insert(name, shown);
        }
        ControlFlow::Continue(())
    }
}

fn describe(expr: &Expr) -> String {
    match expr {
        Expr::Nested(inner) => describe(inner),
        Expr::BinaryOp { left, op, right } => format!("({} {op} {})", describe(left), describe(right)),
        Expr::Value(value) if let Value::SingleQuotedString(text) = &value.value => text.clone(),
        Expr::Function(function) if function.name.to_string() == "explode" => "col".to_owned(),
        other => other.to_string().replace("count(*)", "count(1)"),
    }
}
