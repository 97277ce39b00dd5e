//! What the binder is handed by a session.

use std::sync::Arc;

use unskew_functions::{Expr, Registry};
use unskew_plan::python::{Callee, Function, TableLayout};
use unskew_plan::{self as plan, Position, Result, Semantics};

use crate::bound::Bound;

pub struct Context<'a> {
    pub registry: &'a Registry,
    pub semantics: Arc<Semantics>,
    pub catalog: &'a dyn Catalog,
    /// Within a view, where the query that reads it names it. Every error is reported there.
    pub position: Option<Position>,
}

/// The names that a query does not define itself.
pub trait Catalog {
    /// A table, or a view that has been bound.
    fn relation(&self, name: &[String], options: &[(String, String)], position: &Option<Position>) -> Result<Found>;

    /// The value of a session's variable.
    fn variable(&self, name: &[String]) -> Option<Expr>;

    /// One of `spark.udf.register`.
    fn function(&self, name: &str) -> Option<Arc<Function>>;

    /// One of `spark.udtf.register`.
    fn table_function(&self, name: &str) -> Option<Arc<Function>>;

    /// Asks a table function which columns it gives for these arguments, of which one may be a table's row.
    fn analyze(&self, callee: Callee, arguments: &[Expr], table_argument: Option<usize>) -> Result<Analyzed>;
}

/// What a table function's `analyze` has decided.
pub struct Analyzed {
    /// With its result's type.
    pub function: Function,
    pub layout: TableLayout,
    /// The columns that it wants of its table, unless it wants all.
    pub select: Vec<plan::Expr>,
}

pub struct Found {
    /// What may stand before its columns' names, such as `spark_catalog.default.orders`.
    pub qualifier: Vec<String>,
    pub rows: Bound,
}
