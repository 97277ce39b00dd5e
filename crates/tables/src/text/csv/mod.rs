//! Files of CSV as Spark reads them: their records, their header and their columns.

mod header;
pub mod open;
pub mod reader;
