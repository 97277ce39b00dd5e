//! Typed expressions, Spark's coercion rules, and the registry that the families of functions fill.
//!
//! A function is one [`Function`]. Most name their parameters, their result and a kernel:
//!
//! ```
//! use unskew_functions::{Function, param};
//! use unskew_plan::Type;
//!
//! let repeat = Function::scalar("repeat", "The text, a number of times over.")
//!     .takes([param("str", Type::String), param("n", Type::Int)])
//!     .returns(Type::String)
//!     .kernel(|inputs| inputs.map2(|text: &str, times: i32| text.repeat(times.max(0) as usize)));
//! ```
//!
//! The others [`build`](Function::build) an [`Expr`] from their [`Call`].

mod aggregation;
mod assignment;
mod builder;
mod call;
pub mod coercion;
pub mod conditions;
mod equivalence;
mod expr;
mod function;
mod kernel;
mod modifiers;
mod parameter;
mod registry;
mod spelling;

pub use self::modifiers::Modifiers;
pub use builder::Builder;
pub use call::{Argument, Call, Lambdas};
pub use expr::{Aggregate, Aggregator, Column, Expr, Frame, Generated, Leaves, Op, SortKey, Window, scalar_of};
pub use function::{Function, Kind, Nulls};
pub use kernel::built_in::normalize;
pub use kernel::{
    Closure, Inputs, Kernel, KernelCall, Lambda, Outcome, Portable, Read, Slot, Values, check_length, guard_failures,
};
pub use parameter::{Accepts, Parameter, param};
pub use registry::{Registry, nearest};
pub use spelling::{Spelling, SpeltKey};
