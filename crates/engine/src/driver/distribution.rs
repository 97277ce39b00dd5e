//! What is known about which rows share a task, and so whether an operator needs a shuffle.
//!
//! After a join on `account` that split no key, a piece has all rows of each of its accounts. `GROUP BY account, day` can
//! then run in the same piece. After a split it cannot.

use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::projection::ProjectionExec;
use itertools::Itertools;

use super::columns::bare_column;
use crate::Plan;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Distribution {
    Any,
    /// One task has them all.
    Single,
    /// Rows that agree in any one of these lists of columns share a piece.
    Grouped {
        by: Vec<Vec<usize>>,
        /// Whether an operator that cannot spill may hold a piece.
        fits_memory: bool,
    },
}

impl Distribution {
    /// Whether rows that agree in all these keys share a piece.
    pub fn groups(&self, keys: &[PhysicalExprRef]) -> bool {
        let Self::Grouped { by, .. } = self else { return false };
        let keys = keys.iter().filter_map(bare_column).collect_vec();
        by.iter().any(|columns| !columns.is_empty() && columns.iter().all(|column| keys.contains(column)))
    }

    /// After an operator of which nothing is known, but that it keeps to its task.
    pub fn forgotten(&self) -> Self {
        if *self == Self::Single { Self::Single } else { Self::Any }
    }

    /// After a projection. `origins` has the column that each of its own is, if it is one.
    pub fn projected(&self, origins: &[Option<usize>]) -> Self {
        let Self::Grouped { by, fits_memory } = self else { return self.clone() };
        let place = |column: &usize| origins.iter().position(|origin| *origin == Some(*column));
        let by = by.iter().filter_map(|columns| columns.iter().map(place).collect()).collect();
        Self::Grouped { by, fits_memory: *fits_memory }
    }

    pub fn after(&self, node: &Plan) -> Self {
        if let Some(projection) = node.downcast_ref::<ProjectionExec>() {
            return self.projected(&projection.expr().iter().map(|column| bare_column(&column.expr)).collect_vec());
        }
        match node.downcast_ref::<FilterExec>().filter(|_| node.fetch().is_none()).map(FilterExec::projection) {
            Some(Some(kept)) => self.projected(&kept.iter().copied().map(Some).collect_vec()),
            Some(None) => self.clone(),
            None => self.forgotten(),
        }
    }
}
