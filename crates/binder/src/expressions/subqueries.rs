//! Subqueries within expressions. Each is bound as a function of what it reads from the enclosing row.

use std::cell::RefCell;

use datafusion_expr::Operator;
use itertools::Itertools;
use unskew_functions::coercion::wider;
use unskew_functions::{Builder, Expr};
use unskew_plan::{self as plan, Relation, Result, Type, fail};

use crate::binder::Binder;
use crate::conditions::*;
use crate::names::{Names, Outer};
use crate::scope::Rows;
use crate::subqueries::Subquery;
use crate::tree::{Definition, Output};

impl Binder<'_> {
    /// A relation that may read the enclosing row, and what it reads of it.
    pub fn correlated(&self, query: &Relation, names: &Names) -> Result<(Rows, Vec<Definition>)> {
        let outer = Outer { names: Names { variables: &[], ..*names }, parameters: RefCell::default() };
        let rows = Binder { outer: Some(&outer), windows: &[], ..*self }.relation(query)?;
        let read = rows.plan.outer_references();
        let parameters = outer.parameters.take().into_iter().filter(|parameter| read.contains(&parameter.column));
        Ok((rows, parameters.collect()))
    }

    fn subquery(&self, query: &Relation, names: &Names) -> Result<(Output, Vec<Definition>)> {
        let (rows, parameters) = self.correlated(query, names)?;
        if rows.plan.traits.is_recursive {
            return fail!(PLACE, "a recursive table cannot be read in a subquery of its own definition");
        }
        Ok((rows.output(), parameters))
    }

    pub(super) fn scalar_subquery(&self, query: &Relation, builder: &Builder, names: &Names) -> Result<Expr> {
        let (rows, parameters) = self.subquery(query, names)?;
        if rows.values.len() != 1 {
            return fail!(
                SCALAR_SUBQUERY_RETURN_MORE_THAN_ONE_OUTPUT_COLUMN,
                "a subquery that is used as a value must have one column, not {}",
                rows.values.len()
            );
        }
        Ok(Subquery::value(rows, parameters, builder.position.clone()))
    }

    pub(super) fn exists(&self, query: &Relation, names: &Names) -> Result<Expr> {
        let (rows, parameters) = self.subquery(query, names)?;
        Ok(Subquery::exists(rows.plan, parameters))
    }

    pub(super) fn in_subquery(
        &self,
        values: &[plan::Expr],
        query: &Relation,
        builder: &Builder,
        names: &Names,
    ) -> Result<Expr> {
        let mut values: Vec<Expr> = values.iter().map(|value| self.expr(value, names)).try_collect()?;
        let (rows, parameters) = self.subquery(query, names)?;
        if let ([row], 2..) = (&values[..], rows.values.len())
            && let Type::Struct(fields) = row.data_type()
            && matches!(row.op(), unskew_functions::Op::Kernel { .. })
        {
            // A DataFrame writes `(a, b)` as a struct.
            values = (0..fields.len()).map(|position| builder.member(row.clone(), position)).try_collect()?;
        }
        if values.len() != rows.values.len() {
            let left = values.len();
            let right = rows.values.len();
            return fail!(
                IN_SUBQUERY_LENGTH_MISMATCH,
                "IN has {left} value(s) on its left, and {right} column(s) on its right"
            );
        }
        let mut sought = Vec::new();
        let mut members = Vec::new();
        for (value, member) in values.into_iter().zip(rows.values) {
            let (a, b) = (value.data_type().clone(), member.data_type().clone());
            let common = wider(&a, &b, self.semantics()).or_else(|| a.has_same_shape(&b).then(|| a.as_nullable()));
            let Some(common) = common else {
                return fail!(IN_SUBQUERY_DATA_TYPE_MISMATCH, "IN cannot look for {} among {}", a.sql(), b.sql());
            };
            let [value, member] =
                builder.comparable(builder.cast(value, &common)?, Operator::Eq, builder.cast(member, &common)?)?;
            sought.push(value);
            members.push(member);
        }
        Ok(Subquery::membership(sought, Output { plan: rows.plan, values: members }, parameters))
    }
}
