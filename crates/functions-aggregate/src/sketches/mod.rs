//! Apache DataSketches, in the bytes that Spark reads and writes. A file for each family.

mod forms;
mod hll;
mod keys;
mod kll;
mod theta;
mod tuple;

use unskew_functions::Function;

pub fn functions() -> Vec<Function> {
    [hll::functions(), kll::functions(), theta::functions(), tuple::functions()].concat()
}
