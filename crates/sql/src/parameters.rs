//! The values of a statement's `:name` and `?` markers.

use std::collections::HashMap;

use unskew_plan::Expr;

/// The values of a statement's `:name` and `?` markers.
#[derive(Clone, Debug, Default)]
pub struct Parameters {
    pub named: HashMap<String, Expr>,
    pub positional: Vec<Expr>,
}
