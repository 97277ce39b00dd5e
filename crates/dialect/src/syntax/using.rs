//! `JOIN ... USING (k)`, whose `k` is one column that comes first and holds whichever side has a value.
//!
//! To DataFusion `k` is the left side's, and `*` shows that of the table whose name sorts first. In a row that only
//! the other side has, it would be NULL.

use datafusion::common::{Result, plan_err};
use datafusion::sql::sqlparser::ast::*;

use super::own::Own;
use datafusion::sql::sqlparser::parser::Parser;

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
    if !keys.is_empty() && select.projection.iter().any(|item| matches!(item, SelectItem::Wildcard(_))) {
        return put_keys_first(select, order, &keys, needs_merging);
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
    merge(select, &keys);
    order.into_iter().for_each(|order| merge(order, &unselected));
    Ok(())
}

/// Moves the join into a subquery whose `*` is right. Without an alias, it keeps the other columns' qualifiers.
fn put_keys_first(select: &mut Select, order: Option<&mut OrderBy>, keys: &[Ident], needs_merging: bool) -> Result<()> {
    if select.projection.iter().any(|item| matches!(item, SelectItem::QualifiedWildcard(..))) {
        return plan_err!("`*` and `table.*` cannot both be selected from a join with USING");
    }
    let (join, hidden) = (std::mem::take(&mut select.from), |name: &str| Ident::with_quote('`', format!("#{name}")));
    // A side's own key, such as `b.k`, travels under a name that `*` does not show.
    let mut sides: Vec<(Expr, Ident)> = Vec::new();
    let mut carry = |expr: &mut Expr| {
        if matches!(expr, Expr::CompoundIdentifier(parts) if keys.iter().any(|key| parts.last().is_some_and(|last| last.value == key.value)))
        {
            let name = hidden(&expr.to_string());
            let side = (std::mem::replace(expr, Expr::Identifier(name.clone())), name);
            sides.extend(Some(side).filter(|side| !sides.contains(side)));
        }
    };
    let _ = (
        VisitMut::visit(select, &mut Own::new(&mut carry)),
        order.map(|order| VisitMut::visit(order, &mut Own::new(&mut carry))),
    );
    for item in &mut select.projection {
        if let SelectItem::Wildcard(options) = item {
            hide(options, sides.iter().map(|side| side.1.clone()));
        }
    }
    let named = |expr, alias| SelectItem::ExprWithAlias { expr, alias };
    let value = |key: &Ident| if needs_merging { merged(key) } else { Expr::Identifier(key.clone()) };
    let inner = keys.iter().map(|key| (value(key), hidden(&key.value))).chain(sides);
    let outer = keys.iter().map(|key| named(Expr::Identifier(hidden(&key.value)), key.clone()));
    let (all, mut others) = (WildcardAdditionalOptions::default(), WildcardAdditionalOptions::default());
    hide(&mut others, keys.iter().flat_map(|key| [key.clone(), hidden(&key.value)]));
    let inner = subquery(inner.map(|(expr, alias)| named(expr, alias)).chain([SelectItem::Wildcard(all)]), join)?;
    select.from = subquery(outer.chain([SelectItem::Wildcard(others)]), inner)?;
    Ok(())
}

fn hide(options: &mut WildcardAdditionalOptions, names: impl Iterator<Item = Ident>) {
    for name in names {
        match &mut options.opt_except {
            Some(except) => except.additional_elements.push(name),
            none => *none = Some(ExceptSelectItem { first_element: name, additional_elements: Vec::new() }),
        }
    }
}

fn subquery(items: impl Iterator<Item = SelectItem>, from: Vec<TableWithJoins>) -> Result<Vec<TableWithJoins>> {
    let mut relation = super::written::parse("(SELECT 1)", Parser::parse_table_factor)?;
    if let TableFactor::Derived { subquery, .. } = &mut relation
        && let SetExpr::Select(select) = &mut *subquery.body
    {
        (select.projection, select.from) = (items.collect(), from);
    }
    Ok(vec![TableWithJoins { relation, joins: Vec::new() }])
}

fn merged(key: &Ident) -> Expr {
    call("#using", vec![Expr::value(Value::SingleQuotedString(key.value.clone()))])
}

fn merge(node: &mut impl VisitMut, keys: &[Ident]) {
    let _ = node.visit(&mut Own::new(&mut |expr| match expr {
        Expr::Identifier(name) if keys.iter().any(|key| key.value == name.value) => *expr = merged(name),
        _ => {}
    }));
}
