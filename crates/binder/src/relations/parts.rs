//! `repartition`, `coalesce` and their like. They only note [`Parts`] on a plan.
//!
//! The column that numbers the parts is like any other, so it is computed only if a write or a row id asks for it.

use unskew_functions::{Expr, Modifiers, Window};
use unskew_plan::relation::Distribution;
use unskew_plan::{self as plan, Parts, Result, Type};

use crate::binder::Binder;
use crate::expressions::Clause;
use crate::names::Names;
use crate::tree::{Definition, Node, Plan};

impl Binder<'_> {
    pub(super) fn distribute(&self, plan: Plan, asked: &Distribution, names: &Names) -> Result<Plan> {
        let builder = self.builder();
        let bind = |key| self.plain(key, Clause::Other, names);
        // Without keys, or with some that have no hash, any even division will do.
        let hash_of = |keys: Vec<Expr>| {
            let keys = keys.into_iter().map(|key| builder.key(key)).collect::<Result<Vec<_>>>();
            keys.and_then(|keys| builder.call("hash", keys)).ok()
        };
        let (count, number) = match asked {
            Distribution::Unchanged => return Ok(plan),
            Distribution::Coalesced(count) => return self.coalesce(plan, *count),
            Distribution::AsBeforeSort => {
                let Node::Sort(input, _) = plan.node() else { return Ok(plan) };
                let input = input.clone();
                return Ok(plan.placed_like(&input));
            }
            Distribution::Hashed { keys, count } => (*count, hash_of(keys.iter().map(bind).collect::<Result<_>>()?)),
            Distribution::ById { id, count } => {
                let id = builder.call("coalesce", [builder.cast(bind(id)?, &Type::Int)?, 0.into()])?;
                (Some(*count), Some(id))
            }
            Distribution::InRanges { keys, count } => {
                keys.iter().try_for_each(|key| bind(&key.value).map(drop))?;
                match count {
                    Some(count) => (Some(*count), Some(self.range_number(keys, *count, names)?)),
                    None => (None, hash_of(keys.iter().map(|key| bind(&key.value)).collect::<Result<_>>()?)),
                }
            }
        };
        match (count, number.filter(|number| !number.is_volatile() && self.outer.is_none())) {
            (Some(count @ 2..), Some(number)) => {
                self.numbered_parts(plan, count, builder.call("pmod", [number, i64::from(count).into()])?)
            }
            (None, Some(hash)) => {
                let hash = Definition::new("keys", hash);
                let column = hash.column.clone();
                Ok(self.compute(plan, vec![hash])?.in_parts(None).together_by(column))
            }
            _ => Ok(plan.in_parts(count.map(Parts::Even))),
        }
    }

    /// Rows with equal keys have one rank, and so share a range.
    fn range_number(&self, keys: &[plan::SortKey], count: u32, names: &Names) -> Result<Expr> {
        let builder = self.builder();
        let over = |name, arguments, order_by| {
            let definition = plan::WindowDefinition { order_by, ..plan::WindowDefinition::default() };
            let window: Window = self.window(&plan::Window::Defined(definition), names)?;
            builder.apply(
                builder.registry.find(name)?,
                arguments,
                Modifiers { window: Some(window), ..Modifiers::default() },
                None,
            )
        };
        let earlier = builder.call("-", [over("rank", Vec::new(), keys.to_vec())?, 1i64.into()])?;
        let rows = over("count", vec![Expr::from(1).into()], Vec::new())?;
        builder.call("div", [builder.call("*", [earlier, i64::from(count).into()])?, rows])
    }

    fn coalesce(&self, plan: Plan, most: u32) -> Result<Plan> {
        match plan.parts.clone() {
            Some(parts) if parts.count() <= most => Ok(plan),
            Some(Parts::Numbered(count, column)) if most > 1 => {
                self.sliced(plan, Expr::column(column, Type::Int, false), count.into(), most)
            }
            Some(Parts::Even(_) | Parts::Numbered(..)) => Ok(plan.in_parts(Some(Parts::Even(most)))),
            Some(Parts::AtMost(_)) | None => Ok(plan.in_at_most(most)),
        }
    }

    /// As Spark slices a range, or merges partitions: part `i` starts at the place `i * places / count`.
    pub(super) fn sliced(&self, plan: Plan, place: Expr, places: i64, count: u32) -> Result<Plan> {
        if count == 1 || places == 0 || places.checked_mul(count.into()).is_none() {
            return Ok(plan.in_parts(Some(Parts::Even(count))));
        }
        let builder = self.builder();
        let end = builder.call("*", [builder.call("+", [place, 1i64.into()])?, i64::from(count).into()])?;
        self.numbered_parts(plan, count, builder.call("div", [builder.call("-", [end, 1i64.into()])?, places.into()])?)
    }

    fn numbered_parts(&self, plan: Plan, count: u32, number: Expr) -> Result<Plan> {
        let number = Definition::new("part", self.builder().cast(number, &Type::Int)?);
        let parts = Parts::Numbered(count, number.column.clone());
        Ok(self.compute(plan, vec![number])?.in_parts(Some(parts)))
    }
}
