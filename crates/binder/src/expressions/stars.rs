//! What `*`, `t.*`, `address.*` and `* EXCEPT (...)` stand for.

use std::cmp::Reverse;

use itertools::Itertools;
use unskew_functions::{Argument, Expr, Modifiers};
use unskew_plan::{Result, Star, Type, fail};

use super::extraction::position_of;
use crate::binder::Binder;
use crate::conditions::*;
use crate::names::Names;
use crate::scope::{Attribute, Scope, Sight};

/// One of a star's columns.
#[derive(Clone)]
pub enum Expanded {
    Column(Attribute),
    /// A struct's field, or a column of the enclosing query.
    Computed(String, Expr),
}

impl Expanded {
    pub fn name(&self) -> &str {
        match self {
            Expanded::Column(attribute) => &attribute.name,
            Expanded::Computed(name, _) => name,
        }
    }

    pub fn value(&self) -> &Expr {
        match self {
            Expanded::Column(attribute) => &attribute.value,
            Expanded::Computed(_, value) => value,
        }
    }
}

impl Binder<'_> {
    pub fn expand(&self, star: &Star, names: &Names) -> Result<Vec<Expanded>> {
        let Star { target, origin, except, pattern } = star;
        let mut columns: Vec<Expanded> = match origin {
            Some(origin) => self.all_from(*origin, names.input)?.into_iter().map(Expanded::Column).collect(),
            None if target.is_empty() => names.input.shown().cloned().map(Expanded::Column).collect(),
            None => self.expand_target(target, names)?,
        };
        if let Some(pattern) = pattern {
            let flags = if self.semantics().is_case_sensitive { "" } else { "(?i)" };
            let whole = format!("{flags}\\A(?:{pattern})\\z");
            for column in std::mem::take(&mut columns) {
                if self.builder().call("rlike", [column.name().into(), whole.as_str().into()])?.evaluate()?
                    == true.into()
                {
                    columns.push(column);
                }
            }
        }
        if except.is_empty() { Ok(columns) } else { self.without(columns, except) }
    }

    fn expand_target(&self, target: &[String], names: &Names) -> Result<Vec<Expanded>> {
        let own = self.of_table(target, names.input);
        if !own.is_empty() {
            return Ok(own.into_iter().map(Expanded::Column).collect());
        }
        let is_column = |scope: &Scope| scope.find(target, Sight::Qualified, self.semantics()).is_some();
        if let Some(outer) = self.outer.filter(|_| !is_column(names.input)) {
            let passed = |column: Attribute| Expanded::Computed(column.name.to_string(), outer.parameter(column.value));
            let columns = self.of_table(target, outer.names.input).into_iter().map(passed).collect_vec();
            if !columns.is_empty() {
                return Ok(columns);
            }
        }
        let written = target.join(".");
        if !is_column(names.input) && !self.outer.is_some_and(|outer| is_column(outer.names.input)) {
            return fail!(CANNOT_RESOLVE_STAR_EXPAND, "`{written}.*` names neither a table nor a struct");
        }
        let value = self.name(target, None, names)?.value;
        match value.data_type() {
            Type::Struct(_) => self.members(&value),
            other => fail!(ANALYSIS, "`{written}.*` needs a struct, not {}", other.sql()),
        }
    }

    /// The keys that `USING` merged away come first, as they do in the join's own columns.
    fn of_table(&self, table: &[String], scope: &Scope) -> Vec<Attribute> {
        let columns = scope.within(Sight::Qualified).filter(|column| column.is_qualified_by(table, self.semantics()));
        columns.sorted_by_key(|column| Reverse(column.sight)).map(|column| column.with_sight(Sight::Shown)).collect()
    }

    fn members(&self, value: &Expr) -> Result<Vec<Expanded>> {
        let Type::Struct(fields) = value.data_type() else {
            return fail!(
                EXCEPT_NESTED_COLUMN_INVALID_TYPE,
                "EXCEPT cannot take a field out of {}",
                value.data_type().sql()
            );
        };
        let member = |(position, field): (usize, &unskew_plan::Field)| {
            Ok(Expanded::Computed(field.name.clone(), self.builder().member(value.clone(), position)?))
        };
        fields.iter().enumerate().map(member).collect()
    }

    fn without(&self, columns: Vec<Expanded>, except: &[Vec<String>]) -> Result<Vec<Expanded>> {
        let attribute = |column: &Expanded| match column {
            Expanded::Column(attribute) => attribute.clone(),
            Expanded::Computed(name, value) => Attribute::new(name, value.clone()),
        };
        let scope = Scope(columns.iter().map(attribute).collect());
        let mut paths = Vec::new();
        for name in except {
            let found = scope.find(name, Sight::Shown, self.semantics()).ok_or_else(|| scope.unresolved(name))?;
            let identity = &found.only(name)?.identity;
            let positions = scope.0.iter().positions(|column| column.identity == *identity);
            paths.extend(positions.map(|position| (position, &name[found.parts..])));
        }
        self.without_paths(columns, &paths)
    }

    /// A path is a column's position and the fields within it. A struct that loses a field is built again.
    fn without_paths(&self, columns: Vec<Expanded>, paths: &[(usize, &[String])]) -> Result<Vec<Expanded>> {
        let mut kept = Vec::new();
        for (position, column) in columns.into_iter().enumerate() {
            let within = paths.iter().filter(|(at, _)| *at == position).map(|(_, fields)| *fields).collect_vec();
            match within[..] {
                [] => kept.push(column),
                [[]] => {}
                _ if within.iter().any(|fields| fields.is_empty()) => {
                    return fail!(EXCEPT_OVERLAPPING_COLUMNS, "EXCEPT names `{}` more than once", column.name());
                }
                _ => kept
                    .push(Expanded::Computed(column.name().to_owned(), self.without_fields(column.value(), &within)?)),
            }
        }
        Ok(kept)
    }

    fn without_fields(&self, value: &Expr, paths: &[&[String]]) -> Result<Expr> {
        let members = self.members(value)?;
        let Type::Struct(fields) = value.data_type() else { return Ok(value.clone()) };
        let mut inner = Vec::new();
        for path in paths {
            inner.push((position_of(&path[0], fields, self.semantics())?, &path[1..]));
        }
        let arguments = self.without_paths(members, &inner)?.iter().map(Argument::from).collect();
        let builder = self.builder();
        builder.apply(builder.registry.find("struct")?, arguments, Modifiers::default(), None)
    }
}

impl From<&Expanded> for Argument {
    fn from(column: &Expanded) -> Self {
        Argument { value: column.value().clone(), name: None, label: Some(column.name().to_owned()) }
    }
}
