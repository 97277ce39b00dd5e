//! Parquet, read and written as Spark does.
//!
//! A `footer` gives a file's `layout`: its columns, and how their values are to be understood. A `table` merges
//! layouts into a schema, and chooses row groups by `pruning`. In the task, the `decoder` reads them from its `input`,
//! and a `conversion` turns each file's own types into the table's.

mod bounds;
mod calendar;
mod conversion;
mod decoder;
mod dictionaries;
mod flat;
mod footer;
mod input;
mod layout;
mod legacy_format;
mod mapping;
mod merge;
mod panics;
mod projection;
mod pruning;
mod reading;
mod rules;
mod shape;
mod table;
mod writer;

pub use self::bounds::ColumnFacts;
pub use self::calendar::{LEGACY_DATES_KEY, Mode, Rebase, ZONE_KEY};
pub use self::conversion::{Conversion, position};
pub use self::decoder::ParquetDecoder;
pub use self::footer::RowGroup;
pub use self::input::check_versions;
pub use self::layout::check_readable;
pub use self::layout::{SPARK_VERSION_KEY, plain_type};
pub use self::mapping::{Mapped, Mapping, Matching};
pub use self::merge::Merged;
pub use self::panics::caught;
pub use self::pruning::{Known, Pruner};
pub use self::rules::{is_on, rebase_mode};
pub use self::shape::{Leaf, Names, Shape};
pub use self::table::ParquetTable;
pub use self::writer::ParquetFormat;
