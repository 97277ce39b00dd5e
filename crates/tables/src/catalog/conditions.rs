//! The errors of the warehouse.

use datafusion::common::DataFusionError;
use unskew_plan::{Class, Condition, Error};

/// For what Spark refuses without a name of its own.
pub const REFUSED: Condition = Condition::unnamed(Class::Analysis);
pub(super) const FAILED: Condition = Condition::unnamed(Class::Spark);

unskew_plan::conditions! {
    DATA_SOURCE_NOT_FOUND "42K02" Spark;
    EXPECT_TABLE_NOT_VIEW.NO_ALTERNATIVE "42809" Analysis;
    EXPECT_VIEW_NOT_TABLE.USE_ALTER_TABLE "42809" Analysis;
    INVALID_EMPTY_LOCATION "42K05" IllegalArgument;
    INVALID_SCHEMA_OR_RELATION_NAME "42602" Analysis;
    LOCATION_ALREADY_EXISTS "42710" Runtime;
    PARTITIONS_ALREADY_EXIST "428FT" Analysis;
    PARTITIONS_NOT_FOUND "428FT" Analysis;
    SCHEMA_ALREADY_EXISTS "42P06" Analysis;
    SCHEMA_NOT_EMPTY "2BP01" Analysis;
    SCHEMA_NOT_FOUND "42704" Analysis;
    TABLE_OR_VIEW_ALREADY_EXISTS "42P07" Analysis;
    TABLE_OR_VIEW_NOT_FOUND "42P01" Analysis;
}

/// An error of the stores or the files, without the prefix that its kind would add.
pub(crate) fn plain(error: DataFusionError) -> Error {
    Error::within(&error).unwrap_or_else(|| FAILED.error(error.message()))
}
