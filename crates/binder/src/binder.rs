//! The state of binding one statement, and where in it we are.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::sync::Arc;

use unskew_functions::{Builder, Expr};
use unskew_plan::{self as plan, PlanId, Position, Relation, Result, Semantics, Window};

use crate::bound::Bound;
use crate::context::Context;
use crate::names::{Names, Outer};
use crate::scope::{Rows, Scope};
use crate::tree::Definition;

pub fn bind(relation: &Relation, context: &Context) -> Result<Bound> {
    let notes = Notes::default();
    let rows = Binder::new(context, &notes).relation(relation);
    Ok(Bound(rows.map_err(|error| context.relocated(error))?.shared()))
}

/// An expression that reads no row.
pub fn bind_value(expr: &plan::Expr, context: &Context) -> Result<Expr> {
    let notes = Notes::default();
    let value = Binder::new(context, &notes).expr(expr, &Names::of(&Scope::default()));
    value.map_err(|error| context.relocated(error))
}

impl Context<'_> {
    fn relocated(&self, error: plan::Error) -> plan::Error {
        if self.position.is_some() { error.moved_to(&self.position) } else { error }
    }
}

/// What has been found out so far, for later parts of the statement.
#[derive(Default)]
pub struct Notes {
    /// Each place at which a DataFrame has occurred.
    pub origins: RefCell<HashMap<PlanId, Vec<Origin>>>,
    /// What each written expression was last bound to, by its address. A column's name may depend on that.
    pub values: RefCell<HashMap<*const plan::Expr, Expr>>,
    /// How many facts about their files the rows have that were bound last, outside of subqueries.
    pub file_facts: Cell<usize>,
}

/// A nested part of the query is bound with a copy that has more in sight.
#[derive(Clone, Copy)]
pub struct Binder<'a> {
    pub context: &'a Context<'a>,
    pub notes: &'a Notes,
    /// How many steps lie above the relation that is being bound.
    pub depth: usize,
    pub common_tables: Option<&'a CommonTables<'a>>,
    pub windows: &'a [(String, Window)],
    /// In a subquery, the row of the enclosing query.
    pub outer: Option<&'a Outer<'a>>,
    /// A call such as `window(time, '1 hour')`, and the column that the input has been given for it.
    pub time_window: Option<&'a Definition>,
}

impl<'a> Binder<'a> {
    fn new(context: &'a Context<'a>, notes: &'a Notes) -> Self {
        Self { context, notes, depth: 0, common_tables: None, windows: &[], outer: None, time_window: None }
    }

    pub fn semantics(&self) -> &'a Semantics {
        &self.context.semantics
    }

    /// For expressions that the user did not write.
    pub fn builder(&self) -> Builder<'a> {
        self.builder_at(&None)
    }

    pub fn builder_at(&self, position: &Option<Position>) -> Builder<'a> {
        let position = self.context.position.clone().or_else(|| position.clone());
        Builder { registry: self.context.registry, semantics: Arc::clone(&self.context.semantics), position }
    }
}

/// One place at which a DataFrame occurs in the plan.
pub struct Origin {
    pub(crate) depth: usize,
    pub(crate) is_join_input: bool,
    pub(crate) scope: Scope,
}

/// The tables of one `WITH` that have been bound so far.
pub struct CommonTables<'a> {
    pub(crate) enclosing: Option<&'a CommonTables<'a>>,
    pub(crate) tables: RefCell<Vec<(String, Meaning)>>,
}

/// What a table's name stands for.
pub enum Meaning {
    /// Within a recursive table's second part, those of the previous round.
    Rows(Rows),
    /// Within a recursive table's anchor, nothing yet.
    Unfinished,
}

impl<'a> CommonTables<'a> {
    pub fn only(name: &str, meaning: Meaning, enclosing: Option<&'a CommonTables<'a>>) -> Self {
        Self { enclosing, tables: RefCell::new(vec![(name.to_owned(), meaning)]) }
    }
}
