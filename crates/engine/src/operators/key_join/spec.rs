//! A join on equal keys, apart from its inputs.

use std::sync::Arc;

use datafusion::common::JoinType;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::joins::utils::JoinFilter;

#[derive(Clone, Debug)]
pub struct KeyJoin {
    pub on: Vec<[PhysicalExprRef; 2]>,
    pub nulls_match: bool,
    pub filter: Option<JoinFilter>,
    /// Under a shared table, it emits no left row on its own.
    pub join_type: JoinType,
    /// Which of the join type's columns are kept.
    pub projection: Vec<usize>,
}

impl KeyJoin {
    pub(crate) fn keys(&self, side: usize) -> Vec<PhysicalExprRef> {
        self.on.iter().map(|pair| Arc::clone(&pair[side])).collect()
    }
}
