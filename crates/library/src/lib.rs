//! All of the built-in functions. Only the binary depends on this crate, so an edit to a kernel rebuilds little.

#[cfg(test)]
mod manual;

use std::sync::{Arc, LazyLock};

use unskew_functions::{Function, Registry};

pub fn registry() -> Arc<Registry> {
    static REGISTRY: LazyLock<Arc<Registry>> =
        LazyLock::new(|| Arc::new(families().into_iter().flat_map(|(_, functions)| functions).collect()));
    Arc::clone(&REGISTRY)
}

/// Each with its heading in the manual.
fn families() -> [(&'static str, Vec<Function>); 7] {
    [
        ("Conditions and conversions", unskew_functions_logic::functions()),
        ("Numbers and hashes", unskew_functions_number::functions()),
        ("Strings", unskew_functions_text::functions()),
        ("Dates, times and intervals", unskew_functions_time::functions()),
        ("Arrays, maps, structs and generators", unskew_functions_nested::functions()),
        ("JSON, CSV, XML and variants", unskew_functions_records::functions()),
        ("Aggregates and windows", unskew_functions_aggregate::functions()),
    ]
}
