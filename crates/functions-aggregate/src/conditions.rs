//! The errors of this family.

use unskew_plan::{Class, Condition};

unskew_plan::conditions! {
    ARITHMETIC_OVERFLOW "22003" Arithmetic;
    NUMERIC_VALUE_OUT_OF_RANGE.WITH_SUGGESTION "22003" Arithmetic;
    FAILED_FUNCTION_CALL "38000" Analysis;
    INVALID_BITMAP_POSITION "22003" ArrayIndexOutOfBounds;
    NEGATIVE_VALUES_IN_FREQUENCY_EXPRESSION "22003" IllegalArgument;
    DATATYPE_MISMATCH.UNSUPPORTED_INPUT_TYPE "42K09" Analysis;
    INVALID_WINDOW_SPEC_FOR_AGGREGATION_FUNC "42601" Analysis;
    INVALID_WITHIN_GROUP_EXPRESSION.DISTINCT_UNSUPPORTED "42K0K" Analysis;
    INVALID_WITHIN_GROUP_EXPRESSION.MISMATCH_WITH_DISTINCT_INPUT "42K0K" Analysis;
    INVALID_WITHIN_GROUP_EXPRESSION.MISMATCH_WITH_DISTINCT_INPUT_UNSAFE_CAST "42K0K" Analysis;
    INVALID_WITHIN_GROUP_EXPRESSION.WRONG_NUM_ORDERINGS "42K0K" Analysis;
}

/// A frame was written for a function that has its own.
pub const WRONG_FRAME: Condition = Condition::unnamed(Class::Analysis);

pub const INTERVAL_OVERFLOW: unskew_plan::Condition = unskew_plan::Condition::new(
    "INTERVAL_ARITHMETIC_OVERFLOW.WITH_SUGGESTION",
    "22015",
    unskew_plan::Class::Arithmetic,
);
