//! The errors of reading and writing for which Spark has a name, and how they travel through DataFusion.

use std::fmt::Display;

use datafusion::common::DataFusionError;
use unskew_plan::{Condition, Error};
pub use unskew_records::conditions::{UNSUPPORTED_DATA_TYPE_FOR_DATASOURCE, raised, refuse};
use unskew_stores::about;

unskew_plan::conditions! {
    NOT_NULL_ASSERT_VIOLATION "42000" Runtime;
    PATH_NOT_FOUND "42K03" Analysis;
    PATH_ALREADY_EXISTS "42K04" Analysis;
    UNABLE_TO_INFER_SCHEMA "42KD9" Analysis;
    COLUMN_ALREADY_EXISTS "42711" Analysis;
    CANNOT_MERGE_SCHEMAS "42KD9" Spark;
    CONFLICTING_PARTITION_COLUMN_NAMES "KD009" Runtime;
    CONFLICTING_DIRECTORY_STRUCTURES "KD009" Runtime;
    INVALID_PARTITION_VALUE "42846" Runtime;
    INVALID_PARTITION_COLUMN_DATA_TYPE "0A000" Analysis;
    ALL_PARTITION_COLUMNS_NOT_ALLOWED "KD005" Analysis;
    PARTITION_COLUMN_NOT_FOUND_IN_SCHEMA "42000" Analysis;
    FAILED_READ_FILE.CANNOT_READ_FILE_FOOTER "KD001" Spark;
    FAILED_READ_FILE.FILE_NOT_EXIST "KD001" Spark;
    FAILED_READ_FILE.NO_HINT "KD001" Spark;
    FAILED_READ_FILE.PARQUET_COLUMN_DATA_TYPE_MISMATCH "KD001" Spark;
}

pub const UNREADABLE_FILE: Condition = NO_HINT;

/// As [`about`], under a condition.
pub fn blame(condition: Condition, file: impl Display, cause: impl Display) -> DataFusionError {
    raised(condition.error(format!("{file}: {cause}")))
}

/// As [`about`], for an error that may have a condition to keep.
pub fn within(file: impl Display, error: DataFusionError) -> DataFusionError {
    match Error::within(&error) {
        Some(ours) => raised(ours.reworded(|cause| format!("{file}: {cause}"))),
        None => about(file, error),
    }
}
