//! The errors of this family.

use datafusion_common::DataFusionError;
pub use unskew_functions::conditions::*;
pub use unskew_plan::UNSUPPORTED_FEATURE;
use unskew_plan::{Class, Condition, Error};

unskew_plan::conditions! {
    DATATYPE_MISMATCH.INVALID_JSON_MAP_KEY_TYPE "42K09" Analysis;
    DATATYPE_MISMATCH.INVALID_JSON_SCHEMA "42K09" Analysis;
    DATATYPE_MISMATCH.NON_STRING_TYPE "42K09" Analysis;
    DATATYPE_MISMATCH.UNSUPPORTED_INPUT_TYPE "42K09" Analysis;
    INVALID_CORRUPT_RECORD_TYPE "42804" Analysis;
    INVALID_OPTIONS.NON_MAP_FUNCTION "42K06" Analysis;
    INVALID_SCHEMA.NON_STRING_LITERAL "42K07" Analysis;
    INVALID_SCHEMA.NON_STRUCT_TYPE "42K07" Analysis;
    PARSE_MODE_UNSUPPORTED "42601" Analysis;
    PARSE_SYNTAX_ERROR "42601" Parse;
    UNSUPPORTED_CHAR_OR_VARCHAR_AS_STRING "0A000" Analysis;
    UNSUPPORTED_DATATYPE "0A000" UnsupportedOperation;
}

pub const NON_STRING_OPTION: Condition = Condition::new("INVALID_OPTIONS.NON_STRING_TYPE", "42K06", Class::Analysis);
pub const BROKEN_TEXT: Condition = Condition::unnamed(Class::Spark);

/// An error of `unskew_records`, without DataFusion's wording round it.
pub fn plain(error: DataFusionError) -> Error {
    match error {
        DataFusionError::Plan(cause) => Condition::unnamed(Class::Analysis).error(cause),
        DataFusionError::NotImplemented(feature) => UNSUPPORTED_FEATURE.error(format!("not supported: {feature}")),
        DataFusionError::Execution(cause) => BROKEN_TEXT.error(cause),
        other => other.into(),
    }
}

unskew_plan::conditions! {
    COLUMN_IS_NOT_VARIANT_TYPE "42K09" Analysis;
    DATATYPE_MISMATCH.CAST_WITHOUT_SUGGESTION "42K09" Analysis;
    INVALID_VARIANT_GET_PATH "22023" Runtime;
    INVALID_VARIANT_PATH "22023" Runtime;
    MALFORMED_RECORD_IN_PARSING.WITHOUT_SUGGESTION "22023" Spark;
    VARIANT_DUPLICATE_KEY "22023" Runtime;
    VARIANT_PATH_TYPE_MISMATCH "22023" Runtime;
    VARIANT_SIZE_LIMIT "22023" Runtime;
}
