//! The warehouse: a folder with the catalog's files and the data of its managed tables.
//!
//! ```text
//! _unskew.catalog/databases/sales.json       a database
//! _unskew.catalog/tables/sales/orders.json   a table or a view
//! sales.db/orders/day=2024-01-31/            its rows, where Spark would put them
//! events/                                    those of a table in the database `default`
//! ```
//!
//! Readers take no lock, since each file is replaced in one step. Whoever changes the catalog, or commits rows to one of
//! its tables, holds the warehouse's lock for that long. No query runs under it.

pub mod conditions;
mod databases;
mod entry;
pub(crate) mod folders;
mod lock;
mod partitions;
mod reading;
mod tables;
mod warehouse;
mod writing;

pub use self::entry::{Body, Database, Entry, Properties, Table, TableName, View};
pub use self::lock::Locked;
pub use self::reading::{Opened, refresh};
pub use self::warehouse::{DEFAULT_DATABASE, Warehouse};
pub use self::writing::{Change, TableWrite};
pub use crate::partitions::Selector;
