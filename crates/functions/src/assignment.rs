//! Store assignment: how a value that is inserted gets its column's type.

use std::cmp::Ordering;
use std::slice;

use unskew_plan::{CastMode, Field, Result, StoreAssignment, Type, fail};
use unskew_values::cast::{can_store, can_widen};
use unskew_values::json_schema;

use crate::builder::Builder;
use crate::conditions::{CANNOT_FIND_DATA, CANNOT_SAFELY_CAST, EXTRA_STRUCT_FIELDS, STRUCT_MISSING_FIELDS};
use crate::expr::Expr;
use crate::kernel::storing::{FIT, STORE_CAST};

impl Builder<'_> {
    /// A value as a table's column stores it. The members of structs are paired by position, or else by name.
    pub fn assign(&self, value: Expr, column: &Field, pairs_by_name: bool) -> Result<Expr> {
        let to = column.data_type.without_lengths();
        let arranged = self.arranged(value.data_type(), &to, &column.name, pairs_by_name)?;
        let value = if arranged == *value.data_type() { value } else { self.fitted(value, &column.name, arranged)? };
        let value = self.converted_for(value, &column.name, &to)?;
        if to == column.data_type { Ok(value) } else { self.fitted(value, &column.name, column.data_type.clone()) }
    }

    /// As [`assign`](Self::assign) by name, with NULL for the members that only the column's structs have.
    pub fn assign_filling(&self, value: Expr, column: &Field) -> Result<Expr> {
        let filled = self.filled(value.data_type(), &column.data_type.without_lengths());
        let value = if filled == *value.data_type() { value } else { self.fitted(value, &column.name, filled)? };
        self.assign(value, column, true)
    }

    fn filled(&self, from: &Type, to: &Type) -> Type {
        match (from, to) {
            (Type::Array { element, contains_null }, Type::Array { element: to, .. }) => {
                Type::array(self.filled(element, to), *contains_null)
            }
            (Type::Map { key, value, value_contains_null }, Type::Map { key: to_key, value: to_value, .. }) => {
                Type::map(self.filled(key, to_key), self.filled(value, to_value), *value_contains_null)
            }
            (Type::Struct(given), Type::Struct(wanted)) => {
                let is_same = |a: &Field, b: &Field| self.semantics.same_name(&a.name, &b.name);
                let own = given.iter().map(|given| match wanted.iter().find(|wanted| is_same(given, wanted)) {
                    Some(to) => Field { data_type: self.filled(&given.data_type, &to.data_type), ..given.clone() },
                    None => given.clone(),
                });
                let is_missing = |wanted: &&Field| wanted.nullable && !given.iter().any(|given| is_same(given, wanted));
                Type::structure(own.chain(wanted.iter().filter(is_missing).cloned()))
            }
            _ => from.clone(),
        }
    }

    fn converted_for(&self, value: Expr, column: &str, to: &Type) -> Result<Expr> {
        let from = value.data_type();
        let is_lossless = can_widen(from, to);
        match self.semantics.store_assignment {
            StoreAssignment::Legacy => self.cast_in(CastMode::Legacy, value, to),
            _ if is_lossless => self.cast_in(CastMode::Ansi, value, to),
            StoreAssignment::Ansi if can_store(from, to) => {
                let nullable = value.nullable();
                self.kernel(STORE_CAST, vec![value, column.into()], to.clone(), nullable)
            }
            _ => {
                fail!(CANNOT_SAFELY_CAST, "{} cannot safely be stored in `{column}`, which is {}", from.sql(), to.sql())
            }
        }
    }

    fn fitted(&self, value: Expr, column: &str, to: Type) -> Result<Expr> {
        let result = to.without_lengths();
        let nullable = value.nullable();
        let wanted = json_schema::text(slice::from_ref(&Field::new(column, to, true)));
        self.kernel(FIT, vec![value, wanted.as_str().into()], result, nullable)
    }

    /// The value's type, with the members of its structs in the column's order.
    fn arranged(&self, from: &Type, to: &Type, column: &str, by_name: bool) -> Result<Type> {
        let part = |from: &Type, to: &Type| self.arranged(from, to, column, by_name);
        Ok(match (from, to) {
            (Type::Array { element, contains_null }, Type::Array { element: to, .. }) => {
                Type::array(part(element, to)?, *contains_null)
            }
            (Type::Map { key, value, value_contains_null }, Type::Map { key: to_key, value: to_value, .. }) => {
                Type::map(part(key, to_key)?, part(value, to_value)?, *value_contains_null)
            }
            (Type::Struct(given), Type::Struct(wanted)) => {
                let mut members = Vec::new();
                for (given, wanted) in self.paired(given, wanted, column, by_name)?.into_iter().zip(wanted.iter()) {
                    members.push(Field { data_type: part(&given.data_type, &wanted.data_type)?, ..given.clone() });
                }
                Type::structure(members)
            }
            _ => from.clone(),
        })
    }

    fn paired<'f>(&self, given: &'f [Field], wanted: &[Field], column: &str, by_name: bool) -> Result<Vec<&'f Field>> {
        let counts = format!("a struct in `{column}` has {} members, and the value {}", wanted.len(), given.len());
        let named = |wanted: &Field| {
            let found = given.iter().find(|given| self.semantics.same_name(&given.name, &wanted.name));
            found.ok_or_else(|| {
                CANNOT_FIND_DATA.error(format!("the value for `{column}` has no member `{}`", wanted.name))
            })
        };
        let paired = if by_name { wanted.iter().map(named).collect::<Result<_>>()? } else { given.iter().collect() };
        match given.len().cmp(&wanted.len()) {
            Ordering::Less => Err(STRUCT_MISSING_FIELDS.error(counts)),
            Ordering::Greater => Err(EXTRA_STRUCT_FIELDS.error(counts)),
            Ordering::Equal => Ok(paired),
        }
    }
}
