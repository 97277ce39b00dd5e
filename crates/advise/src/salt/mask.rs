//! Masks what our engine cannot run, so that the rest of a query can be measured.
//!
//! `SELECT k, geohash(x) AS cell FROM t WHERE is_valid(x)` is probed as `SELECT k, <unknown> AS cell FROM t`. Whatever
//! reads `cell` is unknown in turn, and so is every column of rows that were joined or grouped by something unknown.
//! Only probes are masked: the SQL that is printed keeps its author's expressions.

use itertools::Itertools;
use sqlparser::ast::*;
use sqlparser::parser::Parser;
use unskew_diagnose::text::brief;
use unskew_plan::Type;
use unskew_sql::written;

use super::notes::Note;
use super::salter::Salter;
use super::tree;
use super::unknown::{Scope, UNKNOWN, Verdict, is_unknown};
use crate::Result;

/// Begins the name of an unknown column that has no alias. Spark's name for it may be another.
pub const UNNAMED: &str = "_unknown ";

fn masked_item(item: &SelectItem) -> Result<SelectItem> {
    let alias = match item {
        SelectItem::ExprWithAlias { alias, .. } => alias.clone(),
        SelectItem::UnnamedExpr(expr) if let Some([.., name]) = tree::path(expr) => name.clone(),
        SelectItem::UnnamedExpr(expr) => {
            // A rewrite may qualify the columns, which does not change the name in Spark either.
            let mut bare = expr.clone();
            tree::replace(&mut bare, |part| Some(Expr::Identifier(Ident::new(&tree::path(part)?.last()?.value))));
            let name = bare.to_string();
            Ident::with_quote('`', format!("{UNNAMED}{}", name.replace('`', "")))
        }
        star => return Ok(star.clone()),
    };
    Ok(SelectItem::ExprWithAlias { expr: tree::expr(UNKNOWN)?, alias })
}

fn body_of(sql: &str) -> Result<SetExpr> {
    Ok(*written::parse(sql, Parser::parse_query)?.body)
}

impl Salter<'_> {
    /// A probe as our engine can run it.
    pub(super) async fn masked(&mut self, sql: &str) -> Result<String> {
        if !self.needs_masks {
            return Ok(sql.to_owned());
        }
        let mut query = written::parse(sql, Parser::parse_query)?;
        self.mask_query(&mut query).await?;
        Ok(query.to_string())
    }

    pub(super) async fn mask_query(&mut self, query: &mut Query) -> Result<()> {
        self.stand_ins.put_in(query);
        let outer = self.ctes.len();
        let outcome = Box::pin(self.mask_in_scope(query)).await;
        self.ctes.truncate(outer);
        outcome
    }

    async fn mask_in_scope(&mut self, query: &mut Query) -> Result<()> {
        for cte in query.with.iter_mut().flat_map(|with| &mut with.cte_tables) {
            self.mask_query(&mut cte.query).await?;
            self.ctes.push(cte.to_string());
        }
        self.mask_body(&mut query.body).await?;
        if let Some(order) = &query.order_by
            && !self.can_order(&query.body, order).await
        {
            if query.limit_clause.is_some() {
                self.leave_out(order);
            }
            query.order_by = None;
        }
        Ok(())
    }

    async fn mask_body(&mut self, body: &mut SetExpr) -> Result<()> {
        match body {
            SetExpr::Query(query) => self.mask_query(query).await?,
            SetExpr::Select(select) => {
                let has_rows = self.mask_select(select).await?;
                if !has_rows {
                    *body = self.without_rows(select).await?;
                }
            }
            SetExpr::SetOperation { left, right, set_quantifier, .. } => {
                Box::pin(self.mask_body(left)).await?;
                Box::pin(self.mask_body(right)).await?;
                self.align([left, right], *set_quantifier == SetQuantifier::All).await?;
            }
            _ => {}
        }
        Ok(())
    }

    /// The result is whether the rows are still known.
    async fn mask_select(&mut self, select: &mut Select) -> Result<bool> {
        let mut has_rows = true;
        for tables in &mut select.from {
            has_rows &= self.mask_joins(tables).await?;
        }
        self.mask_lateral_views(select).await?;
        let scope = Scope::of(select);
        for condition in [&mut select.selection, &mut select.having, &mut select.qualify] {
            let (known, unknown) = self.sort_conditions(condition.as_ref(), &scope).await?;
            if !unknown.is_empty() {
                self.leave_out(unknown.iter().join(" AND "));
                *condition = known;
            }
        }
        for key in tree::grouping_keys(select) {
            has_rows &= !self.is_unknown(&key, &scope).await;
        }
        let masked = self.mask_items(&mut select.projection, &scope).await?;
        // These only place rows.
        select.sort_by.clear();
        select.cluster_by.clear();
        select.distribute_by.clear();
        let compares_items = select.distinct.is_some() || matches!(select.group_by, GroupByExpr::All(_));
        // What we cannot run may be an aggregate, unless another item reads a column.
        let reads_rows = |item| tree::item_expr(item).is_none_or(|expr| !tree::paths(expr).is_empty());
        let may_be_one_row = !tree::is_grouped(select) && !select.projection.iter().any(reads_rows);
        Ok(has_rows && !(masked > 0 && (compares_items || may_be_one_row)))
    }

    /// The result is how many were masked.
    async fn mask_items(&mut self, items: &mut [SelectItem], scope: &Scope) -> Result<usize> {
        let mut masked = 0;
        for item in items {
            let Some(expr) = tree::item_expr(item) else { continue };
            match self.verdict(expr, scope).await {
                Verdict::Known => {}
                Verdict::Misspelt(column) => *item = SelectItem::UnnamedExpr(*column),
                Verdict::Unknown => {
                    if tree::calls(expr, &tree::GENERATORS) {
                        self.leave_out(expr);
                    }
                    *item = masked_item(item)?;
                    masked += 1;
                }
            }
        }
        Ok(masked)
    }

    /// The result is whether each join still has an equality.
    async fn mask_joins(&mut self, tables: &mut TableWithJoins) -> Result<bool> {
        self.mask_relation(&mut tables.relation).await?;
        let mut has_rows = true;
        for index in 0..tables.joins.len() {
            self.mask_relation(&mut tables.joins[index].relation).await?;
            let left = format!("{} {}", tables.relation, tables.joins[..index].iter().join(" "));
            let right = tables.joins[index].relation.to_string();
            if let Some((_, constraint)) = tree::kind(&mut tables.joins[index].join_operator) {
                has_rows &= self.mask_constraint(constraint, [left, right]).await?;
            }
        }
        Ok(has_rows)
    }

    async fn mask_constraint(&mut self, constraint: &mut JoinConstraint, sides: [String; 2]) -> Result<bool> {
        let mut has_equality = true;
        match constraint {
            JoinConstraint::On(on) => {
                let (known, unknown) = self.sort_conditions(Some(on), &Scope::over(sides.join(" CROSS JOIN "))).await?;
                if !unknown.is_empty() {
                    self.leave_out(unknown.iter().join(" AND "));
                    has_equality = known.iter().flat_map(tree::conjuncts).any(tree::equates_columns);
                    *on = known.map_or_else(|| tree::expr("true"), Ok)?;
                }
            }
            JoinConstraint::Using(names) => {
                for (name, side) in names.iter().cartesian_product(&sides) {
                    let found = self.trial(&format!("SELECT {name} FROM {side}")).await;
                    has_equality &= !found.is_some_and(|data_type| is_unknown(&data_type));
                }
                if !has_equality {
                    *constraint = JoinConstraint::On(tree::expr("true")?);
                }
            }
            _ => {}
        }
        Ok(has_equality)
    }

    async fn mask_relation(&mut self, relation: &mut TableFactor) -> Result<()> {
        match relation {
            TableFactor::Derived { lateral: false, subquery, .. } => self.mask_query(subquery).await,
            _ => Ok(()),
        }
    }

    /// A view that we cannot run becomes one row of unknown columns, and so do those after it.
    async fn mask_lateral_views(&mut self, select: &mut Select) -> Result<()> {
        let mut views = std::mem::take(&mut select.lateral_views).into_iter().peekable();
        while let Some(view) = views.peek() {
            let probe = format!("SELECT 1 FROM {} {view}", tree::from_clause(select));
            if self.trial(&probe).await.is_none() {
                break;
            }
            select.lateral_views.extend(views.next());
        }
        for view in views {
            self.leave_out(&view.lateral_view);
            let columns = view.lateral_col_alias.iter().map(|name| format!("{UNKNOWN} AS {name}"));
            let columns = columns.pad_using(1, |_| format!("{UNKNOWN} AS col")).join(", ");
            let stand_in = tree::tables(&format!("t CROSS JOIN (SELECT {columns}) {}", view.lateral_view_name))?;
            if let Some(tables) = select.from.last_mut() {
                tables.joins.extend(stand_in.joins);
            }
        }
        Ok(())
    }

    /// The parts of a condition that we can run, as one condition, and the others.
    async fn sort_conditions(&mut self, all: Option<&Expr>, scope: &Scope) -> Result<(Option<Expr>, Vec<Expr>)> {
        let mut known = Vec::new();
        let mut unknown = Vec::new();
        for condition in all.into_iter().flat_map(tree::conjuncts) {
            match self.is_unknown(condition, scope).await {
                true => unknown.push(condition.clone()),
                false => known.push(tree::operand(condition)),
            }
        }
        let known = (!known.is_empty()).then(|| tree::expr(&known.join(" AND "))).transpose()?;
        Ok((known, unknown))
    }

    /// The columns of a SELECT, all of them unknown.
    async fn without_rows(&mut self, select: &Select) -> Result<SetExpr> {
        let items: Vec<_> = select.projection.iter().map(masked_item).try_collect()?;
        let from = if select.from.is_empty() { "range(1)".to_owned() } else { tree::from_clause(select) };
        let mut names = Vec::new();
        for item in items {
            let columns = self.planned(&format!("SELECT {item} FROM {from}")).await?;
            names.extend(columns.into_iter().map(|(name, _)| written::name(&name)));
        }
        body_of(&format!("SELECT {}", names.iter().map(|name| format!("{UNKNOWN} AS {name}")).join(", ")))
    }

    /// A column of a set operation is unknown if it is so on either side. Unless duplicates stay, all then are.
    async fn align(&mut self, sides: [&mut SetExpr; 2], keeps_duplicates: bool) -> Result<()> {
        let left = self.planned(&sides[0].to_string()).await?;
        let right = self.planned(&sides[1].to_string()).await?;
        let unknown = left.iter().zip(&right).map(|(a, b)| is_unknown(&a.1) || is_unknown(&b.1)).collect_vec();
        if left.len() != right.len() || !unknown.contains(&true) {
            return Ok(());
        }
        let item = |(index, (name, _)): (usize, &(String, Type))| match keeps_duplicates && !unknown[index] {
            true => format!("c{index} AS {}", written::name(name)),
            false => format!("{UNKNOWN} AS {}", written::name(name)),
        };
        let items = left.iter().enumerate().map(item).join(", ");
        let positions = (0..left.len()).map(|index| format!("c{index}")).join(", ");
        for side in sides {
            *side = body_of(&format!("SELECT {items} FROM ({side}) side ({positions})"))?;
        }
        Ok(())
    }

    async fn can_order(&mut self, body: &SetExpr, order: &OrderBy) -> bool {
        let Ok(columns) = self.planned(&format!("{body} {order}")).await else { return false };
        let is_ordered_by = |name: &String| {
            tree::paths(order).iter().filter_map(tree::path).flatten().any(|used| tree::same(used, &Ident::new(name)))
        };
        !columns.iter().any(|(name, data_type)| is_unknown(data_type) && is_ordered_by(name))
    }

    /// Notes something that decides which rows there are, and that measurements do without.
    pub(super) fn leave_out(&mut self, sql: impl std::fmt::Display) {
        let message = "unskew cannot run this, so keys were measured without it, and others may be hot with it";
        self.doubts.push(Note::unsalted(brief(&sql.to_string(), 80), message));
    }
}
