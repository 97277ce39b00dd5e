//! Decides whether our engine can run an expression, by planning it.

use itertools::Itertools;
use sqlparser::ast::{Expr, Ident, Select, SelectItem};
use unskew_functions::conditions::UNRESOLVED_ROUTINE;
use unskew_plan::Type;

use super::salter::Salter;
use super::tree;

/// An unknown value has a type of its own, which the planner carries through aliases, `*` and views.
pub const UNKNOWN: &str = "named_struct('_unknown', 0)";

/// What the names in an expression can mean.
pub struct Scope {
    /// What follows FROM, already masked.
    from: String,
    /// The WINDOW clause, if any.
    windows: String,
    aliases: Vec<(Ident, Expr)>,
}

impl Scope {
    pub fn over(from: String) -> Self {
        Self { from, windows: String::new(), aliases: Vec::new() }
    }

    pub fn of(select: &Select) -> Self {
        let mut scope = Self::over(tree::from_clause(select));
        if select.from.is_empty() {
            scope.from = "range(1)".to_owned();
        }
        if !select.named_window.is_empty() {
            scope.windows = format!("WINDOW {}", select.named_window.iter().join(", "));
        }
        for item in &select.projection {
            if let SelectItem::ExprWithAlias { expr, alias } = item {
                scope.aliases.push((alias.clone(), expr.clone()));
            }
        }
        scope
    }
}

/// What our engine makes of an expression.
pub enum Verdict {
    /// It runs, or it has a mistake that the planner will report.
    Known,
    /// It reads an unknown column, or cannot be planned although its columns exist.
    Unknown,
    /// It gives this missing column to a function that we lack. The planner would report the function, which is no mistake.
    Misspelt(Box<Expr>),
}

impl Salter<'_> {
    pub(super) async fn is_unknown(&mut self, expr: &Expr, scope: &Scope) -> bool {
        matches!(self.verdict(expr, scope).await, Verdict::Unknown)
    }

    pub(super) async fn verdict(&mut self, expr: &Expr, scope: &Scope) -> Verdict {
        let expr = self.without_aliases(expr, scope).await;
        let mut columns = Vec::new();
        for path in tree::paths(&expr) {
            match self.root_type(&path, &scope.from).await {
                Some(data_type) if is_unknown(&data_type) => return Verdict::Unknown,
                Some(_) => columns.push(path),
                None if tree::has_inner_scope(&expr) => {}
                None => {
                    let planned = self.planned(&format!("SELECT {expr} FROM {}", scope.from)).await;
                    let lacks_function = planned.is_err_and(|error| error.is(&UNRESOLVED_ROUTINE));
                    return if lacks_function { Verdict::Misspelt(Box::new(path)) } else { Verdict::Known };
                }
            }
        }
        if tree::path(&expr).is_some() {
            return Verdict::Known;
        }
        let Scope { from, windows, .. } = scope;
        let places = [
            format!("SELECT {expr} FROM {from} {windows}"),
            format!("SELECT 1 FROM {from} WHERE {expr}"),
            format!("SELECT {expr} FROM {from} GROUP BY {} {windows}", columns.iter().join(", ")),
            format!("SELECT {expr} FROM {from} GROUP BY ROLLUP ({}) {windows}", columns.iter().join(", ")),
        ];
        for probe in places {
            if let Some(data_type) = self.trial(&probe).await {
                return if is_unknown(&data_type) { Verdict::Unknown } else { Verdict::Known };
            }
        }
        Verdict::Unknown
    }

    /// An alias can stand for an expression over earlier ones, so the last is replaced first.
    async fn without_aliases(&mut self, expr: &Expr, scope: &Scope) -> Expr {
        let mut expr = expr.clone();
        for (alias, meaning) in scope.aliases.iter().rev() {
            let is_alias = |used: &Expr| matches!(used, Expr::Identifier(name) if tree::same(name, alias));
            if tree::any(&expr, is_alias)
                && !tree::any(meaning, is_alias)
                && self.trial(&format!("SELECT {alias} FROM {}", scope.from)).await.is_none()
            {
                tree::replace(&mut expr, |used| is_alias(used).then(|| Expr::Nested(Box::new(meaning.clone()))));
            }
        }
        expr
    }

    /// The type of a column or field, or that of the unknown column whose field it is.
    async fn root_type(&mut self, path: &Expr, from: &str) -> Option<Type> {
        let parts = tree::path(path)?;
        for length in 1..=parts.len() {
            let found = self.trial(&format!("SELECT {} FROM {from}", parts[..length].iter().join("."))).await;
            if length == parts.len() || found.as_ref().is_some_and(is_unknown) {
                return found;
            }
        }
        None
    }

    /// The type of a probe's last column, if it can be planned as it is.
    pub(super) async fn trial(&mut self, sql: &str) -> Option<Type> {
        let key = format!("{} {sql}", self.with());
        if let Some(known) = self.trials.get(&key) {
            return known.clone();
        }
        let found = self.planned(sql).await.ok().and_then(|mut columns| columns.pop()).map(|column| column.1);
        self.trials.insert(key, found.clone());
        found
    }
}

pub fn is_unknown(data_type: &Type) -> bool {
    matches!(data_type, Type::Struct(fields) if fields.iter().any(|field| field.name == "_unknown"))
}
