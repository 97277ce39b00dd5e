//! Spark's rules for names, types and queries: from the unresolved plan to plans that DataFusion can run.
//!
//! ```text
//! Relation ──bind──► Bound ──program──► Program ──prepare──► Draft ──optimized──► LogicalPlan
//! ```
//!
//! | Module | Job |
//! |---|---|
//! | `scope` | Which column a name means |
//! | `expressions`, `relations` | A file for each kind of node, which gives it a type or a `tree` |
//! | `subqueries` | Turns correlated subqueries into joins |
//! | `lower` | Writes what a result needs of the tree as DataFusion's plan |
//! | `optimizer` | DataFusion's rules, kept from the rewrites that change a result |

mod binder;
mod bound;
mod conditions;
mod context;
mod expressions;
mod idioms;
mod lower;
mod names;
mod optimizer;
mod program;
mod python_aggregates;
mod relations;
mod scope;
mod subqueries;
mod tree;

pub use binder::{bind, bind_value};
pub use bound::Bound;
pub use context::{Analyzed, Catalog, Context, Found};
pub use lower::{CallPython, Generate, NumberRows};
pub use program::{Draft, Executor, Program, Stored};
