//! One cast, with its types and its rules.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef};
use unskew_plan::{CastMode, Result, Semantics, Type};

use crate::{conform, to_arrow};

pub fn in_layout(values: &ArrayRef, data_type: &Type) -> Result<ArrayRef> {
    let layout = to_arrow(data_type);
    if *values.data_type() == layout { Ok(Arc::clone(values)) } else { conform(values, &layout) }
}

#[derive(Clone, Copy)]
pub struct Cast<'a> {
    pub(super) from: &'a Type,
    pub(super) to: &'a Type,
    pub(super) mode: CastMode,
    pub(super) semantics: &'a Semantics,
}
