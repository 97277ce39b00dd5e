//! Our own scan. A table says which splits must be read, the driver packs them into tasks, and each task decodes its own.
//!
//! A text file is one split, because only a reader that starts at its beginning knows where its records end. Where that
//! is too much for one task, a [`CutExec`] cuts it into chunks of whole records, and several [`ParseExec`]s share them.

mod amendments;
mod chunks;
mod encoding;
mod exec;
mod facts;
mod fields;
mod keys;
mod numbered;
mod reader;
mod sieve;
mod split;

pub use self::amendments::Amendments;
pub use self::chunks::{CutExec, ParseExec};
pub use self::encoding::{decode_scan, encode_scan};
pub use self::exec::{Narrowing, ScanExec};
pub use self::facts::ColumnGuess;
pub use self::fields::NarrowStructs;
pub use self::keys::{KeyCollector, KeySet, SeenKeys, key_hashes, whole_numbers};
pub use self::numbered::{NumberedBatches, NumberedRows};
pub use self::reader::{Decoder, Reader, ScanCounters};
pub use self::sieve::{Sieve, only_compares, pick};
pub use self::split::{Part, Split};
