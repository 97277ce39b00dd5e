//! CSV, JSON and plain text.
//!
//! `bytes` cuts a file into chunks of UTF-8. `csv` and `json` split a chunk and type it by Spark's rules and options.
//! For the command line, `detect` finds a CSV file's layout and types, and reads it with the same splitter.

mod bytes;
mod csv;
mod detect;
mod json;
mod plain;
mod survey;
mod table;
mod write;

pub use self::bytes::chunks::Chunk;
pub use self::bytes::codec::Codec;
pub use self::table::{Layout, TextDecoder, TextTable};
pub use self::write::{Style, TextEncoder, TextFormat};
