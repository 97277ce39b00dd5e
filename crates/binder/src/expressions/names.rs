//! What a name means, where several things may have it.
//!
//! A lambda's parameter comes first. Then come the input's columns and the aliases of the `SELECT` list, in an order that
//! depends on the clause. After them come `current_date` and its like, the enclosing query's columns, and variables.

use itertools::Itertools;
use unskew_functions::Expr;
use unskew_plan::{self as plan, FileFact, PlanId, Result, fail};

use super::extraction::extract;
use crate::binder::Binder;
use crate::conditions::{AMBIGUOUS_LATERAL_COLUMN_ALIAS, AMBIGUOUS_REFERENCE};
use crate::names::{Names, SelectList};
use crate::scope::{Attribute, Matches, Scope, Sight};

pub struct Resolved {
    pub value: Expr,
    /// The column of this query that the name means, unless it goes on to a field.
    pub attribute: Option<Attribute>,
    /// How many of the name's parts are a qualifier.
    pub qualifier_parts: usize,
}

impl Binder<'_> {
    pub fn name(&self, parts: &[String], origin: Option<PlanId>, names: &Names) -> Result<Resolved> {
        let is_meant =
            |(name, _): &&(String, Expr)| parts.first().is_some_and(|first| self.semantics().same_name(name, first));
        if let Some((_, variable)) = names.variables.iter().rev().find(is_meant).filter(|_| origin.is_none()) {
            return self.with_fields(variable.clone(), None, parts, 1);
        }
        if let Some(resolved) = self.own_column(parts, origin, names)? {
            return Ok(resolved);
        }
        if let [name] = parts
            && self.context.registry.get(name).is_some_and(|function| function.is_also_a_name)
        {
            return self.with_fields(self.builder().call(name, [])?, None, parts, 1);
        }
        if let Some(outer) = self.outer
            && let Some((attribute, used)) = self.column(parts, origin, &outer.names)?
        {
            // The field is taken outside, so that the subquery depends on no more than it reads.
            let resolved = self.with_fields(attribute.value.clone(), None, parts, used)?;
            return Ok(Resolved { value: outer.parameter(resolved.value), ..resolved });
        }
        for used in (1..=parts.len().min(3)).rev() {
            if let Some(value) = self.context.catalog.variable(&parts[..used]) {
                return self.with_fields(value, None, parts, used);
            }
        }
        if let Some(place) = parts.iter().position(|part| self.semantics().same_name(part, "_metadata"))
            && self.notes.file_facts.get() > 0
            && (place == 0 || names.input.0.iter().any(|it| it.is_qualified_by(&parts[..place], self.semantics())))
        {
            return self.file_metadata(parts, place + 1);
        }
        Err(self.unresolved(parts, origin, names))
    }

    /// `_metadata`, or one member of it.
    fn file_metadata(&self, parts: &[String], used: usize) -> Result<Resolved> {
        let facts = &FileFact::ALL[1..self.notes.file_facts.get()];
        let value = |fact: &FileFact| Expr::file_fact(*fact).with_nullable(false);
        if let [member] = &parts[used..]
            && let Some(fact) = facts.iter().find(|fact| self.semantics().same_name(fact.member(), member))
        {
            return Ok(Resolved { value: value(fact), attribute: None, qualifier_parts: used - 1 });
        }
        let members = facts.iter().flat_map(|fact| [fact.member().into(), value(fact)]);
        self.with_fields(self.builder().call("named_struct", members)?, None, parts, used)
    }

    /// After the list, a name that is ambiguous there or lacks the field is looked for in the input.
    fn own_column(&self, parts: &[String], origin: Option<PlanId>, names: &Names) -> Result<Option<Resolved>> {
        let among = |names: &Names| match self.column(parts, origin, names)? {
            Some((attribute, used)) => {
                self.with_fields(attribute.value.clone(), Some(attribute), parts, used).map(Some)
            }
            None => Ok(None),
        };
        among(names).or_else(|error| match names.select_list {
            SelectList::BeforeInput(_) | SelectList::AfterKeys { .. } => {
                among(&names.with(SelectList::None)).ok().flatten().map(Some).ok_or(error)
            }
            _ => Err(error),
        })
    }

    /// The column that the start of a name means, and how many parts that took.
    fn column<'n>(
        &self,
        parts: &[String],
        origin: Option<PlanId>,
        names: &Names<'n>,
    ) -> Result<Option<(&'n Attribute, usize)>> {
        let find = |scope: &'n Scope, reach| match origin {
            Some(origin) => self.find_from(origin, parts, scope, reach),
            None => Ok(scope.find(parts, reach, self.semantics())),
        };
        let in_input = || find(names.input, names.reach);
        let found = match names.select_list {
            SelectList::None => in_input()?,
            SelectList::AfterInput(list) => match (in_input()?, find(list, Sight::Shown)?) {
                (None, Some(Matches { attributes, .. })) if attributes.len() > 1 => {
                    let name = &attributes[0].name;
                    let count = attributes.len();
                    return fail!(AMBIGUOUS_LATERAL_COLUMN_ALIAS, "{count} aliases are named `{name}`");
                }
                (column, alias) => column.or(alias),
            },
            SelectList::BeforeInput(list) => match find(list, Sight::Shown)? {
                None => in_input()?,
                alias => alias,
            },
            SelectList::AfterKeys { list, keys, .. } => match in_input()? {
                Some(column) if column.attributes.iter().any(|found| keys.contains(&found.value)) => Some(column),
                column => find(list, Sight::Shown)?.or(column),
            },
        };
        found.map(|found| Ok((found.only(parts)?, found.parts))).transpose()
    }

    fn with_fields(
        &self,
        value: Expr,
        attribute: Option<&Attribute>,
        parts: &[String],
        used: usize,
    ) -> Result<Resolved> {
        let builder = self.builder();
        let value =
            parts[used..].iter().try_fold(value, |value, field| extract(&builder, value, field.as_str().into()))?;
        Ok(Resolved { value, attribute: attribute.filter(|_| used == parts.len()).cloned(), qualifier_parts: used - 1 })
    }

    fn unresolved(&self, parts: &[String], origin: Option<PlanId>, names: &Names) -> plan::Error {
        if let Some(error) = origin.and_then(|origin| self.missing_from(origin, parts)) {
            return error;
        }
        match names.select_list {
            SelectList::BeforeInput(list) | SelectList::AfterKeys { list, .. } => list.unresolved(parts),
            _ => names.input.unresolved(parts),
        }
    }
}

impl<'a> Matches<'a> {
    pub fn only(&self, name: &[String]) -> Result<&'a Attribute> {
        match self.attributes[..] {
            [attribute] => Ok(attribute),
            _ => {
                let choices = self.attributes.iter().map(|attribute| attribute.full_name()).join(", ");
                fail!(AMBIGUOUS_REFERENCE, "`{}` is ambiguous; it could be {choices}", name.join("."))
            }
        }
    }
}
