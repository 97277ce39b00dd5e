//! `df["x"]` means the column `x` of that DataFrame, whatever else has the name by now.

use itertools::Itertools;
use unskew_plan::{Error, PlanId, Relation, Result, fail};

use crate::binder::{Binder, Origin};
use crate::conditions::{AMBIGUOUS_COLUMN_REFERENCE, CANNOT_RESOLVE_DATAFRAME_COLUMN};
use crate::scope::{Attribute, Matches, Scope, Sight};

impl Binder<'_> {
    pub fn note_origin(&self, relation: &Relation, scope: &Scope) {
        if let Some(id) = relation.id {
            let origin = Origin { depth: self.depth, is_join_input: false, scope: scope.closed(Sight::Qualified) };
            self.notes.origins.borrow_mut().entry(id).or_default().push(origin);
        }
    }

    /// Marks the relation that was bound last.
    pub fn note_join_input(&self, relation: &Relation) {
        let mut origins = self.notes.origins.borrow_mut();
        if let Some(origin) = relation.id.and_then(|id| origins.get_mut(&id)?.last_mut()) {
            origin.is_join_input = true;
        }
    }

    /// The column of a scope that a DataFrame has under a name.
    pub(super) fn find_from<'s>(
        &self,
        id: PlanId,
        name: &[String],
        scope: &'s Scope,
        reach: Sight,
    ) -> Result<Option<Matches<'s>>> {
        let origins = self.notes.origins.borrow();
        let mut places = Vec::new();
        for origin in origins.get(&id).into_iter().flatten() {
            let Some(theirs) = origin.scope.find(name, Sight::Qualified, self.semantics()) else { continue };
            let their = theirs.only(name)?;
            if let Some(ours) = scope.within(reach).find(|ours| ours.identity == their.identity) {
                places.push((origin, ours, theirs.parts));
            }
        }
        // In a self join, a DataFrame that is joined as it is wins over its copies further down.
        let nearest = places.iter().copied().min_set_by_key(|(origin, ..)| origin.depth);
        let chosen = if nearest.iter().all(|(origin, ..)| origin.is_join_input) { nearest } else { places };
        match chosen.iter().unique_by(|(_, ours, _)| &ours.identity).collect_vec()[..] {
            [] => Ok(None),
            [(_, attribute, parts)] => Ok(Some(Matches { attributes: vec![attribute], parts: *parts })),
            _ => fail!(
                AMBIGUOUS_COLUMN_REFERENCE,
                "`{}` is ambiguous; give each DataFrame an alias, and name the column as alias.column",
                name.join(".")
            ),
        }
    }

    /// What `df["*"]` stands for.
    pub(super) fn all_from(&self, id: PlanId, scope: &Scope) -> Result<Vec<Attribute>> {
        let origins = self.notes.origins.borrow();
        let ours = |origin: &Origin| -> Option<Vec<Attribute>> {
            let ours = |their: &Attribute| scope.within(Sight::Qualified).find(|ours| ours.identity == their.identity);
            origin.scope.shown().map(|their| Some(ours(their)?.with_sight(Sight::Shown))).collect()
        };
        let places = origins.get(&id).into_iter().flatten().sorted_by_key(|origin| origin.depth);
        places.filter_map(ours).next().ok_or_else(|| not_here("*"))
    }

    /// `None` if the DataFrame itself has no such column.
    pub(super) fn missing_from(&self, id: PlanId, name: &[String]) -> Option<Error> {
        let has_it = |origin: &Origin| origin.scope.find(name, Sight::Qualified, self.semantics()).is_some();
        self.notes
            .origins
            .borrow()
            .get(&id)
            .is_none_or(|places| places.iter().any(has_it))
            .then(|| not_here(&name.join(".")))
    }
}

fn not_here(name: &str) -> Error {
    CANNOT_RESOLVE_DATAFRAME_COLUMN
        .error(format!("`{name}` was taken from a DataFrame whose column does not reach this step"))
}
