//! Functions on variants.

pub mod edits;
mod path;
pub mod reading;
pub mod schemas;

use unskew_functions::{Parameter, param};
use unskew_plan::Type;

fn variant() -> Parameter {
    param("v", Type::Variant).exactly()
}
