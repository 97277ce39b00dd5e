//! Aggregates in two stages: by key and salt, and then by key.
//!
//! `SELECT k, count(*) FROM t GROUP BY k` becomes
//! `SELECT key, sum(part) FROM (SELECT k AS key, count(*) AS part FROM t GROUP BY k, <salt>) GROUP BY key`.

use itertools::Itertools;
use sqlparser::ast::*;
use unskew_plan::Type;
use unskew_sql::written;

use super::parts::{aggregate_call, arguments};
use super::probe::Rows;
use super::salter::Salter;
use super::spread::{self, Hot};
use super::tree::{self, item_expr};
use crate::{Result, refusal};

/// What was found out about a `GROUP BY`.
struct Grouping {
    keys: Vec<Expr>,
    rows: Rows,
    hot: Vec<Hot>,
    /// The aggregate calls in the select list, `HAVING` and `ORDER BY`.
    calls: Vec<Function>,
    /// The calls there of functions that only Spark knows.
    foreign: Vec<Expr>,
}

impl Grouping {
    fn refuse<T>(&self, reason: &str) -> Result<T> {
        refusal(format!("{} is hot, but {reason}", spread::describe(&self.hot)))
    }
}

/// The subquery that groups by key and salt.
struct FirstStage {
    /// With its alias.
    sql: String,
    /// The name that it gives to each key.
    aliases: Vec<Ident>,
    /// Each call's text, and the expression that merges its parts.
    merges: Vec<(String, Expr)>,
}

impl FirstStage {
    /// What the second stage has in place of a key or a call.
    fn replacement(&self, keys: &[Expr], expr: &Expr) -> Option<Expr> {
        if let Some(position) = keys.iter().position(|key| is_same(key, expr)) {
            return Some(Expr::Identifier(self.aliases[position].clone()));
        }
        let Expr::Function(_) = expr else { return None };
        self.merges.iter().find(|(call, _)| *call == expr.to_string()).map(|(_, merge)| merge.clone())
    }
}

/// `t.k` and `k` are one column, since a `k` that could be another would not have been planned.
fn is_same(a: &Expr, b: &Expr) -> bool {
    match (tree::path(a), tree::path(b)) {
        (Some(a), Some(b)) => a.iter().rev().zip(b.iter().rev()).all(|(a, b)| tree::same(a, b)),
        _ => a.to_string() == b.to_string(),
    }
}

/// As `k` is by `SELECT sum(x) AS k`.
fn is_shadowed(key: &Expr, projection: &[SelectItem]) -> bool {
    let Some(name) = tree::path(key).and_then(<[_]>::last) else { return false };
    projection.iter().any(|item| match item {
        SelectItem::ExprWithAlias { expr, alias } => {
            tree::same(alias, name) && !is_same(expr, &Expr::Identifier(name.clone()))
        }
        _ => false,
    })
}

/// Keeps the result's names, which Spark would otherwise derive from the new expressions.
fn name_items(select: &mut Select, columns: &[(String, Type)]) -> Result<()> {
    for (item, (name, _)) in select.projection.iter_mut().zip(columns) {
        if let SelectItem::UnnamedExpr(expr) = item {
            *item = tree::items(&format!("{expr} AS {}", written::name(name)))?.remove(0);
        }
    }
    Ok(())
}

/// Makes the query the second stage, which reads the first.
fn merge_parts(query: &mut Query, grouping: &Grouping, first: FirstStage, columns: &[(String, Type)]) -> Result<()> {
    let merged = |expr: &Expr| first.replacement(&grouping.keys, expr);
    // A bare name in these clauses may be one of the result's, which comes first.
    let is_shown = |name: &Ident| columns.iter().any(|(shown, _)| tree::same(&Ident::new(shown), name));
    let after_the_result = |expr: &Expr| match expr {
        Expr::Identifier(name) if is_shown(name) => None,
        _ => merged(expr),
    };
    tree::replace(&mut query.order_by, after_the_result);
    let select = tree::select(query)?;
    tree::replace(&mut select.sort_by, after_the_result);
    tree::replace(&mut select.distribute_by, after_the_result);
    tree::replace(&mut select.cluster_by, after_the_result);

    name_items(select, columns)?;
    if select.having.is_some() && grouping.keys.iter().any(|key| is_shadowed(key, &select.projection)) {
        return grouping.refuse("HAVING could mean a key or the result's column of the same name");
    }
    tree::replace(&mut select.projection, merged);
    tree::replace(&mut select.having, merged);

    let mut from = tree::tables(&first.sql)?;
    if let TableFactor::Derived { subquery, .. } = &mut from.relation {
        tree::select(subquery)?.optimizer_hints = std::mem::take(&mut select.optimizer_hints);
    }
    select.from = vec![from];
    select.selection = None;
    select.lateral_views = Vec::new();
    select.group_by = GroupByExpr::Expressions(first.aliases.into_iter().map(Expr::Identifier).collect(), Vec::new());
    Ok(())
}

impl Salter<'_> {
    pub(super) async fn aggregate(&mut self, query: &mut Query) -> Result<Option<String>> {
        let keys = self.group_keys(tree::select(query)?).await?;
        if keys.is_empty() {
            return Ok(None);
        }
        let columns = self.columns(&query.to_string()).await?;
        let grouping = self.grouping(query, keys).await?;
        if grouping.hot.is_empty() || (grouping.calls.is_empty() && grouping.foreign.is_empty()) {
            return Ok(None);
        }
        let select = tree::select(query)?;
        let has_inner_scope = tree::has_inner_scope(&select.projection) || tree::has_inner_scope(&select.having);
        if has_inner_scope || !select.named_window.is_empty() || select.qualify.is_some() {
            return grouping.refuse("the query has a subquery, a lambda or a named window after its GROUP BY");
        }
        let first = self.first_stage(&grouping).await?;
        merge_parts(query, &grouping, first, &columns)?;
        let subject = spread::describe(&grouping.hot);
        Ok(Some(format!("{subject}. Nothing is copied, and there is one more shuffle, of partial results")))
    }

    async fn grouping(&mut self, query: &mut Query, keys: Vec<Expr>) -> Result<Grouping> {
        let order = query.order_by.clone();
        let select = tree::select(query)?;
        self.name_relations(select);
        let (rows, hot) = self.hot_groups(select, &keys.iter().map(tree::operand).collect_vec()).await?;

        let registry = self.session.registry().clone();
        let mut calls = Vec::new();
        let mut note = |expr: &Expr| {
            calls.extend(aggregate_call(&registry, expr).cloned());
            None
        };
        tree::replace(&mut select.projection, &mut note);
        tree::replace(&mut select.having, &mut note);
        tree::replace(&mut order.clone(), &mut note);

        let mut foreign = self.foreign_calls(&select.projection, &rows.from).await;
        foreign.extend(self.foreign_calls(&select.having, &rows.from).await);
        foreign.extend(self.foreign_calls(&order, &rows.from).await);
        Ok(Grouping { keys, rows, hot, calls, foreign })
    }

    async fn first_stage(&mut self, grouping: &Grouping) -> Result<FirstStage> {
        let mut parts = Vec::new();
        let merges = self.split_calls(grouping, &mut parts).await?;
        let salt = self.salt_of_groups(grouping).await?;
        let keys = grouping.keys.iter().map(tree::operand).collect_vec();
        let aliases = keys.iter().map(|_| Ident::new(self.fresh("key"))).collect_vec();
        let listed = keys.iter().zip(&aliases).map(|(key, alias)| format!("{key} AS {alias}")).chain(parts).join(", ");
        let rows = grouping.rows.filtered(None);
        let sql = format!("(SELECT {listed} FROM {rows} GROUP BY {}, {salt}) {}", keys.join(", "), self.fresh("parts"));
        Ok(FirstStage { sql, aliases, merges })
    }

    /// Adds the calls' partial results to `parts`, and gives each call's text with the expression that merges them.
    async fn split_calls(&mut self, grouping: &Grouping, parts: &mut Vec<String>) -> Result<Vec<(String, Expr)>> {
        let from = &grouping.rows.from;
        let mut merges = Vec::new();
        for call in grouping.calls.iter().unique_by(|call| call.to_string()) {
            if self.has_unknown_sum(call, from).await {
                return grouping.refuse(&format!("the type of {call} is not known here; CAST its argument"));
            }
            let Some(merge) = self.split(call, from, parts).await? else {
                return grouping.refuse(&format!("{call} cannot be put together from parts"));
            };
            merges.push((call.to_string(), tree::expr(&merge)?));
        }
        for call in grouping.foreign.iter().unique() {
            if !tree::paths(call).iter().all(|column| grouping.keys.iter().any(|key| is_same(key, column))) {
                return grouping.refuse(&format!("unskew does not know how to put {call} together from parts"));
            }
            // Were this an aggregate of the keys, Spark would refuse it here and not give other values.
            let alias = self.fresh("part");
            parts.push(format!("first({call}) AS {alias}"));
            merges.push((call.to_string(), tree::expr(&format!("first({alias})"))?));
        }
        Ok(merges)
    }

    /// Distinct values can be counted in parts only if no value is in two of them, so they are their own salt.
    async fn salt_of_groups(&mut self, grouping: &Grouping) -> Result<String> {
        let distinct = grouping.calls.iter().map(arguments).filter(|(_, is_distinct)| *is_distinct);
        let distinct = distinct.map(|(values, _)| values).unique().collect_vec();
        let hashes_as_it_compares = |data_type: Type| !data_type.is_floating() && !data_type.is_nested();
        match &distinct[..] {
            [] => self.spread(&grouping.rows, &grouping.hot).await,
            [values] if self.type_over(values, &grouping.rows.from).await.is_some_and(hashes_as_it_compares) => {
                Ok(spread::salt_of(&grouping.hot, values))
            }
            _ => grouping.refuse("its distinct values are of several columns, or are floats or nested"),
        }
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
}
