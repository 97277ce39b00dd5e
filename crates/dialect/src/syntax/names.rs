//! Names the columns of a result as Spark does, while the planner sees unique lower-case names only.

use std::collections::{HashMap, HashSet};
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::*;
use datafusion::sql::sqlparser::tokenizer::{Location, Token, TokenWithSpan};

/// The functions that Spark shows in capitals.
const CAPITALISED: &str = "acos asin atan atan2 cbrt cos degrees e exp expm1 hypot log log10 log2 pi power radians rlike signum sin sqrt tan tanh";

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
        let has_star = select
            .projection
            .iter()
            .any(|item| matches!(item, SelectItem::Wildcard(_) | SelectItem::QualifiedWildcard(..)));
        let qualified = |item: &SelectItem| {
            if let SelectItem::UnnamedExpr(Expr::CompoundIdentifier(parts)) = item {
                Some(parts.last()?.value.clone())
            } else {
                None
            }
        };
        let plain: Vec<String> = select.projection.iter().filter_map(qualified).collect();
        for (position, item) in select.projection.iter_mut().enumerate() {
            let (expr, shown, identity, is_named) = match &*item {
                SelectItem::ExprWithAlias { expr, alias } => (expr, self.spelling(alias), alias.value.clone(), true),
                SelectItem::UnnamedExpr(expr @ Expr::Identifier(name)) => {
                    (expr, self.spelling(name), name.value.clone(), true)
                }
                SelectItem::UnnamedExpr(expr @ Expr::CompoundIdentifier(parts)) if let Some(name) = parts.last() => {
                    (expr, self.spelling(name), expr.to_string(), true)
                }
                SelectItem::UnnamedExpr(expr) => {
                    let shown =
                        describe(expr, &|parts| parts.last().map(|name| self.spelling(name)).unwrap_or_default());
                    if cast_column(expr).is_some() && (has_star || plain.contains(&shown.to_lowercase())) {
                        taken.insert(shown.to_lowercase());
                    }
                    (expr, shown.clone(), shown.to_lowercase(), false)
                }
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

/// The name that Spark gives an expression without an alias. `column` gives the name of a column that it reads.
pub fn describe(expr: &Expr, column: &dyn Fn(&[Ident]) -> String) -> String {
    let mut expr = cast_column(expr).unwrap_or(expr).clone();
    // From the leaves up, each part becomes a name that holds its own description.
    let _ = visit_expressions_mut(&mut expr, |part| {
        *part = Expr::Identifier(Ident::new(describe_part(part, column)));
        ControlFlow::<()>::Continue(())
    });
    expr.to_string()
}

/// A column keeps its name through casts.
fn cast_column(expr: &Expr) -> Option<&Expr> {
    match expr {
        Expr::Cast { expr, .. } | Expr::Nested(expr) => cast_column(expr),
        Expr::Identifier(_) | Expr::CompoundIdentifier(_) => Some(expr),
        _ => None,
    }
}

fn describe_part(part: &Expr, column: &dyn Fn(&[Ident]) -> String) -> String {
    match part {
        Expr::Identifier(name) => column(std::slice::from_ref(name)),
        Expr::CompoundIdentifier(parts) => column(parts),
        Expr::Nested(inner) => inner.to_string(),
        Expr::BinaryOp { left, op: BinaryOperator::NotEq, right } => format!("(NOT ({left} = {right}))"),
        Expr::BinaryOp { left, op: BinaryOperator::StringConcat, right } => format!("concat({left}, {right})"),
        Expr::UnaryOp { op: UnaryOperator::Minus, expr } if expr.to_string().parse::<f64>().is_err() => {
            format!("(- {expr})")
        }
        Expr::BinaryOp { .. }
        | Expr::UnaryOp { op: UnaryOperator::Not, .. }
        | Expr::IsNull(_)
        | Expr::IsNotNull(_)
        | Expr::InList { .. } => format!("({part})"),
        Expr::Cast { kind, expr, data_type, .. } => {
            let (lenient, to) =
                (if *kind == CastKind::TryCast { "TRY_" } else { "" }, data_type.to_string().to_uppercase());
            format!(
                "{lenient}CAST({expr} AS {})",
                match to.as_str() {
                    "LONG" => "BIGINT",
                    "INTEGER" => "INT",
                    other => other,
                }
            )
        }
        Expr::Value(value) => match &value.value {
            Value::SingleQuotedString(text) => text.clone(),
            Value::Number(digits, _) => digits.trim_end_matches(char::is_alphabetic).to_owned(),
            other => other.to_string(),
        },
        Expr::Function(call) => match (call.name.to_string().as_str(), call.args.to_string()) {
            ("explode", _) => "col".to_owned(),
            ("array_agg", _) => part.to_string().replacen("array_agg", "collect_list", 1),
            ("count", all) if all == "(*)" => part.to_string().replacen('*', "1", 1),
            ("round", _) if matches!(&call.args, FunctionArguments::List(list) if list.args.len() == 1) => {
                format!("{}, 0)", &part.to_string()[..part.to_string().len() - 1])
            }
            ("regexp_replace", _) if matches!(&call.args, FunctionArguments::List(list) if list.args.len() == 3) => {
                format!("{}, 1)", &part.to_string()[..part.to_string().len() - 1])
            }
            (name, _) if CAPITALISED.split(' ').any(|known| known == name) => {
                part.to_string().replacen(name, &name.to_uppercase(), 1)
            }
            ("first" | "last" | "any_value", _) => {
                part.to_string().replacen(", false)", ")", 1).replacen(", true)", ")", 1)
            }
            _ => part.to_string(),
        },
        // The root may be a table's name, which is not shown.
        Expr::CompoundFieldAccess { root, access_chain }
            if let [AccessExpr::Dot(name), rest @ ..] = &access_chain[..] =>
        {
            let shown = column(&[Ident::new(root.to_string()), Ident::new(name.to_string())]);
            rest.iter().fold(shown, |shown, access| format!("{shown}{access}"))
        }
        Expr::Ceil { expr, .. } => format!("CEIL({expr})"),
        Expr::Floor { expr, .. } => format!("FLOOR({expr})"),
        Expr::Substring { .. } | Expr::Trim { .. } => {
            let text = part.to_string();
            text.split_once('(').map_or(text.clone(), |(name, rest)| format!("{}({rest}", name.to_lowercase()))
        }
        other => other.to_string(),
    }
}
