//! Spells a SELECT out, so that its joins can be given more columns and conditions without changing its own columns.

use itertools::Itertools;
use sqlparser::ast::*;
use unskew_sql::written;

use super::salter::Salter;
use super::tree;
use crate::{Result, refusal};

impl Salter<'_> {
    /// Leaves one chain of joins between named relations, with ON for USING, and without `*`.
    pub(super) async fn spell_out(&mut self, select: &mut Select) -> Result<()> {
        self.name_relations(select);
        if select.from.len() > 1 && select.from.iter().any(|tables| !tables.joins.is_empty()) {
            return refusal("it mixes commas and JOIN; write each comma as CROSS JOIN");
        }
        let crossed = |tables: TableWithJoins| Join {
            relation: tables.relation,
            global: false,
            join_operator: JoinOperator::CrossJoin(JoinConstraint::None),
        };
        let crossed = select.from.split_off(1).into_iter().map(crossed);
        select.from[0].joins.extend(crossed);
        if tree::relations(&select.from[0]).any(|relation| tree::name_of(relation).is_none()) {
            return refusal("it joins something other than tables and subqueries");
        }
        self.expand_stars(select).await?;
        self.replace_using(select).await
    }

    pub(super) fn name_relations(&mut self, select: &mut Select) {
        for relation in tree::relations_mut(select) {
            if let TableFactor::Derived { alias: alias @ None, .. } = relation {
                *alias = Some(TableAlias {
                    explicit: true,
                    name: Ident::new(self.fresh("rows")),
                    columns: Vec::new(),
                    at: None,
                });
            }
        }
    }

    async fn expand_stars(&mut self, select: &mut Select) -> Result<()> {
        let from = tree::from_clause(select);
        let relations = tree::relations(&select.from[0]).cloned().collect_vec();
        for item in std::mem::take(&mut select.projection) {
            let owner = match &item {
                SelectItem::Wildcard(_) => String::new(),
                SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(owner), _) => {
                    format!("{owner}.")
                }
                _ => {
                    select.projection.push(item);
                    continue;
                }
            };
            let names = self
                .columns(&format!("SELECT {item} FROM {from}"))
                .await?
                .into_iter()
                .map(|(name, _)| name)
                .collect_vec();
            let mut columns = names.iter().map(|name| format!("{owner}{}", written::name(name))).collect_vec();
            if owner.is_empty() && !names.iter().map(|name| name.to_lowercase()).all_unique() {
                let visible = self.visible(&relations, &from).await;
                if !visible.iter().map(|column| &column.1).eq(&names) {
                    return refusal("`*` stands for columns that share a name; list the columns");
                }
                columns = visible.into_iter().map(|column| column.0).collect();
            }
            select.projection.extend(tree::items(&columns.join(", "))?);
        }
        Ok(())
    }

    async fn replace_using(&mut self, select: &mut Select) -> Result<()> {
        // What each name that was joined on now stands for.
        let mut merged: Vec<(Ident, Expr)> = Vec::new();
        let resolve = |merged: &[(Ident, Expr)], expr: &Expr| match expr {
            Expr::Identifier(name) => {
                merged.iter().rfind(|known| tree::same(&known.0, name)).map(|known| known.1.clone())
            }
            _ => None,
        };
        let tables = &mut select.from[0];
        for index in 0..tables.joins.len() {
            let left = TableWithJoins { relation: tables.relation.clone(), joins: tables.joins[..index].to_vec() };
            let Join { relation, join_operator, .. } = &mut tables.joins[index];
            let (Some((kind, constraint)), Some(right)) = (tree::kind(join_operator), tree::name_of(relation)) else {
                continue;
            };
            let names = match constraint {
                JoinConstraint::Natural => return refusal("it has a NATURAL join; name the columns with USING"),
                JoinConstraint::Using(names) => {
                    names.iter().filter_map(|name| name.0.last()?.as_ident().cloned()).collect_vec()
                }
                JoinConstraint::On(on) if !merged.is_empty() && tree::has_inner_scope(on) => {
                    return refusal("it has USING and a subquery; write the join with ON");
                }
                other => {
                    tree::replace(other, |expr| resolve(&merged, expr));
                    continue;
                }
            };
            let visible = self.visible(&tree::relations(&left).cloned().collect_vec(), &left.to_string()).await;
            let mut equalities = Vec::new();
            for name in names {
                let stored = visible
                    .iter()
                    .find(|column| tree::same(&Ident::new(&column.1), &name))
                    .map(|column| column.0.clone());
                let Some(own) =
                    resolve(&merged, &Expr::Identifier(name.clone())).map(|known| known.to_string()).or(stored)
                else {
                    return refusal(format!("the left side has no column {name}"));
                };
                equalities.push(format!("{own} = {right}.{name}"));
                let meaning = match kind.keeps_unmatched {
                    [true, true] => format!("coalesce({own}, {right}.{name})"),
                    [false, true] => format!("{right}.{name}"),
                    _ => own,
                };
                merged.push((name, tree::expr(&meaning)?));
            }
            *constraint = JoinConstraint::On(tree::expr(&equalities.join(" AND "))?);
        }
        if merged.is_empty() {
            return Ok(());
        }
        if tree::has_inner_scope(&select.projection) || tree::has_inner_scope(&select.selection) {
            return refusal("it has USING and a subquery; write the join with ON");
        }
        for item in &mut select.projection {
            if let SelectItem::UnnamedExpr(expr @ Expr::Identifier(name)) = &*item
                && resolve(&merged, expr).is_some()
            {
                *item = SelectItem::ExprWithAlias { expr: expr.clone(), alias: name.clone() };
            }
        }
        // HAVING and ORDER BY see the result's columns first, so their names stay.
        tree::replace(&mut select.projection, |expr| resolve(&merged, expr));
        tree::replace(&mut select.selection, |expr| resolve(&merged, expr));
        tree::replace(&mut select.group_by, |expr| resolve(&merged, expr));
        tree::replace(&mut select.named_window, |expr| resolve(&merged, expr));
        Ok(())
    }
}
