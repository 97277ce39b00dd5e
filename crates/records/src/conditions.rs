//! The errors of records for which Spark has a name, and how they travel through DataFusion.

use datafusion_common::{DataFusionError, Result};
use unskew_plan::{Condition, Error};

unskew_plan::conditions! {
    UNSUPPORTED_DATA_TYPE_FOR_DATASOURCE "0A000" Analysis;
    UNSUPPORTED_FEATURE.QUERY_ONLY_CORRUPT_RECORD_COLUMN "0A000" Analysis;
    INCONSISTENT_BEHAVIOR_CROSS_VERSION.PARSE_DATETIME_BY_NEW_PARSER "42K0B" Upgrade;
    MALFORMED_RECORD_IN_PARSING.WITHOUT_SUGGESTION "22023" Spark;
}

pub const MALFORMED_RECORD: Condition = WITHOUT_SUGGESTION;

pub fn raised(error: Error) -> DataFusionError {
    DataFusionError::External(error.raised())
}

pub fn refuse<T>(condition: Condition, message: impl Into<String>) -> Result<T> {
    Err(raised(condition.error(message)))
}
