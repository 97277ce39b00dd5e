//! The steps of a DataFrame that SQL has no clause for.

use itertools::Itertools;
use unskew_functions::{Column, Expr};
use unskew_plan::relation::DataFrameStep;
use unskew_plan::{self as plan, ExprKind, Handle, Parts, Result, fail};

use super::select::Clauses;
use super::set_operations::with_values;
use crate::binder::Binder;
use crate::conditions::NULLABLE_COLUMN_OR_FIELD;
use crate::conditions::*;
use crate::idioms::row_number;
use crate::names::Names;
use crate::scope::Sight;
use crate::scope::{Attribute, Rows, Scope};
use crate::tree::{Definition, Node, Plan, Together};

impl Binder<'_> {
    pub(super) fn data_frame_step(&self, rows: Rows, step: &DataFrameStep) -> Result<Rows> {
        match step {
            DataFrameStep::WithColumns(columns) => {
                self.with_time_window(rows, &Clauses::new(columns, None), |binder, rows| {
                    binder.with_columns(rows, columns)
                })
            }
            DataFrameStep::Rename(pairs) => Ok(self.rename(rows, pairs)),
            DataFrameStep::Drop { names, columns } => self.drop_columns(rows, names, columns),
            DataFrameStep::DropDuplicates(names) => self.drop_duplicates(rows, names),
            DataFrameStep::FillNulls { columns, values } => self.fill_nulls(rows, columns, values),
            DataFrameStep::DropNulls { columns, least } => self.drop_nulls(rows, columns, *least),
            DataFrameStep::Replace { columns, pairs } => self.replace(rows, columns, pairs),
            DataFrameStep::Cached(cache) => self.cached(&rows, cache),
            DataFrameStep::To(columns) => self.reconcile(rows, columns),
        }
    }

    fn with_columns(&self, rows: Rows, columns: &[plan::Expr]) -> Result<Rows> {
        let same_name = |a: &Attribute, b: &Attribute| self.semantics().same_name(&a.name, &b.name);
        let mut list = self.select_list(columns, &rows.scope, false)?;
        let given = std::mem::take(&mut list.scope.0);
        if let Some([column, _]) = given.iter().array_combinations().find(|[a, b]| same_name(a, b)) {
            return fail!(COLUMN_ALREADY_EXISTS, "the column `{}` is given twice", column.name);
        }
        let kept_or_replaced =
            rows.scope.shown().map(|old| given.iter().find(|new| same_name(old, new)).unwrap_or(old));
        let added = given.iter().filter(|new| !rows.scope.shown().any(|old| same_name(old, new)));
        list.scope.0 = kept_or_replaced.chain(added).cloned().collect();
        self.finish_select(list, rows, &Clauses::new(columns, None))
    }

    fn rename(&self, rows: Rows, pairs: &[(String, String)]) -> Rows {
        let mut shown = rows.scope.shown().cloned().collect_vec();
        let mut renamed = Vec::new();
        for column in &mut shown {
            let mut name = None;
            for (old, new) in pairs {
                if self.semantics().same_name(name.unwrap_or(&*column.name), old) {
                    name = Some(new);
                }
            }
            if let Some(name) = name {
                let definition = Definition::new(name, column.value.clone());
                *column = Attribute {
                    declared: column.declared.clone(),
                    metadata: column.metadata.clone(),
                    ..Attribute::of(&definition)
                };
                renamed.push(definition);
            }
        }
        Rows { scope: rows.scope.replaced_by(shown), plan: rows.plan.compute(renamed) }
    }

    fn drop_columns(&self, rows: Rows, names: &[String], columns: &[plan::Expr]) -> Result<Rows> {
        let mut dropped = names.iter().flat_map(|name| rows.scope.named(name, self.semantics())).cloned().collect_vec();
        for column in columns {
            let ExprKind::Name { parts, origin } = &column.kind else { continue };
            match self.name(parts, *origin, &Names::of(&rows.scope)) {
                Ok(found) => dropped.extend(found.attribute),
                Err(error)
                    if [NO_SUCH_COLUMN, NO_COLUMNS, CANNOT_RESOLVE_DATAFRAME_COLUMN].contains(error.condition()) => {}
                Err(error) => return Err(error),
            }
        }
        let kept = rows.scope.shown().filter(|column| !dropped.iter().any(|gone| gone.identity == column.identity));
        Ok(Rows { scope: rows.scope.replaced_by(kept.cloned().collect()), plan: rows.plan })
    }

    /// Numbering the rows of each key keeps a row whole, and a hot key's window is cut.
    fn drop_duplicates(&self, rows: Rows, names: &[String]) -> Result<Rows> {
        let mut keys = Scope::default();
        for name in names {
            let known = keys.0.len();
            keys.0.extend(rows.scope.named(name, self.semantics()).cloned());
            if keys.0.len() == known {
                let columns = rows.scope.shown().take(40).map(|column| &column.name).join(", ");
                return fail!(UNRESOLVED_COLUMN_AMONG_FIELD_NAMES, "there is no column `{name}`; there are {columns}");
            }
        }
        if rows.scope.shown().all(|column| keys.shown().any(|key| key.identity == column.identity)) {
            return self.distinct(rows);
        }
        let number = row_number(self.as_keys(&keys)?, Vec::new());
        let is_first = number.reference().equals(Expr::from(1i64));
        Ok(Rows { plan: Plan::from(Node::Window(rows.plan, vec![number])).filter(vec![is_first]), scope: rows.scope })
    }

    fn reconcile(&self, rows: Rows, wanted: &[plan::Field]) -> Result<Rows> {
        let mut definitions = Vec::new();
        let mut shown = Vec::new();
        for field in wanted {
            let name = std::slice::from_ref(&field.name);
            let found =
                rows.scope.find(name, Sight::Shown, self.semantics()).map(|found| found.only(name)).transpose()?;
            let value = match found {
                Some(column) if column.value.nullable() && !field.nullable => {
                    return fail!(NULLABLE_COLUMN_OR_FIELD, "`{}` may be NULL, and the schema says not", field.name);
                }
                Some(column) => self.builder().assign_filling(column.value.clone(), field)?,
                None if field.nullable => Expr::null(&field.data_type.without_lengths())?,
                None => return Err(rows.scope.unresolved(name)),
            };
            let definition = Definition::new(&field.name, value);
            let metadata = field.metadata.clone().or_else(|| found?.metadata.clone());
            shown.push(Attribute { metadata, ..Attribute::of(&definition) });
            definitions.push(definition);
        }
        Ok(Rows { scope: rows.scope.replaced_by(shown), plan: rows.plan.compute(definitions) })
    }

    fn cached(&self, Rows { plan, scope }: &Rows, cache: &Handle) -> Result<Rows> {
        let mut stored = self.bound(cache)?;
        stored.plan.parts = plan.parts.as_ref().map(|parts| parts.renamed(|_| None));
        // Files make every column nullable.
        let restored =
            |(stored, own): (Expr, Expr)| stored.converted(own.data_type().clone()).with_nullable(own.nullable());
        let values: Vec<_> = stored.scope.values().into_iter().zip(scope.values()).map(restored).collect();
        if let Some(hash) = partition_hash(plan, &scope.values(), &values)? {
            let column = hash.column.clone();
            stored.plan = stored.plan.compute(vec![hash]).together_by(column);
        }
        Ok(with_values(Rows { plan: stored.plan, scope: scope.clone() }, values))
    }
}

/// A cache does not store the hash that `repartition` divides by. It is computed again if the cache has its keys.
fn partition_hash(plan: &Plan, columns: &[Expr], stored: &[Expr]) -> Result<Option<Definition>> {
    let mut numbers =
        plan.together.iter().filter_map(Together::column).chain(plan.parts.iter().filter_map(Parts::column));
    let Some(hash) = numbers.next().and_then(|column| plan.definition_of(column)) else { return Ok(None) };
    let place = |part: &Expr| columns.iter().position(|column| column == part);
    let has_key = |key: &&Column| columns.iter().any(|column| column.as_column() == Some(key));
    if !hash.columns().iter().all(has_key) {
        return Ok(None);
    }
    Ok(Some(Definition::new("keys", hash.replace(&mut |part| Ok(place(part).map(|at| stored[at].clone())))?)))
}
