//! The bytes by which Spark's sketches hash a value.

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{DataType, Float32Type, Float64Type, Int32Type, Int64Type};
use unskew_functions::{Parameter, param};
use unskew_plan::Type;

pub fn key(name: &'static str) -> Parameter {
    let arrays = [Type::Int, Type::BigInt].map(|element| Type::array(element, true));
    let [ints, longs] = arrays;
    param(name, [ints, longs, Type::Binary, Type::Double, Type::Float, Type::Int, Type::BigInt, Type::String]).exactly()
}

/// An empty string or array is not counted.
pub fn with_bytes(values: &ArrayRef, row: usize, count: impl FnOnce(&[u8])) {
    let bytes: &[u8] = match values.data_type() {
        DataType::Int32 => &i64::from(values.as_primitive::<Int32Type>().value(row)).to_le_bytes(),
        DataType::Int64 => &values.as_primitive::<Int64Type>().value(row).to_le_bytes(),
        DataType::Float32 => &(f64::from(values.as_primitive::<Float32Type>().value(row)) + 0.0).to_le_bytes(),
        DataType::Float64 => &(values.as_primitive::<Float64Type>().value(row) + 0.0).to_le_bytes(),
        DataType::Utf8View => values.as_string_view().value(row).as_bytes(),
        DataType::BinaryView => values.as_binary_view().value(row),
        _ => &elements(&values.as_list::<i32>().value(row)),
    };
    if !bytes.is_empty() {
        count(bytes);
    }
}

fn elements(numbers: &ArrayRef) -> Vec<u8> {
    match numbers.as_primitive_opt::<Int32Type>() {
        Some(ints) => ints.iter().flat_map(|int| int.unwrap_or(0).to_le_bytes()).collect(),
        None => numbers.as_primitive::<Int64Type>().iter().flat_map(|long| long.unwrap_or(0).to_le_bytes()).collect(),
    }
}
