//! Spark's types as a client spells them: in protobuf, in Arrow, and in text.

mod text;
mod wire;

pub use text::{comment, ddl, parse, parse_fields, tree};
pub use unskew_values::client_schema;
pub use wire::{decimal, from_proto, metadata, schema_to_proto, to_proto};
