//! `WITH RECURSIVE t AS (anchor UNION ALL round)`. Each round reads the rows that the one before gave.

use std::ops::ControlFlow;

use datafusion_common::JoinType;
use itertools::Itertools;
use unskew_functions::{Column, Expr};
use unskew_plan::relation::{CommonTable, SetOperation, SetOperator, Step};
use unskew_plan::{Relation, RelationKind, Result, fail};

use super::set_operations::{self, union_columns};
use super::steps::alias;
use crate::binder::{Binder, CommonTables, Meaning};
use crate::conditions::*;
use crate::scope::{Attribute, Rows};
use crate::tree::{Node, Plan, Recursion, StepId};

impl Binder<'_> {
    pub(super) fn recursive_query(&self, query: &Relation, table: &CommonTable) -> Result<Rows> {
        match &query.kind {
            RelationKind::SetOperation(union) if union.operator == SetOperator::Union => self.recursion(union, table),
            RelationKind::Step(input, Step::With { tables, is_recursive }) => {
                let unfinished = CommonTables::only(&table.name, Meaning::Unfinished, self.common_tables);
                let binder = Binder { common_tables: Some(&unfinished), ..*self };
                binder.with_tables(tables, *is_recursive, &|binder| binder.recursive_query(input, table))
            }
            _ => self.without_itself(query, table),
        }
    }

    fn without_itself(&self, query: &Relation, table: &CommonTable) -> Result<Rows> {
        let unfinished = CommonTables::only(&table.name, Meaning::Unfinished, self.common_tables);
        alias(Binder { common_tables: Some(&unfinished), ..*self }.relation(query)?, None, &None, &table.columns)
    }

    fn recursion(&self, union: &SetOperation, table: &CommonTable) -> Result<Rows> {
        let anchor = self.without_itself(&union.left, table)?;
        let previous_round = StepId::next();
        let column = |it: &Attribute| Expr::column(Column::new(&it.name), it.data_type().clone(), true);
        let columns = anchor.scope.shown().map(column).collect_vec();
        let scope = anchor.scope.with_values(columns.iter().cloned());
        let rows = Rows { plan: Node::PreviousRound { id: previous_round, columns }.into(), scope };
        let itself = CommonTables::only(&table.name, Meaning::Rows(rows), self.common_tables);
        let round = Binder { common_tables: Some(&itself), ..*self }.relation(&union.right)?;

        let anchor_types = anchor.scope.shown().map(|column| column.data_type().clone()).collect_vec();
        let (anchor, round) = self.with_common_types(anchor, round)?;
        if !round.plan.traits.is_recursive {
            let rows = set_operations::union(anchor, round);
            return if union.is_all { Ok(rows) } else { self.distinct(rows) };
        }
        if !union.is_all {
            return fail!(UNION_NOT_SUPPORTED_IN_RECURSIVE_CTE, "a recursive table needs UNION ALL, not UNION");
        }
        if let Some((widened, own)) =
            anchor.scope.shown().zip(&anchor_types).find(|(it, own)| !it.data_type().is_same(own))
        {
            let name = &widened.name;
            let own = own.sql();
            let wider = widened.data_type().sql();
            return fail!(
                CANNOT_MERGE_INCOMPATIBLE_DATA_TYPE,
                "`{name}` starts as {own}, and the recursion makes it {wider}; cast it at the start"
            );
        }
        check_place(&round.plan)?;

        let columns = union_columns(&anchor.scope, &round.scope);
        let scope = anchor.scope.with_values(columns.iter().cloned());
        let recursion = Recursion {
            id: StepId::next(),
            anchor: anchor.output(),
            round: round.output(),
            previous_round,
            columns,
            max_levels: table.max_level.or(self.semantics().recursion_levels),
            max_rows: self.semantics().recursion_rows,
        };
        Ok(Rows { plan: Node::Recursion(recursion).into(), scope })
    }
}

/// A round cannot depend on a row's absence from the one before, or on a total of it: a later round would change that.
fn check_place(round: &Plan) -> Result<()> {
    let mut is_misplaced = false;
    round.visit(&mut |plan| {
        if !plan.traits.is_recursive {
            return ControlFlow::Break(());
        }
        is_misplaced |= match plan.node() {
            Node::Aggregate { aggregates, .. } => !aggregates.is_empty(),
            Node::Window(..) | Node::Sort(..) => true,
            Node::Join { kind: JoinType::Inner, .. } => false,
            Node::Join { kind: JoinType::Full, .. } => true,
            Node::Join { kind: JoinType::Right, left, .. } => left.traits.is_recursive,
            Node::Join { right, .. } => right.traits.is_recursive,
            _ => false,
        };
        ControlFlow::Continue(())
    });
    if is_misplaced {
        return fail!(
            PLACE,
            "a recursive table cannot read itself beneath an aggregate, a window or a sort, or on the optional side of a join"
        );
    }
    Ok(())
}
