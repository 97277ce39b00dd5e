//! CSV: how text is split into cells, how Spark types them, and how it writes them.

pub mod cells;
pub mod infer;
pub mod options;
mod quoted;
pub mod records;
pub mod split;
pub mod syntax;
pub mod write;
