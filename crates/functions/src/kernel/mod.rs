//! Kernels: the code that computes a function for a batch of rows.

pub mod built_in;
mod call;
mod closure;
mod inputs;
mod limits;
mod portable;
mod rows;
mod short_circuit;
pub(crate) mod storing;

use std::hash::{Hash, Hasher};

use arrow::array::ArrayRef;
use unskew_plan::Result;

pub use self::closure::{Closure, Lambda};
pub use self::inputs::Inputs;
pub use self::limits::check_length;
pub use self::portable::{KernelCall, Portable, Slot};
pub use self::rows::{Outcome, Read, Values};
pub use self::short_circuit::guard_failures;

/// A kernel is known by its name, by which a cluster's executors find it in their registry.
#[derive(Clone, Copy, Debug)]
pub struct Kernel {
    pub name: &'static str,
    /// Gives a value for each row, in any layout of the result's type.
    pub run: fn(&Inputs) -> Result<ArrayRef>,
}

impl PartialEq for Kernel {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Kernel {}

impl Hash for Kernel {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}
