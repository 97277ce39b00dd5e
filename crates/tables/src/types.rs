//! Columns as Arrow describes them, on their way between a file's types and Spark's.

use std::sync::Arc;

use arrow::datatypes::DataType::{self, *};
use arrow::datatypes::{Field, FieldRef};
use datafusion::common::Result;
use unskew_plan::Semantics;
pub use unskew_records::types::{spark_type, type_name};
use unskew_values::{arrow_schema, field_of};

use crate::conditions::raised;

/// A column as a table has it: in the layout that queries work on, and with NULL allowed at every depth.
pub fn table_column(column: &Field) -> Result<Field> {
    let noted = noted_column(&field_of(column).map_err(raised)?);
    let mut metadata = column.metadata().clone();
    metadata.retain(|key, _| key == REFUSAL);
    metadata.extend(noted.metadata().clone());
    Ok(noted.with_metadata(metadata))
}

pub fn noted_column(column: &unskew_plan::Field) -> Field {
    arrow_schema(&[column.as_nullable()]).field(0).clone()
}

/// In a column's metadata, why no query may use it. The table's other columns can still be read.
pub const REFUSAL: &str = "unskew.refusal";

/// For a cast between text and values, on which no other setting bears.
pub fn in_zone(zone: &str) -> Semantics {
    Semantics { zone: zone.into(), ..Semantics::default() }
}

pub fn map_type(key: DataType, value: DataType) -> DataType {
    let entry = Struct(vec![Field::new("key", key, false), Field::new("value", value, true)].into());
    Map(Arc::new(Field::new("entries", entry, false)), false)
}

/// The same structs, lists and maps, with other types inside them. Leaves are visited in order.
pub fn map_leaves(data_type: &DataType, change: &mut impl FnMut(&DataType) -> DataType) -> DataType {
    let mut inner =
        |field: &FieldRef| Arc::new(field.as_ref().clone().with_data_type(map_leaves(field.data_type(), change)));
    match data_type {
        Struct(fields) => Struct(fields.iter().map(inner).collect()),
        List(item) => List(inner(item)),
        LargeList(item) => LargeList(inner(item)),
        FixedSizeList(item, length) => FixedSizeList(inner(item), *length),
        Map(entries, is_sorted) => Map(inner(entries), *is_sorted),
        leaf => change(leaf),
    }
}

pub fn leaves(data_type: &DataType) -> Vec<DataType> {
    let mut leaves = Vec::new();
    map_leaves(data_type, &mut |leaf| {
        leaves.push(leaf.clone());
        Null
    });
    leaves
}
