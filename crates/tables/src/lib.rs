//! Tables in files: finding them, reading them as Spark or as people save them, and writing results whole or not at all.

mod background;
mod blocks;
pub mod catalog;
mod conditions;
mod context;
mod data_file;
mod encoder;
mod file_facts;
mod format;
mod journal;
pub mod lake;
mod listing;
mod operator;
mod parquet;
mod partitions;
mod provider;
mod scalar;
mod scan;
mod scratch;
mod source;
mod table;
mod text;
mod types;
mod write;

pub use background::settle_writes;
pub use conditions::PATH_ALREADY_EXISTS;
pub use context::{Context, Manner};
pub use format::Format;
pub use listing::{Sighting, list_folder, list_tables, local_copy};
pub use operator::single_partition;
pub use parquet::check_readable;
pub use scan::{
    ColumnGuess, CutExec, KeyCollector, KeySet, NarrowStructs, Narrowing, NumberedBatches, NumberedRows, ParseExec,
    ScanCounters, ScanExec, SeenKeys, Split, decode_scan, encode_scan, key_hashes, only_compares, whole_numbers,
};
pub use scratch::Scratch;
pub use source::Source;
pub use table::{FileTable, open_table};
pub use text::{Style, TextEncoder};
use unskew_records::options;
pub use unskew_records::options::Options;
pub use write::{Destination, FolderWrite, Output, Receipt, SaveMode, WriteExec, Writers};
