//! The steps with two inputs.

use unskew_plan::relation::{Join, JoinCriteria, JoinKind, Pairing, SetOperation, SetOperator};
use unskew_plan::{Relation, RelationKind, Result, fail};

use super::translator::Translator;
use crate::conditions::{INVALID, known, unsupported};
use crate::proto::{self, join::JoinType, set_operation::SetOpType};

impl Translator {
    pub(super) fn join(&mut self, message: &proto::Join) -> Result<Relation> {
        if message.join_data_type.is_some() {
            return unsupported("joinWith");
        }
        let criteria = match (&message.join_condition, &message.using_columns[..]) {
            (None, []) => JoinCriteria::None,
            (Some(condition), []) => JoinCriteria::On(self.expression(condition)?),
            (None, names) => JoinCriteria::Using(names.to_vec()),
            (Some(_), _) => return fail!(INVALID, "a join has a condition or a list of columns, and not both"),
        };
        let left = self.input(&message.left)?;
        let right = self.input(&message.right)?;
        let kind = join_kind(message.join_type)?;
        Ok(RelationKind::Join(Box::new(Join { left, right, kind, criteria, is_lateral: false })).into())
    }

    pub(super) fn lateral_join(&mut self, message: &proto::LateralJoin) -> Result<Relation> {
        let criteria = match &message.join_condition {
            Some(condition) => JoinCriteria::On(self.expression(condition)?),
            None => JoinCriteria::None,
        };
        let left = self.input(&message.left)?;
        let right = self.input(&message.right)?;
        let kind = join_kind(message.join_type)?;
        Ok(RelationKind::Join(Box::new(Join { left, right, kind, criteria, is_lateral: true })).into())
    }

    pub(super) fn set_operation(&mut self, message: &proto::SetOperation) -> Result<Relation> {
        let operator = match known(message.set_op_type)? {
            SetOpType::Union => SetOperator::Union,
            SetOpType::Intersect => SetOperator::Intersect,
            SetOpType::Except => SetOperator::Except,
            SetOpType::Unspecified => return fail!(INVALID, "a set operation does not say which it is"),
        };
        let pairing = match (operator, message.by_name(), message.allow_missing_columns()) {
            (_, false, false) => Pairing::ByPosition,
            (SetOperator::Union, true, false) => Pairing::ByName,
            (SetOperator::Union, true, true) => Pairing::ByNameOrNull,
            _ => return fail!(INVALID, "only unionByName pairs columns by name, or allows missing ones"),
        };
        let left = self.input(&message.left_input)?;
        let right = self.input(&message.right_input)?;
        let operation = SetOperation { left, right, operator, is_all: message.is_all(), pairing };
        Ok(RelationKind::SetOperation(Box::new(operation)).into())
    }
}

fn join_kind(number: i32) -> Result<JoinKind> {
    Ok(match known(number)? {
        JoinType::Inner | JoinType::Cross => JoinKind::Inner,
        JoinType::LeftOuter => JoinKind::Left,
        JoinType::RightOuter => JoinKind::Right,
        JoinType::FullOuter => JoinKind::Full,
        JoinType::LeftSemi => JoinKind::Semi,
        JoinType::LeftAnti => JoinKind::Anti,
        JoinType::Unspecified => return fail!(INVALID, "a join does not say of which type it is"),
    })
}
