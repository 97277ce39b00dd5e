//! Spark's functions on arrays, maps and structs, and its generators.
//!
//! Most kernels never look at an element's type. They choose positions among their arguments' elements, and Arrow copies
//! the elements at those positions: see `lists` and `picks`.

mod access;
mod conditions;
mod constructors;
mod generators;
mod keys;
mod lambdas;
mod lists;
mod map_lambdas;
mod maps;
mod ordering;
mod picks;
mod reshaping;
mod search;
mod sequence;
mod sets;
mod typing;
mod vectors;

use unskew_functions::Function;

pub fn functions() -> Vec<Function> {
    let families = [
        access::functions(),
        constructors::functions(),
        generators::functions(),
        lambdas::functions(),
        map_lambdas::functions(),
        maps::functions(),
        ordering::functions(),
        reshaping::functions(),
        search::functions(),
        sequence::functions(),
        sets::functions(),
        vectors::functions(),
    ];
    families.into_iter().flatten().collect()
}
