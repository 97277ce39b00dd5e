//! The state of lowering one plan, and the columns that are needed of each node.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use datafusion_expr as df;
use datafusion_expr::LogicalPlan;
use unskew_functions::{Column, Expr};
use unskew_plan::Result;

use super::demands::{Demand, Results, Sharing};
use crate::optimizer::bounding_merges;
use crate::tree::{Definition, StepId};

pub type Needed = BTreeSet<Column>;

pub struct Lowering<'a> {
    pub(super) sharing: &'a Sharing,
    pub(super) results: &'a Results,
    /// The steps that the plans so far wait for.
    pub demands: BTreeMap<StepId, Demand>,
    /// Those of them that were met since this was last cleared.
    pub steps_read: Vec<StepId>,
    pub(super) names: HashMap<Column, String>,
}

/// A plan of DataFusion's, and which of our columns it has. It may have more than were needed.
pub struct Lowered {
    pub(super) plan: LogicalPlan,
    pub(super) columns: Vec<Column>,
}

pub fn projection(input: LogicalPlan, values: Vec<df::Expr>) -> Result<LogicalPlan> {
    Ok(LogicalPlan::Projection(df::Projection::try_new(values, Arc::new(bounding_merges(input)))?))
}

pub fn union(mut inputs: Vec<LogicalPlan>) -> Result<LogicalPlan> {
    if inputs.len() == 1 {
        return Ok(inputs.remove(0));
    }
    Ok(LogicalPlan::Union(df::Union::try_new_with_loose_types(inputs.into_iter().map(Arc::new).collect())?))
}

pub fn live<'a>(definitions: &'a [Definition], needed: &Needed) -> Vec<&'a Definition> {
    definitions.iter().filter(|definition| needed.contains(&definition.column)).collect()
}

pub fn without(needed: &Needed, definitions: &[Definition]) -> Needed {
    let mut rest = needed.clone();
    for definition in definitions {
        rest.remove(&definition.column);
    }
    rest
}

pub fn with_reads<'a>(needed: &Needed, exprs: impl IntoIterator<Item = &'a Expr>) -> Needed {
    let mut all = needed.clone();
    all.extend(exprs.into_iter().flat_map(Expr::columns).cloned());
    all
}
