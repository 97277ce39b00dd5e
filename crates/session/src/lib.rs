//! A session joins the layers: it parses a statement, binds it to its tables, and has the engine run the plan.
//!
//! ```text
//! Statement ─parse─► plan::Statement ─bind─► Bound ─query_of─► Query ─rows─► batches
//! ```

mod binding;
mod catalog;
mod codec;
mod columns;
mod commands;
mod executor;
mod explain;
mod lake;
mod planner;
mod python;
mod query;
mod running;
mod session;
mod settings;
mod stack;
mod statement;
mod subject;
mod variables;

pub use unskew_binder::Bound;
pub use unskew_engine::{BAD_SETTING, Event, FAILURE, Listener, error_of, stage_table};
pub use unskew_plan::{Error, Result};
pub use unskew_sql::{Parameters, parse_expression, parse_name, parse_schema, parse_type, split, written};

pub use self::catalog::scan_files;
pub use self::catalog::{TableInfo, TableKind};
pub use self::codec::FunctionCodec;
pub use self::query::Query;
pub use self::session::Session;
pub use self::settings::is_about_setting;
pub use self::stack::on_large_stack;
pub use self::statement::Statement;
pub use self::subject::Asked;
