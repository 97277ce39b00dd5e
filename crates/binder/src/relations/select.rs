//! `SELECT ... GROUP BY ... HAVING ... QUALIFY ... ORDER BY`.
//!
//! These clauses are bound together, because the later ones may name the list's aliases and ask for aggregates that the
//! list lacks. All are first bound as if over the input's rows. [`Groups`] then moves the keys and aggregates out of them.

use std::collections::HashMap;

use itertools::Itertools;
use unskew_functions::{Expr, Op, Registry, SortKey};
use unskew_plan::relation::{GroupingElement, Step};
use unskew_plan::{self as plan, Relation, RelationKind, Result, fail};

use super::groups::{Groups, Ungrouped};
use super::select_list::List;
use crate::binder::Binder;
use crate::conditions::{NO_SUCH_COLUMN, QUALIFY_REQUIRES_WINDOW_FUNCTION, UNSUPPORTED_EXPR_FOR_OPERATOR};
use crate::expressions::Clause;
use crate::names::{Names, SelectList};
use crate::scope::{Rows, Scope};
use crate::subqueries::limits;
use crate::tree::Plan;

pub struct Select<'a> {
    input: &'a Relation,
    clauses: Clauses<'a>,
}

#[derive(Default)]
pub struct Clauses<'a> {
    pub items: &'a [plan::Expr],
    pub grouping: Option<&'a [GroupingElement]>,
    having: Option<&'a plan::Expr>,
    /// A DataFrame's filter above an aggregate is like `HAVING`, but an alias always hides the input's column.
    is_having_a_filter: bool,
    qualify: Option<&'a plan::Expr>,
    order: &'a [plan::SortKey],
    /// The DataFrames that end within these clauses.
    steps: Vec<&'a Relation>,
}

impl<'a> Clauses<'a> {
    pub fn new(items: &'a [plan::Expr], grouping: Option<&'a [GroupingElement]>) -> Self {
        Self { items, grouping, ..Self::default() }
    }
}

impl<'a> Select<'a> {
    /// A `Project` or an `Aggregate`, with the clauses above it that belong to it.
    pub fn of(top: &'a Relation) -> Option<Self> {
        let mut clauses = Clauses::default();
        let mut relation = top;
        loop {
            let RelationKind::Step(input, step) = &relation.kind else { return None };
            let is_above_groups = matches!(input.kind, RelationKind::Step(_, Step::Aggregate { .. }));
            let is_top = std::ptr::eq(relation, top);
            if !is_top {
                clauses.steps.push(relation);
            }
            match step {
                Step::Sort(keys) if is_top => clauses.order = keys,
                Step::Qualify(test) if clauses.qualify.is_none() => clauses.qualify = Some(test),
                Step::Having(test) if is_above_groups => clauses.having = Some(test),
                Step::Filter(test) if is_above_groups => {
                    (clauses.having, clauses.is_having_a_filter) = (Some(test), true)
                }
                Step::Project(items) => return Some(Self { input, clauses: Clauses { items, ..clauses } }),
                Step::Aggregate { grouping, items } => {
                    return Some(Self { input, clauses: Clauses { items, grouping: Some(grouping), ..clauses } });
                }
                _ => return None,
            }
            relation = input;
        }
    }
}

/// The clauses after the list, bound.
struct Later {
    having: Option<Expr>,
    qualify: Option<Expr>,
    order: Vec<SortKey>,
}

impl Binder<'_> {
    pub(super) fn select(&self, select: &Select) -> Result<Rows> {
        let beneath = Binder { depth: self.depth + select.clauses.steps.len(), ..*self };
        self.select_from(beneath.relation(select.input)?, &select.clauses)
    }

    pub(super) fn select_from(&self, input: Rows, clauses: &Clauses) -> Result<Rows> {
        self.with_time_window(input, clauses, |binder, input| {
            let list = binder.select_list(clauses.items, &input.scope, clauses.grouping.is_some())?;
            binder.finish_select(list, input, clauses)
        })
    }

    pub(super) fn finish_select(&self, mut list: List, input: Rows, clauses: &Clauses) -> Result<Rows> {
        let mut groups = match clauses.grouping {
            Some(grouping) => Some(self.groups(grouping, &list, &input.scope)?),
            None => list.has_aggregate().then(|| Groups::new(self.context.registry, Vec::new())),
        };
        if groups.is_some() {
            list.define_columns();
            limits::refuse_outer(list.computed(), "a SELECT list with aggregates")?;
        }
        for (steps, relation) in clauses.steps.iter().enumerate() {
            Binder { depth: self.depth + steps, ..*self }.note_origin(relation, &list.scope);
        }
        let mut later = self.later_clauses(clauses, &list, &input, groups.as_ref())?;
        if later.qualify.as_ref().is_some_and(|test| !list.computed().chain([test]).any(Expr::has_window)) {
            return fail!(
                QUALIFY_REQUIRES_WINDOW_FUNCTION,
                "QUALIFY needs a window function, in itself or in the list"
            );
        }
        let mut plan = input.plan;
        match &mut groups {
            Some(groups) => {
                later.name_keys_in_grouping(&list)?;
                if !groups.has_sets() {
                    later.check_order_past_having(&groups.keys(), &list, self.context.registry)?;
                }
                list.regroup(groups)?;
                later.regroup(groups, &list)?;
                plan = self.aggregate(plan, groups)?;
            }
            None => {
                later.qualify.iter().try_for_each(|test| Clause::Qualify.refuse_aggregates(test))?;
                later.order.iter().try_for_each(|key| Clause::OrderBy.refuse_aggregates(&key.value))?;
            }
        }
        let plan = self.after_groups(plan, &mut list, later)?;
        let shown = list.into_attributes();
        let scope = if groups.is_some() { Scope(shown) } else { input.scope.replaced_by(shown) };
        Ok(Rows { plan, scope })
    }

    fn later_clauses(&self, clauses: &Clauses, list: &List, input: &Rows, groups: Option<&Groups>) -> Result<Later> {
        let of_input = Names::of(&input.scope);
        let aliases_first = of_input.with(SelectList::BeforeInput(&list.scope));
        let keys = groups.map(Groups::keys).unwrap_or_default();
        let written_keys =
            clauses.grouping.iter().copied().flatten().flat_map(super::grouping::written_keys).collect_vec();
        let keys_first =
            of_input.with(SelectList::AfterKeys { list: &list.scope, keys: &keys, written_keys: &written_keys });

        let (having, for_having) =
            if clauses.is_having_a_filter { (Clause::Where, aliases_first) } else { (Clause::Having, keys_first) };
        let for_qualify =
            if groups.is_some() { keys_first } else { of_input.with(SelectList::AfterInput(&list.scope)) };
        let for_order = if groups.is_some() { aliases_first } else { aliases_first.with_dropped() };
        Ok(Later {
            having: clauses.having.map(|test| self.condition(test, having, &for_having)).transpose()?,
            qualify: clauses.qualify.map(|test| self.condition(test, Clause::Qualify, &for_qualify)).transpose()?,
            order: self.order(clauses.order, &list.scope, &for_order)?,
        })
    }

    /// `HAVING` comes before the list, which may divide by what it has ruled out, and whose windows see only what is left.
    fn after_groups(&self, mut plan: Plan, list: &mut List, mut later: Later) -> Result<Plan> {
        if let Some(test) = &later.having {
            let aliases = list.take_definitions_for(test);
            aliases.iter().try_for_each(|alias| Clause::Having.check(&alias.value))?;
            plan = self.filter(self.define(plan, aliases)?, test)?;
        }
        let definitions = list.take_definitions();
        // `ORDER BY rand(1)` means the column, if the list has it.
        let computed: HashMap<_, _> = definitions.iter().map(|it| (it.value.clone(), it.reference())).collect();
        for key in &mut later.order {
            key.value = computed.get(&key.value).filter(|_| !key.value.is_constant()).unwrap_or(&key.value).clone();
        }
        plan = self.define(plan, definitions)?;
        if let Some(test) = &later.qualify {
            plan = self.filter(plan, test)?;
        }
        self.sort(plan, later.order)
    }
}

impl Later {
    fn values(&mut self) -> impl Iterator<Item = &mut Expr> {
        self.having.iter_mut().chain(&mut self.qualify).chain(self.order.iter_mut().map(|key| &mut key.value))
    }

    /// In `ORDER BY grouping(a)`, the list's `a` stands for the key.
    fn name_keys_in_grouping(&mut self, list: &List) -> Result<()> {
        for value in self.values() {
            *value = value.replace(&mut |part| {
                matches!(part.op(), Op::GroupingId(_)).then(|| list.with_sources(part)).transpose()
            })?;
        }
        Ok(())
    }

    /// Once `HAVING` has asked for something that the list lacks, Spark no longer finds the groups from `ORDER BY`. That can
    /// then read only the list's columns, and the keys that are columns.
    fn check_order_past_having(&self, keys: &[Expr], list: &List, registry: &Registry) -> Result<()> {
        if self.order.is_empty() || self.having.as_ref().is_none_or(|test| list.suffices_for(test, registry)) {
            return Ok(());
        }
        let advice = "since HAVING reads what the SELECT list lacks; put it in the list, and order by its alias";
        let is_in_reach =
            |column| list.defined.contains(column) || keys.iter().any(|key| key.as_column() == Some(column));
        if let Some(column) = self.order.iter().flat_map(|key| key.value.columns()).find(|column| !is_in_reach(*column))
        {
            return fail!(NO_SUCH_COLUMN, "ORDER BY cannot read `{}`, {advice}", column.name());
        }
        if self.order.iter().any(|key| key.value.has_aggregate()) {
            return fail!(UNSUPPORTED_EXPR_FOR_OPERATOR, "ORDER BY cannot hold an aggregate, {advice}");
        }
        Ok(())
    }

    fn regroup(&mut self, groups: &mut Groups, list: &List) -> Result<()> {
        for value in self.values() {
            *value = groups.regroup(value, &list.defined, Ungrouped::InLaterClause)?;
        }
        Ok(())
    }
}
