//! The errors of tables with a log, under Delta's names where it has any.

pub use unskew_plan::UNSUPPORTED_FEATURE;

unskew_plan::conditions! {
    DELTA_CANNOT_MODIFY_APPEND_ONLY "42809" UnsupportedOperation;
    DELTA_CONCURRENT_APPEND "2D521" Spark;
    DELTA_CONCURRENT_DELETE_READ "2D521" Spark;
    DELTA_FAILED_TO_MERGE_FIELDS "22005" Analysis;
    DELTA_METADATA_CHANGED "2D521" Spark;
    DELTA_TIMESTAMP_GREATER_THAN_COMMIT "42816" Analysis;
    INVALID_TIME_TRAVEL_SPEC "42K0E" Analysis;
}
