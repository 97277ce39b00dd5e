//! Aggregates in two stages: by key and salt, and then by key.
//!
//! `SELECT k, count(*) FROM t GROUP BY k` becomes
//! `SELECT key, sum(part) FROM (SELECT k AS key, count(*) AS part FROM t GROUP BY k, <salt>) GROUP BY key`.

use itertools::Itertools;
use sqlparser::ast::*;
use unskew_functions::{Kind, Registry};
use unskew_plan::Type;
use unskew_sql::written;

use super::salter::Salter;
use super::spread;
use super::tree::{self, item_expr};
use super::unknown::is_unknown;
use crate::{Result, refusal};

/// `t.k` and `k` are one column, since a `k` that could be another would not have been planned.
fn is_same(a: &Expr, b: &Expr) -> bool {
    match (tree::path(a), tree::path(b)) {
        (Some(a), Some(b)) => a.iter().rev().zip(b.iter().rev()).all(|(a, b)| tree::same(a, b)),
        _ => a.to_string() == b.to_string(),
    }
}

fn aggregate_call<'e>(registry: &Registry, expr: &'e Expr) -> Option<&'e Function> {
    if let Expr::Function(call) = expr
        && call.over.is_none()
        && registry.get(&tree::function_name(call)).is_some_and(|function| function.kind == Kind::Aggregate)
    {
        Some(call)
    } else {
        None
    }
}

/// The arguments, and whether they follow DISTINCT.
fn arguments(call: &Function) -> (String, bool) {
    match &call.args {
        FunctionArguments::List(list) => {
            (list.args.iter().join(", "), list.duplicate_treatment == Some(DuplicateTreatment::Distinct))
        }
        _ => (String::new(), false),
    }
}

impl Salter<'_> {
    pub(super) async fn aggregate(&mut self, query: &mut Query) -> Result<Option<String>> {
        let mut order = query.order_by.clone();
        let keys = self.group_keys(tree::select(query)?).await?;
        if keys.is_empty() {
            return Ok(None);
        }
        let names = self.columns(&query.to_string()).await?;
        let select = tree::select(query)?;
        self.name_relations(select);
        let operands = keys.iter().map(tree::operand).collect_vec();
        let (rows, hot) = self.hot_groups(select, &operands).await?;
        let mut outer = (std::mem::take(&mut select.projection), select.having.take());
        let registry = self.session.registry().clone();
        let mut calls: Vec<Function> = Vec::new();
        let mut note = |expr: &Expr| {
            calls.extend(aggregate_call(&registry, expr).cloned());
            None
        };
        tree::replace(&mut outer.0, &mut note);
        tree::replace(&mut outer.1, &mut note);
        tree::replace(&mut order, &mut note);
        let mut foreign = self.foreign_calls(&outer.0, &rows.from).await;
        foreign.extend(self.foreign_calls(&outer.1, &rows.from).await);
        foreign.extend(self.foreign_calls(&order, &rows.from).await);
        if hot.is_empty() || (calls.is_empty() && foreign.is_empty()) {
            return Ok(None);
        }
        let refuse = |reason: String| refusal(format!("{} is hot, but {reason}", spread::describe(&hot)));
        if tree::has_inner_scope(&outer.0)
            || tree::has_inner_scope(&outer.1)
            || !select.named_window.is_empty()
            || select.qualify.is_some()
        {
            return refuse("the query has a subquery, a lambda or a named window after its GROUP BY".to_owned());
        }
        let mut inner = Vec::new();
        let mut merged = Vec::new();
        for call in calls.iter().unique_by(|call| call.to_string()) {
            if self.has_unknown_sum(call, &rows.from).await {
                return refuse(format!("the type of {call} is not known here; CAST its argument"));
            }
            let Some(merge) = self.split(call, &rows.from, &mut inner).await? else {
                return refuse(format!("{call} cannot be put together from parts"));
            };
            merged.push((call.to_string(), tree::expr(&merge)?));
        }
        for call in foreign.iter().unique() {
            if !tree::paths(call).iter().all(|column| keys.iter().any(|key| is_same(key, column))) {
                return refuse(format!("unskew does not know how to put {call} together from parts"));
            }
            // Were this an aggregate of the keys, Spark would refuse it here and not give other values.
            let alias = self.fresh("part");
            inner.push(format!("first({call}) AS {alias}"));
            merged.push((call.to_string(), tree::expr(&format!("first({alias})"))?));
        }
        // Distinct values can be counted in parts only if no value is in two of them.
        let salt = match &calls
            .iter()
            .map(arguments)
            .filter(|(_, is_distinct)| *is_distinct)
            .map(|(values, _)| values)
            .unique()
            .collect_vec()[..]
        {
            [] => self.spread(&rows, &hot).await?,
            [values]
                if self.type_over(values, &rows.from).await.is_some_and(|of| !of.is_floating() && !of.is_nested()) =>
            {
                spread::salt_of(&hot, values)
            }
            _ => return refuse("its distinct values are of several columns, or are floats or nested".to_owned()),
        };
        let aliases = keys.iter().map(|_| Ident::new(self.fresh("key"))).collect_vec();
        let listed =
            operands.iter().zip(&aliases).map(|(key, alias)| format!("{key} AS {alias}")).chain(inner).join(", ");
        let first_stage = format!(
            "(SELECT {listed} FROM {} GROUP BY {}, {salt}) {}",
            rows.filtered(None),
            operands.join(", "),
            self.fresh("parts")
        );

        for (item, (name, _)) in outer.0.iter_mut().zip(&names) {
            if let SelectItem::UnnamedExpr(expr) = item {
                *item = tree::items(&format!("{expr} AS {}", written::name(name)))?.remove(0);
            }
        }
        let second_stage = |expr: &Expr| match keys.iter().position(|key| is_same(key, expr)) {
            Some(position) => Some(Expr::Identifier(aliases[position].clone())),
            None => merged
                .iter()
                .find(|(call, _)| matches!(expr, Expr::Function(_)) && *call == expr.to_string())
                .map(|(_, merge)| merge.clone()),
        };
        // A bare name after GROUP BY may be one of the result's, which comes first.
        let is_shown = |expr: &Expr| matches!(expr, Expr::Identifier(name) if names.iter().any(|(shown, _)| tree::same(&Ident::new(shown), name)));
        let is_shadowed = |key: &Expr| {
            tree::path(key).and_then(<[_]>::last).is_some_and(|key| {
            outer.0.iter().any(|item| matches!(item, SelectItem::ExprWithAlias { expr, alias } if tree::same(alias, key) && !is_same(expr, &Expr::Identifier(key.clone()))))
        })
        };
        if outer.1.is_some() && keys.iter().any(is_shadowed) {
            return refuse("HAVING could mean a key or the result's column of the same name".to_owned());
        }
        tree::replace(&mut outer.0, second_stage);
        tree::replace(&mut outer.1, second_stage);
        let after_the_result = |expr: &Expr| second_stage(expr).filter(|_| !is_shown(expr));
        tree::replace(&mut order, after_the_result);
        tree::replace(&mut select.sort_by, after_the_result);
        tree::replace(&mut select.distribute_by, after_the_result);
        tree::replace(&mut select.cluster_by, after_the_result);
        (select.projection, select.having) = outer;
        (select.from, select.selection, select.lateral_views) = (vec![tree::tables(&first_stage)?], None, Vec::new());
        let hints = std::mem::take(&mut select.optimizer_hints);
        if let TableFactor::Derived { subquery, .. } = &mut select.from[0].relation {
            tree::select(subquery)?.optimizer_hints = hints;
        }
        select.group_by = GroupByExpr::Expressions(aliases.into_iter().map(Expr::Identifier).collect(), Vec::new());
        query.order_by = order;
        Ok(Some(format!(
            "{}. Nothing is copied, and there is one more shuffle, of partial results",
            spread::describe(&hot)
        )))
    }

    /// The keys as expressions over the FROM clause. Rollups and their like have none here.
    pub(super) async fn group_keys(&mut self, select: &Select) -> Result<Vec<Expr>> {
        let written = match &select.group_by {
            GroupByExpr::Expressions(keys, modifiers) if modifiers.is_empty() => keys,
            GroupByExpr::All(_) => {
                let registry = self.session.registry().clone();
                let is_key = |expr: &&Expr| {
                    !tree::any(*expr, |part| aggregate_call(&registry, part).is_some())
                        && tree::any(*expr, |part| tree::path(part).is_some())
                };
                return Ok(select.projection.iter().filter_map(item_expr).filter(is_key).cloned().collect());
            }
            _ => return Ok(Vec::new()),
        };
        let mut keys = Vec::new();
        for key in written {
            let item = match key {
                Expr::Rollup(_) | Expr::Cube(_) | Expr::GroupingSets(_) => return Ok(Vec::new()),
                Expr::Value(ordinal) => ordinal
                    .to_string()
                    .parse::<usize>()
                    .ok()
                    .and_then(|ordinal| select.projection.get(ordinal.checked_sub(1)?)),
                Expr::Identifier(name) if self.type_over(key, &tree::from_clause(select)).await.is_none() => select
                    .projection
                    .iter()
                    .find(|item| matches!(item, SelectItem::ExprWithAlias { alias, .. } if tree::same(alias, name))),
                _ => None,
            };
            keys.push(item.and_then(item_expr).unwrap_or(key).clone());
        }
        // A constant parts no groups, and would be read as a position.
        keys.retain(|key| tree::any(key, |part| tree::path(part).is_some() || matches!(part, Expr::Function(_))));
        Ok(keys)
    }

    /// The calls that we cannot run and that may be aggregates: they have arguments, and none is in or around them.
    async fn foreign_calls<T: VisitMut + Clone>(&mut self, node: &T, from: &str) -> Vec<Expr> {
        let registry = self.session.registry().clone();
        let is_bare = |expr: &Expr| {
            matches!(expr, Expr::Function(call) if call.over.is_none() && !arguments(call).0.is_empty())
                && !tree::any(expr, |part| aggregate_call(&registry, part).is_some())
        };
        let mut foreign = Vec::new();
        for call in tree::outermost(node, |expr| aggregate_call(&registry, expr).is_some() || is_bare(expr)) {
            if is_bare(&call) && self.is_unknown_over(&call, from).await {
                foreign.push(call);
            }
        }
        foreign
    }

    /// How sums are merged depends on their type.
    async fn has_unknown_sum(&mut self, call: &Function, from: &str) -> bool {
        ["sum", "avg", "mean"].contains(&tree::function_name(call).as_str())
            && is_unknown(&self.result_type(call, from).await)
    }

    /// A cast settles the type, whatever is inside it.
    async fn result_type(&mut self, call: &Function, from: &str) -> Type {
        let probe = match tree::expr(&arguments(call).0) {
            Ok(Expr::Cast { data_type, .. }) => format!("{}(CAST(NULL AS {data_type}))", call.name),
            _ => call.to_string(),
        };
        self.type_over(probe, from).await.unwrap_or(Type::Null)
    }

    /// Adds a call's partial results to `inner`, and gives the expression that merges them.
    async fn split(&mut self, call: &Function, from: &str, inner: &mut Vec<String>) -> Result<Option<String>> {
        let name = tree::function_name(call);
        let result = self.result_type(call, from).await;
        let mut part = |partial: String| {
            let alias = self.fresh("part");
            inner.push(format!("{partial} AS {alias}"));
            alias
        };
        let (values, is_distinct) = arguments(call);
        let filter = call.filter.iter().map(|test| format!(" FILTER (WHERE {test})")).join("");
        Ok(Some(match name.as_str() {
            "sum" if matches!(result, Type::Decimal(_)) => {
                format!("CAST(sum({}) AS {result})", part(call.to_string()))
            }
            "sum" | "count" | "count_if" => format!("sum({})", part(call.to_string())),
            "min" | "max" | "bool_and" | "bool_or" | "every" | "any" | "some" | "bit_and" | "bit_or" => {
                format!("{name}({})", part(call.to_string()))
            }
            // Of decimals the quotient would be rounded twice.
            "avg" | "mean" if result == Type::Double && !is_distinct => {
                let sum = part(format!("sum(CAST({values} AS DOUBLE)){filter}"));
                let count = part(format!("count({values}){filter}"));
                format!("(sum({sum}) / nullif(sum({count}), 0))")
            }
            _ => return Ok(None),
        }))
    }
}
