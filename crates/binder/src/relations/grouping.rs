//! The keys of `GROUP BY`: positions, aliases, `ALL`, and the sets of `ROLLUP`, `CUBE` and `GROUPING SETS`.

use itertools::Itertools;
use unskew_functions::Expr;
use unskew_plan::relation::GroupingElement;
use unskew_plan::{self as plan, Result, fail};

use super::groups::Groups;
use super::positions::{is_keyword_all, nth, position};
use super::select_list::List;
use crate::binder::Binder;
use crate::conditions::*;
use crate::expressions::Clause;
use crate::names::{Names, SelectList};
use crate::scope::Scope;
use crate::subqueries::limits;

/// Each set is another copy of every row.
const MAX_SETS: usize = 4096;

type Sets<'a> = Vec<Vec<&'a plan::Expr>>;

impl<'a> Binder<'a> {
    pub(super) fn groups(&self, grouping: &[GroupingElement], list: &List, input: &Scope) -> Result<Groups<'a>> {
        let registry = self.context.registry;
        if let [GroupingElement::Key(key)] = grouping
            && is_keyword_all(key)
            && input.named("all", self.semantics()).chain(list.scope.named("all", self.semantics())).next().is_none()
        {
            return Ok(Groups::new(registry, all_but_aggregates(list)?));
        }
        let written = grouping.iter().flat_map(written_keys).collect_vec();
        let mut bound: Vec<Expr> = Vec::new();
        for key in &written {
            let key = self.key(key, list, input)?;
            bound.push(bound.iter().find(|known| registry.are_equivalent(known, &key)).unwrap_or(&key).clone());
        }
        let keys = bound.iter().unique().cloned().collect_vec();
        if grouping.iter().all(|element| matches!(element, GroupingElement::Key(_))) {
            return Ok(Groups::new(registry, keys));
        }
        if keys.len() > 64 {
            return fail!(GROUPING_SIZE_LIMIT_EXCEEDED, "grouping sets can have 64 keys, not {}", keys.len());
        }
        let value_of =
            |key: &plan::Expr| written.iter().position(|known| std::ptr::eq(*known, key)).map(|at| &bound[at]);
        let holds = |set: Vec<&plan::Expr>| {
            keys.iter().map(|key| set.iter().any(|member| value_of(member) == Some(key))).collect()
        };
        let sets = product(grouping)?.into_iter().map(holds).collect();
        Ok(Groups::with_sets(registry, keys, sets))
    }

    fn key(&self, written: &plan::Expr, list: &List, input: &Scope) -> Result<Expr> {
        let semantics = self.semantics();
        let bind = || {
            if let Some(position) = position(written).filter(|_| semantics.groups_by_ordinal) {
                if list.has_star {
                    return fail!(STAR_GROUP_BY_POS, "GROUP BY cannot have positions where the SELECT list has `*`");
                }
                let Some(column) = nth(list.scope.shown(), position) else {
                    return fail!(
                        GROUP_BY_POS_OUT_OF_RANGE,
                        "GROUP BY {position} is not a position in the SELECT list"
                    );
                };
                if list.is_aggregated(&column.value) {
                    return fail!(GROUP_BY_POS_AGGREGATE, "GROUP BY {position} is the position of an aggregate");
                }
                return Ok(list.source_of(&column.value));
            }
            if let Some(item) = list.subquery_written_as(written) {
                return Ok(item);
            }
            // Of several aliases of one name, the first counts.
            let firsts = Scope(list.scope.shown().unique_by(|column| column.name.to_lowercase()).cloned().collect());
            let aliases = if semantics.groups_by_aliases { SelectList::AfterInput(&firsts) } else { SelectList::None };
            list.with_sources(&self.expr(written, &Names::of(input).with(aliases))?)
        };
        bind().and_then(|key| check_key(&key, list).map(|()| key)).map_err(|error| error.at(&written.position))
    }
}

fn check_key(key: &Expr, list: &List) -> Result<()> {
    if list.reads_aliases(key) {
        return fail!(LATERAL_COLUMN_ALIAS_IN_GROUP_BY, "a key of GROUP BY cannot be computed from another alias");
    }
    limits::refuse_outer([key], "GROUP BY")?;
    Clause::GroupBy.refuse_aggregates(key)?;
    Clause::GroupBy.check(key)
}

fn all_but_aggregates(list: &List) -> Result<Vec<Expr>> {
    let (aggregated, plain): (Vec<_>, Vec<_>) = list.scope.values().into_iter().partition(|it| list.is_aggregated(it));
    let keys = plain.iter().map(|value| list.source_of(value)).unique().collect_vec();
    keys.iter().try_for_each(|key| check_key(key, list))?;
    if keys.is_empty() {
        let without_aggregates = |value: &Expr| {
            list.source_of(value)
                .replace(&mut |part| Ok(matches!(part.op(), unskew_functions::Op::Aggregate(_)).then(|| true.into())))
        };
        for value in &aggregated {
            if without_aggregates(value)?.columns().into_iter().any(|column| !list.defined.contains(column)) {
                return fail!(
                    UNRESOLVED_ALL_IN_GROUP_BY,
                    "GROUP BY ALL cannot tell the keys from this list; name them"
                );
            }
        }
    }
    Ok(keys)
}

/// In the order in which `grouping_id()` has their bits.
pub fn written_keys(element: &GroupingElement) -> Vec<&plan::Expr> {
    match element {
        GroupingElement::Key(key) => vec![key],
        GroupingElement::Keys(keys) => keys.iter().collect(),
        GroupingElement::Rollup(keys) | GroupingElement::Cube(keys) => keys.iter().flatten().collect(),
        GroupingElement::Sets { sets, keys } => keys.iter().chain(sets.iter().flat_map(written_keys)).collect(),
    }
}

fn product(grouping: &[GroupingElement]) -> Result<Sets<'_>> {
    let mut product = vec![Vec::new()];
    for element in grouping {
        let factor = sets_of(element)?;
        check_count(product.len().saturating_mul(factor.len()))?;
        product = product.iter().cartesian_product(&factor).map(|(a, b)| [&a[..], &b[..]].concat()).collect();
    }
    Ok(product)
}

fn sets_of(element: &GroupingElement) -> Result<Sets<'_>> {
    Ok(match element {
        GroupingElement::Key(_) | GroupingElement::Keys(_) => vec![written_keys(element)],
        GroupingElement::Rollup(keys) => {
            (0..=keys.len()).rev().map(|length| keys[..length].iter().flatten().collect()).collect()
        }
        GroupingElement::Cube(keys) => {
            check_count(2usize.saturating_pow(keys.len() as u32))?;
            keys.iter().powerset().map(|chosen| chosen.into_iter().flatten().collect()).collect()
        }
        GroupingElement::Sets { sets, keys: _ } => sets.iter().map(sets_of).flatten_ok().try_collect()?,
    })
}

fn check_count(sets: usize) -> Result<()> {
    if sets > MAX_SETS {
        return fail!(GROUPING_SIZE_LIMIT_EXCEEDED, "a query can have {MAX_SETS} grouping sets, and this one has more");
    }
    Ok(())
}
