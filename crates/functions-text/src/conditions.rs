//! The errors of the functions on strings.

pub use unskew_functions::conditions::*;
use unskew_plan::{Class, Condition};

unskew_plan::conditions! {
    INVALID_PARAMETER_VALUE.OCCURRENCE "22023" Runtime;
    DATATYPE_MISMATCH.INPUT_SIZE_NOT_ONE "42K09" Analysis;
    DATATYPE_MISMATCH.INVALID_ARG_VALUE "42K09" Analysis;
    INVALID_ESCAPE_CHAR "42604" Analysis;
    INVALID_FORMAT.CONT_THOUSANDS_SEPS "42601" Analysis;
    INVALID_FORMAT.CUR_MUST_BEFORE_DEC "42601" Analysis;
    INVALID_FORMAT.CUR_MUST_BEFORE_DIGIT "42601" Analysis;
    INVALID_FORMAT.EMPTY "42601" Analysis;
    INVALID_FORMAT.ESC_AT_THE_END "42601" Analysis;
    INVALID_FORMAT.ESC_IN_THE_MIDDLE "42601" Analysis;
    INVALID_FORMAT.MISMATCH_INPUT "42601" IllegalArgument;
    INVALID_FORMAT.THOUSANDS_SEPS_MUST_BEFORE_DEC "42601" Analysis;
    INVALID_FORMAT.UNEXPECTED_TOKEN "42601" Analysis;
    INVALID_FORMAT.WRONG_NUM_DIGIT "42601" Analysis;
    INVALID_FORMAT.WRONG_NUM_TOKEN "42601" Analysis;
    INVALID_PARAMETER_VALUE.BINARY_FORMAT "22023" Analysis;
    INVALID_PARAMETER_VALUE.CHARSET "22023" IllegalArgument;
    INVALID_PARAMETER_VALUE.NULL "22023" Analysis;
    INVALID_PARAMETER_VALUE.PATTERN "22023" Runtime;
    INVALID_PARAMETER_VALUE.REGEX_GROUP_INDEX "22023" Runtime;
    INVALID_PARAMETER_VALUE.ZERO_INDEX "22023" Analysis;
    NON_FOLDABLE_ARGUMENT "42K08" Analysis;
    CANNOT_DECODE_URL "22546" IllegalArgument;
    CONVERSION_INVALID_INPUT "22018" IllegalArgument;
    DECIMAL_PRECISION_EXCEEDS_MAX_PRECISION "22003" Arithmetic;
    INVALID_ARRAY_INDEX "22003" ArrayIndexOutOfBounds;
    INVALID_INDEX_OF_ZERO "22003" Runtime;
    INVALID_REGEXP_REPLACE "22023" Spark;
    INVALID_URL "22P02" IllegalArgument;
    INVALID_UTF8_STRING "22029" IllegalArgument;
    MALFORMED_CHARACTER_CODING "22000" Runtime;
}

/// One of Java's own exceptions, which Spark lets through.
pub const ILLEGAL_ARGUMENT: Condition = Condition::unnamed(Class::IllegalArgument);

/// The start of a value, for a message.
pub fn excerpt(text: &str) -> String {
    let start = crate::characters::first(text, 100);
    format!("'{start}{}'", if start.len() < text.len() { "..." } else { "" })
}
