//! Spark's types of columns that Arrow describes.

use arrow::datatypes::{DataType, Field};
use datafusion_common::Result;
use unskew_plan::Type;
use unskew_values::{field_of, from_arrow};

use crate::conditions::raised;

/// The name that Spark gives a type, or else Arrow's.
pub fn type_name(data_type: &DataType) -> String {
    from_arrow(data_type).map_or_else(|| data_type.to_string().to_lowercase(), |known| known.to_string())
}

/// With the fields of intervals and the lengths of strings, which the column's metadata notes.
pub fn spark_type(column: &Field) -> Result<Type> {
    Ok(field_of(column).map_err(raised)?.data_type)
}
