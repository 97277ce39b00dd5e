//! Binds each kind of relation to a plan and a scope.

mod changes;
mod common_tables;
mod data_frame;
mod generators;
mod grouping;
mod groups;
mod joins;
mod missing_values;
mod parts;
mod pipes;
mod pivot;
mod positions;
mod preparation;
mod python;
mod python_tables;
mod recursion;
mod select;
mod select_list;
mod set_operations;
mod sources;
mod steps;
mod time_windows;
mod union_by_name;
mod unpivot;
mod window_sizes;

use unskew_plan::relation::Step;
use unskew_plan::{Relation, RelationKind, Result};

use self::select::Select;
use crate::binder::Binder;
use crate::scope::{Rows, Scope};
use crate::tree::Node;

impl Binder<'_> {
    #[recursive::recursive]
    pub fn relation(&self, relation: &Relation) -> Result<Rows> {
        let rows = self.deeper().relation_kind(relation).map_err(|error| error.at(&relation.position))?;
        self.note_origin(relation, &rows.scope);
        if self.outer.is_none() {
            self.notes.file_facts.set(rows.plan.traits.file_facts);
        }
        Ok(rows)
    }

    fn deeper(&self) -> Self {
        Self { depth: self.depth + 1, ..*self }
    }

    fn relation_kind(&self, relation: &Relation) -> Result<Rows> {
        if let Some(select) = Select::of(relation) {
            return self.select(&select);
        }
        match &relation.kind {
            RelationKind::OneRow => Ok(Rows { plan: Node::OneRow.into(), scope: Scope::default() }),
            RelationKind::Table { name, options, as_of } => {
                let instant = as_of.as_ref().map(|instant| self.instant_option(instant)).transpose()?;
                self.table(name, &options.iter().cloned().chain(instant).collect::<Vec<_>>(), &relation.position)
            }
            RelationKind::Changes(changes) => self.changes(changes),
            RelationKind::Bound(handle) => self.bound(handle),
            RelationKind::Values(rows) => self.values(rows),
            RelationKind::Function(call) => self.table_function(call, &relation.position),
            RelationKind::Join(join) => self.join(join),
            RelationKind::SetOperation(operation) => self.set_operation(operation),
            RelationKind::Step(input, Step::With { tables, is_recursive }) => {
                self.with_tables(tables, *is_recursive, &|binder| binder.relation(input))
            }
            RelationKind::Step(input, Step::Windows(named)) => {
                Binder { windows: &[self.windows, named].concat(), ..*self }.relation(input)
            }
            RelationKind::Step(input, step) => self.step(input, step),
        }
    }
}
