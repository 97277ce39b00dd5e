//! JSON and CSV records to columns and back, under Spark's options. Files and functions such as `from_json` share these rules.

pub mod columns;
pub mod conditions;
pub mod csv;
pub mod ignored;
pub mod json;
pub mod lines;
pub mod malformed;
pub mod notation;
pub mod numbers;
pub mod options;
pub mod times;
pub mod types;
pub mod values;
