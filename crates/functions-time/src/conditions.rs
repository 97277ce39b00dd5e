//! The errors that only these functions raise.

use unskew_plan::{Class, Condition, Error};

unskew_plan::conditions! {
    ARITHMETIC_OVERFLOW "22003" Arithmetic;
    CANNOT_PARSE_INTERVAL "22006" Analysis;
    CANNOT_PARSE_TIMESTAMP "22007" DateTime;
    DATETIME_FIELD_OUT_OF_BOUNDS.WITHOUT_SUGGESTION "22023" DateTime;
    DATATYPE_MISMATCH.PARAMETER_CONSTRAINT_VIOLATION "42K09" Analysis;
    DATETIME_OVERFLOW "22008" Arithmetic;
    DIVIDE_BY_ZERO "22012" Arithmetic;
    ILLEGAL_DAY_OF_WEEK "22009" IllegalArgument;
    INCONSISTENT_BEHAVIOR_CROSS_VERSION.PARSE_DATETIME_BY_NEW_PARSER "42K0B" Upgrade;
    INTERVAL_DIVIDED_BY_ZERO "22012" Arithmetic;
    INVALID_EXTRACT_FIELD "42601" Analysis;
    INVALID_FRACTION_OF_SECOND "22023" DateTime;
    INVALID_INTERVAL_WITH_MICROSECONDS_ADDITION "22006" IllegalArgument;
    INVALID_PARAMETER_VALUE.DATETIME_UNIT "22023" IllegalArgument;
    NON_FOLDABLE_ARGUMENT "42K08" Analysis;
    SECOND_FUNCTION_ARGUMENT_NOT_INTEGER "22023" Analysis;
}

pub mod interval_overflow {
    unskew_plan::conditions! {
        INTERVAL_ARITHMETIC_OVERFLOW.WITH_SUGGESTION "22015" Arithmetic;
        INTERVAL_ARITHMETIC_OVERFLOW.WITHOUT_SUGGESTION "22015" Arithmetic;
    }
}

/// Where Spark passes on the JVM's own exception.
pub const UNNAMED_ARITHMETIC: Condition = Condition::unnamed(Class::Arithmetic);

pub fn date_overflow() -> Error {
    ARITHMETIC_OVERFLOW.error("the result is beyond the range of a date")
}

pub fn timestamp_overflow() -> Error {
    UNNAMED_ARITHMETIC.error("the result is beyond the range of a timestamp")
}
