//! The errors that the server itself raises.

use std::fmt::Display;

pub use unskew_activity::OPERATION_CANCELED;
use unskew_plan::{Class, Condition, Result, fail};

unskew_plan::conditions! {
    DECIMAL_PRECISION_EXCEEDS_MAX_PRECISION "22003" Arithmetic;
    INVALID_ATTRIBUTE_NAME_SYNTAX "42601" Analysis;
    INVALID_CURSOR.POSITION_NOT_AVAILABLE "HY109" Spark;
    INVALID_HANDLE.OPERATION_NOT_FOUND "HY000" Spark;
    INVALID_HANDLE.SESSION_CHANGED "HY000" Spark;
    PATH_ALREADY_EXISTS "42K04" Analysis;
    SCHEMA_NOT_FOUND "42704" Analysis;
    SQL_CONF_NOT_FOUND "42K0I" NoSuchElement;
    TABLE_OR_VIEW_NOT_FOUND "42P01" Analysis;
    TEMP_VIEW_NAME_TOO_MANY_NAME_PARTS "428EK" Analysis;
    TRANSPOSE_EXCEED_ROW_LIMIT "54006" Analysis;
    UNRECOGNIZED_STATISTIC "42704" IllegalArgument;
    UNRESOLVED_ROUTINE "42883" Analysis;
    UNSUPPORTED_EXPR_FOR_WINDOW "42P20" Analysis;
    UNSUPPORTED_FEATURE "0A000" UnsupportedOperation;
}

/// A request that cannot be carried out, for a reason that Spark has no name for.
pub const INVALID: Condition = Condition::unnamed(Class::Analysis);

/// Spark can do this, and we cannot.
pub fn unsupported<T>(what: impl Display) -> Result<T> {
    fail!(UNSUPPORTED_FEATURE, "unskew does not support {what}")
}

/// A field that the protocol requires.
pub fn given<T>(field: &Option<T>) -> Result<&T> {
    field.as_ref().map_or_else(|| unsupported("a request with a part that is missing, or newer than Spark 4.2"), Ok)
}

/// An enum's value. Protobuf's own accessors would take one that they do not know for the default.
pub fn known<T: TryFrom<i32>>(number: i32) -> Result<T> {
    T::try_from(number).or_else(|_| unsupported("a request with a choice that is newer than Spark 4.2"))
}
