//! What a user asked for, before any name in it has been looked up.
//!
//! SQL text and Spark Connect's messages both become this plan, so a rule of Spark's is written once, in the binder.
//! The crate also holds what every layer shares: Spark's types, the settings that change an answer, and the error.

pub mod changes;
pub mod command;
mod error;
mod expr;
mod file_fact;
mod handle;
mod literal;
mod name;
mod partitioning;
mod parts;
mod position;
pub mod python;
pub mod relation;
mod semantics;
mod types;
mod window;

pub use command::{Command, Statement};
pub use error::{Class, Condition, Error, Raised, Result, UNSUPPORTED_FEATURE};
pub use expr::{Argument, Call, CastMode, Expr, ExprKind, SortKey, Star};
pub use file_fact::FileFact;
pub use handle::Handle;
pub use literal::Literal;
pub use partitioning::{PartitionField, Transform};
pub use parts::Parts;
pub use position::{CallSite, Position, Span};
pub use relation::{PlanId, Relation, RelationKind};
pub use semantics::{Semantics, StoreAssignment, TimeParser};
pub use types::{Decimal, Field, Type, Unit, Units, quoted};
pub use window::{Bound, Frame, FrameUnits, Window, WindowDefinition};

/// The release whose answers ours are checked against.
pub const SPARK_VERSION: &str = "4.3.0";
