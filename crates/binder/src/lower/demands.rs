//! The parts of a plan that must run ahead of it, and their results.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use datafusion_catalog::TableProvider;
use datafusion_common::ScalarValue;
use unskew_functions::Expr;
use unskew_plan::Position;

use crate::subqueries::visit_with_subqueries;
use crate::tree::{Node, Output, Plan, Shared, StepId};

/// A smaller plan is written out for each use, so that each use's filters reach its scans. Without a bound, a chain of
/// tables that each read the one before twice would double with each link.
const MAX_COPIED_NODES: usize = 256;

/// A part that must run first.
pub enum Demand {
    Value(Output, Option<Position>),
    Table(Output),
    Recursion { plan: Plan, rows_wanted: Option<u64> },
}

impl Demand {
    pub fn plans(&self) -> Vec<Output> {
        match self {
            Demand::Value(rows, _) | Demand::Table(rows) => vec![rows.clone()],
            Demand::Recursion { plan, .. } => match plan.node() {
                Node::Recursion(recursion) => vec![recursion.anchor.clone(), recursion.round.clone()],
                _ => Vec::new(),
            },
        }
    }
}

/// What the parts that have run gave.
#[derive(Clone, Default)]
pub struct Results {
    pub values: HashMap<StepId, ScalarValue>,
    pub tables: HashMap<StepId, Table>,
    pub previous_rounds: HashMap<StepId, Arc<dyn TableProvider>>,
}

#[derive(Clone)]
pub struct Table {
    pub columns: Vec<Expr>,
    pub parts: Vec<Arc<dyn TableProvider>>,
}

/// How a query uses its shared plans.
pub struct Sharing {
    pub(super) used_again: HashSet<StepId>,
    has_steps: bool,
}

impl Sharing {
    pub fn of(plan: &Plan) -> Self {
        let mut used = HashSet::new();
        let mut sharing = Self { used_again: HashSet::new(), has_steps: false };
        visit_with_subqueries(plan, &mut |plan| {
            if let Node::Shared(shared) = plan.node()
                && !used.insert(shared.id)
            {
                sharing.used_again.insert(shared.id);
                sharing.has_steps |= sharing.is_stored(shared);
            }
            sharing.has_steps |= matches!(plan.node(), Node::Recursion(_));
            sharing.has_steps |= plan.node().expressions().iter().any(|expr| expr.has_subquery());
        });
        sharing
    }

    pub fn has_steps(&self) -> bool {
        self.has_steps
    }

    pub(crate) fn is_stored(&self, shared: &Shared) -> bool {
        let traits = shared.rows.plan.traits;
        self.used_again.contains(&shared.id)
            && !traits.is_recursive
            && (shared.must_agree || traits.size > MAX_COPIED_NODES || is_total(&shared.rows.plan))
    }
}

/// Whether a plan is an aggregate of all its rows, beneath which no filter could move.
fn is_total(plan: &Plan) -> bool {
    match plan.node() {
        Node::Compute(input, _) | Node::Select(input, _) => is_total(input),
        Node::Aggregate { keys, .. } => keys.is_empty(),
        _ => false,
    }
}
