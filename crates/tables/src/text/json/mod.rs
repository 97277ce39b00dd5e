//! Files of JSON: where their records lie, and which columns they have.

pub mod cuts;
pub mod open;
pub mod reader;
mod strict;
