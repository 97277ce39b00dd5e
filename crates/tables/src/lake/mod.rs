//! Delta Lake and Iceberg tables, whose logs say which files count.
//!
//! Each format's library reads its log into a [`Version`], and turns a commit into new entries. All else is the same for
//! both: a [`LakeTable`] chooses files for our own scan, and a [`Transaction`] has new ones written, checks what others
//! have committed meanwhile, and tries again if they do not conflict.

mod address;
mod conditions;
mod conflicts;
mod definition;
mod delta;
mod equality;
mod history;
mod iceberg;
mod objects;
mod opening;
mod outcome;
mod scan;
mod table;
mod transaction;
mod travel;
mod version;

pub use roaring::RoaringTreemap as RowSet;

pub use self::address::Address;
pub use self::conflicts::Read;
pub use self::definition::{Definition, Rule};
pub use self::iceberg::Catalog;
pub use self::table::LakeTable;
pub use self::transaction::{Removal, Transaction};
pub use self::version::{Operation, Version};
