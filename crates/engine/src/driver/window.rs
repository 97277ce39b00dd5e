//! Window functions.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::physical_expr::PhysicalSortExpr;
use datafusion::physical_plan::WindowExpr;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};

use super::sort::sorted;
use super::{Driver, Fragment};
use crate::Plan;
use crate::explain::label;
use crate::shuffle::{Nulls, Routing};

pub struct Window<'a> {
    node: &'a Plan,
    functions: &'a [Arc<dyn WindowExpr>],
}

impl<'a> Window<'a> {
    pub fn of(node: &'a Plan) -> Option<Self> {
        let bounded = node.downcast_ref::<BoundedWindowAggExec>().map(BoundedWindowAggExec::window_expr);
        Some(Self {
            node,
            functions: bounded.or(node.downcast_ref::<WindowAggExec>().map(WindowAggExec::window_expr))?,
        })
    }
}

impl Driver {
    pub(super) async fn window(&self, window: Window<'_>) -> Result<Fragment> {
        let Window { node, functions } = window;
        let input = self.distribute(node.children()[0]).await?;
        let keys = functions[0].partition_by().to_vec();
        let order =
            keys.iter().cloned().map(PhysicalSortExpr::new_default).chain(functions[0].order_by().iter().cloned());
        let order: Vec<_> = order.collect();
        let routing = if keys.is_empty() { Routing::whole() } else { self.hashed(keys, Nulls::Hashed) };
        let rows = self.exchange(input, routing).await?;
        let operator = |input| replace_children_if_necessary(Arc::clone(node), vec![sorted(&order, input)]);
        Ok(self.by_bucket(rows, label(node), node.schema(), operator)?.step("window"))
    }
}
