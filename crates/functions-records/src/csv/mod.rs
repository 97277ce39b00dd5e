//! Functions on one record of CSV.

pub mod reading;
pub mod writing;
