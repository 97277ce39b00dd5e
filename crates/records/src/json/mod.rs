//! JSON: text becomes a tape of tokens, and the tape becomes columns or a schema.
//!
//! The scanner is our own because Spark reads more than JSON, keeps every digit of a number, and goes on after a
//! malformed record.

pub mod convert;
pub mod escapes;
pub mod infer;
pub mod scanner;
pub mod tape;
pub mod variant;
pub mod write;
