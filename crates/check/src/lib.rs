//! Says whether a Spark job would run on unskew, without running it.
//!
//! Each kind of input is reduced to the statements, functions, formats and settings that it uses. The parser, the
//! registry and the session then judge those, as they would in a run. Only what they never see is listed here: the parts
//! of PySpark that have no message in Spark Connect, and the names of Spark's operators.

mod judge;
mod log;
mod python;
mod report;
mod sql;
mod ways_round;

pub use self::log::check_log;
pub use self::python::check_python;
pub use self::report::Report;
pub use self::sql::check_sql;
