//! A kernel with all that was settled when its call was bound.

use std::any::Any;
use std::collections::HashMap;
use std::hash::Hash;
use std::ops::Range;
use std::sync::Arc;

use arrow::datatypes::DataType;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use unskew_plan::{Position, Semantics, Type};

use super::{Closure, Kernel};

pub(super) type Cache = Mutex<HashMap<String, Arc<dyn Any + Send + Sync>>>;

#[derive(Debug)]
pub struct KernelCall {
    pub kernel: Kernel,
    pub portable: Portable,
    pub closures: Vec<Closure>,
    pub(super) layout: DataType,
    pub(super) cache: Cache,
}

/// What a call was bound with. It travels to executors with the kernel's name and the closures.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Portable {
    pub slots: Vec<Slot>,
    pub result: Type,
    pub semantics: Arc<Semantics>,
    pub position: Option<Position>,
}

/// Where one of a kernel's arguments is among those that DataFusion passes.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Slot {
    Value {
        argument: usize,
        data_type: Type,
    },
    /// DataFusion passes what a lambda reads from the row, so its optimizer needs to know nothing of lambdas.
    Lambda {
        closure: usize,
        captures: Range<usize>,
        /// Which of the captures is the row's id.
        row_id: Option<usize>,
        data_type: Type,
    },
}
