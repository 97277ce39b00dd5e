//! How Spark stores, spells and converts values. Functions, literals and files share these rules.

pub mod calendar;
pub mod cast;
mod client_layout;
pub mod conditions;
pub mod json_schema;
mod layout;
pub mod literals;
pub mod spelling;
pub mod total;
pub mod variant;

pub use cast::to_pretty_text;
pub use client_layout::client_schema;
pub use layout::{arrow_field, arrow_schema, conform, field_of, fields_of, from_arrow, to_arrow};
pub use literals::literal_name;
pub use spelling::{Zone, time_zone};
