//! The shuffles that no rewrite covers. They are measured all the same, or said not to be, so that a query without
//! notes has no hot key.

use itertools::Itertools;
use sqlparser::ast::*;
use unskew_core::units::count;
use unskew_diagnose::text::brief;

use super::notes::Note;
use super::probe::Rows;
use super::salter::Salter;
use super::{hints, spread, tree};
use crate::Result;

/// One task sorts this many rows in a moment.
pub const FEW_ROWS: f64 = 1e5;
const ONE_TASK_A_KEY: &str = "it asks for one task for each key; use the REBALANCE hint";

struct Shuffle {
    subject: &'static str,
    keys: Vec<Expr>,
    /// Whether it comes after the SELECT's own GROUP BY.
    reads_groups: bool,
    /// Why it stays as it is or, without keys, why it has one task.
    obstacle: &'static str,
}

/// The keys of each window, but for the one that `Salter::window` takes.
fn window_keys(select: &Select) -> Vec<Vec<Expr>> {
    let named = select.named_window.iter().filter_map(|window| match &window.1 {
        NamedWindowExpr::WindowSpec(spec) => Some(spec.clone()),
        NamedWindowExpr::NamedWindow(_) => None,
    });
    let calls = tree::window_calls(&select.projection);
    let taken = match calls.first() {
        Some((_, WindowType::WindowSpec(spec))) if !tree::is_grouped(select) => spec.partition_by.clone(),
        _ => Vec::new(),
    };
    let inline = calls.into_iter().chain(tree::window_calls(&select.qualify)).filter_map(|(_, over)| match over {
        WindowType::WindowSpec(spec) => Some(spec),
        WindowType::NamedWindow(_) => None,
    });
    let keys = inline.chain(named).filter(|spec| spec.window_name.is_none()).map(|spec| spec.partition_by);
    keys.filter(|keys| keys.is_empty() || *keys != taken).unique().collect()
}

fn shuffles(select: &Select) -> Vec<Shuffle> {
    let mut found = Vec::new();
    let mut add = |subject, keys, reads_groups, obstacle| found.push(Shuffle { subject, keys, reads_groups, obstacle });
    for keys in window_keys(select) {
        let obstacle = match keys.is_empty() {
            true => "it has no PARTITION BY",
            false => "only a first rank with its own OVER (PARTITION BY ...) can be taken in two steps",
        };
        add("a window", keys, true, obstacle);
    }
    for (hint, keys) in hints::partitionings(select) {
        let obstacle = if keys.is_empty() { "it asks for one partition" } else { ONE_TASK_A_KEY };
        add(hint, keys, true, obstacle);
    }
    for keys in [&select.distribute_by, &select.cluster_by].into_iter().filter(|keys| !keys.is_empty()) {
        add("DISTRIBUTE BY", keys.clone(), true, ONE_TASK_A_KEY);
    }
    if tree::has_grouping_sets(select) {
        for key in tree::grouping_keys(select) {
            add("the aggregate", vec![key], false, "grouping sets are not taken in two stages");
        }
    }
    found
}

fn subquery_mut(expr: &mut Expr) -> Option<&mut Query> {
    match expr {
        Expr::Subquery(subquery) | Expr::InSubquery { subquery, .. } | Expr::Exists { subquery, .. } => Some(subquery),
        _ => None,
    }
}

impl Salter<'_> {
    pub(super) async fn other_shuffles(&mut self, select: &Select) {
        for shuffle in shuffles(select) {
            self.report(select, &shuffle).await;
        }
        let is_measured = |relation: &&TableFactor| {
            matches!(relation, TableFactor::Table { .. } | TableFactor::Derived { lateral: false, .. })
        };
        for relation in select.from.iter().flat_map(tree::relations).filter(|relation| !is_measured(relation)) {
            let message = "it was not measured, being neither a table nor a plain subquery";
            self.notes.push(Note::unsalted(brief(&relation.to_string(), 80), message));
        }
    }

    /// Salts within the subqueries of expressions. Spark runs one that is correlated, or follows IN, as a join.
    pub(super) async fn subqueries(&mut self, select: &mut Select) {
        let own = (select.projection.clone(), select.selection.clone(), select.having.clone());
        let mut found = tree::outermost(&own.0, tree::is_subquery);
        found.extend(tree::outermost(&own.1, tree::is_subquery));
        found.extend(tree::outermost(&own.2, tree::is_subquery));
        for original in found.into_iter().unique() {
            let mut rewritten = original.clone();
            let Some(query) = subquery_mut(&mut rewritten) else { continue };
            if self.columns(&format!("SELECT 1 FROM ({query}) inner_rows")).await.is_err() {
                let message = "Spark runs this as a join, which was not measured; write it as one";
                self.notes.push(Note::unsalted(brief(&original.to_string(), 80), message));
                continue;
            }
            Box::pin(self.query(query, &[])).await;
            if let Expr::InSubquery { expr, .. } = &original {
                let mut before = select.clone();
                let others = own.1.iter().flat_map(tree::conjuncts).filter(|test| !tree::any(*test, tree::is_subquery));
                before.selection = tree::expr(&others.map(tree::operand).join(" AND ")).ok();
                let keys = if let Expr::Tuple(parts) = &**expr { parts.clone() } else { vec![*expr.clone()] };
                let reads_groups = tree::any(&own.2, |part| *part == original);
                let obstacle = "only a join can be salted; write it as LEFT SEMI JOIN or LEFT ANTI JOIN";
                self.report(&before, &Shuffle { subject: "IN with a subquery", keys, reads_groups, obstacle }).await;
            }
            let changed = |expr: &Expr| (*expr == original).then(|| rewritten.clone());
            tree::replace(&mut select.projection, changed);
            tree::replace(&mut select.selection, changed);
            tree::replace(&mut select.having, changed);
        }
    }

    async fn report(&mut self, select: &Select, shuffle: &Shuffle) {
        let message = match self.trouble(select, shuffle).await {
            Ok(None) => return,
            Ok(Some(trouble)) => trouble,
            Err(cause) => cause.to_string(),
        };
        self.notes.push(Note::unsalted(shuffle.subject, message));
    }

    async fn trouble(&mut self, select: &Select, shuffle: &Shuffle) -> Result<Option<String>> {
        let names = (0..shuffle.keys.len()).map(|index| format!("__shuffled{index}")).collect_vec();
        let from = format!("({}) shuffled", rows_of(select, shuffle, &names)?);
        if shuffle.keys.is_empty() {
            let [rows] = self.figures(["count(*)"], &from).await?;
            let message = format!("{}, so one task takes all {} rows", shuffle.obstacle, count(rows as u64));
            return Ok((rows > FEW_ROWS).then_some(message));
        }
        let hot = self.hot_among(&Rows { from, relations: Vec::new(), filters: Vec::new() }, &names).await?;
        Ok((!hot.is_empty()).then(|| format!("{} is hot, but {}", spread::describe(&hot), shuffle.obstacle)))
    }
}

/// The rows that a shuffle reads, with its keys under `names`. The other items stay, since the keys may name them.
fn rows_of(select: &Select, shuffle: &Shuffle, names: &[String]) -> Result<Select> {
    let mut rows = select.clone();
    (rows.qualify, rows.distinct) = (None, None);
    if !shuffle.reads_groups {
        (rows.group_by, rows.having) = (GroupByExpr::Expressions(Vec::new(), Vec::new()), None);
        rows.projection.clear();
    }
    for (key, name) in shuffle.keys.iter().zip(names) {
        let is_its_alias = |item: &&SelectItem| match (item, key) {
            (SelectItem::ExprWithAlias { alias, .. }, Expr::Identifier(used)) => tree::same(alias, used),
            _ => false,
        };
        let aliased = select.projection.iter().find(is_its_alias).and_then(tree::item_expr);
        rows.projection.extend(tree::items(&format!("{} AS {name}", aliased.unwrap_or(key)))?);
    }
    Ok(rows)
}
