//! Spark's functions on JSON, CSV and XML text, and on variants. A value is read and written as it is in a file, by `unskew_records`.

mod arguments;
mod batch;
mod conditions;
mod csv;
mod json;
mod variant;
mod xpath;

use unskew_functions::Function;

pub fn functions() -> Vec<Function> {
    let families = [
        csv::reading::functions(),
        csv::writing::functions(),
        json::inference::functions(),
        json::lookups::functions(),
        json::reading::functions(),
        json::writing::functions(),
        variant::edits::functions(),
        variant::reading::functions(),
        variant::schemas::functions(),
        xpath::functions(),
    ];
    families.into_iter().flatten().collect()
}
