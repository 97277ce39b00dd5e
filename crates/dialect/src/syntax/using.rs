//! `JOIN ... USING (k)`, whose `k` is one column that comes first and holds whichever side has a value.
//!
//! To DataFusion `k` is the left side's, and `*` shows that of the table whose name sorts first. In a row that only
//! the other side has, it would be NULL.

use std::ops::ControlFlow;

use datafusion::common::{Result, plan_err};
use datafusion::sql::sqlparser::ast::*;

use super::routing::call;

/// The keys, those of the last join first, and whether a row can have them from the right side only.
fn keys(from: &[TableWithJoins]) -> Result<(Vec<Ident>, bool)> {
    let (mut keys, mut needs_merging) = (Vec::<Ident>::new(), false);
    for tables in from {
        let nested = |factor: &TableFactor| match factor {
            TableFactor::NestedJoin { table_with_joins, .. }
                if !self::keys(std::slice::from_ref(table_with_joins))?.0.is_empty() =>
            {
                plan_err!("USING within parentheses is not supported; write the join with ON")
            }
            _ => Ok(()),
        };
        nested(&tables.relation)?;
        for (position, join) in tables.joins.iter().enumerate() {
            use JoinOperator::*;
            nested(&join.relation)?;
            let (constraint, keeps_right) = match &join.join_operator {
                Right(on) | RightOuter(on) | FullOuter(on) => (on, true),
                Join(on) | Inner(on) | Left(on) | LeftOuter(on) | LeftSemi(on) | LeftAnti(on) | Semi(on) | Anti(on) => {
                    (on, false)
                }
                _ => continue,
            };
            match constraint {
                JoinConstraint::Natural => {
                    return plan_err!("NATURAL JOIN is not supported; name the columns with USING");
                }
                JoinConstraint::Using(_) if keeps_right && (from.len() > 1 || position + 1 < tables.joins.len()) => {
                    return plan_err!("a RIGHT or FULL JOIN with USING must be the last join; put it in a subquery");
                }
                JoinConstraint::Using(names) => {
                    let names: Vec<Ident> =
                        names.iter().filter_map(|name| name.0.last()?.as_ident().cloned()).collect();
                    keys.retain(|key| names.iter().all(|name| name.value != key.value));
                    keys.splice(0..0, names);
                    needs_merging = keeps_right;
                }
                _ => {}
            }
        }
    }
    Ok((keys, needs_merging))
}

/// `order` is the ORDER BY of the query that the select is the body of.
pub fn rewrite(select: &mut Select, order: Option<&mut OrderBy>) -> Result<()> {
    let (keys, needs_merging) = keys(&select.from)?;
    let Some((first, others)) = keys.split_first() else { return Ok(()) };
    for mut item in std::mem::take(&mut select.projection) {
        if let SelectItem::Wildcard(options) = &mut item {
            let none = ExceptSelectItem { first_element: first.clone(), additional_elements: others.to_vec() };
            let mut hidden = options
                .opt_except
                .take()
                .map_or(Vec::new(), |own| [vec![own.first_element], own.additional_elements].concat());
            let shown = keys.iter().filter(|key| hidden.iter().all(|name| name.value != key.value));
            select.projection.extend(shown.map(|key| SelectItem::UnnamedExpr(Expr::Identifier(key.clone()))));
            hidden.retain(|name| keys.iter().all(|key| key.value != name.value));
            options.opt_except.insert(none).additional_elements.extend(hidden);
        }
        select.projection.push(item);
    }
    if !needs_merging {
        return Ok(());
    }
    let mut unselected = keys.clone();
    for item in &mut select.projection {
        if let SelectItem::UnnamedExpr(Expr::Identifier(name)) = item {
            *item = SelectItem::ExprWithAlias { alias: name.clone(), expr: Expr::Identifier(name.clone()) };
        }
        if let SelectItem::ExprWithAlias { alias, .. } = item {
            unselected.retain(|key| key.value != alias.value);
        }
    }
    let _ = (
        VisitMut::visit(select, &mut Merger { keys: &keys, depth: 0 }),
        order.map(|order| VisitMut::visit(order, &mut Merger { keys: &unselected, depth: 0 })),
    );
    Ok(())
}

struct Merger<'a> {
    keys: &'a [Ident],
    /// Within a subquery the same name means something else.
    depth: usize,
}

impl VisitorMut for Merger<'_> {
    type Break = ();

    fn pre_visit_query(&mut self, _: &mut Query) -> ControlFlow<()> {
        self.depth += 1;
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<()> {
        self.depth -= 1;
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
        if let (Expr::Identifier(name), 0) = (&*expr, self.depth)
            && self.keys.iter().any(|key| key.value == name.value)
        {
            *expr = call("#using", vec![Expr::value(Value::SingleQuotedString(name.value.clone()))]);
        }
        ControlFlow::Continue(())
    }
}
