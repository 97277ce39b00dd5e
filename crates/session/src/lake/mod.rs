//! Statements on Delta Lake and Iceberg tables. Each that changes one is a single transaction, and a single run.

mod alter;
mod catalogs;
mod changes;
mod commands;
mod create;
mod insert;
mod names;
mod rows;
mod tally;
mod write;

pub(crate) use self::catalogs::Within;
pub(crate) use self::insert::LakeInsert;
