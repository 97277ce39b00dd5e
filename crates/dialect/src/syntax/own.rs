//! Visits a query's own expressions. Within a subquery the same name means something else.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{Expr, Query, VisitorMut};

pub struct Own<'a> {
    change: &'a mut dyn FnMut(&mut Expr),
    encloses: fn(&Expr) -> bool,
    depth: usize,
}

impl<'a> Own<'a> {
    pub fn new(change: &'a mut dyn FnMut(&mut Expr)) -> Self {
        Self::outside(|_| false, change)
    }

    /// Also passes over what lies within the expressions that `encloses` picks.
    pub fn outside(encloses: fn(&Expr) -> bool, change: &'a mut dyn FnMut(&mut Expr)) -> Self {
        Self { change, encloses, depth: 0 }
    }
}

impl VisitorMut for Own<'_> {
    type Break = ();

    fn pre_visit_query(&mut self, _: &mut Query) -> ControlFlow<()> {
        self.depth += 1;
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<()> {
        self.depth -= 1;
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
        self.depth += usize::from((self.encloses)(expr));
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
        self.depth -= usize::from((self.encloses)(expr));
        if self.depth == 0 {
            (self.change)(expr);
        }
        ControlFlow::Continue(())
    }
}
