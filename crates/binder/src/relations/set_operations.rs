//! `UNION`, `INTERSECT`, `EXCEPT` and `DISTINCT`.
//!
//! `INTERSECT` is a semi join and `EXCEPT` an anti join. With `ALL`, equal rows are first numbered, so that the third `x`
//! on the left meets only the third on the right. That also spreads a hot row over the join's tasks.

use crate::conditions::SET_OPERATION_ON_VARIANT_TYPE;
use datafusion_common::JoinType;
use itertools::Itertools;
use unskew_functions::coercion::wider;
use unskew_functions::{Column, Expr};
use unskew_plan::relation::{Pairing, SetOperation, SetOperator};
use unskew_plan::{RelationKind, Result, Type, fail};

use crate::binder::Binder;
use crate::conditions::*;
use crate::idioms::{all_equal, row_number};
use crate::scope::{Attribute, Rows, Scope};
use crate::tree::{Definition, Node, Output};

impl Binder<'_> {
    pub(super) fn set_operation(&self, operation: &SetOperation) -> Result<Rows> {
        let (left, right) = self.operands(operation)?;
        match (operation.operator, operation.is_all) {
            (SetOperator::Union, true) => Ok(union(left, right)),
            (SetOperator::Union, false) => self.distinct(union(left, right)),
            (SetOperator::Intersect, is_all) => self.match_rows(left, JoinType::LeftSemi, right, is_all),
            (SetOperator::Except, is_all) => self.match_rows(left, JoinType::LeftAnti, right, is_all),
        }
    }

    /// The two sides, with the same types in the same places.
    #[recursive::recursive]
    fn operands(&self, operation: &SetOperation) -> Result<(Rows, Rows)> {
        let is_distinct_union = |it: &SetOperation| it.operator == SetOperator::Union && !it.is_all;
        let left = match &operation.left.kind {
            // A chain of unions needs its duplicates removed only at the end.
            RelationKind::SetOperation(inner) if is_distinct_union(operation) && is_distinct_union(inner) => {
                self.operands(inner).map(|(left, right)| union(left, right))?
            }
            _ => self.relation(&operation.left)?,
        };
        let right = self.relation(&operation.right)?;
        match operation.pairing {
            Pairing::ByPosition => self.with_common_types(left, right),
            pairing => {
                let (left, right) = self.paired_by_name(left, right, pairing == Pairing::ByNameOrNull)?;
                self.with_common_types(left, right)
            }
        }
    }

    pub(super) fn with_common_types(&self, left: Rows, right: Rows) -> Result<(Rows, Rows)> {
        let (ours, theirs) = (left.scope.values(), right.scope.values());
        if ours.len() != theirs.len() {
            return fail!(
                NUM_COLUMNS_DIFFER,
                "one side of the set operation has {} column(s), and the other {}",
                ours.len(),
                theirs.len()
            );
        }
        let mut types = Vec::new();
        for (index, (a, b)) in ours.iter().map(Expr::data_type).zip(theirs.iter().map(Expr::data_type)).enumerate() {
            let Some(common) = wider(a, b, self.semantics()).or_else(|| a.has_same_shape(b).then(|| a.as_nullable()))
            else {
                return fail!(
                    INCOMPATIBLE_COLUMN_TYPE,
                    "column {} of the set operation is {} on one side and {} on the other",
                    index + 1,
                    a.sql(),
                    b.sql()
                );
            };
            types.push(common);
        }
        Ok((self.with_types(left, &types)?, self.with_types(right, &types)?))
    }

    pub(super) fn with_types(&self, rows: Rows, types: &[Type]) -> Result<Rows> {
        let values = rows.scope.values().into_iter().zip(types).map(|(value, to)| self.builder().cast(value, to));
        Ok(with_values(rows.clone(), values.try_collect()?))
    }

    pub(super) fn distinct(&self, rows: Rows) -> Result<Rows> {
        let keys = self.as_keys(&rows.scope)?.into_iter().map(Definition::of).collect_vec();
        let scope = rows.scope.with_values(keys.iter().map(Definition::reference));
        let plan = if keys.is_empty() { rows.plan.limit(0, Some(1)) } else { rows.plan.aggregate(keys, Vec::new()) };
        Ok(Rows { plan, scope })
    }

    pub(super) fn as_keys(&self, scope: &Scope) -> Result<Vec<Expr>> {
        let key = |column: &Attribute| {
            if column.data_type().has_variant() {
                let name = &column.name;
                return fail!(SET_OPERATION_ON_VARIANT_TYPE, "`{name}` holds variants, which cannot be compared");
            }
            if column.data_type().contains(&|part| matches!(part, Type::Map { .. })) {
                return fail!(
                    SET_OPERATION_ON_MAP_TYPE,
                    "`{}` holds maps, which DISTINCT and set operations cannot compare",
                    column.name
                );
            }
            self.builder().key(column.value.clone())
        };
        scope.shown().map(key).collect()
    }

    fn match_rows(&self, left: Rows, kind: JoinType, right: Rows, is_all: bool) -> Result<Rows> {
        let left = if is_all { left } else { self.distinct(left)? };
        let side = |rows: &Rows| {
            let mut keyed = with_values(rows.clone(), self.as_keys(&rows.scope)?).output();
            if is_all {
                let number = row_number(keyed.values.clone(), Vec::new());
                keyed.values.push(number.reference());
                keyed.plan = Node::Window(keyed.plan, vec![number]).into();
            }
            Result::<Output>::Ok(keyed)
        };
        let (ours, theirs) = (side(&left)?, side(&right)?);
        let plan = ours.plan.join(kind, theirs.plan, all_equal(&ours.values, &theirs.values));
        let nullable = |(ours, theirs): (Expr, Expr)| {
            ours.with_nullable(ours.nullable() && (kind == JoinType::LeftAnti || theirs.nullable()))
        };
        Ok(Rows {
            plan,
            scope: left.scope.with_values(left.scope.values().into_iter().zip(right.scope.values()).map(nullable)),
        })
    }
}

/// The same columns with other values, which are computed unless they are columns already.
pub(super) fn with_values(rows: Rows, mut values: Vec<Expr>) -> Rows {
    let mut computed = Vec::new();
    for (value, column) in values.iter_mut().zip(rows.scope.shown()).filter(|(value, _)| value.as_column().is_none()) {
        computed.push(Definition::new(&column.name, value.clone()));
        *value = computed[computed.len() - 1].reference();
    }
    Rows { scope: rows.scope.with_values(values), plan: rows.plan.compute(computed) }
}

/// The columns of two sides that have the same types.
pub(super) fn union_columns(left: &Scope, right: &Scope) -> Vec<Expr> {
    let column = |(ours, theirs): (&Attribute, &Attribute)| {
        Expr::column(
            Column::new(&ours.name),
            ours.data_type().clone(),
            ours.value.nullable() || theirs.value.nullable(),
        )
    };
    left.shown().zip(right.shown()).map(column).collect()
}

pub(super) fn union(left: Rows, right: Rows) -> Rows {
    let branches_of = |rows: &Rows| match (rows.plan.node(), rows.output()) {
        (Node::Union { branches, columns }, output) if *columns == output.values => branches.clone(),
        (_, output) => vec![output],
    };
    let columns = union_columns(&left.scope, &right.scope);
    let scope = left.scope.with_values(columns.iter().cloned());
    Rows { plan: Node::Union { branches: [branches_of(&left), branches_of(&right)].concat(), columns }.into(), scope }
}
