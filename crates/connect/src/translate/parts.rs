//! `repartition`, `coalesce` and hints.

use unskew_plan::relation::{Distribution, Step};
use unskew_plan::{Class, Condition, Relation, Result, fail};

use super::translator::Translator;
use crate::proto;
use crate::proto::expression::ExprType;

impl Translator {
    pub(super) fn hint(&mut self, message: &proto::Hint) -> Result<Relation> {
        let asked = Distribution::of_hint(&message.name, self.expressions(&message.parameters)?);
        Ok(self.input(&message.input)?.then(Step::Distribute(asked)))
    }

    pub(super) fn repartition(&mut self, message: &proto::Repartition) -> Result<Relation> {
        let count = positive(message.num_partitions)?;
        let asked = match message.shuffle() {
            true => Distribution::Hashed { keys: Vec::new(), count: Some(count) },
            false => Distribution::Coalesced(count),
        };
        Ok(self.input(&message.input)?.then(Step::Distribute(asked)))
    }

    pub(super) fn repartition_by(&mut self, message: &proto::RepartitionByExpression) -> Result<Relation> {
        let count = message.num_partitions.map(positive).transpose()?;
        let kinds = || message.partition_exprs.iter().filter_map(|key| key.expr_type.as_ref());
        let order =
            |kind: &ExprType| if let ExprType::SortOrder(order) = kind { Some((**order).clone()) } else { None };
        let order: Vec<_> = kinds().filter_map(order).collect();
        let asked = match (kinds().next(), count) {
            (Some(ExprType::DirectShufflePartitionId(id)), Some(count)) => {
                Distribution::ById { id: self.operand(&id.child)?, count }
            }
            (Some(_), _) if order.len() == kinds().count() => {
                Distribution::InRanges { keys: self.sort_keys(&order)?, count }
            }
            _ => Distribution::Hashed { keys: self.expressions(&message.partition_exprs)?, count },
        };
        Ok(self.input(&message.input)?.then(Step::Distribute(asked)))
    }
}

fn positive(count: i32) -> Result<u32> {
    match count {
        1.. => Ok(count.unsigned_abs()),
        _ => fail!(Condition::unnamed(Class::IllegalArgument), "there cannot be {count} partitions"),
    }
}
