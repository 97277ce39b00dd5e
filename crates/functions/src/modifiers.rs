//! What may stand around an aggregate's arguments: `DISTINCT`, `FILTER`, an order, and `OVER`.

use unskew_plan::{Result, fail};

use crate::conditions::*;
use crate::expr::{Expr, SortKey, Window};
use crate::function::{Function, Kind};

#[derive(Clone, Debug, Default)]
pub struct Modifiers {
    pub is_distinct: bool,
    pub filter: Option<Expr>,
    pub ignores_nulls: Option<bool>,
    pub within_group: Vec<SortKey>,
    pub window: Option<Window>,
}

impl Modifiers {
    pub(crate) fn check(&self, function: &Function) -> Result<()> {
        let name = function.name;
        let is_aggregate = function.kind == Kind::Aggregate;
        let misplaced = [
            ("DISTINCT", self.is_distinct && !is_aggregate),
            ("FILTER", self.filter.is_some() && !is_aggregate),
            ("IGNORE NULLS", self.ignores_nulls == Some(true) && !function.takes_null_treatment),
            ("WITHIN GROUP", !self.within_group.is_empty() && !function.takes_order),
        ];
        if let Some((syntax, _)) = misplaced.iter().find(|(_, is_misplaced)| *is_misplaced) {
            return fail!(FUNCTION_WITH_UNSUPPORTED_SYNTAX, "`{name}` does not take {syntax}");
        }
        match (function.kind, &self.window) {
            (Kind::Window, None) => fail!(WINDOW_FUNCTION_WITHOUT_OVER_CLAUSE, "`{name}` needs an OVER clause"),
            (Kind::Window, Some(window)) if window.order.is_empty() => {
                fail!(WINDOW_FUNCTION_FRAME_NOT_ORDERED, "`{name}` needs an ORDER BY in its window")
            }
            (Kind::Scalar | Kind::Generator, Some(_)) => {
                fail!(UNSUPPORTED_EXPR_FOR_WINDOW, "`{name}` is neither an aggregate nor a window function")
            }
            (_, Some(_)) if self.is_distinct => {
                fail!(DISTINCT_WINDOW_FUNCTION_UNSUPPORTED, "DISTINCT cannot be used over a window")
            }
            _ => Ok(()),
        }
    }
}
