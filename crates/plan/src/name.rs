//! The name of a table, a view or a variable.

/// `table`, `database.table` or `catalog.database.table`.
pub type Name = Vec<String>;
