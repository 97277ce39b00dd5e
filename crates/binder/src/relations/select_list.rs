//! The `SELECT` list. An item may read the aliases before it, so the items are computed in as many layers as that takes.

use std::collections::HashSet;
use std::ops::ControlFlow;

use unskew_functions::{Column, Expr, Op, Registry};
use unskew_plan::{self as plan, ExprKind, Position, Result, fail};

use super::generators::{check_generator, generated_columns};
use super::groups::{Groups, Ungrouped};
use crate::binder::Binder;
use crate::conditions::*;
use crate::expressions::Expanded;
use crate::names::{Names, SelectList};
use crate::scope::{Attribute, Scope, Sight};
use crate::subqueries::limits;
use crate::tree::{Definition, Node, Plan};

#[derive(Default)]
pub struct List {
    pub has_star: bool,
    /// The result's columns.
    pub scope: Scope,
    /// The columns that the list computes, as against those that it passes on.
    pub defined: HashSet<Column>,
    /// The items that hold a subquery, as written and as bound. Bound again, one would be another value.
    subqueries: Vec<(plan::Expr, Expr)>,
    /// Those that are not yet in the plan. Each may read the ones before it.
    pending: Vec<(Definition, Option<Position>)>,
}

impl Binder<'_> {
    pub(super) fn select_list(&self, items: &[plan::Expr], input: &Scope, is_grouped: bool) -> Result<List> {
        let mut list = List::default();
        let mut aliases = Scope::default();
        for item in items {
            let known = list.scope.0.len();
            let names = Names::of(input).with(SelectList::AfterInput(&aliases));
            self.add_item(&mut list, item, &names).map_err(|error| error.at(&item.position))?;
            if is_alias(item, &list.scope.0[known..], &list.defined) {
                aliases.0.extend_from_slice(&list.scope.0[known..]);
            }
        }
        if (is_grouped || list.has_aggregate())
            && list.pending.iter().filter(|(it, _)| it.value.has_generator()).count() > 1
        {
            return fail!(MULTI_GENERATOR, "a SELECT with groups can have one generator; use LATERAL VIEW for more");
        }
        Ok(list)
    }

    fn add_item(&self, list: &mut List, item: &plan::Expr, names: &Names) -> Result<()> {
        let written = item.unaliased();
        if let ExprKind::Star(star) = &item.kind {
            list.has_star = true;
            for column in self.expand(star, names)? {
                match column {
                    Expanded::Column(attribute) => list.scope.0.push(attribute),
                    Expanded::Computed(name, value) => list.add(Definition::new(&name, value), &item.position),
                }
            }
            return Ok(());
        }
        let (value, source) = match &written.kind {
            ExprKind::Name { parts, origin } => {
                self.name(parts, *origin, names).map(|found| (found.value, found.attribute))?
            }
            _ => (self.expr(written, names)?, None),
        };
        list.check_aliases_in(&value)?;
        if value.has_subquery() {
            list.subqueries.push((written.clone(), value.clone()));
        }
        let (aliases, metadata) = match &item.kind {
            ExprKind::Alias { names, metadata, .. } => (&names[..], metadata.clone()),
            _ => (&[][..], None),
        };
        if self.reads_outer_aggregate(&value) {
            limits::refuse_outer([&value], "an aggregate in a SELECT list")?;
        }
        if value.has_generator() {
            check_generator(&value, names.input)?;
            return self.add_generator(list, value, aliases, &item.position);
        }
        if aliases.len() > 1 {
            return fail!(MULTI_ALIAS_WITHOUT_GENERATOR, "only a generator, such as explode, can have several aliases");
        }
        let name = self.column_name(item, names)?;
        match source {
            Some(source) if aliases.is_empty() => {
                list.scope.0.push(Attribute { name: name.into(), sight: Sight::Shown, ..source })
            }
            _ => {
                let definition = Definition::new(&name, value);
                let declared = source.as_ref().and_then(|source| source.declared.clone());
                let metadata = metadata.or_else(|| source?.metadata);
                list.scope.0.push(Attribute { declared, metadata, ..Attribute::of(&definition) });
                list.define(definition, &item.position);
            }
        }
        Ok(())
    }

    fn add_generator(
        &self,
        list: &mut List,
        generator: Expr,
        aliases: &[String],
        position: &Option<Position>,
    ) -> Result<()> {
        let (element, columns) = generated_columns(&self.builder(), generator, aliases)?;
        list.define(element, position);
        for column in columns {
            list.add(column, position);
        }
        Ok(())
    }

    /// Computes definitions that may read the ones before them.
    pub(super) fn define(&self, mut plan: Plan, definitions: Vec<Definition>) -> Result<Plan> {
        // The other items are computed for each row that a generator gives.
        let generators: Vec<_> =
            definitions.iter().filter(|it| it.value.has_generator()).map(Definition::reference).collect();
        let (first, rest) = split_off_needed(definitions, &generators);
        let mut layer: Vec<Definition> = Vec::new();
        let mut in_layer = HashSet::new();
        for definition in first.into_iter().chain(rest) {
            let is_generator = definition.value.has_generator();
            if is_generator || definition.value.columns().into_iter().any(|column| in_layer.contains(column)) {
                plan = self.compute(plan, std::mem::take(&mut layer))?;
                in_layer.clear();
            }
            if is_generator {
                let (prepared, mut values) = self.prepare(plan, vec![definition.value])?;
                plan =
                    Node::Generate(prepared, Definition { column: definition.column, value: values.remove(0) }).into();
            } else {
                in_layer.insert(definition.column.clone());
                layer.push(definition);
            }
        }
        self.compute(plan, layer)
    }
}

impl List {
    pub fn add(&mut self, definition: Definition, position: &Option<Position>) {
        self.scope.0.push(Attribute::of(&definition));
        self.define(definition, position);
    }

    fn define(&mut self, definition: Definition, position: &Option<Position>) {
        self.defined.insert(definition.column.clone());
        self.pending.push((definition, position.clone()));
    }

    pub fn computed(&self) -> impl Iterator<Item = &Expr> {
        self.pending.iter().map(|(definition, _)| &definition.value)
    }

    pub fn has_aggregate(&self) -> bool {
        self.computed().any(Expr::has_aggregate)
    }

    /// What one of the result's columns is computed from.
    pub fn source_of(&self, value: &Expr) -> Expr {
        let definition = self.pending.iter().find(|(definition, _)| Some(&definition.column) == value.as_column());
        definition.map_or(value, |(definition, _)| &definition.value).clone()
    }

    pub fn subquery_written_as(&self, written: &plan::Expr) -> Option<Expr> {
        self.subqueries.iter().find(|(item, _)| item == written).map(|(_, value)| value.clone())
    }

    /// The expression with what the list's columns are computed from in their places.
    pub fn with_sources(&self, value: &Expr) -> Result<Expr> {
        value.replace(&mut |part| Ok(part.as_column().map(|_| self.source_of(part))))
    }

    /// Whether an expression can be computed from whole items of the list.
    pub fn suffices_for(&self, value: &Expr, registry: &Registry) -> bool {
        let mut suffices = true;
        value.visit(&mut |part| {
            let is_item = part.as_column().is_some_and(|column| self.defined.contains(column))
                || self.computed().any(|item| item == part || registry.are_equivalent(item, part));
            suffices &= is_item || !matches!(part.op(), Op::Column(_) | Op::Aggregate(_));
            if is_item { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
        suffices
    }

    pub fn reads_aliases(&self, value: &Expr) -> bool {
        value.columns().into_iter().any(|column| self.defined.contains(column))
    }

    /// Whether an item holds an aggregate, perhaps through an alias.
    pub fn is_aggregated(&self, value: &Expr) -> bool {
        let definitions = self.pending.iter().map(|(definition, _)| definition.clone()).collect();
        let (needed, _) = split_off_needed(definitions, std::slice::from_ref(value));
        needed.iter().any(|definition| definition.value.has_aggregate())
    }

    fn check_aliases_in(&self, value: &Expr) -> Result<()> {
        let mut refusal = None;
        value.visit(&mut |part| {
            if let Op::Aggregate(call) = part.op()
                && self.reads_aliases(part)
            {
                refusal = Some(if call.window.is_some() {
                    LATERAL_COLUMN_ALIAS_IN_WINDOW
                } else {
                    LATERAL_COLUMN_ALIAS_IN_AGGREGATE_FUNC
                });
            }
            if part.has_aggregate() || part.has_window() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        });
        refusal.map_or(Ok(()), |condition| {
            fail!(condition, "an aggregate or a window cannot read an alias of its own SELECT list")
        })
    }

    /// Above groups, the input's columns are gone, so a column that is passed on becomes a definition too.
    pub fn define_columns(&mut self) {
        for index in 0..self.scope.0.len() {
            let attribute = &mut self.scope.0[index];
            if !attribute.value.as_column().is_some_and(|column| self.defined.contains(column)) {
                let definition = Definition::new(&attribute.name, attribute.value.clone());
                attribute.value = definition.reference();
                self.define(definition, &None);
            }
        }
    }

    pub fn regroup(&mut self, groups: &mut Groups) -> Result<()> {
        for (definition, position) in &mut self.pending {
            let regrouped = groups.regroup(&definition.value, &self.defined, Ungrouped::InList);
            definition.value = regrouped.map_err(|error| error.at(position))?;
            // A key is NULL in the grouping sets that leave it out.
            for attribute in self.scope.0.iter_mut().filter(|it| it.value.as_column() == Some(&definition.column)) {
                attribute.value = definition.reference();
            }
        }
        Ok(())
    }

    pub fn take_definitions(&mut self) -> Vec<Definition> {
        self.pending.drain(..).map(|(definition, _)| definition).collect()
    }

    /// Those that an expression needs.
    pub fn take_definitions_for(&mut self, value: &Expr) -> Vec<Definition> {
        let (needed, rest) = split_off_needed(self.take_definitions(), std::slice::from_ref(value));
        self.pending = rest.into_iter().map(|definition| (definition, None)).collect();
        needed
    }

    pub fn into_attributes(self) -> Vec<Attribute> {
        self.scope.0
    }
}

/// `address.city` is as good as `address.city AS city`.
fn is_alias(item: &plan::Expr, columns: &[Attribute], defined: &HashSet<Column>) -> bool {
    let is_computed = |column: &Attribute| column.value.as_column().is_some_and(|column| defined.contains(column));
    match &item.kind {
        ExprKind::Alias { .. } => true,
        ExprKind::Name { parts, .. } => parts.len() > 1 && columns.iter().all(is_computed),
        _ => false,
    }
}

/// The definitions that some expressions read, directly or through others, and then the rest.
fn split_off_needed(definitions: Vec<Definition>, readers: &[Expr]) -> (Vec<Definition>, Vec<Definition>) {
    let mut needed: HashSet<Column> = readers.iter().flat_map(Expr::columns).cloned().collect();
    for definition in definitions.iter().rev() {
        if needed.contains(&definition.column) {
            needed.extend(definition.value.columns().into_iter().cloned());
        }
    }
    definitions.into_iter().partition(|definition| needed.contains(&definition.column))
}
