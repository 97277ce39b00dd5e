//! From a stored file to chunks of UTF-8, and back: compression, character sets and line ends.

pub mod charset;
pub mod chunks;
pub mod codec;
mod hadoop;
