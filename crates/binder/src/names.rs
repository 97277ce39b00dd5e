//! The columns that an expression can see: its input's, earlier aliases, and an enclosing query's.

use std::cell::RefCell;

use unskew_functions::{Column, Expr, Op};
use unskew_plan as plan;

use crate::scope::{Scope, Sight};
use crate::tree::Definition;

#[derive(Clone, Copy)]
pub struct Names<'a> {
    pub input: &'a Scope,
    /// The most hidden kind of the input's columns that can be named.
    pub reach: Sight,
    pub select_list: SelectList<'a>,
    /// The parameters of the enclosing lambdas, the innermost last.
    pub variables: &'a [(String, Expr)],
}

/// The columns of the `SELECT` list that a clause can name.
#[derive(Clone, Copy)]
pub enum SelectList<'a> {
    None,
    /// In the list itself and in `GROUP BY`, an alias counts where the input has no such column.
    AfterInput(&'a Scope),
    /// In `ORDER BY`, an alias hides the input's column.
    BeforeInput(&'a Scope),
    /// In `HAVING` it does too, unless that column is a key or within one.
    AfterKeys {
        list: &'a Scope,
        keys: &'a [Expr],
        written_keys: &'a [&'a plan::Expr],
    },
}

/// The enclosing query, as a subquery sees it.
pub struct Outer<'a> {
    pub names: Names<'a>,
    /// What the subquery has read of the enclosing row.
    pub parameters: RefCell<Vec<Definition>>,
}

impl<'a> Names<'a> {
    pub fn of(input: &'a Scope) -> Self {
        Self { input, reach: Sight::Qualified, select_list: SelectList::None, variables: &[] }
    }

    /// A filter or a sort can also name the columns that earlier steps left out.
    pub fn with_dropped(self) -> Self {
        Self { reach: Sight::ANY, ..self }
    }

    pub fn with(self, select_list: SelectList<'a>) -> Self {
        Self { select_list, ..self }
    }

    pub fn is_earlier_alias(&self, value: &Expr) -> bool {
        matches!(self.select_list, SelectList::AfterInput(list) if list.shown().any(|alias| alias.value == *value))
    }

    /// An aggregate function reads the input's rows, whatever the list calls its columns.
    pub fn for_aggregate(self) -> Self {
        match self.select_list {
            SelectList::BeforeInput(list) | SelectList::AfterKeys { list, .. } => {
                self.with(SelectList::AfterInput(list))
            }
            _ => self,
        }
    }

    pub fn for_expr(self, expr: &plan::Expr) -> Self {
        match self.select_list {
            SelectList::AfterKeys { written_keys, .. } if written_keys.contains(&expr) => self.for_aggregate(),
            _ => self,
        }
    }
}

impl Outer<'_> {
    /// A value of the enclosing row, as the subquery reads it.
    pub fn parameter(&self, value: Expr) -> Expr {
        let mut parameters = self.parameters.borrow_mut();
        let known = parameters.iter().find(|parameter| parameter.value == value).map(|known| known.column.clone());
        let column: Column = known.unwrap_or_else(|| {
            let parameter = Definition::of(value.clone());
            parameters.push(parameter.clone());
            parameter.column
        });
        Expr::new(Op::Outer(column), value.data_type().clone(), value.nullable())
    }
}
